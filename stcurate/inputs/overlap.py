"""Label files of one input that speak of the same images: a list beside its splits, or in two formats."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import islice

import numpy as np
import pandas as pd

from stcurate.errors import AnnotationError
from stcurate.inputs.found import Found

_REMEDY = "Name the label files to read, with a --from for each, or move the outdated one away."


def repeats(found: Sequence[Found]) -> list[Found]:
    """Return those that add nothing to the others. Two that disagree on an image are refused."""
    if len({one.file for one in found}) < 2:
        return []
    rows = _hashes(found)
    sizes = rows.groupby("owner")["word"].nunique()
    _refuse_two_readings(found, rows)
    rows = rows[rows.duplicated("word", keep=False)].drop_duplicates(["word", "owner"])
    differs = rows["label"] != rows.groupby("word")["label"].transform("first").to_numpy()
    if differs.any():
        raise _disagreement(
            found, rows[rows["word"] == rows["word"][differs].iloc[0]].drop_duplicates("label")
        )

    owners, words = defaultdict(set), defaultdict(list)
    for word, owner in zip(rows["word"].tolist(), rows["owner"].tolist(), strict=True):
        owners[word].add(owner)
        words[owner].append(word)
    needless: set[int] = set()
    for number in sorted(words, key=lambda at: (found[at].split is not None, -at)):
        split = found[number].split
        peers = set().union(*(owners[word] for word in words[number])) - needless - {number}
        peers = {peer for peer in peers if split in (None, found[peer].split)}
        covered = sum(not peers.isdisjoint(owners[word]) for word in words[number])
        is_variant = (
            split == "test" and covered not in sizes[list(peers)].tolist()
        )  # a subset with its own score
        if covered == sizes[number] and not is_variant:
            needless.add(number)
    return [found[number] for number in sorted(needless)]


def _hashes(found: Sequence[Found]) -> pd.DataFrame:
    rows = (
        (
            owner,
            at,
            hash(r.image),
            r.polygon is None,
            hash((r.image, *map(round, _box(r.polygon)))),
            hash((r.label or "").strip()),
        )
        for owner, one in enumerate(found)
        for at, r in enumerate(one.records)
    )
    columns = ["owner", "position", "image", "whole", "word", "label"]
    return pd.DataFrame(np.fromiter(rows, np.dtype((np.int64, len(columns)))), columns=columns)


def _box(polygon: Sequence[float] | None) -> Sequence[float]:
    """Return an outline's bounding box, which does not depend on how a format orders the corners."""
    if not polygon or len(polygon) < 4 or not np.isfinite(sum(polygon)):
        return ()
    return min(polygon[::2]), min(polygon[1::2]), max(polygon[::2]), max(polygon[1::2])


def _refuse_two_readings(found: Sequence[Found], rows: pd.DataFrame) -> None:
    """Refuse an image that is one crop to one file, and a photo with outlines to another."""
    if rows["whole"].nunique() < 2:
        return
    kinds = rows.drop_duplicates(["image", "whole"])
    both = kinds[kinds.duplicated("image", keep=False)].sort_values(["image", "whole"]).head(2)
    if both["owner"].nunique() == 2:
        photo, crop = (found[owner] for owner in both["owner"])
        record = next(islice(crop.records, int(both["position"].iloc[1]), None))
        raise AnnotationError(
            f"{crop.file} labels all of {record.image} {record.label!r}, "
            f"but {photo.file} outlines words in it. {_REMEDY}"
        )


def _disagreement(found: Sequence[Found], rows: pd.DataFrame) -> AnnotationError:
    one, other = (found[number] for number in rows["owner"].iloc[:2])
    first, second = (
        next(islice(f.records, at, None)) for f, at in zip((one, other), rows["position"], strict=False)
    )
    return AnnotationError(
        f"{one.file} labels {first.image} {first.label!r}, but {other.file} says {second.label!r}. {_REMEDY}"
    )
