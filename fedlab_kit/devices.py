"""Where tensors live, and in which precision."""

import torch
from torch import nn

from fedlab_kit.settings import Settings


def device_of(settings: Settings) -> torch.device:
    """The device that `settings.device` names. Apple's MPS is used only when asked for."""
    if settings.device == "auto":
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    present = ["cpu", "meta"]  # `meta` tensors have shapes but no values: for dry runs
    if torch.cuda.is_available():
        present += ["cuda", *(f"cuda:{index}" for index in range(torch.cuda.device_count()))]
    if torch.backends.mps.is_available():
        present.append("mps")
    if settings.device not in present:
        present.remove("meta")
        raise ValueError(f"device {settings.device!r} is not on this machine. It has: {', '.join(present)}.")
    if settings.device == "mps" and settings.precision == "float64":
        raise ValueError("precision='float64' does not exist on device 'mps'. Use the CPU.")
    return torch.device(settings.device)


def place(module: nn.Module, settings: Settings) -> None:
    """Move a module to the run's device and precision."""
    module.to(device_of(settings), torch.float64 if settings.precision == "float64" else torch.float32)


def mixed_precision(settings: Settings) -> torch.autocast:
    """bfloat16 inside the network, on a device that has it. It needs no loss scaling, unlike float16."""
    kind = device_of(settings).type
    return torch.autocast("cuda" if kind == "cuda" else "cpu", torch.bfloat16, enabled=uses_bfloat16(settings))


def uses_bfloat16(settings: Settings) -> bool:
    """Only where the device has instructions for it: emulated, it is slower than float32."""
    kind = device_of(settings).type
    if kind == "cuda" and settings.precision in ("auto", "fastest"):
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return kind == "cpu" and settings.precision == "fastest" and torch.cpu._is_avx512_bf16_supported()


def keep_freed_memory() -> None:
    """Stop glibc from returning each step's activations to the system, only to fault them in again.

    It keeps blocks up to the size of the largest that it has freed, at most 32 MiB: see M_MMAP_THRESHOLD
    in mallopt(3). Other allocators ignore this.
    """
    torch.empty(31 * 2**20, dtype=torch.uint8)
