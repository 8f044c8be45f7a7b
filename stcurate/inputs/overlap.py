"""Label files of one folder that speak of the same images: a list beside its splits, or in two forms."""

from collections.abc import Sequence
from itertools import islice

import numpy as np
import pandas as pd

from stcurate.errors import AnnotationError
from stcurate.inputs.found import Found


def repeats(found: Sequence[Found]) -> list[Found]:
    """Those that add nothing to the others. Two that disagree on a label are refused."""
    if len({one.file for one in found}) < 2:
        return []
    rows = pd.concat([_hashes(one).assign(owner=number) for number, one in enumerate(found)])
    sizes = rows.groupby("owner")["word"].nunique()
    rows = rows[rows.duplicated("word", keep=False)].drop_duplicates(["word", "owner"])
    if (differs := rows["label"] != rows.groupby("word")["label"].transform("first").to_numpy()).any():
        raise _disagreement(
            found, rows[rows["word"] == rows["word"][differs].iloc[0]].drop_duplicates("label")
        )

    needless: list[int] = []
    for number in sorted(rows["owner"].unique().tolist(), key=lambda n: (found[n].split is not None, -n)):
        words, split = rows.loc[rows["owner"] == number, "word"], found[number].split
        peers = [
            n
            for n, other in enumerate(found)
            if n not in (number, *needless) and split in (None, other.split)
        ]
        covered = words.isin(rows.loc[rows["owner"].isin(peers), "word"]).sum()
        variant = split == "test" and covered not in sizes[peers].tolist()  # a subset with a score of its own
        if covered == sizes[number] and not variant:
            needless.append(number)
    return [found[number] for number in needless]


def _hashes(found: Found) -> pd.DataFrame:
    pairs = ((hash((r.image, *(r.polygon or ()))), hash((r.label or "").strip())) for r in found.records)
    return pd.DataFrame(np.fromiter(pairs, np.dtype((np.int64, 2))), columns=["word", "label"])


def _disagreement(found: Sequence[Found], rows: pd.DataFrame) -> AnnotationError:
    one, other = (found[number] for number in rows["owner"].iloc[:2])
    first, second = (
        next(islice(f.records, at, None)) for f, at in zip((one, other), rows.index, strict=False)
    )
    return AnnotationError(
        f"{one.file} labels {first.image} {first.label!r}, but {other.file} says {second.label!r}. "
        "Name the label files to read, with a --from for each, or move the outdated one away."
    )
