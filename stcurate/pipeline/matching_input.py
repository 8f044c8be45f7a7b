"""The table's rows in the forms that `matching` takes."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from stcurate.formats.records import Part
from stcurate.matching.arrays import Indices
from stcurate.matching.photos import PhotoFile
from stcurate.matching.samples import NO_PHOTO, Samples, SomeFingerprints
from stcurate.pipeline.cache.crops import Crops


def texts_of(rows: pd.DataFrame, at: Indices) -> "pd.Series[str]":
    """Return the labels of some rows as their sources have them. A detected word goes by its reading.

    Near copies are sought among equal labels, so with its new label a corrected sample would lose its own.
    """
    texts = rows["label"].take(at).fillna(rows["pseudo_label"].take(at))
    originals = rows["original_label"].take(at)
    return texts.mask(originals.fillna("") != "", originals) if originals.count() else texts


def samples_of(rows: pd.DataFrame, at: Indices, ranks: NDArray[np.integer], crops: Crops) -> Samples:
    slots = rows["slot"].to_numpy()[at].astype(np.intp)
    precut = rows["precut"].to_numpy()[at]
    return Samples(
        fingerprints=SomeFingerprints(crops.entries["fingerprint"], slots),
        sizes=crops.entries["size"][slots],
        digests=crops.entries["digest"][slots],
        labels=texts_of(rows, at),
        ranks=ranks,
        read=lambda some: crops.places(slots[some]),
        photos=np.where(precut, np.uint64(NO_PHOTO), rows["photo"].to_numpy()[at]),
        precut=precut,
        sources=rows["source"].cat.codes.to_numpy()[at],
    )


def photo_files(rows: pd.DataFrame, at: Indices, parts: Sequence[Part]) -> list[PhotoFile]:
    roots = [str(part.root.resolve()) for part in parts]
    return [
        PhotoFile(roots[part], parts[part].container, parts[part].upright, image.encode())
        for part, image in zip(rows["part"].to_numpy()[at].tolist(), rows["image"].take(at), strict=True)
    ]
