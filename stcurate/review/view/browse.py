"""Finding samples and their pictures in a build or in anyone's LMDBs. The viewer and its sheets use it."""

import math
import threading
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from stcurate.errors import StcurateError, unknown
from stcurate.images import Pixels
from stcurate.report import pictures
from stcurate.store.lmdbs import Reader
from stcurate.store.manifest import REASONS
from stcurate.store.sample_table import (
    COLUMNS,
    Dataset,
    Sample,
    as_build,
    foreign_table,
    samples_at,
    table_of,
    true_rows,
)
from stcurate.store.sets import find_sets

PAGE = 120  # samples


class Filter(NamedTuple):
    set: str = ""  # a split, a set's name, or `split/name`
    reason: str = "kept"  # or `dropped`, `all`, or one reason
    label: str = ""  # a regular expression, found anywhere in the label or in what the recogniser read


class Page(NamedTuple):
    samples: list[Sample]
    number: int
    pages: int
    total: int


class Browser:
    """The samples of one dataset, and their pictures. Several threads may use it at once."""

    def __init__(self, path: Dataset) -> None:
        build = as_build(path)
        sets = find_sets(build or path)
        self.name = (build.folder if build else Path(str(path))).resolve().name
        self.parts = build.info.parts if build else []
        self.table = table_of(build.manifest(COLUMNS)) if build else foreign_table(sets)
        self.readers = {(stored.split, stored.name): Reader(stored.path) for stored in sets}
        for reader in self.readers.values():
            reader.txn  # noqa: B018  # opened now, so that a rebuild cannot put other images under these rows
        places = (
            pc.binary_join_element_wise(
                *(self.table[column].cast(pa.string()) for column in ("split", "set")),
                "/",
                null_handling="skip",
            )
            .combine_chunks()
            .dictionary_encode()
        )
        self.places: list[str] = places.dictionary.to_pylist()
        self.splits = [place.partition("/")[0] for place in self.places if "/" in place]
        self._place = np.asarray(places.indices)
        self.reasons = {r: build.info.counts[r] for r in REASONS if r in build.info.counts} if build else {}
        texts = (self.table[c] for c in ("label", "pseudo_label") if c in self.table.column_names)
        self._texts = pc.coalesce(*(text.cast(pa.large_string()) for text in texts))
        self._reading = threading.Lock()
        self._selected = lru_cache(8)(self._select)
        self._photo = lru_cache(4)(self._decode_photo)

    def page(self, chosen: Filter, number: int) -> Page:
        """Return a page of the chosen samples. A number past the last page gives the last."""
        rows = self._selected(chosen)
        pages = max(math.ceil(len(rows) / PAGE), 1)
        number = min(max(number, 1), pages)
        return Page(
            samples_at(self.table, rows[(number - 1) * PAGE : number * PAGE]), number, pages, len(rows)
        )

    def at(self, row: int) -> Sample:
        return samples_at(self.table, [row])[0]

    def by_id(self, name: str) -> Sample:
        if found := self.having("id", name):
            return found[0]
        near = samples_at(self.table, true_rows(pc.match_substring(self.table["id"], name))[:3])
        examples = ", ".join(
            sample.id for sample in near or samples_at(self.table, range(len(self.table))[:1])
        )
        raise StcurateError(
            f"No sample has the id '{name}'. {'These hold it' if near else 'One is'}: {examples}"
        )

    def having(self, column: str, value: str) -> list[Sample]:
        """Return the first samples with a value in a column."""
        if column not in self.table.column_names:
            return []
        return samples_at(self.table, true_rows(pc.equal(self.table[column], value))[: 4 * PAGE])

    def neighbours(self, sample: Sample) -> list[Sample]:
        """Return the other words of a sample's photo."""
        same = self.having("image", sample.image) if sample.image and sample.polygon else []
        return [other for other in same if other.part == sample.part and other.row != sample.row]

    def crop(self, sample: Sample) -> Pixels | None:
        """Return the stored crop. A dropped sample is cut from the raw data, if that is still there."""
        if sample.index is None:
            return pictures.boxed(self.photo(sample), sample.polygon)
        try:
            with self._reading:
                data = self.readers[sample.split, sample.set].image(sample.index)
        except StcurateError:
            return None
        return pictures.decoded(data)

    def photo(self, sample: Sample) -> Pixels | None:
        return None if sample.part is None else self._photo(sample.part, sample.image)

    def _decode_photo(self, number: int, name: str) -> Pixels | None:
        with self._reading:
            data = pictures.raw_image(self.parts[number], name)
        return pictures.decoded(data, upright=self.parts[number].upright)

    def _select(self, chosen: Filter) -> NDArray[np.intp]:
        hit = np.ones(len(self.table), bool)
        if chosen.set:
            named = np.array([chosen.set in (place, *place.split("/")) for place in self.places], bool)
            if not named.any():
                raise unknown("set", chosen.set, self.places)
            hit = named[self._place]
        if chosen.reason not in (known := ("kept", "dropped", "all", *REASONS)):
            raise unknown("reason", chosen.reason, known)
        if chosen.reason in ("kept", "dropped"):
            hit &= np.asarray(self.table["index"].is_valid()) == (chosen.reason == "kept")
        elif chosen.reason != "all":
            hit &= chosen.reason in self.reasons and np.asarray(
                pc.equal(self.table["reason"], chosen.reason).fill_null(False)
            )
        if chosen.label:
            try:
                hit &= np.asarray(pc.match_substring_regex(self._texts, chosen.label).fill_null(False))
            except pa.ArrowInvalid as error:
                raise StcurateError(
                    f"Label pattern '{chosen.label}': {error}. Put \\ before a symbol that means itself."
                ) from None
        return np.flatnonzero(hit)
