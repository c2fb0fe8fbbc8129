"""FedMatch (Jeong et al., 2021), with the labels at the clients or at the server."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from fedlab_kit import evaluate
from fedlab_kit.devices import mixed_precision
from fedlab_kit.federated import Turn, Update, Upload
from fedlab_kit.methods.fedmatch_parts import Decomposed, agreement_losses
from fedlab_kit.methods.with_labels import TEN_LABELS, Metrics, WithLabels, confident, in_one_pass, labels_of
from fedlab_kit.randomness import generator
from fedlab_kit.scenario import Client
from fedlab_kit.settings import setting
from fedlab_kit.tensors import Tensors, prefixed, snapshot, under
from fedlab_kit.training import steps_per_epoch


class FedMatch(WithLabels):
    """Labels train σ and unlabelled images ψ, in turn. The models of similar clients help to label them.

    The server remembers each client's last ψ, and its model's output on one noise image: its signature.
    """

    name = "fedmatch"
    revision = 1
    network: Decomposed
    images_per_step = 3.0
    defaults = {"model": "resnet9", "views": "randaugment", "weak_views": "shift"}
    paper_scale = {
        "code": dict(optimizer="sgd", lr=1e-3, momentum=0.0, local_epochs=1, labelled_batch_size=10),
        "ours": dict(batch_size=100, schedule="cosine"),
    }
    small_scale = dict(helper_weight=1.0, vote_weight=1.0, l2_weight=0.01, psi_lr_ratio=0.3, helper_interval=0.2)
    smoke_scale = {"confidence": 0.11}  # nine steps make no model surer than this
    laptop_scale = TEN_LABELS

    label_weight: float = setting(10.0, "λ_s: the weight of the labelled loss.", above=0)
    helper_weight: float = setting(0.01, "λ_i: the weight of agreeing with the helpers.", at_least=0)
    vote_weight: float = setting(0.01, "λ_a: the weight of the voted pseudo-label.", at_least=0)
    l1_weight: float = setting(1e-4, "λ₁: keeps ψ sparse.", at_least=0)
    l2_weight: float = setting(10.0, "λ₂: keeps ψ near σ.", at_least=0)
    psi_lr_ratio: float = setting(1.0, "ψ's rate as a share of σ's. Adam ignores a loss's scale.", above=0)
    psi_threshold: float = setting(5e-6, "Smaller entries of ψ count as 0 when scoring.", at_least=0)
    confidence: float = setting(0.75, "Less confident images are left out.", at_least=0, at_most=1)
    helpers: int = setting(2, "Other clients' models that a client is sent.", at_least=0)
    helper_interval: float = setting(
        0.05, "The share of the run between rounds that have helpers.", at_least=0, at_most=1
    )

    def build(self) -> nn.Module:
        return Decomposed(self.classifier)

    def send(self, server: Tensors, client: int, round: int) -> Tensors:
        message = super().send(server, client, round)
        if round % max(1, int(self.helper_interval * self.settings.rounds)) == 0:
            for rank, helper in enumerate(nearest(under("signature", server), str(client))[: self.helpers]):
                message |= prefixed(f"helper/{rank}", under(f"psi/{helper}", server))
        return message

    def learn(self, message: Tensors, client: Client, turn: Turn) -> Metrics:
        network, steps, masks = self.network, self.steps_for(client), []
        received = filter(None, (under(f"helper/{rank}", message) for rank in range(self.helpers)))
        helpers = [network.frozen(psi[str(index)] for index in range(len(psi))) for psi in received]
        on_sigma = self.descent(network.sigma, steps, turn)
        on_psi = self.descent(network.psi, steps, turn, self.psi_lr_ratio * self.settings.lr)
        labelled = self.labelled_batches(client.labelled, steps, turn) if client.labelled else None
        for views in self.unlabelled_batches(client, turn, self.weak, self.strong):
            if labelled:
                batch = next(labelled)
                on_sigma.step(self.label_weight * F.cross_entropy(network(batch.images), batch.labels))
            weak, strong = in_one_pass(network, *views)
            masks.append(confident(weak, self.confidence))
            on_psi.step(self.psi_loss(weak, strong, [helper(views[0]) for helper in helpers], masks[-1]))
        return {
            "loss": on_psi.mean_loss() + (on_sigma.mean_loss() if labelled else 0),
            "confident": torch.cat(masks).float().mean(),
            "helpers": len(helpers),
        }

    def psi_loss(self, weak: Tensor, strong: Tensor, helpers: Sequence[Tensor], mask: Tensor) -> Tensor:
        divergence, voted = agreement_losses(weak, strong, helpers, mask)
        penalty = self.network.penalty(self.l1_weight, self.l2_weight)
        return self.helper_weight * divergence + self.vote_weight * voted + penalty

    def aggregate(self, server: Tensors, uploads: Iterable[Upload], turn: Turn) -> Tensors:
        draws, remembered = generator(self.settings.seed, "noise image"), {}
        noise = torch.randint(256, (1, *self.server.shape), generator=draws, dtype=torch.uint8)

        def remember(upload: Upload) -> Upload:
            weights = prefixed("model", under("model", server)) | upload.tensors  # σ may not have travelled
            self.load(weights)
            remembered[f"signature/{upload.client}"] = evaluate.embed(self.network, noise)[0].softmax(0)
            remembered.update(prefixed(f"psi/{upload.client}", snapshot(self.network.psi)))
            return replace(upload, tensors=weights)

        return super().aggregate(server, map(remember, uploads), turn) | remembered

    def weight_of(self, client: Client) -> int:
        return 1  # the authors' average is unweighted

    def global_model(self, server: Tensors) -> nn.Module:
        self.load(server)
        sparse = (psi * (psi.abs() > self.psi_threshold) for psi in self.network.psi)
        return self.network.frozen(sparse).requires_grad_(True)


def nearest(signatures: Tensors, client: str) -> list[str]:
    """The other clients, the most similar first. None for a client that the server has not seen yet."""
    others = sorted(signatures.keys() - {client}) if client in signatures else []
    return sorted(others, key=lambda other: float(signatures[other].dist(signatures[client])))


class FedMatchServer(FedMatch):
    """The server has the labels and trains σ, before the first round and after each. Clients upload only ψ."""

    name = "fedmatch-server"
    revision = 1
    labels_at = "server"
    defaults = {"l1_weight": 1e-5, "psi_threshold": 1e-5}
    paper_scale = {"code": {"batch_size": 100, "labelled_batch_size": 100}}
    small_scale = {"server_steps": 40}
    smoke_scale = {"server_steps": 3}
    laptop_scale = {"batch_size": 64}  # the server has every label

    server_steps: int | None = setting(
        None, "The server's steps on σ in a round. None is one epoch.", kind=int, at_least=1
    )

    def start(self) -> Tensors:
        return self.train_sigma(super().start(), Turn(0, (0.0, 0.0), generator(self.settings.seed, "sigma")))

    def update(self, message: Tensors, state: Tensors, client: Client, turn: Turn) -> Update:
        update = super().update(message, state, client, turn)
        return replace(update, upload={k: v for k, v in update.upload.items() if k.startswith("model/psi.")})

    def aggregate(self, server: Tensors, uploads: Iterable[Upload], turn: Turn) -> Tensors:
        return self.train_sigma(super().aggregate(server, uploads, turn), turn)

    def train_sigma(self, server: Tensors, turn: Turn) -> Tensors:
        labelled = labels_of(self.server)
        epoch = steps_per_epoch(len(labelled), self.labelled_batch_size or self.settings.batch_size)
        self.load(server)
        with mixed_precision(self.settings):
            self.fit(self.network.sigma, labelled, self.server_steps or epoch, turn, self.label_weight)
        return server | self.weights()
