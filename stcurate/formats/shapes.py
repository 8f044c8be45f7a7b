"""Outlines from the ways in which labelling tools describe a shape."""

import math
import re
from collections.abc import Iterable
from xml.etree.ElementTree import Element

from stcurate.errors import AnnotationError
from stcurate.formats.listing import OWN
from stcurate.formats.records import rectangle

Points = list[tuple[float, float]]


def flat(points: Iterable[tuple[float, float]]) -> list[float]:
    return [value for point in points for value in point]


def between(left: float, top: float, right: float, bottom: float) -> list[float]:
    return rectangle(left, top, right - left, bottom - top)


def turned(polygon: list[float], angle: float, about: tuple[float, float] | None = None) -> list[float]:
    """Turn an outline clockwise, in degrees, about a point or else its centre."""
    if not angle or not math.isfinite(angle):
        return polygon
    xs, ys = polygon[::2], polygon[1::2]
    x0, y0 = about or (sum(xs) / len(xs), sum(ys) / len(ys))
    cos, sin = math.cos(math.radians(angle)), math.sin(math.radians(angle))
    offsets = ((x - x0, y - y0) for x, y in zip(xs, ys, strict=True))
    return flat((x0 + x * cos - y * sin, y0 + x * sin + y * cos) for x, y in offsets)


def degrees(rotation: object) -> float:
    """Read the `rotation` that CVAT adds to a box in other formats. A missing one is 0."""
    try:
        return float(str(rotation))
    except ValueError:
        return 0


def numbers_in(text: str, place: str) -> list[float]:
    """Read coordinates with any punctuation between them, as in `1,2;3,4` or `[(1, 2), (3, 4)]`."""
    try:
        return [float(number) for number in re.findall(r"[^\s,;|()\[\]]+", text)]
    except ValueError:
        raise AnnotationError(
            f"{place}: expected coordinates, but found {text[:80]!r}. {OWN.if_malformed}"
        ) from None


def coordinates(values: Iterable[str | None], names: str, place: str) -> list[float]:
    """Read one number from each value. `names` says what they are called, for the error."""
    try:
        return [float(value or "") for value in values]
    except ValueError:
        raise AnnotationError(f"{place}: expected numbers for {names}. {OWN.if_malformed}") from None


def attributes(element: Element, names: str, place: str) -> list[float]:
    """Read the numbers in some attributes of an element. `names` lists them, with commas between."""
    return coordinates(map(element.get, names.split(", ")), names, place)


def photo_size(width: object, height: object) -> tuple[int, int] | None:
    """Return the size that a label file states for its photo, if it states a usable one."""
    try:
        size = round(float(str(width))), round(float(str(height)))
    except (ValueError, OverflowError):
        return None
    return size if 0 < min(size) <= max(size) < 1 << 30 else None
