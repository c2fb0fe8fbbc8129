"""What a run gives back: its numbers, which come from a plain JSON record, and its networks."""

from __future__ import annotations  # or `inspect.signature` would look up the names under TYPE_CHECKING

import dataclasses
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path
from statistics import fmean
from typing import TYPE_CHECKING, Any

from torch import Tensor

from fedlab_kit import evaluate
from fedlab_kit.checkpoint import Row
from fedlab_kit.models import Classifier, Encoder
from fedlab_kit.runs.files import FORMAT
from fedlab_kit.runs.plan import Plan
from fedlab_kit.runs.stages import Checkpoints
from fedlab_kit.runs.trained import Trained

if TYPE_CHECKING:
    import pandas as pd

FLOORS = ("pixels", "untrained", "labels_only")


def record_of(plan: Plan, checkpoints: Checkpoints) -> Row:
    """Everything about a run but its weights. A stage that `checkpoints` lacks has no summary yet."""
    stages = {}
    for role, stage in plan.stages.items():
        found = checkpoints.get(stage.key)
        history, summary = (found.history, found.summary) if found else ([], None)
        stages[role] = {"key": stage.key, "history": history, "summary": summary}
    return {
        "format": FORMAT,
        "key": plan.key,
        "method": plan.name,
        "scale": plan.scale,
        "data": dataclasses.asdict(plan.data),
        "settings": plan.settings.as_dict(),
        "written": datetime.now(UTC).isoformat(timespec="seconds"),
        "stages": stages,
    }


class Result:
    """A finished run. Accuracies are in percent, on the test set unless `evaluate_on` said otherwise."""

    def __init__(self, record: Row, trained: Trained | None = None, loaded: bool = False) -> None:
        self.record, self._trained = record, trained
        self.loaded = loaded  # True if nothing had to be trained
        self.key: str = record["key"]
        self.method: str = record["method"]
        self.scale: str = record["scale"]
        self.data: Row = record["data"]  # name, source, fingerprint, classes, ...
        self.settings: Row = record["settings"]
        self._summaries: dict[str, Row] = {role: stage["summary"] for role, stage in record["stages"].items()}

    def _last(self, *roles: str) -> Row:
        return next(self._summaries[role] for role in roles if role in self._summaries)

    @property
    def accuracy(self) -> float:
        """The global model at the end: the classifier if the run made one, else a probe on the encoder."""
        return self._last("fine_tune", "probe", "train")["accuracy"]

    @property
    def personalised(self) -> float | None:
        """The mean over clients of each one's classifier, on test images drawn with its own class mix."""
        clients = self._last("distill", "fine_tune", "train").get("clients")
        return fmean(row["accuracy"] for row in clients) if clients else None

    @property
    def floors(self) -> dict[str, float]:
        """What the same labels give without the method."""
        return {role: self._summaries[role]["accuracy"] for role in FLOORS if role in self._summaries}

    @property
    def collapsed(self) -> bool:
        """Whether the embeddings ended at one point, or nearly."""
        return self.record["stages"]["train"]["history"][-1].get("spread", 1) < evaluate.COLLAPSED_BELOW

    @property
    def seconds(self) -> float:
        """What the stages took when they were trained, floors included."""
        return sum(summary["seconds"] for summary in self._summaries.values())

    @cached_property
    def histories(self) -> dict[str, pd.DataFrame]:
        """Each stage's rows: "train" by round, "fine_tune" by step, "distill" by client."""
        import pandas as pd

        return {
            role: pd.DataFrame(stage["history"]) for role, stage in self.record["stages"].items() if stage["history"]
        }

    @property
    def history(self) -> pd.DataFrame:
        """A row per round. Accuracy is NaN in the rounds that `eval_every` skips."""
        frame = self.histories["train"]
        first = [name for name in ("round", "loss", "accuracy", "bytes_sent", "seconds") if name in frame]
        return frame[[*first, *frame.columns.difference(first)]]

    @property
    def clients(self) -> pd.DataFrame:
        """A row per client: its accuracy on its own class mix, with the `global_model` and with its own."""
        import pandas as pd

        rows = self._last("distill", "fine_tune", "train").get("clients", [])
        return pd.DataFrame(rows, columns=["client", "images", "global_model", "accuracy"])

    def summary(self) -> Row:
        """The headline numbers and what they were measured on, as plain values."""
        names = (
            "key",
            "method",
            "scale",
            "accuracy",
            "personalised",
            "floors",
            "collapsed",
            "loaded",
            "seconds",
        )
        data = {name: self.data[name] for name in ("source", "fingerprint", "stand_in")}
        return {name: getattr(self, name) for name in names} | {
            "data": self.data["name"],
            **data,
            "settings": self.settings,
        }

    def __repr__(self) -> str:
        data = self.data["name"] + (" (a stand-in)" if self.data["stand_in"] else "")
        scores = {
            f"{self.settings['evaluate_on']} accuracy": self.accuracy,
            "personalised": self.personalised,
        }
        scores |= {f"floor: {name.replace('_', ' ')}": value for name, value in self.floors.items()}
        lines = [f"  {name:<21}{value:5.1f}%" for name, value in scores.items() if value is not None]
        lines += ["  The embeddings collapsed."] if self.collapsed else []
        return "\n".join([f"{self.method} on {data}, {self.scale} scale, seed {self.settings['seed']}", *lines])

    @property
    def trained(self) -> Trained:
        if self._trained is None:
            raise ValueError("This result has numbers but no weights. fk.run gives the same run with its networks.")
        return self._trained

    @property
    def network(self) -> Any:
        """The global network after the federated rounds: an `Embedder`, or a `Classifier` if trained on labels."""
        return self.trained.network("train")

    @property
    def encoder(self) -> Encoder:
        """The final global encoder. It takes uint8 batches like `data.test.images`."""
        return self.trained.final().encoder

    def classifier(self, client: int | str | None = None) -> Classifier:
        """The global classifier, or one client's own, by its number or its folder's name."""
        return self.trained.classifier(client, list(self.clients["client"]))

    def embed(self, pictures: Any) -> Tensor:
        """The encoder's features, N x D, for files, a folder, PIL images or an array."""
        return evaluate.embed(self.encoder, self.trained.prepare(pictures)).cpu()

    def classify(self, pictures: Any, client: int | str | None = None) -> list[str]:
        """The class name for each picture."""
        logits = evaluate.embed(self.classifier(client), self.trained.prepare(pictures))
        return [self.data["classes"][index] for index in logits.argmax(1).tolist()]

    def export(self, file: str | Path, part: str = "encoder", client: int | str | None = None) -> Path:
        """Write the "encoder" or "classifier" for plain torch: weights as .pt or .safetensors, a program as .pt2."""
        if part not in ("encoder", "classifier"):
            raise ValueError(f"part must be 'encoder' or 'classifier', not {part!r}.")
        if part == "encoder" and client is None:
            return self.trained.export(self.encoder, Path(file))
        classifier = self.classifier(client)
        return self.trained.export(classifier if part == "classifier" else classifier.encoder, Path(file))
