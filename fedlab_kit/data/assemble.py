"""The last step of every way to load: order the images by content, cut a test split, take the fingerprint."""

from dataclasses import dataclass, replace

import numpy as np
import torch

from ..checks import check_number
from ..randomness import derive_seed
from .dataset import Dataset, Split, digests, fingerprint
from .limits import MAX_CLASSES, check_side

NOBODY = -1  # the label of an unlabelled image, and the owner of an image that no client holds


@dataclass(frozen=True)
class Rows:
    """Some rows of an array of images. Choosing and sorting rows copies no pixels."""

    pixels: np.ndarray  # uint8, any number x H x W x C
    table: np.ndarray  # a record for each chosen image: digest, label, owner, and its row in `pixels`

    @classmethod
    def of(cls, pixels: np.ndarray, labels: object = NOBODY, owners: object = NOBODY) -> Rows:
        table = np.empty(len(pixels), [("digest", "u8"), ("label", "i8"), ("owner", "i8"), ("row", "i8")])
        table["digest"], table["row"] = digests(pixels), np.arange(len(pixels))
        table["label"], table["owner"] = labels, owners
        return cls(pixels, table[np.lexsort((table["owner"], table["label"], table["digest"]))])

    def where(self, mask: np.ndarray) -> Rows:
        return replace(self, table=self.table[mask])

    def among(self, mask: np.ndarray) -> Rows:
        """Like `where`, for a mask over the rows of `pixels`."""
        return self.where(mask[self.table["row"]])

    def column(self, name: str) -> torch.Tensor:
        return torch.from_numpy(self.table[name].copy())

    def images(self) -> torch.Tensor:
        """A copy of the chosen images, N x C x H x W."""
        height, width, channels = self.pixels.shape[1:]
        images = np.empty((len(self.table), channels, height, width), dtype=np.uint8)
        for place, row in enumerate(self.table["row"].tolist()):
            images[place] = self.pixels[row].transpose(2, 0, 1)
        return torch.from_numpy(images)


def check_options(size: int | None, seed: int, test_fraction: float) -> None:
    if size is not None:
        check_side(size)
    check_number("seed", seed, whole=True)
    check_number("test_fraction", test_fraction, above=0, below=1)


def check_classes(classes: list[str], name: str) -> None:
    if len(classes) < 2:
        found = f"only the class {classes[0]!r}" if classes else "no labelled images"
        raise ValueError(
            f"{name} has {found}. Scoring a model takes some labelled images of at least two classes; "
            "in a folder of photos, that is a subfolder for each class."
        )
    if len(classes) > MAX_CLASSES:
        raise ValueError(f"{name} has {len(classes):,} classes, and the limit is {MAX_CLASSES:,}.")


def cut_test(labelled: Rows, fraction: float, seed: int) -> tuple[Rows, Rows]:
    """Hold out `fraction` of each class: at least one picture, but never a class's or a client's last.

    A picture's lot comes from its content and the seed. So its copies end on the same side, and adding a
    photo leaves nearly all others where they were.
    """
    digest, labels, owners = (labelled.table[key] for key in ("digest", "label", "owner"))
    first_of_each_owner = np.unique(owners, return_index=True)[1]
    kept = set(digest[first_of_each_owner[owners[first_of_each_owner] != NOBODY]].tolist())
    held_out = []
    for label in np.unique(labels):
        pictures = np.unique(digest[labels == label]).tolist()
        count = min(max(1, round(fraction * len(pictures))), len(pictures) - 1)
        pictures = [picture for picture in pictures if picture not in kept]
        pictures.sort(key=lambda picture: derive_seed(seed, "test", picture))
        held_out += pictures[:count]
    in_test = np.isin(digest, np.array(held_out, dtype=np.uint64))
    return labelled.where(~in_test), labelled.where(in_test)


def describe_cut(fraction: float, seed: int) -> str:
    return f"; {100 * fraction:g}% of each class held out with seed {seed}"


def assemble(
    name: str, source: str, classes: list[str], train: Rows, test: Rows, unlabelled: Rows, clients: list[str]
) -> Dataset:
    check_classes(classes, name)
    if untrained := sorted(set(range(len(classes))) - set(train.table["label"].tolist())):
        raise ValueError(
            f"{name} has no training images of the class {classes[untrained[0]]!r}. Add some, or take that class out."
        )
    if not len(test.table):
        raise ValueError(f"{name} has no test images. Give a test split, or two different images per class.")
    holders = {*train.table["owner"].tolist(), *unlabelled.table["owner"].tolist()}
    if idle := [client for number, client in enumerate(clients) if number not in holders]:
        raise ValueError(f"The client {idle[0]!r} of {name} has no training images. Add some, or remove it.")
    columns = [rows.table[key] for rows in (train, test, unlabelled) for key in ("digest", "label")]
    columns += [train.table["owner"], unlabelled.table["owner"]]
    return Dataset(
        name=name,
        source=source,
        classes=classes,
        train=Split(train.images(), train.column("label")),
        test=Split(test.images(), test.column("label")),
        fingerprint=fingerprint(train.pixels.shape[1:], columns),
        unlabelled=unlabelled.images(),
        client_names=clients,
        owners=train.column("owner") if clients else None,
        unlabelled_owners=unlabelled.column("owner") if clients else None,
    )
