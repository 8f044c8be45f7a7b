"""One label file for each image: ICDAR's `gt_*.txt`, or a text file beside a crop."""

import re
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import chain, islice, takewhile
from pathlib import Path
from typing import NamedTuple

from stcurate.errors import AnnotationError
from stcurate.formats import quads
from stcurate.formats.lines import MalformedError
from stcurate.formats.listing import ICDAR_MARK, lines, origin
from stcurate.formats.records import Record
from stcurate.formats.separated import QUOTED, unquoted
from stcurate.recipe import Input
from stcurate.store.splits import (
    path_text,
)

_NUMBER = r"\s*+-?(?:0|[1-9]\d*+)(?:\.\d*+)?\s*+"
_QUAD = re.compile(rf"(?:{_NUMBER},){{7}}{_NUMBER}(,|$)")
_BOX = re.compile(r'\s*+(?:-?\d++[, ]++){4}".*"\s*')
_ONLY_NUMBERS = re.compile(r"-?[\d.]++(?:[\s,;|]++-?[\d.]++){3,}")  # YOLO's boxes, for one
_SCRIPT = re.compile(r"(Arabic|Latin|Chinese|Japanese|Korean|Bangla|Hindi|Symbols|Mixed|None|null),.*")
_FLAGGED = re.compile(r'[01],".*"\s*')
_SAMPLE = 50  # files that tell the dialect of a folder


class Sidecar(NamedTuple):
    file: Path
    records: list[tuple[int, Record]]  # with their lines; their image is not yet set
    written: str = ""  # the image that the file names, if it does
    embeds: bool = False


class Sidecars(NamedTuple):
    what: str
    files: Iterator[Sidecar]
    dont_care: str = ""


def image_stem(file: Path) -> str:
    """`img_1` for `gt_img_1.txt`, `img_1.gt.txt` and `img_1.txt`."""
    return re.sub(r"(?i)^gt_|[._]gt$", "", path_text(file.stem))


def is_outlines(line: str) -> bool:
    return bool(_QUAD.match(line) or _BOX.fullmatch(line))


def read_texts(files: Sequence[Path], spec: Input) -> Sidecars | None:
    """The text files of one folder, which are named after images. None if they hold something else."""
    samples = [[line for _, line in islice(lines(file, spec), 50)] for file in files[:_SAMPLE]]
    sample = list(chain.from_iterable(samples))
    if not sample:
        return None
    if any(map(is_outlines, sample)):
        padded = [line for line in sample if _rest(line).strip(",") and line.endswith(",")]
        if 2 * len(padded) >= len(sample) > 1 and spec.format != "plain":
            file = next(file for file, found in zip(files, samples, strict=False) if padded[0] in found)
            raise AnnotationError(
                f"{file}: most lines end in a comma, as a spreadsheet leaves them: "
                f"{padded[0][:80]!r}. Remove those, or add --format plain to keep them in the labels."
            )
        what, dialect = _dialect([line for line in sample if _QUAD.match(line)], spec)
        parse = partial(_outline, dialect)
        advice = origin(spec)._replace(if_malformed="A line is x1,y1,x2,y2,x3,y3,x4,y4,label.")
        read = (Sidecar(file, list(quads.read_outlines(file, parse, advice))) for file in files)
        return Sidecars(f"ICDAR outlines{what}", read, ICDAR_MARK)
    numeric = sum(bool(_ONLY_NUMBERS.match(line.strip())) for line in sample)
    if 2 * numeric > len(sample) or 2 * sum(len(found) > 1 for found in samples) > len(samples):
        return None
    return Sidecars("a text file for each crop", (Sidecar(file, [_text(file, spec)]) for file in files))


def _text(file: Path, spec: Input) -> tuple[int, Record]:
    found = list(islice(lines(file, spec), 2))
    if len(found) > 1:
        raise AnnotationError(f"{file}:{found[1][0]}: a second line, where one label is expected. Join them.")
    number, label = found[0] if found else (1, "")
    return number, Record("", label)


def _dialect(sample: Sequence[str], spec: Input) -> tuple[str, quads.Dialect]:
    rests = list(map(_rest, sample))
    for what, field, dialect in (
        (", with scripts as in MLT", _SCRIPT, quads.with_script),
        (", with flags as in RCTW", _FLAGGED, quads.with_flag),
    ):
        if rests and all(map(field.fullmatch, rests)):
            return what, partial(_with_field, field, dialect)
    long = sum(_coordinates(line) >= 12 for line in sample)
    if long and 10 * long >= len(sample):
        return ", as polygons", _with_more_corners
    if spec.format == "quoted" or (spec.format != "plain" and _are_quoted(rests)):
        return ", with quotes as in CSV", _with_quotes
    return "", quads.plain


def _outline(dialect: quads.Dialect, line: str) -> Record:
    if not _QUAD.match(line) and _BOX.fullmatch(line):
        return quads.box(line)
    return dialect(f"{line}," if line.count(",") == 7 else line)  # corners alone have an empty label


def _rest(line: str) -> str:
    return "".join(line.split(",", 8)[8:])


def _with_field(field: re.Pattern[str], dialect: quads.Dialect, line: str) -> Record:
    if _QUAD.match(line) and not field.fullmatch(_rest(line)):
        raise MalformedError("the field that other lines have before the label")
    return dialect(line)


def _coordinates(line: str) -> int:
    """How many fields are coordinates, if they come in pairs and leave one for the label."""
    return len(list(takewhile(re.compile(_NUMBER).fullmatch, line.split(",")[:-1]))) // 2 * 2


def _with_more_corners(line: str) -> Record:
    record = quads.plain(line, max(_coordinates(line), 8))
    record.label = (record.label or "").removeprefix("####")  # as CTW1500 writes them
    return record


def _are_quoted(labels: Sequence[str]) -> bool:
    """Whether a CSV writer has quoted all of them, or just those that need it."""
    marked = [label for label in labels if '"' in label or "," in label]
    if not marked or not all(map(QUOTED.fullmatch, marked)):
        return False
    return len(marked) == len(labels) > 1 or all(re.search('[",]', label[1:-1]) for label in marked)


def _with_quotes(line: str) -> Record:
    record = quads.plain(line)
    record.label = unquoted(record.label or "")
    return record
