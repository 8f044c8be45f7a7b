"""A rebuild with nothing to do is recognised without parsing: by the size and times of every file.

The seal is a digest of the request, of the folders that were read and of the files that were written. Any
difference just leads to an ordinary build, which reuses the crops that still hold.
"""

from pathlib import Path

import msgspec
import pandas as pd

from stcurate import hashing
from stcurate.engine import Engine
from stcurate.pipeline.cache.file_scan import survey
from stcurate.pipeline.plan import Plan
from stcurate.recipe import Recipe
from stcurate.report.build_report import FILE as REPORT_FILE
from stcurate.store import manifest, publish
from stcurate.store.builds import Build, BuildInfo, read_info
from stcurate.store.containers import Files

_TICK_NS = 20_000_000  # file times come from a clock that lags by up to this much


class _Seal(msgspec.Struct):
    request: str
    folders: list[bytes]
    files: int
    read: str
    written: str


def _file(out: Path) -> Path:
    return out / publish.WORK / "seal"


def sealed_build(out: Path, request: str, engine: Engine) -> BuildInfo | None:
    """The build in `out`, if it is what this request would write."""
    try:
        found = msgspec.msgpack.decode(_file(out).read_bytes(), type=_Seal)
        last = read_info(out / publish.INFO_FILE)
    except (OSError, msgspec.DecodeError):
        return None
    if publish.is_pending(out) or (found.request, found.written) != (request, _written(out, last)):
        return None
    return last if survey(found.folders, out, found.files, engine)[0] == found.read else None


def folders_read(recipe: Recipe, raw: Path, plan: Plan, rows: pd.DataFrame) -> list[bytes]:
    """Folders that hold all of a build's input; none if it has some elsewhere."""
    if any(part.detected for part in plan.parts):  # the weights
        return []
    if recipe.inputs and rows["image"].str.contains(r"^/|^.:/|(?:^|/)\.\./").any():
        return []
    inputs = [path if (path := Path(spec.path)).is_dir() else path.parent for spec in recipe.inputs]
    places = [*inputs, *(part.root for part in plan.parts), *(raw / left.source for left in plan.left_out)]
    roots = {place.absolute() for place in places}
    return sorted(bytes(root) for root in roots if roots.isdisjoint(root.parents))


def seal(build: Build, request: str, folders: list[bytes], started_ns: int, engine: Engine) -> None:
    """Seal a build, unless its input changed while it ran."""
    out = build.folder
    _file(out).unlink(missing_ok=True)
    read, files, newest = survey(folders, out, 4 * build.info.counts["raw"] + 10_000, engine)
    if folders and read and newest < started_ns - _TICK_NS:
        made = _Seal(request, folders, files, read, _written(out, build.info))
        _file(out).write_bytes(msgspec.msgpack.encode(made))


def _written(out: Path, info: BuildInfo) -> str:
    names = [
        publish.INFO_FILE,
        manifest.FILE,
        REPORT_FILE,
        *(f"{s.folder.as_posix()}/data.mdb" for s in info.sets),
    ]
    return hashing.digest([Files(out).stamp(name.encode()) for name in names])
