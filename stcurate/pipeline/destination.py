"""A build's output folder, and what may be replaced in it. Files that no build wrote are never touched."""

import errno
import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from stcurate.errors import StcurateError
from stcurate.formats.records import Part
from stcurate.pipeline.cache.crops import Cache
from stcurate.pipeline.cache.packs import DamagedPackError
from stcurate.report import build_report
from stcurate.store import files, manifest, publish
from stcurate.store.builds import BuildInfo, SetInfo, is_build, read_info
from stcurate.store.edits import EDITED_SUFFIX
from stcurate.store.lmdbs import DATA_FILE

_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


@dataclass
class Destination:
    folder: Path
    last_sets: list[SetInfo]  # of the build that is there now
    cache: Cache
    replace: bool  # whether --replace was given

    def refuse_losses(self, sets: Sequence[SetInfo]) -> None:
        """Stop if writing `sets` would overwrite someone else's LMDB, or remove a set unasked."""
        before = {stored.folder for stored in self.last_sets}
        after = {stored.folder for stored in sets}
        _refuse_existing(self.folder, [folder / DATA_FILE for folder in sorted(after - before)])
        staying = {_unedited(folder) for folder in after}  # edits may rename a benchmark, or name it back
        lost = sorted(folder.as_posix() for folder in before if _unedited(folder) not in staying)
        if lost and not self.replace:
            raise _needs_replace(self.folder, f"sets that this build lacks ({', '.join(lost)})")


@contextmanager
def open_destination(
    out: Path, recipe_name: str, parts: Sequence[Part], *, replace: bool
) -> Iterator[Destination]:
    """Lock `out` against other builds, and check that this one may go there."""
    _refuse_inside_inputs(out, parts)
    with _explaining_write_errors(out), publish.locked(out):
        last_sets = []
        if is_build(out):
            last = read_info(out / publish.INFO_FILE)
            last_sets = last.sets
            if not replace:
                _refuse_other_build(out, last, recipe_name, parts)
        else:
            _refuse_existing(out, [Path(manifest.FILE), Path(build_report.FILE)])
        cache = Cache(out, last_sets)
        try:
            yield Destination(out, last_sets, cache, replace)
        except DamagedPackError:
            cache.clear()
            raise


def _unedited(folder: Path) -> str:
    return folder.as_posix().removesuffix(EDITED_SUFFIX)


def _refuse_inside_inputs(out: Path, parts: Sequence[Part]) -> None:
    for part in parts:
        if not part.own and out.resolve().is_relative_to(part.root.resolve()):
            raise StcurateError(f"{out} lies in the raw data of {part.source}. Choose another --out.")
        if part.container == "lmdb" and part.root.resolve().is_relative_to((out / "lmdb").resolve()):
            raise StcurateError(f"{out} holds the input {part.root}. Choose another --out.")


@contextmanager
def _explaining_write_errors(out: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.errno in _NO_ROOM:
            remedy = "Free some space and rerun: the last build and finished work are kept."
        elif Path(os.fsdecode(error.filename or "/")).resolve().is_relative_to(out.resolve()):
            remedy = "Choose an --out that is a folder you may write to."
        else:
            raise
        raise StcurateError(f"{out}: cannot be written: {error.strerror}. {remedy}") from None


def _refuse_other_build(out: Path, last: BuildInfo, recipe_name: str, parts: Sequence[Part]) -> None:
    if last.name != recipe_name:
        raise _needs_replace(out, f"a build of the recipe '{last.name}'")
    before = {stored.source for stored in last.parts if stored.written}
    if before != {part.source for part in parts if part.written}:
        raise _needs_replace(out, f"a build of other sources ({', '.join(sorted(before))})")


def _refuse_existing(out: Path, names: Iterable[Path]) -> None:
    """No `build.json` in `out` lists these files, so none that exists is ours, whatever it holds."""
    remedy = "Move it, or choose another --out."
    for name in names:
        files.refuse_foreign(out / name, "from a build here", lambda _: False, remedy)


def _needs_replace(out: Path, what: str) -> StcurateError:
    return StcurateError(f"{out} holds {what}. Add --replace to replace it, or choose another --out.")
