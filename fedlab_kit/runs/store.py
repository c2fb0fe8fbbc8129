"""The run store: a folder for each stage, and a JSON record for each run that lists its stages.

stages/train-0123abcd/manifest.json         the rows so far, and each tensor file with its checksum
stages/train-0123abcd/server.7.safetensors  a step writes new files, then swaps the manifest
runs/4567cdef.json
"""

import sys
import uuid
import warnings
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import safetensors.torch
from filelock import FileLock, Timeout
from tqdm import tqdm

from fedlab_kit.checkpoint import Checkpoint, Row, Watcher
from fedlab_kit.paths import runs_folder
from fedlab_kit.runs.files import DamagedError, read_json, write_bytes, write_json
from fedlab_kit.tensors import Tensors


class StoredCheckpoint(Checkpoint):
    """A checkpoint in a folder. Only the tensors being read or written are in memory."""

    def __init__(self, folder: Path, progress: bool = True, watch: Watcher | None = None) -> None:
        super().__init__(progress, watch)
        self.folder, self.manifest = folder, folder / "manifest.json"
        if self.manifest.exists():
            found = read_json(self.manifest, folder.name)
            self._committed, self.history, self.summary = found["files"], found["history"], found["summary"]

    def verify(self) -> None:
        for name in self._committed:
            self._bytes(name)

    def read(self, name: str) -> Tensors:
        return safetensors.torch.load(self._bytes(name)) if name in self._committed else {}

    def _bytes(self, name: str) -> bytes:
        file, checksum = self._committed[name]
        try:
            content = (self.folder / Path(file).name).read_bytes()
        except FileNotFoundError as error:
            raise DamagedError(f"the {name} weights in {self.folder} are missing") from error
        if zlib.crc32(content) != checksum:
            raise DamagedError(f"{self.folder / file} has changed since it was written")
        return content

    def _keep(self, name: str, tensors: Tensors) -> Any:
        content = safetensors.torch.save({key: tensor.contiguous() for key, tensor in tensors.items()})
        file = f"{name}.{len(self.history) + 1}.safetensors"
        write_bytes(self.folder / file, content)
        return [file, zlib.crc32(content)]

    def _advance(self, entries: dict[str, Any], history: list[Row], summary: Row | None) -> None:
        write_json(self.manifest, {"key": self.folder.name, "files": entries, "history": history, "summary": summary})
        super()._advance(entries, history, summary)
        in_use = {file for file, _ in entries.values()}
        for path in self.folder.iterdir():  # earlier steps' files, and any that a crash left
            if path.suffix in (".safetensors", ".part") and path.name not in in_use:
                path.unlink()


class Store:
    """The user's runs, in `FEDLAB_RUNS` unless another folder is given."""

    def __init__(self, folder: Path | None = None) -> None:
        self.folder = folder or runs_folder()

    def stage_folder(self, key: str) -> Path:
        return self.folder / "stages" / Path(key).name

    def record_file(self, key: str) -> Path:
        return self.folder / "runs" / f"{Path(key).name}.json"

    def lock(self, key: str) -> FileLock:
        """The system releases it when its process dies, so a killed run blocks nothing."""
        return FileLock(self.folder / "locks" / f"{Path(key).name}.lock")

    def finished(self, key: str) -> StoredCheckpoint | None:
        """The stage, if it is finished and sound."""
        try:
            checkpoint = StoredCheckpoint(self.stage_folder(key))
            if checkpoint.summary is None:
                return None
            checkpoint.verify()
        except DamagedError:
            return None
        return checkpoint

    @contextmanager
    def open(self, key: str, progress: bool = True, watch: Watcher | None = None) -> Iterator[StoredCheckpoint]:
        """A stage's checkpoint, checked, for this process alone. Another that asks for it waits."""
        folder, lock = self.stage_folder(key), self.lock(key)
        try:
            lock.acquire(blocking=False)
        except Timeout:
            if progress:
                tqdm.write(f"Another process is training {key}. Waiting for it.", file=sys.stderr)
            lock.acquire()
        try:
            try:
                checkpoint = StoredCheckpoint(folder, progress, watch)
                checkpoint.verify()
            except DamagedError as damage:
                aside = self.set_aside(folder)
                warnings.warn(
                    f"A stored stage is damaged: {damage}. It is now in {aside}, and is trained again.",
                    stacklevel=1,
                )
                checkpoint = StoredCheckpoint(folder, progress, watch)
            folder.mkdir(parents=True, exist_ok=True)
            yield checkpoint
        finally:
            lock.release()

    def set_aside(self, path: Path) -> Path:
        """Move something damaged out of the way. The kit deletes nothing by itself."""
        aside = self.folder / "damaged" / f"{path.name}-{uuid.uuid4().hex[:6]}"
        aside.parent.mkdir(parents=True, exist_ok=True)
        return path.rename(aside)

    def write_record(self, record: Row) -> None:
        file = self.record_file(record["key"])
        file.parent.mkdir(parents=True, exist_ok=True)
        with self.lock(record["key"]):  # Windows cannot replace a file that another process has open
            write_json(file, record)

    def read_record(self, key: str) -> Row:
        with self.lock(key):
            return read_json(self.record_file(key), key)

    def has_finished_record(self, key: str) -> bool:
        try:
            return is_finished(self.read_record(key))
        except FileNotFoundError, DamagedError:
            return False


def is_finished(record: Row) -> bool:
    return all(stage["summary"] is not None for stage in record["stages"].values())
