"""What the viewer shows at an address: a page of samples, or one sample."""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
from rapidfuzz.distance import Levenshtein

from stcurate.report import pictures
from stcurate.report.templates import render
from stcurate.review.view.addresses import Address
from stcurate.review.view.browse import Rows
from stcurate.review.view.decisions import Decisions, describe, proposed_label, state_of
from stcurate.review.view.filtering import PAGE, Selector
from stcurate.review.view.queues import QUEUES
from stcurate.store.sample_table import Sample

_PAGES = "review/view/pages"
_PRELOADED = 3  # samples after the one shown, whose crops the browser fetches ahead


class Tile(NamedTuple):
    """A sample with what is shown beside it."""

    sample: Sample
    partner: Sample | None
    proposal: str | None  # the reading that `accept` would take
    action: str  # of its line in the edits file, if it has one
    decision: str  # that line, in words
    draft: str  # what a correction starts from
    state: str  # comes back with a decision, which is refused if the sample has changed since


class Screen:
    """One request's view of the dataset and the edits file."""

    def __init__(self, selector: Selector, decisions: Decisions | None, address: Address) -> None:
        self.selector, self.browser, self.decisions, self.address = (
            selector,
            selector.browser,
            decisions,
            address,
        )
        self.edits = decisions.current() if decisions else {}
        self.rows = selector.rows(address.filter)

    def html(self) -> bytes:
        return self._one_sample() if self.address.id else self._listing()

    def after_deciding(self) -> Address:
        """Return the address of the next sample or page that is still undecided, or else of the list."""
        here = self.address
        position = self._position() if here.id else here.page * PAGE - 1
        if position is None:  # a sample from outside the filter
            return here
        ahead = self._undecided_after(position)
        if not len(ahead):
            return here.of_page(position // PAGE + 1)
        return self._address_at(int(ahead[0])) if here.id else here.of_page(int(ahead[0]) // PAGE + 1)

    @cached_property
    def undecided(self) -> Rows:
        """The positions, among the chosen rows, of the samples that have no line in the edits file."""
        decided = np.zeros(len(self.browser.table) + 1, bool)  # the last is for ids of other builds
        decided[self.browser.rows_of(self.edits.keys())] = True
        return np.flatnonzero(~decided[self.rows])

    def tile(self, sample: Sample) -> Tile:
        edit, proposal = self.edits.get(sample.id), proposed_label(sample)
        return Tile(
            sample=sample,
            partner=self.browser.partner(sample),
            proposal=proposal,
            action=edit.action if edit else "",
            decision=describe(edit, sample) if edit else "",
            draft=(edit and edit.label) or proposal or sample.text,
            state=state_of(sample, edit),
        )

    def picture(self, kind: str, sample: Sample) -> str:
        """Return the address of a sample's `crop` or `photo`."""
        return f"/{kind}/{self.browser.version}/{sample.row}?token={self.address.token}"

    def _listing(self) -> bytes:
        page = self.selector.page(self.address.filter, self.address.page)
        here = self.address.of_page(page.number)
        ahead = self._undecided_after((page.number - 1) * PAGE - 1)
        return self._render(
            "listing.html",
            here=here,
            page=page,
            tiles=[self.tile(sample) for sample in page.samples],
            start=self._address_at(int(ahead[0])) if len(ahead) else None,
            previous=here.of_page(page.number - 1) if page.number > 1 else None,
            next=here.of_page(page.number + 1) if page.number < page.pages else None,
        )

    def _one_sample(self) -> bytes:
        sample, position = self.browser.by_id(self.address.id), self._position()
        here, previous, following, ahead = self.address, None, None, []
        if position is not None:
            here = self._address_at(position)
            previous = self._address_at(position - 1) if position else None
            following = self._address_at(position + 1) if position + 1 < len(self.rows) else None
            ahead = self.browser.at(self.rows[self._undecided_after(position)[:_PRELOADED]])
        return self._render(
            "sample.html",
            here=here,
            position=position,
            previous=previous,
            next=following,
            tile=self.tile(sample),
            size=self.browser.photo_size(sample),
            points=_svg_points,
            neighbours=[self.tile(other) for other in self.browser.neighbours(sample)],
            copies=[self.tile(other) for other in self.browser.copies(sample) if other.id != sample.match],
            ahead=[*ahead, *filter(None, map(self.browser.partner, ahead))],
        )

    def _render(self, template: str, **values: object) -> bytes:
        reasons, queues = self.selector.counts(self.address.filter)
        shared = {"screen": self, "reasons": reasons, "queues": queues, "QUEUES": QUEUES, "marked": _marked}
        return render(f"{_PAGES}/{template}", selector=self.selector, **shared, **values)

    def _position(self) -> int | None:
        """Find the sample of the address among the chosen rows."""
        found = np.flatnonzero(self.rows == self.browser.by_id(self.address.id).row)
        return int(found[0]) if len(found) else None

    def _undecided_after(self, position: int) -> Rows:
        """Return the next few undecided positions, going round to the start after the end."""
        start = int(np.searchsorted(self.undecided, position, side="right"))
        return np.concatenate([self.undecided[start:][:_PRELOADED], self.undecided[:start][:_PRELOADED]])

    def _address_at(self, position: int) -> Address:
        (sample,) = self.browser.at([self.rows[position]])
        return self.address.of_page(position // PAGE + 1).of_sample(sample.id)


def problem_page(selector: Selector, address: Address, problem: str) -> bytes:
    """Render the filters as they were typed, above what is wrong with them."""
    values = {"reasons": {}, "queues": {}, "problem": problem}
    return render(f"{_PAGES}/problem.html", selector=selector, here=address, **values)


def _marked(text: str, other: str) -> list[tuple[str, bool]]:
    """Split a text into runs, and mark those that another text lacks."""
    steps = Levenshtein.opcodes(text, other)
    return [(text[s.src_start : s.src_end], s.tag != "equal") for s in steps if s.src_end > s.src_start]


def _svg_points(polygon: Sequence[float] | None) -> str:
    return " ".join(f"{x:.1f},{y:.1f}" for x, y in pictures.points(polygon or ()))
