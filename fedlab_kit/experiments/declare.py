"""The words that experiments are declared in. A cell is a row, a column and a data set of one panel."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from fedlab_kit.federated import Method

Values = dict[str, Any]

SEEDS, HEADLINE_SEEDS = 3, 5
SUBSET: Values = {"train_images": "subset"}  # for long grids: at laptop scale, SUBSET_SHARE of the scale's images
SUBSET_SHARE = 0.3


@dataclass(frozen=True)
class Row:
    """A row of a table, or a line of a plot."""

    label: str
    method: str | type[Method]
    settings: Values = field(default_factory=dict)
    measure: str = ""  # in place of the column's
    seeds: int = SEEDS
    level: bool = False  # it ignores the columns' settings, and is drawn as a level line


@dataclass(frozen=True)
class Column:
    """A column of a table, or a point of a sweep."""

    label: str
    settings: Values = field(default_factory=dict)
    measure: str = "last"  # one of measures.MEASURES


@dataclass(frozen=True)
class Panel:
    """A table, or one part of a figure."""

    rows: Sequence[Row]
    columns: Sequence[Column]
    title: str = ""
    axis: str = ""  # what the columns vary
    settings: Values = field(default_factory=dict)
    at_paper_scale: Values = field(default_factory=dict)
    smoke_columns: Sequence[Column] = ()  # fewer or smaller ones, for tests


class At(NamedTuple):
    """A cell, by its labels. An empty label means the first that there is."""

    row: str
    column: str = ""
    data: str = ""
    panel: str = ""


Comparison = tuple[Sequence[At], Sequence[At]]  # the sum of the first cells should exceed that of the second


@dataclass(frozen=True)
class Claim:
    """Something that a paper says. It holds if every comparison comes out above `margin`."""

    text: str
    comparisons: Sequence[Comparison]
    margin: float = 0.0


@dataclass(frozen=True)
class Experiment:
    id: str
    title: str
    layout: str  # table, sweep, gain, rounds, bytes or diagram
    protocol: str
    paper: str = "fedcl"  # whose set-up every row gets
    panels: Sequence[Panel] = ()
    data: Sequence[str] = ("cifar10",)
    claims: Sequence[Claim] = ()


def sweep(name: str, values: Sequence[Any], measure: str = "last", label: str = "{}") -> list[Column]:
    """A column for each value of one setting."""
    return [Column(label.format(value), {name: value}, measure) for value in values]


def beats(
    row: str, rivals: Sequence[str], columns: Sequence[str] = ("",), data: Sequence[str] = ("",), panel: str = ""
) -> list[Comparison]:
    """`row` is above each of `rivals`, in each of these columns and data sets."""
    places = [(column, name, panel) for name in data for column in columns]
    return [([At(row, *place)], [At(rival, *place)]) for place in places for rival in rivals]


def rises(row: str, columns: Sequence[Any], data: Sequence[str] = ("",), panel: str = "") -> list[Comparison]:
    """`row` is higher in each of these columns than in the one before."""
    steps = [(str(columns[step - 1]), str(columns[step])) for step in range(1, len(columns))]
    return [([At(row, high, name, panel)], [At(row, low, name, panel)]) for name in data for low, high in steps]
