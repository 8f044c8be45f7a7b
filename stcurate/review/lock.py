"""Locks: a few counts and digests for each set, small enough to commit and review."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import pandas as pd
import pyarrow as pa
from xxhash import xxh3_64_hexdigest, xxh3_64_intdigest

from stcurate import hashing, images
from stcurate.errors import StcurateError
from stcurate.limits import MAX_LOCK_BYTES
from stcurate.review.check.findings import Example, Finding, finding
from stcurate.store import files
from stcurate.store.builds import Build, open_build
from stcurate.store.comparable import changed_settings, flattened, outline_hashes
from stcurate.store.edits import EDITED_SUFFIX
from stcurate.store.lmdbs import Reader
from stcurate.store.sample_table import edit_counts

FORMAT = 2
_LOCKED_TABLES = ("rules", "split", "select", "crop", "match")
_FIELD_CHANGES = {
    "labels": "labels differ",
    "outlines": "outlines or crop sizes differ",
    "images": "the images of pre-cut crops differ",
}
_BUCKETS = 32  # groups of a set's samples, by id
_BUCKET_FIELDS = ("ids", *_FIELD_CHANGES)
_ZLIB_FASTEST = b"\x40"  # the second byte of a zlib stream is below this at the fastest level


class LockedSet(msgspec.Struct, kw_only=True, omit_defaults=True, forbid_unknown_fields=True):
    samples: int
    dropped: dict[str, int] = {}
    edits: dict[str, int] = {}  # how many samples edits have relabelled, dropped and kept
    ids: str = ""  # this and the last three do not depend on the order of the samples
    order: str = ""
    labels: str = ""
    outlines: str = ""
    images: str = ""
    buckets: bytes = b""  # short digests of each bucket, to compare what stayed when samples come or go


class _LockVersion(msgspec.Struct):
    stcurate_lock: int


class Lock(_LockVersion, forbid_unknown_fields=True):
    settings: dict[str, Any]
    sets: dict[str, LockedSet]  # by `split/name`

    def __str__(self) -> str:
        return msgspec.json.format(msgspec.json.encode(self)).decode()


def lock(build: Build | Path | str | None = None, out: Path | str | None = None) -> Lock:
    """Record a build's counts and digests for `check(lock=...)`, and write them to `out`."""
    build = open_build(build)
    if out is not None:
        files.refuse_url(out)
        files.refuse_foreign(Path(out), "a lock", _looks_like_lock, "Choose another --out.")
    columns = ["id", "split", "set", "reason", "index", "label", "polygon", "width", "height", "digest"]
    columns += ["edit", "original_label"]
    groups = build.manifest(columns).groupby(["split", "set"], observed=True)
    sets = {
        f"{split}/{name}": _locked(rows, build.folder / f"lmdb/{split}/{name}")
        for (split, name), rows in groups
    }
    settings = flattened({name: build.info.recipe.get(name, {}) for name in _LOCKED_TABLES})
    made = Lock(FORMAT, settings, dict(sorted(sets.items())))
    if out is not None:
        Path(out).parent.mkdir(parents=True, exist_ok=True)
        files.write_json(Path(out), made)
    return made


def _looks_like_lock(head: bytes) -> bool:
    """Search without parsing, since a lock may have merge conflicts."""
    return re.search(rb'"stcurate_lock"\s*:\s*\d', head) is not None


def _locked(rows: pd.DataFrame, folder: Path) -> LockedSet:
    dropped = {str(reason): n for reason, n in sorted(rows["reason"].value_counts().items()) if n}
    edits = edit_counts(rows)
    edits.pop("confirmed", None)  # they change nothing
    rows = rows[rows["reason"].isna()].sort_values("index")
    if rows.empty:
        return LockedSet(samples=0, dropped=dropped, edits=edits)
    ids, labels = (
        hashing.hash_each(pa.array(rows[column].fillna("")).cast(pa.large_binary()).to_pylist())
        for column in ("id", "label")
    )
    by_id = np.argsort(ids)

    def digest(hashes: hashing.Hashes) -> str:
        return xxh3_64_hexdigest(hashes.astype("<u8").tobytes())

    precut = rows["polygon"].isna().to_numpy()
    outlines, stored_images = outline_hashes(rows), _image_hashes(rows, precut, folder)
    return LockedSet(
        samples=len(rows),
        dropped=dropped,
        edits=edits,
        ids=digest(ids[by_id]),
        order=digest(ids),
        labels=digest(labels[by_id]),
        outlines=digest(outlines[by_id]),
        images=digest(stored_images[by_id]) if precut.any() else "",
        buckets=_bucket_digests(ids, [ids, labels, outlines, stored_images]),
    )


def _bucket_digests(ids: hashing.Hashes, fields: list[hashing.Hashes]) -> bytes:
    """Return 16 bits for each field and bucket. They are 0 for an empty bucket."""
    bucket = (ids % np.uint64(_BUCKETS)).astype(np.intp)
    sums = np.zeros((len(fields), _BUCKETS), np.uint64)
    for total, hashes in zip(sums, fields, strict=True):
        np.add.at(total, bucket, hashing.mix(ids, 0, hashes))
    return (sums >> np.uint64(48)).astype("<u2").tobytes()


