"""A run is a few stages. Each has a key, so that runs which have a stage in common train it once."""

import dataclasses
import hashlib
import json
import uuid
import warnings
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from fedlab_kit import settings as groups
from fedlab_kit.data import Dataset
from fedlab_kit.federated import Method
from fedlab_kit.methods import FedSimCLR, WithoutLabels, find, name_of
from fedlab_kit.runs import code_key
from fedlab_kit.scales import settings_for
from fedlab_kit.settings import Settings, declared_on

# Raise a number when that stage's numerics change. Methods have their own, on their classes.
REVISIONS = {
    "train": 1,
    "probe": 1,
    "fine_tune": 2,
    "distill": 3,
    "pixels": 1,
    "untrained": 1,
    "labels_only": 1,
}

_OPTIMIZER = ("optimizer", "momentum", "weight_decay", "schedule")
_VIEWS = ("flip", "min_crop", "colour_strength", "num_ops", "magnitude")
_VIEWS_READ = {
    "none": (),
    "shift": ("flip",),
    "mild": ("flip",),
    "crop": ("flip", "min_crop"),
}  # the others may read any
_PARTITION_READS = {"beta": ("dirichlet",), "delta": ("unbalanced",), "gamma": ("unbalanced",)}


@dataclass(frozen=True)
class DataCard:
    """What a run records of its data. It is enough to find stored results without the images."""

    name: str
    source: str
    fingerprint: str
    shape: tuple[int, ...]
    classes: tuple[str, ...]
    train_images: int
    test_images: int
    stand_in: bool = False
    clients: int = 0  # if the data comes with its own

    @classmethod
    def of(cls, data: Dataset) -> DataCard:
        shape, sizes = (
            tuple(data.train.images.shape[1:]),
            (len(data.train) + len(data.unlabelled), len(data.test)),
        )
        classes, clients = tuple(data.classes), len(data.client_names)
        return cls(data.name, data.source, data.fingerprint, shape, classes, *sizes, data.stand_in, clients)

    @classmethod
    def from_record(cls, fields: dict[str, Any]) -> DataCard:
        return dataclasses.replace(cls(**fields), shape=tuple(fields["shape"]), classes=tuple(fields["classes"]))


@dataclass(frozen=True)
class Stage:
    kind: str  # one of REVISIONS
    key: str
    method: type[Method]
    settings: Settings
    inputs: dict[str, Stage] = field(default_factory=dict)


@dataclass(frozen=True)
class Plan:
    """One run, checked and ready to train or to look up."""

    method: type[Method]
    scale: str
    settings: Settings
    data: DataCard
    stages: dict[str, Stage]  # by role; each comes after its inputs

    @property
    def name(self) -> str:
        return name_of(self.method) + ("+centralised" if self.settings.centralised else "")

    @cached_property
    def key(self) -> str:
        return _hash([self.name, {role: stage.key for role, stage in self.stages.items()}])


def plan(method: str | type[Method], data: Dataset | DataCard, scale: str | None = None, **changes: Any) -> Plan:
    """Check a request and work out its stages. Nothing is trained or read."""
    card = data if isinstance(data, DataCard) else DataCard.of(data)
    if isinstance(method, str) and "+centralised" in method:
        method, changes = method.replace("+centralised", ""), {"centralised": True, **changes}
    method = find(method)
    scale = method.usual_scale if scale is None else scale
    if card.clients and not changes.keys() & {"partition", "beta", "delta", "gamma", "classes_per_client"}:
        if changes.get("clients", card.clients) != card.clients:
            raise ValueError(
                f"{card.name!r} has {card.clients} client folders, not clients={changes['clients']}. "
                "To deal its images out anew, also set a partition, such as partition='dirichlet'."
            )
        changes = {"partition": "folders", "clients": card.clients, **changes}
    if scale == "paper" and card.stand_in:
        raise ValueError(f"{card.name!r} is a stand-in, and scale='paper' takes only the real data set.")
    settings = settings_for(method, scale, card.name, **changes)
    if settings.last_stage != "pretrain" and not issubclass(method, WithoutLabels):
        raise ValueError(f"last_stage={settings.last_stage!r} needs a self-supervised method, not {name_of(method)}.")
    stages = _stages(method, settings, card.fingerprint)
    return Plan(method, scale, settings, card, stages)


