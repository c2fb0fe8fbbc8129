"""Our own recipe for the most accuracy in minutes. No client takes a gradient step.

Each round, every client sends the mean of some statistic over its images. The weighted average of those is the mean
over all images, however they are dealt out, and from it the server solves for one part of the encoder.
"""

from collections.abc import Iterable

import torch
import torch.nn.functional as F
from torch import Generator, Tensor, nn

from fedlab_kit import models
from fedlab_kit.devices import keep_freed_memory, place
from fedlab_kit.federated import Turn, Update, Upload, weighted_mean
from fedlab_kit.losses import unit
from fedlab_kit.methods.averaging import WithoutLabels, initial_encoder
from fedlab_kit.models import patches
from fedlab_kit.scenario import Client, Server
from fedlab_kit.settings import Settings, setting
from fedlab_kit.tensors import Tensors, restore, under
from fedlab_kit.training import views_for

FILTERS = "model/encoder.backbone.filters.weight"
PATCHES_PER_IMAGE = 4
IMAGES_AT_ONCE = 1024


class Speedrun(WithoutLabels):
    """Ours: whitening, k-means and a view-invariant projection, each solved from the clients' averaged statistics.

    The first round whitens the patches, the last finds the projection, and each one between is a step of k-means.
    """

    name = "speedrun"
    revision = 1
    usual_scale = "laptop"
    images_per_step = 0.1  # two forward passes, in one round of about ten
    defaults = dict(
        model="patches", feature_grid=4, precision="float32", rounds=12, local_epochs=1, participation=1.0,
        eval_every=1000, views="shift",
    )  # fmt: skip
    smoke_scale = dict(width=0.125, feature_grid=2, rounds=3)
    demo_scale = dict(width=0.5, feature_grid=3)
    laptop_scale = dict(train_images=None, test_images=None, clients=10)

    whiten: bool = setting(True, "Give every direction among the patches a like variance before k-means.")
    invariant: bool = setting(True, "Prefer the features that a view changes least. Without it, plain PCA.")

    def __init__(self, settings: Settings, server: Server) -> None:
        super().__init__(settings, server)
        if settings.model != "patches" or settings.rounds < 2:
            raise ValueError(
                f"{self.name} needs model='patches' and at least 2 rounds, "
                f"not model={settings.model!r} and rounds={settings.rounds}."
            )
        if settings.server_momentum:
            raise ValueError(f"{self.name} averages no weights, so server_momentum must be 0.")
        self.network = models.Embedder(initial_encoder(settings, server), nn.Sequential())
        place(self.network, settings)
        assert isinstance(self.network.encoder.backbone, patches.PatchFilters)
        self.backbone = self.network.encoder.backbone

    def send(self, server: Tensors, client: int, round: int) -> Tensors:
        needed = [] if round == 1 else [FILTERS] if round == self.settings.rounds else ["whitening", "centres"]
        return {name: server[name] for name in needed}

    @torch.no_grad()
    def update(self, message: Tensors, state: Tensors, client: Client, turn: Turn) -> Update:
        images = client.images
        if turn.round == self.settings.rounds:
            self.backbone.filters.weight.copy_(message[FILTERS])
            return Update(self.feature_moments(images, turn.generator), {}, len(images))
        sample = self.some_patches(images, turn.generator)
        if turn.round == 1:
            return Update({"covariance": sample.T @ sample / len(sample)}, {}, len(images))
        pull, error = k_means_pull(sample @ message["whitening"], message["centres"])
        return Update({"pull": pull}, {}, len(images), {"loss": error})

    def some_patches(self, images: Tensor, generator: Generator) -> Tensor:
        """A few patches of each image, from random places, as the filters would see them."""
        every = patches.every_patch(self.network.encoder.pixels(images))
        owners = torch.arange(len(images)).repeat(PATCHES_PER_IMAGE)
        rows, columns = (torch.randint(side, owners.shape, generator=generator) for side in every.shape[1:3])
        return patches.normalised(every[owners, rows, columns])

    def feature_moments(self, images: Tensor, generator: Generator) -> Tensors:
        """The means of f, of f fᵀ and of d dᵀ: f is an image's pooled responses, d their change under a view."""
        keep_freed_memory()
        size, views = self.backbone.projection.in_features, views_for(self.settings)
        zeros = self.backbone.filters.weight.new_zeros
        moments = {"mean": zeros(size), "square": zeros(size, size)}
        moments |= {"change": zeros(size, size)} if self.invariant else {}
        for batch in images.split(IMAGES_AT_ONCE):
            f = self.backbone.pooled(self.network.encoder.pixels(batch))
            moments["mean"] += f.sum(0) / len(images)
            moments["square"].addmm_(f.T, f, alpha=1 / len(images))
            if self.invariant:
                d = self.backbone.pooled(self.network.encoder.pixels(views(batch, generator))) - f
                moments["change"].addmm_(d.T, d, alpha=1 / len(images))
        return moments

    @torch.no_grad()
    def aggregate(self, server: Tensors, uploads: Iterable[Upload], turn: Turn) -> Tensors:
        mean = weighted_mean((upload.tensors, upload.size) for upload in uploads)
        restore(self.network, under("model", server))
        if turn.round == self.settings.rounds:
            covariance = mean["square"].addr_(mean["mean"], mean["mean"], alpha=-1)
            weight = steadiest_directions(covariance, mean.get("change"), self.network.encoder.features)
            self.backbone.projection.weight.copy_(weight)
            self.backbone.projection.bias.copy_(-weight @ mean["mean"])
            return self.weights()

        if turn.round == 1:
            covariance, centres = mean["covariance"], unit(server[FILTERS])
            whitening = zca(covariance) if self.whiten else torch.eye(len(covariance)).to(covariance)
        else:
            covariance, whitening = server["covariance"], server["whitening"]
            centres = unit(mean["pull"] + 1e-6 * server["centres"])  # one that no patch chose stays where it is
        filters = centres @ whitening
        spread = ((filters @ covariance * filters).sum(1, keepdim=True) + 1e-8).sqrt()
        self.backbone.filters.weight.copy_(filters / spread)  # responses of size one
        return self.weights() | {"covariance": covariance, "whitening": whitening, "centres": centres}


