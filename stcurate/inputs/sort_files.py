"""The possible label files of an input, sorted by their formats."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path, PurePath

from stcurate.errors import StcurateError
from stcurate.formats import crop_texts, icdar, known
from stcurate.formats.label_file import LabelFile
from stcurate.formats.listing import ListFormat, Listing, NoTextError, SidecarFormat
from stcurate.inputs.candidates import (
    is_by_product,
)
from stcurate.store.edits import is_edits_file
from stcurate.store.splits import stated_split


@dataclass
class SortedFiles:
    listings: dict[Path, Listing] = field(default_factory=dict)
    sidecars: dict[tuple[Path, SidecarFormat], list[LabelFile]] = field(default_factory=dict)  # by folder
    unknown: list[LabelFile] = field(default_factory=list)
    textless: dict[Path, NoTextError] = field(default_factory=dict)
    by_products: list[Path] = field(default_factory=list)


def sort_files(files: Sequence[LabelFile]) -> SortedFiles:
    found = SortedFiles()
    has_others = not all(is_by_product(file.path) for file in files)
    for file in files:
        if has_others and is_by_product(file.path):
            found.by_products.append(file.path)
            continue
        try:
            kind = _format_of(file)
            if isinstance(kind, ListFormat):
                found.listings[file.path] = kind.read(file)
                continue
        except NoTextError as error:
            found.textless[file.path] = error
            continue
        (found.sidecars.setdefault((file.path.parent, kind), []) if kind else found.unknown).append(file)
        file.release()
    for folder, kind in list(found.sidecars):  # among outlines, a file with none is empty or broken
        if kind is icdar.FORMAT:
            found.sidecars[folder, kind] += found.sidecars.pop((folder, crop_texts.FORMAT), [])
    _adopt_orphans(found)
    return found


def _format_of(file: LabelFile) -> known.Format | None:
    may_be_edits = file.kind == "text" and any("action" in line.lower() for _, line in file.head)
    if may_be_edits and is_edits_file(file.path):
        raise NoTextError(f"{file.path}: a file of edits. Name it with --edits.")
    kind = known.recognise(file, file.spec.format)
    if kind is None and file.spec.format not in known.ANY_FORMAT and stated_split(PurePath(file.path.name)):
        return _as_split_list(file)
    return kind


def _as_split_list(file: LabelFile) -> ListFormat | None:
    """Lists of images alone give their splits whichever format --format names."""
    with suppress(StcurateError):
        kind = known.recognise(file)
        if isinstance(kind, ListFormat) and not kind.read(file).labeled:
            return kind
    return None


def _adopt_orphans(found: SortedFiles) -> None:
    """Put a text file whose image is missing with the others that are named like it, so it is counted."""
    if not found.unknown:
        return
    texts = (files for (_, kind), files in found.sidecars.items() if kind.kind == "text")
    groups = {_naming(file): files for files in texts for file in files}
    for file in found.unknown:
        groups.get(_naming(file), []).append(file)
    found.unknown = [file for file in found.unknown if _naming(file) not in groups]


def _naming(file: LabelFile) -> tuple[Path, str]:
    return file.path.parent, re.sub(r"\d+", "0", file.path.name)
