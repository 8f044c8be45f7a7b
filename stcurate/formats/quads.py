"""The lines of ICDAR's scene labels: an outline, some fields, then a text that may hold commas."""

from collections.abc import Callable, Iterator
from pathlib import Path

from stcurate.formats.lines import MalformedError, Origin, numbers, parsed_lines
from stcurate.formats.records import Record, rectangle

Dialect = Callable[[str], Record]  # reads one line, and leaves the record's image empty


def read_outlines(file: Path | str, dialect: Dialect, origin: Origin) -> Iterator[tuple[int, Record]]:
    """Yield each line's number and record. Keys count the words, so a blank line changes no id."""
    for key, (number, record) in enumerate(parsed_lines(file, dialect, origin), 1):
        record.key = str(key)
        yield number, record


def _fields(line: str, count: int, *names: str) -> tuple[list[float], list[str]]:
    values = line.split(",", count + len(names) - 1)
    corners = numbers(values[:count], count)
    if len(values) < count + len(names):
        raise MalformedError(f"{','.join(names)} after the corners")
    return corners, values[count:]


def plain(line: str, count: int = 8) -> Record:
    """IC15: `count` coordinates and the text."""
    corners, (text,) = _fields(line, count, "text")
    return Record("", text, corners, illegible=text.strip() == "###")


def with_script(line: str) -> Record:
    """MLT: a script's name before the text."""
    corners, (_, text) = _fields(line, 8, "script", "text")
    return Record("", text, corners)


def with_flag(line: str) -> Record:
    """RCTW: a `difficult` flag, and the text in quotes."""
    corners, (flag, quoted) = _fields(line, 8, "difficult", '"text"')
    first, last = quoted.find('"'), quoted.rfind('"')  # inner quotes are not escaped
    if first == last or flag.strip() not in ("0", "1"):
        raise MalformedError('0 or 1, then "text" in quotes')
    return Record("", quoted[first + 1 : last], corners, illegible=flag.strip() == "1")


def box(line: str) -> Record:
    """IC13: `158 128 411 181 "Footpath"` in the training part; the test part puts commas between."""
    sides, _, text = line.rstrip().partition('"')
    left, top, right, bottom = numbers(sides.replace(",", " ").split(), 4)
    if not text.endswith('"'):
        raise MalformedError('"text" in quotes after the box')
    label = text[:-1].replace('\\"', '"')
    return Record("", label, rectangle(left, top, right - left, bottom - top), illegible=label == "###")
