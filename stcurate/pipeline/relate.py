"""Photos: find those that are one under several names, before anything is split by photo."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from stcurate import hashing
from stcurate.engine import Engine
from stcurate.formats.records import Part
from stcurate.matching.find import lowest_linked
from stcurate.matching.photos import PhotoFile, are_copies, likely_copies
from stcurate.pipeline.cache.crops import Crops
from stcurate.pipeline.rows import by_part, kept


def unite_photos(rows: pd.DataFrame, parts: Sequence[Part], crops: Crops, engine: Engine) -> None:
    """Give copies of a photo one value in the column `photo`."""
    cut = np.flatnonzero(kept(rows) & ~rows["precut"].to_numpy())
    firsts = cut[~rows[["part", "file"]].iloc[cut].duplicated().to_numpy()]
    if len(firsts) < 2:
        return
    codes, names = pd.factorize(rows["photo"].to_numpy(), sort=True)
    fingerprints = crops.entries["photo_fingerprint"][rows["slot"].to_numpy()[firsts]]
    pairs = firsts[np.stack(likely_copies(fingerprints), axis=1)]
    pairs = pairs[codes[pairs[:, 0]] != codes[pairs[:, 1]]]
    roots = [str(part.root.resolve()) for part in parts]
    found = rows[["part", "image"]].iloc[pairs.ravel()]
    photos = [
        PhotoFile(roots[part], parts[part].container, parts[part].upright, image.encode())
        for part, image in zip(found["part"], found["image"], strict=True)
    ]
    tasks = list(zip(photos[::2], photos[1::2], strict=True))
    shards = (tasks[start : start + 16] for start in range(0, len(tasks), 16))
    same = np.array([verdict for verdicts in engine.map(are_copies, shards) for verdict in verdicts], bool)
    rows["photo"] = names[lowest_linked(len(names), *codes[pairs[same]].T)[codes]]


def unite_crops(rows: pd.DataFrame, parts: Sequence[Part], crops: Crops) -> None:
    """Identical pre-cut crops of a source count as one photo. Else any that has a copy in validation would
    be lost to training, and a much repeated dataset would keep no training samples at all.
    """
    at = np.flatnonzero(
        kept(rows) & rows["precut"].to_numpy() & by_part(rows, [bool(p.hold_out) for p in parts])
    )
    digests = crops.entries["digest"][rows["slot"].to_numpy()[at]]
    keys = hashing.mix(digests, rows["source"].cat.codes.to_numpy()[at])
    if ((first := at[hashing.first_equal(keys)]) != at).any():
        codes, names = pd.factorize(rows["photo"].to_numpy(), sort=True)
        rows["photo"] = names[lowest_linked(len(names), codes[at], codes[first])[codes]]
