"""Which column of a table, or key of an object, holds the image, the label and the split."""

import re
from collections.abc import Iterable, Sequence
from functools import cache
from pathlib import Path, PurePath
from typing import NamedTuple

from stcurate.errors import AnnotationError, StcurateError
from stcurate.formats.listing import place
from stcurate.store.splits import (
    SPLIT_OF_WORD,
    stated_split,
)

_IMAGE = re.compile(r"(image|img|file|crop|photo|picture)?(file)?(path|name|id)?s?")
_OUTLINE = re.compile(
    r"x[01]?|xmin|left|bbox(es)?|box(es)?|points|poly(gons?)?|coord(inate)?s|quad|rect|vertices"
)
_LABELS = re.compile(r"(text|word|transcription|transcript|groundtruth|gt|identity|label|annotation)s?")


class Columns(NamedTuple):
    image: int
    label: int | None  # None in a list of images alone
    split: int | None = None
    set: int | None = None  # counts only beside a split
    rest: bool = False  # the label runs on to the end of its line


def _plain(name: str) -> str:
    return re.sub(r"[\W_]", "", name.lower())


def label_columns(header: Sequence[str]) -> list[int]:
    return [at for at, name in enumerate(header) if _LABELS.fullmatch(_plain(name))]


def image_columns(header: Sequence[str]) -> list[int]:
    return [at for at, name in enumerate(header) if _plain(name) and _IMAGE.fullmatch(_plain(name))]


def is_header(cells: Sequence[str]) -> bool:
    return bool(image_columns(cells) and label_columns(cells))


def choose(
    header: Sequence[str], sample: Sequence[Sequence[object]], image: int | None, asked: str, where: str
) -> Columns:
    """`sample` is some rows of one width, `image` their column of file names, and `asked` --columns."""
    known = {_plain(name): at for at, name in enumerate(header)}
    width, split = len(sample[0]), known.get("split")
    group = None if split is None else known.get("set")
    if split is None and width > 2:  # whatever it is called, lest test rows be trained on
        others = (at for at in reversed(range(width)) if at not in label_columns(header))
        split = next((at for at in others if _are_splits(row[at] for row in sample)), None)
    if asked:
        first, last = (name.strip() for name in asked.split(","))
        rest = re.fullmatch(r"\d+-", last) is not None
        image, label = (_named(name, header, where) for name in (first, last.rstrip("-") if rest else last))
        return Columns(image, label, None if split == label or (rest and not header) else split, group, rest)
    if outline := next(filter(_OUTLINE.fullmatch, known), None):
        raise AnnotationError(
            f"{where}: the column '{outline}' seems to hold outlines, which only ICDAR, PaddleOCR, LabelMe "
            "and MMOCR files can give. If the images are cut already, say so with --columns IMAGE,LABEL."
        )
    if image is None:
        image = next(iter(sorted(image_columns(header), key=lambda at: _plain(header[at]) == "id")), 0)
    unnamed = {at for at, name in enumerate(header) if not name.strip()}  # such as pandas's index
    spare = [at for at in range(width) if at not in (image, split, group) and at not in unnamed]
    labels = [at for at in label_columns(header) if at != image] or spare
    if len(labels) > 1:
        pair = f"{image + 1},{labels[0] + 1}"
        shown = f"columns {', '.join(map(repr, header[:20]))}" if header else f"{width} columns and no header"
        raise AnnotationError(
            f"{where}: {shown}, so it is not clear which holds the label. Name the image's and the label's, "
            f"as in --columns {pair}, or {pair}- for the rest of the line."
        )
    return Columns(image, labels[0] if labels else None, split, group)


def _are_splits(cells: Iterable[object]) -> bool:
    words = {_plain(str(cell or "")) for cell in cells} - {""}
    return bool(words) and words <= SPLIT_OF_WORD.keys()


def _named(name: str, header: Sequence[str], where: str) -> int:
    known = [cell.strip().lower() for cell in header]
    if name.lower() in known:
        return known.index(name.lower())
    if re.fullmatch("[1-9][0-9]{0,3}", name):
        return int(name) - 1
    found = f"Its columns are {', '.join(map(repr, header[:20]))}" if header else "It has no header"
    raise StcurateError(f"{where}: --columns: no column '{name}'. {found}; numbers count from 1.")


@cache
def _stated(cell: str) -> str | None:
    return stated_split(PurePath(cell))


def split_in(cell: object, group: object, file: Path, number: int, unit: str) -> str | None:
    """What a row states, from its cells for the split and the set."""
    if split := _stated(str(cell)):
        return f"{split}/{group}" if group else split
    if not str(cell or "").strip():
        return None
    raise AnnotationError(
        f"{place(file, number, unit)}: the split {str(cell)[:40]!r} is not train, val, test or unlabeled."
    )
