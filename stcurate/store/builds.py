"""A build on disk: `build.json`, and the way to its manifest and LMDBs."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec

from stcurate.errors import StcurateError
from stcurate.store import files, publish
from stcurate.store.containers import Container

if TYPE_CHECKING:
    import pandas as pd

FORMAT = 2
BUILDS = Path("data/builds")
RUNS = Path("data/runs")


class PartInfo(msgspec.Struct, kw_only=True):
    """One part of a source, such as its official training set, as it was read."""

    source: str
    name: str
    split: str  # the split it is published as; validation may be held out from it
    set: str
    benchmark: bool  # guarded against copies in every other split, and never filtered
    written: bool  # False for a benchmark that was only guarded
    release: str  # which download or format it was taken for
    root: str  # the folder that the manifest's `image` is relative to
    container: Container
    upright: bool  # outlines are drawn on the photo after its EXIF turn
    rows: int
    digest: str  # of its annotations


class SetInfo(msgspec.Struct, kw_only=True):
    """One LMDB."""

    split: str
    name: str
    samples: int
    digest: str  # of its images and labels, in order

    @property
    def folder(self) -> Path:
        return Path("lmdb", self.split, self.name)


class LeftOut(msgspec.Struct, kw_only=True):
    """A part that the recipe names and that is not on disk."""

    source: str
    part: str
    set: str
    why: str


class Credit(msgspec.Struct, kw_only=True):
    title: str
    page: str
    licence: str
    bibtex: str


class BuildInfo(msgspec.Struct, kw_only=True):
    """The content of `build.json`."""

    format: int = FORMAT
    stcurate: str
    name: str  # of the recipe
    recipe: dict[str, Any]  # resolved, with overrides
    digest: str = ""  # of every set
    parts: list[PartInfo]
    sets: list[SetInfo] = []
    counts: dict[str, int] = {}  # `raw`, `kept`, and each reason
    left_out: list[LeftOut] = []
    unguarded: list[str] = []  # benchmarks that the build could not be checked against
    notes: list[str] = []
    credits: dict[str, Credit] = {}
    search_digest: str = ""  # of the code that searched for copies; see `saved_work`


@dataclass(frozen=True)
class Build:
    """A finished build, or with no `path` a dry run, whose rows are only in memory."""

    path: Path | None
    info: BuildInfo
    rows: "pd.DataFrame | None" = None

    @property
    def folder(self) -> Path:
        if self.path is None:
            raise StcurateError("A dry run writes no files. Build without it first.")
        return self.path

    def manifest(self, columns: Sequence[str] | None = None) -> "pd.DataFrame":
        """Return the table with one row for each annotation, kept or not."""
        from stcurate.store import manifest

        if self.rows is not None:
            return self.rows if columns is None else self.rows[list(columns)]
        return manifest.read(self.folder / manifest.FILE, columns)

    def lmdbs(self, split: str) -> dict[str, Path]:
        """Return the folder of each set in a split, by name."""
        return {s.name: self.folder / s.folder for s in self.info.sets if s.split == split}


class _Version(msgspec.Struct):
    format: int


def is_build(path: Path) -> bool:
    return (path / publish.INFO_FILE).is_file() or publish.is_pending(path)


def read_info(file: Path) -> BuildInfo:
    try:
        data = file.read_bytes()
        files.check_format(file, msgspec.json.decode(data, type=_Version).format, FORMAT)
        return msgspec.json.decode(data, type=BuildInfo)
    except (msgspec.DecodeError, RecursionError) as error:
        raise StcurateError(f"{file}: not written by stcurate, or damaged: {error}.") from None


def open_build(path: "Build | Path | str | None" = None) -> Build:
    """Open a build. With no path, the only one in `data/builds` is meant."""
    if isinstance(path, Build):
        return path
    if path is None:
        found = sorted(folder for folder in BUILDS.glob("*") if is_build(folder))
        if not found:
            raise StcurateError(f"No build in {BUILDS}. Name one, or make one with `stcurate build`.")
        if len(found) > 1:
            raise StcurateError(f"{BUILDS} holds several builds. Name one: {', '.join(map(str, found))}.")
        path = found[0]
    path = Path(path)
    if not is_build(path):
        raise StcurateError(f"{path}: not a build, as it has no build.json. Name the --out of a build.")
    publish.finish_interrupted(path)
    return Build(path, read_info(path / publish.INFO_FILE))
