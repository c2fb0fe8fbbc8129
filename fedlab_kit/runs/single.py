"""`fk.run`: one run, in this process."""

import warnings
from contextlib import AbstractContextManager, nullcontext
from typing import Any

from fedlab_kit import data as datasets
from fedlab_kit.checkpoint import Checkpoint, Watcher
from fedlab_kit.federated import Method
from fedlab_kit.runs.cost import check_before_training
from fedlab_kit.runs.plan import Plan, plan
from fedlab_kit.runs.result import Result, record_of
from fedlab_kit.runs.stages import Checkpoints, perform
from fedlab_kit.runs.store import Store
from fedlab_kit.runs.trained import Trained


def run(
    method: str | type[Method] = "fedsimclr",
    data: Any = datasets.DEFAULT,
    scale: str | None = None,
    *,
    store: bool = True,
    progress: bool = True,
    watch: Watcher | None = None,
    **settings: Any,
) -> Result:
    """Train `method` on `data` at `scale`, with any `settings` changed, and score it beside its floors.

    Without a scale it is `demo`, except that a speedrun takes the whole training set.
    A run that the store has is loaded, and an interrupted one carries on. With `store=False` it always trains,
    and keeps nothing. `watch(stage, rows)` is called after each step.
    """
    dataset = datasets.load(data)
    planned, kept = plan(method, dataset, scale, **settings), Store() if store else None
    done = {stage.key: found for stage in planned.stages.values() if kept and (found := kept.finished(stage.key))}
    if len(done) < len(planned.stages):
        check_before_training([planned], set(done), {dataset.fingerprint: dataset}, announce=progress)
        if kept:
            kept.write_record(record_of(planned, done))  # so that even an interrupted run is listed

    checkpoints: dict[str, Checkpoint] = dict(done)
    loaded = True
    for stage in (stage for stage in planned.stages.values() if stage.key not in done):
        opened: AbstractContextManager[Checkpoint] = (
            kept.open(stage.key, progress, watch) if kept else nullcontext(Checkpoint(progress, watch))
        )
        with opened as checkpoint:
            if checkpoint.summary is None:  # unless another process finished it while this one waited
                loaded = False
                perform(stage, dataset, checkpoints, checkpoint)
        checkpoints[stage.key] = checkpoint
    return conclude(planned, checkpoints, kept, loaded)


def conclude(planned: Plan, checkpoints: Checkpoints, store: Store | None, loaded: bool) -> Result:
    """The result of a run whose stages are all finished."""
    result = Result(record_of(planned, checkpoints), Trained(planned, checkpoints), loaded)
    if store and not (loaded and store.has_finished_record(planned.key)):
        store.write_record(result.record)
    if result.collapsed:
        warnings.warn(f"{result.method}'s embeddings collapsed: every image gets nearly the same one.", stacklevel=3)
    return result
