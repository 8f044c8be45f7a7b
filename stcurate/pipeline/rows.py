"""What every step does to the table: it looks up a row's part, and gives reasons. None deletes a row."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

Mask = NDArray[np.bool_]


def kept(rows: pd.DataFrame) -> Mask:
    return rows["reason"].isna().to_numpy()


def by_part(rows: pd.DataFrame, values: Sequence[Any] | NDArray[Any]) -> NDArray[Any]:
    """Spread one value for each part over that part's rows."""
    spread: NDArray[Any] = np.asarray(values)[rows["part"].to_numpy()]
    return spread


def drop(rows: pd.DataFrame, hit: "Mask | pd.Series[bool]", reason: str) -> None:
    """Give `reason` to the rows hit. The first reason that a row gets stands."""
    if (new := np.asarray(hit, dtype=bool) & kept(rows)).any():
        rows.loc[new, "reason"] = reason
