"""MMOCR 1.x: a `data_list` of images, for recognition or for spotting."""

from collections.abc import Iterator

import msgspec

from stcurate.formats.json_file import entry
from stcurate.formats.label_file import LabelFile
from stcurate.formats.listing import OWN, ListFormat, Listing, Row, Traits, no_text
from stcurate.formats.records import Record
from stcurate.formats.shapes import between, photo_size


class _Instance(msgspec.Struct):
    text: str | None = None
    polygon: list[float] | None = None
    bbox: tuple[float, float, float, float] | None = None
    ignore: bool = False


class _Image(msgspec.Struct):
    img_path: str
    instances: list[_Instance]
    width: int = 0
    height: int = 0


def _rows(file: LabelFile) -> Iterator[Row]:
    for number, raw in enumerate(file.member("data_list", list[msgspec.Raw]), 1):
        image = entry(raw, _Image, file.path, number, OWN)
        for key, word in enumerate(image.instances, 1):
            if word.text is None and not word.ignore:
                where = f"{file.path}: entry {number}"
                raise no_text(where, "MMOCR for detection only", "Use textrecog or textspotting labels.")
            record = Record(image.img_path, word.text or "", illegible=word.ignore)
            record.polygon = word.polygon or (between(*word.bbox) if word.bbox else None)
            if record.polygon:
                record.key, record.photo_size = str(key), photo_size(image.width, image.height)
            yield number, record, None


def _read(file: LabelFile) -> Listing:
    return Listing(Traits("MMOCR JSON", flag="ignore"), _rows(file), "entry")


FORMAT = ListFormat("mmocr", "json", lambda file: "data_list" in file.keys, _read)
