"""Listing, opening and deleting stored runs."""

from __future__ import annotations  # or `inspect.signature` would look up the names under TYPE_CHECKING

import shutil
import warnings
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING

from filelock import Timeout

from fedlab_kit.checkpoint import Row
from fedlab_kit.checks import unknown_name
from fedlab_kit.methods import find
from fedlab_kit.runs.files import DamagedError
from fedlab_kit.runs.plan import DataCard, plan
from fedlab_kit.runs.result import Result
from fedlab_kit.runs.store import Store, is_finished
from fedlab_kit.runs.trained import Trained

if TYPE_CHECKING:
    import pandas as pd

COLUMNS = ["method", "data", "scale", "seed", "finished", "accuracy", "megabytes", "written"]


def stored() -> pd.DataFrame:
    """A row for each run in the store, by its key. A stage that runs share counts in each one's megabytes."""
    import pandas as pd

    store, rows = Store(), {}
    for key, record in _records(store).items():
        finished = is_finished(record)
        size = sum(_bytes_in(store.stage_folder(stage)) for stage in _stage_keys(record))
        described = [record["method"], record["data"]["name"], record["scale"], record["settings"]["seed"]]
        rows[key] = [*described, finished, Result(record).accuracy if finished else None, size / 1e6, record["written"]]
    return pd.DataFrame.from_dict(rows, orient="index", columns=COLUMNS).rename_axis("key").sort_values("written")


def megabytes() -> float:
    """The space that the whole store takes."""
    return sum(_bytes_in(Store().folder / part) for part in ("runs", "stages", "damaged")) / 1e6


def load(key: str, method: type | None = None) -> Result:
    """A stored run by its key, without its data set. A user's own `method` is needed to rebuild its networks."""
    store = Store()
    record = _record(store, key)
    if not is_finished(record):
        raise ValueError(f"Run {key} was interrupted. Ask fk.run for it again, and it carries on.")
    name = record["method"].removesuffix("+centralised")
    try:
        planned = plan(
            method or find(name), DataCard.from_record(record["data"]), record["scale"], **record["settings"]
        )
    except ValueError:
        if method:
            raise
        return Result(record, loaded=True)  # not a built-in method: the numbers without the networks
    # The record's keys hold even if a revision has changed since.
    found = {stage.key: store.finished(record["stages"][role]["key"]) for role, stage in planned.stages.items()}
    checkpoints = {key: checkpoint for key, checkpoint in found.items() if checkpoint}
    return Result(record, Trained(planned, checkpoints) if len(checkpoints) == len(found) else None, loaded=True)


def delete(*keys: str) -> None:
    """Delete runs, with those of their stages that no other run uses."""
    store = Store()
    doomed = {stage for key in keys for stage in _stage_keys(_record(store, key))}
    doomed -= {stage for key, record in _records(store).items() if key not in keys for stage in _stage_keys(record)}
    with ExitStack() as locks:
        for stage in doomed:
            try:
                locks.enter_context(store.lock(stage).acquire(blocking=False))
            except Timeout:
                raise ValueError(f"Another process is training {stage}. Stop it first; nothing was deleted.") from None
        for folder in filter(Path.exists, map(store.stage_folder, doomed)):
            shutil.rmtree(folder)
        for key in keys:
            store.record_file(key).unlink(missing_ok=True)


def _record(store: Store, key: str) -> Row:
    if not store.record_file(key).exists():
        raise unknown_name("run", key, list(_records(store)) or ["none, as the store is empty"])
    return store.read_record(key)


def _records(store: Store) -> dict[str, Row]:
    records = {}
    for file in sorted(store.folder.glob("runs/*.json")):
        try:
            records[file.stem] = store.read_record(file.stem)
        except DamagedError as damage:
            warnings.warn(f"Skipped a damaged record: {damage}. fk.run writes it again.", stacklevel=3)
    return records


def _stage_keys(record: Row) -> set[str]:
    return {stage["key"] for stage in record["stages"].values()}


def _bytes_in(folder: Path) -> int:
    return sum(file.stat().st_size for file in folder.rglob("*") if file.is_file())
