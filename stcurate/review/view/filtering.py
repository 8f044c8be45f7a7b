"""Which samples a filter chooses, in which order, and how many each other choice would give."""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from stcurate.errors import StcurateError, unknown
from stcurate.review.view.browse import Browser, Rows
from stcurate.review.view.queues import QUEUES
from stcurate.store.manifest import REASONS
from stcurate.store.sample_table import Sample, true_rows
from stcurate.store.where import parse_where

PAGE = 120  # samples


class Filter(NamedTuple):
    queue: str = ""
    set: str = ""  # a split, a set's name, or `split/name`
    reason: str = ""  # `kept`, `dropped`, `all` or one reason; see `fate` for the default
    search: str = ""  # found anywhere in the label, or in a detected word's reading
    pattern: bool = False  # `search` is a regular expression, and not plain text in any letter case
    where: str = ""

    @property
    def fate(self) -> str:
        """The reason in force: by default `kept`, unless a queue or a condition chooses among the dropped."""
        if self.reason:
            return self.reason
        asks_for_dropped = self.where and {"reason", "match", "edit"} & {*parse_where(self.where).columns}
        return "all" if self.queue or asks_for_dropped else "kept"


class Page(NamedTuple):
    samples: list[Sample]
    number: int
    pages: int
    total: int


class Selector:
    """Applies filters to one state of a dataset, and remembers the latest results."""

    def __init__(self, browser: Browser) -> None:
        self.browser = browser
        table = browser.table
        places = pc.binary_join_element_wise(table["split"], table["set"], "/", null_handling="skip")
        encoded = places.combine_chunks().dictionary_encode()
        self.places: list[str] = encoded.dictionary.to_pylist()
        self.splits = sorted({place.partition("/")[0] for place in self.places if "/" in place})
        self._place = np.asarray(encoded.indices)
        # 0 for a kept sample, and then the reasons in their order.
        self._reason = np.asarray(pc.index_in(table["reason"], pa.array(list(REASONS))).fill_null(-1)) + 1
        self._queues = {name: queue.find(browser) for name, queue in QUEUES.items()}
        self.rows = lru_cache(8)(self._rows)
        self.counts = lru_cache(8)(self._counts)
        self._narrowed = lru_cache(4)(self._narrow)

    def page(self, chosen: Filter, number: int) -> Page:
        """Return a page of the chosen samples. A number past the last page gives the last."""
        rows = self.rows(chosen)
        pages = max(math.ceil(len(rows) / PAGE), 1)
        number = min(max(number, 1), pages)
        return Page(self.browser.at(rows[(number - 1) * PAGE : number * PAGE]), number, pages, len(rows))

    def _rows(self, chosen: Filter) -> Rows:
        hit = self._narrowed(chosen._replace(queue="", reason="")) & self._with_fate(chosen.fate)
        if not chosen.queue:
            return np.flatnonzero(hit)
        if chosen.queue not in QUEUES:
            raise unknown("queue", chosen.queue, QUEUES)
        queue = self._queues[chosen.queue]
        return queue[hit[queue]]

    def _counts(self, chosen: Filter) -> tuple[dict[str, int], dict[str, int]]:
        """Count what each reason, and each queue that the dataset has, would give with the other filters."""
        hit = self._narrowed(chosen._replace(queue="", reason=""))
        kept, *dropped = np.bincount(self._reason[hit], minlength=len(REASONS) + 1).tolist()
        reasons = {"kept": kept, "dropped": sum(dropped), "all": kept + sum(dropped)}
        reasons |= {r: n for r, n in zip(REASONS, dropped, strict=True) if n or r == chosen.reason}
        queues = {
            name: int(hit[rows].sum())
            for name, rows in self._queues.items()
            if len(rows) or name == chosen.queue
        }
        return reasons, queues

    def _with_fate(self, fate: str) -> NDArray[np.bool_]:
        if fate in REASONS:
            return np.asarray(self._reason == list(REASONS).index(fate) + 1)
        is_kept = np.asarray(self._reason == 0)
        fates = {"kept": is_kept, "dropped": ~is_kept, "all": np.ones_like(is_kept)}
        if fate not in fates:
            raise unknown("reason", fate, (*fates, *REASONS))
        return fates[fate]

    def _narrow(self, chosen: Filter) -> NDArray[np.bool_]:
        """Mark the rows that fit the set, the search and the condition."""
        table = self.browser.table
        hit = np.ones(len(table), bool)
        if chosen.set:
            named = np.array([chosen.set in (place, *place.split("/")) for place in self.places], bool)
            if not named.any():
                raise unknown("set", chosen.set, self.places)
            hit = named[self._place]
        if chosen.search:
            found = np.zeros(len(table), bool)
            found[self._search(chosen.search, chosen.pattern)] = True
            hit &= found
        if chosen.where:
            hit &= parse_where(chosen.where).mask(self.browser.stated)
        return hit

    def _search(self, text: str, is_pattern: bool) -> Rows:
        texts = pc.coalesce(self.browser.table["label"], self.browser.table["pseudo_label"])
        if not is_pattern:
            return true_rows(pc.match_substring(texts, text, ignore_case=True))
        try:
            return true_rows(pc.match_substring_regex(texts, text))
        except pa.ArrowInvalid as error:
            raise StcurateError(
                f"Label pattern '{text}': {error}. Put \\ before a symbol that means itself."
            ) from None
