"""The one training loop, for every model and method."""

import math
import time
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Protocol

import msgspec
import torch
from torch import Tensor

from stcurate import progress
from stcurate.errors import StcurateError
from stcurate.training import checkpoints, distributed, metrics, optimisers
from stcurate.training.batches import Batch
from stcurate.training.learner import Learner
from stcurate.training.pace import MIN_VALIDATIONS, Pace, TimeBudget

LOG_EVERY = 50  # steps; reading a loss makes the host wait for the device
SAVE_SECONDS = 600  # at most this much work is lost to a kill


class StepBatches(Protocol):
    """Anything that gives one batch for each training step."""

    def batches(self, steps: range) -> Iterator[Batch]:
        """Yield this process's share of each step's batch."""


class _Recorder:
    """Keeps a stage's log and checkpoints. Only the main process writes them."""

    def __init__(self, learner: Learner, folder: Path, about: checkpoints.About) -> None:
        self.learner, self.folder, self.about = learner, folder, msgspec.structs.replace(about)
        self.writes = distributed.rank() == 0
        self.rows = metrics.read(folder, until=about.step)
        distributed.barrier()  # every process has read the log before it is rewritten
        if self.writes:
            metrics.rewrite(folder, self.rows)
        self.validation_losses = [row.val_loss for row in self.rows if row.val_loss is not None]
        self.saved_at = time.monotonic()
        self._start_row()

    def _start_row(self) -> None:
        self.losses: list[Tensor] = []
        self.images = self.unreadable = 0
        self.row_started_at = time.monotonic()

    def count(self, loss: Tensor, batches: Sequence[Batch]) -> None:
        """Add a step to the log's next row."""
        self.losses.append(loss)
        self.images += sum(batch.total for batch in batches)
        self.unreadable += sum(len(batch.unreadable) for batch in batches)

    def log(self, step: int, share: float, rate: float, val: Iterable[Batch] | None) -> None:
        """Finish a row, after validating on `val` if it is given. Save a checkpoint when one is due.

        `share` is how much of the stage is done.
        """
        row = self._row(step, rate)
        self.rows.append(row)
        self.about.step, self.about.progress = step, share
        if val is not None:
            self._validate(row, val)
        if self.writes:
            metrics.append(self.folder, row)
            if val is not None or time.monotonic() - self.saved_at > SAVE_SECONDS:
                metrics.draw(self.folder, self.rows)
                checkpoints.write(self.folder / checkpoints.LAST, self.learner.state(), self.about)
                self.saved_at = time.monotonic()
        self._start_row()

    def _row(self, step: int, rate: float) -> metrics.LogRow:
        loss = torch.stack(self.losses).mean().item()
        if not math.isfinite(loss):
            raise StcurateError(
                f"The loss is {loss} by step {step:,}. Lower rate, or add --precision float32."
            )
        speed = self.images / (time.monotonic() - self.row_started_at)
        device = self.learner.hardware.device
        unreadable = int(distributed.global_sum(torch.tensor(self.unreadable, device=device)))
        if unreadable and not any(row.unreadable for row in self.rows):
            progress.say("Some images cannot be decoded. Their neighbours stand in; the metrics count them.")
        return metrics.LogRow(step, loss, rate, round(speed, 1), unreadable)

    def _validate(self, row: metrics.LogRow, val: Iterable[Batch]) -> None:
        scores = self.learner.validate(val)
        row.val_accuracy, row.val_loss, row.val_character_errors = scores
        self.validation_losses.append(scores.loss)
        progress.say(f"{self.about.stage}: step {row.step:,}, loss {row.loss:.3f}, validation {scores}")
        if self.learner.method.is_better(scores, self.about):
            self.about.accuracy, self.about.character_errors = scores.accuracy, scores.character_errors
            if self.writes:
                weights = self.learner.method.model.state_dict(prefix="model.")
                checkpoints.write(self.folder / checkpoints.BEST, weights, self.about)


def fit(
    learner: Learner,
    sources: Sequence[StepBatches],
    val: Iterable[Batch],
    steps: int,
    folder: Path,
    about: checkpoints.About,
    budget: TimeBudget | None = None,
    validations: int = MIN_VALIDATIONS,
) -> checkpoints.About:
    """Train from the last checkpoint in `folder`, if any, until `steps` or the end of the time budget.

    `val` is gone through at each validation. A score in `about` is the one to beat for the best checkpoint.
    Returns what the last checkpoint says.
    """
    if (folder / checkpoints.LAST).exists():
        state, about = checkpoints.read(folder / checkpoints.LAST)
        learner.restore(state)
        del state
        out_of = "" if budget else f" of {steps:,}"
        progress.say(f"{about.stage}: {about.step:,}{out_of} steps are already done.")
    recorder = _Recorder(learner, folder, about)
    position = max(about.step, about.progress * steps) if budget else about.step
    pace = Pace(
        steps, position, learner.settings.validate_every, budget, learner.hardware.device, validations
    )
    remaining = range(0) if pace.finished else range(about.step, steps)
    loaders = [source.batches(remaining) for source in sources]
    deadline = budget.deadline if budget else None
    with (
        learner.hardware.out_of_memory_explained("Lower batch, or share it with torchrun."),
        learner.hardware.tuned_for_training(fixed_shapes=learner.method.fixed_shapes),
        progress.bar(about.stage, steps, "steps", done=about.step, deadline=deadline, prompt=True) as advance,
    ):
        for step in remaining:
            batches = [next(loader) for loader in loaders]
            rate = optimisers.rate(learner.settings, pace.position, steps, recorder.validation_losses)
            recorder.count(learner.step(batches, step, rate), batches)
            advance(1)
            done = step + 1
            if pace.advance(done):
                recorder.log(done, pace.position / steps, rate, val)
                pace.validated()
            elif done % LOG_EVERY == 0:
                recorder.log(done, pace.position / steps, rate, None)
            if pace.finished:
                break
    distributed.barrier()
    return recorder.about
