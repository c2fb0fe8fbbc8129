"""What sits on top of an encoder."""

from collections.abc import Sequence
from copy import deepcopy
from itertools import pairwise

from torch import Tensor, nn

from fedlab_kit.models.encoders import Encoder


def mlp(widths: Sequence[int], norm: bool = True) -> nn.Sequential:
    """Linear layers through `widths`. Item i is the whole of layer i, so `head[:2]` keeps two layers."""
    hidden = [
        nn.Sequential(nn.Linear(a, b, bias=not norm), *([nn.BatchNorm1d(b)] if norm else []), nn.ReLU())
        for a, b in pairwise(widths[:-1])
    ]
    return nn.Sequential(*hidden, nn.Linear(widths[-2], widths[-1]))


def projection_head(
    features: int, layers: int = 2, width: int | None = None, embedding_size: int = 128, norm: bool = True
) -> nn.Sequential:
    """The head whose output the contrastive loss sees. The arguments are the `Contrast` settings."""
    return mlp([features, *[width or features] * (layers - 1), embedding_size], norm)


class Embedder(nn.Module):
    """Images to embeddings: FedX's f, FedCL's g followed by its head."""

    def __init__(self, encoder: Encoder, projector: nn.Sequential) -> None:
        super().__init__()
        self.encoder, self.projector = encoder, projector

    def forward(self, images: Tensor) -> Tensor:
        return self.projector(self.encoder(images))

    def copy(self) -> Embedder:
        """A copy that takes no gradient, without any head that a method has added."""
        return Embedder(deepcopy(self.encoder), deepcopy(self.projector)).requires_grad_(False)


class Classifier(nn.Module):
    """Images to logits: an encoder, any head layers kept from pretraining, and a linear layer."""

    def __init__(self, encoder: Encoder, classes: int, head: nn.Sequential | None = None) -> None:
        super().__init__()
        self.encoder, self.head = encoder, head or nn.Sequential()
        widths = [layer.out_features for layer in self.head.modules() if isinstance(layer, nn.Linear)]
        like = next(encoder.parameters())
        inputs = widths[-1] if widths else encoder.features
        self.linear = nn.utils.skip_init(nn.Linear, inputs, classes, device=like.device, dtype=like.dtype)
        for parameter in self.linear.parameters():
            nn.init.zeros_(parameter)  # no opinion at first, as in SimCLRv2

    @property
    def body(self) -> nn.Sequential:
        """Everything under the linear layer."""
        return nn.Sequential(self.encoder, self.head)

    def forward(self, images: Tensor) -> Tensor:
        return self.linear(self.head(self.encoder(images)))
