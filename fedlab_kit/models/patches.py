"""The speedrun's backbone: one wide layer of filters on small patches, after Coates, Lee and Ng (2011)."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from fedlab_kit.models.convnets import scaled

PATCH_SIDE = 4
FLATTEST = 0.01  # added to a patch's variance, so that the noise in a flat one is not blown up
THRESHOLD = 0.4  # a weaker response counts as none
FEATURES = 512
RESPONSES_AT_ONCE = 2**19  # what stays in a processor's cache between one step and the next


def every_patch(pixels: Tensor) -> Tensor:
    """N x C x H x W as N x h x w x side x side x C, without copying."""
    return pixels.unfold(2, PATCH_SIDE, 1).unfold(3, PATCH_SIDE, 1).permute(0, 2, 3, 4, 5, 1)


def normalised(patches: Tensor) -> Tensor:
    """Each patch as one vector, with its brightness and its contrast taken out."""
    vectors = patches.flatten(-3)
    return F.layer_norm(vectors, vectors.shape[-1:], eps=FLATTEST)


def windows(grid: int, length: int, like: Tensor) -> Tensor:
    """`grid` overlapping bell curves along a line, each summing to one: grid x length."""
    centres, places = ((torch.arange(n, device=like.device, dtype=like.dtype) + 0.5) / n for n in (grid, length))
    return (-3 * (grid * (places - centres[:, None])).square()).softmax(1)


class PatchFilters(nn.Module):
    """Filter every patch, pool the responses over a `grid`, and project them to at most 512 features."""

    def __init__(self, channels: int, width: float, grid: int) -> None:
        super().__init__()
        count, self.grid = scaled(128, width), grid
        pooled = 2 * count * grid * grid
        self.filters = nn.Linear(channels * PATCH_SIDE**2, count, bias=False)
        self.projection = nn.Linear(pooled, min(FEATURES, pooled))
        nn.init.kaiming_normal_(self.filters.weight, nonlinearity="linear")  # responses of about size one

    def pooled(self, pixels: Tensor) -> Tensor:
        """How strongly each filter, and its negative, fires in each window: N x (2 · grid² · filters)."""
        patches = every_patch(pixels)
        height, width = patches.shape[1:3]
        weights = torch.kron(windows(self.grid, height, pixels), windows(self.grid, width, pixels))

        def pool(piece: Tensor) -> Tensor:
            responses = self.filters(normalised(piece).flatten(1, 2))  # n x places x filters
            above, below = weights @ responses.clamp(min=THRESHOLD), weights @ responses.clamp(max=-THRESHOLD)
            return torch.cat([above, -below], dim=1) - THRESHOLD

        at_once = max(1, RESPONSES_AT_ONCE // (height * width * self.filters.out_features))
        in_pieces = pixels.is_cpu and not torch.compiler.is_exporting()
        means = torch.cat([pool(piece) for piece in (patches.split(at_once) if in_pieces else [patches])])
        return (means.flatten(1).relu() + 1e-4).sqrt()  # so that a few strong edges do not drown the rest

    def forward(self, pixels: Tensor) -> Tensor:
        return self.projection(self.pooled(pixels))[:, :, None, None]  # a 1 x 1 map
