"""A file that may hold labels, opened as far as is needed to tell its format."""

import re
from codecs import BOM_UTF8
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import islice
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element

import msgspec

from stcurate.errors import AnnotationError
from stcurate.formats.json_file import decoded, read_json
from stcurate.formats.lines import Origin, numbered_lines
from stcurate.formats.listing import OWN
from stcurate.formats.xml_file import read_xml
from stcurate.recipe import Input
from stcurate.store.splits import path_text

HEAD_LINES = 200  # lines or rows that show a file's format

Document = dict[str, msgspec.Raw] | list[msgspec.Raw]  # entries are decoded one at a time, to save memory

_KINDS = {".xml": "xml", ".xlsx": "workbook", ".parquet": "parquet"}
UNREADABLE_SUFFIXES = {
    ".mat",
    ".xls",
    ".ods",
    ".pkl",
    ".pickle",
    ".npy",
    ".npz",
    ".h5",
    ".arrow",
    ".box",
    ".hocr",
}
_JSON_SUFFIXES = (".json", ".jsonl", ".ndjson")
TEXT_SUFFIXES = {".txt", ".tsv", ".csv", ".tab", ".lst", ".list", ".gt", ".lab", *_JSON_SUFFIXES}


@dataclass
class LabelFile:
    path: Path
    spec: Input
    is_image_stem: Callable[[str], bool]  # tells whether an image nearby has this name, but for its suffix
    group_column: str = "group"

    @property
    def origin(self) -> Origin:
        return OWN._replace(encoding=self.spec.encoding)

    @cached_property
    def kind(self) -> str:
        """How the file is opened: as `text`, `json`, `xml`, `workbook` or `parquet`. Otherwise `other`."""
        suffix = self.path.suffix.lower()
        if suffix in UNREADABLE_SUFFIXES or not self.path.is_file():
            return "other"
        if suffix in _JSON_SUFFIXES and self._is_one_document():
            return "json"
        if suffix in _KINDS:
            return _KINDS[suffix]
        return "text" if suffix in TEXT_SUFFIXES or not self._is_binary() else "other"

    @cached_property
    def image_stem(self) -> str:
        """The image that the file may be named after: `a` for `gt_a.txt`, `a.gt.txt` and `a.txt`."""
        return re.sub(r"(?i)^gt_|[._]gt$", "", path_text(self.path.stem))

    @cached_property
    def head(self) -> list[tuple[int, str]]:
        """The first lines of a text file that are not blank, with their numbers."""
        head = list(islice(numbered_lines(self.path, self.origin), HEAD_LINES))
        if head and "\0" in head[0][1]:
            cause = f"zero bytes, so not text in {self.spec.encoding}"
            raise AnnotationError(f"{self.path}:{head[0][0]}: {cause}. {OWN.if_undecodable}")
        return head

    @cached_property
    def has_quotes(self) -> bool:
        with self.path.open("rb") as stream:
            return any(b'"' in block for block in iter(partial(stream.read, 1 << 20), b""))

    def lines(self) -> Iterator[tuple[int, str]]:
        return iter(self.head) if len(self.head) < HEAD_LINES else numbered_lines(self.path, self.origin)

    @cached_property
    def json(self) -> Document:
        document: Document = read_json(self.path, Document, self.origin)  # type: ignore[arg-type]
        return document

    @property
    def keys(self) -> dict[str, msgspec.Raw]:
        """The members of a JSON document that is an object."""
        return self.json if isinstance(self.json, dict) else {}

    def member(self, key: str, kind: Any) -> Any:
        """Decode one member of a JSON object. A missing one is None."""
        return decoded(self.keys[key], kind, f"{self.path}: {key}", OWN) if key in self.keys else None

    @cached_property
    def xml(self) -> Element:
        """The root element. Tags have lost their namespaces, which change with each version of a format."""
        root = read_xml(self.path, "a label file", OWN)
        for element in root.iter():
            element.tag = element.tag.rpartition("}")[2]
        return root

    def release(self) -> None:
        """Forget the parsed document. A folder's files would not all fit in memory."""
        vars(self).pop("json", None)
        vars(self).pop("xml", None)

    def _is_binary(self) -> bool:
        with self.path.open(encoding=self.spec.encoding, errors="replace") as stream:
            try:
                return "\0" in stream.read(4096)
            except UnicodeError:  # UTF-16 with no byte order mark
                return True

    def _is_one_document(self) -> bool:
        """Tell one JSON document, whose only line may be very long, from JSON Lines."""
        with self.path.open("rb") as stream:
            start = stream.read(1 << 16).removeprefix(BOM_UTF8).lstrip()
        if self.path.suffix.lower() == ".json":
            return not re.match(rb'\{"[^\n]*\}\s*\n\{', start)
        return start[:1] == b"["
