"""The table that passes through the steps, with one row for each annotation. No step deletes a row.

Its columns are the manifest's (`store/manifest.py`) and these working ones, which are not stored:

| Column | Set by | Meaning |
| --- | --- | --- |
| `file` | parse | A hash of `image`, the name of the file within its part |
| `photo` | parse, relate | A hash that is equal for the words of one photo, or of its copies |
| `group` | parse | A hash of the group that own data states for the row; 0 if it states none |
| `precut` | parse | The image is the crop itself, so the row has no outline |
| `left`, `top`, `right`, `bottom` | parse | The outline's box; all 0 for a pre-cut crop |
| `photo_width`, `photo_height` | parse | The size of photo that the outline assumes; 0 if none is stated |
| `repeated` | relate | The row is a copy of another, so it does not count towards a split's share |
| `keep` | edit | An edit overrules the rules and matches for this row |
| `slot` | cut | The row's position in `Crops.entries`; -1 if it was dropped before `cut` |

Until `number_samples`, `width` and `height` are 0 where they are not known.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

Mask = NDArray[np.bool_]

# The reasons that a `keep` edit overrules. The others say that there is no crop, or no label, to keep.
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
    if reason in OVERRULED:
        new &= ~rows["keep"].to_numpy()
    if new.any():
        rows.loc[new, "reason"] = reason
