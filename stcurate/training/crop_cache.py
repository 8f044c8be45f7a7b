"""Decoded crops, kept in memory as far as they fit, so that later epochs only copy them."""

from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import tee
from pathlib import Path

import numpy as np
import psutil
from numpy.typing import NDArray

from stcurate.engine import LocalEngine
from stcurate.networks.hardware import local_processes
from stcurate.networks.input_shape import DecodedCrops, Shape, decode_records
from stcurate.training.selection import Subset

Numbers = NDArray[np.int64]

# A stage has up to three caches: for labelled, unlabeled and validation crops. Each may take this share of
# the free memory. The ceiling is for jobs that are granted only a part of a large machine.
MEMORY_SHARE = 1 / 8
MAX_CACHE_BYTES = 4 << 30
_CONTAINER_LIMIT = Path("/sys/fs/cgroup/memory.max")
_NOT_CACHED = -1


def cache_bytes() -> int:
    """Return how much memory one cache may take."""
    free = psutil.virtual_memory().available
    if _CONTAINER_LIMIT.is_file() and (limit := _CONTAINER_LIMIT.read_text().strip()).isdecimal():
        free = min(free, int(limit))
    return min(int(free * MEMORY_SHARE) // local_processes(), MAX_CACHE_BYTES)


class CropCache:
    """The crops of some sets, numbered from 0 through all of them.

    The crops that are asked for first are kept, until the cache is full. What it returns does not depend on
    what it holds, nor on the number of workers.
    """

    def __init__(self, sets: Sequence[Subset], shape: Shape, workers: int, *, exact: bool) -> None:
        self.sets, self.workers = sets, workers
        self.decode = partial(decode_records, shape, exact)
        self.starts = np.cumsum([0, *map(len, sets)])
        self.capacity = min(len(self), cache_bytes() // (shape.height * shape.width * shape.channels))
        self.kept = DecodedCrops.blank(self.capacity, shape)
        self.rows = np.full(len(self), _NOT_CACHED, np.int32)  # where in `kept` each crop is
        self.filled = 0

    def __len__(self) -> int:
        return int(self.starts[-1])

    def set_of(self, number: int) -> int:
        """Return the place in `sets` of the set that holds a crop."""
        return int(self.starts.searchsorted(number, "right")) - 1

    def load(self, requests: Iterable[Numbers]) -> Iterator[tuple[Numbers, DecodedCrops]]:
        """Yield each request with its crops. Workers, if there are any, decode ahead."""
        ahead, behind = tee((numbers, self._missing(numbers)) for numbers in requests)
        tasks = (self._records(missing) for _, missing in ahead)
        results = (
            LocalEngine(self.workers).map(self.decode, tasks) if self.workers else map(self.decode, tasks)
        )
        for decoded, (numbers, missing) in zip(results, behind, strict=True):
            yield numbers, self._assemble(numbers, missing, decoded)

    def get(self, numbers: Numbers) -> DecodedCrops:
        """Return crops at once, without the workers."""
        missing = self._missing(numbers)
        return self._assemble(numbers, missing, self.decode(self._records(missing)))

    def _missing(self, numbers: Numbers) -> Numbers:
        return np.unique(numbers[self.rows[numbers] == _NOT_CACHED])

    def _records(self, ascending: Numbers) -> list[tuple[Path, list[int]]]:
        by_set = np.split(ascending, ascending.searchsorted(self.starts[1:-1]))
        return [
            (subset.stored.path, subset.indices[numbers - start].tolist())
            for subset, start, numbers in zip(self.sets, self.starts[:-1], by_set, strict=True)
            if len(numbers)
        ]

    def _assemble(self, numbers: Numbers, missing: Numbers, decoded: DecodedCrops) -> DecodedCrops:
        """Keep what was just decoded if there is room, and gather a request's crops."""
        # An earlier request, which was being decoded at the same time, may have brought the same crop.
        new = np.flatnonzero(self.rows[missing] == _NOT_CACHED)[: self.capacity - self.filled]
        free_rows = np.arange(self.filled, self.filled + len(new))
        self.kept.put(free_rows, decoded.take(new))
        self.rows[missing[new]] = free_rows
        self.filled += len(new)

        rows = self.rows[numbers]
        cached, fresh = np.flatnonzero(rows != _NOT_CACHED), np.flatnonzero(rows == _NOT_CACHED)
        if not len(fresh):
            return self.kept.take(rows)
        crops = decoded.take(missing.searchsorted(numbers).clip(max=len(missing) - 1))
        crops.put(cached, self.kept.take(rows[cached]))
        return crops
