"""A list of image and label in an Excel workbook."""

import warnings
import zipfile
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

from stcurate.errors import AnnotationError
from stcurate.formats.listing import Listing, Row
from stcurate.formats.tables import Cells, from_cells
from stcurate.limits import MAX_UNPACKED_BYTES
from stcurate.recipe import Input

_MAX_ROWS = 1 << 20  # of the format
_NOT_TEXT = "\0"  # marks a cell that matters only if it turns out to be a label; XML cannot hold it


def read_workbook(file: Path, spec: Input) -> Listing | None:
    sheets = {title: from_cells(file, spec, rows, "a workbook", unit="row") for title, rows in _sheets(file)}
    listings = {title: listing for title, listing in sheets.items() if listing}
    if len(listings) > 1:
        raise AnnotationError(
            f"{file}: the sheets {', '.join(listings)} all list images. Save each as a file of its own, "
            "or join them, with a column 'split'."
        )
    return next((found._replace(rows=_checked(file, found)) for found in listings.values()), None)


def _sheets(file: Path) -> Iterator[tuple[str, list[Cells]]]:
    from openpyxl import load_workbook

    try:
        with file.open("rb") as stream, warnings.catch_warnings(action="ignore"):  # of styles that it lacks
            if sum(member.file_size for member in zipfile.ZipFile(stream).infolist()) > MAX_UNPACKED_BYTES:
                raise ValueError(f"it unpacks to over {MAX_UNPACKED_BYTES:,} bytes")
            for sheet in load_workbook(stream, read_only=True).worksheets:
                sheet.reset_dimensions()  # some writers state them wrongly
                rows = enumerate(islice(sheet.iter_rows(), _MAX_ROWS), 1)
                yield sheet.title, [(number, list(map(_text, row))) for number, row in rows if row]
    except Exception as error:  # openpyxl lets many kinds through on a damaged file
        raise AnnotationError(f"{file}: not a workbook ({error}). Save it again, as .xlsx or CSV.") from None


def _text(cell: Any) -> str:
    """Only text and plain whole numbers are what a cell shows."""
    if cell.value is None or cell.data_type in ("s", "inlineStr"):
        return cell.value or ""
    whole = type(cell.value) is int and cell.value < 10**15 and cell.number_format in ("General", "0", "@")
    return str(cell.value) if whole else f"{_NOT_TEXT}{cell.value}"


def _checked(file: Path, listing: Listing) -> Iterator[Row]:
    for number, record, split in listing.rows:
        if record.label and record.label[0] == _NOT_TEXT:
            raise AnnotationError(
                f"{file}: row {number}: the label is a number, date or formula ({record.label[1:80]}), so "
                "its spelling is lost. Format the column as Text, and type it again."
            )
        yield number, record, split
