"""An export only ever adds files, and they appear when all of them are whole."""

import os
import shutil
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from stcurate.errors import StcurateError

_STAGING = ".stcurate-export"


class Staging(NamedTuple):
    out: Path
    folder: Path  # hidden in `out`; files are written here first

    def publish(self, names: Sequence[str]) -> None:
        """Move these files and folders to their places."""
        refuse_taken(self.out, names)
        for name in names:
            (self.out / name).parent.mkdir(parents=True, exist_ok=True)
            (self.folder / name).rename(self.out / name)


@contextmanager
def staged(out: Path) -> Iterator[Staging]:
    """Yield a stage for an export to `out`. What is not published by the end is deleted."""
    fresh, folder = not out.exists(), out / _STAGING
    try:
        folder.mkdir(parents=True)
    except FileExistsError:
        raise StcurateError(
            f"{folder}: another export is running, or was killed. Wait, or delete it."
        ) from None
    try:
        yield Staging(out, folder)
    finally:
        shutil.rmtree(folder, ignore_errors=True)
        if fresh:
            with suppress(OSError):  # it stays if anything is in it
                out.rmdir()


def refuse_taken(out: Path, names: Iterable[str]) -> None:
    for name in names:
        in_the_way = (at for at in (out / name).parents if os.path.lexists(at) and not at.is_dir())
        taken = out / name if os.path.lexists(out / name) else next(in_the_way, None)
        if taken:
            raise StcurateError(
                f"{taken} exists, and an export replaces nothing. Move it, or choose another --out."
            )
