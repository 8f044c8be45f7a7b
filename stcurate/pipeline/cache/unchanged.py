"""Recognise a rebuild that has nothing to do, without parsing any labels.

A finished build leaves a snapshot: digests of the request, of the files that it read and of those that it
wrote. Any difference only leads to an ordinary build, which reuses the saved work that still holds.
"""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import msgspec
import pandas as pd

from stcurate import hashing
from stcurate.engine import Engine
from stcurate.pipeline.cache.file_scan import FileScan, scan_files
from stcurate.pipeline.plan import Plan
from stcurate.pipeline.request import Request
from stcurate.report.build_report import FILE as REPORT_FILE
from stcurate.store import files, manifest, publish
from stcurate.store.builds import BuildInfo, read_info
from stcurate.store.containers import Files
from stcurate.store.lmdbs import DATA_FILE

_TICK_NS = 20_000_000  # file times come from a clock that lags by up to this much
_FILES_PER_ROW = 4  # with many more files than rows, the scan would cost more than it saves
_SPARE_FILES = 10_000
_OUTSIDE_ROOT = r"^/|^.:/|(?:^|/)\.\./"


class _Snapshot(msgspec.Struct):
    request: str
    folders: list[bytes]
    file_limit: int
    read: str
    written: str


def last_build_if_unchanged(out: Path, request: Request, engine: Engine) -> BuildInfo | None:
    """Return the build in `out`, if it is what this request would write."""
    try:
        snapshot = msgspec.msgpack.decode(_snapshot_file(out).read_bytes(), type=_Snapshot)
        last = read_info(out / publish.INFO_FILE)
    except (OSError, msgspec.DecodeError):
        return None
    if publish.is_pending(out) or snapshot.request != request.digest():
        return None
    if snapshot.written != _output_digest(out, last):
        return None
    scan = _scan_inputs(snapshot.folders, out, last, snapshot.file_limit, engine)
    return last if scan and scan.digest == snapshot.read else None


def _input_folders(request: Request, plan: Plan, rows: pd.DataFrame) -> list[bytes]:
    """Return the folders that hold all of a build's input, or none if some of it lies elsewhere."""
    if any(part.detected for part in plan.parts):  # the detector's weights lie elsewhere
        return []
    if request.recipe.inputs and rows["image"].str.contains(_OUTSIDE_ROOT).any():
        return []
    own = [Path(spec.path) for spec in request.recipe.inputs]
    places = [path if path.is_dir() else path.parent for path in own]
    places += [part.root for part in plan.parts]
    places += [request.raw / left.source for left in plan.left_out]
    places += plan.also_read
    roots = {place.absolute() for place in places}
    return sorted(bytes(root) for root in roots if roots.isdisjoint(root.parents))


@contextmanager
def taking_snapshot(
    out: Path, request: Request, plan: Plan, rows: pd.DataFrame, info: BuildInfo, engine: Engine
) -> Iterator[None]:
    """Have the workers scan the input while the block writes the build, and then save the snapshot.

    None is saved if the input changed while the build ran.
    """
    _snapshot_file(out).unlink(missing_ok=True)
    folders = _input_folders(request, plan, rows)
    limit = _FILES_PER_ROW * len(rows) + _SPARE_FILES
    with ThreadPoolExecutor(1) as thread:
        scanning = thread.submit(_scan_inputs, folders, out, info, limit, engine)
        yield
    scan = scanning.result()
    if folders and scan and scan.newest_change_ns < request.started_ns - _TICK_NS:
        snapshot = _Snapshot(request.digest(), folders, limit, scan.digest, _output_digest(out, info))
        files.write_bytes(_snapshot_file(out), msgspec.msgpack.encode(snapshot), durable=False)


def _snapshot_file(out: Path) -> Path:
    return out / publish.WORK / "snapshot"


def _scan_inputs(
    folders: list[bytes], out: Path, info: BuildInfo, limit: int, engine: Engine
) -> FileScan | None:
    """Only the build's own files are skipped, since `out` may hold input as well."""
    ours = [out / name for name in (publish.WORK, *_output_files(info))]
    return scan_files(folders, ours, limit, engine)


def _output_files(info: BuildInfo) -> list[str]:
    lmdbs = [(stored.folder / DATA_FILE).as_posix() for stored in info.sets]
    return [publish.INFO_FILE, manifest.FILE, REPORT_FILE, *lmdbs]


def _output_digest(out: Path, info: BuildInfo) -> str:
    return hashing.digest([Files(out).stamp(name.encode()) for name in _output_files(info)])
