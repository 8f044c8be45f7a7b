"""Finding a download's files, however it was nested when unpacked."""

import os
import re
from collections import deque
from collections.abc import Iterator
from fnmatch import translate
from functools import cache
from pathlib import Path
from typing import NamedTuple

from stcurate.errors import Absent

ARCHIVES = "*.zip|*.zip.[0-9][0-9][0-9]|*.tar|*.tar.gz|*.tgz"  # those that `fetch` unpacks

_MAX_DEPTH = 8
_MAX_SUBFOLDERS = 100  # a folder with more holds images, not further layout


def is_litter(name: str) -> bool:
    return name.startswith(".") or name == "__MACOSX"


def natural(name: str) -> tuple[list[str], str]:
    """Make a sort key under which `img_2` comes before `img_10`."""
    return [run.zfill(20) if run.isdigit() else run for run in re.split(r"(\d+)", name)], name


@cache
def _matcher(pattern: str) -> re.Pattern[str]:
    return re.compile("|".join(map(translate, pattern.split("|"))), re.IGNORECASE)


class _Listing(NamedTuple):
    files: list[str]
    subfolders: list[str]


class Folder:
    """A source's folder. Patterns are globs, with `|` between alternatives, and ignore letter case.

    `under` is matched against the path of a file's folder, relative to the root.
    """

    def __init__(self, root: Path) -> None:
        self.root = root
        self._listings: dict[Path, _Listing] = {}

    def relative(self, path: Path) -> str:
        return os.fsencode(path.relative_to(self.root).as_posix()).decode(errors="replace")

    def prefix(self, folder: Path) -> str:
        """Return what goes before a file name in `folder` to make a record's `image`."""
        return "" if folder == self.root else self.relative(folder) + "/"

    def names(self, folder: Path, pattern: str = "*") -> list[str]:
        """List the matching file names in one folder, in no fixed order."""
        return list(filter(_matcher(pattern).match, self._listing(folder).files))

    def holding(self, pattern: str, under: str = "*") -> Iterator[Path]:
        """Yield each folder that holds a matching file, shallowest first."""
        for folder in self._walk():
            in_place = _matcher(under).match(self.relative(folder))
            if in_place and any(map(_matcher(pattern).match, self._listing(folder).files)):
                yield folder

    def files(self, pattern: str, under: str = "*") -> list[Path]:
        """List every matching file, in the natural order of their names."""
        found = [(name, at) for at in self.holding(pattern, under) for name in self.names(at, pattern)]
        return [at / name for name, at in sorted(found, key=lambda file: natural(file[0]))]

    def optional(self, pattern: str, under: str = "*") -> Path | None:
        """Return the shallowest matching file, or None."""
        folder = next(self.holding(pattern, under), None)
        return None if folder is None else folder / min(self.names(folder, pattern))

    def file(self, pattern: str, under: str = "*") -> Path:
        """Return the shallowest matching file, or raise `Absent`."""
        if (found := self.optional(pattern, under)) is None:
            raise Absent(f"no {pattern.replace('|', ' or ')}")
        return found

    def subfolder(self, pattern: str, default: Path | None = None) -> Path:
        """Return the shallowest folder with a matching name, or else `default`, or else raise `Absent`."""
        for folder in self._walk():
            for name in filter(_matcher(pattern).match, self._listing(folder).subfolders):
                return folder / name
        if default is None:
            raise Absent(f"no {pattern} folder")
        return default

    def _walk(self) -> Iterator[Path]:
        waiting, seen = deque([(self.root, 0)]), set()
        while waiting:
            folder, depth = waiting.popleft()
            if (real := os.path.realpath(folder)) in seen:
                continue
            seen.add(real)
            yield folder
            subfolders = self._listing(folder).subfolders
            if depth < _MAX_DEPTH and len(subfolders) <= _MAX_SUBFOLDERS:
                waiting.extend((folder / name, depth + 1) for name in subfolders)

    def _listing(self, folder: Path) -> _Listing:
        if folder not in self._listings:
            files: list[str] = []
            subfolders: list[str] = []
            if folder.is_dir():
                with os.scandir(folder) as entries:
                    for entry in entries:
                        if not is_litter(entry.name):
                            (subfolders if entry.is_dir() else files).append(entry.name)
            self._listings[folder] = _Listing(files, sorted(subfolders, key=natural))
        return self._listings[folder]
