"""Pseudo-Label (Lee, 2013) on each client, federated by FedAvg."""

import torch.nn.functional as F

from fedlab_kit.federated import Turn
from fedlab_kit.methods.with_labels import TEN_LABELS, Metrics, WithLabels, in_one_pass
from fedlab_kit.scenario import Client
from fedlab_kit.settings import setting
from fedlab_kit.tensors import Tensors


class FLPseudoLabel(WithLabels):
    """An unlabelled image's likeliest class serves as its label, with a weight that rises over the run."""

    name = "flpseudolabel"
    revision = 1
    images_per_step = 1.5
    small_scale = dict(pseudo_weight=1.0, ramp_start=0.4, ramp_length=0.4)  # early guesses are mostly wrong
    laptop_scale = TEN_LABELS | {"pseudo_weight": 0.3}

    pseudo_weight: float = setting(3.0, "α: the pseudo-labels' final weight.", at_least=0)
    ramp_start: float = setting(0.1, "The share of the run for which α is 0.", at_least=0, at_most=1)
    ramp_length: float = setting(0.5, "The share of the run over which α then rises.", above=0, at_most=1)

    def alpha(self, progress: float) -> float:
        return self.pseudo_weight * min(1, max(0, (progress - self.ramp_start) / self.ramp_length))

    def learn(self, message: Tensors, client: Client, turn: Turn) -> Metrics:
        descent = self.descent(self.network, self.steps_for(client), turn)
        for labelled, (unlabelled,) in self.paired_batches(client, turn, self.weak):
            logits, guesses = in_one_pass(self.network, labelled.images, unlabelled)
            # CE(y, p(x)) + α(t) · CE(argmax p(u), p(u))
            pseudo = F.cross_entropy(guesses, guesses.argmax(1))
            descent.step(F.cross_entropy(logits, labelled.labels) + self.alpha(descent.progress) * pseudo)
        return {"loss": descent.mean_loss()}
