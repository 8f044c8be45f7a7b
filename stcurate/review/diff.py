"""What changed between two builds, sample by sample. It reads their manifests and no image."""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from itertools import repeat
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from stcurate.review.renames import rename_source, renamed_benchmarks, renamed_sources
from stcurate.store.builds import Build, open_build
from stcurate.store.comparable import changed_settings, flattened, outline_hashes

KINDS = {
    "added": "kept now, and absent or dropped before",
    "removed": "kept before, and absent or dropped now",
    "moved": "in another split or set",
    "relabelled": "another label",
    "recropped": "another outline or crop size",
    "image_changed": "the same outline, but other stored bytes",
    "reason_changed": "dropped in both for different reasons, or dropped in one and absent from the other",
}
_COLUMNS = ["id", "split", "set", "reason", "index", "label", "polygon", "width", "height", "digest", "edit"]
_IGNORED_SETTINGS = ("inputs", "description", "edits")  # what these change shows in the samples
Rows = NDArray[np.intp]  # positions in a manifest; -1 where a sample is absent from it


class Change(msgspec.Struct, gc=False):
    kind: str
    id: str
    set: str  # as `split/name`; where it is now, or else was
    label: str | None
    before: str | None
    after: str | None
    edit: str | None = None  # the action that the edits file has for it, in the later build


class SettingChange(msgspec.Struct):
    key: str
    before: str
    after: str


class SetChange(msgspec.Struct):
    set: str
    before: int
    after: int
    counts: dict[str, int]  # by kind
    reordered: bool


class Diff(msgspec.Struct, kw_only=True):
    before: Path
    after: Path
    same: bool
    settings: list[SettingChange]
    counts: dict[str, int]  # by kind; whole, whatever the limit
    sets: list[SetChange]  # those that changed
    changes: list[Change]


class _Side:
    """One build's manifest. A row's place is its `split/set`."""

    def __init__(self, rows: pd.DataFrame) -> None:
        self.rows = rows
        self.place, names = pd.factorize(rows["split"] + "/" + rows["set"])
        self.places: list[str] = names.tolist()
        self.kept = np.append(rows["reason"].isna().to_numpy(), False)  # the last is for row -1
        sizes = np.bincount(self.place, self.kept[:-1]).astype(int).tolist()
        self.sizes = dict(zip(self.places, sizes, strict=True))

    def column(self, name: str, at: Rows) -> Any:
        return pa.array(self.rows[name]).take(pa.array(at, mask=at < 0))

    def place_names(self, at: Rows) -> list[str]:
        return [self.places[code] for code in self.place[at].tolist()]

    def states(self, at: Rows) -> list[str]:
        reasons = self.column("reason", at).to_pylist()
        return [
            reason or ("absent" if row < 0 else "kept")
            for reason, row in zip(reasons, at.tolist(), strict=True)
        ]

    def labels(self, at: Rows) -> list[str | None]:
        return list(self.column("label", at).to_pylist())

    def outlines(self, at: Rows) -> list[str]:
        columns = (self.column(name, at).to_pylist() for name in ("width", "height", "polygon"))
        return [
            f"{width}×{height}" + (" at " + ",".join(f"{x:.10g}" for x in polygon) if polygon else "")
            for width, height, polygon in zip(*columns, strict=True)
        ]

    def digests(self, at: Rows) -> list[str]:
        return [f"{digest:016x}" for digest in self.column("digest", at).to_pylist()]


class _Changed(NamedTuple):
    """The samples with one kind of change."""

    old_rows: Rows
    new_rows: Rows
    describe: Callable[[_Side, Rows], Sequence[str | None]]  # gives the values before and after


