"""CUTE80: a test set of word crops."""

from stcurate.adapters.base import Annotations
from stcurate.adapters.folder import Folder
from stcurate.adapters.grammars.long_yao import read_benchmark


def read(folder: Folder, part: str) -> Annotations:
    return read_benchmark(folder, "cute80_test", "test_label.txt|gt.txt")
