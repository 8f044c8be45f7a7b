"""The samples of a build or of anyone's LMDBs, and their pictures. The viewer and its sheets use it."""

import secrets
import threading
from collections.abc import Collection, Iterable
from functools import cached_property, lru_cache
from itertools import filterfalse
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from stcurate import images
from stcurate.errors import StcurateError
from stcurate.images import Pixels
from stcurate.report import pictures
from stcurate.store import manifest
from stcurate.store.lmdbs import Reader
from stcurate.store.sample_table import Dataset, Sample, as_build, foreign_table, samples_at, true_rows
from stcurate.store.sets import find_sets

Rows = NDArray[np.intp]

_MOST_RELATED = 480  # copies of one sample, or words of one photo, that are shown


class Browser:
    """One state of a dataset, which a rebuild does not change. Several threads may use it at once."""

    def __init__(self, path: Dataset) -> None:
        self.build = as_build(path)
        sets = find_sets(self.build or path)
        self.folder = self.build.folder if self.build else Path(str(path))
        self.name = self.folder.resolve().name
        self.version = secrets.token_hex(4)  # in the addresses of pictures, so that they can be cached
        # Conditions see only the columns that the data has, so that one on a missing column is refused.
        self.stated = manifest.read_table(self.folder / manifest.FILE) if self.build else foreign_table(sets)
        self.table = manifest.with_missing_columns(self.stated)
        self._readers = {(stored.split, stored.name): Reader(stored.path, readahead=False) for stored in sets}
        for reader in self._readers.values():
            reader.txn  # noqa: B018  # opened now, so that a rebuild cannot put other images under these rows
        self._row_of: dict[str, int] = {}  # of every id that was shown or sought; -1 where there is none
        self._reading = threading.Lock()
        self._photo = lru_cache(4)(self._decode_photo)

    def close(self) -> None:
        """Let go of the LMDBs, so that one that was changed in place can be opened afresh."""
        for reader in self._readers.values():
            reader.close()

    def at(self, rows: Iterable[int]) -> list[Sample]:
        samples = samples_at(self.table, rows)
        self._row_of.update((sample.id, sample.row) for sample in samples)
        return samples

    def rows_of(self, ids: Collection[str]) -> Rows:
        """Return the row of each id, or -1. Only ids that are new here cost a pass over the table."""
        new = list(filterfalse(self._row_of.__contains__, ids))
        if new:
            self._row_of.update(zip(new, self._find(pa.array(new, pa.string())).tolist(), strict=True))
        return np.fromiter(map(self._row_of.__getitem__, ids), np.intp, len(ids))

    def _find(self, ids: pa.Array | pa.ChunkedArray) -> Rows:
        is_sought = pc.is_in(self.table["id"], ids)
        position = pc.index_in(ids, self.table["id"].filter(is_sought)).fill_null(-1)
        return np.append(true_rows(is_sought), -1)[np.asarray(position, np.intp)]

    def by_id(self, name: str) -> Sample:
        (row,) = self.rows_of([name])
        if row >= 0:
            return self.at([row])[0]
        near = self.at(true_rows(pc.match_substring(self.table["id"], name))[:3])
        examples = ", ".join(sample.id for sample in near or self.at(range(len(self.table))[:1]))
        raise StcurateError(
            f"No sample has the id '{name}'. {'These hold it' if near else 'One is'}: {examples}"
        )

    @cached_property
    def partners(self) -> Rows:
        """For each row, the row that its `match` names, or -1."""
        partners = np.full(len(self.table), -1, np.intp)
        matches = self.table["match"]
        if matches.null_count < len(matches):
            partners[true_rows(matches.is_valid())] = self._find(matches.drop_null())
        return partners

    def partner(self, sample: Sample) -> Sample | None:
        """Return the sample that this one was taken to be a copy of."""
        row = self.partners[sample.row]
        return self.at([row])[0] if row >= 0 else None

    def copies(self, sample: Sample) -> list[Sample]:
        """Return the samples that were taken to be copies of this one."""
        return self.at(np.flatnonzero(self.partners == sample.row)[:_MOST_RELATED])

    def neighbours(self, sample: Sample) -> list[Sample]:
        """Return the other words of a sample's photo."""
        if not (sample.image and sample.polygon):
            return []
        same_name = self.at(true_rows(pc.equal(self.table["image"], sample.image))[:_MOST_RELATED])
        return [other for other in same_name if other.part == sample.part and other.row != sample.row]

    def crop(self, sample: Sample) -> Pixels | None:
        """Return the stored crop. A dropped sample is cut from the raw data, if that is still there."""
        if sample.index is None:
            return pictures.boxed(self.photo(sample), sample.polygon)
        try:
            with self._reading:
                data = self._readers[sample.split, sample.set].image(sample.index)
        except StcurateError:
            return None
        return pictures.decoded(data)

    def photo(self, sample: Sample) -> Pixels | None:
        return None if sample.part is None else self._photo(sample.part, sample.image)

    def photo_size(self, sample: Sample) -> tuple[int, int] | None:
        """Return the width and height of the photo that a sample is outlined on, without decoding it."""
        if sample.part is None or sample.image is None or sample.polygon is None:
            return None
        data, upright = self._raw_image(sample.part, sample.image)
        try:
            return images.size(data, upright=upright)
        except images.UnreadableImageError:
            return None

    def _decode_photo(self, number: int, name: str) -> Pixels | None:
        data, upright = self._raw_image(number, name)
        return pictures.decoded(data, upright=upright)

    def _raw_image(self, number: int, name: str) -> tuple[bytes, bool]:
        assert self.build is not None  # only its samples have a part
        part = self.build.info.parts[number]
        with self._reading:
            return pictures.raw_image(part, name), part.upright
