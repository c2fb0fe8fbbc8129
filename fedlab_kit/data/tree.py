"""Find the photos under a folder, as a person sees it in a file browser."""

import os
import unicodedata
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from .limits import MAX_DEPTH, check_count

PHOTO_ENDINGS = (
    ".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".webp", ".avif", ".heic", ".heif", ".bmp", ".gif", ".tif",
    ".tiff", ".ppm", ".pgm", ".pbm",
)  # fmt: skip
# What people and programs keep beside photos. Any other file may be a picture, so skipping it is reported.
NOTE_ENDINGS = (
    ".txt", ".md", ".csv", ".tsv", ".xlsx", ".json", ".xml", ".yaml", ".yml", ".db", ".ini", ".xmp", ".aae",
    ".py", ".ipynb", "license", "licence", "readme", "zone.identifier", "icon\r",
)  # fmt: skip
SYSTEM_FOLDERS = ("__macosx", "__pycache__", "$recycle.bin", "system volume information", "@eadir")


@dataclass(eq=False)
class Folder:
    path: Path
    photos: list[str] = field(default_factory=list)  # paths of the photos directly inside
    children: list[Folder] = field(default_factory=list)  # only those with a photo somewhere below

    @property
    def name(self) -> str:
        # macOS stores é as e and an accent. Composed, a name is the same text on every system.
        return unicodedata.normalize("NFC", os.fsencode(self.path.name).decode(errors="replace"))

    def walk(self) -> list[Folder]:
        return [self, *(folder for child in self.children for folder in child.walk())]

    def all_photos(self) -> list[str]:
        return [photo for folder in self.walk() for photo in folder.photos]


def warn_skipped(what: str, items: Sequence[object]) -> None:
    if items:
        listed = ", ".join(map(str, items[:10])) + (f" and {len(items) - 10:,} more" if items[10:] else "")
        warnings.warn(f"Skipped {what}: {listed}", stacklevel=2)


def scan(root: Path) -> Folder:
    """The tree under `root`, sorted by name. Links are followed, except back into their own parents."""
    seen: dict[Path, Path] = {}
    empty, loops, others = [], [], []
    count = 0

    def visit(path: Path, parents: list[Path]) -> Folder:
        nonlocal count
        folder, real = Folder(path), path.resolve()
        if any(parent.is_relative_to(real) for parent in parents):
            loops.append(path)
            return folder
        if seen.setdefault(real, path) != path:
            raise ValueError(f"{path} and {seen[real]} are the same folder. Remove one of the two links.")
        if len(parents) > MAX_DEPTH:
            raise ValueError(f"{path} is more than {MAX_DEPTH} folders deep, which is the limit.")
        subfolders = []
        with os.scandir(path) as entries:
            for entry in entries:
                name = entry.name.lower()
                if name.startswith(".") or name in SYSTEM_FOLDERS:
                    continue
                if os.path.isdir(entry):  # noqa: PTH112 (unlike entry.is_dir, it takes a link to itself)
                    subfolders.append(entry.name)
                elif name.endswith(PHOTO_ENDINGS) and os.path.isfile(entry):  # noqa: PTH113
                    folder.photos.append(entry.path)
                    count += 1
                    check_count(count, str(root))
                elif not name.endswith(NOTE_ENDINGS):
                    others.append(entry.path)
        folder.photos.sort()
        children = (visit(path / name, [*parents, real]) for name in sorted(subfolders))
        folder.children = [child for child in children if child.photos or child.children]
        if not folder.photos and not folder.children:
            empty.append(path)
        return folder

    tree = visit(root, [])
    if not count:
        found = f" It holds {Path(min(others)).name}; unpack any archive first." if others else ""
        raise ValueError(f"{root} holds no photos ({', '.join(PHOTO_ENDINGS)}).{found}")
    warn_skipped("folders without photos", empty)
    warn_skipped("links that lead in a circle", loops)
    warn_skipped("files that are not photos of a known kind", sorted(others))
    return tree
