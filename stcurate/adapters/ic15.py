"""ICDAR 2015 (Incidental Scene Text): its word crops, or else its scenes."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import msgspec

from stcurate.adapters.pairing import Release, outline_parser, preferred
from stcurate.adapters.shared.icdar_scenes import read_scenes
from stcurate.adapters.shared.word_crops import read_words
from stcurate.formats import quads
from stcurate.formats.json_file import read_json
from stcurate.formats.records import Annotations
from stcurate.store.folder import Folder


class _Entry(msgspec.Struct):
    img_path: str


class _List(msgspec.Struct):
    data_list: list[_Entry]


@dataclass
class _ListedCrops:
    """The crops that MMOCR's list names. Its folders are MMOCR's own, so only file names count."""

    file: Path

    @cached_property
    def names(self) -> set[str]:
        return {entry.img_path.rpartition("/")[2] for entry in read_json(self.file, _List).data_list}

    def __contains__(self, image: object) -> bool:
        return str(image).rpartition("/")[2] in self.names


def read(folder: Folder, part: str) -> Annotations:
    if part == "test-1811":
        listed = _ListedCrops(folder.file("textrecog_test_1811.json"))
        return _words(folder, "test").annotations._replace(listed=listed)
    return preferred(folder, part, _words, _scenes)


def _words(folder: Folder, part: str) -> Release:
    return read_words(folder, part, "Challenge4_Test_Task3_GT.txt")


def _scenes(folder: Folder, part: str) -> Release:
    return read_scenes(folder, part, outline_parser(quads.plain))
