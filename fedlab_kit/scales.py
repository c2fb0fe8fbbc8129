"""The four scales. A scale is only a set of settings: the code is the same."""

from __future__ import annotations  # or `inspect.signature` would look up the names under TYPE_CHECKING

import warnings
from typing import TYPE_CHECKING, Any

from fedlab_kit.checks import unknown_name
from fedlab_kit.federated import Method
from fedlab_kit.methods import METHODS, SPEEDRUNS, FedX, find, name_of
from fedlab_kit.settings import Settings, declared_on
from fedlab_kit.settings.field import checked
from fedlab_kit.settings.groups import SHARED

if TYPE_CHECKING:
    import pandas as pd

Values = dict[str, Any]

# The published settings, by standing: stated in the paper, read in the authors' code, or ours where both are silent.
PAPER: dict[str, dict[str, Values]] = {
    "fedx": {
        "stated": {},
        "code": dict(
            model="resnet18", head_width=256, embedding_size=256, head_norm=False, clients=10,
            partition="dirichlet", beta=0.5, participation=1.0, rounds=100, local_epochs=10, batch_size=64,
            optimizer="sgd", lr=0.01, momentum=0.9, weight_decay=1e-5, schedule="constant", temperature=0.1,
            head_layers=2, views="shift", probe="adam", eval_every=1,
        ),
        "ours": {},
    },
    "fedcl": {
        "stated": dict(
            model="resnet50", clients=20, partition="unbalanced", delta=0.1, gamma=0.9, label_fraction=0.01,
            participation=0.4, rounds=200, local_epochs=100, batch_size=256, optimizer="adam", lr=1e-3,
            momentum=0.5, temperature=0.9, views="randaugment", num_ops=3, magnitude=19, head_layers=3,
            keep_head_layers=2, fine_tune_epochs=400, fine_tune_lr=1e-3, distill_epochs=200, distill_lr=1e-3,
        ),
        "code": {},
        "ours": dict(
            probe_first=False, student_probe_first=False, fine_tune_batch_size=256, distill_batch_size=256,
            eval_every=10,
        ),
    },
}  # fmt: skip

# What every smaller scale keeps of each paper's set-up, and the recipe that still learns in minutes.
_SMALL: Values = dict(
    compact=True, image_size=32, feature_grid=2, head_width=256, embedding_size=64, temperature=0.2, lr=3e-3,
    schedule="cosine",
)  # fmt: skip
_SMALL_SET_UP: dict[str, Values] = {
    "fedx": dict(clients=10, partition="dirichlet", beta=0.5, views="simclr", min_crop=0.4),
    "fedcl": dict(
        clients=20, partition="unbalanced", label_fraction=0.01, participation=0.4, views="randaugment",
        head_layers=3, keep_head_layers=0, encoder_lr_ratio=0.3, labels_only_lr=3e-3, distill_lr=3e-4,
    ),
}  # fmt: skip

# scale: the settings for both papers, then for each
SMALL_SCALES: dict[str, dict[str, Values]] = {
    "smoke": {
        "both": dict(
            train_images=200, test_images=100, clients=3, rounds=3, batch_size=16, width=0.5, head_width=32,
            embedding_size=16, fine_tune_epochs=3, fine_tune_batch_size=16, distill_epochs=1, distill_batch_size=16,
        ),
        "fedx": {},
        "fedcl": dict(label_fraction=0.1, participation=0.7),
    },
    "demo": {
        "both": dict(train_images=12_000, test_images=2000, fine_tune_steps=200, distill_epochs=2),
        "fedx": dict(clients=5, rounds=5),
        "fedcl": dict(clients=10, rounds=10),
    },
    "laptop": {
        "both": dict(local_epochs=2, precision="fastest"),
        "fedx": dict(train_images=8000, test_images=10_000, rounds=5),
        "fedcl": dict(
            train_images=10_000, test_images=5000, clients=10, rounds=8, num_ops=2, magnitude=9, head_layers=2,
            min_crop=0.4, probe_first=False, fine_tune_epochs=400, fine_tune_steps=400, fine_tune_lr=3e-3,
            encoder_lr_ratio=1.0, labels_only_views="mild", distill_epochs=2,
        ),
    },
}  # fmt: skip
SCALES = (*SMALL_SCALES, "paper")


