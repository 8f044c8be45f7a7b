"""What a build may replace in its output folder. It never touches files that it did not write."""

import errno
import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from stcurate.errors import StcurateError
from stcurate.formats.records import Part
from stcurate.report import build_report
from stcurate.store import manifest, publish
from stcurate.store.builds import BuildInfo, SetInfo, is_build, read_info
from stcurate.store.lmdbs import DATA_FILE


def refuse_inside_inputs(out: Path, parts: Sequence[Part]) -> None:
    for part in parts:
        if not part.own and out.resolve().is_relative_to(part.root.resolve()):
            raise StcurateError(f"{out} lies in the raw data of {part.source}. Choose another --out.")
        if part.container == "lmdb" and part.root.resolve().is_relative_to((out / "lmdb").resolve()):
            raise StcurateError(f"{out} holds the input {part.root}. Choose another --out.")


@contextmanager
def claimed(out: Path) -> Iterator[None]:
    """Hold `out` against other builds, and say what to do when it cannot be written."""
    try:
        with publish.locked(out):
            yield
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            remedy = "Free some space and rerun: the last build and finished work are kept."
        elif Path(os.fsdecode(error.filename or "/")).resolve().is_relative_to(out.resolve()):
            remedy = "Choose an --out that is a folder you may write to."
        else:
            raise
        raise StcurateError(f"{out}: cannot be written: {error.strerror}. {remedy}") from None


def last_build(out: Path) -> BuildInfo | None:
    if is_build(out):
        return read_info(out / publish.INFO_FILE)
    _refuse_foreign(out, [Path(manifest.FILE), Path(build_report.FILE)])
    return None


def refuse_other_build(out: Path, last: BuildInfo, name: str, sources: set[str]) -> None:
    if last.name != name:
        raise _needs_replace(out, f"a build of the recipe '{last.name}'")
    if (before := {stored.source for stored in last.parts if stored.written}) != sources:
        raise _needs_replace(out, f"a build of other sources ({', '.join(sorted(before))})")


def refuse_losses(out: Path, last: Sequence[SetInfo], sets: Sequence[SetInfo], *, replace: bool) -> None:
    before, after = ({stored.folder for stored in group} for group in (last, sets))
    _refuse_foreign(out, [folder / DATA_FILE for folder in sorted(after - before)])
    if not replace and (lost := sorted(folder.as_posix() for folder in before - after)):
        raise _needs_replace(out, f"sets that this build lacks ({', '.join(lost)})")


def _refuse_foreign(out: Path, files: Iterable[Path]) -> None:
    for file in files:
        if (out / file).exists():
            raise StcurateError(f"{out / file} is not from a build here. Move it, or choose another --out.")


def _needs_replace(out: Path, what: str) -> StcurateError:
    return StcurateError(f"{out} holds {what}. Add --replace to replace it, or choose another --out.")
