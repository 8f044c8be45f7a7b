"""What matching needs to know about the samples that it compares."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Protocol

import numpy as np
from numpy.typing import NDArray

from stcurate.matching.arrays import Indices, Mask
from stcurate.matching.fingerprints import Fingerprints

if TYPE_CHECKING:  # workers load this module, and would spend a quarter of a second on pandas
    from stcurate.matching.labels import Labels

BENCHMARK = 0
RANKS = {"test": 1, "val": 2, "train": 3, "unlabeled": 4}  # of two copies, the lower rank survives
NO_PHOTO = 0


class EncodedImages(Protocol):
    """Some crops' bytes, in a form that can be sent to a worker."""

    def read(self) -> Iterator[bytes]: ...


class FingerprintTable(Protocol):
    """An array of fingerprints, or anything that can be indexed like one."""

    def __getitem__(self, which: Indices, /) -> Fingerprints: ...


@dataclass
class SomeFingerprints:
    """Some rows of a table of fingerprints, without a copy of them."""

    table: FingerprintTable
    rows: Indices

    def __getitem__(self, which: Indices) -> Fingerprints:
        return self.table[self.rows[which]]


@dataclass
class Samples:
    fingerprints: FingerprintTable
    sizes: NDArray[np.integer]  # width and height
    digests: NDArray[np.uint64]  # of the encoded images; 0 for an unreadable one, which matches nothing
    labels: "Labels"
    ranks: NDArray[np.integer]
    read: Callable[[Indices], EncodedImages]
    photos: NDArray[np.uint64] | None = None  # equal for the words of one photo; NO_PHOTO where unknown
    precut: Mask | None = None  # those that came as crops, and so may be padded; by default all
    sources: NDArray[np.integer] | None = None  # equal for the samples of one dataset; by default all are

    def __len__(self) -> int:
        return len(self.digests)
