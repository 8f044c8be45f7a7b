"""Batches for the pretrained recogniser, in which each crop keeps its aspect.

A step costs as much as its batch has columns of pixels. So a batch holds crops of like width, and as many as
fill a set number of columns: one long line, or a few words.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import chain, count, islice
from random import Random
from typing import NamedTuple

import cv2
import numpy as np
import torch

from stcurate import images
from stcurate.errors import StcurateError
from stcurate.images import Pixels
from stcurate.networks import strips
from stcurate.training import distributed
from stcurate.training.batches import Batch
from stcurate.training.config import TrainSettings
from stcurate.training.selection import Subset

SURVEYED = 64  # crops that are decoded to learn how wide the data is
POOL_STEPS = 12  # the crops of so many steps are sorted by width together
WIDTH_STEP = 32  # a batch's width is a multiple of it, since each new shape compiles new kernels
READING_COLUMNS = 2048  # in a batch that is only read

# The most that `jitter` changes. Lengths are in pixels of a strip, which is 48 high.
_NARROWER, _WIDER = 0.85, 1.1
_SLANT = 0.12  # columns for each row
_TILT = 4  # from one end to the other
_ZOOM = 0.12  # of the height
_SHIFT = 3  # up or down
_END_SHIFT = 7  # cut from, or added to, each end
_CONTRAST = 0.25
_BRIGHTNESS = 16  # grey levels
_BLUR_SHARE = 0.1  # of crops


class LabelledStrip(NamedTuple):
    pixels: Pixels  # as `strips.to_strip` gives them, with padding on the right
    width: int  # without the padding
    label: str  # empty in unlabeled data


def read_strip(subset: Subset, index: int) -> LabelledStrip | None:
    """Decode one record. Return None if its image cannot be decoded."""
    try:
        crop = images.decode(subset.reader.image(index)).pixels
    except images.UnreadableImageError:
        return None
    return LabelledStrip(*strips.to_strip(crop), subset.reader.label(index) or "")


def in_random_order(subsets: Sequence[Subset], seed: Sequence[int]) -> Iterator[tuple[Subset, int]]:
    """Yield each sample of some sets once, as its set and its index."""
    starts = np.cumsum([0, *map(len, subsets)])
    for position in np.random.default_rng(seed).permutation(starts[-1]):
        number = int(starts.searchsorted(position, "right")) - 1
        yield subsets[number], int(subsets[number].indices[position - starts[number]])


def jitter(pixels: Pixels, rng: Random) -> Pixels:
    """Change a strip as crops of one kind differ: in stretch, slant, framing, light and sharpness."""
    height, width, _ = pixels.shape

    def up_to(limit: float) -> float:
        return rng.uniform(-limit, limit)

    new_width = max(round(width * rng.uniform(_NARROWER, _WIDER)), strips.STRIDE)
    end_shift = min(_END_SHIFT, width / 10)
    left, right = up_to(end_shift), width + up_to(end_shift)
    slant, tilt, zoom = up_to(_SLANT), up_to(_TILT) / max(width, 2 * height), 1 + up_to(_ZOOM)
    top = (height * (1 - zoom) - tilt * new_width) / 2 + up_to(_SHIFT)
    inverse = np.array([[(right - left) / new_width, slant, left - slant * height / 2], [tilt, zoom, top]])
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    moved = cv2.warpAffine(pixels, inverse, (new_width, height), flags=flags, borderMode=cv2.BORDER_REPLICATE)
    if rng.random() < _BLUR_SHARE:
        moved = cv2.GaussianBlur(moved, (0, 0), rng.uniform(0.5, 1.2))
    gain = 1 + up_to(_CONTRAST)
    offset = float(np.mean(cv2.mean(moved)[:3])) * (1 - gain) + up_to(_BRIGHTNESS)
    return np.asarray(cv2.addWeighted(moved, gain, moved, 0, offset))


def _stacked(views: Sequence[Sequence[Pixels]]) -> torch.Tensor:
    """Pad each sample's views to one width, and return them as a batch's images."""
    width = max(pixels.shape[1] for sample in views for pixels in sample)
    shape = len(views[0]), len(views), strips.HEIGHT, width + -width % WIDTH_STEP, 3
    stacked = np.full(shape, strips.PADDING, np.uint8)
    for position, sample in enumerate(views):
        for view, pixels in enumerate(sample):
            stacked[view, position, :, : pixels.shape[1]] = pixels
    return torch.from_numpy(stacked)


class StripBatches:
    """Training batches. Each is a pure function of the seed, the step and the process's rank.

    With `plain_view`, a batch has a second view of each crop, without jitter, for a teacher to read.
    """

    def __init__(
        self, subsets: Sequence[Subset], settings: TrainSettings, *, plain_view: bool = False
    ) -> None:
        self.subsets, self.plain_view = subsets, plain_view
        self.jitters = settings.augment.lower() != "none"
        self.seed = settings.seed, int(plain_view)
        self.survey = self._survey()
        self.mean_width = sum(strip.width for strip in self.survey) / len(self.survey)
        self.size = min(max(round(settings.batch_columns / self.mean_width), 1), settings.batch)

    def _survey(self) -> list[LabelledStrip]:
        """Decode a few crops, the same in every process."""
        found = []
        for subset, index in in_random_order(self.subsets, self.seed):
            strip = read_strip(subset, index)
            if strip is not None:
                found.append(strip)
            if len(found) == SURVEYED:
                break
        if not found:
            raise StcurateError(
                f"{self.subsets[0].stored.path}: its images cannot be decoded. Run `stcurate check`."
            )
        return found

    def _samples(self, start: int) -> Iterator[tuple[Subset, int]]:
        """Yield endless epochs, from the sample at `start`."""
        epoch, skipped = divmod(start, sum(map(len, self.subsets)))
        while True:
            order = in_random_order(self.subsets, (*self.seed, distributed.rank(), epoch))
            yield from islice(order, skipped, None)
            epoch, skipped = epoch + 1, 0

    def batches(self, steps: range) -> Iterator[Batch]:
        first_pool, skipped = divmod(steps.start, POOL_STEPS)
        samples = self._samples(first_pool * POOL_STEPS * self.size)
        pools = (self._pool(samples, number) for number in count(first_pool))
        return islice(chain.from_iterable(pools), skipped, skipped + len(steps))

    def _pool(self, samples: Iterator[tuple[Subset, int]], number: int) -> list[Batch]:
        """Make the next steps' batches."""
        rng = Random(f"{self.seed} {distributed.rank()} {number}")
        pool = []
        for subset, index in islice(samples, POOL_STEPS * self.size):
            decoded = read_strip(subset, index)
            strip = decoded or rng.choice(self.survey)  # another stands in, so that no run dies of one image
            plain = strip.pixels[:, : strip.width]
            views = [jitter(plain, rng) if self.jitters else plain]
            if self.plain_view:
                views.append(plain)
            pool.append((views, strip.label, decoded is None))
        pool.sort(key=lambda sample: sample[0][0].shape[1])
        batches = []
        for start in range(0, len(pool), self.size):
            all_views, labels, failed = zip(*pool[start : start + self.size], strict=True)
            total = self.size * distributed.world_size()
            batches.append(Batch(_stacked(all_views), list(labels), total, np.flatnonzero(failed).tolist()))
        rng.shuffle(batches)
        return batches


