"""Which columns of a table hold an outline."""

import re
from collections.abc import Sequence
from itertools import count, takewhile

from stcurate.errors import AnnotationError
from stcurate.formats.cells import NOT_TEXT, heading

Sample = Sequence[Sequence[object]]  # some rows of one width

_OUTLINE_IN_ONE = re.compile(
    r"b?boxes|\w*box|points|pts|poly(gons?)?|coord(inate)?s|quad|rect|vertices|corners"
    r"|segmentation|outline|contour|location|position|region|roi"
)
_PART_OF_OUTLINE = re.compile(r"(bbox|box)?(x[01]?|xmin|minx|left|xcenter|cx|topleft|upperleft|tl)")
_AXIS = re.compile(r"(?<![A-Za-z])[XYxy](?![a-z])|(?<=[a-z])[XY](?![a-z])")
_FOUR_NUMBERS = re.compile(r"(?:(?<![\d.])[\d.]++\D++){3}\d")
_BOX_COLUMNS = {
    "xmin ymin xmax ymax": "xyxy",
    "minx miny maxx maxy": "xyxy",
    "xtl ytl xbr ybr": "xyxy",
    "left top right bottom": "xyxy",
    "l t r b": "xyxy",
    "x0 y0 x1 y1": "xyxy",
    "x1 y1 x2 y2": "xyxy",
    "x y w h": "xywh",
    "x y width height": "xywh",
    "xmin ymin width height": "xywh",
    "left top width height": "xywh",
    "bboxx bboxy bboxwidth bboxheight": "xywh",
    "cx cy w h": "cxcywh",
    "xc yc w h": "cxcywh",
    "xcenter ycenter width height": "cxcywh",
}
_NUMBER = re.compile(rf"{NOT_TEXT}?\s*-?(?:0|[1-9]\d*)(?:[.,]\d*)?\s*")
_ANGLE = re.compile(r"angle|rotation|theta")
_PUNCTUATION = re.compile(r"[\s,;()\[\]']+")
_IF_CUT = "If the images are cut already, add --boxes none."


def is_outline_heading(name: str) -> bool:
    return _OUTLINE_IN_ONE.fullmatch(heading(name)) is not None


def headed_outline(
    header: Sequence[str], free: Sequence[int], sample: Sample, where: str, *, has_label: bool
) -> tuple[tuple[int, ...], str]:
    """Return which of the `free` columns hold an outline, and the order of a box's numbers.

    Where the label's column is known, a column of four or eight numbers counts whatever it is called.
    """
    headed = {heading(header[at]): at for at in reversed(free)}
    for at in free:
        if any(_is_object_with_a_box(row[at]) for row in sample):
            raise AnnotationError(
                f"{where}: '{header[at]}' seems to hold a box. Give each entry a 'bbox' that is a list of "
                f"numbers. {_IF_CUT}"
            )
    outline, order = _by_heading(header, headed, sample)
    if not outline and has_label:
        outline = tuple(at for at in free if _holds_corners([row[at] for row in sample]))[:1]
    if not outline:
        _refuse_part_of_a_box(header, headed, where)
        return (), ""
    for name in filter(_ANGLE.fullmatch, headed) if len(outline) == 4 else ():
        if any(re.search("[1-9]", str(row[headed[name]])) for row in sample):
            raise AnnotationError(
                f"{where}: boxes that the column '{name}' may turn. If it does, give their corners instead, "
                "in columns headed x1, y1 to x4, y4. If not, rename it."
            )
    return outline, order


def unheaded_outline(free: Sequence[int], sample: Sample) -> tuple[tuple[int, ...], str]:
    """In a table with no header, an outline is four or eight columns of numbers side by side."""
    numeric = [at for at in free if all(_NUMBER.fullmatch(str(row[at])) for row in sample)]
    if len(numeric) in (4, 8) and numeric[-1] - numeric[0] == len(numeric) - 1:
        return tuple(numeric), "unknown"
    return (), ""


def _by_heading(header: Sequence[str], headed: dict[str, int], sample: Sample) -> tuple[tuple[int, ...], str]:
    wholes = sorted(filter(_OUTLINE_IN_ONE.fullmatch, headed), key=lambda name: "box" in name)
    wholes = [name for name in wholes if any(_FOUR_NUMBERS.search(str(row[headed[name]])) for row in sample)]
    if wholes:
        return (headed[wholes[0]],), "unknown"
    first = 0 if "x0" in headed else 1
    points = list(takewhile(lambda n: f"x{n}" in headed and f"y{n}" in headed, count(first)))
    if len(points) > 2:
        return tuple(headed[f"{axis}{n}"] for n in points for axis in "xy"), "unknown"
    for names, order in _BOX_COLUMNS.items():
        if all(name in headed for name in names.split()):
            return tuple(headed[name] for name in names.split()), order
    axes = {at: found[0][-1].lower() for at in headed.values() if (found := _AXIS.search(header[at]))}
    if "".join(axes[at] for at in sorted(axes)) in ("xy" * 2, "xy" * 4):  # such as `tl_x` and `startY`
        return tuple(sorted(axes)), "unknown"
    return (), "unknown"


def _is_object_with_a_box(cell: object) -> bool:
    if not isinstance(cell, dict):
        return False
    return any(
        _PART_OF_OUTLINE.fullmatch(heading(key))
        or (is_outline_heading(key) and _FOUR_NUMBERS.search(str(value)))
        for key, value in cell.items()
    )


def _holds_corners(cells: Sequence[object]) -> bool:
    lists = [_PUNCTUATION.sub(" ", str(cell)).split() for cell in cells if cell]
    return set(map(len, lists)) in ({4}, {8}) and all(_NUMBER.fullmatch(n) for own in lists for n in own)


def _refuse_part_of_a_box(header: Sequence[str], headed: dict[str, int], where: str) -> None:
    for name, at in headed.items():
        with_y = re.sub("^x|x$", "y", name)  # as `ystart` goes with `xstart`
        if _PART_OF_OUTLINE.fullmatch(name) or (with_y != name and with_y in headed):
            raise AnnotationError(
                f"{where}: the column '{header[at]}' seems to be part of a box, but the others are not "
                f"known. Head them x, y, width, height or xmin, ymin, xmax, ymax. {_IF_CUT}"
            )
