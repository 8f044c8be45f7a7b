"""Where every sample went, and what the kept ones look like."""

import sys
from collections import Counter
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from stcurate import images
from stcurate.catalogue import Published, catalogue
from stcurate.store.builds import Build, BuildInfo, LeftOut, SetInfo
from stcurate.store.dtypes import TEXT_DTYPE
from stcurate.store.lmdbs import Reader, image_key
from stcurate.store.manifest import REASONS
from stcurate.store.sample_table import Dataset, as_build, edit_counts, foreign_table
from stcurate.store.sets import find_sets

COPY_REASONS = ("leak", "near_copy", "duplicate", "label_conflict")  # `match` names the other copy
MATCH_REASONS = (*COPY_REASONS, "shared_photo")
AFTER_SPLIT = (*MATCH_REASONS, "repeated_text", "rejected", "not_selected")
_LABELS_AT_ONCE = 1 << 18  # whose characters are counted in one go
_MEASURED = 5_000  # images whose size is read, where no manifest has them all


class Funnel(msgspec.Struct, kw_only=True):
    """One part of a source. `raw` is the sum of `dropped` and the four splits."""

    source: str
    part: str
    set: str
    release: str
    raw: int
    dropped: dict[str, int]
    before_matching: dict[str, int]  # by split: what the rules left, which is what papers count
    train: int
    val: int
    test: int
    unlabeled: int
    published: Published | None


class Spread(msgspec.Struct):
    min: int
    p5: int
    median: int
    p95: int
    max: int


class Conflict(msgspec.Struct):
    """The same pixels under two labels that differ by more than case. The first sample was dropped."""

    id: str
    label: str
    other_id: str
    other_label: str


class Stats(msgspec.Struct, kw_only=True):
    name: str
    counts: dict[str, int]
    sources: list[Funnel]
    benchmarks: list[Funnel]
    sets: list[SetInfo]
    leaks: dict[str, dict[str, int]]  # by source, then by the benchmark or split that it repeats
    conflicts: list[Conflict]
    edits: dict[str, dict[str, int]]  # by source: how many were relabelled, confirmed, dropped and kept
    left_out: list[LeftOut]
    unguarded: list[str]
    notes: list[str]
    label_lengths: dict[int, int]  # this and the rest describe kept samples
    characters: dict[str, int]  # commonest first
    widths: Spread | None
    heights: Spread | None


def stats(path: Dataset = None) -> Stats:
    """Give the funnel of each source beside its published counts, with lengths, characters and sizes.

    LMDBs that are no build have no funnel, and their sizes come from a sample.
    """
    build = as_build(path)
    if build is None:
        return _foreign_stats(Path(str(path)))
    info = build.info
    rows = build.manifest(["part", "split", "reason", "label", "width", "height", "edit", "original_label"])
    kept = rows.loc[rows["reason"].isna(), ["label", "width", "height"]]
    funnels, copies = _funnels(rows, info), _copies(build, rows)
    return Stats(
        name=info.name,
        counts=info.counts,
        sources=[f for f, part in zip(funnels, info.parts, strict=True) if not part.benchmark],
        benchmarks=[f for f, part in zip(funnels, info.parts, strict=True) if part.benchmark],
        sets=info.sets,
        leaks=_leaks(copies),
        conflicts=_conflicts(copies),
        edits=_edits(rows, info),
        left_out=info.left_out,
        unguarded=info.unguarded,
        notes=info.notes,
        **_contents(kept["label"], kept),
    )


