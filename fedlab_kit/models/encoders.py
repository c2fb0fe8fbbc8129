"""An encoder turns images into feature vectors: scale the pixels, apply a backbone, average the last map."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from fedlab_kit.checks import unknown_name
from fedlab_kit.models import convnets, patches
from fedlab_kit.settings.groups import MODELS

# Fixed, because statistics pooled over all clients' images are not something a federation has.
PIXEL_MEAN, PIXEL_STD = 0.5, 0.25


class Encoder(nn.Module):
    """Images from 0 to 255 (N x C x H x W, usually uint8) to features (N x `features`)."""

    def __init__(self, backbone: nn.Module, grid: int = 1) -> None:
        super().__init__()
        self.backbone, self.grid = backbone, grid
        last = [layer for layer in backbone.modules() if isinstance(layer, nn.Conv2d | nn.Linear)][-1]
        self.features = len(last.weight) * grid * grid

    def pixels(self, images: Tensor) -> Tensor:
        """What the backbone takes."""
        dtype = next(self.parameters()).dtype
        pixels = images.to(dtype, memory_format=torch.channels_last, copy=True)  # convolutions' fastest layout
        return pixels.sub_(255 * PIXEL_MEAN).div_(255 * PIXEL_STD)

    def forward(self, images: Tensor) -> Tensor:
        maps = self.backbone(self.pixels(images))  # N x channels x h x w
        # adaptive_avg_pool2d as a matrix product, whose backward pass is several times as fast on a CPU
        rows, columns = (F.adaptive_avg_pool1d(maps.new_ones(n).diag(), self.grid) for n in maps.shape[2:])
        shares = torch.kron(rows, columns).T  # cells x places
        return (shares @ maps.permute(0, 2, 3, 1).flatten(1, 2)).mT.flatten(1)


def encoder(
    model: str = "small",
    shape: Sequence[int] = (3, 32, 32),
    *,
    width: float = 1.0,
    compact: bool = False,
    stem: str = "auto",
    feature_grid: int = 1,
) -> Encoder:
    """An untrained encoder for images of `shape` (C, H, W). The arguments are the `Architecture` settings."""
    if model not in MODELS:
        raise unknown_name("model", model, MODELS)
    channels, side = shape[0], max(shape[1:])
    if model == "patches":  # it pools before its last layer
        return Encoder(patches.PatchFilters(channels, width, feature_grid))
    if compact and model != "small":
        width **= 0.3  # cost goes with width squared, and a laptop must afford the 3x network too
    if model in convnets.BACKBONES:
        backbone: nn.Module = convnets.BACKBONES[model](channels, width, compact)
    else:
        from fedlab_kit.models.resnet import resnet  # torchvision takes seconds to import

        large_images = stem == "imagenet" or (stem == "auto" and side > 32)
        backbone = resnet(model, channels, width, compact, large_images)
    return Encoder(backbone, feature_grid).to(memory_format=torch.channels_last)
