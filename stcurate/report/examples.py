"""The samples that the report shows. Their number, and that of photos decoded, is the same for any build."""

from base64 import b64encode
from collections import Counter
from collections.abc import Callable, Sequence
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

_STRIP = 8  # samples in a row of a sheet
_STRIPS = 24  # of kept samples
_PAIRS = {"leak": 12, "duplicate": 4}
_CONFLICTS = 8
_PHOTOS = 4  # decoded to show words that were never cut; but each reason gets one
_SIZE = (240, 56)
_SMALL = 3000  # bytes of a crop that is embedded as it is


class Card(NamedTuple):
    sample: Sample
    picture: str | None  # a data URL


class Sheet(NamedTuple):
    title: str
    total: int
    cards: list[Card]
    originals: Sequence[Card] = ()  # what each card repeats


class Exhibits:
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

    def kept(self) -> list[Sheet]:
        """A sheet for each source, training data first. Few sources get more rows each."""
        alive = np.flatnonzero(self.reason < 0)
        groups: dict[tuple[bool, str], list[int]] = {}
        for number in np.flatnonzero(np.bincount(owner := self.part[alive])).tolist():
            groups.setdefault((self.parts[number].benchmark, self.parts[number].source), []).append(number)
        each = _STRIP * int(np.clip(6 // max(len(groups), 1), 1, 3))
        sheets = []
        for benchmark, source in sorted(groups, key=lambda group: group[0])[:_STRIPS]:
            numbers = groups[benchmark, source]
            numbers = numbers[:1] if benchmark else numbers  # its variants hold the same crops
            own = alive[np.isin(owner, numbers)]
            title = self.parts[numbers[0]].set if benchmark else source
            sheets.append(Sheet(title, len(own), self._cards(_spread(own, each))))
        return sheets

    def dropped(self) -> list[Sheet]:
        found = {reason: at for reason in REASONS if reason not in _PAIRS and len(at := self._with(reason))}
        photos = max(_PHOTOS // max(len(found.keys() - pictures.NO_PICTURE), 1), 1)
        return [
            Sheet(
                reason,
                len(at),
                self._cards(self._affordable(at, photos if reason not in pictures.NO_PICTURE else 0)),
            )
            for reason, at in found.items()
        ]

    def pairs(self) -> list[Sheet]:
        return [
            self._paired(reason, len(at), _spread(at, count))
            for reason, count in _PAIRS.items()
            if len(at := self._with(reason))
        ]

    def conflicts(self, ids: Sequence[str]) -> Sheet:
        """Of the copies with these ids, whose label is not that of their original."""
        shown = [ids[at] for at in _spread(np.arange(len(ids)), _CONFLICTS).tolist()]
        return self._paired("conflict", len(ids), self._named(shown))

    def _paired(self, title: str, total: int, at: Rows) -> Sheet:
        cards = self._cards(at)
        originals = {c.sample.id: c for c in self._cards(self._named([c.sample.match for c in cards]))}
        cards = [card for card in cards if card.sample.match in originals]
        return Sheet(title, total, cards, [originals[str(card.sample.match)] for card in cards])

    def _named(self, ids: Sequence[str | None]) -> Rows:
        column = self.table["id"]
        return true_rows(pc.is_in(column, pa.array(ids, column.type))) if ids else np.empty(0, np.intp)

    def _with(self, reason: str) -> Rows:
        return np.flatnonzero(self.reason == list(REASONS).index(reason))

    def _affordable(self, at: Rows, photos: int) -> Rows:
        """A strip of these rows, for which at most so many photos need decoding."""
        spread = samples_at(self.table, _spread(at, _STRIP))
        costly = [s.row for s in spread if photos and s.polygon is not None and not self.was_cut[s.row]]
        chosen = [s.row for s in spread if s.row not in costly]
        anchors = _spread(np.array(costly, np.intp), photos)
        for anchor in anchors:
            start = max(int(np.searchsorted(at, anchor)) - 16, 0)
            near = [
                (row, (self.part[row], self.table["image"][row].as_py())) for row in at[start : start + 32]
            ]
            near = [(row, photo) for row, photo in near if row not in chosen]
            for best, _ in Counter(photo for _, photo in near).most_common(1):
                chosen += [row for row, photo in near if photo == best][: -(-len(costly) // len(anchors))]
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
        return None if pixels is None else _url(images.encode_jpeg(pictures.fitted(pixels, *_SIZE), 75))

    def _photo(self, number: int, name: str) -> images.Pixels | None:
        return pictures.decoded(
            pictures.raw_image(self.parts[number], name), upright=self.parts[number].upright
        )


def _spread(at: Rows, count: int) -> Rows:
    """The middle row of each of `count` equal stretches."""
    return at if len(at) <= count else at[(2 * np.arange(count) + 1) * len(at) // (2 * max(count, 1))]


def _url(data: bytes) -> str:
    kind = "png" if data[1:4] == b"PNG" else "jpeg"
    return f"data:image/{kind};base64,{b64encode(data).decode()}"
