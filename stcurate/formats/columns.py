"""Which column of a table, or key of an object, holds the image, the label, the outline and the split."""

import re
from collections.abc import Iterable, Sequence
from functools import cache
from pathlib import PurePath
from typing import NamedTuple

from stcurate.errors import AnnotationError, StcurateError
from stcurate.formats.cells import NOT_TEXT, heading
from stcurate.formats.label_file import LabelFile
from stcurate.formats.listing import ICDAR_MARK, Traits, no_text
from stcurate.formats.records import Record
from stcurate.formats.shapes import numbers_in
from stcurate.store.splits import SPLIT_OF_WORD, stated_split

_IMAGE = re.compile(r"(image|img|file|crop|photo|picture)?(file)?(path|name|id)?s?")
_LABEL = re.compile(r"(text|word|transcription|transcript|groundtruth|gt|identity|label|annotation)s?")
_CLASS = re.compile(r"(class|category)(name)?|name|type")
_NO_LABEL = re.compile(
    r"(class|category|label|image)?(id|idx|index)|(image|img)?(width|height|size)"
    r"|score|conf(idence)?|difficult|question|prompt|instruction|pred(iction)?s?|url"
)
_OUTLINE_IN_ONE = re.compile(
    r"b?box(es)?|boundingbox|points|poly(gons?)?|coord(inate)?s|quad|rect|vertices|corners"
    r"|segmentation|outline|contour|location|position|region|roi"
)
_PART_OF_OUTLINE = re.compile(r"(bbox|box)?(x[01]?|xmin|minx|left|xcenter|cx)")
_AXIS = re.compile(r"(?<![A-Za-z])[XYxy](?![a-z])|(?<=[a-z])[XY](?![a-z])")
_FOUR_NUMBERS = re.compile(r"(?:(?<![\d.])[\d.]++\D++){3}\d")
_BOX_COLUMNS = {
    "x1 y1 x2 y2 x3 y3 x4 y4": "unknown",
    "x0 y0 x1 y1 x2 y2 x3 y3": "unknown",
    "xmin ymin xmax ymax": "xyxy",
    "minx miny maxx maxy": "xyxy",
    "xtl ytl xbr ybr": "xyxy",
    "left top right bottom": "xyxy",
    "x0 y0 x1 y1": "xyxy",
    "x1 y1 x2 y2": "xyxy",
    "x y w h": "xywh",
    "x y width height": "xywh",
    "xmin ymin width height": "xywh",
    "left top width height": "xywh",
    "bboxx bboxy bboxwidth bboxheight": "xywh",
    "cx cy w h": "cxcywh",
    "xcenter ycenter width height": "cxcywh",
}
_NUMBER = re.compile(rf"{NOT_TEXT}?\s*-?(?:0|[1-9]\d*)(?:[.,]\d*)?\s*")


class Columns(NamedTuple):
    """The positions of a table's columns."""

    image: int
    label: int | None  # None in a list of images alone
    split: int | None = None
    set: int | None = None  # counts only beside a split
    group: int | None = None
    outline: tuple[int, ...] = ()
    box_order: str = ""  # as in `Traits.boxes`
    rest: bool = False  # the label runs on to the end of its line
    may_be_classes: bool = False

    @property
    def width(self) -> int:
        """How many cells a row needs."""
        return (
            max(at or 0 for at in (self.image, self.label, self.split, self.set, self.group, *self.outline))
            + 1
        )

    def traits(self, what: str) -> Traits:
        return Traits(
            what, ICDAR_MARK if self.outline else "", boxes=self.box_order, may_be_classes=self.may_be_classes
        )

    @property
    def has_extras(self) -> bool:
        return self.split is not None or self.group is not None or bool(self.outline)


def is_label_heading(name: str) -> bool:
    return _LABEL.fullmatch(heading(name)) is not None


def is_outline_heading(name: str) -> bool:
    return _OUTLINE_IN_ONE.fullmatch(heading(name)) is not None


def image_columns(header: Sequence[str]) -> list[int]:
    return [at for at, name in enumerate(header) if heading(name) and _IMAGE.fullmatch(heading(name))]


def is_header(cells: Sequence[str]) -> bool:
    return bool(image_columns(cells)) and any(map(is_label_heading, cells))


def choose(
    file: LabelFile, header: Sequence[str], sample: Sequence[Sequence[object]], image: int | None, where: str
) -> Columns:
    """Find the columns. `sample` is some rows of one width, and `image` their column of file names."""
    label, rest = None, False
    if file.spec.columns:
        first, last = (name.strip() for name in file.spec.columns.split(","))
        rest = re.fullmatch(r"\d+-", last) is not None
        image, label = _named(first, header, where), _named(last.rstrip("-") if rest else last, header, where)
    elif image is None:
        image = min(image_columns(header), key=lambda at: heading(header[at]) == "id", default=0)

    width = label if rest and label is not None and not header else len(sample[0])
    free = [at for at in range(width) if at not in (image, label)]
    headed = {heading(header[at]): at for at in reversed(free) if at < len(header)}
    split = headed.get("split")
    subset = None if split is None else headed.get("set")
    if split is None and len(sample[0]) > 2:  # whatever it is called, lest test rows be trained on
        others = (at for at in reversed(free) if at >= len(header) or not is_label_heading(header[at]))
        split = next((at for at in others if _are_splits(row[at] for row in sample)), None)
    group = headed.get(heading(file.group_column))
    outline, order = _outline(file, header, headed, [] if header else free, sample, where)
    if label is None:
        spare = [at for at in free if at not in (split, subset, group, *outline)]
        if not header:  # a separator may be typed twice
            spare = [at for at in spare if any(str(row[at]).strip() for row in sample)] or spare[:1]
        label = _label(header, spare, image, where, outlined=bool(outline))
    is_headed_label = label is not None and label < len(header) and heading(header[label]) == "label"
    return Columns(image, label, split, subset, group, outline, order, rest, is_headed_label)


