"""One label file for each image: ICDAR's `gt_*.txt`, LabelMe's JSON, and a text file beside a crop."""

import re
from collections.abc import Iterator, Sequence
from itertools import chain, islice, takewhile
from math import dist
from pathlib import Path
from typing import NamedTuple

import msgspec

from stcurate.adapters.base import Record, rectangle
from stcurate.adapters.own import names
from stcurate.adapters.own.found import ICDAR_MARK, lines
from stcurate.adapters.own.structured import Document, Points, decoded
from stcurate.adapters.text import numbers
from stcurate.errors import AnnotationError
from stcurate.recipe import Input

_NUMBER = r"\s*+-?(?:0|[1-9]\d*+)(?:\.\d*+)?\s*+"
_QUAD = re.compile(rf"(?:{_NUMBER},){{7}}{_NUMBER}(,|$)")
_BOX = re.compile(r'\s*+(-?\d+)[, ]+(-?\d+)[, ]+(-?\d+)[, ]+(-?\d+)[, ]+"(.*)"\s*')
_ONLY_NUMBERS = re.compile(r"-?[\d.]++(?:[\s,]++-?[\d.]++){3,}")  # YOLO's boxes, for one
_SCRIPT = re.compile(r"(Arabic|Latin|Chinese|Japanese|Korean|Bangla|Hindi|Symbols|Mixed|None|null),(.*)")
_FLAGGED = re.compile(r'([01]),"(.*)"\s*')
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
    return re.sub(r"(?i)^gt_|[._]gt$", "", names.text(file.stem))


def is_outlines(line: str) -> bool:
    return bool(_QUAD.match(line) or _BOX.fullmatch(line))


def read_texts(files: Sequence[Path], spec: Input) -> Sidecars | None:
    """The text files of one folder, which are named after images. None if they hold something else."""
    samples = [[line for _, line in islice(lines(file, spec), 50)] for file in files[:_SAMPLE]]
    sample = list(chain.from_iterable(samples))
    if not sample:
        return None
    if any(map(is_outlines, sample)):
        dialect = _dialect([line for line in sample if _QUAD.match(line)])
        read = (Sidecar(file, list(_outlines(file, spec, dialect))) for file in files)
        return Sidecars(f"ICDAR outlines{dialect}", read, ICDAR_MARK)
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


_WITH_SCRIPT, _WITH_FLAG, _POLYGONS = ", with scripts as in MLT", ", with flags as in RCTW", ", as polygons"


def _leading_numbers(fields: Sequence[str]) -> int:
    """How many fields are coordinates, if they come in pairs and leave one for the label."""
    return len(list(takewhile(re.compile(_NUMBER).fullmatch, fields[:-1]))) // 2 * 2


def _dialect(quads: Sequence[str]) -> str:
    rests = [",".join(line.split(",")[8:]) for line in quads]
    if rests and all(map(_SCRIPT.fullmatch, rests)):
        return _WITH_SCRIPT
    if rests and all(map(_FLAGGED.fullmatch, rests)):
        return _WITH_FLAG
    long = sum(_leading_numbers(line.split(",")) >= 12 for line in quads)
    return _POLYGONS if long and 10 * long >= len(quads) else ""


def _outlines(file: Path, spec: Input, dialect: str) -> Iterator[tuple[int, Record]]:
    remedy = "A line is x1,y1,x2,y2,x3,y3,x4,y4,label."
    for key, (number, line) in enumerate(lines(file, spec), 1):
        if not _QUAD.match(line) and (
            box := _BOX.fullmatch(line)
        ):  # IC13's left, top, right, bottom, "label"
            left, top, right, bottom = map(float, box.groups()[:4])
            polygon = rectangle(left, top, right - left, bottom - top)
            yield number, Record("", box[5].replace('\\"', '"'), polygon, str(key))
            continue
        fields = line.split(",")
        count = max(_leading_numbers(fields), 8) if dialect == _POLYGONS else 8
        record = Record("", "", numbers(fields[:count], count, f"{file}:{number}", remedy), str(key))
        record.label = ",".join(fields[count:])
        if dialect == _POLYGONS and record.label != "###":
            record.label = record.label.removeprefix("####")  # as CTW1500 writes them
        elif dialect in (_WITH_SCRIPT, _WITH_FLAG):
            if not (rest := (_SCRIPT if dialect == _WITH_SCRIPT else _FLAGGED).fullmatch(record.label)):
                raise AnnotationError(
                    f"{file}:{number}: lacks the field that other lines have before the label."
                )
            record.label, record.illegible = rest[2], rest[1] == "1"
        yield number, record


class _Shape(msgspec.Struct):
    label: str
    points: Points
    shape_type: str | None = None
    description: str | None = None
    difficult: bool = False


def is_labelme(document: Document) -> bool:
    return isinstance(document, dict) and "shapes" in document and "imagePath" in document


def read_labelme(file: Path, document: Document) -> Sidecar:
    assert isinstance(document, dict)
    width, height = (
        decoded(document[side], int | None, f"{file}: {side}") if side in document else None  # type: ignore[arg-type]
        for side in ("imageWidth", "imageHeight")
    )
    records = []
    for key, shape in enumerate(decoded(document["shapes"], list[_Shape], f"{file}: shapes"), 1):
        # X-AnyLabeling keeps the class in `label` and the words in `description`.
        label = shape.description if shape.label == "text" and shape.description else shape.label
        size = (width, height) if width and height else None
        records.append((key, Record("", label, _polygon(shape), str(key), shape.difficult, photo_size=size)))
    embeds = "imageData" in document and len(document["imageData"]) > len("null")
    return Sidecar(file, records, decoded(document["imagePath"], str, f"{file}: imagePath"), embeds)


def _polygon(shape: _Shape) -> list[float]:
    if len(shape.points) == 2 and shape.shape_type in ("rectangle", "mask"):  # dragged in any direction
        (left, right), (top, bottom) = map(sorted, zip(*shape.points, strict=True))
        return rectangle(left, top, right - left, bottom - top)
    if len(shape.points) == 2 and shape.shape_type == "circle":
        (x, y), radius = shape.points[0], dist(*shape.points)
        return rectangle(x - radius, y - radius, 2 * radius, 2 * radius)
    return [*chain.from_iterable(shape.points)]
