"""Turn the evidence into PASS, FAIL or INCONCLUSIVE. docs/train-check.md explains the thresholds."""

from collections import Counter
from collections.abc import Sequence
from typing import Literal

import msgspec
import numpy as np

from stcurate.scoring import wilson
from stcurate.training.check.evidence import TURNS, Evidence
from stcurate.training.check.filters import Discards
from stcurate.training.check.sampling import SampledSource

Verdict = Literal["PASS", "FAIL", "INCONCLUSIVE"]

Z = 2.576  # every interval is at 99%
SOUND = 0.75  # a pass needs the whole interval above this
BROKEN = 0.70  # and a fail, below this
NO_SIGNAL = 0.60  # or below this, in a script that the probe had to learn from the data
MIN_TO_PASS = 20  # crops
MIN_TO_FAIL = 8
CLEAR = 0.7  # the confidence of a reading from which a crop counts as legible
MAX_WRONG = 0.10  # share of the legible crops whose label belongs to another image


class MatchScore(msgspec.Struct):
    """How often an image's own label beats another of the same length. Chance is one half."""

    samples: int
    score: float
    low: float
    high: float


class SplitReport(msgspec.Struct):
    split: str
    samples: int  # in the LMDB
    seen: dict[str, int]  # the sampled crops: `usable`, or why not
    match: MatchScore
    turned: dict[str, MatchScore]  # with the images turned back from each way of being wrong
    wrong_labels: float | None  # their estimated share of the legible crops


class SourceReport(msgspec.Struct):
    name: str
    verdict: Verdict
    why: str
    splits: list[SplitReport]
    trainers: Discards


def _match(evidence: Sequence[Evidence], turn: str | None = None) -> MatchScore:
    """Pool the crops' scores, as stored or after a turn, and give the result its interval."""
    if turn:
        rows = [(each.turned[turn], each.weight) for each in evidence if each.turned]
    else:
        rows = [(each.match, each.weight) for each in evidence]
    if not rows:
        return MatchScore(0, 0.5, 0, 1)
    wins, weights = np.array(rows).T
    score = float(np.average(wins, weights=weights))
    # A crop's share of wins varies less than a coin does: down to a third, where labels are unrelated.
    variance = ((weights * (wins - score)) ** 2).sum() / weights.sum() ** 2
    crops = weights.sum() ** 2 / (weights**2).sum()
    trials = min(score * (1 - score) / variance, 3 * crops) if variance > 1e-12 else crops
    low, high = wilson(score, trials, Z)
    return MatchScore(len(rows), round(score, 3), round(float(low), 3), round(float(high), 3))


