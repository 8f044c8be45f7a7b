"""Samples that lie in LMDBs, in the form that the search for copies takes."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_64_intdigest

from stcurate import images
from stcurate.matching.fingerprints import FINGERPRINT_BYTES, Fingerprints, fingerprint_crop
from stcurate.store.lmdbs import Reader


@dataclass(frozen=True)
class StoredImages:
    """Some images of some LMDBs. It is small, so it can be sent to a worker."""

    paths: Sequence[Path]
    lmdb: NDArray[np.integer]  # for each image, a position in `paths`
    index: NDArray[np.integer]  # in its LMDB, from 1

    def take(self, which: NDArray[np.integer]) -> "StoredImages":
        return StoredImages(self.paths, self.lmdb[which], self.index[which])

    def read(self) -> Iterator[bytes]:
        readers = [Reader(path) for path in self.paths]
        for number, index in zip(self.lmdb.tolist(), self.index.tolist(), strict=True):
            yield readers[number].image(index)


def fingerprint_stored(stored: StoredImages) -> tuple[Fingerprints, NDArray[np.int32], NDArray[np.uint64]]:
    """Return each image's fingerprint, size and digest. All three are 0 for one that cannot be decoded."""
    count = len(stored.index)
    fingerprints = np.zeros((count, FINGERPRINT_BYTES), np.uint8)
    sizes, digests = np.zeros((count, 2), np.int32), np.zeros(count, np.uint64)
    for at, data in enumerate(stored.read()):
        with suppress(images.UnreadableImageError):
            pixels = images.decode(data).pixels
            fingerprint_crop(pixels, fingerprints[at])
            sizes[at], digests[at] = pixels.shape[1::-1], xxh3_64_intdigest(data)
    return fingerprints, sizes, digests
