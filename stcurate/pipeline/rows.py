"""The table that passes through the steps, with one row for each annotation. No step deletes a row.

Its columns are the manifest's (`store/manifest.py`) and the working ones that `docs/architecture.md` lists.
Until `number_samples`, `width` and `height` are 0 where they are not known.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from stcurate.store.edits import milder_than

Mask = NDArray[np.bool_]

# The reasons that a `keep` edit can overrule. The others say that there is no crop, or no label, to keep.
OVERRULED = (
    *("not_in_variant", "dont_care", "charset", "too_long", "vertical", "too_small", "photo_size"),
    *("low_score", "upside_down", "low_confidence", "too_short", "repeated_text"),
    *("leak", "near_copy", "shared_photo", "duplicate", "label_conflict"),
)


def kept(rows: pd.DataFrame) -> Mask:
    """Mark the rows that have no reason to be dropped so far."""
    return rows["reason"].isna().to_numpy()


def by_part(rows: pd.DataFrame, values: Sequence[Any] | NDArray[Any]) -> NDArray[Any]:
    """Spread one value for each part over that part's rows."""
    spread: NDArray[Any] = np.asarray(values)[rows["part"].to_numpy()]
    return spread


def drop(rows: pd.DataFrame, hit: "Mask | pd.Series[bool]", reason: str) -> None:
    """Give `reason` to the rows hit. The first reason that a row gets stands."""
    new = np.asarray(hit, dtype=bool) & kept(rows)
    if reason in OVERRULED and rows["keep"].any():
        new &= ~rows["keep"].to_numpy() | rows["overrules"].isin(milder_than(reason)).to_numpy()
    if new.any():
        rows.loc[new, "reason"] = reason
