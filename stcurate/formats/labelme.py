"""LabelMe and X-AnyLabeling: a JSON file for each photo."""

from collections.abc import Sequence
from math import dist

import msgspec

from stcurate.errors import AnnotationError
from stcurate.formats.label_file import LabelFile
from stcurate.formats.listing import ICDAR_MARK, Sidecar, SidecarFormat, Sidecars, Traits
from stcurate.formats.records import Record, rectangle
from stcurate.formats.shapes import Points, between, flat, photo_size
from stcurate.formats.text_fields import choose_text_field, is_class_name


class _Shape(msgspec.Struct):
    label: str
    points: Points
    shape_type: str | None = None
    description: str | None = None
    text: str | None = None  # AnyLabeling has this in place of `description`
    difficult: bool = False

    def __post_init__(self) -> None:
        self.description = self.description or self.text


def _read(files: Sequence[LabelFile]) -> Sidecars:
    sidecars, shapes, records = [], [], []
    for file in files:
        size = photo_size(file.member("imageWidth", object), file.member("imageHeight", object))
        own: list[_Shape] = file.member("shapes", list[_Shape])
        numbered = [
            (key, Record("", shape.label, _polygon(shape), str(key), shape.difficult, photo_size=size))
            for key, shape in enumerate(own, 1)
        ]
        embeds = len(file.keys.get("imageData", b"")) > len("null")
        sidecars.append(Sidecar(file.path, numbered, file.member("imagePath", str), embeds))
        shapes += own
        records += [record for _, record in numbered]
        file.release()
    what = "LabelMe"
    field = _text_field(files[0], shapes)
    if field == "description":
        what += ", with the text in 'description'"
        for record, shape in zip(records, shapes, strict=True):
            record.label = shape.description or ""
    return Sidecars(Traits(what, ICDAR_MARK, "difficult", may_be_classes=field == "label"), sidecars)


def _text_field(file: LabelFile, shapes: Sequence[_Shape]) -> str:
    """LabelMe has the text in `label`. X-AnyLabeling has a class there, and the text in `description`."""
    if file.spec.text_field:
        return choose_text_field(["description"], file.spec.text_field, file.path, "LabelMe", "label")
    described = [shape for shape in shapes if (shape.description or "").strip()]
    if not described:
        return "label"
    labels, descriptions = {shape.label for shape in described}, {shape.description for shape in described}
    if len(descriptions) < len(labels) and not any(map(is_class_name, labels)):
        return "label"  # the same remark on different words
    are_classes = any(map(is_class_name, labels)) or len(labels) < len(descriptions)
    # A remark on the word `sign` does not make classes of all the other words.
    others = [shape.label for shape in shapes if shape.label not in labels and not is_class_name(shape.label)]
    if labels == {shape.label for shape in shapes} or (are_classes and 2 * len(set(others)) <= len(shapes)):
        return "description"
    if all(shape.description == shape.label for shape in described):
        return "label"
    first = described[0]
    raise AnnotationError(
        f"{file.path.parent}: LabelMe shapes with both a label and a description, "
        f"such as {first.label[:40]!r} and "
        f"{str(first.description)[:40]!r}. Say which is the text: --text-field label or --text-field "
        "description."
    )


def _polygon(shape: _Shape) -> list[float]:
    if len(shape.points) == 2 and shape.shape_type in ("rectangle", "mask"):  # dragged in any direction
        (left, right), (top, bottom) = map(sorted, zip(*shape.points, strict=True))
        return between(left, top, right, bottom)
    if len(shape.points) == 2 and shape.shape_type == "circle":
        (x, y), radius = shape.points[0], dist(*shape.points)
        return rectangle(x - radius, y - radius, 2 * radius, 2 * radius)
    return flat(shape.points)


FORMAT = SidecarFormat("labelme", "json", lambda file: {"shapes", "imagePath"} <= file.keys.keys(), _read)
