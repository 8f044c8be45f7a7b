"""Label Studio's JSON and JSON-MIN exports: text for whole images, or for rectangles and polygons in them."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple
from urllib.parse import unquote

import msgspec

from stcurate.errors import AnnotationError
from stcurate.formats.json_file import entry
from stcurate.formats.label_file import LabelFile
from stcurate.formats.listing import (
    ICDAR_MARK,
    OWN,
    ListFormat,
    Listing,
    Row,
    Traits,
    is_image,
    no_text,
    place,
)
from stcurate.formats.records import Record, rectangle
from stcurate.formats.shapes import Points, flat, photo_size, turned
from stcurate.formats.text_fields import choose_text_field

_WHAT = "Label Studio"
_TASK_KEYS = {
    "id",
    "annotator",
    "annotation_id",
    "created_at",
    "updated_at",
    "lead_time",
    "agreement",
}  # of JSON-MIN


class _Value(msgspec.Struct):
    """A shape, in percent of the image's size, or a text, or both."""

    x: float | None = None
    y: float = 0
    width: float | None = None
    height: float = 0
    rotation: float = 0
    points: Points | None = None
    text: list[str] | str | None = None
    original_width: float = 0  # JSON-MIN has the image's size here, and JSON beside the value
    original_height: float = 0

    @property
    def has_shape(self) -> bool:
        return self.x is not None or self.points is not None


class _Result(msgspec.Struct):
    id: str | int | None = None  # the results of one region share it
    type: str = ""
    from_name: str = ""
    value: _Value = msgspec.field(default_factory=_Value)
    original_width: float | None = None
    original_height: float | None = None


class _Annotation(msgspec.Struct):
    result: list[_Result] = []
    was_cancelled: bool = False
    ground_truth: bool = False
    updated_at: str | None = None


class _Task(msgspec.Struct):
    data: dict[str, Any]
    annotations: list[_Annotation] = []
    completions: list[_Annotation] = []  # before version 1.0


class _Region(NamedTuple):
    shape: _Value | None  # None for the whole image
    texts: dict[str, str]  # by the name of the TextArea


def _entries(file: LabelFile) -> list[msgspec.Raw]:
    """An export is an array of tasks. Cloud storage holds a file for each."""
    if isinstance(file.json, list):
        return file.json
    return [msgspec.Raw(msgspec.json.encode(file.json))] if "data" in file.keys else []


def _first_keys(file: LabelFile) -> set[str]:
    entries = _entries(file)
    first = entry(entries[0], object, file.path, 1, OWN) if entries else None
    return set(first) if isinstance(first, dict) else set()


def _fits(file: LabelFile) -> bool:
    keys = _first_keys(file)
    is_full = "data" in keys and not keys.isdisjoint({"annotations", "completions", "predictions"})
    return is_full or {"annotation_id", "annotator"} <= keys


def _read(file: LabelFile) -> Listing:
    read_task = _minimal_task if "annotation_id" in _first_keys(file) else _full_task
    tasks = [read_task(file, raw, number) for number, raw in enumerate(_entries(file), 1)]
    fields = list(dict.fromkeys(name for _, regions in tasks for region in regions for name in region.texts))
    if not fields:
        remedy = "Submit annotations that have a TextArea, and export them again; predictions are not labels."
        raise no_text(file.path, f"{_WHAT} tasks", remedy)
    areas = fields if read_task is _full_task else []  # in JSON-MIN, a choice looks like a text
    field = choose_text_field(fields, file.spec.text_field, file.path, _WHAT, "", typed=areas)
    return Listing(Traits(_WHAT, ICDAR_MARK), _rows(file, tasks, field), "task", foreign_paths=True)


def _rows(file: LabelFile, tasks: Sequence[tuple[str, list[_Region]]], field: str) -> Iterator[Row]:
    for number, (image, regions) in enumerate(tasks, 1):
        shaped = [(region.shape, region.texts.get(field, "")) for region in regions if region.shape]
        whole = [region.texts[field] for region in regions if not region.shape and field in region.texts]
        where = place(file.path, number, "task")
        if shaped and whole:
            if len(shaped) > 1 or len(whole) > 1 or shaped[0][1]:
                raise AnnotationError(
                    f"{where}: a text that belongs to none of its {len(shaped)} regions. "
                    "Give each region its "
                    'text, with perRegion="true" on the TextArea, and export again.'
                )
            shaped, whole = [(shaped[0][0], whole[0])], []
        for key, (shape, text) in enumerate(shaped, 1):
            size = photo_size(shape.original_width, shape.original_height)
            if size is None:
                raise AnnotationError(f"{where}: a region with no original_width. {OWN.if_malformed}")
            yield number, Record(image, text, _polygon(shape, *size), str(key), photo_size=size), None
        for text in whole:
            yield number, Record(image, text), None
        if not shaped and not whole:
            yield number, Record(image, "", reason="no_labels"), None


