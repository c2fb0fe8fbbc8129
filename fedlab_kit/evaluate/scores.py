"""A network's accuracy on images, and the floors that it must be read against."""

from collections.abc import Iterator
from copy import deepcopy

import torch
from torch import Tensor, nn
from torch.optim.swa_utils import update_bn

from fedlab_kit.checks import unknown_name
from fedlab_kit.data import Split, resize
from fedlab_kit.evaluate.embeddings import PIXELS_AT_ONCE, embed
from fedlab_kit.evaluate.probes import fit_adam_probe, fit_probe, knn, percent_right
from fedlab_kit.randomness import generator, seeded


def accuracy(classifier: nn.Module, test: Split) -> float:
    return percent_right(embed(classifier, test.images), test.labels)


def probed(encoder: nn.Module, train: Split, test: Split, probe: str = "fast") -> tuple[float, nn.Linear]:
    """Freeze the encoder and fit a probe to its features of `train`: its accuracy on `test`, and its layer."""
    return _probed(embed(encoder, train.images), train.labels, embed(encoder, test.images), test.labels, probe)


def probe_accuracy(encoder: nn.Module, train: Split, test: Split, probe: str = "fast") -> float:
    return probed(encoder, train, test, probe)[0]


def _probed(train: Tensor, labels: Tensor, test: Tensor, test_labels: Tensor, probe: str) -> tuple[float, nn.Linear]:
    if probe not in ("fast", "adam", "knn"):
        raise unknown_name("probe", probe, ("fast", "adam", "knn"))
    labels = labels.to(train.device)
    layer = (fit_adam_probe if probe == "adam" else fit_probe)(train, labels)
    if probe == "knn":
        return knn(train, labels, test, test_labels), layer
    return percent_right(layer(test), test_labels), layer


def pixel_floor(train: Split, test: Split, probe: str = "fast") -> float:
    """The probe's accuracy with no network at all. Larger images are first shrunk to 32 pixels."""

    def pixels(images: Tensor) -> Tensor:
        return (resize(images, 32) if max(images.shape[2:]) > 32 else images).flatten(1)

    known, new = pixels(train.images), pixels(test.images).float()
    if probe != "fast":  # that one standardises a copy, so it can take the bytes and save half the memory
        known, new = known.float().div_(255), new.div_(255)
    return _probed(known, train.labels, new, test.labels, probe)[0]


def fit_batchnorm(network: nn.Module, images: Tensor) -> None:
    """Set BatchNorm's running statistics from about 2,000 of the images. No weight changes."""
    sample = images[:: max(1, len(images) // 2048)].to(next(network.parameters()).device)
    batch_size = max(16, PIXELS_AT_ONCE // (images.shape[2] * images.shape[3]))
    with seeded(0, "dropout"):
        update_bn(sample.tensor_split(max(1, len(sample) // batch_size)), network)


def untrained_floor(
    encoder: nn.Module, train: Split, test: Split, probe: str = "fast", unlabelled: Tensor | None = None
) -> float:
    """The probe's accuracy on an initial encoder.

    BatchNorm is first fitted, to `unlabelled` if `train` is small, so that doing so never counts as learning.
    """
    encoder = deepcopy(encoder)
    fit_batchnorm(encoder, train.images if unlabelled is None else unlabelled)
    return probe_accuracy(encoder, train, test, probe)


def client_test_sets(test_labels: Tensor, class_counts: Tensor, seed: int = 0) -> Iterator[Tensor]:
    """For each client, indices of test images drawn with its own class mix (`class_counts`: clients x classes).

    Together the draws are four times the test set, so scoring more clients takes no longer.
    """
    labels = test_labels.cpu()
    in_test = labels.bincount(minlength=class_counts.shape[1])
    draws = max(50, 4 * len(labels) // len(class_counts))
    for client, counts in enumerate(class_counts):
        chances = (counts / in_test.clamp(min=1))[labels]
        if not chances.any():  # none of its images has a known class, so it gets the overall mix
            chances = torch.ones(len(labels))
        yield torch.multinomial(chances, draws, replacement=True, generator=generator(seed, "test", client))
