"""Lines and numbers from label files, with errors that name the place."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from stcurate.errors import AnnotationError
from stcurate.limits import MAX_LINE_CHARS


def numbered_lines(
    path: Path | str,
    encoding: str = "utf-8",
    remedy: str = "Download it again, or save it as UTF-8.",
    *,
    errors: str = "surrogateescape",
) -> Iterator[tuple[int, str]]:
    """Each line that is not blank, with its number, and without a BOM or line end.

    Bytes that cannot be decoded are an error, unless `errors` is "replace".
    """
    number = 0
    try:
        with open(path, encoding=encoding, errors=errors) as file:
            while line := file.readline(MAX_LINE_CHARS):
                number += 1
                if len(line) == MAX_LINE_CHARS:
                    raise AnnotationError(
                        f"{path}:{number}: a line of over {MAX_LINE_CHARS:,} characters. Is it a label file?"
                    )
                if not line.isascii():
                    line.encode()  # fails on the bytes that could not be decoded
                    line = line.removeprefix("\ufeff")
                if line and not line.isspace():
                    yield number, line.removesuffix("\n")
    except UnicodeError:
        raise AnnotationError(f"{path}:{max(number, 1)}: not valid {encoding}. {remedy}") from None


def numbers(fields: Sequence[str], count: int, place: str, remedy: str) -> list[float]:
    try:
        if len(fields) == count:
            return [float(field) for field in fields]
    except ValueError:
        pass
    raise AnnotationError(f"{place}: expected {count} numbers, found {','.join(fields)[:80]!r}. {remedy}")
