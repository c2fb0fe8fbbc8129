"""What a run will take, worked out before it starts: roughly how long, and whether it fits in memory."""

from __future__ import annotations  # or `inspect.signature` would look up the names under TYPE_CHECKING

import math
import sys
import time
from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from typing import TYPE_CHECKING, NamedTuple

import psutil
import torch
import torch.nn.functional as F
from torch import nn

from fedlab_kit import models, scenario
from fedlab_kit.data import Dataset
from fedlab_kit.devices import device_of
from fedlab_kit.runs.plan import DataCard, Plan, Stage
from fedlab_kit.settings import Settings

if TYPE_CHECKING:
    import pandas as pd

LONG = 120  # seconds; longer work is announced


class Footprint(NamedTuple):
    """An encoder's size, and its forward pass on one image."""

    parameters: int
    features: int
    operations: int  # floating-point
    activations: int  # numbers kept for the backward pass


@cache
def _footprint(model: str, shape: tuple[int, ...], width: float, compact: bool, stem: str, grid: int) -> Footprint:
    with torch.device("meta"):  # shapes without values, so that even a network too large to hold can be measured
        encoder = models.encoder(model, shape, width=width, compact=compact, stem=stem, feature_grid=grid).eval()
    outputs: list[tuple[int, int]] = []
    for layer in encoder.modules():
        if isinstance(layer, nn.Conv2d | nn.Linear):
            layer.register_forward_hook(lambda conv, _, out: outputs.append((out.numel(), conv.weight[0].numel())))
    encoder(torch.empty(1, *shape, device="meta"))
    return Footprint(
        parameters=sum(parameter.numel() for parameter in encoder.parameters()),
        features=encoder.features,
        operations=sum(2 * numbers * inputs for numbers, inputs in outputs),
        activations=sum(2 * numbers for numbers, _ in outputs),  # a convolution's output, and BatchNorm's
    )


def footprint(s: Settings, data: DataCard) -> Footprint:
    side = min(max(data.shape[1:]), s.image_size or math.inf)
    shape = (data.shape[0], *(max(1, round(length * side / max(data.shape[1:]))) for length in data.shape[1:]))
    return _footprint(s.model, shape, s.width, s.compact, s.stem, s.feature_grid)


class Work(NamedTuple):
    """A stage's work, counted in images through the encoder."""

    trained: float
    scored: float
    at_once: float  # in one training step


def _work(stage: Stage, data: DataCard) -> Work:
    s = stage.settings
    images, test = min(data.train_images, s.train_images or math.inf), min(data.test_images, s.test_images or math.inf)
    labelled = images * (s.label_fraction or 1)
    if stage.kind == "train":
        share, per_image = 1 if s.centralised else s.participation, stage.method.images_per_step
        scoring = math.ceil(s.rounds / s.eval_every) * (test + (0 if stage.method.labels_at else labelled))
        return Work(
            s.rounds * s.local_epochs * share * images * per_image, scoring, min(s.batch_size, images) * per_image
        )
    if stage.kind in ("fine_tune", "labels_only"):
        batch = min(s.fine_tune_batch_size, labelled)
        return Work(min(s.fine_tune_epochs * labelled, (s.fine_tune_steps or math.inf) * batch), 6 * test, batch)
    if stage.kind == "distill":
        return Work(s.distill_epochs * images, 2 * images + 5 * test, min(s.distill_batch_size, images))
    return Work(0, test + (images if stage.kind == "probe" else labelled), 0)


def _trained_network(stage: Stage, data: DataCard) -> Footprint:
    return footprint(stage.settings.of_student() if stage.kind == "distill" else stage.settings, data)


@cache
def _speed(device: torch.device, threads: int) -> float:
    """Operations a second, in a convolution like those in the middle of a ResNet."""
    batch = 512 if device.type == "cuda" else 8
    images, kernel = (torch.ones(size, device=device) for size in ((batch, 128, 16, 16), (128, 128, 3, 3)))
    seconds = []
    for _ in range(4):
        started = time.perf_counter()
        float(F.conv2d(images, kernel, padding=1)[0, 0, 0, 0])
        seconds.append(time.perf_counter() - started)
    return 2 * images.numel() * kernel[0].numel() / min(seconds)


