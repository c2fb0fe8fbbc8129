"""A stage's progress: a row for each finished step, and the tensors that it needs to carry on."""

from collections.abc import Callable, Iterator
from typing import Any

from tqdm.auto import tqdm

from fedlab_kit.tensors import Tensors

Row = dict[str, Any]
Watcher = Callable[[str, list[Row]], object]


class Checkpoint:
    """Keeps everything in memory. The run store's subclass keeps it on disk.

    After each step, `watch` is called with the stage's label and its rows: that is how a curve grows live.
    """

    def __init__(self, progress: bool = True, watch: Watcher | None = None) -> None:
        self.progress, self.watch = progress, watch
        self.label = ""
        self.history: list[Row] = []
        self.summary: Row | None = None  # set when the stage has finished
        self._committed: dict[str, Any] = {}
        self._written: dict[str, Any] = {}

    def remaining(self, steps: int, label: str, unit: str) -> Iterator[int]:
        """The steps still to do, counted from 1, behind a progress bar."""
        self.label, done = label, len(self.history)
        hidden = None if self.progress else True  # None: shown in a terminal or a notebook, not in a log
        with tqdm(total=steps, initial=done, desc=label, unit=unit, leave=False, disable=hidden) as bar:
            for step in range(done + 1, steps + 1):
                yield step
                latest = self.history[-1]
                bar.set_postfix({name: latest[name] for name in ("loss", "accuracy") if name in latest}, False)
                bar.update()

    def read(self, name: str) -> Tensors:
        """What the last finished step left under `name`, on the CPU. Empty if nothing."""
        return {key: tensor.clone() for key, tensor in self._committed.get(name, {}).items()}

    def write(self, name: str, tensors: Tensors) -> None:
        """Put tensors under `name`. They count only once the step is committed."""
        if tensors:
            self._written[name] = self._keep(name, {key: t.detach().cpu() for key, t in tensors.items()})

    def commit(self, row: Row) -> None:
        """Finish a step: its row and its tensors count together, or not at all."""
        self._advance(self._committed | self._written, [*self.history, row], None)
        if self.watch:
            self.watch(self.label, self.history)

    def finish(self, summary: Row) -> None:
        self._advance(self._committed | self._written, self.history, summary)

    def copied_to(self, other: Checkpoint) -> Checkpoint:
        """Make `other` hold what this holds: that is how a stage travels between a store and a worker."""
        for name in self._committed:
            other.write(name, self.read(name))
        other._advance(other._written, self.history, self.summary)
        return other

    def _keep(self, name: str, tensors: Tensors) -> Any:
        return {key: tensor.clone() for key, tensor in tensors.items()}

    def _advance(self, entries: dict[str, Any], history: list[Row], summary: Row | None) -> None:
        self._committed, self.history, self.summary, self._written = entries, history, summary, {}
