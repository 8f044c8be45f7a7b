"""Batches. Each is a pure function of the seed and its step, whatever the workers and processes.

So a resumed run needs no loader state, and several processes together see the batch that one would. The host
only gathers decoded crops. They travel as bytes, and are augmented on the training device.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from stcurate.errors import StcurateError
from stcurate.networks.hardware import Hardware, to_device
from stcurate.networks.input_shape import DecodedCrops
from stcurate.training import distributed
from stcurate.training.augment import Views
from stcurate.training.crop_cache import CropCache, Numbers
from stcurate.training.draws import Draws
from stcurate.training.selection import Subset

MAX_UNREADABLE_IN_A_ROW = 100


class Batch(NamedTuple):
    """This process's share of a batch of one kind, labelled or unlabeled."""

    images: Tensor  # bytes: views × samples × rows × columns × channels
    labels: list[str]
    total: int  # samples in all processes
    unreadable: list[int]  # positions whose image could not be decoded

    def to(self, device: torch.device) -> "Batch":
        return self._replace(images=to_device(self.images, device))


class _Epochs:
    """Endless epochs over a range of crop numbers, each in a fresh order."""

    def __init__(self, first: int, count: int, seed: tuple[int, ...]) -> None:
        self.first, self.count, self.seed = first, count, seed
        self.epoch = -1
        self.order: NDArray[np.int32] = np.zeros(0, np.int32)

    def numbers(self, start: int, stop: int) -> Numbers:
        """Return the numbers between two positions, which are counted through all epochs."""
        pieces = []
        while start < stop:
            epoch, offset = divmod(start, self.count)
            if epoch != self.epoch:
                self.epoch, self.order = epoch, np.arange(self.count, dtype=np.int32)
                np.random.default_rng([*self.seed, epoch]).shuffle(self.order)
            pieces.append(self.order[offset : offset + stop - start])
            start += len(pieces[-1])
        return np.concatenate(pieces, dtype=np.int64) + self.first


def shares(sets: Sequence[Subset], batch: int, weights: Mapping[str, float]) -> list[int]:
    """Return each set's part of a batch, rounded as in Baek's code: 11 sets at 128 get 12 each."""
    named = {name.lower(): weight for name, weight in weights.items()}
    names = [subset.stored.name.lower() for subset in sets]
    if named and named.keys() != set(names):
        odd = ", ".join(sorted(named.keys() ^ names))
        raise StcurateError(f"weights must name exactly the sets trained on. They differ in: {odd}.")
    parts = [named.get(name, 1) for name in names]
    return [max(1, round(batch * round(part / sum(parts), 3))) for part in parts]


class BatchSource:
    """Training batches of one kind. Without `counts`, one for each set, they come from the sets' union."""

    def __init__(
        self,
        sets: Sequence[Subset],
        views: Views,
        hardware: Hardware,
        seed: tuple[int, ...],
        batch: int,
        counts: Sequence[int] = (),
    ) -> None:
        self.views, self.device, self.seed = views, hardware.device, seed
        self.cache = CropCache(sets, views.source_shape, hardware.workers, exact=views.exact)
        if counts:
            starts = self.cache.starts.tolist()
            self.epochs = [_Epochs(starts[n], len(subset), (*seed, n)) for n, subset in enumerate(sets)]
        else:
            self.epochs = [_Epochs(0, len(self.cache), (*seed, 0))]
        self.counts = counts or [batch]
        self.size, processes = sum(self.counts), distributed.world_size()
        if self.size < processes:
            raise StcurateError(
                f"A batch of {self.size} cannot be shared by {processes} processes. Raise batch."
            )
        self.slots = np.arange(distributed.rank(), self.size, processes)  # this process's, in each batch

    def batches(self, steps: range) -> Iterator[Batch]:
        """Yield this process's share of each step's batch, augmented on the device."""
        for step, (crops, unreadable) in zip(steps, self.decoded(steps), strict=True):
            draws = Draws.of_step(self.seed, step, self.size, self.slots, self.device)
            yield Batch(_views_of(crops, self.views, draws), crops.labels.tolist(), self.size, unreadable)

    def decoded(self, steps: range) -> Iterator[tuple[DecodedCrops, list[int]]]:
        """Yield each step's crops on the host, and the positions at which a neighbour stands in."""
        for numbers, crops in self.cache.load(map(self._numbers, steps)):
            unreadable = _unreadable(crops)
            for position in unreadable:  # so that no run dies hours in
                crops.put(np.array([position]), self._readable_neighbour(int(numbers[position])))
            yield crops, unreadable

    def _numbers(self, step: int) -> Numbers:
        pairs = zip(self.epochs, self.counts, strict=True)
        whole = np.concatenate([epochs.numbers(step * count, (step + 1) * count) for epochs, count in pairs])
        return whole[self.slots]

    def _readable_neighbour(self, number: int) -> DecodedCrops:
        place = self.cache.set_of(number)
        subset, first = self.cache.sets[place], self.cache.starts[place]
        for distance in range(1, MAX_UNREADABLE_IN_A_ROW):
            crop = self.cache.get(np.array([first + (number - first + distance) % len(subset)]))
            if not _unreadable(crop):
                return crop
        raise StcurateError(f"{subset.stored.path}: its images cannot be decoded. Run `stcurate check`.")


class OrderedBatches:
    """Every sample once, for measuring. Processes take turns at the batches. An unreadable image is black."""

    def __init__(self, sets: Sequence[Subset], views: Views, hardware: Hardware, batch: int) -> None:
        self.views, self.device, self.batch = views, hardware.device, batch
        self.cache = CropCache(sets, views.source_shape, hardware.workers, exact=views.exact)

    def __iter__(self) -> Iterator[Batch]:
        count = len(self.cache)
        starts = range(0, count, self.batch)[distributed.rank() :: distributed.world_size()]
        requests = (np.arange(start, min(start + self.batch, count)) for start in starts)
        for numbers, crops in self.cache.load(requests):
            size = len(numbers)
            draws = Draws.of_step((), int(numbers[0]), size, np.arange(size), self.device)
            yield Batch(_views_of(crops, self.views, draws), crops.labels.tolist(), size, _unreadable(crops))


def _unreadable(crops: DecodedCrops) -> list[int]:
    positions: list[int] = np.flatnonzero(crops.sizes[:, 0] == 0).tolist()
    return positions


def _views_of(crops: DecodedCrops, views: Views, draws: Draws) -> Tensor:
    pixels = to_device(torch.from_numpy(crops.pixels), draws.device)
    return views(pixels, crops.sizes.clip(min=1).astype(np.float64), draws)
