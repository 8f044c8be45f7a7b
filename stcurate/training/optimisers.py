"""Optimisers, and learning rates as pure functions of the step."""

from collections.abc import Iterable, Sequence
from math import cos, inf, pi

import torch
from torch import nn

from stcurate.training.config import TrainSettings

_DROPS = {"rotnet": (0.2, (0.3, 0.6, 0.8)), "moco": (0.1, (0.6, 0.8)), "constant": (1.0, ())}


def make(settings: TrainSettings, parameters: Iterable[nn.Parameter]) -> torch.optim.Optimizer:
    if settings.optimiser == "adam":
        return torch.optim.Adam(parameters, settings.rate, weight_decay=settings.weight_decay, fused=True)
    if (
        settings.optimiser == "sgd"
    ):  # fused, it leaves its momentum uninitialised if float16 skips the first step
        return torch.optim.SGD(parameters, settings.rate, momentum=0.9, weight_decay=settings.weight_decay)
    return torch.optim.Adadelta(
        parameters, settings.rate, rho=0.95, eps=1e-8, weight_decay=settings.weight_decay
    )


def rate(settings: TrainSettings, step: int, steps: int, validation_losses: Sequence[float] = ()) -> float:
    """The learning rate of `step`, counted from 0."""
    if settings.schedule == "one-cycle":
        peak = max(0.3 * steps - 1, 0)
        if step < peak:
            return _between(settings.rate / 20, settings.rate, step / peak)
        return _between(settings.rate, settings.rate / 20_000, (step - peak) / max(steps - 1 - peak, 1))
    if settings.schedule == "cosine":
        return _between(settings.rate, 0, step / steps)
    if settings.schedule == "plateau":  # torch's defaults: a tenth after 11 validations without progress
        current, best, waited = settings.rate, inf, 0
        for loss in validation_losses:
            best, waited = (loss, 0) if loss < best * (1 - 1e-4) else (best, waited + 1)
            if waited > 10:
                current, waited = current / 10, 0
        return current
    factor, milestones = _DROPS[settings.schedule]
    return settings.rate * factor ** sum(step >= milestone * steps for milestone in milestones)


def _between(start: float, end: float, share: float) -> float:
    return end + (start - end) * (1 + cos(pi * share)) / 2
