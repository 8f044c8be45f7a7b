"""ICDAR 2015 (Incidental Scene Text)."""

from stcurate.adapters.base import Annotations
from stcurate.adapters.folder import Folder
from stcurate.adapters.grammars.icdar_words import read_words


def read(folder: Folder, part: str) -> Annotations:
    return read_words(folder, part, "Challenge4_Test_Task3_GT.txt")
