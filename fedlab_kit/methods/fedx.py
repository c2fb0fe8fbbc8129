"""FedX (Han et al., 2022), Algorithm 1: three distillation terms added to any self-supervised method."""

from collections.abc import Iterator
from functools import cache

import torch
from torch import Generator, Tensor, nn

from fedlab_kit import losses, models
from fedlab_kit.federated import Turn
from fedlab_kit.methods.self_supervised import Batch, SelfSupervised, copy_into
from fedlab_kit.settings import setting
from fedlab_kit.tensors import Tensors


class FedX(SelfSupervised):
    """Mixed in ahead of a method by `with_fedx`. That method's loss, state and messages stay as they are.

    f is the trained network, h a head on top of it, and F the round's global model, frozen.
    """

    revision = 1
    draws_anchors = True
    laptop_scale = {"fedx_temperature": 0.2}  # the paper has one τ for every term, and this scale's is 0.2

    local_contrastive: bool = setting(True, "Eq. 3 or 5: the wrapped method's own loss.")
    local_relational: bool = setting(True, "Eq. 7: both views relate alike to the anchors.")
    global_contrastive: bool = setting(True, "Eq. 9: agree with the global model on the other view.")
    global_relational: bool = setting(True, "Eq. 11: both views relate alike to the global model's anchors.")
    global_head: bool = setting(True, "Whether the global terms go through the head h.")
    true_jsd: bool = setting(False, "The Jensen-Shannon divergence as printed, not the authors' coded form.")
    augment_all: bool = setting(True, "As in the authors' code. Algorithm 1 augments only the second view.")
    fedx_temperature: float = setting(0.1, "Temperature of the three added terms.", above=0)

    def build(self) -> None:
        if not (self.local_contrastive or self.local_relational or self.global_contrastive or self.global_relational):
            raise ValueError("All four of FedX's terms are off. Turn one on, such as local_contrastive.")
        super().build()
        size = self.settings.embedding_size
        self.h = models.mlp([size, size, size], self.settings.head_norm) if self.global_head else nn.Identity()
        self.network.fedx_head = self.h  # so it is trained and averaged, as in the authors' code
        self.frozen_global = self.network.copy().eval()

    def begin_turn(self, message: Tensors, turn: Turn, first: bool) -> None:
        copy_into(self.frozen_global, self.network)  # before the wrapped method mixes in anything local
        super().begin_turn(message, turn, first)

    def loss(self, a: Tensor, b: Tensor, batch: Batch) -> Tensor:
        tau, terms = self.fedx_temperature, []
        own_loss = super().loss(a, b, batch)  # type: ignore[safe-super]
        if self.local_contrastive:
            terms.append(own_loss)
        if self.local_relational:
            terms.append(losses.relational(a, b, batch.anchors, tau, true_jsd=self.true_jsd))
        if self.global_contrastive or self.global_relational:
            h_a, h_b = self.h(torch.cat([a, b])).chunk(2)
            with torch.no_grad():  # no term needs F of the first view
                global_b, global_anchors = self.frozen_global(
                    torch.cat([batch.views[len(a) :], batch.anchor_views])
                ).chunk(2)
            if self.global_contrastive:
                terms.append(losses.nt_xent(h_a, global_b, tau))
            if self.global_relational:
                terms.append(losses.relational(h_a, h_b, global_anchors, tau, true_jsd=self.true_jsd))
        return torch.stack(terms).sum()

    def views_of(self, images: Tensor, rows: Tensor, generator: Generator) -> Iterator[Tensor]:
        for indices, views in zip(rows, super().views_of(images, rows, generator), strict=True):
            if not self.augment_all:
                first, _, anchors = images[indices].chunk(3)
                views = torch.cat([first, views.chunk(3)[1], anchors])
            yield views


@cache
def with_fedx(method: type[SelfSupervised]) -> type[SelfSupervised]:
    """`method` with FedX's terms added: what the name suffix `+fedx` gives."""
    if not (isinstance(method, type) and issubclass(method, SelfSupervised)):
        label = getattr(method, "name", method)
        raise ValueError(f"FedX adds to self-supervised losses only, and {label!r} has none.")
    if issubclass(method, FedX):
        return method
    members = {
        "name": f"{vars(method).get('name', method.__name__)}+fedx",
        "__doc__": method.__doc__,
        "__module__": __name__,
        "images_per_step": method.images_per_step + 5 / 3,  # the anchors, and two forward-only passes of F
    }
    return type(f"{method.__name__}WithFedX", (FedX, method), members)
