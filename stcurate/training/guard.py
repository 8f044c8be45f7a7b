"""Checkpoints are never chosen on a benchmark, whatever its folder is called."""

from collections import defaultdict
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from random import Random

import cv2
import numpy as np
from numpy.typing import NDArray

from stcurate import images
from stcurate.errors import StcurateError
from stcurate.store.datasets import StoredSet
from stcurate.store.records import Reader

SAMPLED = 200
SAME = 0.985  # correlation of thumbnails: above other photos of a word, below recompression and rescaling
MAX_SHARE = 0.25  # a few leaks are `check`'s business; this much is a copy


def refuse_benchmarks(validation: Sequence[StoredSet], tests: Sequence[StoredSet]) -> None:
    """Raise if much of a validation set is in a test set, or the reverse."""
    readers = {stored.path: Reader(stored.path) for stored in (*validation, *tests)}

    @cache
    def by_label(path: Path) -> dict[str, list[int]]:
        indices = defaultdict(list)
        for index in range(1, len(readers[path]) + 1):
            indices["".join(filter(str.isalnum, readers[path].label(index) or "")).lower()].append(index)
        return indices

    @cache
    def sample(path: Path) -> list[tuple[str, int]]:
        records = [(label, index) for label, indices in by_label(path).items() for index in indices]
        return Random(0).sample(records, min(SAMPLED, len(records)))

    @cache
    def thumbnail(path: Path, index: int) -> NDArray[np.float32]:
        try:
            grey = images.decode(readers[path].image(index), grey=True).pixels
        except images.UnreadableImageError:
            grey = np.zeros((1, 1), np.uint8)
        small = cv2.resize(grey, (32, 12), interpolation=cv2.INTER_AREA).astype(np.float32).ravel()
        small -= small.mean()
        return np.asarray(small / (np.linalg.norm(small) + 1e-3), np.float32)

    def much_of(part: Path, whole: Path) -> bool:
        twins = [(index, others) for label, index in sample(part) if (others := by_label(whole).get(label))]
        needed = MAX_SHARE * len(sample(part))
        return len(twins) > needed and needed < sum(
            any(thumbnail(part, index) @ thumbnail(whole, other) > SAME for other in others)
            for index, others in twins
        )

    for val in validation:
        for test in tests:
            if much_of(val.path, test.path) or much_of(test.path, val.path):
                raise StcurateError(
                    f"{val.path}: this validation set holds the samples of the test set '{test.name}'. A "
                    "checkpoint chosen on it would inflate that score. Remove it, or name another with --val."
                )
