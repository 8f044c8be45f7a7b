"""SVT Perspective: a test set of word crops."""

from stcurate.adapters.shared.long_yao import read_benchmark
from stcurate.formats.records import Annotations
from stcurate.store.folder import Folder


def read(folder: Folder, part: str) -> Annotations:
    return read_benchmark(folder, "svtp_test", "gt.txt")
