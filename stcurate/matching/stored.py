"""Samples that lie in LMDBs: their images as the search for copies takes them, and their families."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_64_intdigest

from stcurate import hashing, images, progress
from stcurate.engine import Engine
from stcurate.matching.arrays import chunks
from stcurate.matching.families import join_families, name_families, pairs_with_key
from stcurate.matching.find import find_relatives
from stcurate.matching.fingerprints import FINGERPRINT_BYTES, Fingerprints, fingerprint_crop
from stcurate.matching.samples import NO_PHOTO, RANKS, Samples
from stcurate.store.builds import open_build
from stcurate.store.lmdbs import Reader, image_key
from stcurate.store.sets import StoredSet, is_own_build

_PER_TASK = 1024


@dataclass(frozen=True)
class StoredImages:
    """Some images of some LMDBs. It is small, so it can be sent to a worker."""

    paths: Sequence[Path]
    lmdb: NDArray[np.integer]  # for each image, a position in `paths`
    index: NDArray[np.integer]  # in its LMDB, from 1

    def take(self, which: NDArray[np.integer]) -> "StoredImages":
        return StoredImages(self.paths, self.lmdb[which], self.index[which])

    def read(self) -> Iterator[bytes]:
        """Yield each image's bytes. A missing image has none, and so cannot be decoded."""
        readers = [Reader(path) for path in self.paths]
        for number, index in zip(self.lmdb.tolist(), self.index.tolist(), strict=True):
            yield readers[number].get(image_key(index)) or b""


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


def families_of(sets: Sequence[StoredSet], engine: Engine) -> list[hashing.Hashes]:
    """Return each set's families, in the order of its samples. Equal numbers are one family, across sets too.

    A build's manifest states them. Other LMDBs are searched, as are builds from before that column.
    """
    counts = [len(Reader(stored.path)) for stored in sets]
    listed = [_listed_families(stored, count) for stored, count in zip(sets, counts, strict=True)]
    if len({stored.path.resolve().parents[2:3] for stored in sets}) <= 1 and all(map(np.all, listed)):
        return listed
    paths = [stored.path.resolve() for stored in sets]
    index = np.concatenate([np.arange(1, count + 1) for count in counts])
    stored_images = StoredImages(paths, np.repeat(np.arange(len(sets)), counts), index)
    if not len(index):
        return listed
    pieces = []
    with progress.bar("Fingerprinting", len(index), "samples") as advance:
        tasks = map(stored_images.take, chunks(np.arange(len(index)), _PER_TASK))
        for piece in engine.map(fingerprint_stored, tasks):
            pieces.append(piece)
            advance(len(piece[0]))
    fingerprints, sizes, digests = map(np.concatenate, zip(*pieces, strict=True))
    labels = [
        None if label is None else label.decode(errors="replace")
        for path, count in zip(paths, counts, strict=True)
        for label in Reader(path).raw_labels(1, count + 1)
    ]
    ranks = np.full(len(index), RANKS["train"], np.int8)
    relatives = find_relatives(
        Samples(fingerprints, sizes, digests, labels, ranks, stored_images.take), engine
    )
    photos = np.full(len(index), NO_PHOTO, np.uint64)
    family = join_families(pairs_with_key(np.concatenate(listed)), relatives.pairs, photos)
    return np.split(name_families(family, digests), np.cumsum(counts)[:-1])


def _listed_families(stored: StoredSet, count: int) -> hashing.Hashes:
    """Return the families that a build's manifest states for one of its sets, or else zeros."""
    families, path = np.zeros(count, np.uint64), stored.path.resolve()
    if len(path.parents) > 2 and is_own_build(path.parents[2]):
        rows = open_build(path.parents[2]).manifest(["split", "set", "index", "family"])
        rows = rows[(rows["split"] == path.parent.name) & (rows["set"] == path.name) & rows["index"].notna()]
        if len(rows) == count:
            families = rows.sort_values("index")["family"].to_numpy(np.uint64, na_value=0)
    return families
