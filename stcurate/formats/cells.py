"""Rows of cells from a text table or a workbook, as people and spreadsheets save them."""

import csv
import re
import warnings
import zipfile
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import Any

from stcurate.errors import AnnotationError
from stcurate.formats.lines import Origin, numbered_lines
from stcurate.limits import MAX_UNPACKED_BYTES

Cells = tuple[int, list[str]]  # a row's number and its cells

SEPARATORS = {"\t": "tab", ",": "comma", ";": "semicolon", "|": "bar"}
QUOTED = re.compile(r'"(?:[^"]|"")*+"')
# Starts a workbook's cell whose spelling is lost, such as a date. XML cannot hold this character.
NOT_TEXT = "\0"

_MAX_SHEET_ROWS = 1 << 20  # of the format
_MAX_EXACT_NUMBER = 10**15  # a spreadsheet keeps 15 digits


def heading(cell: str) -> str:
    """Reduce a column's name to lower-case letters and digits, so that `File Name` is `file_name`."""
    return re.sub(r"[\W_]", "", cell.lower())


def filled(cells: list[str]) -> int:
    """Count the cells up to the last that is not blank."""
    return next((at for at in range(len(cells), 0, -1) if cells[at - 1].strip()), 0)


def unquoted(cell: str) -> str:
    return cell[1:-1].replace('""', '"') if QUOTED.fullmatch(cell) else cell


def has_csv_quotes(lines: Iterable[str], separator: str) -> bool:
    """Tell whether a CSV writer put the quotes in these lines, or they are part of the text.

    A writer quotes whole cells: either just those that need it, or some in every row.
    """
    rows = bare_rows = needed = needless = 0
    cell = re.compile(rf'("(?:[^"]|"")*+"|[^"{separator}]*+)(?:[{separator}]|\Z)')
    remaining = iter(lines)
    for row in remaining:
        rows += 1
        if '"' not in row:
            bare_rows += 1
            continue
        if row.count('"') % 2:
            row += _rest_of_cell(remaining, separator)
        at = 0
        while at < len(row):
            found = cell.match(row, at)
            if not found:
                return False
            if found[1].startswith('"'):
                needs_quotes = not {'"', ",", "\n", separator}.isdisjoint(found[1][1:-1])
                needed += needs_quotes
                needless += not needs_quotes
            at = found.end()
    return (rows > 1 and not bare_rows) if needless else needed > 0


def _rest_of_cell(lines: Iterator[str], separator: str) -> str:
    """Return the lines up to an open quote's end, or nothing if the quote runs into another row."""
    taken = []
    for line in lines:
        if separator in line.partition('"')[0]:
            break
        taken.append(line)
        if line.count('"') % 2:
            return "\n" + "\n".join(taken)
    return ""


def text_rows(file: Path, origin: Origin, separator: str, *, quoted: bool) -> Iterator[Cells]:
    """Yield each row that is not blank, with the number of the line that it starts on."""
    if not quoted:
        yield from ((number, line.split(separator)) for number, line in numbered_lines(file, origin))
        return
    taken: list[int] = []  # the lines of the row being read

    def feed() -> Iterator[str]:
        for number, line in numbered_lines(file, origin):
            blank_lines = number - taken[-1] - 1 if taken else 0
            taken.append(number)
            yield from ["\n"] * blank_lines
            yield line.rstrip(" ") + "\n"

    try:
        for cells in csv.reader(feed(), delimiter=separator, skipinitialspace=True, strict=True):
            yield taken[0], cells
            taken.clear()
    except csv.Error as error:
        raise AnnotationError(f"{file}:{taken[0]}: not valid CSV: {error}. {origin.if_malformed}") from None


def sheets(file: Path) -> Iterator[tuple[str, list[Cells]]]:
    """Yield the title and the rows of each sheet in an Excel workbook."""
    from openpyxl import load_workbook

    try:
        with file.open("rb") as stream, warnings.catch_warnings(action="ignore"):  # of styles that it lacks
            if sum(member.file_size for member in zipfile.ZipFile(stream).infolist()) > MAX_UNPACKED_BYTES:
                raise ValueError(f"it unpacks to over {MAX_UNPACKED_BYTES:,} bytes")
            for sheet in load_workbook(stream, read_only=True).worksheets:
                sheet.reset_dimensions()  # some writers state them wrongly
                rows = enumerate(islice(sheet.iter_rows(), _MAX_SHEET_ROWS), 1)
                yield sheet.title, [(number, list(map(_cell_text, row))) for number, row in rows if row]
    except Exception as error:  # openpyxl lets many kinds through on a damaged file
        raise AnnotationError(f"{file}: not a workbook ({error}). Save it again, as .xlsx or CSV.") from None


def _cell_text(cell: Any) -> str:
    """Return what a cell shows. Only text and plain whole numbers are sure to be stored as shown."""
    if cell.value is None or cell.data_type in ("s", "inlineStr"):
        return cell.value or ""
    whole = type(cell.value) is int and cell.value < _MAX_EXACT_NUMBER
    if whole and cell.number_format in ("General", "0", "@"):
        return str(cell.value)
    return f"{NOT_TEXT}{cell.value}"


def exact_text(cell: str, place: str, column: str) -> str:
    """Return a cell that must be text, or refuse one that a spreadsheet has converted."""
    if cell.startswith(NOT_TEXT):
        raise AnnotationError(
            f"{place}: the {column} is a number, date or formula ({cell[1:80]}), so its spelling is lost. "
            "Format the column as Text, and type it again."
        )
    return cell
