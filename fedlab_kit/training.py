"""What every training loop here is made of: batches of views, and a descent that takes a step on each."""

import math
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import torch
from torch import Generator, Tensor

from fedlab_kit import augment
from fedlab_kit.devices import keep_freed_memory
from fedlab_kit.settings import Settings
from fedlab_kit.tensors import Tensors, prefixed, under

Views = Callable[[Tensor, Generator], Tensor]
PIXELS_AUGMENTED_AT_ONCE = 2048 * 32 * 32  # enough to hide Python's overhead at any batch size


def views_for(settings: Settings, recipe: str | None = None) -> Views:
    """The run's augmentation, or another recipe with the run's parameters."""
    return augment.recipe(
        recipe or settings.views,
        flip=settings.flip,
        min_crop=settings.min_crop,
        colour_strength=settings.colour_strength,
        num_ops=settings.num_ops,
        magnitude=settings.magnitude,
    )


def steps_per_epoch(images: int, batch_size: int) -> int:
    """An incomplete last batch waits for the next shuffle. Fewer images than a batch make one small batch."""
    return max(1, images // batch_size)


def draw_batches(images: int, batch_size: int, generator: Generator, steps: int | None = None) -> Tensor:
    """Indices, steps x batch. One epoch by default; for more `steps`, the images are shuffled again."""
    per_epoch, batch_size = steps_per_epoch(images, batch_size), min(batch_size, images)
    steps = steps or per_epoch
    epochs = [torch.randperm(images, generator=generator) for _ in range(math.ceil(steps / per_epoch))]
    return torch.cat([order[: per_epoch * batch_size] for order in epochs]).view(-1, batch_size)[:steps]


def augmented(images: Tensor, batches: Tensor, views: Views, generator: Generator) -> Iterator[Tensor]:
    """A view of `images[indices]` for each row of `batches`, made many batches at a time."""
    batch_size = batches.shape[1]
    together = max(1, PIXELS_AUGMENTED_AT_ONCE // (batch_size * images.shape[2] * images.shape[3]))
    for chunk in batches.to(images.device).split(together):
        yield from views(images.index_select(0, chunk.flatten()), generator).split(batch_size)


class Descent:
    """An optimiser, its schedule and the mean of its losses.

    `span` is the part of the whole run, from 0 to 1, that these `steps` cover: a cosine falls over all rounds.
    """

    def __init__(
        self,
        parameters: Iterable[Any],
        settings: Settings,
        steps: int,
        lr: float | None = None,
        span: tuple[float, float] = (0.0, 1.0),
    ) -> None:
        keep_freed_memory()
        shared: dict[str, Any] = {"lr": lr or settings.lr, "weight_decay": settings.weight_decay}
        shared["fused"] = settings.device != "meta"  # one kernel for all parameters; dry runs have none
        if settings.optimizer == "adam":
            self.optimizer: torch.optim.Optimizer = torch.optim.Adam(
                parameters, betas=(settings.momentum, 0.999), **shared
            )
        else:
            self.optimizer = torch.optim.SGD(parameters, momentum=settings.momentum, **shared)
        self.rates = [group["lr"] for group in self.optimizer.param_groups]
        self.cosine, self.steps, self.span = settings.schedule == "cosine", steps, span
        self.taken = 0
        self.losses: list[Tensor] = []

    @property
    def progress(self) -> float:
        """How far the whole run has come, from 0 to 1."""
        start, end = self.span
        return start + (end - start) * self.taken / self.steps

    def step(self, loss: Tensor) -> None:
        if self.cosine:
            for group, rate in zip(self.optimizer.param_groups, self.rates, strict=True):
                group["lr"] = rate * (1 + math.cos(math.pi * self.progress)) / 2
        self.optimizer.zero_grad()
        with torch.autocast("cuda", enabled=False), torch.autocast("cpu", enabled=False):
            loss.backward()
        self.optimizer.step()
        torch.clear_autocast_cache()  # it holds bfloat16 copies of the weights from before this step
        self.taken += 1
        self.losses.append(loss.detach())  # reading its value now would make a GPU wait

    def mean_loss(self) -> Tensor:
        """The mean loss of the steps since this was last asked."""
        losses, self.losses = self.losses, []
        return torch.stack(losses).mean()

    def state(self) -> Tensors:
        """The optimiser's running averages, for an exact resume."""
        state = {"taken": torch.tensor(self.taken)}
        for index, averages in self.optimizer.state_dict()["state"].items():
            state |= prefixed(str(index), averages)
        return state

    def resume(self, state: Tensors) -> None:
        self.taken = int(state["taken"])
        parameters = [p for group in self.optimizer.param_groups for p in group["params"]]
        for index, parameter in enumerate(parameters):
            # A fused step reads raw memory, so each average must have its parameter's layout.
            self.optimizer.state[parameter] = {
                name: saved.to(parameter.device) if name == "step" else torch.empty_like(parameter).copy_(saved)
                for name, saved in under(str(index), state).items()
            }


class DivergenceError(ValueError):
    """Training blew up. The step that did is never stored."""


def check_not_diverged(loss: float, tensors: Tensors, where: str, rate_setting: str) -> None:
    """BatchNorm and cosines keep a loss finite long after the weights have exploded, so look at both."""
    largest = [t.abs().max().float() for t in tensors.values() if t.is_floating_point() and t.numel()]
    if not math.isfinite(loss) or (largest and not torch.stack(largest).max() < 1e10):
        raise DivergenceError(f"Training diverged in {where} (loss {loss:.3g}). Try a lower {rate_setting}.")
