"""ICDAR 2013 (Focused Scene Text): its word crops, or else its scenes."""

from stcurate.adapters.pairing import Release, outline_parser, preferred
from stcurate.adapters.shared.icdar_scenes import read_scenes
from stcurate.adapters.shared.word_crops import read_words
from stcurate.formats import quads
from stcurate.formats.records import Annotations
from stcurate.store.folder import Folder


def read(folder: Folder, part: str) -> Annotations:
    return preferred(folder, part, _words, _scenes)


def _words(folder: Folder, part: str) -> Release:
    return read_words(folder, part, "Challenge2_Test_Task3_GT.txt")


def _scenes(folder: Folder, part: str) -> Release:
    return read_scenes(folder, part, outline_parser(quads.box), "img_" if part == "test" else "[0-9]")
