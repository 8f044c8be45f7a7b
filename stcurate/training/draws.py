"""Random numbers for augmenting a batch. A sample gets the same ones on any device and in any process."""

import math
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from stcurate.networks.hardware import to_device

Floats = NDArray[np.float64]

_NOISE_WINDOWS = 1 << 20  # different fields of noise of one shape


@dataclass(frozen=True)
class Draws:
    """Draws a number for every slot of the whole batch, and hands out those of some slots.

    Each process must make the same calls in the same order, whichever samples it has.
    """

    generator: np.random.Generator
    total: int
    slots: NDArray[np.int64]
    device: torch.device

    @classmethod
    def of_step(
        cls, seed: tuple[int, ...], step: int, total: int, slots: NDArray[np.int64], device: torch.device
    ) -> "Draws":
        return cls(
            np.random.default_rng(np.random.SeedSequence(seed, spawn_key=[step])), total, slots, device
        )

    def only(self, positions: NDArray[np.int64]) -> "Draws":
        """Return independent draws for some of the samples. Using them or not changes no other draw."""
        return replace(self, generator=self.generator.spawn(1)[0], slots=self.slots[positions])

    def uniform(self, low: float = 0, high: float = 1) -> Floats:
        return self.generator.uniform(low, high, self.total)[self.slots]

    def integers(self, count: int) -> NDArray[np.int64]:
        """Return a number from 0 to `count` − 1 for each sample."""
        return self.generator.integers(count, size=self.total)[self.slots]

    def signs(self) -> NDArray[np.int64]:
        return 2 * self.integers(2) - 1

    def order(self, count: int) -> list[int]:
        """Return one permutation for the whole batch."""
        permutation: list[int] = self.generator.permutation(count).tolist()
        return permutation

    def column(self, values: NDArray[Any]) -> Tensor:
        """Put one value for each sample on the device, shaped to broadcast over a batch of images."""
        return as_tensor(values, self.device).view(-1, 1, 1, 1)

    def noise(self, *shape: int) -> Tensor:
        """Return uniform noise in [0, 1) of that shape for each sample, on the device."""
        # Torch's generators differ between devices, so a sample's noise is a window on one fixed table.
        starts = to_device(torch.from_numpy(self.integers(_NOISE_WINDOWS)), self.device)
        return _noise_windows(math.prod(shape), self.device)[starts].view(-1, *shape)

    def normal_noise(self, *shape: int) -> Tensor:
        return math.sqrt(2) * (2 * self.noise(*shape) - 1).clamp(-0.9999, 0.9999).erfinv()


def as_tensor(values: NDArray[Any], device: torch.device) -> Tensor:
    return to_device(torch.from_numpy(values.astype(np.float32)), device)


@lru_cache(maxsize=8)
def _noise_windows(length: int, device: torch.device) -> Tensor:
    table = np.random.default_rng(0).random(_NOISE_WINDOWS + length, np.float32)
    return as_tensor(table, device).unfold(0, length, 1)
