"""What changed between two builds, sample by sample. It reads their manifests and no image."""

from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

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
_COLUMNS = ["id", "split", "set", "reason", "index", "label", "polygon", "width", "height", "digest"]
Rows = NDArray[np.intp]  # positions in a manifest; -1 where a sample is absent from it


class Change(msgspec.Struct, gc=False):
    kind: str
    id: str
    set: str  # as `split/name`; where it is now, or else was
    label: str | None
    before: str | None
    after: str | None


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
    """One build's manifest."""

    def __init__(self, build: Build) -> None:
        self.rows = rows = build.manifest(_COLUMNS)
        codes, pairs = pd.factorize(rows["split"] + "/" + rows["set"])
        self.places: list[str] = pairs.tolist()
        self.place = codes
        self.kept = np.append(rows["reason"].isna().to_numpy(), False)  # the last is for row -1
        self.sizes = dict(
            zip(self.places, np.bincount(codes, self.kept[:-1]).astype(int).tolist(), strict=True)
        )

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


def diff(before: Build | Path | str, after: Build | Path | str, *, limit: int | None = None) -> Diff:
    """The samples added, removed, moved, relabelled or re-cropped. `limit` caps those listed of each kind."""
    first, second = open_build(before), open_build(after)
    old, new = _Side(first), _Side(second)
    recipes = (flattened(build.info.recipe) for build in (first, second))
    settings = [
        SettingChange(*x) for x in changed_settings(*recipes) if x[0] not in ("inputs", "description")
    ]
    settings += _follow_renames(first, second, old)
    a, b = _paired(old, new)

    both = old.kept[a] & new.kept[b]
    places = np.array([new.places.index(p) if p in new.places else -1 for p in old.places])
    moved = both & (places[old.place[a]] != new.place[b])
    recropped = both & (outline_hashes(old.rows)[a] != outline_hashes(new.rows)[b])

    def differs(name: str, blank: object) -> NDArray[np.bool_]:
        return np.asarray(
            pc.not_equal(old.column(name, a).fill_null(blank), new.column(name, b).fill_null(blank))
        )

    tests: dict[str, tuple[NDArray[np.bool_], Callable[[_Side, Rows], list[Any]]]] = {
        "added": (~old.kept[a] & new.kept[b], _Side.states),
        "removed": (old.kept[a] & ~new.kept[b], _Side.states),
        "moved": (moved, _Side.place_names),
        "relabelled": (both & differs("label", ""), _Side.labels),
        "recropped": (recropped, _Side.outlines),
        "image_changed": (both & ~recropped & differs("digest", 0), _Side.digests),
        "reason_changed": (~old.kept[a] & ~new.kept[b] & differs("reason", ""), _Side.states),
    }
    changes: list[Change] = []
    counts: dict[str, Counter[str]] = {place: Counter() for place in sorted({*old.places, *new.places})}
    for kind, (hit, describe) in tests.items():
        at = np.flatnonzero(hit)
        gone = (b[at] < 0) | (kind == "removed")
        room = len(at) if limit is None else limit
        for side, rows, pairs in ((old, a, at[gone]), (new, b, at[~gone])):
            for code, count in enumerate(np.bincount(side.place[rows[pairs]]).tolist()):
                counts[side.places[code]][kind] += count
            if len(listed := pairs[:room]):
                room -= len(listed)
                own = rows[listed]
                columns = side.column("id", own).to_pylist(), side.place_names(own), side.labels(own)
                values = describe(old, a[listed]), describe(new, b[listed])
                changes += map(Change, [kind] * len(listed), *columns, *values)

    reordered = _reordered(old, new, a[both & ~moved], b[both & ~moved])
    sets = [
        SetChange(place, old.sizes.get(place, 0), new.sizes.get(place, 0), dict(+tally), place in reordered)
        for place, tally in counts.items()
    ]
    sets = [s for s in sets if s.counts or s.reordered or s.before != s.after]
    return Diff(
        before=first.folder,
        after=second.folder,
        same=not (settings or sets),
        settings=settings,
        counts={kind: int(hit.sum()) for kind, (hit, _) in tests.items() if hit.any()},
        sets=sets,
        changes=changes,
    )


def _follow_renames(first: Build, second: Build, old: _Side) -> list[SettingChange]:
    """Own data is named after its file, so `v1.txt` and `v2.txt` would otherwise have no id in common."""
    names = [
        dict.fromkeys(part.source for part in build.info.parts if part.source not in build.info.credits)
        for build in (first, second)
    ]
    lost, gained = ([name for name in own if name not in other] for own, other in (names, names[::-1]))
    if len(lost) != len(gained):
        return []
    for was, now in zip(lost, gained, strict=True):
        ids = old.rows["id"]
        old.rows["id"] = ids.mask(ids.str.startswith(f"{was}/"), now + ids.str.slice(len(was)))
        old.places = [f"{p.partition('/')[0]}/{now}" if p.partition("/")[2] == was else p for p in old.places]
    old.sizes = dict(zip(old.places, old.sizes.values(), strict=True))
    return [SettingChange("source", was, now) for was, now in zip(lost, gained, strict=True)]


def _paired(old: _Side, new: _Side) -> tuple[Rows, Rows]:
    """For each id of either build, its row in both. The newer build's come first, in its order."""
    a = np.asarray(pc.index_in(pa.array(new.rows["id"]), pa.array(old.rows["id"])).fill_null(-1), np.intp)
    lost = np.ones(len(old.rows), bool)
    lost[a[a >= 0]] = False
    return np.r_[a, np.flatnonzero(lost)], np.r_[np.arange(len(a)), np.full(lost.sum(), -1)]


def _reordered(old: _Side, new: _Side, a: Rows, b: Rows) -> set[str]:
    """The sets in which the samples that stayed are in another order."""
    was, now = (side.rows["index"].to_numpy(np.int64, na_value=0)[at] for side, at in ((old, a), (new, b)))
    order = np.lexsort((now, new.place[b]))
    place = new.place[b][order]
    return {
        new.places[code] for code in np.unique(place[1:][(np.diff(place) == 0) & (np.diff(was[order]) < 0)])
    }
