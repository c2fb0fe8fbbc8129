"""The settings that methods share, in groups. A stage's stored key holds only the groups that it reads.

A method's own settings, such as MoCo's queue size, are declared on its class.
"""

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Self

from fedlab_kit.augment import RECIPES
from fedlab_kit.checks import unknown_name
from fedlab_kit.data.limits import MAX_CLIENTS
from fedlab_kit.settings.field import checked, setting

MODELS = ("small", "resnet9", "resnet18", "resnet50", "resnet152", "vgg16", "unet", "gan", "patches")


@dataclass(frozen=True)
class Images:
    """Which images take part."""

    seed: int = setting(0, "Seeds the partition, the initial weights and every draw.", at_least=0)
    evaluate_on: str = setting(
        "test", "Tune on `validation`, cut from the training set.", choices=("test", "validation")
    )
    train_images: int | None = setting(None, "Use at most this many training images.", kind=int, at_least=2)
    test_images: int | None = setting(None, "Score on at most this many images.", kind=int, at_least=1)
    image_size: int | None = setting(None, "Shrink larger images to this side.", kind=int, at_least=8)


@dataclass(frozen=True)
class Federation:
    """Who holds which images."""

    clients: int = setting(10, "Number of clients.", at_least=1, at_most=MAX_CLIENTS)
    partition: str = setting(
        "dirichlet",
        "How images are dealt out. `folders` keeps the data's own clients.",
        choices=("iid", "dirichlet", "unbalanced", "classes", "folders"),
    )
    beta: float = setting(0.5, "Dirichlet concentration. Smaller means more label skew.", above=0)
    delta: float = setting(0.1, "FedCL Eq. 7: the share of images dealt evenly.", at_least=0, at_most=1)
    gamma: float = setting(0.9, "FedCL Eq. 7: the ratio between clients' sizes.", above=0, at_most=1)
    classes_per_client: int | None = setting(
        None, "Label skew for the `unbalanced` and `classes` partitions.", kind=int, at_least=1
    )
    label_fraction: float = setting(0.0, "Share of the training images that keep their labels.", at_least=0, at_most=1)
    public_fraction: float = setting(
        0.0, "Share of the unlabelled images that form a pool which everyone sees.", at_least=0, at_most=1
    )
    centralised: bool = setting(False, "Pool all clients' images on one machine: the ceiling.")


@dataclass(frozen=True)
class Architecture:
    """The encoder."""

    model: str = setting("small", "The encoder's family.", choices=MODELS)
    width: float = setting(1.0, "Multiplies the number of channels.", at_least=0.05, at_most=16)
    compact: bool = setting(False, "Use the family's shallow, narrow version, which a laptop can train.")
    stem: str = setting(
        "auto",
        "A ResNet's first layer: `cifar` is 3x3, `imagenet` 7x7 with pooling, `auto` goes by image size.",
        choices=("auto", "cifar", "imagenet"),
    )
    feature_grid: int = setting(1, "The last feature map is averaged to this side.", at_least=1, at_most=8)
    precision: str = setting(
        "auto",
        "`auto` is float32, with bfloat16 inside the network on a GPU that supports it. `fastest` does so on"
        " such a CPU too.",
        choices=("auto", "fastest", "float32", "float64"),
    )


@dataclass(frozen=True)
class Training:
    """The federated rounds."""

    rounds: int = setting(10, "Communication rounds.", at_least=1)
    participation: float = setting(1.0, "Share of the clients sampled in a round.", above=0, at_most=1)
    local_epochs: int = setting(1, "Passes over its images that a client makes in a round.", at_least=1)
    batch_size: int = setting(64, "Images in a batch, before each is turned into views.", at_least=2)
    optimizer: str = setting("adam", "Made anew for each client's turn.", choices=("adam", "sgd"))
    lr: float = setting(1e-3, "Learning rate.", above=0)
    momentum: float = setting(0.9, "SGD's momentum, or Adam's first beta.", at_least=0, below=1)
    weight_decay: float = setting(0.0, "L2 penalty.", at_least=0)
    schedule: str = setting("constant", "How the rate falls over the run.", choices=("constant", "cosine"))
    server_momentum: float = setting(0.0, "Momentum on the server's update. 0 is FedAvg.", at_least=0, below=1)
    views: str = setting("simclr", "The augmentation recipe.", choices=RECIPES)
    flip: bool = setting(True, "Whether views may be mirrored. Off for digits.")
    min_crop: float = setting(0.2, "Smallest share of the area that a crop keeps.", above=0, at_most=1)
    colour_strength: float = setting(0.5, "SimCLR's colour distortion strength.", at_least=0, at_most=2.5)
    num_ops: int = setting(3, "RandAugment's R: operations per view.", at_least=0, at_most=100)
    magnitude: int = setting(19, "RandAugment's M: their strength.", at_least=0, at_most=30)
    eval_every: int = setting(1, "Score the global model every so many rounds, and after the last.", at_least=1)


@dataclass(frozen=True)
class Contrast:
    """The projection head and the temperature of the self-supervised methods."""

    temperature: float = setting(0.1, "Temperature of the contrastive loss.", above=0)
    head_layers: int = setting(2, "Linear layers in the projection head.", at_least=1, at_most=4)
    head_width: int | None = setting(
        None, "The head's hidden width. None is the encoder's.", kind=int, at_least=1, at_most=16_384
    )
    embedding_size: int = setting(128, "The head's output width.", at_least=1, at_most=16_384)
    head_norm: bool = setting(True, "BatchNorm in the head's hidden layers.")


