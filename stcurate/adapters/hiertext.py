"""HierText: one JSON document for each part, of paragraphs, lines and words on Open Images photos.

The files are named `.jsonl`, but are not JSON Lines.
"""

from collections.abc import Iterator
from pathlib import Path

import msgspec

from stcurate.adapters.pairing import Photos
from stcurate.adapters.shared.coco import Side
from stcurate.formats.json_file import entry, read_json
from stcurate.formats.records import Annotations, Record
from stcurate.store.folder import Folder


class _Annotation(msgspec.Struct, gc=False):
    vertices: list[list[float]]
    text: str
    legible: bool


class _Line(msgspec.Struct, gc=False):
    words: list[_Annotation]


class _Paragraph(msgspec.Struct, gc=False):
    lines: list[_Line]


class _PhotoEntry(msgspec.Struct, gc=False):
    image_id: str
    paragraphs: list[_Paragraph]
    image_width: Side = 0
    image_height: Side = 0


class _LabelFile(msgspec.Struct):
    annotations: list[msgspec.Raw]


def read(folder: Folder, part: str) -> Annotations:
    name = "validation" if part == "val" else part
    file = folder.file(f"{name}.jsonl|{name}.jsonl.gz")
    return Annotations(_records(file, Photos(folder, name, f"*{part}*")))


def _records(file: Path, photos: Photos) -> Iterator[Record]:
    for position, raw in enumerate(read_json(file, _LabelFile).annotations, 1):
        photo = entry(raw, _PhotoEntry, file, position)
        image = photos.path(photo.image_id)
        name = f"openimages/{photo.image_id}"
        size = (photo.image_width, photo.image_height)
        words = [word for paragraph in photo.paragraphs for line in paragraph.lines for word in line.words]
        for number, word in enumerate(words, 1):
            polygon = [value for point in word.vertices for value in point]
            yield Record(image, word.text, polygon, str(number), not word.legible, name, size)
    yield from photos.unlabeled()