class _SplitEvidence:
    """The evidence on one split of a source, summed up."""

    def __init__(self, source: SampledSource, split: str, evidence: Sequence[Evidence]) -> None:
        rivalled = [each for each in evidence if each.crop.stored.split == split and each.weight]
        # Labels in symbols that the probe could not learn are no evidence against the source.
        known = [each for each in rivalled if each.learnt]
        self.readable = len(known) >= min(MIN_TO_PASS, max(len(rivalled) / 2, 1))
        judged = known if self.readable else rivalled
        self.latin = _match([each for each in judged if each.drawn])
        legible = [each for each in known if each.confidence > CLEAR]
        self.legible = len(legible)
        # An unrelated label loses to most of its rivals half of the time.
        self.losing = sum(each.match < 0.5 for each in legible) / max(len(legible), 1)
        wrong = round(min(2 * self.losing, 1), 3) if len(legible) >= MIN_TO_PASS else None
        turned = {turn: _match(judged, turn) for turn in TURNS}
        self.match, self.seen = _match(judged), source.seen.get(split, Counter())
        self.report = SplitReport(split, source.sizes[split], dict(self.seen), self.match, turned, wrong)

    def passes(self) -> bool:
        return self.match.samples >= MIN_TO_PASS and self.match.low > SOUND and not self.looks_broken()

    def looks_broken(self) -> bool:
        """Return whether the split seems faulty, even on evidence too thin for a fail."""
        many_wrong = (self.report.wrong_labels or 0) > MAX_WRONG and round(self.losing * self.legible) > 1
        return many_wrong or (self.match.samples >= 3 and self.match.score < SOUND)

    def fault(self, proven: float) -> str | None:
        """Return why the split fails, if it does.

        `proven` is how well the probe is known to read this source, from another of its splits.
        """
        seen, match, sampled = self.seen, self.match, self.seen.total()
        if seen["unreadable"]:
            return f"{seen['unreadable']:,} of {sampled:,} sampled images cannot be decoded"
        for state, words in (("blank", "images are blank"), ("empty_label", "labels are empty")):
            if seen[state] > max(MAX_WRONG * sampled, min(2, sampled - 1), 0):
                return f"{seen[state]:,} of {sampled:,} sampled {words}"
        if match.samples < MIN_TO_FAIL:
            return None
        turn, best = max(self.report.turned.items(), key=lambda item: item[1].score)
        if best.low > max(match.high, BROKEN):
            return f"the images are {turn} (match {match.score:.2f} as stored, {best.score:.2f} turned back)"
        unrelated = (
            (self.latin.samples >= MIN_TO_FAIL and max(self.latin.high, match.score) < BROKEN)
            or (self.readable and match.high < NO_SIGNAL)
            or (self.readable and (match.score < BROKEN or match.low < NO_SIGNAL) and match.high < proven)
        )
        if unrelated:
            return f"labels do not belong to their images (match {match.score:.2f}; chance is 0.50)"
        if self.report.wrong_labels and 2 * wilson(self.losing, self.legible, Z)[0] > MAX_WRONG:
            return f"about {self.report.wrong_labels:.0%} of the legible images have another image's label"
        return None

    def doubt(self) -> str:
        """Return why the split neither passes nor fails."""
        if self.seen["unlabeled"]:
            return "it has no labels"
        if self.match.samples < MIN_TO_PASS:
            others = "".join(
                f", {n:,} {state.replace('_', ' ')}" for state, n in self.seen.items() if state != "usable"
            )
            return f"too few samples to judge ({self.match.samples} of the {MIN_TO_PASS} needed{others})"
        if (self.report.wrong_labels or 0) > MAX_WRONG:
            return f"perhaps {self.report.wrong_labels:.0%} of the legible images have another image's label"
        if not self.readable:
            return "too few examples of its characters to learn them in a short run"
        return f"match is not surely above {SOUND}: few samples, hard images or wrong labels"


def judge(source: SampledSource, evidence: Sequence[Evidence]) -> SourceReport:
    """Give a source its verdict, judging each split apart."""
    splits = [_SplitEvidence(source, split, evidence) for split in source.sizes]
    passed = [split for split in splits if split.passes()]
    proven = max((split.match.low for split in passed), default=0)
    faults = {split.report.split: fault for split in splits if (fault := split.fault(proven))}
    # A small split need not pass by itself, but it must not look broken.
    doubtful = [split for split in splits if not passed or split.looks_broken()]
    verdict: Verdict
    if source.faults or faults:
        verdict, why = "FAIL", "; ".join([*source.faults, *(f"{split}: {f}" for split, f in faults.items())])
    elif doubtful:
        verdict, why = "INCONCLUSIVE", f"{doubtful[0].report.split}: {doubtful[0].doubt()}"
    else:
        verdict, why = "PASS", "labels belong to their images"
    return SourceReport(source.name, verdict, why, [split.report for split in splits], source.discards)


def overall(reports: Sequence[SourceReport]) -> Verdict:
    """Return FAIL if any source fails, and otherwise PASS if any passes."""
    given = {report.verdict for report in reports}
    if "FAIL" in given:
        return "FAIL"
    return "PASS" if "PASS" in given else "INCONCLUSIVE"