def _foreign_stats(root: Path) -> Stats:
    found = find_sets(root)
    counts = [len(Reader(stored.path)) for stored in found]
    step = max(sum(counts) // _MEASURED, 1)
    sizes = []
    for stored, count in zip(found, counts, strict=True):
        with Reader(stored.path) as reader:
            for index in range(1, count + 1, step):
                with suppress(images.UnreadableImageError):
                    sizes.append(images.size(reader.get(image_key(index)) or b""))
    labels = foreign_table([stored for stored in found if stored.split != "unlabeled"])["label"]
    return Stats(
        name=root.resolve().name,
        counts={"raw": sum(counts), "kept": sum(counts)},
        sources=[],
        benchmarks=[],
        sets=[
            SetInfo(split=stored.split or "", name=stored.name, samples=count, digest="")
            for stored, count in zip(found, counts, strict=True)
        ],
        leaks={},
        conflicts=[],
        edits={},
        left_out=[],
        unguarded=[],
        notes=[f"Sizes are those of {len(sizes):,} images, evenly spread."] if step > 1 else [],
        **_contents(labels.to_pandas(), pd.DataFrame(sizes, columns=["width", "height"])),
    )


def _contents(labels: "pd.Series[str]", sizes: pd.DataFrame) -> dict[str, Any]:
    """Compute the fields of `Stats` that describe the kept samples."""
    text = pa.table({"label": pa.array(labels, pa.large_string())})["label"].drop_null()
    lengths = np.bincount(np.asarray(pc.utf8_length(text), np.int64))
    counts = np.zeros(sys.maxunicode + 1, np.int64)
    for start in range(0, len(text), _LABELS_AT_ONCE):
        run = text[start : start + _LABELS_AT_ONCE].combine_chunks()
        joined = pc.binary_join(pa.ListArray.from_arrays([0, len(run)], run), pa.scalar("", run.type))[0]
        found = np.bincount(np.frombuffer(joined.as_py().encode("utf-32-le"), np.uint32))
        counts[: len(found)] += found
    used = np.flatnonzero(counts)
    return {
        "label_lengths": {int(length): int(lengths[length]) for length in np.flatnonzero(lengths)},
        "characters": {chr(x): int(counts[x]) for x in used[np.argsort(-counts[used], kind="stable")]},
        "widths": _spread(sizes["width"]),
        "heights": _spread(sizes["height"]),
    }


def _funnels(rows: pd.DataFrame, info: BuildInfo) -> list[Funnel]:
    tallies: list[Counter[tuple[str, str | None]]] = [Counter() for _ in info.parts]
    sizes = rows.groupby(["part", "split", "reason"], dropna=False, observed=True).size()
    for (number, split, reason), count in zip(sizes.index, sizes.tolist(), strict=True):
        tallies[number][split, None if pd.isna(reason) else reason] = count
    funnels = []
    for part, tally in zip(info.parts, tallies, strict=True):
        dropped: Counter[str] = Counter()
        before: Counter[str] = Counter()
        for (split, reason), count in tally.items():
            if reason:
                dropped[reason] += count
            if reason is None or reason in AFTER_SPLIT:
                before[split] += count
        is_public = part.source in info.credits and part.source in catalogue()
        is_published = is_public and part.name in ("train", "unlabeled")
        funnels.append(
            Funnel(
                source=part.source,
                part=part.name,
                set=part.set,
                release=part.release,
                raw=part.rows,
                dropped={reason: dropped[reason] for reason in REASONS if reason in dropped},
                before_matching=dict(sorted(before.items())),
                train=tally["train", None],
                val=tally["val", None],
                test=tally["test", None],
                unlabeled=tally["unlabeled", None],
                published=catalogue()[part.source].published if is_published else None,
            )
        )
    return funnels


def _edits(rows: pd.DataFrame, info: BuildInfo) -> dict[str, dict[str, int]]:
    edited = rows[rows["edit"].notna()]
    names = [part.set if part.benchmark else part.source for part in info.parts]
    groups = edited.groupby(np.array(names)[edited["part"].to_numpy(int)], sort=False)
    return {str(name): edit_counts(group) for name, group in groups}


def _copies(build: Build, rows: pd.DataFrame) -> pd.DataFrame:
    """List each copy, with the columns of the row that it repeats as `other_…`."""
    columns = ["id", "source", "set", "split", "reason", "label", "match"]
    copied = rows["reason"].isin(COPY_REASONS)
    if not copied.any():
        return pd.DataFrame(columns=[*columns, *(f"other_{column}" for column in columns)], dtype=TEXT_DTYPE)
    rows = build.manifest(columns)
    others = rows[rows["id"].isin(rows.loc[copied, "match"].unique())].add_prefix("other_")
    return rows[copied].merge(others, left_on="match", right_on="other_id")


def _leaks(copies: pd.DataFrame) -> dict[str, dict[str, int]]:
    leaks = copies[copies["reason"] == "leak"]
    table: dict[str, Counter[str]] = {}
    for source, split, name in zip(leaks["source"], leaks["other_split"], leaks["other_set"], strict=True):
        table.setdefault(source, Counter())[name if split == "test" else split] += 1
    return {source: dict(sorted(counts.items())) for source, counts in table.items()}


def _conflicts(copies: pd.DataFrame) -> list[Conflict]:
    is_mirrored = (copies["other_match"] == copies["id"]) & (copies["id"] > copies["other_id"])
    differs = (copies["label"] != copies["other_label"]) & (copies["reason"] != "near_copy")
    pairs = copies.loc[differs & ~is_mirrored, list(Conflict.__struct_fields__)].dropna()
    conflicts = (Conflict(*pair) for pair in pairs.itertuples(index=False))
    return [found for found in conflicts if found.label.casefold() != found.other_label.casefold()]


def _spread(sizes: "pd.Series[int]") -> Spread | None:
    known = sizes.dropna().to_numpy(int)
    if not len(known):
        return None
    return Spread(*np.percentile(known, [0, 5, 50, 95, 100], method="nearest").tolist())
