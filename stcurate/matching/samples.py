"""What matching needs to know about the samples that it compares."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from stcurate.matching.compare import Encoded
from stcurate.matching.fingerprints import Fingerprints
from stcurate.matching.labels import Labels
from stcurate.matching.search import Indices

BENCHMARK = 0
RANKS = {"test": 1, "val": 2, "train": 3, "unlabeled": 4}  # of two copies, the lower rank survives


class FingerprintTable(Protocol):
    """An array of fingerprints, or anything that can be indexed like one."""

    def __getitem__(self, which: Indices, /) -> Fingerprints: ...


@dataclass
class Samples:
    fingerprints: FingerprintTable
    sizes: NDArray[np.integer]  # width and height
    digests: NDArray[np.uint64]  # of the encoded images; 0 for an unreadable one, which matches nothing
    labels: Labels
    ranks: NDArray[np.integer]
    read: Callable[[Indices], Encoded]


def chunks(indices: Indices, size: int) -> list[Indices]:
    return [indices[start : start + size] for start in range(0, len(indices), size)]
