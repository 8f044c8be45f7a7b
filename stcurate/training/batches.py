"""Batches. Each is a pure function of the seed and its step, whatever the workers and processes.

So a resumed run needs no loader state, and several processes together see the batch that one would.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from random import Random
from typing import NamedTuple

import cv2
import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.utils.data import DataLoader, Dataset

from stcurate import images
from stcurate.errors import StcurateError
from stcurate.images import Pixels
from stcurate.networks import hardware
from stcurate.training import distributed
from stcurate.training.augment import Shape
from stcurate.training.selection import Subset

_RETRIES = 100  # unreadable images in a row


class Views(NamedTuple):
    """How a crop is decoded, and what is made of it."""

    shape: Shape
    make: Callable[[Pixels, Random], list[Pixels]]


class Batch(NamedTuple):
    """This process's share of a batch of one kind, labelled or unlabeled."""

    images: Tensor  # bytes: views × samples × rows × columns × channels
    labels: list[str]
    total: int  # samples in all processes
    unreadable: list[int]  # positions whose image could not be decoded

    def to(self, device: torch.device) -> "Batch":
        return self._replace(images=hardware.to_device(self.images, device))


class _Stream:
    """Endless epochs over some sets as one, each in a fresh order."""

    def __init__(self, sets: Sequence[Subset], seed: tuple[int, ...]) -> None:
        self.sets, self.seed = sets, seed
        self.starts = np.cumsum([0, *map(len, sets)])
        self.epoch = -1
        self.order: NDArray[np.int32] = np.zeros(0, np.int32)

    def __getitem__(self, position: int) -> tuple[Subset, int]:
        epoch, offset = divmod(position, int(self.starts[-1]))
        if epoch != self.epoch:
            self.epoch, self.order = epoch, np.arange(self.starts[-1], dtype=np.int32)
            np.random.default_rng([*self.seed, epoch]).shuffle(self.order)
        number = int(self.starts.searchsorted(self.order[offset], "right")) - 1
        return self.sets[number], int(self.order[offset] - self.starts[number])


def shares(sets: Sequence[Subset], batch: int, weights: Mapping[str, float]) -> list[int]:
    """Return each set's part of a batch, rounded as in Baek's code: 11 sets at 128 get 12 each."""
    named = {name.lower(): weight for name, weight in weights.items()}
    if named and (odd := named.keys() ^ {samples.stored.name.lower() for samples in sets}):
        raise StcurateError(
            f"weights must name exactly the sets trained on. They differ in: {', '.join(sorted(odd))}."
        )
    parts = [named.get(samples.stored.name.lower(), 1) for samples in sets]
    return [max(1, round(batch * round(part / sum(parts), 3))) for part in parts]


class BatchSource:
    """The batches of one kind. Without `counts`, one for each set, they come from the union of the sets."""

    def __init__(
        self,
        sets: Sequence[Subset],
        views: Views,
        on: hardware.Hardware,
        seed: tuple[int, ...],
        batch: int,
        counts: Sequence[int] = (),
    ) -> None:
        groups = [[samples] for samples in sets] if counts else [list(sets)]
        self.streams = [_Stream(group, (*seed, number)) for number, group in enumerate(groups)]
        self.counts, self.views, self.seed = counts or [batch], views, seed
        self.on = on
        self.size = sum(self.counts)
        self.rank, self.world = distributed.rank(), distributed.world_size()
        if self.size < self.world:
            raise StcurateError(
                f"A batch of {self.size} cannot be shared by {self.world} processes. Raise batch."
            )

    def batches(self, steps: range) -> Iterator[Batch]:
        return (batch for (batch,) in load(TrainingBatches([self]), steps, self.on))

    def part(self, step: int) -> Batch:
        slots = [(s, step * n + k) for s, n in zip(self.streams, self.counts, strict=True) for k in range(n)]
        made: list[list[Pixels]] = []
        labels, unreadable = [], []
        for slot in range(self.rank, self.size, self.world):
            stream, position = slots[slot]
            samples, place = stream[position]
            for skipped in range(_RETRIES):  # its neighbour stands in, so that no run dies hours in
                index = int(samples.indices[(place + skipped) % len(samples)])
                if (pixels := _pixels(samples, index, self.views.shape)) is not None:
                    break
            else:
                raise StcurateError(
                    f"{samples.stored.path}: its images cannot be decoded. Run `stcurate check`."
                )
            unreadable += [len(made)] if skipped else []
            made.append(self.views.make(pixels, Random(f"{self.seed} {step} {slot}")))
            labels.append(samples.reader.label(index) or "")
        return Batch(_stacked(made), labels, self.size, unreadable)


