"""Parts from the samples of earlier builds, under the names that they had there."""

from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass, field

import numpy as np

from stcurate.formats.records import Annotations, Part
from stcurate.inputs.earlier import Earlier
from stcurate.inputs.new_part import new_part, split_of
from stcurate.recipe import Input


@dataclass
class Merger:
    """Makes parts of the samples of earlier builds. One that two builds share is read once."""

    reserved: Collection[str]
    seen: dict[int, list[np.ndarray]] = field(default_factory=lambda: defaultdict(list))  # by input
    repeated: int = 0

    def parts(self, earlier: Earlier, spec: Input, number: int) -> list[Part]:
        found, split = earlier.found, split_of(earlier.found, spec)
        if earlier.is_model_labelled and split == "val":  # a model's own readings cannot judge a model
            split = "train"
        was = earlier.rows["split"].iat[0]
        earlier.rows = earlier.rows.assign(split=split)
        keys = earlier.keys().to_numpy()
        before = [own for at, arrays in self.seen.items() if at != number for own in arrays]
        self.seen[number].append(keys)
        if before:
            earlier.rows = earlier.rows[~np.isin(keys, np.concatenate(before))]
            self.repeated += len(keys) - len(earlier.rows)
        if earlier.rows.empty:
            return []
        labeled = found.labeled and split != "unlabeled"
        release = earlier.part.release if earlier.is_model_labelled else earlier.what
        part = new_part(
            found, spec, split, earlier.part.source, Annotations(earlier.records(labeled=labeled), release)
        )
        name = spec.name or earlier.rows["set"].iat[0]
        part.set = f"{name}-2" if name.lower() in self.reserved else name
        part.name = "pseudo" if earlier.is_model_labelled else f"built {split}"
        part.dont_care, part.credit = "", earlier.credit
        part.keeps_split = split == was or earlier.is_model_labelled
        if earlier.is_model_labelled and split == "test":
            part.written = ()
        return [part]

    def remarks(self) -> list[str]:
        return (
            [f"{self.repeated:,} samples are in two of the builds, and were read once."]
            if self.repeated
            else []
        )
