"""Each paper's way of making a view, by name."""

from ..checks import check_number, unknown_name
from .batches import View
from .randaugment import RandAugment
from .views import ColourJitter, Compose, RandomGrey, RandomResizedCrop, RandomRotation, RandomShift

RECIPES = {
    "none": "The images as they are",
    "shift": "Reflect-pad by an eighth of the side, crop back and flip (FedX on CIFAR-10)",
    "fedx-svhn": "Zero-pad and crop, colour jitter of 0.4 and rotation within 15°, no flip (FedX on SVHN)",
    "crop": "Random resized crop and flip",
    "simclr": "Random resized crop, flip and colour distortion (SimCLR)",
    "randaugment": "RandAugment alone (FedCL as printed)",
    "crop-randaugment": "Random resized crop and flip, then RandAugment",
    "mild": "A crop of at least 0.4 and flip, then RandAugment at R = 2 and M = 9, whatever the settings say",
    "rotate-colour": "Rotation within 30° and colour distortion (the baseline in FedCL's Figure 6)",
}


def recipe(
    name: str,
    *,
    flip: bool = True,
    min_crop: float = 0.2,
    colour_strength: float = 0.5,
    num_ops: int = 3,
    magnitude: int = 19,
) -> View:
    """One of `RECIPES`, to be called as `view(images, generator)`. Pass `flip=False` for digits and text."""
    if not isinstance(name, str) or name not in RECIPES:
        raise unknown_name("view recipe", name, RECIPES)
    if flip not in (True, False):
        raise ValueError(f"flip must be True or False, not {flip!r}.")
    check_number("colour_strength", colour_strength, at_least=0, at_most=2.5)  # 2.5 reaches every hue
    crop = RandomResizedCrop(min_crop, flip)
    randaugment = RandAugment(num_ops, magnitude)
    s = colour_strength
    distortion = [ColourJitter(0.8 * s, 0.8 * s, 0.8 * s, 0.2 * s, probability=0.8), RandomGrey(0.2)]
    steps: dict[str, list[View]] = {
        "none": [],
        "shift": [RandomShift(flip=flip)],
        "fedx-svhn": [
            RandomShift(reflect=False, flip=False),
            ColourJitter(0.4, 0.4, 0.4, 0.4),
            RandomRotation(15),
        ],
        "crop": [crop],
        "simclr": [crop, *distortion],
        "randaugment": [randaugment],
        "crop-randaugment": [crop, randaugment],
        "mild": [RandomResizedCrop(0.4, flip), RandAugment(2, 9)],
        "rotate-colour": [RandomRotation(30), *distortion],
    }
    return Compose(*steps[name])
