"""The papers' losses, as plain functions on tensors. N is the batch size and D the embedding's width."""

import math
from collections.abc import Callable
from functools import wraps
from typing import Any, cast

import torch
import torch.nn.functional as F
from torch import Tensor

from fedlab_kit.checks import check_number


def in_full_precision[Loss: Callable[..., Tensor]](loss: Loss) -> Loss:
    """Compute a loss in float32 at least: half precision cannot hold a cosine over a small temperature."""

    def widen(value: Any) -> Any:
        narrow = isinstance(value, Tensor) and value.dtype in (torch.float16, torch.bfloat16)
        return value.float() if narrow else value

    @wraps(loss)
    def widened(*args: Any, **kwargs: Any) -> Tensor:
        with torch.autocast("cuda", enabled=False), torch.autocast("cpu", enabled=False):
            return loss(*map(widen, args), **{name: widen(value) for name, value in kwargs.items()})

    return cast(Loss, widened)


def unit(vectors: Tensor) -> Tensor:
    """Each row scaled to length one. A row of zeros stays zero, and its gradient stays small."""
    lengths = torch.linalg.vector_norm(vectors, dim=-1, keepdim=True)
    return vectors / lengths.where(lengths > 0, 1)


@in_full_precision
def similarity(a: Tensor, b: Tensor, temperature: float = 1.0) -> Tensor:
    """cos(a_i, b_j) / τ for every pair: N x D and M x D give N x M."""
    check_number("temperature", temperature, above=0)
    return (unit(a) / temperature) @ unit(b).T


def _check_pair(a: Tensor, b: Tensor) -> None:
    if a.ndim != 2 or a.shape != b.shape:
        raise ValueError(f"Expected two N x D tensors of one shape, not {tuple(a.shape)} and {tuple(b.shape)}.")


@in_full_precision
def nt_xent(a: Tensor, b: Tensor, temperature: float = 0.1) -> Tensor:
    """SimCLR's contrastive loss: FedCL Eq. 2 and 3, FedX Eq. 3 and 9.

    Row i of `a` and of `b` (N x D) are two views of one image. Each of the 2N views must pick out its partner.
    """
    _check_pair(a, b)
    n = len(a)
    if n < 2:
        raise ValueError("nt_xent needs at least 2 images: one image has no negatives, so its loss is always 0.")
    views = torch.cat([a, b])  # 2N x D
    logits = similarity(views, views, temperature)  # 2N x 2N
    logits.diagonal().fill_(-torch.inf)  # a view is not its own negative
    partner = torch.arange(2 * n, device=a.device).roll(n)
    # -log[ exp(cos(i, partner) / τ) / Σ_{k≠i} exp(cos(i, k) / τ) ]
    return F.cross_entropy(logits, partner)


@in_full_precision
def relational(a: Tensor, b: Tensor, anchors: Tensor, temperature: float = 0.1, *, true_jsd: bool = False) -> Tensor:
    """FedX Eq. 7 and 11: two views `a` and `b` (N x D) should relate alike to other images (M x D).

    The authors' code reverses the arguments of KL, which makes the loss unbounded, and that is the default.
    `true_jsd` gives the Jensen-Shannon divergence that the paper names, which is at most ln 2.
    """
    _check_pair(a, b)
    # r_ij = softmax_j(cos(view_i, anchor_j) / τ)
    log_r = similarity(torch.cat([a, b]), anchors, temperature).log_softmax(-1).unflatten(0, (2, -1))  # 2 x N x M
    log_m = log_r.logsumexp(0) - math.log(2)  # m = (r_a + r_b) / 2
    if true_jsd:
        return (log_r.exp() * (log_r - log_m)).sum(-1).mean()  # ½ KL(r_a ‖ m) + ½ KL(r_b ‖ m)
    return (log_m.exp() * (log_m - log_r)).sum(-1).mean()  # ½ KL(m ‖ r_a) + ½ KL(m ‖ r_b)


@in_full_precision
def distillation(student_logits: Tensor, teacher_logits: Tensor, temperature: float = 1.0) -> Tensor:
    """FedCL Eq. 5, averaged over the batch. Both logits are N x classes; the teacher gets no gradient."""
    _check_pair(student_logits, teacher_logits)
    check_number("temperature", temperature, above=0)
    teacher = (teacher_logits.detach() / temperature).softmax(-1)
    # -Σ_y p_T(y | x; τ) log p_S(y | x; τ)
    return F.cross_entropy(student_logits / temperature, teacher)


@in_full_precision
def distillation_with_labels(
    student_logits: Tensor,
    teacher_logits: Tensor,
    labelled_logits: Tensor,
    labels: Tensor,
    temperature: float = 1.0,
    alpha: float = 0.5,
) -> Tensor:
    """FedCL Eq. 6 in SimCLRv2's form. As printed, it lacks α on the second term."""
    check_number("alpha", alpha, at_least=0, at_most=1)
    from_teacher = distillation(student_logits, teacher_logits, temperature)
    return (1 - alpha) * F.cross_entropy(labelled_logits, labels) + alpha * from_teacher


@in_full_precision
def info_nce(queries: Tensor, keys: Tensor, negatives: Tensor, temperature: float = 0.2) -> Tensor:
    """MoCo's loss: each query (N x D) must pick out its own key (N x D) from the negatives (K x D)."""
    _check_pair(queries, keys)
    positive = (unit(queries) * unit(keys)).sum(-1, keepdim=True) / temperature  # N x 1
    logits = torch.cat([positive, similarity(queries, negatives, temperature)], dim=1)  # N x (1 + K)
    return -logits.log_softmax(-1)[:, 0].mean()


@in_full_precision
def byol(predictions: Tensor, targets: Tensor) -> Tensor:
    """BYOL's loss, FedX Eq. 5: ‖p/‖p‖ - t/‖t‖‖² = 2 - 2 cos(p, t). The targets get no gradient."""
    _check_pair(predictions, targets)
    return (2 - 2 * (unit(predictions) * unit(targets.detach())).sum(-1)).mean()
