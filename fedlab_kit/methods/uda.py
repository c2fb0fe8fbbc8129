"""Unsupervised Data Augmentation (Xie et al., 2020) on each client, federated by FedAvg."""

import torch
import torch.nn.functional as F
from torch import Tensor

from fedlab_kit.federated import Turn
from fedlab_kit.losses import in_full_precision
from fedlab_kit.methods.with_labels import TEN_LABELS, Metrics, WithLabels, confident, in_one_pass
from fedlab_kit.scenario import Client
from fedlab_kit.settings import setting
from fedlab_kit.tensors import Tensors


@in_full_precision
def consistency_loss(weak: Tensor, strong: Tensor, temperature: float, confidence: float) -> Tensor:
    """mean(mask · KL(softmax(weak / T) ‖ softmax(strong))), for two views' logits (N x classes).

    The mask tests the confidence before sharpening, and the mean includes the images masked out.
    """
    target = (weak.detach() / temperature).log_softmax(1)
    divergence = F.kl_div(strong.log_softmax(1), target, reduction="none", log_target=True).sum(1)
    return (confident(weak, confidence) * divergence).mean()


class FLUDA(WithLabels):
    """Where the model is sure of a mild view, it must say the same of a strong one."""

    name = "fluda"
    revision = 1
    images_per_step = 2.5
    defaults = {"views": "randaugment", "weak_views": "shift"}
    smoke_scale = {"confidence": 0.11}  # nine steps make no model surer than this
    laptop_scale = TEN_LABELS
    paper_scale = {"code": {"labelled_batch_size": 64}}

    consistency_weight: float = setting(1.0, "λ: the weight of the unlabelled images' loss.", at_least=0)
    sharpening: float = setting(0.4, "T: the temperature of the mild view's prediction.", above=0)
    confidence: float = setting(0.8, "Less confident images are left out.", at_least=0, at_most=1)

    def learn(self, message: Tensors, client: Client, turn: Turn) -> Metrics:
        descent, masks = self.descent(self.network, self.steps_for(client), turn), []
        for labelled, views in self.paired_batches(client, turn, self.weak, self.strong):
            logits, weak, strong = in_one_pass(self.network, labelled.images, *views)
            consistency = consistency_loss(weak, strong, self.sharpening, self.confidence)
            descent.step(F.cross_entropy(logits, labelled.labels) + self.consistency_weight * consistency)
            masks.append(confident(weak, self.confidence))
        return {"loss": descent.mean_loss(), "confident": torch.cat(masks).float().mean()}
