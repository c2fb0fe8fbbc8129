"""`fk.reproduce`: find an experiment's finished runs and, if asked, train the rest."""

import sys
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from fedlab_kit.checks import unknown_name
from fedlab_kit.data import Dataset
from fedlab_kit.experiments import fedcl, fedx, ours, records
from fedlab_kit.experiments.data_sets import Source
from fedlab_kit.experiments.declare import Experiment, Values
from fedlab_kit.experiments.grid import Cell, Request, cells_of, narrowed
from fedlab_kit.experiments.reproduction import Reproduction
from fedlab_kit.runs import DataCard, Result, Store, estimate, run_many
from fedlab_kit.runs.cost import in_words

EXPERIMENTS = {experiment.id: experiment for paper in (fedcl, fedx, ours) for experiment in paper.EXPERIMENTS}


def names() -> dict[str, str]:
    """Each experiment's id, with a line on it."""
    return {id: experiment.title for id, experiment in EXPERIMENTS.items()}


def reproduce(
    id: str,
    scale: str = "laptop",
    methods: Any = None,
    data: Any = None,
    seeds: Any = None,
    train: bool = False,
    retrain: bool = False,
    jobs: int = 1,
    scheduler: str | None = None,
    **settings: Any,
) -> Reproduction:
    """One of the tables or figures in `fk.experiments.names()`, from saved runs and from those in your store.

    methods: keeps these methods' rows; one that the experiment lacks, such as your own class, gets a new row.
    data, seeds, settings: take the place of the experiment's own.
    train: trains the missing cells, on `jobs` processes or a Dask `scheduler`. Without it they show as pending.
    retrain: the same, but ignores the saved runs. What your own store holds is kept, so it resumes.
    """
    request = Request(scale, methods, data, seeds, settings)
    (found,), images = gather([id], request, records.folders(saved=not retrain), train or retrain)
    if train or retrain:
        train_missing([found], images, jobs, scheduler)
    return found


def ledger(scale: str = "laptop") -> pd.DataFrame:
    """Every claim of both papers, with our verdict and the verdict of the published numbers."""
    ids = [id for id, experiment in EXPERIMENTS.items() if experiment.claims]
    return pd.concat([found.claims for found in gather(ids, Request(scale), records.folders())[0]], ignore_index=True)


def gather(
    ids: Iterable[str], request: Request, places: list[Path], to_train: bool = False
) -> tuple[list[Reproduction], list[Dataset]]:
    """The experiments as far as `places` hold their runs and, if `to_train`, the images that the rest need."""
    experiments = [_named(id) for id in dict.fromkeys(ids)]
    layouts = [narrowed(experiment, request) for experiment in experiments]  # so bad input precedes any download
    known = list(dict.fromkeys(entry.card for entry in records.entries(places)))
    loaded: dict[Source, Dataset | None] = {}
    found = []
    for experiment, panels in zip(experiments, layouts, strict=True):
        cells: list[Cell] = []
        for source in request.sources(experiment) if panels else ():
            # All of a source's cells are planned on one card, so a column cannot mix two versions of its data.
            versions = [cells_of(experiment, request, panels, source.name, c, places) for c in source.cards(known)]
            fullest = max(versions, key=lambda version: sum(len(cell.results) for cell in version))
            if to_train and any(cell.missing for cell in fullest):
                images = loaded[source] = loaded[source] if source in loaded else source.load()
                if images and DataCard.of(images) != fullest[0].plan.data:
                    fullest = cells_of(experiment, request, panels, source.name, DataCard.of(images), places)
            cells += fullest
        found.append(Reproduction(experiment, request, cells))
    return found, [images for images in loaded.values() if images]


def _named(id: str) -> Experiment:
    if not isinstance(id, str) or id not in EXPERIMENTS:
        raise unknown_name("experiment", id, EXPERIMENTS)
    return EXPERIMENTS[id]


def cost(found: Sequence[Reproduction]) -> pd.DataFrame:
    """A row for each missing run, with its seconds on one thread here and its memory. Shared stages count once."""
    runs: dict[str, Any] = {}
    for each in found:
        for cell in each.cells:
            for seed in cell.missing:
                place = " ".join(filter(None, [cell.panel.title, cell.column.label]))
                runs.setdefault(cell.plans[seed].key, (cell.plans[seed], each.id, cell.row.label, place))
    plans, store = [plan for plan, *_ in runs.values()], Store()
    done = [key for key in {stage.key for plan in plans for stage in plan.stages.values()} if store.finished(key)]
    labels = pd.DataFrame([labels for _, *labels in runs.values()], columns=["experiment", "row", "column"])
    return labels.join(estimate(plans, skip=done, threads=1).drop(columns=["method", "stages"]))


def cost_in_words(found: Sequence[Reproduction], each_run: bool = False) -> str:
    runs = cost(found)
    if runs.empty:
        return "No run is missing."
    listed = runs.assign(seconds=runs["seconds"].map(in_words)).rename(columns={"seconds": "time"})
    return (listed.round(1).to_string(index=False) + "\n" if each_run else "") + (
        f"Missing runs: {len(runs)}. With one job on this machine they take about {in_words(runs['seconds'].sum())} "
        f"(within a factor of two), and up to {max(0.1, runs['memory_gib'].max()):.1f} GiB."
    )


def train_missing(
    found: Sequence[Reproduction],
    images: Sequence[Dataset],
    jobs: int = 1,
    scheduler: str | None = None,
    on_result: Callable[[Result, Values], object] | None = None,
) -> None:
    """Say what it will cost, then fill the cells: the first seed of everything before the second."""
    print(cost_in_words(found, each_run=any(each.request.scale == "paper" for each in found)), file=sys.stderr)
    at_hand = {dataset.fingerprint for dataset in images}
    wanted = [
        (seed, c) for each in found for c in each.cells for seed in c.missing if c.plan.data.fingerprint in at_hand
    ]
    plans = {cell.plans[seed].key: cell.plans[seed] for seed, cell in sorted(wanted, key=lambda pair: pair[0])}

    def fill(result: Result) -> None:
        waiting = [(seed, cell) for seed, cell in wanted if cell.plans[seed].key == result.key]
        for seed, cell in waiting:
            cell.results[seed] = result
        if on_result:
            on_result(result, cell.changes | {"seed": seed})

    run_many(list(plans.values()), images, jobs=jobs, scheduler=scheduler, on_result=fill)
