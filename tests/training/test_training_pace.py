"""A time budget, on a clock that the test moves."""

import time

import pytest
import torch

from stcurate import progress
from stcurate.training.pace import Pace, TimeBudget


@pytest.fixture
def clock(monkeypatch):
    now = [0.0]
    monkeypatch.setattr(time, "monotonic", lambda: now[0])
    return now


def follow(clock, pace, step_seconds, validation_seconds):
    """Return the position before each step, and the steps that were validated."""
    positions, validated = [], []
    while not pace.finished:
        positions.append(pace.position)
        clock[0] += step_seconds
        if pace.advance(len(positions)):
            clock[0] += validation_seconds
            pace.validated()
            validated.append(len(positions))
    return positions, validated


@pytest.mark.parametrize(("step_seconds", "validation_seconds"), [(0.1, 0.1), (1, 9), (7, 3)])
def test_a_budget_is_kept_and_drives_the_whole_schedule(clock, step_seconds, validation_seconds):
    pace = Pace(100_000, 0, 2000, TimeBudget(120, validation_seconds), torch.device("cpu"))
    positions, validated = follow(clock, pace, step_seconds, validation_seconds)
    assert 120 - step_seconds - 1e-6 <= clock[0] <= 120 + 1e-6
    assert positions == sorted(positions)
    assert positions[-1] > 90_000
    assert validated[-1] == len(positions)
    assert (len(validated) - 1) * validation_seconds <= 120 / 5


def test_steps_that_end_before_the_budget_are_paced_as_without_one(clock):
    paces = (Pace(25, 0, 2000, budget, torch.device("cpu")) for budget in (TimeBudget(1000), None))
    timed, plain = (follow(clock, pace, 1, 0) for pace in paces)
    assert timed == plain == (list(range(25)), [3, 6, 9, 12, 15, 18, 21, 24, 25])


def test_a_log_shows_the_step_and_the_time_left_within_seconds(clock, capsys):
    for options in ({"done": 40}, {"deadline": 64}):
        clock[0] = 0
        with progress.shown(), progress.bar("final", 100, "steps", prompt=True, **options) as advance:
            clock[0] = 4
            advance(1)
    assert capsys.readouterr().err.splitlines() == [
        "final: 41/100 steps, 0.25/s, 0:03:56 left",
        "final: 1 steps, 0.25/s, 0:01:00 left",
    ]
