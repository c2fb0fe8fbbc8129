"""The one federated loop. It knows three calls, `send`, `update` and `aggregate`, and no method by name."""

import time
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from statistics import fmean
from typing import Any, ClassVar

import torch
from torch import Generator, Tensor, nn

from fedlab_kit.checkpoint import Checkpoint, Row
from fedlab_kit.checks import check_number
from fedlab_kit.devices import device_of, mixed_precision
from fedlab_kit.randomness import generator, seeded
from fedlab_kit.scenario import Client, Server
from fedlab_kit.settings import Settings, declared_on
from fedlab_kit.tensors import Tensors, size_in_bytes
from fedlab_kit.training import check_not_diverged


@dataclass(frozen=True)
class Turn:
    """One party's turn in one round."""

    round: int  # from 1
    span: tuple[float, float]  # the part of the run that this round covers, from 0 to 1
    generator: Generator  # for every draw in the turn
    scored: bool = False  # whether the global model is scored after this round


@dataclass(frozen=True)
class Update:
    """What a client's turn produces."""

    upload: Tensors  # goes to the server
    state: Tensors  # stays on the client until its next turn
    size: int  # its weight in an average: the images that it trained on
    metrics: Mapping[str, Tensor | float] = field(default_factory=dict)  # averaged into the history


@dataclass(frozen=True)
class Upload:
    """What the server gets from one client."""

    client: int
    tensors: Tensors
    size: int


class Method(ABC):
    """A federated method. One object plays every party, so all that outlives a call must be in the tensors."""

    name: ClassVar[str]  # what `fk.run` takes; a user's method goes by its class's name
    paper: ClassVar[str] = "fedx"  # whose experimental set-up it runs in: "fedx" or "fedcl"
    labels_at: ClassVar[str | None] = None  # "clients" or "server" if it trains on labels
    defaults: ClassVar[dict[str, Any]] = {}  # settings that define it, at every scale
    small_scale: ClassVar[dict[str, Any]] = {}  # settings for every scale but `paper`
    smoke_scale: ClassVar[dict[str, Any]] = {}  # on top of those: what makes every branch fire in a test
    demo_scale: ClassVar[dict[str, Any]] = {}  # the same, for `demo`
    laptop_scale: ClassVar[dict[str, Any]] = {}  # and for `laptop`
    usual_scale: ClassVar[str] = "demo"  # when none is asked for
    paper_scale: ClassVar[dict[str, dict[str, Any]]] = {}  # by standing: "stated", "code" or "ours"
    images_per_step: ClassVar[float] = 2.0  # through the trained network, per image of the batch

    def __init__(self, settings: Settings, server: Server) -> None:
        self.settings, self.server = settings, server
        for name, declared in declared_on(type(self)).items():
            setattr(self, name, settings.options.get(name, declared.default))

    @property
    def public(self) -> Tensor:
        """The unlabelled images that every party has."""
        if self.server.public is None or len(self.server.public) < 2:
            raise ValueError(
                "This method needs at least 2 public images, which are drawn from the unlabelled ones: "
                "raise public_fraction, and keep label_fraction below 1."
            )
        return self.server.public

    @abstractmethod
    def start(self) -> Tensors:
        """The server's state before the first round."""

    @abstractmethod
    def send(self, server: Tensors, client: int, round: int) -> Tensors:
        """The server's message to one client."""

    @abstractmethod
    def update(self, message: Tensors, state: Tensors, client: Client, turn: Turn) -> Update:
        """One client's turn. `state` is empty the first time."""

    @abstractmethod
    def aggregate(self, server: Tensors, uploads: Iterable[Upload], turn: Turn) -> Tensors:
        """The server's new state. `uploads` can be read once, and each client trains as its upload is read."""

    @abstractmethod
    def global_model(self, server: Tensors) -> nn.Module:
        """The network to score: a `Classifier`, or for a method without labels an `Embedder`."""

    def client_model(self, state: Tensors) -> nn.Module | None:
        """A client's own classifier, if it has one other than the global model."""
        return None


def average(state_dicts: Iterable[Mapping[str, Tensor]], sizes: Iterable[float]) -> Tensors:
    """FedAvg, FedCL Eq. 4: w = Σ_k n_k w_k / Σ_k n_k, over the clients that took part."""
    return weighted_mean(zip(state_dicts, sizes, strict=True))