def settings_for(
    method: str | type[Method], scale: str = "demo", data: str = "", paper: str | None = None, **changes: Any
) -> Settings:
    """The settings that `method` runs with at `scale` on the data set named `data`, with `changes` on top.

    `paper` puts a method into the other paper's set-up, to give it a row in that paper's tables.
    """
    method = find(method)
    values = {name: value for name, (value, _) in _layers(method, scale, data, paper or method.paper).items()}
    own = declared_on(method)
    for name in changes.keys() - SHARED.keys() - own.keys():
        others: dict[str, type] = {**METHODS, **SPEEDRUNS, "+fedx": FedX}
        if owners := [owner for owner, other in others.items() if name in declared_on(other)]:
            raise ValueError(f"{name} is a setting of {', '.join(owners)}, not of {name_of(method)}.")
        raise unknown_name("setting", name, [*SHARED, *own])
    values |= _implied_by(changes, values) | changes
    options = {name: checked(name, values.pop(name, field.default), field) for name, field in own.items()}
    return Settings(**values, options=options)


def _layers(method: type[Method], scale: str, data: str, paper: str) -> dict[str, tuple[Any, str]]:
    """Each setting's value and standing. A later layer overrides an earlier one."""
    if scale not in SCALES:
        raise unknown_name("scale", scale, SCALES)
    if paper not in PAPER:
        raise unknown_name("paper", paper, PAPER)
    layers = list(PAPER[paper].items())
    if scale != "paper":
        sizes = SMALL_SCALES[scale]
        layers = [("ours", values) for values in (_SMALL, _SMALL_SET_UP[paper], sizes["both"], sizes[paper])]
    if paper == "fedcl" and not method.labels_at:
        layers.append(("ours", {"last_stage": "fine_tune"}))
    if data.startswith("svhn"):  # a mirrored digit is another shape
        coded = (scale, paper) == ("paper", "fedx")
        layers.append(("code", {"flip": False, "views": "fedx-svhn"}) if coded else ("ours", {"flip": False}))
    if data.startswith("imagenette") and (scale, paper) == ("paper", "fedx"):
        layers.append(("stated", {"rounds": 50}))
    for parent in map(vars, reversed(method.__mro__)):
        layers.append(("ours", parent.get("defaults", {})))
        at_scale = parent.get("paper_scale", {}) if scale == "paper" else {"ours": parent.get("small_scale", {})}
        layers += at_scale.items()
        layers.append(("ours", {} if scale == "paper" else parent.get(f"{scale}_scale", {})))
    return {name: (value, standing) for standing, values in layers for name, value in values.items()}


def _implied_by(changes: Values, values: Values) -> Values:
    """What a change obviously means, so that it is not silently without effect."""
    implied: Values = {}
    if "beta" in changes:
        implied["partition"] = "dirichlet"
    elif changes.keys() & {"delta", "gamma"}:
        implied["partition"] = "unbalanced"
    elif changes.get("classes_per_client") is not None and values["partition"] != "unbalanced":
        implied["partition"] = "classes"
    if isinstance(changes.get("head_layers"), int):
        implied["keep_head_layers"] = min(values.get("keep_head_layers", 0), max(0, changes["head_layers"] - 1))
    if "fine_tune_epochs" in changes:
        implied["fine_tune_steps"] = None
    usual = {name: values.get(name, SHARED[name].default) for name in ("num_ops", "magnitude")}
    retuned = any(changes.get(name, value) != value for name, value in usual.items())
    if retuned and "randaugment" not in " ".join(map(str, (values | changes).values())):
        warnings.warn("num_ops and magnitude change nothing here unless views='randaugment'.", stacklevel=4)
    return implied


def differences(method: str | type[Method], scale: str = "laptop", data: str = "") -> pd.DataFrame:
    """Each setting in which `scale` differs from `paper`, with the standing of the published value."""
    import pandas as pd

    method = find(method)
    ours, published = (settings_for(method, name, data).as_dict() for name in (scale, "paper"))
    standings = {name: standing for name, (_, standing) in _layers(method, "paper", data, method.paper).items()}
    rows = [
        {"setting": name, scale: ours[name], "paper": value, "standing": standings.get(name, "ours")}
        for name, value in published.items()
        if value != ours[name] or scale == "paper"
    ]
    return pd.DataFrame(rows, dtype=object).set_index("setting")