def _outline(
    file: LabelFile,
    header: Sequence[str],
    headed: dict[str, int],
    bare: list[int],
    sample: Sequence[Sequence[object]],
    where: str,
) -> tuple[tuple[int, ...], str]:
    """Return the columns of an outline and their order. `bare` are free columns with no header."""
    if file.spec.boxes == "none":
        return (), ""
    wholes = sorted(filter(_OUTLINE_IN_ONE.fullmatch, headed), key=lambda name: "box" in name)
    wholes = [name for name in wholes if any(_FOUR_NUMBERS.search(str(row[headed[name]])) for row in sample)]
    if wholes:
        return (headed[wholes[0]],), "unknown"
    for names, order in _BOX_COLUMNS.items():
        if all(name in headed for name in names.split()):
            return tuple(headed[name] for name in names.split()), order
    axes = {at: found[0][-1].lower() for at in headed.values() if (found := _AXIS.search(header[at]))}
    if "".join(axes[at] for at in sorted(axes)) in ("xy" * 2, "xy" * 4):  # such as `tl_x` and `startY`
        return tuple(sorted(axes)), "unknown"
    for name in filter(_PART_OF_OUTLINE.fullmatch, headed):
        raise AnnotationError(
            f"{where}: the column '{name}' seems to be part of a box, but the others are not known. "
            "Head them "
            "x, y, width, height or xmin, ymin, xmax, ymax. If the images are cut already, add --boxes none."
        )
    numeric = [at for at in bare if all(_NUMBER.fullmatch(str(row[at])) for row in sample)]
    if len(numeric) in (4, 8) and numeric[-1] - numeric[0] == len(numeric) - 1:
        return tuple(numeric), "unknown"
    return (), ""


def _label(header: Sequence[str], spare: list[int], image: int, where: str, *, outlined: bool) -> int | None:
    """Return the column that is headed as a label, or else the only one that is left."""
    names = {at: header[at] for at in spare if at < len(header)}
    candidates = [at for at, name in names.items() if is_label_heading(name)]
    if not candidates:
        spare = [at for at in spare if names.get(at, "-").strip()]  # pandas's index has no heading
        candidates = [at for at in spare if not _NO_LABEL.fullmatch(heading(names.get(at, "")))]
        if outlined:
            classes = [names[at] for at in candidates if _CLASS.fullmatch(heading(names.get(at, "")))]
            if len(classes) == len(candidates):
                remedy = (
                    f"If '{classes[0]}' holds the text, add --columns {image + 1},{candidates[0] + 1}."
                    if classes
                    else ""
                )
                raise no_text(where, "a table of boxes", remedy)
        elif spare and not candidates:
            raise _unclear(header, len(spare) + 1, image, spare[0], where)
    if len(candidates) > 1:
        raise _unclear(header, max(*spare, image) + 1, image, candidates[0], where)
    return candidates[0] if candidates else None


def _unclear(header: Sequence[str], width: int, image: int, label: int, where: str) -> AnnotationError:
    pair = f"{image + 1},{label + 1}"
    shown = f"columns {', '.join(map(repr, header[:20]))}" if header else f"{width} columns and no header"
    return AnnotationError(
        f"{where}: {shown}, so it is not clear which holds the label. Name the image's and the label's, "
        f"as in --columns {pair}, or {pair}- for the rest of the line."
    )


def _are_splits(cells: Iterable[object]) -> bool:
    words = {heading(str(cell or "")) for cell in cells} - {""}
    return bool(words) and words <= SPLIT_OF_WORD.keys()


def _named(name: str, header: Sequence[str], where: str) -> int:
    known = [cell.strip().lower() for cell in header]
    if name.lower() in known:
        return known.index(name.lower())
    if re.fullmatch("[1-9][0-9]{0,3}", name):
        return int(name) - 1
    found = f"Its columns are {', '.join(map(repr, header[:20]))}" if header else "It has no header"
    raise StcurateError(f"{where}: --columns: no column '{name}'. {found}; numbers count from 1.")


def read_extras(record: Record, cells: Sequence[object], columns: Columns, where: str) -> str | None:
    """Give a record the group and outline in its row, and return the split that the row states."""
    if columns.group is not None:
        record.group = _text(cells[columns.group]) or None
    if columns.outline:
        values = [_text(cells[at]) for at in columns.outline]
        if len(values) > 1:  # each cell is one number, so a comma in it is a decimal point
            values = [value.replace(",", ".") for value in values]
        record.polygon = numbers_in(" ".join(values).replace("'", ""), where)
    cell = "" if columns.split is None else _text(cells[columns.split])
    if not cell:
        return None
    split = _split_of_cell(cell)
    if split is None:
        raise AnnotationError(
            f"{where}: the split {cell[:40]!r} is not train, val, test or unlabeled. Mend it."
        )
    if split == "unlabeled" and (record.label or "").strip():  # someone has typed its label since
        split = "train"
    subset = "" if columns.set is None else _text(cells[columns.set])
    return f"{split}/{subset}" if subset else split


def _text(cell: object) -> str:
    return "" if cell is None else str(cell).removeprefix(NOT_TEXT).strip()


@cache
def _split_of_cell(cell: str) -> str | None:
    return stated_split(PurePath(cell))
