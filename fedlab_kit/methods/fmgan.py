"""The feature-matching GAN (Salimans et al., 2016) on each client, with both networks averaged."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from fedlab_kit.federated import Turn
from fedlab_kit.losses import in_full_precision
from fedlab_kit.methods.with_labels import TEN_LABELS, Metrics, WithLabels, in_one_pass
from fedlab_kit.models.generator import NOISE_SIZE, ImageGenerator
from fedlab_kit.scenario import Client
from fedlab_kit.settings import setting
from fedlab_kit.tensors import Tensors


@in_full_precision
def real_or_fake_loss(real: Tensor, fake: Tensor) -> Tensor:
    """-½ mean log D(u) - ½ mean log(1 - D(G(z))), from class logits: D = sigmoid(logsumexp(logits))."""
    return (F.softplus(-real.logsumexp(1)).mean() + F.softplus(fake.logsumexp(1)).mean()) / 2


@in_full_precision
def feature_matching_loss(real: Tensor, fake: Tensor) -> Tensor:
    """The mean absolute difference between two batches' mean features, as in the authors' code."""
    return (real.detach().mean(0) - fake.mean(0)).abs().mean()


class FLFMGAN(WithLabels):
    """The classifier also tells real images from generated ones, which it should put in no class at all."""

    name = "flfmgan"
    revision = 1
    images_per_step = 4.5
    defaults = {"model": "gan"}
    laptop_scale = TEN_LABELS
    paper_scale = {"code": dict(optimizer="adam", lr=3e-4, momentum=0.5, batch_size=100)}

    gan_weight: float = setting(1.0, "The weight of telling real from generated.", at_least=0)

    def build(self) -> nn.Module:
        self.generator = ImageGenerator(self.server.shape, self.settings.compact)
        return nn.ModuleDict({"classifier": self.classifier, "generator": self.generator})

    def learn(self, message: Tensors, client: Client, turn: Turn) -> Metrics:
        steps = self.steps_for(client)
        judging, forging = (self.descent(part, steps, turn) for part in (self.classifier, self.generator))
        for labelled, (real,) in self.paired_batches(client, turn, self.weak):
            fake = self.generator(torch.rand(len(real), NOISE_SIZE, generator=turn.generator))
            logits, *verdicts = in_one_pass(self.classifier, labelled.images, real, fake.detach())
            judging.step(F.cross_entropy(logits, labelled.labels) + self.gan_weight * real_or_fake_loss(*verdicts))
            self.classifier.requires_grad_(False)  # the generator's step needs no gradient for these weights
            # One pass again: BatchNorm on each batch apart would erase the difference between their means.
            forging.step(feature_matching_loss(*in_one_pass(self.classifier.encoder, real, fake)))
            self.classifier.requires_grad_(True)
        return {"loss": judging.mean_loss(), "generator_loss": forging.mean_loss()}
