"""Files reach a build's folder only when all of them are whole.

They are written to a staging folder. A journal that lists them is then put in place, and from that moment
the new build counts: whoever next opens the folder finishes the renames, should the writer be killed.
"""

import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import msgspec

from stcurate.errors import StcurateError
from stcurate.store import files

INFO_FILE = "build.json"
WORK = ".stcurate"  # staging, the lock and the cache of crops
_FINISH_SECONDS = 10  # how long a reader waits for a writer that is making its last renames


class _Journal(msgspec.Struct):
    add: list[str]
    remove: list[str]


def _journal(out: Path) -> Path:
    return out / WORK / "journal.json"


def _staging(out: Path) -> Path:
    return out / WORK / "next"


def is_pending(out: Path) -> bool:
    return _journal(out).exists()


@contextmanager
def locked(out: Path, wait: float = 0) -> Iterator[None]:
    """Hold `out` against other builds, and finish what a killed one had committed."""
    busy = f"{out}: another build is writing here. Wait, or choose another --out."
    with files.locked(out / WORK / "lock", busy, wait=wait):
        _apply(out)
        yield


def finish_interrupted(out: Path) -> None:
    """Make the renames that a killed build had committed to, if there are any."""
    if is_pending(out):
        with locked(out, wait=_FINISH_SECONDS):
            pass


@contextmanager
def staged(out: Path, remove: Iterable[Path]) -> Iterator[Path]:
    """Yield an empty folder. On success its files replace those of `out`, and the rest of `remove` go."""
    staging = _staging(out)
    shutil.rmtree(staging, ignore_errors=True)
    staging.mkdir()
    try:
        yield staging
        written = [file for file in staging.rglob("*") if file.is_file()]
        for file in written:
            files.flush_to_disk(file)
        added = [file.relative_to(staging).as_posix() for file in written]
        added.sort(key=lambda name: name == INFO_FILE)  # last, as it is what marks a build
        removed = [file.as_posix() for file in remove if file.as_posix() not in added]
        files.write_json(_journal(out), _Journal(added, removed))
    except BaseException:
        if not is_pending(out):
            shutil.rmtree(staging, ignore_errors=True)
        raise
    _apply(out)


def _apply(out: Path) -> None:
    if not is_pending(out):
        return
    journal = msgspec.json.decode(_journal(out).read_bytes(), type=_Journal)
    if any(Path(name).anchor or ".." in Path(name).parts for name in journal.add + journal.remove):
        raise StcurateError(f"{_journal(out)}: names files outside the build. Delete it and build again.")
    for name in journal.remove:
        (out / name).unlink(missing_ok=True)
        with suppress(OSError):  # stops at the first folder that holds anything else
            os.removedirs((out / name).parent)
    for name in journal.add:
        if (_staging(out) / name).exists():
            (out / name).parent.mkdir(parents=True, exist_ok=True)
            (_staging(out) / name).replace(out / name)
    _journal(out).unlink()
    shutil.rmtree(_staging(out), ignore_errors=True)