def diff(before: Build | Path | str, after: Build | Path | str, *, limit: int | None = None) -> Diff:
    """List the samples that differ between two builds. `limit` caps those listed of each kind."""
    first, second = open_build(before), open_build(after)
    old_manifest, new_manifest = first.manifest(_COLUMNS), second.manifest(_COLUMNS)
    settings = [
        SettingChange(key, was, now)
        for key, was, now in changed_settings(flattened(first.info.recipe), flattened(second.info.recipe))
        if key not in _IGNORED_SETTINGS
    ]
    for was, now in renamed_sources(first.info, old_manifest, second.info, new_manifest).items():
        settings.append(SettingChange("source", was, now))
        rename_source(old_manifest, was, now)
    for was, now in renamed_benchmarks(first.info, second.info).items():
        settings.append(SettingChange("benchmark", was, now))
        old_manifest["set"] = old_manifest["set"].replace(was, now)

    old, new = _Side(old_manifest), _Side(new_manifest)
    changed, reordered = _compare(old, new)
    changes: list[Change] = []
    counts: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for kind, found in changed.items():
        gone = (found.new_rows < 0) | (kind == "removed")  # these are shown where they were
        room = len(gone) if limit is None else limit
        for side, rows, chosen in ((old, found.old_rows, gone), (new, found.new_rows, ~gone)):
            for code, count in enumerate(np.bincount(side.place[rows[chosen]]).tolist()):
                counts[side.places[code]][kind] += count
            listed = np.flatnonzero(chosen)[:room]
            room -= len(listed)
            changes += map(
                Change,
                repeat(kind),
                side.column("id", rows[listed]).to_pylist(),
                side.place_names(rows[listed]),
                side.labels(rows[listed]),
                found.describe(old, found.old_rows[listed]),
                found.describe(new, found.new_rows[listed]),
                new.column("edit", found.new_rows[listed]).to_pylist(),
            )

    sets = [
        SetChange(
            set=place,
            before=old.sizes.get(place, 0),
            after=new.sizes.get(place, 0),
            counts={kind: count for kind, count in counts[place].items() if count},
            reordered=place in reordered,
        )
        for place in sorted({*old.places, *new.places})
    ]
    sets = [s for s in sets if s.counts or s.reordered or s.before != s.after]
    return Diff(
        before=first.folder,
        after=second.folder,
        same=not (settings or sets),
        settings=settings,
        counts={kind: len(found.old_rows) for kind, found in changed.items()},
        sets=sets,
        changes=changes,
    )


def _compare(old: _Side, new: _Side) -> tuple[dict[str, _Changed], set[str]]:
    """Return the changed samples by kind, and the sets whose samples are in another order."""
    old_rows, new_rows = _paired(old, new)

    def differs(column: str, blank: object) -> NDArray[np.bool_]:
        was, now = old.column(column, old_rows), new.column(column, new_rows)
        return np.asarray(pc.not_equal(was.fill_null(blank), now.fill_null(blank)))

    was_kept, is_kept = old.kept[old_rows], new.kept[new_rows]
    both = was_kept & is_kept
    new_codes = pd.Index(new.places).get_indexer(pd.Index(old.places))
    moved = both & (new_codes[old.place[old_rows]] != new.place[new_rows])
    recropped = both & (outline_hashes(old.rows)[old_rows] != outline_hashes(new.rows)[new_rows])
    tests = (
        ("added", ~was_kept & is_kept, _Side.states),
        ("removed", was_kept & ~is_kept, _Side.states),
        ("moved", moved, _Side.place_names),
        ("relabelled", both & differs("label", ""), _Side.labels),
        ("recropped", recropped, _Side.outlines),
        ("image_changed", both & ~recropped & differs("digest", 0), _Side.digests),
        ("reason_changed", ~was_kept & ~is_kept & differs("reason", ""), _Side.states),
    )
    changed = {
        kind: _Changed(old_rows[hit], new_rows[hit], describe) for kind, hit, describe in tests if hit.any()
    }
    stayed = both & ~moved
    return changed, _reordered(old, new, old_rows[stayed], new_rows[stayed])


def _paired(old: _Side, new: _Side) -> tuple[Rows, Rows]:
    """Return the old and the new row of each id. The newer build's ids come first, in its order."""
    found = pc.index_in(pa.array(new.rows["id"]), pa.array(old.rows["id"]))
    in_old = np.asarray(found.fill_null(-1), np.intp)
    lost = np.ones(len(old.rows), bool)
    lost[in_old[in_old >= 0]] = False
    old_rows = np.concatenate([in_old, np.flatnonzero(lost)])
    new_rows = np.concatenate([np.arange(len(in_old)), np.full(lost.sum(), -1)])
    return old_rows, new_rows


def _reordered(old: _Side, new: _Side, old_rows: Rows, new_rows: Rows) -> set[str]:
    """Return the sets in which these samples are in another order."""
    old_index = old.rows["index"].to_numpy(np.int64, na_value=0)[old_rows]
    new_index = new.rows["index"].to_numpy(np.int64, na_value=0)[new_rows]
    order = np.lexsort((new_index, new.place[new_rows]))
    place = new.place[new_rows][order]
    steps_back = (np.diff(place) == 0) & (np.diff(old_index[order]) < 0)
    return {new.places[code] for code in np.unique(place[1:][steps_back])}
