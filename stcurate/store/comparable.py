"""What locks and diffs compare, in forms that are the same on every machine."""

from collections.abc import Iterator, Mapping
from typing import Any

import msgspec
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from stcurate import hashing


def outline_hashes(rows: pd.DataFrame) -> hashing.Hashes:
    """Hash each row's outline, to a hundredth of a pixel, together with its crop's size."""
    polygons = pa.array(rows["polygon"])
    lengths = np.asarray(pc.list_value_length(polygons).fill_null(0), np.int64)
    values = np.nan_to_num(np.asarray(pc.list_flatten(polygons), np.float64)).clip(-1e12, 1e12)
    ends = np.cumsum(lengths)
    places = (np.arange(len(values)) - np.repeat(ends - lengths, lengths)).astype(np.uint64)
    terms = hashing.mix(places << np.uint64(48), np.rint(values * 100).astype(np.int64))
    sums = np.concatenate([np.zeros(1, np.uint64), np.cumsum(terms, dtype=np.uint64)])
    sizes = (rows[side].to_numpy(np.int64, na_value=0) for side in ("width", "height"))
    return hashing.mix(sums[ends] - sums[ends - lengths], *sizes)


def flattened(recipe: Mapping[str, Any]) -> dict[str, Any]:
    """Turn a recipe into `{"rules.max_length": 25, ...}`. A table within a table stays one value."""
    flat: dict[str, Any] = {}
    for name, value in recipe.items():
        if isinstance(value, dict):
            flat |= {f"{name}.{key}": setting for key, setting in value.items()}
        else:
            flat[name] = value
    return flat


def changed_settings(old: Mapping[str, Any], new: Mapping[str, Any]) -> Iterator[tuple[str, str, str]]:
    """Yield each changed key with its old and new value. A key that only one side knows is no change."""
    for key in old:
        if key in new and old[key] != new[key]:
            yield key, msgspec.json.encode(old[key]).decode(), msgspec.json.encode(new[key]).decode()
