"""Image files with one table of their labels: a TSV for programs, or a workbook for people."""

import re
from collections.abc import Iterator
from itertools import chain, count, islice

from stcurate.exporting.image_files import NOT_IN_A_LINE, write_images
from stcurate.exporting.job import Job

_SHEET_ROWS = 1_000_000  # Excel holds 1,048,576
_HEADER = ("image", "label", "split", "set")
# XML has no control characters and rewrites a carriage return; Excel reads `_x0041_` as an escape.
_NOT_IN_A_CELL = re.compile(r"[\x00-\x08\x0b-\x1f\ufffe\uffff]|_x[0-9A-Fa-f]{4}_")


def _rows(job: Job, unfit: re.Pattern[str]) -> Iterator[tuple[str, ...]]:
    for member in job.members:
        name = member.set.path.partition("/")[2]
        yield from ((*row, member.set.split, name) for row in write_images(job, member, unfit))


def write_folder(job: Job) -> None:
    with job.file("labels.tsv").open("w", encoding="utf-8", newline="\n") as file:
        file.writelines("\t".join(row) + "\n" for row in chain([_HEADER], _rows(job, NOT_IN_A_LINE)))
    job.result.usage += [
        "labels.tsv is for programs: split each line at its tabs. Quotes are part of the labels.",
        "For a spreadsheet use --layout spreadsheet, in which =1+1 and 007 stay text.",
    ]


def write_spreadsheet(job: Job) -> None:
    from openpyxl import Workbook
    from openpyxl.cell import WriteOnlyCell

    rows = _rows(job, _NOT_IN_A_CELL)
    for number in count(1):
        if (first := next(rows, None)) is None:
            break
        book = Workbook(write_only=True)
        sheet = book.create_sheet("labels")
        sheet.freeze_panes = "A2"
        sheet.column_dimensions["A"].width = sheet.column_dimensions["B"].width = 40
        for row in chain([_HEADER, first], islice(rows, _SHEET_ROWS - 1)):
            cells = [WriteOnlyCell(sheet, value) for value in row]
            for cell in cells:
                cell.data_type = "s"  # openpyxl would make a formula of =1+1, and an error of #N/A
            cells[1].number_format = "@"  # so that a label stays text when it is edited
            sheet.append(cells)
        book.save(job.file("labels.xlsx" if number == 1 else f"labels-{number}.xlsx"))
    job.result.usage.append("Correct labels in labels.xlsx, then build again with --from this folder.")
