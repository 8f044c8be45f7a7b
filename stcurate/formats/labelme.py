"""LabelMe and X-AnyLabeling: a JSON file for each photo."""

import re
from itertools import chain
from math import dist
from pathlib import Path
from typing import Any

import msgspec

from stcurate.formats.json_file import decoded
from stcurate.formats.listing import OWN
from stcurate.formats.records import Record, rectangle
from stcurate.formats.sidecars import Sidecar
from stcurate.formats.structured import Points

_CLASS = re.compile(r"text|word|(text_?)?line|ocr", re.IGNORECASE)


class _Shape(msgspec.Struct):
    label: str
    points: Points
    shape_type: str | None = None
    description: str | None = None
    difficult: bool = False


def read_labelme(file: Path, document: dict[str, msgspec.Raw]) -> Sidecar:
    def field(key: str, kind: Any) -> Any:
        return decoded(document[key], kind, f"{file}: {key}", OWN) if key in document else None

    width, height = field("imageWidth", int | None), field("imageHeight", int | None)
    size = (width, height) if width and height else None
    shapes: list[_Shape] = field("shapes", list[_Shape])
    # X-AnyLabeling keeps a class in `label`, and the words in `description`.
    classes = {shape.label for shape in shapes if shape.description and _CLASS.fullmatch(shape.label)}
    records = []
    for key, shape in enumerate(shapes, 1):
        label = (shape.description or "") if shape.label in classes else shape.label
        records.append((key, Record("", label, _polygon(shape), str(key), shape.difficult, photo_size=size)))
    embeds = "imageData" in document and len(document["imageData"]) > len("null")
    return Sidecar(file, records, field("imagePath", str), embeds)


def _polygon(shape: _Shape) -> list[float]:
    if len(shape.points) == 2 and shape.shape_type in ("rectangle", "mask"):  # dragged in any direction
        (left, right), (top, bottom) = map(sorted, zip(*shape.points, strict=True))
        return rectangle(left, top, right - left, bottom - top)
    if len(shape.points) == 2 and shape.shape_type == "circle":
        (x, y), radius = shape.points[0], dist(*shape.points)
        return rectangle(x - radius, y - radius, 2 * radius, 2 * radius)
    return [*chain.from_iterable(shape.points)]