def _stages(method: type[Method], s: Settings, fingerprint: str) -> dict[str, Stage]:
    revisions, users_code = _identity(method)

    def stage(kind: str, settings: Settings, reads: list[Any], also: Any = None, **inputs: Stage) -> Stage:
        upstream = {role: parent.key for role, parent in inputs.items()}
        key = _hash([kind, REVISIONS[kind], fingerprint, _values(settings, reads), also, upstream])
        return Stage(kind, f"{kind}-{key}", method, settings, inputs)

    def train(settings: Settings) -> Stage:
        reads: list[Any] = [groups.Images, groups.Federation, groups.Architecture, groups.Training]
        reads += [] if method.labels_at else [groups.Contrast, groups.Evaluation]
        reads += [groups.FineTuning, groups.Distillation, groups.Contrast] if users_code else []  # it may read any
        own = {name: value for name, value in s.options.items() if value != declared_on(method)[name].default}
        return stage("train", settings, reads, [revisions, users_code, own])

    def fine_tune(pretraining: Stage) -> Stage:
        reads = [name for name in _names(groups.FineTuning) if not name.startswith("labels_only")]
        return stage("fine_tune", pretraining.settings, reads, pretraining=pretraining)

    stages = {"train": train(s)}
    if s.last_stage == "probe":
        stages["probe"] = stage("probe", s, [], pretraining=stages["train"])
    if s.last_stage in ("fine_tune", "distill"):
        stages["fine_tune"] = fine_tune(stages["train"])
    if s.last_stage == "distill":
        inputs = {"teacher": stages["fine_tune"]}
        if s.student_start == "global" and s.of_student() != s:
            stages["student_train"] = train(s.of_student())
            stages["student_fine_tune"] = inputs["student"] = fine_tune(stages["student_train"])
        stages["distill"] = stage("distill", s, [groups.Distillation], **inputs)

    # The floors get the same labels as the run. They do not depend on the method, which may bring its own encoder.
    few_labels = s.last_stage in ("fine_tune", "distill") or (0 < s.label_fraction < 1 and s.last_stage != "probe")
    plain = s.replace(
        label_fraction=s.label_fraction if few_labels else 0.0,
        last_stage="pretrain",
        partition="folders" if s.partition == "folders" else "iid",
        centralised=True,
        public_fraction=0.0,
    )
    labels = ["evaluate_on", "train_images", "test_images", "image_size", "label_fraction", "partition"]
    floors = {
        "pixels": stage("pixels", plain, [*labels, "probe", *(["seed"] if few_labels else [])]),
        "untrained": stage("untrained", plain, [*labels, "probe", "seed", groups.Architecture], users_code),
    }
    if few_labels:
        recipe = ["fine_tune_epochs", "fine_tune_steps", "fine_tune_batch_size", "fine_tune_views", "labels_only_lr"]
        recipe += ["labels_only_views", *_OPTIMIZER, *_VIEWS_READ.get(s.labels_only_views or s.fine_tune_views, _VIEWS)]
        floors["labels_only"] = stage("labels_only", plain, [*labels, "seed", groups.Architecture, *recipe], users_code)
    if not users_code or not issubclass(method, WithoutLabels):
        floors = {role: dataclasses.replace(floor, method=FedSimCLR) for role, floor in floors.items()}
    return stages | floors


def _identity(method: type[Method]) -> tuple[list[Any], str | None]:
    """The revisions of the kit's classes behind a method, and a fingerprint of the user's code if it has any."""
    ours = [parent for parent in method.__mro__ if code_key.is_library(parent.__module__)]
    revisions = [[parent.__name__, vars(parent)["revision"]] for parent in ours if "revision" in vars(parent)]
    if all(parent.__module__.partition(".")[0] in ("fedlab_kit", "abc", "builtins") for parent in method.__mro__):
        return revisions, None
    try:
        return revisions, code_key.fingerprint(method)
    except code_key.UnknowableError as reason:
        warnings.warn(f"{name_of(method)} is trained anew each time, because {reason}.", stacklevel=5)
        return revisions, uuid.uuid4().hex


def _names(group: type) -> list[str]:
    return [declared.name for declared in dataclasses.fields(group)]


def _values(settings: Settings, reads: list[Any]) -> dict[str, Any]:
    """The settings read, without those at their neutral value: so adding a setting changes no key."""
    names = [name for item in reads for name in ([item] if isinstance(item, str) else _names(item))]
    return {
        name: getattr(settings, name)
        for name in names
        if getattr(settings, name) != getattr(Settings, name)
        and settings.partition in _PARTITION_READS.get(name, [settings.partition])
    }


def _hash(content: Any) -> str:
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()[:16]
