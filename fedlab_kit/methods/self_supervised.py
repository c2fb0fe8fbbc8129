"""The client's side of every self-supervised method. A subclass supplies the loss."""

from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass

import torch
from torch import Generator, Tensor, nn

from fedlab_kit import evaluate, models
from fedlab_kit.devices import place
from fedlab_kit.federated import Turn, Update
from fedlab_kit.methods.averaging import WithoutLabels, initial_encoder
from fedlab_kit.randomness import seeded
from fedlab_kit.scenario import Client, Server
from fedlab_kit.settings import Settings
from fedlab_kit.tensors import Tensors, restore, snapshot, under
from fedlab_kit.training import Descent, augmented, draw_batches, steps_per_epoch, views_for


@dataclass(frozen=True)
class Batch:
    """One step's N images. It holds no labels."""

    indices: Tensor  # N: their positions among the client's images
    views: Tensor  # 2N x C x H x W: the first view of each, then the second
    anchor_views: Tensor  # N other images if the method draws anchors, else none
    anchors: Tensor  # their embeddings


class SelfSupervised(WithoutLabels):
    """Embeds two views of each image in one pass, and descends on the subclass's `loss`.

    `self.network` is trained, uploaded and averaged. `self.kept` is the client's own: saved after its turn,
    restored before its next, never sent. `build` may add modules and buffers to either.
    """

    revision = 1
    draws_anchors = False

    def __init__(self, settings: Settings, server: Server) -> None:
        super().__init__(settings, server)
        s, encoder = settings, initial_encoder(settings, server)
        with seeded(s.seed, "heads"):
            projector = models.projection_head(
                encoder.features, s.head_layers, s.head_width, s.embedding_size, s.head_norm
            )
            self.network, self.kept = models.Embedder(encoder, projector), nn.Module()
            self.build()
        for module in vars(self).values():
            if isinstance(module, nn.Module):
                place(module, settings)
        self.views = views_for(settings)
        self.kept_at_first = snapshot(self.kept)
        self.metrics: dict[str, Tensor | float] = {}  # what a hook puts here appears in the history

    @abstractmethod
    def loss(self, a: Tensor, b: Tensor, batch: Batch) -> Tensor:
        """The loss on the embeddings `a` and `b` (N x D) of the batch's first and second views."""

    def build(self) -> None:
        """Add what the method needs: `self.network.predictor = ...`, `self.kept.register_buffer(...)`."""

    def begin_turn(self, message: Tensors, turn: Turn, first: bool) -> None:
        """The global weights have arrived. `first` says that this client has not taken part before."""

    def begin_epoch(self, images: Tensor, progress: float, generator: Generator) -> None:
        """An epoch over the client's `images` starts, `progress` (0 to 1) into the whole run."""

    def after_step(self) -> None:
        """The optimiser has just moved the weights."""

    def end_turn(self, message: Tensors, images: Tensor, turn: Turn) -> Tensors:
        """Training is over. Returns anything to upload beside the weights."""
        return {}

    def update(self, message: Tensors, state: Tensors, client: Client, turn: Turn) -> Update:
        settings, images = self.settings, client.images
        restore(self.network, under("model", message))
        restore(self.kept, state or self.kept_at_first)
        self.network.train()
        self.metrics = {}
        before = evaluate.embed(self.network, images[:32]) if turn.scored else None
        self.begin_turn(message, turn, first=not state)

        steps = settings.local_epochs * steps_per_epoch(len(images), settings.batch_size)
        trained = [p for module in (self.network, self.kept) for p in module.parameters() if p.requires_grad]
        descent = Descent(trained, settings, steps, span=turn.span)
        for _ in range(settings.local_epochs):
            self.begin_epoch(images, descent.progress, turn.generator)
            for indices, views in self.epoch(images, turn.generator):
                n = len(indices)
                a, b, anchors = self.network(views).split([n, n, len(views) - 2 * n])
                descent.step(self.loss(a, b, Batch(indices, views[: 2 * n], views[2 * n :], anchors)))
                self.after_step()

        if before is not None:  # client drift: how far local training turned the global model's embeddings
            self.metrics["drift_angle"] = evaluate.angles(before, evaluate.embed(self.network, images[:32])).mean()
        extra = self.end_turn(message, images, turn)
        metrics = {"loss": descent.mean_loss(), **self.metrics}
        return Update(self.weights() | extra, snapshot(self.kept), len(images), metrics)

    def epoch(self, images: Tensor, generator: Generator) -> Iterator[tuple[Tensor, Tensor]]:
        """Each step's indices (N) and views: first views, second views, then any anchors."""
        batches = draw_batches(len(images), self.settings.batch_size, generator)
        anchors = [draw_batches(len(images), self.settings.batch_size, generator)] if self.draws_anchors else []
        rows = torch.cat([batches, batches, *anchors], dim=1).to(images.device)
        return zip(rows[:, : batches.shape[1]], self.views_of(images, rows, generator), strict=True)

    def views_of(self, images: Tensor, rows: Tensor, generator: Generator) -> Iterator[Tensor]:
        return augmented(images, rows, self.views, generator)


@torch.no_grad()
def follow(target: nn.Module, online: models.Embedder, momentum: float) -> None:
    """target ← m · target + (1 - m) · online, for the weights of the encoder and the projector."""
    followed: list[Tensor] = [*online.encoder.parameters(), *online.projector.parameters()]
    torch._foreach_lerp_(list(target.parameters()), followed, 1 - momentum)


def copy_into(target: nn.Module, online: models.Embedder) -> None:
    """Give `target` the encoder and projector that `online` has now."""
    restore(target, online.state_dict())
