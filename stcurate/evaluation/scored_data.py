"""The labelled samples that are scored."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa

from stcurate.catalogue import catalogue
from stcurate.errors import StcurateError
from stcurate.store.edits import EDITED_SUFFIX
from stcurate.store.sample_table import Dataset, as_build
from stcurate.store.set_rows import BASIC_COLUMNS, rows_of_sets
from stcurate.store.sets import find_sets, main_split, select_sets
from stcurate.store.splits import PAPER_SETS, benchmark_of
from stcurate.store.where import SUBSET_SUFFIX, parse_where


@dataclass
class ScoredSet:
    name: str
    lmdb: Path
    rows: pa.Table  # id, split, set, index and label
    benchmark: str | None  # the public benchmark that these rows are all of
    origin: str | None  # the public benchmark that they come from, also if it is edited or filtered


@dataclass
class ScoredData:
    folder: Path
    split: str
    sets: list[ScoredSet]

    @property
    def rows(self) -> pa.Table:
        return pa.concat_tables(scored.rows for scored in self.sets)


def choose_samples(
    data: Dataset, split: str | None, names: Iterable[str] | str, where: str | None
) -> ScoredData:
    """Choose the rows that meet `where` in the named sets of a split: by default `test`, or else `val`."""
    condition = parse_where(where) if where else None
    build = as_build(data)
    found = find_sets(build or data)
    split = split or main_split(found, "test", "val")
    chosen = select_sets(found, split, names)
    sets = []
    for stored, rows in zip(chosen, rows_of_sets(build, chosen, condition), strict=True):
        if rows["label"].null_count:
            raise StcurateError(
                f"{stored.path}: {rows['label'].null_count:,} samples have no label to score against. "
                "Leave the set out with --sets, or read it with `stcurate predict`."
            )
        named = benchmark_of(stored.name, stored.path)
        benchmark = named if named and named.endswith(f"-{len(rows)}") else None
        origin = named or _changed_benchmark(stored.name)
        if len(rows):
            sets.append(ScoredSet(stored.name, stored.path, rows.select(BASIC_COLUMNS), benchmark, origin))
    if not sets:
        remedy = f"None of the {split} samples meets --where." if where else "Name other data."
        raise StcurateError(f"{chosen[0].path}: holds no samples to score. {remedy}")
    sets.sort(key=lambda scored: (*PAPER_SETS, scored.origin).index(scored.origin))
    return ScoredData(build.folder if build else Path(str(data)), split, sets)


def _changed_benchmark(name: str) -> str | None:
    """Return the benchmark of which a set is an edited version, or a part that `export` wrote."""
    published = name.removesuffix(SUBSET_SUFFIX).removesuffix(EDITED_SUFFIX)
    known = (variant.name for source in catalogue().values() for variant in source.benchmarks)
    return published if published != name and published in known else None
