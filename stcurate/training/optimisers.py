"""Optimisers, and learning rates as pure functions of the step."""

from collections.abc import Sequence
from math import cos, inf, pi
from typing import Any

import torch

from stcurate.training.config import TrainSettings

SGD_MOMENTUM = 0.9

# One cycle, as in Baek's code: the rate climbs from a twentieth of its peak, then falls almost to nothing.
WARM_UP_SHARE = 0.3
FIRST_RATE_DIVISOR, LAST_RATE_DIVISOR = 20, 20_000

# Torch's defaults for ReduceLROnPlateau.
PLATEAU_PATIENCE = 10  # validations without progress that are borne
PLATEAU_THRESHOLD = 1e-4  # the relative fall in loss that counts as progress
PLATEAU_DIVISOR = 10

# For each stepped schedule: the factor, and the shares of the run at which it is applied.
_STEPPED = {"rotnet": (0.2, (0.3, 0.6, 0.8)), "moco": (0.1, (0.6, 0.8)), "constant": (1.0, ())}


def make(settings: TrainSettings, parameters: list[dict[str, Any]]) -> torch.optim.Optimizer:
    rate, decay = settings.rate, settings.weight_decay
    if settings.optimiser == "adam":
        return torch.optim.Adam(parameters, rate, weight_decay=decay, fused=True)
    if settings.optimiser == "sgd":
        # Not fused: that leaves its momentum uninitialised if float16 skips the first step.
        return torch.optim.SGD(parameters, rate, momentum=SGD_MOMENTUM, weight_decay=decay)
    return torch.optim.Adadelta(parameters, rate, rho=0.95, eps=1e-8, weight_decay=decay)


def rate(settings: TrainSettings, step: float, steps: int, validation_losses: Sequence[float] = ()) -> float:
    """Return the learning rate of `step`, which is counted from 0."""
    if settings.schedule == "one-cycle":
        return _one_cycle(settings.rate, step, steps)
    if settings.schedule == "cosine":
        return _cosine(settings.rate, 0, step / steps)
    if settings.schedule == "plateau":
        return _after_plateaus(settings.rate, validation_losses)
    factor, milestones = _STEPPED[settings.schedule]
    passed = sum(step >= milestone * steps for milestone in milestones)
    return settings.rate * factor**passed


def _one_cycle(peak_rate: float, step: float, steps: int) -> float:
    peak_step = max(WARM_UP_SHARE * steps - 1, 0)
    if step < peak_step:
        return _cosine(peak_rate / FIRST_RATE_DIVISOR, peak_rate, step / peak_step)
    share = (step - peak_step) / max(steps - 1 - peak_step, 1)
    return _cosine(peak_rate, peak_rate / LAST_RATE_DIVISOR, share)


def _after_plateaus(first_rate: float, validation_losses: Sequence[float]) -> float:
    current, best, waited = first_rate, inf, 0
    for loss in validation_losses:
        if loss < best * (1 - PLATEAU_THRESHOLD):
            best, waited = loss, 0
        else:
            waited += 1
        if waited > PLATEAU_PATIENCE:
            current, waited = current / PLATEAU_DIVISOR, 0
    return current


def _cosine(start: float, end: float, share: float) -> float:
    """Go from `start` to `end` along half a cosine wave, as `share` goes from 0 to 1."""
    return end + (start - end) * (1 + cos(pi * share)) / 2
