"""What FedCL's rivals that train on labels share: a classifier, and batches of both kinds of image."""

from abc import abstractmethod
from collections.abc import Iterator
from typing import Any, ClassVar

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from fedlab_kit.augment import RECIPES
from fedlab_kit.data import Split
from fedlab_kit.devices import place
from fedlab_kit.federated import Turn, Update
from fedlab_kit.methods.averaging import Averaging, initial_encoder
from fedlab_kit.models import Classifier
from fedlab_kit.randomness import seeded
from fedlab_kit.scenario import Client, Server
from fedlab_kit.settings import Settings, setting
from fedlab_kit.tensors import Tensors, under
from fedlab_kit.training import Descent, Views, augmented, draw_batches, steps_per_epoch, views_for

Metrics = dict[str, Tensor | float]
# At laptop scale a client has about ten labels. Varied views of them, in more steps, serve it best.
TEN_LABELS: dict[str, Any] = {"weak_views": "mild", "batch_size": 32}


class WithLabels(Averaging):
    """Averages `self.network`, which is `self.classifier` unless `build` wraps it. A subclass has `learn`."""

    revision = 1
    paper = "fedcl"
    labels_at: ClassVar[str | None] = "clients"
    defaults: ClassVar[dict[str, Any]] = {"views": "shift"}

    weak_views: str | None = setting(
        None, "The mild augmentation, if `views` is the strong one.", kind=str, choices=RECIPES
    )
    labelled_batch_size: int | None = setting(
        None, "Labelled images in a batch. None is `batch_size`.", kind=int, at_least=2
    )

    def __init__(self, settings: Settings, server: Server) -> None:
        super().__init__(settings, server)
        self.classifier = Classifier(initial_encoder(settings, server), server.classes)
        place(self.classifier, settings)
        with seeded(settings.seed, "heads"):
            self.network = self.build()
        place(self.network, settings)
        self.weak, self.strong = views_for(settings, self.weak_views), views_for(settings)

    def build(self) -> nn.Module:
        """Everything that is trained."""
        return self.classifier

    @abstractmethod
    def learn(self, message: Tensors, client: Client, turn: Turn) -> Metrics:
        """Train `self.network` on one client. What it returns appears in the history."""

    def weight_of(self, client: Client) -> int:
        """The client's weight in the average."""
        return len(client) + len(labels_of(client))

    def update(self, message: Tensors, state: Tensors, client: Client, turn: Turn) -> Update:
        self.load(message)
        metrics = self.learn(message, client, turn)
        return Update(self.weights(), {}, self.weight_of(client), metrics)

    def load(self, weights: Tensors) -> None:
        self.network.load_state_dict(under("model", weights))
        self.network.train()

    def global_model(self, server: Tensors) -> nn.Module:
        self.load(server)
        return self.classifier

    def steps_for(self, client: Client) -> int:
        """An epoch is as long as a pass over the client's images. Its few labels are repeated to fill it."""
        images = max(len(client), len(client.labelled or ()))
        return self.settings.local_epochs * steps_per_epoch(images, self.settings.batch_size)

    def labelled_batches(self, labelled: Split, steps: int, turn: Turn) -> Iterator[Split]:
        batch_size = self.labelled_batch_size or self.settings.batch_size
        batches = draw_batches(len(labelled), batch_size, turn.generator, steps).to(labelled.labels.device)
        views = augmented(labelled.images, batches, self.weak, turn.generator)
        return map(Split, views, labelled.labels[batches], strict=True)

    def unlabelled_batches(self, client: Client, turn: Turn, *views: Views) -> Iterator[tuple[Tensor, ...]]:
        """For each step, the same images under each of `views`. If all have labels, those images serve."""
        images = client.images if len(client) else labels_of(client).images
        batches = draw_batches(len(images), self.settings.batch_size, turn.generator, self.steps_for(client))
        return zip(*(augmented(images, batches, view, turn.generator) for view in views), strict=True)

    def paired_batches(self, client: Client, turn: Turn, *views: Views) -> Iterator[tuple[Split, tuple[Tensor, ...]]]:
        """For each step, a labelled batch and an unlabelled one."""
        labelled = self.labelled_batches(labels_of(client), self.steps_for(client), turn)
        return zip(labelled, self.unlabelled_batches(client, turn, *views), strict=True)

    def descent(self, trained: nn.Module, steps: int, turn: Turn, lr: float | None = None) -> Descent:
        return Descent(trained.parameters(), self.settings, steps, lr, turn.span)

    def fit(self, trained: nn.Module, labelled: Split, steps: int, turn: Turn, weight: float = 1.0) -> Tensor:
        """Descend on the network's cross-entropy, moving only its part `trained`. Returns the mean loss."""
        descent = self.descent(trained, steps, turn)
        for batch in self.labelled_batches(labelled, steps, turn):
            descent.step(weight * F.cross_entropy(self.network(batch.images), batch.labels))
        return descent.mean_loss()


def labels_of(party: Client | Server) -> Split:
    if party.labelled is None:
        raise ValueError("There are no labels here: build the scenario with the method's labels_at.")
    return party.labelled


def in_one_pass(network: nn.Module, *batches: Tensor) -> tuple[Tensor, ...]:
    """The output for each batch. BatchNorm sees them as one: a dozen labelled images alone would skew it."""
    return network(torch.cat(batches)).split([len(batch) for batch in batches])


def confident(logits: Tensor, confidence: float) -> Tensor:
    """Which rows give some class at least this probability."""
    return logits.detach().softmax(1).amax(1) >= confidence
