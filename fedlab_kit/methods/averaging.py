"""The server's side of every method that sends weights down and averages what comes back."""

from collections.abc import Iterable

from torch import nn

from fedlab_kit import models
from fedlab_kit.federated import Method, Turn, Upload, weighted_mean
from fedlab_kit.randomness import seeded
from fedlab_kit.scenario import Server
from fedlab_kit.settings import Settings
from fedlab_kit.tensors import Tensors, prefixed, snapshot, under


def initial_encoder(settings: Settings, server: Server) -> models.Encoder:
    """At one seed, every method starts from the same encoder, which is also the untrained floor's."""
    s = settings
    with seeded(s.seed, "encoder"):
        return models.encoder(
            s.model, server.shape, width=s.width, compact=s.compact, stem=s.stem, feature_grid=s.feature_grid
        )


class Averaging(Method):
    """FedAvg over `network`. The server's state and each message hold its weights under "model"."""

    revision = 1
    network: nn.Module

    def start(self) -> Tensors:
        return self.weights()

    def weights(self) -> Tensors:
        """The network as it is now, ready to be sent."""
        return prefixed("model", snapshot(self.network))

    def send(self, server: Tensors, client: int, round: int) -> Tensors:
        return prefixed("model", under("model", server))

    def aggregate(self, server: Tensors, uploads: Iterable[Upload], turn: Turn) -> Tensors:
        mean = weighted_mean((upload.tensors, upload.size) for upload in uploads)
        if self.settings.server_momentum:
            # v ← β v + (mean - w), then w ← w + v. BatchNorm's statistics are only averaged.
            for name, _ in self.network.named_parameters():
                weight, velocity = f"model/{name}", f"velocity/{name}"
                previous = server.get(velocity, 0)
                mean[velocity] = self.settings.server_momentum * previous + mean[weight] - server[weight]
                mean[weight] = server[weight] + mean[velocity]
        return server | mean

    def global_model(self, server: Tensors) -> nn.Module:
        self.network.load_state_dict(under("model", server))
        return self.network


class WithoutLabels(Averaging):
    """Its network embeds images and does not classify them. So a probe scores it, and FedCL's stages can follow."""

    network: models.Embedder
