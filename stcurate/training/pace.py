"""How far a stage has come, by its steps or by its time, and when it validates."""

import math
import time
from typing import NamedTuple

import torch

from stcurate.training import distributed

MIN_VALIDATIONS = 10  # in a stage, however short, unless its time is limited
MAX_VALIDATION_SHARE = 0.2  # of a limited time


class TimeBudget(NamedTuple):
    deadline: float  # on the clock of `time.monotonic`; the last checkpoint is written by then
    validation_seconds: float = 0  # an estimate for validating and saving, used until they have been timed


class Pace:
    """Follows a stage's `position`: its step or, if time runs out sooner, the step that is now due.

    The learning rate and the validations follow the position, so a stage with a time budget goes through
    its whole schedule, however few steps it gets to take.
    """

    def __init__(
        self,
        steps: int,
        position: float,
        validate_every: int,
        budget: TimeBudget | None,
        device: torch.device,
        validations: int = MIN_VALIDATIONS,
    ) -> None:
        self.steps, self.position, self.budget, self.device = steps, position, budget, device
        self.validate_every = min(validate_every, math.ceil(steps / validations))
        self.first_position = self.validated_position = position
        self.validation_seconds = budget.validation_seconds if budget else 0
        self.started_at = self.stepped_at = self.validated_at = time.monotonic()

    @property
    def finished(self) -> bool:
        return self.position >= self.steps

    def advance(self, step: int) -> bool:
        """Note that `step` steps have been taken, and tell whether to validate now."""
        self.position = max(self.position, step)
        affordable = True
        if self.budget:
            due, affordable = self._read_clock(self.budget.deadline)
            self.position = min(max(self.position, due), self.steps)
        interval_ended = self.position // self.validate_every > self.validated_position // self.validate_every
        return self.finished or (interval_ended and affordable)

    def validated(self) -> None:
        """Note that the validation that `advance` asked for has ended."""
        now = time.monotonic()
        self.validation_seconds = now - self.stepped_at
        self.stepped_at = self.validated_at = now
        self.validated_position = self.position

    def _read_clock(self, deadline: float) -> tuple[float, bool]:
        """Return the position that is due, and whether there is time for a validation besides the last."""
        now = time.monotonic()
        step_seconds, self.stepped_at = now - self.stepped_at, now
        last_start = deadline - self.validation_seconds - step_seconds  # of a step
        due: float = self.steps
        if now < last_start:
            share = (now - self.started_at) / (last_start - self.started_at)
            due = self.first_position + share * (self.steps - self.first_position)
        seconds = min(now - self.validated_at, last_start - now) + self.validation_seconds
        affordable = self.validation_seconds <= MAX_VALIDATION_SHARE * seconds
        if distributed.world_size() > 1:  # all processes must decide alike
            readings = torch.tensor([float(due) / self.steps, affordable], device=self.device)
            share, affordable = distributed.from_main_process(readings).tolist()
            due = share * self.steps
        return due, bool(affordable)
