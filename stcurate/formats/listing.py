"""What the readers of users' label files give: rows, with their images as written."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from stcurate.formats.lines import Origin, numbered_lines
from stcurate.formats.records import Record
from stcurate.images import SUFFIXES
from stcurate.recipe import Input

OWN = Origin(
    "Mend it, or export it again.",
    "Save it as UTF-8, or name its encoding, as in --encoding cp1252, gbk or utf-16.",
)
SAMPLE = 200  # rows that tell what kind of list a file is
ICDAR_MARK = "^###$"

# The line or entry; a record with its image as written; what the row states: `train`, or `train/<set>`.
Row = tuple[int, Record, str | None]


class Listing(NamedTuple):
    """A label file that has been recognised. Its rows are parsed as they are iterated."""

    what: str
    rows: Iterable[Row]
    dont_care: str = ""
    unit: str = ""  # what the rows' numbers count, if not lines
    labeled: bool = True  # False for a list of images alone
    embedded: bool = False  # the file holds the images, and a row names its own as `:number`
    names_its_folder: bool = False  # PPOCRLabel starts each path with the folder that the list is in


def place(file: Path, number: int, unit: str = "") -> str:
    return f"{file}: {unit} {number}" if unit else f"{file}:{number}"


def origin(spec: Input) -> Origin:
    return OWN._replace(encoding=spec.encoding)


def lines(file: Path, spec: Input) -> Iterator[tuple[int, str]]:
    return numbered_lines(file, origin(spec))


def is_image(name: str) -> bool:
    return name.lower().endswith(SUFFIXES)
