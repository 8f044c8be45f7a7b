"""TextOCR: a JSON file for each part, with the photos of both in `train_images/`."""

from collections.abc import Iterator
from pathlib import Path

import msgspec

from stcurate.adapters.pairing import Photos
from stcurate.adapters.shared import coco
from stcurate.formats.json_file import entry, read_json
from stcurate.formats.records import Annotations, Record
from stcurate.store.folder import Folder


class _LabelFile(msgspec.Struct):
    imgs: dict[str, coco.ImageEntry]
    anns: dict[str, msgspec.Raw]


class _Annotation(msgspec.Struct, gc=False):
    image_id: str
    utf8_string: str | None
    points: list[float] | None = None
    bbox: coco.Box | None = None


def read(folder: Folder, part: str) -> Annotations:
    return Annotations(_records(folder.file(f"TextOCR_*_{part}.json"), Photos(folder, "train_images")))


def _records(file: Path, photos: Photos) -> Iterator[Record]:
    content = read_json(file, _LabelFile)
    images = {key: coco.open_images_photo(image, photos) for key, image in content.imgs.items()}
    for key, raw in content.anns.items():
        word = entry(raw, _Annotation, file, key)
        image, photo, size = coco.image_of(images, word.image_id, file, key)
        polygon = coco.outline(word.points, word.bbox)
        number = key.rpartition("_")[2]
        yield Record(image, word.utf8_string or "", polygon, number, photo=photo, photo_size=size)
