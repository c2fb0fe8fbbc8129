"""An experiment, narrowed or extended as the user asks, as cells with a planned run for each seed."""

import dataclasses
import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from fedlab_kit import data as datasets
from fedlab_kit.checks import check_number, unknown_name
from fedlab_kit.experiments import records
from fedlab_kit.experiments.data_sets import Source
from fedlab_kit.experiments.declare import Column, Experiment, Panel, Row, Values
from fedlab_kit.experiments.measures import MEASURES, Measure
from fedlab_kit.federated import Method
from fedlab_kit.methods import WithoutLabels, find, name_of
from fedlab_kit.runs import DataCard, Plan, Result
from fedlab_kit.scales import SCALES
from fedlab_kit.settings import declared_on
from fedlab_kit.settings.groups import SHARED


@dataclass
class Request:
    """What to show or train of an experiment. None means what the experiment declares."""

    scale: str = "laptop"
    methods: Any = None
    data: Any = None
    seeds: Any = None
    settings: Values = field(default_factory=dict)

    def __post_init__(self) -> None:
        if self.scale not in SCALES:
            raise unknown_name("scale", self.scale, SCALES)
        for name in self.settings.keys() & {"seed", "method", "paper", "data", "scale"}:
            raise ValueError(f"{name} cannot be set here. Choose with scale, methods, data and seeds.")
        self.methods, self.data, self.seeds = (_listed(self, name) for name in ("methods", "data", "seeds"))
        for seed in self.seeds:
            check_number("each of seeds", seed, whole=True, at_least=0)
        self.seeds = list(dict.fromkeys(map(int, self.seeds)))
        self.chosen = [Source.chosen(data) for data in self.data]
        if len({source.name for source in self.chosen}) < len(self.chosen):
            raise ValueError(f"Each data set needs a name of its own, not {[s.name for s in self.chosen]}.")

    def sources(self, experiment: Experiment) -> list[Source]:
        if not self.chosen and self.scale == "smoke":
            self.chosen = [Source.chosen(datasets.DEFAULT)]
        return self.chosen or [Source.declared(name, self.scale) for name in experiment.data]

    def seeds_of(self, row: Row) -> Sequence[int]:
        return self.seeds or range(1 if self.scale == "smoke" else row.seeds)


def _listed(request: Request, name: str) -> list[Any]:
    value = getattr(request, name)
    values = list(value) if isinstance(value, list | tuple | range) else [] if value is None else [value]
    if value is not None and not values:
        raise ValueError(f"{name} is empty. Name at least one, or leave it out to get the experiment's own.")
    return values


@dataclass
class Cell:
    panel: Panel
    row: Row
    column: Column
    data: str  # its source's name
    changes: Values  # on top of the scale, without the seed
    plans: dict[int, Plan]  # by seed
    results: dict[int, Result] = field(default_factory=dict)

    @property
    def plan(self) -> Plan:
        return next(iter(self.plans.values()))

    @property
    def measure(self) -> Measure:
        return MEASURES[self.row.measure or self.column.measure]

    @property
    def values(self) -> dict[int, float]:
        measured = {seed: self.measure.of(result) for seed, result in self.results.items()}
        return {seed: value for seed, value in measured.items() if not math.isnan(value)}

    @property
    def missing(self) -> list[int]:
        return [seed for seed in self.plans if seed not in self.results]


def class_of(method: str | type[Method]) -> type[Method]:
    return find(method.replace("+centralised", "") if isinstance(method, str) else method)


def narrowed(experiment: Experiment, request: Request) -> list[Panel]:
    """The panels with the rows and columns asked for. A method that the experiment lacks gets a row in each."""
    declared = {row.method for panel in experiment.panels for row in panel.rows}
    kept, added = set(), {}
    for method in request.methods:
        found, pooled = class_of(method), isinstance(method, str) and "+centralised" in method
        name = name_of(found) + "+centralised" * pooled
        if name in declared and find(name) is found:
            kept.add(name)
        elif name in added or any(name == row.label for panel in experiment.panels for row in panel.rows):
            raise ValueError(f"Two rows would be called {name!r}. Give each method its own class name.")
        else:
            added[name] = Row(name, found, {"centralised": True} if pooled else {})
    panels = []
    for panel in experiment.panels:
        rows = [*(row for row in panel.rows if row.method in kept or not request.methods), *added.values()]
        columns = panel.smoke_columns if request.scale == "smoke" and panel.smoke_columns else panel.columns
        # A setting that the columns vary picks among them: changing it would make their labels false.
        picked = [c for c in columns if all(request.settings.get(k, v) == v for k, v in c.settings.items())]
        if rows and picked and not _contradicts(panel, request.settings):
            panels.append(dataclasses.replace(panel, rows=rows, columns=picked))
    if experiment.panels and not panels:
        raise ValueError(
            f"{experiment.id} varies one of {request.settings} itself, and has no column with that value. "
            "Give one of its own values, or leave that setting out."
        )
    known = {*SHARED, *(name for panel in panels for row in panel.rows for name in declared_on(class_of(row.method)))}
    for name in request.settings.keys() - known if panels else ():
        raise unknown_name("setting", name, known)
    return panels


def _contradicts(panel: Panel, settings: Values) -> bool:
    return any(settings.get(name, value) != value for name, value in panel.settings.items() if name != "train_images")


def changes_for(experiment: Experiment, request: Request, panel: Panel, row: Row, column: Column) -> Values:
    """A row's own settings come last, because they are what its label says."""
    method = class_of(row.method)
    own = declared_on(method)
    asked = {name: value for name, value in request.settings.items() if name in SHARED or name in own}
    changes = {"paper": experiment.paper} | panel.settings | (panel.at_paper_scale if request.scale == "paper" else {})
    changes |= asked | column.settings
    if row.level:
        changes = {name: value for name, value in changes.items() if name not in column.settings}
    changes |= row.settings
    if not issubclass(method, WithoutLabels):  # it has only one stage
        changes.pop("last_stage", None)
    return changes


def cells_of(
    experiment: Experiment, request: Request, panels: list[Panel], data: str, card: DataCard, places: list[Path]
) -> list[Cell]:
    """The cells on one version of one data set, with the finished runs that are in `places`."""
    cells: list[Cell] = []
    for panel in panels:
        for row in panel.rows:
            for column in panel.columns:
                changes = changes_for(experiment, request, panel, row, column)
                twin = cells[-1] if cells and cells[-1].row is row and cells[-1].changes == changes else None
                plans = twin.plans if twin else {
                    seed: records.plan_for(row.method, card, request.scale, changes | {"seed": seed})
                    for seed in request.seeds_of(row)
                }  # fmt: skip
                results = twin.results if twin else {
                    seed: result for seed, plan in plans.items() if (result := records.find(plan.key, places))
                }  # fmt: skip
                cells.append(Cell(panel, row, column, data, changes, plans, results))
    return cells
