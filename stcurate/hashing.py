"""64-bit hashes that are the same on every machine."""

from collections.abc import Sequence

import msgspec
import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_64_hexdigest, xxh3_64_intdigest

Hashes = NDArray[np.uint64]


def digest(*values: object) -> str:
    """Return a hexadecimal digest of plain values and structs."""
    return xxh3_64_hexdigest(msgspec.json.encode(values, order="deterministic"))


def number(*values: object) -> int:
    """Return the `digest` of the values as a number."""
    return int(digest(*values), 16)


def hash_each(items: Sequence[bytes]) -> Hashes:
    return np.fromiter(map(xxh3_64_intdigest, items), np.uint64, len(items))


def mix(hashes: Hashes, *others: NDArray[np.integer] | int) -> Hashes:
    """Fold further columns or constants into each hash, with the SplitMix64 finaliser."""
    for other in others:
        hashes = (hashes + np.uint64(0x9E3779B97F4A7C15)) ^ np.asarray(other).astype(np.uint64)
        hashes = (hashes ^ (hashes >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
        hashes = (hashes ^ (hashes >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
        hashes ^= hashes >> np.uint64(31)
    return hashes


def first_equal(hashes: Hashes) -> NDArray[np.intp]:
    """Return, for each hash, the position where it first occurs."""
    _, first, group = np.unique(hashes, return_index=True, return_inverse=True)
    return first[group]
