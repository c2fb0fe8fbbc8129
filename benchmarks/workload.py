"""A workload fixes the model, data, views, optimiser and steps for the kit and for both peers."""

from dataclasses import dataclass
from functools import lru_cache
from itertools import cycle
from typing import Any

import torch

import fedlab_kit as fk
from benchmarks.measuring import RANDAUGMENT, cifar10
from fedlab_kit.checkpoint import Checkpoint
from fedlab_kit.devices import mixed_precision
from fedlab_kit.methods import SelfSupervised
from fedlab_kit.scenario import Scenario
from fedlab_kit.settings import Settings
from fedlab_kit.settings.groups import SHARED
from fedlab_kit.tensors import Tensors, under


@dataclass(frozen=True)
class Outcome:
    seconds: float  # of the fastest round
    weights: Tensors  # of the global network after the last round
    loss: float  # the clients' mean in the last round


@dataclass(frozen=True)
class Workload:
    method: str
    views: str
    rounds: int = 1
    images: int = 10_000
    clients: int = 10
    batch_size: int = 128
    partition: str = "dirichlet"
    model: str = "small"  # any other comes with the paper's heads and optimiser
    device: str = "cpu"
    precision: str = "auto"
    tuned_peers: bool = False  # give the peers the kit's channels-last layout and fused optimiser

    @property
    def settings(self) -> Settings:
        fixed: dict[str, Any] = {name: value for name, value in vars(self).items() if name in SHARED}
        return fk.scales.settings_for(
            self.method, "laptop" if self.model == "small" else "paper", **fixed, train_images=self.images,
            evaluate_on="validation", participation=1.0, local_epochs=1, schedule="constant", server_momentum=0.0,
            label_fraction=0.0, last_stage="pretrain", **RANDAUGMENT,
        )  # fmt: skip

    @property
    def scenario(self) -> Scenario:
        return _scenario(self)

    def untrained(self, **changes: Any) -> SelfSupervised:
        """The kit's method. Its `network` is where the peers start too."""
        return fk.methods.find(self.method)(self.settings.replace(**changes), self.scenario.server)

    def accuracy(self, weights: Tensors) -> float:
        """The linear probe's accuracy on the validation images."""
        network = self.untrained().network
        network.load_state_dict(weights)
        return fk.evaluate.probe_accuracy(network.encoder, self.scenario.train, self.scenario.test)


@lru_cache(maxsize=1)
def _scenario(workload: Workload) -> Scenario:
    return fk.scenario.build(cifar10(), workload.settings)


def warm_up(method: SelfSupervised, workload: Workload) -> None:
    """One client's turn, so that no timed round pays for choosing kernels. The weights are put back."""
    start, turn = method.start(), fk.federated.Turn(1, (0.0, 1.0), torch.Generator())
    with mixed_precision(method.settings):
        method.update(start, {}, workload.scenario.clients[0], turn)
    method.global_model(start)


def train(workload: Workload, method: SelfSupervised | None = None) -> Outcome:
    """The kit's own loop."""
    method, checkpoint = method or workload.untrained(), Checkpoint(progress=False)
    warm_up(method, workload)
    server = fk.federated.train(method, workload.scenario.clients, checkpoint)
    rounds = checkpoint.history
    return Outcome(min(row["seconds"] for row in rounds), under("model", server), rounds[-1]["loss"])


def train_on_precomputed_views(workload: Workload) -> Outcome:
    """The kit's limit: the same steps, on a few batches of views that were made beforehand."""
    method, draws = workload.untrained(), torch.Generator()
    images = workload.scenario.train.images[: 24 * workload.batch_size]
    batches = method.views(images, draws).split(3 * workload.batch_size)
    ready = cycle([batch for batch in batches if len(batch) == len(batches[0])])
    method.views_of = lambda images, rows, generator: (next(ready)[: len(row)] for row in rows)  # type: ignore[method-assign]
    return train(workload, method)
