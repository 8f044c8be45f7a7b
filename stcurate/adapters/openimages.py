"""OpenImages V5 text: a JSON file for each of five archives of Open Images photos."""

from collections.abc import Iterator
from itertools import chain
from pathlib import Path

import msgspec

from stcurate.adapters.pairing import Photos
from stcurate.adapters.shared import coco
from stcurate.errors import Absent
from stcurate.formats.json_file import entry, read_json
from stcurate.formats.records import Annotations, Record
from stcurate.store.folder import Folder

_ARCHIVES = {"train": ("train_1", "train_2", "train_5", "train_f"), "val": ("validation",)}
_LABELS = "text_spotting_openimages_v5_{}.json"


class _LabelFile(msgspec.Struct):
    images: list[coco.ImageEntry]
    annotations: list[msgspec.Raw]


class _Attributes(msgspec.Struct, gc=False):
    legible: bool | None
    language: str | None = None
    transcription: str | None = None


class _Annotation(msgspec.Struct, gc=False):
    image_id: int | str
    attributes: _Attributes
    id: int | str | None = None
    segmentation: list[list[float]] | None = None
    bbox: coco.Box | None = None


def read(folder: Folder, part: str) -> Annotations:
    found, with_photos = {}, {}
    for name in _ARCHIVES[part]:
        photos = Photos(folder, name, f"*{name}")
        if file := folder.optional(_LABELS.format(name)):
            found[name] = _records(file, photos)
            if photos:
                with_photos[name] = found[name]
        elif photos:
            raise Absent(f"no {_LABELS.format(name)} for the photos of {name}")
    if not found:
        raise Absent(f"no {_LABELS.format(_ARCHIVES[part][0])}")
    found = with_photos or found  # the labels are small, so people fetch them all and only some archives
    release = "" if len(found) == len(_ARCHIVES[part]) else f"only {', '.join(found)}"
    return Annotations(chain.from_iterable(found.values()), release)


def _records(file: Path, photos: Photos) -> Iterator[Record]:
    content = read_json(file, _LabelFile)
    images = {image.id: coco.open_images_photo(image, photos) for image in content.images}
    for number, raw in enumerate(content.annotations):
        word = entry(raw, _Annotation, file, number)
        image, photo, size = coco.image_of(images, word.image_id, file, number)
        outlines, text = word.segmentation, word.attributes
        polygon = coco.outline(outlines[0] if outlines and len(outlines) == 1 else None, word.bbox)
        illegible = not text.legible or text.language != "english"
        key = str(number if word.id is None else word.id)
        yield Record(image, text.transcription or "", polygon, key, illegible, photo, size)
