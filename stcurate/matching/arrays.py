"""The kinds of array that matching passes around, and the ways it groups their positions."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float32]
Indices = NDArray[np.intp]
Mask = NDArray[np.bool_]


def chunks(indices: Indices, size: int) -> list[Indices]:
    return [indices[start : start + size] for start in range(0, len(indices), size)]


def groups(keys: NDArray[np.integer]) -> Iterator[tuple[int, Indices]]:
    """Yield each distinct key with the positions that hold it."""
    order = np.argsort(keys, kind="stable")
    bounds = np.flatnonzero(np.r_[True, np.diff(keys[order]) != 0, True]).tolist() if len(keys) else []
    for start, stop in pairwise(bounds):
        yield int(keys[order[start]]), order[start:stop]


def place_in_run(keys: NDArray[np.integer]) -> Indices:
    """Count from 0 along each run of equal keys in a sorted array."""
    return np.arange(len(keys)) - np.searchsorted(keys, keys)


def look_up(ids: Indices, keys: Indices, values: Indices) -> tuple[Indices, Indices]:
    """Return positions in `ids`, once with each value whose key is that id. `keys` is sorted."""
    starts = np.searchsorted(keys, ids)
    counts = np.searchsorted(keys, ids, side="right") - starts
    positions = np.repeat(np.arange(len(ids)), counts)
    return positions, values[
        np.arange(len(positions)) + np.repeat(starts - (np.cumsum(counts) - counts), counts)
    ]


def lowest_of_each(keys: Indices, values: Floats) -> Mask:
    """Mark, for each distinct key, the position with the lowest value."""
    order, lowest = np.argsort(values, kind="stable"), np.zeros(len(keys), bool)
    lowest[order[np.unique(keys[order], return_index=True)[1]]] = True
    return lowest


def pair_keys(first: Indices, second: Indices) -> Indices:
    """Give each ordered pair of positions one number."""
    return first << 32 | second


def components(count: int, first: Indices, second: Indices) -> Indices:
    """Return, for each of `count` things, the lowest one that a chain of links joins it to."""
    if not len(first):
        return np.arange(count)
    # Imported here, as it takes a tenth of a second that workers and most small builds need not spend.
    from scipy.sparse import coo_array, csgraph

    graph = coo_array((np.ones(len(first), bool), (first, second)), shape=(count, count))
    found, component = csgraph.connected_components(graph, directed=False)
    lowest = np.full(found, count)
    np.minimum.at(lowest, component, np.arange(count))
    return np.asarray(lowest[component])
