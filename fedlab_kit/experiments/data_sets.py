"""The papers' data sets, the stand-ins that saved results may use, and which of them a column gets."""

import warnings
from dataclasses import dataclass
from typing import Any

from fedlab_kit import data as datasets
from fedlab_kit.data import Dataset
from fedlab_kit.runs import DataCard

# name: title, image shape, classes, training images, test images. With these, a run is costed without its images.
_FACTS = {
    "cifar10": ("CIFAR-10", (3, 32, 32), 10, 50_000, 10_000),
    "svhn": ("SVHN", (3, 32, 32), 10, 73_257, 26_032),
    "fashion-mnist": ("Fashion-MNIST", (1, 28, 28), 10, 60_000, 10_000),
    "imagenette": ("Imagenette", (3, 64, 64), 10, 9469, 3925),
    "mini-imagenet": ("Mini-ImageNet", (3, 84, 84), 100, 50_000, 10_000),
}
TITLES = {name: facts[0] for name, facts in _FACTS.items()}
STAND_IN_FOR = {"svhn": "svhn-recropped", "imagenette": "imagenette-64", "mini-imagenet": "tiny-imagenet-100"}
_REAL = {stand_in: real for real, stand_in in STAND_IN_FOR.items()}


@dataclass(frozen=True)
class Source:
    """Where one block of a table gets its images."""

    name: str  # as published numbers and claims know it
    accepts: tuple[str, ...] = ()  # the named sets that may fill it, the real one first
    given: Dataset | None = None  # the user's own images
    optional: bool = False

    @classmethod
    def declared(cls, name: str, scale: str) -> Source:
        stand_in = [STAND_IN_FOR[name]] if name in STAND_IN_FOR and scale != "paper" else []
        return cls(name, (name, *stand_in), optional=name == "mini-imagenet")  # the one set that has no download

    @classmethod
    def chosen(cls, data: Any) -> Source:
        """Exactly what the user named. The papers' sets are not read until something has to be trained."""
        if isinstance(data, str) and _REAL.get(data, data) in _FACTS:
            return cls(_REAL.get(data, data), (data,))
        given = datasets.load(data)
        return cls(_REAL.get(given.name, given.name), given=given)

    def cards(self, known: list[DataCard]) -> list[DataCard]:
        """Each version of the data that has runs, the real set first; else a card that no run matches."""
        if self.given:
            return [DataCard.of(self.given)]
        if found := [card for name in self.accepts for card in known if card.name == name]:
            return found
        name, (_, shape, classes, train, test) = self.accepts[0], _FACTS[self.name]
        return [DataCard(name, "", name, shape, tuple(map(str, range(classes))), train, test, name in _REAL)]

    def load(self) -> Dataset | None:
        """The stand-in if its file is in the data folder, else the real set."""
        if self.given:
            return self.given
        try:
            return datasets.load(self.accepts[-1] if self.accepts[-1] in datasets.names() else self.accepts[0])
        except (ValueError, OSError) as error:
            if not self.optional:
                raise
            warnings.warn(f"Nothing is trained on {self.name}. {error}", stacklevel=2)
            return None


def title_of(card: DataCard) -> str:
    if card.name in _REAL:
        return f"{card.name} (a stand-in for {TITLES[_REAL[card.name]]})"
    return TITLES.get(card.name, card.name)
