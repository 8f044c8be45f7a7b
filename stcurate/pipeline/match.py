"""Match: mark leaks, near copies, duplicates and label conflicts, and name what each one repeats."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from stcurate.engine import Engine
from stcurate.formats.records import Part
from stcurate.matching.arrays import Indices, groups
from stcurate.matching.find import Copies, find_copies
from stcurate.matching.samples import BENCHMARK, RANKS
from stcurate.pipeline.cache.crops import Crops
from stcurate.pipeline.match_photos import Ranks, guard_near_photos, guard_photos, overlapping_boxes
from stcurate.pipeline.matching_input import samples_of
from stcurate.pipeline.rows import Mask, by_part, drop, kept
from stcurate.pipeline.split import unwritten
from stcurate.recipe import Match


class _Search(NamedTuple):
    rows: Mask
    near: bool  # whether it looks for near copies
    duplicates: bool  # whether the duplicates that it finds are dropped


def match(rows: pd.DataFrame, parts: Sequence[Part], rules: Match, crops: Crops, engine: Engine) -> None:
    is_benchmark = by_part(rows, [part.benchmark for part in parts])
    ranks: Ranks = np.where(is_benchmark, BENCHMARK, rows["split"].map(RANKS).to_numpy(np.int8))
    drop(rows, unwritten(rows, parts) & (ranks >= RANKS["train"]), "not_selected")  # nothing to guard in them
    matched, alive = np.full(len(rows), -1), kept(rows)

    def mark(dropped: Indices, others: Indices, reason: str) -> None:
        hit = np.zeros(len(rows), bool)
        hit[dropped] = True
        matched[dropped] = np.where(kept(rows)[dropped], others, matched[dropped])
        # A `keep` that does not say what it overrules was made on the first verdict.
        unstated = hit & rows["keep"].to_numpy() & rows["overrules"].isna().to_numpy()
        if unstated.any():
            rows["overrules"] = rows["overrules"].mask(unstated, reason)
        drop(rows, hit, reason)

    for search in _searches(rows, parts, ranks, rules):
        at = np.flatnonzero(search.rows & kept(rows))
        samples = samples_of(rows, at, ranks[at], crops)
        found = find_copies(samples, engine, near=search.near, known=overlapping_boxes(rows, at, crops))
        mark(at[found.leak], at[found.original[found.leak]], "leak")
        mark(at[found.near_copy], at[found.original[found.near_copy]], "near_copy")
        if search.duplicates:
            _settle_conflicts(rows, at, found)
            mark(at[found.rival >= 0], at[found.rival[found.rival >= 0]], "label_conflict")
            mark(at[found.duplicate], at[found.original[found.duplicate]], "duplicate")
        for reason, pairs in _leaks_by_new_labels(rows, search, ranks, crops, engine):
            mark(pairs[0], pairs[1], reason)
    if rules.finds_all_leaks:
        words, others = guard_photos(rows, ranks, alive, matched)
        mark(words, others, "shared_photo")
        if rules.near:
            words, others = guard_near_photos(rows, parts, ranks, alive, matched, crops, engine)
            mark(words, others, "near_copy")
    rows["match"] = rows["id"].array.take(matched, allow_fill=True)


def _searches(rows: pd.DataFrame, parts: Sequence[Part], ranks: Ranks, rules: Match) -> Iterator[_Search]:
    if rules.finds_all_leaks:
        yield _Search(np.ones(len(rows), bool), rules.near, rules.duplicates)
        return
    if rules.leaks:
        named = by_part(rows, [part.own and part.benchmark for part in parts])
        if named.any():  # whoever names a test set wants it guarded
            yield _Search(named | (ranks > BENCHMARK), rules.near, duplicates=False)
        for source, others in rules.only.items():
            guarded = rows["source"].isin(others).to_numpy() & (ranks == BENCHMARK)
            if guarded.any():
                searched = (rows["source"] == source).to_numpy() & (ranks > BENCHMARK)
                yield _Search(guarded | searched, near=False, duplicates=False)
    if rules.duplicates:
        for rank in RANKS.values():
            yield _Search(ranks == rank, near=False, duplicates=True)


def _leaks_by_new_labels(
    rows: pd.DataFrame, search: _Search, ranks: Ranks, crops: Crops, engine: Engine
) -> Iterator[tuple[str, Indices]]:
    """Search again among the samples that have a label which an edit gave.

    Yield each reason with two rows: the copies and their originals, of which one or both are relabelled.
    """
    relabelled = rows["original_label"].notna().to_numpy()
    if not relabelled.any():
        return
    labels = rows["label"].fillna(rows["pseudo_label"])
    folded = labels.str.lower()
    at = np.flatnonzero(search.rows & kept(rows) & folded.isin(folded[relabelled].unique()).to_numpy())
    if len(np.unique(ranks[at])) < 2:
        return
    samples = replace(samples_of(rows, at, ranks[at], crops), labels=labels.take(at))
    found = find_copies(samples, engine, near=search.near)
    for reason, hit in (("leak", found.leak), ("near_copy", found.near_copy)):
        pairs = np.stack([at[hit], at[found.original[hit]]])
        yield reason, pairs[:, relabelled[pairs].any(axis=0)]


def _settle_conflicts(rows: pd.DataFrame, at: Indices, found: Copies) -> None:
    """Let edits decide between copies whose labels differ. This changes `found`.

    The label of a copy that an edit keeps or relabels wins, and a copy that an edit drops has no vote.
    """
    heads = np.where(found.duplicate, found.original, np.arange(len(at)))
    edited_heads = heads[rows["edit"].notna().to_numpy()[at]]
    members = np.flatnonzero(np.isin(heads, np.intersect1d(edited_heads, heads[found.duplicate])))
    for head, positions in groups(heads[members]):
        group = members[positions]
        table = rows[["label", "edit"]].take(at[group]).set_axis(group)
        decided = table["edit"].isin(["keep", "relabel"])
        labels = table["label"].str.casefold()
        votes = labels[decided if decided.any() else table["edit"] != "drop"]
        winners = votes.mode()
        already_won = found.rival[head] < 0 and labels.isin(winners).loc[head]
        if not already_won and (len(winners) == 1 or table["edit"].eq("keep").any()):
            survivor = votes.index[votes.isin(winners)][0] if len(winners) else head
            found.rival[group], found.original[group], found.duplicate[group] = -1, survivor, True
            found.original[survivor], found.duplicate[survivor] = -1, False