def _full_task(file: LabelFile, raw: msgspec.Raw, number: int) -> tuple[str, list[_Region]]:
    """Of several annotations, the one marked as ground truth counts, or else the latest."""
    task = entry(raw, _Task, file.path, number, OWN)
    submitted = [one for one in task.annotations or task.completions if not one.was_cancelled]
    submitted.sort(key=lambda one: (one.ground_truth, one.updated_at or ""))
    shapes: dict[object, _Value] = {}
    texts: dict[object, dict[str, str]] = {}
    for position, result in enumerate(submitted[-1].result if submitted else ()):
        region = position if result.id is None else result.id
        texts.setdefault(region, {})
        if result.value.has_shape and region not in shapes:
            shapes[region] = result.value
            result.value.original_width = result.original_width or 0
            result.value.original_height = result.original_height or 0
        if result.type == "textarea":
            texts[region][result.from_name] = _one_text(result.value.text, place(file.path, number, "task"))
    return _image(task.data, file, number), [_Region(shapes.get(region), texts[region]) for region in texts]


def _minimal_task(file: LabelFile, raw: msgspec.Raw, number: int) -> tuple[str, list[_Region]]:
    """JSON-MIN lists the shapes and the texts apart, so they pair only where there are as many of each."""
    task = entry(raw, dict[str, Any], file.path, number, OWN)
    where = place(file.path, number, "task")
    shape_lists, text_lists = [], {}
    for name, value in task.items():
        values = value if isinstance(value, list) else [value]
        if name in _TASK_KEYS or not values:
            continue
        if all(
            isinstance(one, dict) and ("x" in one or "points" in one) and "text" not in one for one in values
        ):
            shape_lists.append(
                [
                    entry(msgspec.Raw(msgspec.json.encode(one)), _Value, file.path, number, OWN)
                    for one in values
                ]
            )
        elif all(isinstance(one, str) and not is_image(_path(one)) for one in values):
            text_lists[name] = values
        elif any(isinstance(one, dict) and "text" in one for one in values):
            raise AnnotationError(f"{where}: a region with several texts. Leave one, and export again.")
    image = _image(task, file, number)
    if not shape_lists:
        return image, [_Region(None, {name: text}) for name, texts in text_lists.items() for text in texts]
    shapes = max(shape_lists, key=len)
    outlines = [(shape.x, shape.y, shape.points) for shape in shapes]
    is_whole = all((shape.x, shape.y, shape.points) in outlines for others in shape_lists for shape in others)
    paired = {name: texts for name, texts in text_lists.items() if len(texts) == len(shapes)}
    if not is_whole or (text_lists and not paired):
        raise AnnotationError(
            f"{where}: its texts cannot be paired with its regions, as JSON-MIN does not say which belong "
            "together. Export the project as JSON instead."
        )
    return image, [
        _Region(shape, {name: texts[at] for name, texts in paired.items()}) for at, shape in enumerate(shapes)
    ]


def _one_text(text: list[str] | str | None, where: str) -> str:
    texts = list(dict.fromkeys([text] if isinstance(text, str) else text or [""]))
    if len(texts) > 1:
        raise AnnotationError(
            f"{where}: a region with several texts, {texts[0][:40]!r} and {texts[1][:40]!r}. "
            "Leave one, and export again."
        )
    return texts[0]


def _image(data: dict[str, Any], file: LabelFile, number: int) -> str:
    paths = (_path(value) for value in data.values() if isinstance(value, str))
    images = list(dict.fromkeys(filter(is_image, paths)))
    if len({image.rpartition("/")[2] for image in images}) != 1:
        where = place(file.path, number, "task")
        raise AnnotationError(
            f"{where}: expected one image in its data, but found {len(images)}. {OWN.if_malformed}"
        )
    return images[0]


def _path(address: str) -> str:
    """Reduce an image's address to a path. Local files are served as `/data/local-files/?d=PATH`."""
    if "?d=" in address:
        return unquote(address.partition("?d=")[2])
    if "://" in address:
        return unquote(address.partition("://")[2].partition("?")[0])
    return unquote(address) if address.startswith("/data/") else address


def _polygon(shape: _Value, width: int, height: int) -> list[float]:
    """A rectangle turns about its top left corner."""
    across, down = width / 100, height / 100
    if shape.points is not None:
        return flat((x * across, y * down) for x, y in shape.points)
    left, top = (shape.x or 0) * across, shape.y * down
    return turned(
        rectangle(left, top, (shape.width or 0) * across, shape.height * down), shape.rotation, (left, top)
    )


FORMAT = ListFormat("label-studio", "json", _fits, _read)