@dataclass(frozen=True)
class Evaluation:
    """How a frozen encoder is scored."""

    probe: str = setting(
        "fast",
        "`fast` solves a logistic regression, `adam` is FedX's 100 epochs, `knn` asks the neighbours.",
        choices=("fast", "adam", "knn"),
    )


@dataclass(frozen=True)
class FineTuning:
    """FedCL's second stage, on the server's labels."""

    keep_head_layers: int = setting(0, "Head layers kept under the classifier.", at_least=0, at_most=4)
    freeze_encoder: bool = setting(False, "Fit only the classifier.")
    probe_first: bool = setting(True, "Start the classifier at the linear probe's solution, not at zero.")
    fine_tune_epochs: int = setting(100, "Passes over the labelled images.", at_least=1)
    fine_tune_steps: int | None = setting(
        None, "Cuts the epochs short, so that more labels cost no more time.", kind=int, at_least=1
    )
    fine_tune_batch_size: int = setting(64, "Labelled images in a batch.", at_least=2)
    fine_tune_lr: float = setting(1e-3, "The classifier's learning rate.", above=0)
    classifier_decay: float = setting(0.0, "L2 penalty on the linear layer alone, beside weight_decay.", at_least=0)
    encoder_lr_ratio: float = setting(1.0, "The pretrained layers' rate, as a share of that.", above=0)
    labels_only_lr: float = setting(1e-3, "The rate of the labels-only floor, which starts untrained.", above=0)
    fine_tune_views: str = setting("shift", "Augmentation of the labelled images.", choices=RECIPES)
    labels_only_views: str | None = setting(
        None, "The same for the labels-only floor. None is `fine_tune_views`.", kind=str, choices=RECIPES
    )


@dataclass(frozen=True)
class Distillation:
    """FedCL's third stage, on each client."""

    student_model: str | None = setting(
        None, "The student's family. None is the teacher's network.", kind=str, choices=MODELS
    )
    student_width: float | None = setting(
        None,
        "The student's width, if it is not the teacher's network.",
        kind=float,
        at_least=0.05,
        at_most=16,
    )
    student_start: str = setting(
        "global",
        "`global` starts from the fine-tuned encoder of the student's own architecture.",
        choices=("global", "scratch"),
    )
    student_probe_first: bool = setting(True, "Start its linear layer at the best fit to the teacher, not at zero.")
    distill_temperature: float = setting(1.0, "Temperature of Eq. 5.", above=0)
    distill_alpha: float = setting(
        1.0,
        "Eq. 6: the teacher's weight. Below 1, the server's labels go to the clients.",
        above=0,
        at_most=1,
    )
    distill_epochs: int = setting(10, "Passes over the client's images.", at_least=1)
    distill_batch_size: int = setting(64, "Images in a batch.", at_least=2)
    distill_lr: float = setting(1e-3, "The student's learning rate.", above=0)
    distill_views: str = setting("shift", "Augmentation of what the student sees.", choices=RECIPES)


@dataclass(frozen=True, kw_only=True)
class Settings(Distillation, FineTuning, Evaluation, Contrast, Training, Architecture, Federation, Images):
    """All the settings of one run, checked when made."""

    last_stage: str = setting(
        "pretrain",
        "Where a self-supervised run ends. `probe` scores the frozen encoder with all labels, however few"
        " the server has.",
        choices=("pretrain", "probe", "fine_tune", "distill"),
    )
    device: str = setting("auto", "`auto` is CUDA where present, else the CPU. Also `cpu`, `cuda:1`, `mps`.")
    options: Mapping[str, Any] = field(default_factory=dict)  # values for the method's own settings

    def __post_init__(self) -> None:
        for name, declared in SHARED.items():
            object.__setattr__(self, name, checked(name, getattr(self, name), declared))
        if self.last_stage in ("fine_tune", "distill"):
            if self.label_fraction == 0:
                raise ValueError("Fine-tuning needs labels: set label_fraction above 0, such as 0.01.")
            if self.keep_head_layers > self.head_layers:
                raise ValueError(
                    f"keep_head_layers is {self.keep_head_layers}, but head_layers is only {self.head_layers}."
                )
        if self.partition == "classes" and self.classes_per_client is None:
            raise ValueError("partition='classes' needs classes_per_client, such as 2.")

    def replace(self, **changes: Any) -> Self:
        """A copy with some settings changed."""
        for name in changes.keys() - SHARED.keys() - {"options"}:
            raise unknown_name("setting", name, SHARED)
        return dataclasses.replace(self, **changes)

    def as_dict(self) -> dict[str, Any]:
        """Every setting by name, the method's own included."""
        return {name: getattr(self, name) for name in SHARED} | dict(self.options)

    def of_student(self) -> Self:
        """These settings with the student's architecture in place of the teacher's."""
        if self.student_model is None and self.student_width is None:
            return self
        return self.replace(model=self.student_model or self.model, width=self.student_width or 1.0)


SHARED = {declared.name: declared for declared in dataclasses.fields(Settings) if declared.metadata}
