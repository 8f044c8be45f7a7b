"""The errors that users see. Each message names the file, the line, the cause and the remedy."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches


class StcurateError(Exception):
    """Bad usage or input. The CLI prints the message without a traceback and exits 2."""


class AnnotationError(StcurateError):
    """A label file that cannot be read."""


class MissingDataError(StcurateError):
    """Data that is needed is not on disk."""


class Absent(Exception):
    """The files of a part are not on disk. The message says which, as in "no train.xml"."""


def unknown(kind: str, name: str, known: Iterable[str], where: str = "") -> StcurateError:
    """The error for a misspelt name: it suggests the nearest one, or else lists them all."""
    names = sorted(known)
    nearest = get_close_matches(name.lower(), names, n=1)
    hint = f"Did you mean '{nearest[0]}'?" if nearest else f"Choose from: {', '.join(names)}."
    return StcurateError(f"{where + ': ' if where else ''}unknown {kind} '{name}'. {hint}")


@contextmanager
def needs_extra(extra: str, job: str) -> Iterator[None]:
    """Turn a failed import of an optional package into the command that installs it."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise StcurateError(
            f"{job} needs the package '{error.name}'. Install it from stcurate's folder with: "
            f'pip install ".[{extra}]"'
        ) from error
