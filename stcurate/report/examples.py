"""Pick the samples that the report shows. A larger build shows no more, and decodes no more photos."""

import math
from base64 import b64encode
from collections.abc import Callable, Collection, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from stcurate import images
from stcurate.report import pictures
from stcurate.store.builds import PartInfo
from stcurate.store.manifest import REASONS
from stcurate.store.sample_table import Sample, samples_at, table_of, true_rows

Rows = NDArray[np.intp]

_STRIP = 8  # samples in a row of a gallery
_STRIPS = 24  # of kept samples
_PAIRS = {"leak": 12, "near_copy": 8, "duplicate": 4}
_CONFLICTS = 8
_PHOTOS = 4  # decoded to show words that were never cut; but each reason gets one
_NEARBY = 32  # rows around a chosen one, among which the photo with most words is sought
_JPEG_QUALITY = 75
_SIZE = (240, 56)
_SMALL = 3000  # bytes of a crop that is embedded as it is


class Card(NamedTuple):
    sample: Sample
    picture: str | None  # a data URL


class Gallery(NamedTuple):
    title: str
    total: int
    cards: list[Card]
    originals: Sequence[Card] = ()  # what each card repeats


class ExamplePicker:
    def __init__(
        self,
        rows: pd.DataFrame,
        parts: Sequence[PartInfo],
        was_cut: NDArray[np.bool_],
        crop: Callable[[int], bytes],
    ) -> None:
        self.table, self.parts, self.was_cut, self.crop = table_of(rows), parts, was_cut, crop
        self.part = rows["part"].to_numpy()
        self.reason = pd.Categorical(rows["reason"], list(REASONS)).codes
        self.photo = lru_cache(1)(self._photo)

    def kept(self) -> list[Gallery]:
        """Make a gallery for each source, training data first. Few sources get more rows each."""
        kept = np.flatnonzero(self.reason < 0)
        part_of_kept = self.part[kept]
        groups: dict[tuple[bool, str], list[int]] = {}
        for number in np.flatnonzero(np.bincount(part_of_kept)).tolist():
            part = self.parts[number]
            groups.setdefault((part.benchmark, part.source), []).append(number)
        strips = int(np.clip(6 // max(len(groups), 1), 1, 3))
        galleries = []
        for benchmark, source in sorted(groups, key=lambda group: group[0])[:_STRIPS]:
            numbers = groups[benchmark, source]
            numbers = numbers[:1] if benchmark else numbers  # its variants hold the same crops
            rows = kept[np.isin(part_of_kept, numbers)]
            title = self.parts[numbers[0]].set if benchmark else source
            galleries.append(Gallery(title, len(rows), self._cards(_evenly(rows, strips * _STRIP))))
        return galleries

    def dropped(self) -> list[Gallery]:
        """Make a gallery for each reason that is not shown in pairs."""
        found = self._by_reason(REASONS.keys() - _PAIRS.keys())
        with_pictures = found.keys() - pictures.NO_PICTURE
        photos_each = max(_PHOTOS // max(len(with_pictures), 1), 1)
        galleries = []
        for reason, rows in found.items():
            shown = (
                self._from_few_photos(rows, photos_each) if reason in with_pictures else _evenly(rows, _STRIP)
            )
            galleries.append(Gallery(reason, len(rows), self._cards(shown)))
        return galleries

    def pairs(self) -> list[Gallery]:
        """Make a gallery for each kind of copy, in which each stands beside its original."""
        return [
            self._paired(reason, len(rows), _evenly(rows, _PAIRS[reason]))
            for reason, rows in self._by_reason(_PAIRS).items()
        ]

    def edited(self) -> list[Gallery]:
        """Make galleries of the kept samples that edits have relabelled, and of those that they keep."""
        is_kept = self.table["reason"].is_null()
        chosen = {
            "relabelled": self.table["original_label"].is_valid(),
            "kept": pc.equal(self.table["edit"].cast(pa.string()), "keep"),
        }
        found = {title: true_rows(pc.and_(is_kept, mask)) for title, mask in chosen.items()}
        return [
            Gallery(title, len(rows), self._cards(_evenly(rows, 2 * _STRIP)))
            for title, rows in found.items()
            if len(rows)
        ]

    def conflicts(self, ids: Sequence[str]) -> Gallery:
        """Show some of the copies with these ids, each beside the original whose label differs."""
        shown = [ids[at] for at in _evenly(np.arange(len(ids)), _CONFLICTS).tolist()]
        return self._paired("conflict", len(ids), self._rows_with_ids(shown))

    def _paired(self, title: str, total: int, at: Rows) -> Gallery:
        cards = self._cards(at)
        originals = {
            c.sample.id: c for c in self._cards(self._rows_with_ids([c.sample.match for c in cards]))
        }
        cards = [card for card in cards if card.sample.match in originals]
        return Gallery(title, total, cards, [originals[str(card.sample.match)] for card in cards])

    def _rows_with_ids(self, ids: Sequence[str | None]) -> Rows:
        column = self.table["id"]
        return true_rows(pc.is_in(column, pa.array(ids, column.type))) if ids else np.empty(0, np.intp)

    def _by_reason(self, reasons: Collection[str]) -> dict[str, Rows]:
        """Find the rows of each of these reasons that has any."""
        found = {
            name: np.flatnonzero(self.reason == code) for code, name in enumerate(REASONS) if name in reasons
        }
        return {reason: rows for reason, rows in found.items() if len(rows)}

    def _from_few_photos(self, rows: Rows, photos: int) -> Rows:
        """Choose a strip of these rows, for which at most so many photos need decoding."""
        spread = samples_at(self.table, _evenly(rows, _STRIP))
        uncut = [s.row for s in spread if s.polygon is not None and not self.was_cut[s.row]]
        chosen = [s.row for s in spread if s.row not in uncut]
        anchors = _evenly(np.array(uncut, np.intp), photos)
        for anchor in anchors:
            start = max(int(np.searchsorted(rows, anchor)) - _NEARBY // 2, 0)
            by_photo: dict[tuple[int, str], list[int]] = {}
            for row in rows[start : start + _NEARBY].tolist():
                if row not in chosen:
                    by_photo.setdefault((self.part[row], self.table["image"][row].as_py()), []).append(row)
            fullest: list[int] = max(by_photo.values(), key=len, default=[])
            chosen += fullest[: math.ceil(len(uncut) / len(anchors))]
        return np.array(chosen[:_STRIP], np.intp)

    def _cards(self, at: Rows) -> list[Card]:
        return [Card(sample, self._picture(sample)) for sample in samples_at(self.table, at)]

    def _picture(self, sample: Sample) -> str | None:
        if self.was_cut[sample.row]:
            data = self.crop(sample.row)
            if len(data) <= _SMALL and data[:2] in (b"\xff\xd8", b"\x89P"):
                return _url(data)
            pixels = pictures.decoded(data)
        elif sample.reason in pictures.NO_PICTURE:
            return None
        else:
            pixels = pictures.boxed(self.photo(sample.part, sample.image), sample.polygon)
        if pixels is None:
            return None
        return _url(images.encode_jpeg(pictures.fitted(pixels, *_SIZE), _JPEG_QUALITY))

    def _photo(self, number: int, name: str) -> images.Pixels | None:
        return pictures.decoded(
            pictures.raw_image(self.parts[number], name), upright=self.parts[number].upright
        )


def _evenly(at: Rows, count: int) -> Rows:
    """Take the middle row of each of `count` equal stretches."""
    return at if len(at) <= count else at[(2 * np.arange(count) + 1) * len(at) // (2 * max(count, 1))]


def _url(data: bytes) -> str:
    kind = "png" if data[1:4] == b"PNG" else "jpeg"
    return f"data:image/{kind};base64,{b64encode(data).decode()}"
