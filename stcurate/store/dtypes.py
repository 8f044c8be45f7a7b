"""The types of pandas columns, the same in pandas 2.2 as in pandas 3."""

import numpy as np
import pandas as pd
import pyarrow as pa

# Text kept in Arrow, with NaN where it is missing. Pandas 3 calls this "str"; pandas 2 takes that name for
# Python objects, and would turn None into "None".
try:
    TEXT_DTYPE = pd.StringDtype("pyarrow", na_value=np.nan)
except TypeError:
    TEXT_DTYPE = pd.api.types.pandas_dtype("string[pyarrow_numpy]")  # type: ignore[assignment]


def pandas_type(kind: pa.DataType) -> pd.api.extensions.ExtensionDtype | None:
    """Keep text and lists in Arrow's compact form. This is a `types_mapper` for `to_pandas`."""
    if pa.types.is_string(kind) or pa.types.is_large_string(kind):
        return TEXT_DTYPE
    return pd.ArrowDtype(kind) if pa.types.is_list(kind) else None
