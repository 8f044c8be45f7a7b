"""What `train_check` returns, and `--json` prints."""

from pathlib import Path

import msgspec

from stcurate.training.check.verdicts import SourceReport, Verdict


class Suspect(msgspec.Struct):
    """A sample that may be mislabelled."""

    id: str
    source: str
    split: str
    index: int
    label: str
    reading: str  # the probe's, in lower case
    suspicion: float  # from 0 to 1; an order, not a probability


class TrainCheck(msgspec.Struct, kw_only=True):
    path: Path
    digest: str | None  # of the build that was judged
    verdict: Verdict  # PASS only when some source passes and none fails
    seed: int
    sources: list[SourceReport]
    suspects: list[Suspect]
    loss: dict[str, list[tuple[int, float]]]  # step and loss per character, for each phase
    report: Path
    review: str | None = None  # the `view` command that opens the suspects, if there are any

    @property
    def ok(self) -> bool:
        return self.verdict == "PASS"

    def discarded(self) -> dict[str, int]:
        """Count the samples that each other trainer's default filters would drop."""
        totals: dict[str, int] = {}
        for source in self.sources:
            for trainer, count in source.trainers.discarded.items():
                totals[trainer] = totals.get(trainer, 0) + count
        return totals