def weighted_mean(weighted: Iterable[tuple[Mapping[str, Tensor], float]]) -> Tensors:
    """The mean of (tensors, weight) pairs, holding only a running sum however many there are."""
    sums: Tensors = {}
    like: Mapping[str, Tensor] = {}
    total = 0.0
    for tensors, weight in weighted:
        check_number("A client's size", float(weight), at_least=0)
        if not like:
            # In float64 the order of the clients is far below float32's last digit. MPS has no float64.
            like = tensors
            sums = {
                name: torch.zeros_like(t, dtype=torch.float64, device="cpu" if t.is_mps else t.device)
                for name, t in tensors.items()
            }
        for name in like.keys() | tensors.keys():
            if name not in like or name not in tensors or like[name].shape != tensors[name].shape:
                raise ValueError(f"Cannot average {name!r}: it is missing or of another shape on some client.")
            sums[name].add_(tensors[name].detach().to(sums[name].device), alpha=float(weight))
        total += float(weight)
    if total == 0:
        raise ValueError("Nothing to average: it takes at least one client whose size is above 0.")
    # BatchNorm's step counter is an integer, and stays one.
    return {
        name: (summed / total if like[name].is_floating_point() else (summed / total).round()).to(like[name])
        for name, summed in sums.items()
    }


def sample_clients(clients: int, participation: float, seed: int, round_number: int) -> list[int]:
    """The clients that take part in a round: at least one."""
    count = max(1, round(participation * clients))
    return sorted(torch.randperm(clients, generator=generator(seed, "sample", round_number))[:count].tolist())


def train(
    method: Method,
    clients: Sequence[Client],
    checkpoint: Checkpoint | None = None,
    score: Callable[[nn.Module], Row] | None = None,
) -> Tensors:
    """Run the rounds that `checkpoint` does not have yet, and return the server's state.

    `score` looks at the global model for the history. What it sees steers nothing.
    """
    settings, checkpoint = method.settings, checkpoint or Checkpoint()
    device = device_of(settings)

    def read(name: str) -> Tensors:
        return {key: tensor.to(device) for key, tensor in checkpoint.read(name).items()}

    def turn(round: int, party: int | str) -> Turn:
        span = ((round - 1) / settings.rounds, round / settings.rounds)
        scored = score is not None and (round % settings.eval_every == 0 or round == settings.rounds)
        return Turn(round, span, generator(settings.seed, "turn", round, party), scored)

    def uploads(server: Tensors, round: int, log: dict[str, list[float]]) -> Iterator[Upload]:
        for number in sample_clients(len(clients), settings.participation, settings.seed, round):
            client = clients[number]
            with seeded(settings.seed, round, number), mixed_precision(settings):
                message = method.send(server, number, round)
                update = method.update(message, read(f"client-{number}"), client, turn(round, number))
            for name, value in update.metrics.items():
                log[name].append(float(value))
            where = f"round {round} on client {client.name}"
            check_not_diverged(float(update.metrics.get("loss", 0)), update.upload, where, "lr")
            log["bytes_down"].append(size_in_bytes(message))
            log["bytes_up"].append(size_in_bytes(update.upload))
            checkpoint.write(f"client-{number}", update.state)
            yield Upload(number, update.upload, update.size)

    with seeded(settings.seed, "start"):
        server = read("server") or method.start()
    for round in checkpoint.remaining(settings.rounds, "train" if method.labels_at else "pretrain", "round"):
        started, log, servers_turn = (
            time.perf_counter(),
            defaultdict[str, list[float]](list),
            turn(round, "server"),
        )
        with seeded(settings.seed, round, "server"):
            server = method.aggregate(server, uploads(server, round, log), servers_turn)
        check_not_diverged(0, server, f"round {round} on the server", "lr")
        down, up = (0 if settings.centralised else int(sum(log[way])) for way in ("bytes_down", "bytes_up"))
        row: Row = {"round": round, **{name: fmean(values) for name, values in log.items()}}
        row |= {"bytes_sent": down + up, "bytes_down": down, "bytes_up": up}
        row["seconds"] = time.perf_counter() - started
        if score and servers_turn.scored:
            row |= score(method.global_model(server))
        checkpoint.write("server", server)
        checkpoint.commit(row)
    return server
