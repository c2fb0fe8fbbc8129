"""What a data set is: uint8 images, int64 labels, and a fingerprint of both."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import torch

STAND_INS = ("svhn-recropped", "imagenette-64", "tiny-imagenet-100")


@dataclass(frozen=True, eq=False, repr=False)
class Split:
    """Images with their labels."""

    images: torch.Tensor  # uint8, N x C x H x W
    labels: torch.Tensor  # int64, N

    def __len__(self) -> int:
        return len(self.labels)

    def take(self, indices: torch.Tensor | np.ndarray | Sequence[int] | slice) -> Split:
        """The images at these indices, such as one client's part."""
        return Split(self.images[indices], self.labels[indices])

    def to(self, device: torch.device | str) -> Split:
        return Split(self.images.to(device), self.labels.to(device))

    def __repr__(self) -> str:
        return f"Split({len(self):,} images of {' x '.join(map(str, self.images.shape[1:]))})"


@dataclass(frozen=True, eq=False, repr=False)
class Dataset:
    """A data set in memory. Images are ordered by their content, so any prefix is a fair sample."""

    name: str
    source: str  # one line on where the images come from
    classes: list[str]  # label i is classes[i]
    train: Split
    test: Split
    fingerprint: str  # of the pixels, labels and owners; not of any name
    unlabelled: torch.Tensor  # uint8, M x C x H x W; M may be 0
    client_names: list[str] = field(default_factory=list)  # empty unless there is one folder per client
    owners: torch.Tensor | None = None  # int64, N: each training image's client; -1 for the server's
    unlabelled_owners: torch.Tensor | None = None  # int64, M

    @property
    def stand_in(self) -> bool:
        """True for a set that takes the place of a paper's set without being it."""
        return self.name in STAND_INS

    def __repr__(self) -> str:
        counts = {
            "train": len(self.train),
            "test": len(self.test),
            "unlabelled": len(self.unlabelled),
            "classes": len(self.classes),
            "clients": len(self.client_names),
        }
        facts = [f"{count:,} {what}" for what, count in counts.items() if count]
        facts.append(" x ".join(map(str, self.train.images.shape[1:])))
        return f"Dataset({self.name!r}{' (stand-in)' if self.stand_in else ''}: {', '.join(facts)})"


def digests(images: np.ndarray) -> np.ndarray:
    """A 64-bit hash of each image of an N x H x W x C array."""
    hashes = b"".join(hashlib.sha256(np.ascontiguousarray(image).data).digest()[:8] for image in images)
    return np.frombuffer(hashes, dtype="<u8")


def fingerprint(shape: Sequence[int], columns: Sequence[np.ndarray]) -> str:
    """One hash of the image shape and of columns of digests, labels and owners."""
    total = hashlib.sha256(repr([*map(int, shape), *map(len, columns)]).encode())
    for column in columns:
        total.update(column.astype("<u8").tobytes())
    return total.hexdigest()[:16]
