"""CUTE80: a test set of word crops."""

from stcurate.adapters.shared.long_yao import read_benchmark
from stcurate.formats.records import Annotations
from stcurate.store.folder import Folder


def read(folder: Folder, part: str) -> Annotations:
    return read_benchmark(folder, "cute80_test", "test_label.txt|gt.txt")
