"""Batched views against torchvision's, one image at a time."""

from collections.abc import Callable
from functools import cache
from typing import Any

import torch
from torch import Tensor
from torchvision import transforms
from torchvision.transforms import v2

import fedlab_kit as fk
from benchmarks.measuring import RANDAUGMENT, Row, cifar10, fastest, speed_up

FORMS = [(api, kind) for api in ("v1", "v2") for kind in ("PIL", "tensors")]
Form = tuple[str, str]


def torchvision_view(recipe: str, form: Form, min_crop: float = 0.2, strength: float = 0.5) -> Callable[[Any], Tensor]:
    """The kit's recipe in torchvision. It ends in uint8, since the shared encoder scales whole batches itself."""
    t = transforms if form[0] == "v1" else v2
    crop = [t.RandomResizedCrop(32, scale=(min_crop, 1)), t.RandomHorizontalFlip()]
    jitter = t.ColorJitter(0.8 * strength, 0.8 * strength, 0.8 * strength, 0.2 * strength)
    steps = {
        "crop": crop,
        "shift": [t.RandomCrop(32, padding=4, padding_mode="reflect"), t.RandomHorizontalFlip()],
        "simclr": [*crop, t.RandomApply([jitter], p=0.8), t.RandomGrayscale(0.2)],
        "randaugment": [t.RandAugment(**RANDAUGMENT)],
    }[recipe]
    return t.Compose([*steps, t.PILToTensor()] if form[1] == "PIL" else steps)


def pictures(images: Tensor, form: Form) -> list[Any]:
    """Images as the transforms take them. They are converted once, before any clock starts."""
    return [transforms.functional.to_pil_image(image) if form[1] == "PIL" else image for image in images.cpu()]


def _seconds(recipe: str, form: Form, images: Tensor, repeats: int) -> float:
    view, ready = torchvision_view(recipe, form), pictures(images, form)
    return fastest(lambda: torch.stack([view(picture) for picture in ready]), repeats)


@cache
def fastest_form(recipe: str) -> Form:
    """Which of torchvision's two interfaces, on PIL images or on tensors, makes this recipe's views soonest."""
    return min(FORMS, key=lambda form: _seconds(recipe, form, cifar10().train.images[:128], 3))


def measure(quick: bool) -> list[Row]:
    torch.set_num_threads(1)  # as in a loader's worker
    images, rows = cifar10().train.images[: 32 if quick else 512], []
    for recipe in ("randaugment", "simclr"):
        view, form = fk.augment.recipe(recipe, **RANDAUGMENT), fastest_form(recipe)
        # Each of the kit's times is a mean of ten batches, so that both clocks run about equally long.
        ours = fastest(lambda view=view: [view(images) for _ in range(10)], 5) / 10  # type: ignore[misc]
        theirs = _seconds(recipe, form, images, 5)
        rows.append({
            "Views": recipe, "Kit, images/s": len(images) / ours, "torchvision, images/s": len(images) / theirs,
            "Its fastest form": " on ".join(form), **speed_up(ours, theirs, 10),
        })  # fmt: skip
    return rows
