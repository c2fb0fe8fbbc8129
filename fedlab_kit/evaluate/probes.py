"""Classifiers on frozen features (N x D). They measure what the features already know."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from fedlab_kit.losses import unit
from fedlab_kit.randomness import generator, seeded

PRIOR_STRENGTH = 0.03  # the L2 penalty is this x D / N: strong for few labels or many features, else weak


def _classes(labels: Tensor, classes: int | None) -> int:
    return classes or (labels.shape[1] if labels.ndim == 2 else int(labels.max()) + 1)


@torch.enable_grad()
def fit_probe(features: Tensor, labels: Tensor, classes: int | None = None, iterations: int = 40) -> nn.Linear:
    """Logistic regression on standardised features, by full-batch L-BFGS.

    `labels` may also be probabilities, N x classes. The layer returned takes the features as they are.
    """
    x = features.detach().to(torch.promote_types(features.dtype, torch.float32), copy=True)
    (n, d), classes = x.shape, _classes(labels, classes)
    mean = x.mean(0)
    x -= mean
    std = torch.linalg.vector_norm(x, dim=0) / n**0.5
    std = std.clamp(min=1e-2 * float(std.mean()) + 1e-12)  # a feature that barely moves is not blown up
    x /= std
    penalty = PRIOR_STRENGTH * d / n

    # Correlated features slow L-BFGS down. Searching for V, with W = L⁻ᵀV and LLᵀ close to the Hessian,
    # reaches the same minimum in a tenth of the steps. A sample of the rows estimates that well enough.
    sample = x[:: max(1, n // max(2000, 2 * d))]
    hessian = (sample.T @ sample).cpu().double() / (2 * classes * len(sample))
    hessian.diagonal().add_(penalty + 1e-6)
    upper = torch.linalg.cholesky(hessian).T.to(x)
    v, bias = x.new_zeros(d, classes, requires_grad=True), x.new_zeros(classes, requires_grad=True)

    def weights() -> Tensor:
        return torch.linalg.solve_triangular(upper, v, upper=True)

    def objective() -> Tensor:
        solver.zero_grad()
        w = weights()
        # Classes x N is the layout in which a softmax over few classes is fast.
        logits = torch.addmm(classes**0.5 * bias[:, None], w.T, x.T)
        loss = F.cross_entropy(logits[None], targets) + penalty / 2 * w.square().sum()
        loss.backward()
        return loss.detach()

    targets = labels[None] if labels.ndim == 1 else labels.T[None].to(x)
    solver = torch.optim.LBFGS([v, bias], max_iter=iterations, history_size=10, line_search_fn="strong_wolfe")
    solver.step(objective)

    layer = nn.utils.skip_init(nn.Linear, d, classes, device=x.device, dtype=x.dtype)
    with torch.no_grad():  # fold the standardisation into the layer
        layer.weight.copy_(weights().T / std)
        layer.bias.copy_(classes**0.5 * bias - layer.weight @ mean)
    return layer


@torch.enable_grad()
def fit_adam_probe(
    features: Tensor, labels: Tensor, classes: int | None = None, epochs: int = 100, seed: int = 0
) -> nn.Linear:
    """The protocol of FedX's code: Adam at 1e-3 with decay 1e-6, in batches of 64, on the raw features."""
    with seeded(seed, "probe"):
        layer = nn.Linear(features.shape[1], _classes(labels, classes)).to(features)
    optimizer = torch.optim.Adam(layer.parameters(), lr=1e-3, weight_decay=1e-6, fused=True)
    for epoch in range(epochs):
        order = torch.randperm(len(features), generator=generator(seed, "probe", epoch)).to(features.device)
        for x, y in zip(features.detach()[order].split(64), labels[order].split(64), strict=True):
            optimizer.zero_grad()
            F.cross_entropy(layer(x), y).backward()
            optimizer.step()
    return layer


def percent_right(scores: Tensor, labels: Tensor) -> float:
    """How often the highest score (N x classes) is the label's."""
    return 100 * int((scores.argmax(1) == labels.to(scores.device)).sum()) / len(labels)


def linear_probe(train_features: Tensor, train_labels: Tensor, test_features: Tensor, test_labels: Tensor) -> float:
    """The test accuracy of `fit_probe`."""
    return percent_right(fit_probe(train_features, train_labels)(test_features), test_labels)


def knn(train_features: Tensor, train_labels: Tensor, test_features: Tensor, test_labels: Tensor, k: int = 20) -> float:
    """The test accuracy of a vote among the k training images nearest by cosine."""
    bank, classes = unit(train_features), _classes(train_labels, None)
    votes = []
    for queries in unit(test_features).split(max(1, 2**22 // len(bank))):
        nearest = (queries @ bank.T).topk(min(k, len(bank)), sorted=False).indices  # queries x k
        votes.append(F.one_hot(train_labels[nearest], classes).sum(1))
    return percent_right(torch.cat(votes), test_labels)
