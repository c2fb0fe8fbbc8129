"""What `fk.reproduce` gives back: the numbers, and ways to show them."""

from __future__ import annotations  # or `inspect.signature` would look up the names under TYPE_CHECKING

import base64
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd

from fedlab_kit.checks import unknown_name
from fedlab_kit.experiments import frames, published, text
from fedlab_kit.experiments.data_sets import TITLES, title_of
from fedlab_kit.experiments.declare import SUBSET, Experiment
from fedlab_kit.experiments.grid import Cell, Request

if TYPE_CHECKING:
    from fedlab_kit.plots import Figure

HOW_TO_TRAIN = "not trained yet. Add train=True, or --train, to train them."


class Reproduction:
    """A table or figure. `frame` has its numbers, `figure` its picture and `claims` its verdicts."""

    def __init__(self, experiment: Experiment, request: Request, cells: list[Cell]) -> None:
        self.experiment, self.request, self.cells = experiment, request, cells
        self.id, self.title, self.layout = experiment.id, experiment.title, experiment.layout

    @cached_property
    def summary(self) -> pd.DataFrame:
        """A row per cell and floor: mean and standard deviation over seeds, NaN if pending, and the published value."""
        return frames.summary(self.experiment, self.request, self.cells)

    @cached_property
    def frame(self) -> pd.DataFrame:
        """What is shown: `summary` or, for curves, a row per scored round."""
        return frames.curves(self.cells) if self.layout in ("rounds", "bytes") else self.summary

    @cached_property
    def claims(self) -> pd.DataFrame:
        return frames.claims(self.experiment, self.cells)

    @property
    def tables(self) -> dict[str, pd.DataFrame]:
        """`summary` laid out as text, a table for each panel and data set."""
        return text.tables(self.summary)

    @property
    def published(self) -> pd.DataFrame:
        """The paper's numbers alone: a row per method, and a column per data set and column. NaN where it has none."""
        columns: dict[tuple[str, str], dict[str, float]] = {}
        for cell in self.cells:
            column = columns.setdefault((TITLES.get(cell.data, cell.data), cell.column.label), {})
            column[cell.row.label] = published.number(self.id, cell.row.label, cell.data, cell.column.label)
        return pd.DataFrame(columns)

    def cell(self, row: str, column: str = "", data: str = "", panel: str = "") -> Cell:
        """One cell, with its `results` and `values` by seed. An empty label means the first that there is."""
        cells = self.cells
        for place, (kind, label) in enumerate({"row": row, "column": column, "data set": data, "panel": panel}.items()):
            labels = [(cell.row.label, cell.column.label, cell.data, cell.panel.title)[place] for cell in cells]
            if not labels or (label and label not in labels):
                raise unknown_name(kind, label, dict.fromkeys(labels))
            cells = [cell for cell, its in zip(cells, labels, strict=True) if its == (label or labels[0])]
        return cells[0]

    @property
    def runs(self) -> tuple[int, int]:
        """How many of its runs are finished, and how many there are."""
        done = {plan.key: seed in cell.results for cell in self.cells for seed, plan in cell.plans.items()}
        return sum(done.values()), len(done)

    @property
    def has_picture(self) -> bool:
        """False for a plot that has no point yet."""
        return self.layout in ("table", "diagram") or self.runs[0] > 0

    @cached_property
    def _not_drawn(self) -> list[str]:
        """The panels and data sets without any run. A plot leaves them out, so that empty axes do not bury the rest."""
        if self.layout in ("table", "gain") or not self.has_picture:
            return []
        names = [(name, cell) for cell in self.cells for name in (cell.panel.title, title_of(cell.plan.data))]
        started = {name for name, cell in names if cell.results}
        asked_for = {title_of(cell.plan.data) for cell in self.cells if self.request.data}
        return list(dict.fromkeys(name for name, _ in names if name not in started | asked_for))

    @cached_property
    def notes(self) -> list[str]:
        """What a reader needs beside the numbers: protocol, scale, data and what is published."""
        if not self.cells:
            return [self.experiment.protocol]
        first, (done, planned) = self.cells[0], self.runs
        s = frames.default_settings(self.experiment, self.request, first)
        sizes = {"images": s.train_images and f"up to {s.train_images:,}", "clients": s.clients, "rounds": s.rounds}
        sizes |= {"local_epochs": s.local_epochs, "model": s.model}
        varied = {name for cell in self.cells for name in cell.column.settings}
        stated = ", ".join(f"{name.replace('_', ' ')} {n}" for name, n in sizes.items() if n and name not in varied)
        subset = self.request.scale == "laptop" and SUBSET.items() <= first.changes.items()
        changed = ", ".join(f"{name}={value}" for name, value in self.request.settings.items())
        cards = dict.fromkeys(cell.plan.data for cell in self.cells if cell.results)
        collapsed = dict.fromkeys(c.row.label for c in self.cells if any(r.collapsed for r in c.results.values()))
        counts = sorted({len(cell.results) for cell in self.cells if cell.results})
        compared = [at for claim in self.experiment.claims for plus, _ in claim.comparisons for at in plus]
        first_only = len({cell.data for cell in self.cells}) > 1 and any(not at.data for at in compared)
        spread = (
            "± is one standard deviation over seeds; in brackets, the number of seeds."
            if self.layout in ("table", "gain")
            else f"Seeds per point: {' or '.join(map(str, counts))}. A band is one standard deviation over them."
        )
        lines = [
            self.experiment.protocol,
            f"Ours: {self.request.scale} scale{', on a smaller subset' * subset} ({stated})."
            + f" Changed: {changed}." * bool(changed)
            + f" {spread}" * bool(done)
            + f" {planned - done} of {planned} runs are pending: {HOW_TO_TRAIN}" * (done < planned),
            f"Pending, and not drawn: {'; '.join(self._not_drawn)}." * bool(self._not_drawn),
            f"The claims are judged on {title_of(first.plan.data)} alone." * first_only,
            *(f"Data, {title_of(card)}: {card.source}" for card in cards),
            f"Embeddings collapsed in at least one run of: {'; '.join(collapsed)}." * bool(collapsed),
            published.note(self.id) and f"Published: {published.note(self.id)}",
        ]
        return [line for line in lines if line]

    @cached_property
    def figure(self) -> Figure:
        from fedlab_kit.plots import charts, diagrams, tables

        if self.layout == "diagram":
            return diagrams.draw(self.id, self.title)
        if self.layout == "table":
            return tables.draw(self.tables, self.title, self.notes)
        axes = {cell.panel.title: cell.panel.axis for cell in self.cells}
        frame = self.frame[~self.frame[["panel", "data"]].isin(self._not_drawn).any(axis=1)]
        return charts.draw(self.layout, frame, self.summary, axes, self.title, self.notes[1:])

    def _blocks(self, with_tables: bool = True) -> list[text.Block]:
        verdicts = [("Claims", text.ledger(self.claims).drop(columns="Where"))] if len(self.claims) else []
        return [*(self.tables.items() if with_tables else ()), *verdicts]

    def to_csv(self) -> str:
        return text.csv(self.frame)

    def to_markdown(self) -> str:
        return text.markdown(self.title, self._blocks(), self.notes)

    def to_latex(self) -> str:
        return text.latex(self.title, list(self.tables.items()), self.notes)

    @property
    def _is_plot(self) -> bool:
        return self.layout != "table" and self.has_picture

    def _html_without_plot(self) -> str:
        if self._is_plot:  # which carries the title and the other notes itself
            return text.html("", self._blocks(with_tables=False), self.notes[:1])
        title = self.title + " (pending)" * (not self.has_picture)
        return text.html(title, self._blocks(self.layout == "table"), self.notes)

    def to_html(self) -> str:
        if not self._is_plot:
            return self._html_without_plot()
        png = base64.b64encode(self.figure._repr_png_()).decode()
        picture = f'<img alt="{self.id}" style="max-width: 100%" src="data:image/png;base64,{png}">'
        return picture + self._html_without_plot()

    _repr_html_ = to_html

    def _ipython_display_(self) -> None:
        # A plot is an output of its own. Inside the HTML, nbval would compare its bytes, which differ between machines.
        from IPython.display import display

        if self._is_plot:
            display(self.figure)
        display({"text/html": self._html_without_plot(), "text/plain": repr(self)}, raw=True)

    def __repr__(self) -> str:
        blocks = [f"{title}\n{table.to_string(index=False)}\n" for title, table in self._blocks()]
        return "\n".join([self.title, "", *blocks, *self.notes])

    def save(self, folder: str | Path) -> list[Path]:
        """Write ID.png and ID.csv, and for a table also ID.md and ID.tex."""
        written = {"csv": self.to_csv().encode()} if self.cells else {}
        if self.layout == "table":
            written |= {"md": self.to_markdown().encode(), "tex": self.to_latex().encode()}
        if self.has_picture:
            written["png"] = self.figure._repr_png_()
        Path(folder).mkdir(parents=True, exist_ok=True)
        for ending, content in written.items():
            Path(folder, f"{self.id}.{ending}").write_bytes(content)
        if not self.has_picture:  # an earlier picture would contradict the CSV beside it
            Path(folder, f"{self.id}.png").unlink(missing_ok=True)
        return [Path(folder, f"{self.id}.{ending}") for ending in written]
