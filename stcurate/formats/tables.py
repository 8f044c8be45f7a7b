"""The header, columns and rows of a table, whether it comes from a text file or a workbook."""

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from statistics import median_low

import msgspec

from stcurate.errors import AnnotationError
from stcurate.formats import columns
from stcurate.formats.listing import SAMPLE, Listing, Row, is_image, place
from stcurate.formats.records import Record
from stcurate.recipe import Input

Cells = tuple[int, list[str]]  # a line's number and its fields

_ANY_SUFFIX = re.compile(r'(\.\w{2,5}|"\])$')
_FILE_NAME = re.compile(r"[^#].*\.[A-Za-z]\w{1,4}")


def _image_column(cells: Sequence[str]) -> int | None:
    return next((at for at, cell in enumerate(cells) if is_image(cell.strip().removesuffix('"]'))), None)


def _filled(cells: Sequence[str]) -> int:
    return next((at for at in range(len(cells), 0, -1) if cells[at - 1].strip()), 0)


def from_cells(
    file: Path, spec: Input, table: Iterable[Cells], what: str, separator: str = "", unit: str = ""
) -> Listing | None:
    """Find the header and the columns of any table. Rows above the first sample are its title and header."""
    table = (row for row in table if any(row[1]))
    top = [row for row in islice(table, SAMPLE) if _filled(row[1])]
    if (start := _start([cells for _, cells in top], spec)) is None or start >= len(top):
        return None
    body = [cells for _, cells in top[start:] if _filled(cells) > 1 or _is_sample(cells)] or [top[start][1]]
    above = [cells for _, cells in reversed(top[:start])]
    header, where = _header(above, separator), place(file, top[start][0], unit)
    if separator == " " and len(header) > 2 and not spec.columns:
        raise AnnotationError(f"{where}: spaces part more than two columns. Name two, as in --columns 1,2.")
    image = next((at for at in map(_image_column, body) if at is not None), None)
    width = max(len(header) or _width(body), (image or 0) + 1)
    sample = [(cells + [""] * width)[:width] for cells in body]
    chosen = columns.choose(header, sample, image, spec.columns, where)
    if spec.format != "plain" and any(cell.startswith('[{"') for cell in body[0]):
        raise AnnotationError(
            f"{where}: outlines in a table. Save them as PaddleOCR does: a photo, a tab, JSON."
        )
    if chosen.label == width - 1 and separator in (",", ";", "|") and not spec.columns:
        chosen = chosen._replace(rest=True)
    padding = min(len(cells) - _filled(cells) for cells in (*above[:1], *body))  # empty columns at the right
    if spec.columns:
        width = 0
    if start:
        what += f", from {unit or 'line'} {top[start][0]}" if start > 1 or not header else ", with a header"
    layout = _Layout(file, unit, chosen, header, width, separator, padding, image is not None)
    return Listing(what, layout.rows(chain(top[start:], table)), unit=unit, labeled=chosen.label is not None)


def _start(rows: Sequence[list[str]], spec: Input) -> int | None:
    """The first row that is a sample."""
    start = next((at for at, cells in enumerate(rows) if _is_sample(cells)), None)
    if start is None:  # names without a suffix
        heads = (at + 1 for at, cells in enumerate(rows) if columns.is_header(cells))
        return next(heads, int(not spec.columns[0].isdigit()) if spec.columns else None)
    image, width = _image_column(rows[start]) or 0, len(rows[start])
    # `a.avif` is no title: it must be counted, though it cannot be read.
    while start and len(cells := rows[start - 1]) == width and _filled(cells) > 1:
        if not _FILE_NAME.fullmatch(cells[image].strip()) or columns.is_header(cells):
            break
        start -= 1
    return start


def _header(above: Sequence[list[str]], separator: str) -> list[str]:
    """The nearest row with known names, or else the nearest one if it has several cells."""
    known = next(filter(columns.is_header, above), None)
    cells = known or (above[0] if above and _filled(above[0]) > 1 and separator != " " else [])
    return cells[: _filled(cells)]


def _width(body: Sequence[list[str]]) -> int:
    """The number of columns that most rows have. A label with a separator in it makes no further one."""
    if max(map(_filled, body)) == 1:
        return min(len(body[0]), 2)
    return max(median_low(map(_filled, body)), 2)


def _is_sample(cells: Sequence[str]) -> bool:
    return _image_column(cells) is not None and not cells[0].startswith("# ")


@dataclass
class _Layout:
    file: Path
    unit: str
    chosen: columns.Columns
    header: list[str]
    width: int  # the most fields that a row may have; 0 for any number
    separator: str
    padding: int
    suffixed: bool  # the images' names have suffixes

    def rows(self, table: Iterable[Cells]) -> Iterator[Row]:
        at_image, at_label, at_split, at_set, rest = self.chosen
        needed = max(at_image, at_label or 0, at_split or 0, at_set or 0) + 1
        for number, cells in table:
            if len(cells) != needed:
                cells = self._fitted(number, cells, needed, rest)
            image = cells[at_image].strip()
            label = None if at_label is None else cells[at_label]
            split = None
            if not is_image(image) and self._is_no_sample(number, cells, image, label):
                continue
            if image[0] == "#" and image[1:2] == " ":
                continue
            if at_split is not None:
                group = None if at_set is None else cells[at_set].strip()
                split = columns.split_in(cells[at_split], group, self.file, number, self.unit)
            for name in _alternatives(image) if image[0] == "[" else (image,):
                yield number, Record(name, label), split

    def _fitted(self, number: int, cells: list[str], needed: int, rest: bool) -> list[str]:
        if len(cells) < needed:
            return cells + [""] * (needed - len(cells))
        if rest:
            end = max(len(cells) - self.padding, _filled(cells), needed)
            return [*cells[: needed - 1], self.separator.join(cells[needed - 1 : end])]
        if self.width and _filled(cells) > self.width and self.separator != " ":
            raise AnnotationError(
                f"{place(self.file, number, self.unit)}: {_filled(cells)} fields where the other rows have "
                f"{self.width}. Mend the row, or name the image's and the label's, as in --columns 1,2."
            )
        return cells

    def _is_no_sample(self, number: int, cells: list[str], image: str, label: str | None) -> bool:
        """Pass over empty rows, comments and a header that is repeated, as in files that were joined."""
        filled = cells[: _filled(cells)]
        if not filled or filled[0].startswith("#") or filled == self.header or columns.is_header(filled):
            return True
        if (
            not image
            or (label == "" and " " in image)
            or not (_ANY_SUFFIX.search(image) or (label and not self.suffixed))
        ):
            raise AnnotationError(
                f"{place(self.file, number, self.unit)}: expected an image and a label as in the rows above, "
                f"but found {(self.separator or ' ').join(filled)[:80]!r}. Mend or delete it."
                + " If labels in quotes run over several lines, add --format quoted."
                * ('"' in filled[0])
            )
        return False


def _alternatives(image: str) -> list[str]:
    with suppress(msgspec.DecodeError):
        return msgspec.json.decode(image, type=list[str]) or [image]
    return [image]
