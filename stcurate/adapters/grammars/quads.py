"""The scene labels of IC15, MLT19 and RCTW: four corners, some fields, then a text that may hold commas."""

from collections.abc import Iterator

from stcurate.adapters.text import numbered_lines, numbers
from stcurate.errors import AnnotationError

REMEDY = "Unpack the labels of the localisation task again."


def read_quads(file: str, *fields: str) -> Iterator[tuple[int, list[float], list[str]]]:
    """Each line's number, its corners, and its values for `fields`, of which the text is the last."""
    for number, line in numbered_lines(file):
        values = line.split(",", 7 + len(fields))
        corners = numbers(values[:8], 8, f"{file}:{number}", REMEDY)
        if len(values) < 8 + len(fields):
            raise AnnotationError(f"{file}:{number}: expected {','.join(fields)} after the corners. {REMEDY}")
        yield number, corners, values[8:]
