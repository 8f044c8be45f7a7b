"""Where every sample went, and what the kept ones look like."""

from collections import Counter
from pathlib import Path

import msgspec
import numpy as np
import pandas as pd

from stcurate.catalogue import Published, catalogue
from stcurate.store.builds import Build, BuildInfo, LeftOut, SetInfo, open_build
from stcurate.store.manifest import REASONS

AFTER_SPLIT = ("leak", "shared_photo", "duplicate", "not_selected")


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


class Stats(msgspec.Struct, kw_only=True):
    name: str
    counts: dict[str, int]
    sources: list[Funnel]
    benchmarks: list[Funnel]
    sets: list[SetInfo]
    leaks: dict[str, dict[str, int]]  # by source, then by the benchmark or split that it repeats
    left_out: list[LeftOut]
    unguarded: list[str]
    notes: list[str]
    label_lengths: dict[int, int]  # this and the rest describe kept samples
    characters: dict[str, int]  # commonest first
    widths: Spread | None
    heights: Spread | None


def stats(build: Build | Path | str | None = None) -> Stats:
    """The funnel of each source beside its published counts, with lengths, characters and sizes."""
    build = open_build(build)
    info = build.info
    rows = build.manifest(["part", "split", "reason", "label", "width", "height"])
    alive = rows[rows["reason"].isna()]
    labels = alive["label"].value_counts()
    lengths = labels.groupby(labels.index.str.len()).sum()
    funnels = _funnels(rows, info)
    return Stats(
        name=info.name,
        counts=info.counts,
        sources=[f for f, part in zip(funnels, info.parts, strict=True) if not part.benchmark],
        benchmarks=[f for f, part in zip(funnels, info.parts, strict=True) if part.benchmark],
        sets=info.sets,
        leaks=_leaks(build) if "leak" in info.counts else {},
        left_out=info.left_out,
        unguarded=info.unguarded,
        notes=info.notes,
        label_lengths=dict(zip(lengths.index.tolist(), lengths.tolist(), strict=True)),
        characters=_characters(labels),
        widths=_spread(alive["width"]),
        heights=_spread(alive["height"]),
    )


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
        public = part.source in info.credits and part.source in catalogue()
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
                published=catalogue()[part.source].published
                if public and part.name in ("train", "unlabeled")
                else None,
            )
        )
    return funnels


def _leaks(build: Build) -> dict[str, dict[str, int]]:
    rows = build.manifest(["id", "source", "set", "split", "reason", "match"])
    leaks = rows[rows["reason"] == "leak"]
    repeated = rows[rows["id"].isin(leaks["match"].unique())].set_index("id").loc[leaks["match"]]
    table: dict[str, Counter[str]] = {}
    for source, split, name in zip(leaks["source"], repeated["split"], repeated["set"], strict=True):
        table.setdefault(source, Counter())[name if split == "test" else split] += 1
    return {source: dict(sorted(counts.items())) for source, counts in table.items()}


def _characters(labels: "pd.Series[int]") -> dict[str, int]:
    points = np.frombuffer("".join(labels.index.tolist()).encode("utf-32-le"), np.uint32)
    counts = np.bincount(points, np.repeat(labels.to_numpy(int), labels.index.str.len().to_numpy(int)))
    used = np.flatnonzero(counts)
    return {chr(point): int(counts[point]) for point in used[np.argsort(-counts[used], kind="stable")]}


def _spread(sizes: "pd.Series[int]") -> Spread | None:
    known = sizes.dropna().to_numpy(int)
    return (
        Spread(*np.percentile(known, [0, 5, 50, 95, 100], method="nearest").tolist()) if len(known) else None
    )
