"""COCO-Text: the cropped words of version 1.4, or else the JSON of version 2 with MS COCO's photos."""

import html
import re
from collections.abc import Iterator
from pathlib import Path

import msgspec

from stcurate.adapters.pairing import Photos, Release, malformed, preferred
from stcurate.adapters.shared import coco
from stcurate.formats.json_file import entry, read_json
from stcurate.formats.lines import numbered_lines
from stcurate.formats.records import Annotations, Record
from stcurate.store.folder import Folder

_ENTITY = re.compile(r"&#?\w{1,32};")  # with its semicolon: `html.unescape` alone also rewrites `R&copy`
_ENTRY_START = re.compile(r"\d+,")


class _LabelFile(msgspec.Struct):
    imgs: dict[str, coco.ImageEntry]
    anns: dict[str, msgspec.Raw]


class _Annotation(msgspec.Struct, gc=False):
    image_id: int | str
    legibility: str
    language: str
    utf8_string: str | None = None
    mask: list[float] | None = None
    bbox: coco.Box | None = None


def read(folder: Folder, part: str) -> Annotations:
    return preferred(folder, part, _words, _scenes)


def _words(folder: Folder, part: str) -> Release:
    file = folder.file(f"{part}_words_gt.txt")
    crops = Photos(folder, f"{part}_words", f"*{part}_words")
    return Release(Annotations(_word_records(file, crops), "v1.4 word crops"), bool(crops))


def _scenes(folder: Folder, part: str) -> Release:
    file = folder.file("cocotext.v2.json")
    photos = Photos(folder, "train2014", "*train2014*")
    return Release(Annotations(_scene_records(file, photos, part), "v2 scenes"), bool(photos))


def _unescaped(label: str) -> str:
    return _ENTITY.sub(lambda entity: html.unescape(entity[0]), label)


def _entries(file: Path) -> Iterator[tuple[int, str]]:
    """Yield each entry with its line number. A label quoted with `|` may run over several lines."""
    first = 0
    lines: list[str] = []
    quoted = False  # a quote is open
    for number, line in numbered_lines(file):
        if quoted and not _ENTRY_START.match(line):
            lines.append(line)
            quoted = not line.rstrip().endswith("|")
            continue
        if lines:
            yield first, "\n".join(lines)
        first, lines = number, [line]
        quoted = line.partition(",")[2].startswith("|") and line.count("|") % 2 == 1
    if lines:
        yield first, "\n".join(lines)


def _word_records(file: Path, crops: Photos) -> Iterator[Record]:
    for number, line in _entries(file):
        stem, comma, label = (field.strip() for field in line.partition(","))
        if len(label) > 1 and label[0] == label[-1] == "|":
            label = label[1:-1].replace("||", "|")
        elif not comma or label.startswith("|"):
            yield malformed(crops.path(stem) if comma else crops.usual, number)
            continue
        yield Record(crops.path(stem), _unescaped(label))
    yield from crops.unlabeled()


def _scene_records(file: Path, photos: Photos, part: str) -> Iterator[Record]:
    content = read_json(file, _LabelFile)
    for key, raw in content.anns.items():
        word = entry(raw, _Annotation, file, key)
        image = coco.image_of(content.imgs, str(word.image_id), file, key)
        image_part = image.set if image.set in ("val", "test") else "train"
        if image_part == part:
            label = _unescaped(word.utf8_string or "")
            polygon = coco.outline(word.mask, word.bbox)
            illegible = (word.legibility, word.language) != ("legible", "english")
            yield Record(photos.path(image.stem), label, polygon, key, illegible, f"coco/{image.stem}")
