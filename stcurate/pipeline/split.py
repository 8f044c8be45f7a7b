"""Split: hold out validation and test words, whole photos at a time, and apply the recipe's selection."""

from collections.abc import Sequence
from fractions import Fraction

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from stcurate import hashing
from stcurate.formats.records import Part
from stcurate.pipeline.rows import Mask, by_part, drop, kept
from stcurate.recipe import Recipe
from stcurate.store.manifest import SPLITS

_LAST_FEW = 32  # photos on either side of the cut among which the exact count is sought


def split(rows: pd.DataFrame, parts: Sequence[Part], recipe: Recipe) -> None:
    shuffled = hashing.mix(rows["photo"].to_numpy(), recipe.split.seed)
    for source in dict.fromkeys(part.source for part in parts if part.hold_out):
        giving = [part.source == source and bool(part.hold_out) for part in parts]
        pool = np.flatnonzero(by_part(rows, giving) & kept(rows))
        survivors = len(pool)
        for name in parts[giving.index(True)].hold_out:
            _, photo, words = np.unique(shuffled[pool], return_inverse=True, return_counts=True)
            taken = choose_photos(words, _share(survivors, getattr(recipe.split, name)))[photo]
            rows.loc[pd.Index(pool[taken]), "split"] = name
            pool = pool[~taken]


def choose_photos(words: NDArray[np.integer], target: int) -> Mask:
    """Take photos from the front until their words number `target`, or as near as can be from below."""
    taken = np.zeros(len(words), bool)
    fitting = np.flatnonzero(words <= target)
    cut = int(np.searchsorted(np.cumsum(words[fitting]), target, side="right"))
    settled = max(cut - _LAST_FEW, 0)
    taken[fitting[:settled]] = True
    gap = target - int(words[taken].sum())

    later = fitting[cut + _LAST_FEW :]
    of_each_size = later[np.sort(np.unique(words[later], return_index=True)[1])]
    choices = [*fitting[settled : cut + _LAST_FEW], *of_each_size]
    sums = [1]  # bit s of sums[i] is set when some of the last i choices add up to s
    for photo in reversed(choices):
        sums.append((sums[-1] | sums[-1] << int(words[photo])) & ((2 << gap) - 1))
    gap = sums.pop().bit_length() - 1
    for photo, rest in zip(choices, reversed(sums), strict=True):
        if words[photo] <= gap and rest >> (gap - int(words[photo])) & 1:
            taken[photo] = True
            gap -= int(words[photo])
    return taken


def unwritten(rows: pd.DataFrame, parts: Sequence[Part]) -> Mask:
    """Rows that are read only to validate or to be guarded."""
    written = np.array([[name in part.written for name in SPLITS] for part in parts])
    return np.asarray(~written[rows["part"].to_numpy(), rows["split"].cat.codes.to_numpy()])


def select(rows: pd.DataFrame, parts: Sequence[Part], recipe: Recipe) -> None:
    """Keep the recipe's fraction of each training set. A smaller fraction is a subset of a larger one."""
    left = unwritten(rows, parts)
    if recipe.select.fraction < 1:
        training = np.flatnonzero(kept(rows) & (rows["split"] == "train"))
        sources = rows["source"].cat.codes.to_numpy()[training]
        for source in np.unique(sources):
            pool = training[sources == source]
            order = np.argsort(hashing.mix(np.arange(len(pool), dtype=np.uint64), recipe.split.seed))
            left[pool[order[_share(len(pool), recipe.select.fraction) :]]] = True
    drop(rows, left, "not_selected")


def _share(count: int, share: float) -> int:
    return int(count * Fraction(str(share)))  # in floats, 100 × 0.29 is just under 29