def _image_hashes(rows: pd.DataFrame, precut: np.typing.NDArray[np.bool_], folder: Path) -> hashing.Hashes:
    """Hash each pre-cut crop. A crop cut from a photo gets 0, since its bytes vary with the encoder.

    A pre-cut crop is stored as published, or else converted to PNG, whose bytes vary too. So a PNG that
    might be such a one counts by its pixels.
    """
    hashes: hashing.Hashes = rows["digest"].to_numpy(np.uint64, na_value=0) * precut
    with Reader(folder) as reader:
        for at in np.flatnonzero(precut).tolist():
            data = reader.image(at + 1)
            if _may_be_converted(data):
                try:
                    hashes[at] = xxh3_64_intdigest(images.decode(data).pixels.tobytes())
                except images.UnreadableImageError:
                    raise StcurateError(f"{folder}: image {at + 1} is damaged. Build it again.") from None
    return hashes


def _may_be_converted(data: bytes) -> bool:
    """Tell a PNG as a build writes one: no chunk between the header and the data, and the fastest level."""
    return data[1:4] == b"PNG" and data[37:41] == b"IDAT" and data[42:43] < _ZLIB_FASTEST


def read_lock(file: Path) -> Lock:
    if not file.is_file():
        raise StcurateError(f"{file}: no such lock. Write it with: stcurate lock BUILD --out {file}")
    remedy = "Write it again with `stcurate lock`."
    if file.stat().st_size > MAX_LOCK_BYTES:
        raise StcurateError(f"{file}: over {MAX_LOCK_BYTES:,} bytes, so it is no lock. {remedy}")
    try:
        text = file.read_text(encoding="utf-8-sig")
        files.check_format(file, msgspec.json.decode(text, type=_LockVersion).stcurate_lock, FORMAT)
        return msgspec.json.decode(text, type=Lock)
    except UnicodeDecodeError:
        raise StcurateError(f"{file}: not UTF-8. {remedy}") from None
    except (msgspec.DecodeError, RecursionError) as error:
        raise StcurateError(f"{file}: not a lock, or damaged: {error}. {remedy}") from None


def check_lock(build: Build, locked: Lock) -> list[Finding]:
    """Return a finding for each set in which a build differs from a lock."""
    try:
        differences = list(_differences(locked, lock(build)))
    except StcurateError as error:
        differences = [("build", [f"cannot be compared: {error}"])]
    return [finding("lock", name, map(Example, how)) for name, how in differences]


def _differences(locked: Lock, built: Lock) -> Iterator[tuple[str, list[str]]]:
    """Yield each set that differs from the lock, or `recipe`, with the ways in which it does."""
    if settings := list(changed_settings(locked.settings, built.settings)):
        yield "recipe", [f"{key} is {after}, and {before} in the lock" for key, before, after in settings]
    for name in sorted(locked.sets | built.sets):
        old, new = locked.sets.get(name), built.sets.get(name)
        if old and new:
            if how := list(_set_differences(old, new)):
                yield name, how
        elif old and name + EDITED_SUFFIX in built.sets:
            edited = built.sets[name + EDITED_SUFFIX]
            yield name, [f"edited, and now {name}{EDITED_SUFFIX}", *_set_differences(old, edited)]
        elif old:
            yield name, [f"gone; the lock has {old.samples:,} samples"]
        elif new and name.removesuffix(EDITED_SUFFIX) not in locked.sets.keys() - built.sets.keys():
            yield name, [f"new, with {new.samples:,} samples"]


def _set_differences(old: LockedSet, new: LockedSet) -> Iterator[str]:
    if old.samples != new.samples:
        yield f"{new.samples:,} samples, and {old.samples:,} in the lock"
    elif old.ids != new.ids:
        yield "as many samples, but not the same ones"
    elif old.order != new.order:
        yield "the same samples are in another order"
    for wording, was, now in (
        ("dropped as {}", old.dropped, new.dropped),
        ("{} by edits", old.edits, new.edits),
    ):
        for name in sorted(was | now):
            if was.get(name) != now.get(name):
                yield f"{now.get(name, 0):,} {wording.format(name)}, and {was.get(name, 0):,} in the lock"
    if old.ids == new.ids:
        yield from (how for name, how in _FIELD_CHANGES.items() if getattr(old, name) != getattr(new, name))
    elif old.samples and new.samples:
        yield from _bucket_differences(old, new)


def _bucket_differences(old: LockedSet, new: LockedSet) -> Iterator[str]:
    """Compare the buckets that no sample has joined or left, and say if others may hide a change."""
    if len(old.buckets) != len(new.buckets):
        yield "labels, outlines and images may have changed too: this lock has no `buckets` to tell by"
        return
    before, after = (
        np.frombuffer(locked.buckets, "<u2").reshape(len(_BUCKET_FIELDS), _BUCKETS) for locked in (old, new)
    )
    same_samples = before[0] == after[0]
    for how, was, now in zip(_FIELD_CHANGES.values(), before[1:], after[1:], strict=True):
        if (was != now)[same_samples].any():
            yield how
    occupied = (before[0] != 0) & (after[0] != 0)
    if (occupied & ~same_samples).any():
        share = max((occupied & ~same_samples).sum() / occupied.sum(), 0.01)
        yield f"labels, outlines and images could not be compared for about {share:.0%} of the samples"
