"""Runs as pictures: their accuracy round by round, their final scores, and their progress while they train."""

from __future__ import annotations  # or `inspect.signature` would look up the names under TYPE_CHECKING

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, cast

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from fedlab_kit.checkpoint import Row
from fedlab_kit.plots import style

if TYPE_CHECKING:
    from fedlab_kit.runs import Result

_LEAST_SPAN = 8.0  # points of accuracy; on a tighter axis, noise looks like a trend
_UNITS = {"accuracy": "accuracy (%)", "class_angle": "angle between classes (degrees)"}


def accuracy_curves(
    results: Iterable[Result], title: str = "", ax: Axes | None = None, round_zero: bool = False
) -> style.Figure:
    """Accuracy by round: a line for each method, in a band over its seeds, and the floors' means in grey.

    `round_zero` starts each line at the untrained floor, which is a self-supervised run's score before round 1.
    """
    results = list(results)
    if not results:
        raise ValueError("There are no results to draw.")
    if len({(r.data["fingerprint"], r.settings["label_fraction"], r.settings["evaluate_on"]) for r in results}) > 1:
        raise ValueError("These results differ in their data or labels, and so in their floors. Draw them apart.")
    ax = ax or style.figure(size=(7.5, 3.8))[1]
    drawing = cast(style.Figure, ax.figure)
    runs, floors = defaultdict(list), defaultdict(list)
    for result in results:
        start = {0: result.floors["untrained"]} if round_zero else {}
        runs[result.method].append(pd.Series(start | result.history.set_index("round")["accuracy"].to_dict()))
        for name, accuracy in result.floors.items():
            floors[name].append(accuracy)
    for method, seeds in runs.items():
        table = pd.concat(seeds, axis=1).sort_index()  # rounds x seeds
        style.curve(ax, table.index, table.T, method, method + f" ({len(seeds)} seeds)" * (len(seeds) > 1))
    style.floors(ax, {name: float(np.mean(accuracies)) for name, accuracies in floors.items()})
    ax.xaxis.set_major_locator(MaxNLocator(10, integer=True))
    ax.set(xlabel="round", ylabel=f"{results[0].settings['evaluate_on']} accuracy (%)")
    ax.set_title(style.literal(title), size=10)
    style.legend(ax, loc="upper left", bbox_to_anchor=(1, 1))
    return drawing


def score_bars(scores: Mapping[str, float], floors: Mapping[str, float], title: str = "") -> style.Figure:
    """Accuracies in percent, by "method" or "method, remark", under the grey bars of `result.floors`."""
    names = [*(f"floor: {style.FLOOR_NAMES.get(name, name)}" for name in floors), *scores]
    drawing, ax = style.figure(size=(7.0, 0.8 + 0.3 * (len(names) + bool(title))))
    colours = [*[style.GREY] * len(floors), *(style.colour(name.partition(",")[0]) for name in scores)]
    hatches = ["//" * ("+fedx" in name) for name in names]
    values = [*floors.values(), *scores.values()]
    bars = ax.barh(range(len(names)), values, 0.7, color=colours, hatch=hatches, edgecolor="white")
    ax.bar_label(bars, fmt="%.1f", padding=3, size=9)
    ax.set_yticks(range(len(names)), map(style.literal, names))
    ax.set(xlabel="accuracy (%)", xlim=(0, 100), ylim=(len(names) - 0.4, -0.6))
    ax.yaxis.grid(False)
    ax.set_title(style.literal(title), size=10)
    return drawing


def progress(
    stages: Mapping[str, Sequence[Row]], measures: Sequence[str], method: str = "", title: str = ""
) -> style.Figure:
    """A panel for each stage and measure. `stages` holds each stage's rows so far."""
    # One stage has its measures side by side. With several, each stage is a column.
    down, across = (1, len(measures)) if len(stages) == 1 else (len(measures), len(stages))
    drawing, axes = style.figure(down, across, (0.8 + 3.2 * across, 0.5 + 2.4 * down), squeeze=False)
    panels = [(measure, stage) for measure in measures for stage in stages]
    for ax, (measure, stage) in zip(axes.flat, panels, strict=True):
        rows = stages[stage]
        values = [row.get(measure, np.nan) for row in rows]
        unit = next(name for name in ("round", "epoch", "step", "client") if name in rows[0])
        if unit == "client":  # clients have no order, so no line joins them
            style.curve(ax, range(len(rows)), values, method, "own model", linestyle="")
            if measure == "accuracy":
                shared = [row["global_model"] for row in rows]
                ax.plot(shared, "_", color=style.GREY, markersize=12, markeredgewidth=2, label="global model")
                ax.margins(y=0.3)  # room for the legend
                style.legend(ax, loc="lower center", ncols=2, handlelength=0.8, columnspacing=1, fontsize=8)
        else:
            style.curve(ax, [row[unit] for row in rows], values, method)
        if measure == "spread":
            ax.set_ylim(-0.05, 1.05)
        ax.xaxis.set_major_locator(MaxNLocator(5, integer=True, min_n_ticks=1))
        ax.set(xlabel=unit, ylabel=style.literal(_UNITS.get(measure, measure)))
        ax.set_title(style.literal(f"{title or method}: {stage}".removeprefix(": ")), size=10)
    for compared in set(measures) - {"loss", "spread"}:  # each stage has a loss of its own
        alike = [ax for ax, (measure, _) in zip(axes.flat, panels, strict=True) if measure == compared]
        _one_scale(alike, _LEAST_SPAN if compared == "accuracy" else 0)
    return drawing


def _one_scale(axes: Sequence[Axes], least_span: float) -> None:
    limits = [limit for ax in axes if np.isfinite(ax.dataLim.y0) for limit in ax.get_ylim()]
    for ax in axes if limits else ():
        span = max(limits) - min(limits)
        extra = max(0.06 * span, least_span - span) / 2
        ax.set_ylim(min(limits) - extra, max(limits) + extra)
