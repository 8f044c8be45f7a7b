"""The probe: a small convolutional CTC reader that learns something in seconds.

A crop is stretched to a fixed width per character of its label, so glyphs have one scale whatever the
length of the text. That says nothing about which label of that length is right. A batch is its crops side
by side in one strip, so every step has the same shape and cost.
"""

import string
from collections.abc import Callable, Iterator, Sequence
from copy import deepcopy
from functools import lru_cache
from random import Random
from typing import NamedTuple

import cv2
import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils.rnn import pad_sequence

from stcurate import progress
from stcurate.drawn.lettering import draw_word, random_text
from stcurate.images import Pixels
from stcurate.networks.hardware import memory_format

HEIGHT = 24
STRIDE = 4  # pixels per frame
FRAMES_PER_CHARACTER = 3
STRIP = 2048  # pixels in a training batch: about 28 words
DRAWN_CHARACTERS = string.digits + string.ascii_lowercase  # classes from 1; 0 is the CTC blank
DRAWN_WORDS = 3000
WARM_STEPS = 900
RATE = 5e-3

Floats = NDArray[np.float32]


class ProbeInput(NamedTuple):
    pixels: Pixels  # grey, from `stretched`
    tokens: tuple[int, ...]


def stretched(grey: Pixels, characters: int) -> Pixels:
    """Resize a crop to the probe's height and to a fixed width for each character."""
    size = STRIDE * (FRAMES_PER_CHARACTER * characters + 1), HEIGHT
    shrinks = grey.shape[0] > HEIGHT and grey.shape[1] > size[0]
    return np.asarray(cv2.resize(grey, size, interpolation=cv2.INTER_AREA if shrinks else cv2.INTER_LINEAR))


def _layer(inputs: int, outputs: int, kernel: tuple[int, int], stride: tuple[int, int]) -> list[nn.Module]:
    padding = 0 if kernel[0] == stride[0] else kernel[0] // 2, kernel[1] // 2
    return [
        nn.Conv2d(inputs, outputs, kernel, stride, padding, bias=False),
        nn.BatchNorm2d(outputs),
        nn.ReLU(True),
    ]


