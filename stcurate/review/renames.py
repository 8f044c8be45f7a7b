"""Recognise own data and benchmarks that were only renamed between two builds.

Own data is named after its file, so `v1.txt` and `v2.txt` would otherwise have no id in common.
"""

import pandas as pd

from stcurate.store.builds import BuildInfo
from stcurate.store.edits import EDITED_SUFFIX

_MIN_SHARED = 0.5  # a rename keeps more than this share of the smaller source's samples


def renamed_sources(
    old_info: BuildInfo, old_rows: pd.DataFrame, new_info: BuildInfo, new_rows: pd.DataFrame
) -> dict[str, str]:
    """Map the old name of each renamed source to its new one.

    The evidence is samples that have the same id, apart from the source's name, and the same crop or label.
    """
    lost, gained = (
        _own_sources_missing_from(old_info, new_info),
        _own_sources_missing_from(new_info, old_info),
    )
    if not lost or not gained:
        return {}
    old, new = _samples_of(lost, old_rows), _samples_of(gained, new_rows)
    old_sizes, new_sizes = old["source"].value_counts(), new["source"].value_counts()
    renamed: dict[str, str] = {}
    for column in ("digest", "label"):
        shared = old.dropna(subset=column).merge(new, on=["rest", column], suffixes=("_old", "_new"))
        counts = shared[["source_old", "source_new"]].value_counts()
        for (was, now), count in zip(counts.index, counts.tolist(), strict=True):
            is_free = was not in renamed and now not in renamed.values()
            if is_free and count > _MIN_SHARED * min(old_sizes[was], new_sizes[now]):
                renamed[was] = now
    return renamed


def renamed_benchmarks(old_info: BuildInfo, new_info: BuildInfo) -> dict[str, str]:
    """Map the old name of each benchmark that is edited in one build only to its new one."""
    old, new = (
        {part.set.removesuffix(EDITED_SUFFIX): part.set for part in info.parts if part.benchmark}
        for info in (old_info, new_info)
    )
    return {name: new[published] for published, name in old.items() if new.get(published, name) != name}


def rename_source(rows: pd.DataFrame, was: str, now: str) -> None:
    """Give a source's rows the ids and the set that they have under its new name."""
    ids = rows["id"]
    rows["id"] = ids.mask(ids.str.startswith(f"{was}/"), now + ids.str.slice(len(was)))
    rows["set"] = rows["set"].replace(was, now)


def _own_sources_missing_from(info: BuildInfo, other: BuildInfo) -> set[str]:
    # Every public source that was written has a credit. One that was only guarded has none.
    own = {part.source for part in info.parts if part.written and part.source not in info.credits}
    return own - {part.source for part in other.parts}


def _samples_of(sources: set[str], rows: pd.DataFrame) -> pd.DataFrame:
    """Return the rows of some sources, with each id split into `source` and `rest`."""
    tables = []
    for source in sorted(sources):
        own = rows.loc[rows["id"].str.startswith(f"{source}/"), ["id", "label", "digest"]]
        tables.append(own.assign(source=source, rest=own["id"].str.slice(len(source))))
    return pd.concat(tables)
