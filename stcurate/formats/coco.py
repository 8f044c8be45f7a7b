"""COCO JSON whose annotations hold text, also with the `imgs` and `anns` of COCO-Text and TextOCR."""

from collections.abc import Iterator
from typing import Any

import msgspec

from stcurate.errors import AnnotationError
from stcurate.formats.json_file import decoded
from stcurate.formats.json_rows import label_text
from stcurate.formats.label_file import LabelFile
from stcurate.formats.listing import OWN, ListFormat, Listing, Row, Traits, place
from stcurate.formats.records import Record, rectangle
from stcurate.formats.shapes import degrees, photo_size, turned
from stcurate.formats.text_fields import choose_text_field

_CATEGORY = "category"


class _Image(msgspec.Struct):
    id: int | str
    file_name: str
    width: float | None = None
    height: float | None = None


class _Category(msgspec.Struct):
    id: int | str
    name: str


class _Annotation(msgspec.Struct):
    image_id: int | str
    category_id: int | str | None = None
    bbox: list[float] | None = None
    segmentation: list[list[float] | float] | dict[str, Any] | None = None  # outlines, or a mask
    points: list[float] | None = None  # TextOCR's outline
    mask: list[float] | None = None  # COCO-Text's outline
    attributes: dict[str, Any] | None = None  # as CVAT writes them
    iscrowd: bool = False
    ignore: bool = False
    legibility: str = ""


def _fits(file: LabelFile) -> bool:
    return {"images", "annotations"} <= file.keys.keys() or {"imgs", "anns"} <= file.keys.keys()


def _members(file: LabelFile, array: str, by_id: str, kind: Any) -> list[Any]:
    if array in file.keys:
        return list(file.member(array, list[kind]))
    return list((file.member(by_id, dict[str, kind]) or {}).values())


def _fields(raw: msgspec.Raw, where: str) -> dict[str, Any]:
    """Return an annotation's own members and its attributes, any of which may be the text."""
    members = decoded(raw, dict[str, msgspec.Raw], where, OWN)
    names = members.keys() - _Annotation.__struct_fields__ - {"id", "area"}
    fields = {name: decoded(value, object, where, OWN) for name, value in members.items() if name in names}
    attributes = decoded(members["attributes"], object, where, OWN) if "attributes" in members else None
    return fields | attributes if isinstance(attributes, dict) else fields


def _read(file: LabelFile) -> Listing:
    annotations = _members(file, "annotations", "anns", msgspec.Raw)
    names: dict[str, None] = {}
    for number, raw in enumerate(annotations, 1):
        fields = _fields(raw, place(file.path, number, "annotation"))
        names |= dict.fromkeys(name for name, value in fields.items() if type(value) in (str, int))
    field = choose_text_field(list(names), file.spec.text_field, file.path, "COCO JSON", _CATEGORY)
    dont_care = r"^(?:###|\.)$" if "anns" in file.keys else "^###$"
    traits = Traits(f"COCO JSON, with the text in '{field}'", dont_care, "iscrowd, ignore or illegible")
    return Listing(traits, _rows(file, annotations, field), "annotation")


def _rows(file: LabelFile, annotations: list[msgspec.Raw], field: str) -> Iterator[Row]:
    images: dict[str, _Image] = {}
    for image in _members(file, "images", "imgs", _Image):
        if images.setdefault(str(image.id), image).file_name != image.file_name:
            raise AnnotationError(f"{file.path}: two images have the id {image.id}. {OWN.if_malformed}")
    categories = {}
    if field == _CATEGORY:
        categories = {str(one.id): one.name for one in _members(file, "categories", "cats", _Category)}
    for number, raw in enumerate(annotations, 1):
        where = place(file.path, number, "annotation")
        annotation = decoded(raw, _Annotation, where, OWN)
        if str(annotation.image_id) not in images:
            raise AnnotationError(f"{where}: no image has the id {annotation.image_id}. {OWN.if_malformed}")
        image = images[str(annotation.image_id)]
        text = categories.get(str(annotation.category_id)) if categories else _fields(raw, where).get(field)
        record = Record(image.file_name, label_text(text, where), _polygon(annotation))
        record.illegible = annotation.iscrowd or annotation.ignore or annotation.legibility == "illegible"
        record.photo_size = photo_size(image.width, image.height)
        yield number, record, None


def _polygon(annotation: _Annotation) -> list[float]:
    """Return the annotation's outline if it has exactly one, and otherwise its box."""
    parts = annotation.segmentation if isinstance(annotation.segmentation, list) else []
    outline = (
        parts[0] if len(parts) == 1 and isinstance(parts[0], list) else annotation.points or annotation.mask
    )
    if outline and len(outline) >= 6:
        return outline
    if not annotation.bbox or len(annotation.bbox) != 4:
        return []
    rotation = (annotation.attributes or {}).get("rotation")
    return turned(rectangle(*annotation.bbox), degrees(rotation))


FORMAT = ListFormat("coco", "json", _fits, _read)
