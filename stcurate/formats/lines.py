"""Lines and numbers from label files, with errors that name the place."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple, TypeVar

from stcurate.errors import AnnotationError
from stcurate.limits import MAX_LINE_CHARS

T = TypeVar("T")


class Origin(NamedTuple):
    """How a label file is decoded, and what to advise when it is wrong. By default it was downloaded."""

    if_malformed: str = "Download it again."
    if_undecodable: str = "Download it again, or save it as UTF-8."
    encoding: str = "utf-8"

    def undecodable(self, path: Path | str, line: int) -> AnnotationError:
        return AnnotationError(f"{path}:{line}: not valid {self.encoding}. {self.if_undecodable}")


DOWNLOAD = Origin()


class MalformedError(Exception):
    """Raised by a parser of one line, with what it expected. Its caller knows the place."""

    def at(self, place: str, found: str, origin: Origin) -> AnnotationError:
        return AnnotationError(f"{place}: expected {self}, but found {found[:80]!r}. {origin.if_malformed}")


def numbered_lines(
    path: Path | str, origin: Origin = DOWNLOAD, *, errors: str = "surrogateescape"
) -> Iterator[tuple[int, str]]:
    """Each line that is not blank, with its number, and without a BOM or line end.

    Bytes that cannot be decoded are an error, unless `errors` is "replace".
    """
    number = 0
    try:
        with open(path, encoding=origin.encoding, errors=errors) as file:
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
        raise origin.undecodable(path, max(number, 1)) from None


def parsed_lines(
    path: Path | str, parse: Callable[[str], T], origin: Origin = DOWNLOAD
) -> Iterator[tuple[int, T]]:
    for number, line in numbered_lines(path, origin):
        try:
            yield number, parse(line)
        except MalformedError as error:
            raise error.at(f"{path}:{number}", line, origin) from None


def numbers(fields: Sequence[str], count: int) -> list[float]:
    try:
        if len(fields) == count:
            return [float(field) for field in fields]
    except ValueError:
        pass
    raise MalformedError(f"{count} numbers")
