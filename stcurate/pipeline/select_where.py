"""`--where`: leave out the samples that do not meet a condition.

It comes after splitting and matching. So the rest keep the splits that they have in the whole build,
and a test sample that is left out is still guarded.
"""

from collections.abc import Iterator, Sequence

import pandas as pd

from stcurate import catalogue
from stcurate.errors import StcurateError
from stcurate.formats.records import Part
from stcurate.pipeline.rows import by_part, kept
from stcurate.store.where import parse_where

_NUMBERED_LATER = ("index", "digest")


def select_where(rows: pd.DataFrame, parts: Sequence[Part], condition: str) -> list[str]:
    """Give `not_selected` to the rows that fail. A public benchmark stays whole if any row passes."""
    if not condition:
        return []
    where = parse_where(condition)
    for name in _NUMBERED_LATER:
        if name in where.columns:
            raise StcurateError(
                f"--where: '{name}' is not known until a build is written. Use it with `export`."
            )
    alive = kept(rows)
    passes = where.mask(rows)
    whole = []
    for name in dict.fromkeys(_benchmarks(parts)):
        members = alive & by_part(rows, [part.set == name and part.split == "test" for part in parts])
        if passes[members].any() and not passes[members].all():
            passes = passes | members
            whole.append(name)
    if alive.any() and not passes[alive].any():
        raise StcurateError(f"--where {condition}: no sample meets it, so nothing was written.")
    rows.loc[alive & ~passes, "reason"] = "not_selected"  # also the rows that an edit keeps
    if not whole:
        return []
    return [f"--where left these benchmarks whole, so that their scores compare: {', '.join(whole)}."]


def _benchmarks(parts: Sequence[Part]) -> Iterator[str]:
    """Yield the sets that are public benchmarks, also where they come from an earlier build."""
    public = {variant.name for source in catalogue.catalogue().values() for variant in source.benchmarks}
    return (part.set for part in parts if part.promised or (part.keeps_split and part.set in public))