def _pixels(samples: Subset, index: int, shape: Shape) -> Pixels | None:
    try:
        return images.decode(samples.reader.image(index), grey=shape.grey).pixels
    except images.UnreadableImageError:
        return None


def _stacked(made: Sequence[Sequence[Pixels]]) -> Tensor:
    views = np.array(list(zip(*made, strict=True)))
    return torch.from_numpy(views.reshape(*views.shape[:4], -1))


@dataclass
class TrainingBatches(Dataset[list[Batch]]):
    feeds: Sequence[BatchSource]

    def __getitem__(self, step: int) -> list[Batch]:
        return [feed.part(step) for feed in self.feeds]


class OrderedBatches(Dataset[list[Batch]]):
    """Every sample once, for measuring. An unreadable image is black."""

    def __init__(self, sets: Sequence[Subset], views: Views, on: hardware.Hardware, batch: int) -> None:
        self.views, self.on = views, on
        self.chunks = [
            (s, s.indices[start : start + batch]) for s in sets for start in range(0, len(s), batch)
        ]

    def __len__(self) -> int:
        return len(self.chunks)

    def __iter__(self) -> Iterator[Batch]:
        numbers = range(distributed.rank(), len(self), distributed.world_size())
        return (batch for (batch,) in load(self, numbers, self.on))

    def __getitem__(self, number: int) -> list[Batch]:
        (samples, indices), shape = self.chunks[number], self.views.shape
        decoded = [_pixels(samples, index, shape) for index in indices.tolist()]
        black, rng = np.zeros((2, 2) if shape.grey else (2, 2, 3), np.uint8), Random(number)
        made = [self.views.make(black if pixels is None else pixels, rng) for pixels in decoded]
        labels = list(Subset(samples.stored, indices).labels())
        return [Batch(_stacked(made), labels, len(made), [i for i, p in enumerate(decoded) if p is None])]


@dataclass
class _Caught(Dataset[list[Batch] | StcurateError]):
    """Hands an error over as a value: raised in a worker, torch would wrap it in a traceback."""

    batches: Dataset[list[Batch]]

    def __getitem__(self, number: int) -> list[Batch] | StcurateError:
        try:
            return self.batches[number]
        except StcurateError as error:
            return error


def _one_opencv_thread(_: int = 0) -> None:
    """Keep OpenCV to one thread, since crops are too small for more."""
    # A forked worker would hang if it had to stop its parent's threads.
    if cv2.getNumThreads() > 1:
        cv2.setNumThreads(1)


def load(batches: Dataset[list[Batch]], numbers: range, on: hardware.Hardware) -> Iterator[list[Batch]]:
    """Yield batches on the device. Workers prepare them ahead, as bytes: a quarter of the traffic."""
    workers = min(on.workers, len(numbers) // 4)
    _one_opencv_thread()
    for parts in DataLoader(
        _Caught(batches),
        batch_size=None,
        sampler=numbers,
        num_workers=workers,
        prefetch_factor=4 if workers else None,
        worker_init_fn=_one_opencv_thread,
        pin_memory=on.device.type == "cuda",
    ):
        if isinstance(parts, StcurateError):
            raise parts
        yield [part._replace(images=hardware.to_device(part.images, on.device)) for part in parts]
