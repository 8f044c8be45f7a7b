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
from stcurate.inputs.candidates import is_by_product
from stcurate.store.edits import is_edits_file
from stcurate.store.folder import natural
from stcurate.store.splits import stated_split

_XML_ROOTS = {b"annotations", b"annotation", b"PcGts", b"alto", b"tagset", b"imagelist"}
_XML_COMMENT = re.compile(rb"<!--.*?(?:-->|\Z)", re.DOTALL)
_XML_START_BYTES = 4096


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
    for folder in [folder for folder, kind in found.sidecars if kind is icdar.FORMAT]:
        _settle_outlines(found, folder)
    _adopt_orphans(found)
    return found


def _settle_outlines(found: SortedFiles, folder: Path) -> None:
    """Decide what a folder's text files are, where some have lines that start with numbers."""
    outlines = found.sidecars.pop((folder, icdar.FORMAT))
    texts = found.sidecars.pop((folder, crop_texts.FORMAT), [])
    if sum(len(file.head) == 1 for file in texts) > len(outlines) and all(
        map(icdar.is_label_of_a_crop, outlines)
    ):
        in_order = sorted(texts + outlines, key=lambda file: natural(file.path.name))
        found.sidecars[folder, crop_texts.FORMAT] = in_order
    elif (found.listings or found.sidecars) and not texts and not any(map(_may_have_an_image, outlines)):
        found.unknown += outlines  # a table of figures, such as `loss.csv`
    else:  # among outlines, a file with none is empty or broken
        found.sidecars[folder, icdar.FORMAT] = outlines + texts


def _may_have_an_image(file: LabelFile) -> bool:
    return re.search(r"(?i)^gt_|\d", file.path.stem) is not None or file.is_image_stem(file.image_stem)


def _is_other_xml(file: LabelFile) -> bool:
    """Tell whether an XML file is no label file, without parsing it: it may have a DOCTYPE, or be broken."""
    if file.is_image_stem(file.image_stem):
        return False
    with file.path.open("rb") as stream:
        root = re.search(rb"<(?:\w+:)?([A-Za-z]\w*)", _XML_COMMENT.sub(b"", stream.read(_XML_START_BYTES)))
    return root is not None and root[1] not in _XML_ROOTS


def _format_of(file: LabelFile) -> known.Format | None:
    if file.kind == "xml" and _is_other_xml(file):
        return None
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
