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

HEIGHT = 24
STRIDE = 4  # pixels per frame
FRAMES_PER_CHARACTER = 3
STRIP = 2048  # pixels in a training batch: about 28 words
DRAWN_CHARACTERS = string.digits + string.ascii_lowercase  # classes from 1; 0 is the CTC blank
DRAWN_WORDS = 3000
WARM_STEPS = 900
RATE = 5e-3

Floats = NDArray[np.float32]


class Example(NamedTuple):
    pixels: Pixels  # grey, from `fitted`
    tokens: tuple[int, ...]


def fitted(grey: Pixels, characters: int) -> Pixels:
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
        """Log-probabilities, frames × classes, for each crop."""
        widths = [crop.shape[1] for crop in crops]
        strip = np.zeros((HEIGHT, -(-sum(widths) // STRIP) * STRIP), np.float32)
        np.concatenate(crops, axis=1, out=strip[:, : sum(widths)])
        pixels = torch.from_numpy(strip)[None, None].to(self.head.weight.device)
        frames = self.head(self.body(pixels)[0, :, 0, : sum(widths) // STRIDE].T).log_softmax(1)
        # CTC on the CPU is repeatable, and quicker for so few frames.
        return list(frames.cpu().split([width // STRIDE for width in widths]))

    def widened(self, classes: int) -> "Probe":
        """A copy that can also learn further characters."""
        probe = deepcopy(self)
        extra = classes - self.head.out_features
        probe.head.weight = nn.Parameter(functional.pad(self.head.weight.detach(), (0, 0, 0, extra)))
        probe.head.bias = nn.Parameter(functional.pad(self.head.bias.detach(), (0, extra), value=-2.0))
        probe.head.out_features = classes
        return probe


def _standard(pixels: Pixels) -> Floats:
    mean, deviation = cv2.meanStdDev(pixels)
    return (pixels.astype(np.float32) - float(mean[0, 0])) / (float(deviation[0, 0]) + 2)


def _jittered(pixels: Pixels, rng: Random, strength: float) -> Floats:
    """Moved, slanted, perhaps blurred or inverted: how crops from photos differ from one another."""
    height, width = pixels.shape
    a, b, c, d, e = (strength * rng.uniform(-1, 1) for _ in range(5))
    slant, tilt, tall, wide = 0.25 * a, 9 * b / width, 1 + 0.15 * strength + 0.3 * c, 1 + 5 * d / width
    across, down = (width * (1 - wide) - slant * height) / 2, (height * (1 - tall) - tilt * width) / 2
    back = np.array([[wide, slant, across], [tilt, tall, down + 2 * e]])
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    moved = cv2.warpAffine(pixels, back, (width, height), flags=flags, borderMode=cv2.BORDER_REPLICATE)
    if rng.random() < 0.6 * strength:
        moved = cv2.GaussianBlur(moved, (7, 7), rng.uniform(0.5, 1.8))
    return _standard(np.asarray(moved)) * rng.choice((-1, 1))


def _losses(frames: Sequence[Tensor], labels: Sequence[Sequence[int]]) -> Tensor:
    targets = torch.tensor([token for label in labels for token in label])
    lengths = torch.tensor([len(f) for f in frames]), torch.tensor([len(label) for label in labels])
    return functional.ctc_loss(pad_sequence(list(frames)), targets, *lengths, reduction="none")


def fit(
    probe: Probe, draw: Callable[[], tuple[Example, float]], steps: int, rng: Random, title: str
) -> list[float]:
    """Train on what `draw` gives: an example, and how hard to jitter it. Returns each step's loss."""
    optimiser = torch.optim.AdamW(probe.parameters(), RATE, weight_decay=0.05, fused=True)
    probe.train()
    waiting, losses = draw(), []
    for step in _counted(title, steps):
        crops, labels, room = [], [], STRIP
        while (example := waiting[0]).pixels.shape[1] <= room:
            crops.append(_jittered(example.pixels, rng, waiting[1]))
            labels.append(example.tokens)
            room -= example.pixels.shape[1]
            waiting = draw()
        optimiser.param_groups[0]["lr"] = RATE * min((step + 1) / 20, 1, 2 * (1 - step / steps))
        loss = _losses(probe(crops), labels).sum() / sum(map(len, labels))
        optimiser.zero_grad()
        loss.backward()  # type: ignore[no-untyped-call]
        optimiser.step()
        losses.append(loss.item())
    return losses


def _counted(title: str, steps: int) -> Iterator[int]:
    with progress.bar(title, steps, "steps") as advance:
        for step in range(steps):
            yield step
            advance(1)


@torch.no_grad()
def read(probe: Probe, crops: Sequence[Pixels]) -> Iterator[Tensor]:
    probe.eval()
    for start in range(0, len(crops), 64):
        yield from probe([_standard(crop) for crop in crops[start : start + 64]])


def likelihoods(frames: Tensor, labels: Sequence[Sequence[int]]) -> Floats:
    """How well one crop's frames spell each label, in log-probability per character."""
    return (-_losses([frames] * len(labels), labels) / len(labels[0])).numpy()


def _drawn_examples(rng: Random) -> list[Example]:
    """Words and random strings, so that every letter is seen and no vocabulary is learnt."""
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
        examples.append(Example(fitted(grey, len(text)), tokens))
    return examples


class Warm(NamedTuple):
    probe: Probe
    drawn: list[Example]
    losses: list[float]


@lru_cache(maxsize=1)
def warmed(seed: int, device: torch.device) -> Warm:
    """A probe that has seen only drawn Latin text. Callers train copies of it."""
    rng = Random(seed)
    drawn = _drawn_examples(rng)
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        probe = Probe().to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    return Warm(probe, drawn, fit(probe, lambda: (rng.choice(drawn), 1.0), WARM_STEPS, rng, "Warming up"))
