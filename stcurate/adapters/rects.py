"""ReCTS: a JSON file for each photo, whose `lines` are the words. `gt/` repeats `gt_unicode/`."""

from collections.abc import Iterator

import msgspec

from stcurate.adapters.pairing import Photos, by_stem, label_files, paired
from stcurate.formats.json_file import read_json
from stcurate.formats.records import Annotations, Record
from stcurate.store.folder import Folder


class _Line(msgspec.Struct, gc=False):
    transcription: str | None
    points: list[float]
    ignore: bool = False


class _LabelFile(msgspec.Struct):
    lines: list[_Line]


def read(folder: Folder, part: str) -> Annotations:
    labels = label_files(folder, "*.json", "*gt_unicode|*gt") | by_stem(folder, "*.json", "*gt_unicode")
    return Annotations(paired(folder, labels, Photos(folder, "img", "*img"), _records))


def _records(file: str, image: str) -> Iterator[Record]:
    for number, line in enumerate(read_json(file, _LabelFile).lines, 1):
        yield Record(image, line.transcription or "", line.points, str(number), line.ignore)
