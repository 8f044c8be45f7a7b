"""What the readers of users' formats give: first rows as written, then records whose images are placed."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import msgspec

from stcurate.formats.lines import Origin, numbered_lines
from stcurate.formats.records import Record
from stcurate.recipe import Input
from stcurate.store.containers import Container

OWN = Origin(
    "Mend it, or export it again.",
    "Save it as UTF-8, or name its encoding, as in --encoding cp1252, gbk or utf-16.",
)
SAMPLE = 200  # rows that tell what kind of list a file is
ICDAR_MARK = "^###$"

# The line or entry; a record with its image as written; what the row states: `train`, or `train/<set>`.
Row = tuple[int, Record, str | None]

_decode = msgspec.msgpack.Decoder(list[Record]).decode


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


class Records:
    """Records that can be read again and again. Packed, they take a fifth of the memory."""

    def __init__(self) -> None:
        self._packed: list[bytes] = []
        self._last: list[Record] = []

    def append(self, record: Record) -> None:
        self._last.append(record)
        if len(self._last) == 4096:
            self._packed.append(msgspec.msgpack.encode(self._last))
            self._last = []

    def __len__(self) -> int:
        return 4096 * len(self._packed) + len(self._last)

    def __iter__(self) -> Iterator[Record]:
        return chain(chain.from_iterable(map(_decode, self._packed)), self._last)


@dataclass(kw_only=True)
class Found:
    """Samples of one split, before their set has its final name."""

    file: Path  # the label file, LMDB or folder
    dataset: tuple[str, ...]  # see `names.dataset`; the last is the name that it asks for
    split: str | None  # None where nothing states it
    what: str
    root: Path
    records: Iterable[Record]
    container: Container = "files"
    dont_care: str = ""
    scope: str = ""  # tells its images from others of the dataset that have the same names under other roots
    labeled: bool = True
