"""Finished runs without their weights: those saved with the kit, and those in the user's store."""

import json
from collections.abc import Sequence
from functools import cache
from importlib import resources
from pathlib import Path
from typing import Any, NamedTuple

from fedlab_kit import data as datasets
from fedlab_kit.data import Dataset
from fedlab_kit.experiments.declare import SUBSET, SUBSET_SHARE, Values
from fedlab_kit.federated import Method
from fedlab_kit.runs import DataCard, Plan, Result, Store, plan
from fedlab_kit.runs.files import DamagedError, read_json, write_json
from fedlab_kit.runs.store import is_finished
from fedlab_kit.scales import settings_for

SAVED = Path(str(resources.files("fedlab_kit") / "assets" / "results"))


class Entry(NamedTuple):
    card: DataCard
    seed: int


def folders(saved: bool = True, own: bool = True) -> list[Path]:
    return [SAVED] * saved + [Store().record_file("any").parent] * own


def plan_for(method: str | type[Method], card: DataCard, scale: str, changes: Values) -> Plan:
    """`runs.plan`, which also understands `SUBSET`."""
    if SUBSET.items() <= changes.items():
        changes = {name: value for name, value in changes.items() if name not in SUBSET}
        if scale == "laptop":
            images = settings_for("fedsimclr", scale, card.name, changes.get("paper")).train_images
            changes["train_images"] = round(SUBSET_SHARE * (images or card.train_images))
    return plan(method, card, scale, **changes)


def _read(file: Path) -> dict[str, Any]:
    return read_json(file, file.stem)


def find(key: str, places: Sequence[Path]) -> Result | None:
    """The first finished record of a plan. A damaged one counts as missing, so it can be trained again."""
    for folder in places:
        try:
            record = _read(folder / f"{key}.json")
        except FileNotFoundError, DamagedError:
            continue
        if is_finished(record):
            return Result(record, loaded=True)
    return None


@cache
def _entry(file: Path, written: int) -> Entry | None:
    try:
        record = _read(file)
    except DamagedError:
        return None
    return Entry(DataCard.from_record(record["data"]), record["settings"]["seed"])


def entries(places: Sequence[Path]) -> list[Entry]:
    """The data sets and seeds that have records. With a card, runs are found without their images."""
    files = [file for folder in places for file in sorted(folder.glob("*.json"))]
    return list(dict.fromkeys(entry for file in files if (entry := _entry(file, file.stat().st_mtime_ns))))


def saved_seeds(
    method: str, data: str | Dataset = datasets.DEFAULT, scale: str = "laptop", **settings: Any
) -> list[Result]:
    """Every seed of a run that is saved with the kit, in order. The list is empty if there is none."""
    if "seed" in settings:
        raise ValueError("saved_seeds gives every seed. For one, use fk.experiments.saved.")
    found = {}
    for card, seed in entries([SAVED]):
        if card.fingerprint == data.fingerprint if isinstance(data, Dataset) else card.name == data:
            result = find(plan_for(method, card, scale, settings | {"seed": seed}).key, [SAVED])
            if result:
                found[seed] = result
    return [found[seed] for seed in sorted(found)]


def saved(
    method: str, data: str | Dataset = datasets.DEFAULT, scale: str = "laptop", seed: int = 0, **settings: Any
) -> Result:
    """What `fk.run` gave for these arguments when the kit's results were saved: the numbers, without networks."""
    found = {result.settings["seed"]: result for result in saved_seeds(method, data, scale, **settings)}
    if seed not in found:
        names = sorted({card.name for card, _ in entries([SAVED])})
        there_is = f"Its saved seeds are {list(found)}." if found else f"Data sets with saved runs: {names}."
        raise ValueError(
            f"No run of {method} on {getattr(data, 'name', data)} at {scale} scale with seed {seed}"
            f"{f' and {settings}' if settings else ''} is saved with the kit. {there_is} fk.run trains it."
        )
    return found[seed]


def save(result: Result, changes: Values) -> Path:
    """Ship a run. `changes` is what was asked for on top of its scale: from that, `stale` plans it again."""
    stages = json.loads(json.dumps(result.record["stages"]), parse_float=lambda text: float(f"{float(text):.6g}"))
    file = SAVED / f"{result.key}.json"
    write_json(file, result.record | {"changes": changes, "stages": stages})
    return file


def stale() -> list[Path]:
    """Saved records that today's scales and revisions no longer lead to."""

    def is_current(file: Path) -> bool:
        try:
            record = _read(file)
            card = DataCard.from_record(record["data"])
            return plan_for(record["method"], card, record["scale"], record["changes"]).key == file.stem
        except ValueError:  # damaged, or its method or one of its settings is gone
            return False

    return [file for file in sorted(SAVED.glob("*.json")) if not is_current(file)]