def seconds_for(stage: Stage, data: DataCard, threads: int | None = None) -> float:
    """Good to about a factor of two. Moving an activation through memory is counted as 100 operations."""
    work, network = _work(stage, data), _trained_network(stage, data)
    device = device_of(stage.settings)
    speed = _speed(device, torch.get_num_threads())
    if device.type == "cpu" and threads:
        speed *= threads / torch.get_num_threads()
    return (3 * work.trained + work.scored) * (network.operations + 100 * network.activations) / speed


def bytes_for(stage: Stage, data: DataCard) -> float:
    """The larger of a training step and a probe, beside the weights with their gradients and copies."""
    s, work, network = stage.settings, _work(stage, data), _trained_network(stage, data)
    head = (s.head_width or network.features) * (
        network.features + (s.head_width or network.features) * max(0, s.head_layers - 2)
    )
    step = work.at_once * (network.activations + 4 * work.at_once)  # the second term: the similarity matrix
    rows = min(data.train_images, s.train_images or math.inf) * (1 if stage.kind == "probe" else s.label_fraction or 1)
    features = min(math.prod(data.shape), 3072) if stage.kind == "pixels" else network.features
    probe = 2 * rows * features + 5 * features**2
    return (8 if s.precision == "float64" else 4) * (8 * (network.parameters + head) + max(step, probe))


def memory_limit(device: torch.device) -> int:
    if device.type == "cuda":
        return torch.cuda.get_device_properties(device).total_memory
    limit = psutil.virtual_memory().total
    if hasattr(psutil, "RLIMIT_AS") and (cap := psutil.Process().rlimit(psutil.RLIMIT_AS)[0]) > 0:
        return min(limit, cap - psutil.Process().memory_info().vms)  # what `ulimit -v` leaves
    return limit


def estimate(plans: Iterable[Plan], skip: Iterable[str] = (), threads: int | None = None) -> pd.DataFrame:
    """A row per run: its seconds on this machine and its peak GiB. A shared stage counts once, and `skip` never."""
    import pandas as pd

    counted, rows = set(skip), []
    for plan in plans:
        own = [stage for stage in plan.stages.values() if stage.key not in counted]
        counted.update(stage.key for stage in own)
        seconds = sum(seconds_for(stage, plan.data, threads) for stage in own)
        memory = max(bytes_for(stage, plan.data) for stage in plan.stages.values()) / 2**30
        rows.append((plan.name, plan.data.name, plan.settings.seed, len(own), seconds, memory))
    return pd.DataFrame(rows, columns=["method", "data", "seed", "stages", "seconds", "memory_gib"])


def in_words(seconds: float) -> str:
    for unit, length in (("days", 86_400), ("hours", 3600), ("minutes", 60)):
        if seconds >= 2 * length:
            return f"{seconds / length:,.0f} {unit}"
    return f"{seconds:.0f} seconds"


def check_before_training(
    plans: Sequence[Plan], done: set[str], datasets: Mapping[str, Dataset], announce: bool, jobs: int | None = None
) -> None:
    """Refuse now what would fail later, and say how long the stages that are not `done` will take."""
    missing = {
        stage.key: (stage, plan.data) for plan in plans for stage in plan.stages.values() if stage.key not in done
    }
    for stage, data in missing.values():
        s = stage.settings
        needed, limit = bytes_for(stage, data), memory_limit(device_of(s))
        if needed > limit:
            raise ValueError(
                f"The {stage.kind} stage needs about {needed / 2**30:,.1f} GiB, and the limit here is "
                f"{limit / 2**30:.1f} GiB (model={s.model!r}, width={s.width}, batch_size={s.batch_size}). Choose a "
                "smaller network, batch or image_size. The kit never shrinks a batch itself: that changes the loss."
            )
        if stage.kind == "train":
            scenario.build(datasets[data.fingerprint], s.replace(device="cpu"), stage.method.labels_at)
    if announce:
        seconds = sum(seconds_for(stage, data, 1 if jobs else None) for stage, data in missing.values()) / (jobs or 1)
        runs = sum(any(stage.key in missing for stage in plan.stages.values()) for plan in plans)
        if seconds > LONG:
            print(f"{runs} run{'s' * (runs > 1)} to train: about {in_words(seconds)} on this machine.", file=sys.stderr)