def of_equal_width(found: Sequence[LabelledStrip]) -> Iterator[tuple[list[int], torch.Tensor]]:
    """Group strips for reading, and yield each group's positions and images.

    No strip is padded further, so a reading does not depend on the other crops of its batch.
    """
    by_width = defaultdict(list)
    for position, strip in enumerate(found):
        by_width[strip.pixels.shape[1]].append(position)
    for width, positions in by_width.items():
        size = max(READING_COLUMNS // width, 1)
        for start in range(0, len(positions), size):
            group = positions[start : start + size]
            yield group, torch.from_numpy(np.stack([found[position].pixels for position in group]))


def validation_batches(subsets: Sequence[Subset], max_columns: int) -> tuple[list[Batch], int]:
    """Return this process's validation batches, and the number of samples in those of all processes.

    Samples are taken at random until they have `max_columns`. An image that cannot be decoded is grey.
    """
    found, columns = [], 0
    for subset, index in in_random_order(subsets, [0]):
        strip = read_strip(subset, index)
        if strip is None:
            grey = np.full((strips.HEIGHT, strips.HEIGHT, 3), strips.PADDING, np.uint8)
            strip = LabelledStrip(grey, strips.HEIGHT, subset.reader.label(index) or "")
        found.append(strip)
        columns += strip.width
        if columns >= max_columns:
            break
    batches = [
        Batch(pixels[None], [found[position].label for position in group], len(group), [])
        for group, pixels in of_equal_width(found)
    ]
    return batches[distributed.rank() :: distributed.world_size()], len(found)
