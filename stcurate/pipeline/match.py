"""Match: mark duplicates and leaks."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from stcurate.adapters.base import Part
from stcurate.engine import Engine
from stcurate.pipeline.cache import Crops
from stcurate.pipeline.rows import by_part, drop, kept
from stcurate.recipe import Recipe

_RANKS = {"test": 1, "val": 2, "train": 3, "unlabeled": 4}  # a benchmark has rank 0; the lowest survives


def match(rows: pd.DataFrame, parts: Sequence[Part], recipe: Recipe, crops: Crops, engine: Engine) -> None:
    rank = rows["split"].map(_RANKS).to_numpy(np.int8) * ~by_part(rows, [part.benchmark for part in parts])
    alive = np.flatnonzero(kept(rows))
    alive = alive[np.argsort(rank[alive], kind="stable")]
    digests = crops.entries["digest"][rows["slot"].to_numpy()[alive]]
    _, first, group = np.unique(digests, return_index=True, return_inverse=True)
    original = np.arange(len(rows))
    original[alive] = alive[first[group]]
    repeats = (original != np.arange(len(rows))) & (rank > 0)
    if recipe.match.leaks and not recipe.match.only:
        drop(rows, repeats & (rank[original] < rank), "leak")
    if recipe.match.duplicates:
        drop(rows, repeats & (rank[original] == rank), "duplicate")
    rows["match"] = (
        rows["id"].take(original).set_axis(rows.index).where(rows["reason"].isin(["leak", "duplicate"]))
    )
