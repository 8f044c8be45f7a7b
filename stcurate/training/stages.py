"""What the stages of every run share: their result, and their part of the run's time."""

import time
from pathlib import Path

import msgspec

from stcurate.training.checkpoints import BEST, About
from stcurate.training.pace import TimeBudget


class Stage(msgspec.Struct):
    name: str
    steps: int
    accuracy: float | None  # the best on validation data, from 0 to 1; of the pretext task in its stage
    checkpoint: Path
    character_errors: float | None = None  # of the same checkpoint, for each character of the labels

    @classmethod
    def ended(cls, last: About, folder: Path) -> "Stage":
        """Describe a finished stage from its last checkpoint."""
        return cls(last.stage, last.step, last.accuracy, folder / BEST, last.character_errors)


def time_budget(deadline: float | None, stages_left: int, validation_seconds: float = 0) -> TimeBudget | None:
    """Give the next stage an equal share of the time that is left."""
    if deadline is None:
        return None
    now = time.monotonic()
    return TimeBudget(now + (deadline - now) / stages_left, validation_seconds)
