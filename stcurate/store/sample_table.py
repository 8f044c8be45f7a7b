"""The rows of a build, or of anyone's LMDBs, as one table."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from stcurate import progress
from stcurate.errors import StcurateError
from stcurate.store.builds import Build, is_build, open_build
from stcurate.store.lmdbs import Reader
from stcurate.store.sets import StoredSet

Dataset = Build | Path | str | None
EDIT_OUTCOMES = ("relabelled", "confirmed", "dropped", "kept")
_CHUNK = 1 << 16


class Sample(msgspec.Struct, kw_only=True):
    """One row of the manifest. A foreign LMDB gives only the first six fields."""

    row: int
    id: str
    split: str | None
    set: str
    index: int | None
    label: str | None
    reason: str | None = None
    match: str | None = None
    image: str | None = None
    polygon: list[float] | None = None
    width: int | None = None
    height: int | None = None
    score: float | None = None
    pseudo_label: str | None = None
    confidence: float | None = None
    part: int | None = None
    edit: str | None = None
    original_label: str | None = None
    overrules: str | None = None
    prediction: str | None = None  # this and the next come from `view --predictions`
    prediction_confidence: float | None = None

    @property
    def text(self) -> str:
        """The label, or else what the recogniser read."""
        return self.label or self.pseudo_label or ""

    @property
    def reading(self) -> str | None:
        """What a model read: its prediction, or else the reading of a detected word."""
        return self.pseudo_label if self.prediction is None else self.prediction

    @property
    def source_label(self) -> str:
        """The label before any edit, which an edits file gives as `was`."""
        return self.text if self.original_label is None else self.original_label

    @property
    def place(self) -> str:
        return f"{self.split}/{self.set}" if self.split else self.set


COLUMNS = list(Sample.__struct_fields__[1:])


def as_build(path: Dataset) -> Build | None:
    """Open the build at a path. The result is None for an LMDB or a tree of them."""
    if isinstance(path, Path | str) and not Path(path).exists():
        raise StcurateError(f"{path}: no such folder. Name a build, an LMDB or a tree of them.")
    if path is None or isinstance(path, Build) or is_build(Path(path)):
        return open_build(path)
    return None


def table_of(rows: pd.DataFrame) -> pa.Table:
    return pa.table({name: pa.array(rows[name]) for name in COLUMNS if name in rows})


def samples_at(table: pa.Table, rows: Iterable[int]) -> list[Sample]:
    """Read a few rows. Slices cost nothing, while `take` first joins the chunks of every column."""
    rows = [int(row) for row in rows]
    table = table.select([name for name in COLUMNS if name in table.column_names])
    found = pa.concat_tables([table.slice(row, 1) for row in rows] or [table[:0]]).to_pylist()
    return [Sample(row=row, **fields) for row, fields in zip(rows, found, strict=True)]


def true_rows(mask: Any) -> np.typing.NDArray[np.intp]:
    """Return the positions at which an Arrow mask is true."""
    return np.flatnonzero(np.asarray(pc.fill_null(mask, False)))


def foreign_table(sets: Sequence[StoredSet]) -> pa.Table:
    """Read the labels of LMDBs with no manifest. An id is the set and the index, as in `train/signs#12`."""
    chunks = [foreign_rows(StoredSet(None, "", Path()), 1, pa.array([], pa.string()))]
    with progress.bar("Reading labels", None, "labels") as advance:
        for stored in sets:
            with Reader(stored.path) as reader:
                count = reader.usable_count()
                for start in range(1, count + 1, _CHUNK):
                    raw = reader.raw_labels(start, min(start + _CHUNK, count + 1))
                    labels = [label if label is None else label.decode(errors="replace") for label in raw]
                    chunks.append(foreign_rows(stored, start, pa.array(labels, pa.string())))
                    advance(len(raw))
    return pa.concat_tables(chunks)


def foreign_rows(stored: StoredSet, start: int, labels: pa.Array | pa.ChunkedArray) -> pa.Table:
    """Make the rows of a run of samples of one such LMDB, from the index `start`."""
    index = pa.array(np.arange(start, start + len(labels)), pa.int64())
    return pa.table(
        {
            "id": pc.binary_join_element_wise(stored.title, index.cast(pa.string()), "#"),
            "split": pa.repeat(pa.scalar(stored.split, pa.string()), len(labels)),
            "set": pa.repeat(stored.name, len(labels)),
            "index": index,
            "label": labels,
        }
    )


def edit_counts(rows: pd.DataFrame) -> dict[str, int]:
    """Count rows by what their edit does. A `keep` with a label counts as kept."""
    edits = rows["edit"]
    is_relabel, has_changed = edits.isin(["relabel"]), rows["original_label"].notna()
    hits = is_relabel & has_changed, is_relabel & ~has_changed, edits.isin(["drop"]), edits.isin(["keep"])
    return {outcome: int(hit.sum()) for outcome, hit in zip(EDIT_OUTCOMES, hits, strict=True) if hit.any()}
