"""Layouts with a file for each image and a list of labels: PaddleOCR, a TSV, and a workbook."""

import json
import os
import re
from collections.abc import Iterator
from itertools import chain, count, islice

from stcurate.exporting.job import Job, Member
from stcurate.exporting.trees import settings_of

_PER_FOLDER = 10_000
_SHEET_ROWS = 1_000_000  # Excel holds 1,048,576
_HEADER = ("image", "label", "split", "set")
_SIGNATURES = {
    b"\xff\xd8": ".jpg",
    b"\x89P": ".png",
    b"BM": ".bmp",
    b"GI": ".gif",
    b"RI": ".webp",
    b"II": ".tif",
    b"MM": ".tif",
}
_NOT_IN_A_LINE = re.compile(r"[\t\n\r]")
# XML has no control characters and rewrites a carriage return; Excel reads `_x0041_` as an escape.
_NOT_IN_A_CELL = re.compile(r"[\x00-\x08\x0b-\x1f\ufffe\uffff]|_x[0-9A-Fa-f]{4}_")


def plain_path(split: str, name: str) -> str:
    return f"{split}/{name}"


def file_name(index: int, image: bytes) -> str:
    return f"{index:09}{_SIGNATURES.get(image[:2], '.ppm')}"


def _images(job: Job, member: Member, unfit: re.Pattern[str]) -> Iterator[tuple[str, str]]:
    """Write the image of each sample whose label the list can hold, and yield its path and label."""
    nested, made, staging = member.set.samples > _PER_FOLDER, "", os.fspath(job.staging)
    (job.staging / member.set.path).mkdir(parents=True)
    for index, image, label in member.samples(job.advance):
        if label and (bad := unfit.search(label)):
            job.skip(member, index, label, f"this layout cannot hold {bad[0]!r} in a label")
            continue
        folder = f"{member.set.path}/{(index - 1) // _PER_FOLDER:04}" if nested else member.set.path
        if folder != made:
            os.makedirs(f"{staging}/{(made := folder)}", exist_ok=True)
        with open(f"{staging}/{(path := f'{folder}/{file_name(index, image)}')}", "wb") as file:
            file.write(image)
        yield path, label or ""


def _rows(job: Job, unfit: re.Pattern[str]) -> Iterator[tuple[str, ...]]:
    for member in job.members:
        name = member.set.path.partition("/")[2]
        yield from ((*row, member.set.split, name) for row in _images(job, member, unfit))


def write_paddleocr(job: Job) -> None:
    lists = {m.set.path: f"rec_gt_{m.set.path.replace('/', '_')}.txt" for m in job.members}
    for member in job.of("train", "val", "test"):
        with job.file(lists[member.set.path]).open("w", encoding="utf-8", newline="\n") as file:
            file.writelines(f"{path}\t{label}\n" for path, label in _images(job, member, _NOT_IN_A_LINE))
    for member in job.of("unlabeled"):  # PaddleOCR has no use for them
        job.link(member)
    job.write_characters(space=False)
    folder = json.dumps(str(job.out), ensure_ascii=False)
    job.result.usage += settings_of(job, "label_file_list", lists)
    job.result.usage += [f"{mode}.dataset.data_dir: {folder}" for mode in ("Train", "Eval")]


def write_folder(job: Job) -> None:
    with job.file("labels.tsv").open("w", encoding="utf-8", newline="\n") as file:
        file.writelines("\t".join(row) + "\n" for row in chain([_HEADER], _rows(job, _NOT_IN_A_LINE)))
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