class Probe(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.body = nn.Sequential(
            *_layer(1, 16, (5, 5), (2, 2)),
            *_layer(16, 32, (3, 3), (1, 1)),
            nn.MaxPool2d(2),
            *_layer(32, 64, (3, 3), (1, 1)),
            nn.MaxPool2d((2, 1)),
            *_layer(64, 128, (3, 3), (3, 1)),
        )
        self.head = nn.Linear(128, 1 + len(DRAWN_CHARACTERS))

    def forward(self, crops: Sequence[Floats]) -> list[Tensor]:
        """Return log-probabilities, frames × classes, for each crop."""
        widths = [crop.shape[1] for crop in crops]
        strip = np.zeros((HEIGHT, -(-sum(widths) // STRIP) * STRIP), np.float32)
        np.concatenate(crops, axis=1, out=strip[:, : sum(widths)])
        pixels = torch.from_numpy(strip)[None, None].to(self.head.weight.device)
        frames = self.head(self.body(pixels)[0, :, 0, : sum(widths) // STRIDE].T).log_softmax(1)
        # CTC on the CPU is repeatable, and quicker for so few frames.
        return list(frames.cpu().split([width // STRIDE for width in widths]))

    def widened(self, classes: int) -> "Probe":
        """Return a copy that can also learn further characters."""
        probe = deepcopy(self)
        extra = classes - self.head.out_features
        probe.head.weight = nn.Parameter(functional.pad(self.head.weight.detach(), (0, 0, 0, extra)))
        probe.head.bias = nn.Parameter(functional.pad(self.head.bias.detach(), (0, extra), value=-2.0))
        probe.head.out_features = classes
        return probe


def _standardised(pixels: Pixels) -> Floats:
    mean, deviation = cv2.meanStdDev(pixels)
    return (pixels.astype(np.float32) - float(mean[0, 0])) / (float(deviation[0, 0]) + 2)


def _jittered(pixels: Pixels, rng: Random, strength: float) -> Floats:
    """Move, slant and perhaps blur or invert a crop, as crops from photos differ from one another."""
    height, width = pixels.shape
    slant = 0.25 * (strength * rng.uniform(-1, 1))
    tilt = 9 * (strength * rng.uniform(-1, 1)) / width
    scale_y = 1 + 0.15 * strength + 0.3 * (strength * rng.uniform(-1, 1))
    scale_x = 1 + 5 * (strength * rng.uniform(-1, 1)) / width
    shift_x = (width * (1 - scale_x) - slant * height) / 2
    shift_y = (height * (1 - scale_y) - tilt * width) / 2 + 2 * (strength * rng.uniform(-1, 1))
    inverse = np.array([[scale_x, slant, shift_x], [tilt, scale_y, shift_y]])
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    moved = cv2.warpAffine(pixels, inverse, (width, height), flags=flags, borderMode=cv2.BORDER_REPLICATE)
    if rng.random() < 0.6 * strength:
        moved = cv2.GaussianBlur(moved, (7, 7), rng.uniform(0.5, 1.8))
    return _standardised(np.asarray(moved)) * rng.choice((-1, 1))


def _losses(frames: Sequence[Tensor], labels: Sequence[Sequence[int]]) -> Tensor:
    targets = torch.tensor([token for label in labels for token in label])
    lengths = torch.tensor([len(f) for f in frames]), torch.tensor([len(label) for label in labels])
    return functional.ctc_loss(pad_sequence(list(frames)), targets, *lengths, reduction="none")


def fit(
    probe: Probe, draw: Callable[[], tuple[ProbeInput, float]], steps: int, rng: Random, title: str
) -> list[float]:
    """Train on what `draw` gives: an example, and how hard to jitter it. Returns each step's loss."""
    optimiser = torch.optim.AdamW(probe.parameters(), RATE, weight_decay=0.05, fused=True)
    probe.train()
    losses = []
    example, strength = draw()
    for step in _with_progress(title, steps):
        crops, labels, room = [], [], STRIP
        while example.pixels.shape[1] <= room:
            crops.append(_jittered(example.pixels, rng, strength))
            labels.append(example.tokens)
            room -= example.pixels.shape[1]
            example, strength = draw()
        optimiser.param_groups[0]["lr"] = RATE * min((step + 1) / 20, 1, 2 * (1 - step / steps))
        loss = _losses(probe(crops), labels).sum() / sum(map(len, labels))
        optimiser.zero_grad()
        loss.backward()  # type: ignore[no-untyped-call]
        optimiser.step()
        losses.append(loss.item())
    return losses


def _with_progress(title: str, steps: int) -> Iterator[int]:
    with progress.bar(title, steps, "steps") as advance:
        for step in range(steps):
            yield step
            advance(1)


@torch.no_grad()
def read(probe: Probe, crops: Sequence[Pixels]) -> Iterator[Tensor]:
    probe.eval()
    for start in range(0, len(crops), 64):
        yield from probe([_standardised(crop) for crop in crops[start : start + 64]])


def likelihoods(frames: Tensor, labels: Sequence[Sequence[int]]) -> Floats:
    """Return each label's log-probability per character, given one crop's frames."""
    return (-_losses([frames] * len(labels), labels) / len(labels[0])).numpy()


def _drawn_examples(rng: Random) -> list[ProbeInput]:
    """Draw words and random strings, so that every letter is seen and no vocabulary is learnt."""
    examples = []
    for _ in range(DRAWN_WORDS):
        alphabet = rng.choice(
            [string.ascii_uppercase, string.ascii_uppercase + string.digits, string.ascii_lowercase]
        )
        text = random_text(rng) if rng.random() < 0.5 else "".join(rng.choices(alphabet, k=rng.randint(2, 7)))
        grey = np.asarray(draw_word(text, rng).convert("L"))
        if rng.random() < 0.4:  # heavier or lighter strokes
            grey = np.asarray(rng.choice((cv2.erode, cv2.dilate))(grey, np.ones((2, 2), np.uint8)))
        tokens = tuple(1 + DRAWN_CHARACTERS.index(character) for character in text.lower())
        examples.append(ProbeInput(stretched(grey, len(text)), tokens))
    return examples


class WarmedProbe(NamedTuple):
    probe: Probe
    drawn: list[ProbeInput]
    losses: list[float]


@lru_cache(maxsize=1)
def warm_up(seed: int, device: torch.device) -> WarmedProbe:
    """Train a probe on drawn Latin text only. Callers train copies of it."""
    rng = Random(seed)
    drawn = _drawn_examples(rng)
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        probe = Probe().to(device, memory_format=memory_format(device))  # type: ignore[call-overload]
    return WarmedProbe(
        probe, drawn, fit(probe, lambda: (rng.choice(drawn), 1.0), WARM_STEPS, rng, "Warming up")
    )