class SpeedrunFedCL(Speedrun):
    """Ours: the speedrun's pretraining, then FedCL's fine-tuning and distillation."""

    name = "speedrun-fedcl"
    paper = "fedcl"
    defaults = dict(
        last_stage="distill", keep_head_layers=0, probe_first=False, fine_tune_epochs=1000, fine_tune_steps=300,
        fine_tune_lr=0.03, classifier_decay=0.01, encoder_lr_ratio=3e-5, fine_tune_views="shift", distill_epochs=1,
        distill_lr=1e-7, distill_temperature=2.0, views="simclr", min_crop=0.4,
    )  # fmt: skip
    smoke_scale = dict(fine_tune_steps=5)
    laptop_scale = dict(clients=20)


def zca(covariance: Tensor, floor: float = 0.1) -> Tensor:
    """The symmetric matrix that makes this covariance the identity, but for directions far weaker than `floor`."""
    variances, directions = torch.linalg.eigh(covariance.cpu())  # MPS has no eigh
    return (directions * (variances.clamp(min=0) + floor).rsqrt() @ directions.T).to(covariance)


def k_means_pull(points: Tensor, centres: Tensor) -> tuple[Tensor, Tensor]:
    """A step of k-means on lines: each point pulls the unit centre most nearly parallel to it, whatever the sign.

    Returns the mean pull on each centre, and the points' mean squared distance from their lines.
    """
    along = points @ centres.T  # points x centres
    nearest = along.abs().argmax(1)
    chosen = along * F.one_hot(nearest, len(centres))
    return chosen.T @ points / len(points), (points.square().sum(1) - chosen.square().sum(1)).mean()


def steadiest_directions(covariance: Tensor, change: Tensor | None, count: int, ridge: float = 0.03) -> Tensor:
    """The `count` rows w with the largest ratio wᵀ covariance w / wᵀ change w.

    Like a contrastive loss, that spreads images out and keeps an image's views together. For a linear layer the best
    answer is an eigenproblem. Without `change` it is PCA.
    """
    like, covariance = covariance, covariance.cpu()
    noise = torch.zeros_like(covariance) if change is None else change.cpu() / 2
    noise.diagonal().add_(ridge * noise.diagonal().mean() + 1e-6)
    lower = torch.linalg.cholesky(noise)  # noise = L Lᵀ, so with u = Lᵀw this is PCA of L⁻¹ covariance L⁻ᵀ
    half = torch.linalg.solve_triangular(lower, covariance, upper=False)
    whole = torch.linalg.solve_triangular(lower, half.T, upper=False)
    directions, ratios, _ = torch.svd_lowrank(whole, q=min(len(whole), count + 128), niter=1)
    rows = torch.linalg.solve_triangular(lower.T, directions[:, :count], upper=True).T
    # Give each feature a spread that grows with its steadiness, so that a few labels go to the steady ones.
    ratios = ratios[:count, None] + 1e-6
    return (rows / ratios.sqrt() * (ratios / (1 + ratios)) ** 6).to(like)
