"""The pretrained recogniser's input, its characters, and the reading of its output. None of it needs torch.

A strip is a crop scaled to the recogniser's height. A frame is the output for one narrow slice of a strip.
"""

from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from stcurate.errors import StcurateError, needs_extra
from stcurate.images import Pixels
from stcurate.networks.weights import CONFIG_FILE

HEIGHT = 48  # of a strip, in pixels
STRIDE = 8  # pixels of a strip's width for each frame
MAX_WIDTH = 4096
PADDING = 128  # the grey that fills a strip on the right; it is normalised to about 0
# The network takes blue, green and red, in that order, each as (value / 255 - MEAN) / DEVIATION.
MEAN = DEVIATION = (0.5, 0.5, 0.5)

MIN_WIDTH_STEP = 16
_SPACE_PROBABILITY = 0.1  # the recogniser seldom prefers a space to a blank, so this much separates words


class Frames(NamedTuple):
    """The recogniser's output for each frame of a strip, from left to right."""

    best: list[str]  # the most probable character; empty for CTC's blank
    confidence: NDArray[np.float32]  # the probability of `best`
    space: NDArray[np.float32]  # the probability of a space, whether or not it is the best


class ReadCharacter(NamedTuple):
    text: str
    first_frame: int
    last_frame: int
    confidence: float


def to_strip(crop: Pixels) -> tuple[Pixels, int]:
    """Return the strip of a crop, and the width that the crop has in it.

    Strips are padded to one of four widths in each doubling, so that many have the same shape.
    """
    height, width, _ = crop.shape
    width = min(max(round(width * HEIGHT / height), STRIDE), MAX_WIDTH)
    step = max(2 ** (width.bit_length() - 3), MIN_WIDTH_STEP)
    strip = np.full((HEIGHT, width + -width % step, 3), PADDING, np.uint8)
    interpolation = cv2.INTER_AREA if height > 2 * HEIGHT else cv2.INTER_LINEAR
    strip[:, :width] = cv2.resize(crop, (width, HEIGHT), interpolation=interpolation)
    return strip, width


def upside_down(strip: Pixels, width: int) -> Pixels:
    """Rotate the crop in a strip by 180 degrees. The padding stays on the right."""
    return np.hstack([strip[::-1, width - 1 :: -1], strip[:, width:]])


def read_characters(path: Path, listed: str | None) -> list[str]:
    """Return what each output class of the model at `path` stands for: CTC's blank first, a space last.

    They are `listed` in the ONNX file's `character` metadata, or else in the configuration file beside it.
    """
    characters = listed.removesuffix("\n").split("\n") if listed else _configured_characters(path)
    return ["", *characters, " "]


def _configured_characters(path: Path) -> list[str]:
    with needs_extra("torch", "The pretrained recogniser"):
        import yaml

    file = path.with_name(CONFIG_FILE)
    try:  # the base loader keeps every value as text
        config = yaml.load(file.read_bytes(), getattr(yaml, "CBaseLoader", yaml.BaseLoader))
        return list(config["PostProcess"]["character_dict"])
    except (OSError, yaml.YAMLError, KeyError, TypeError):
        raise StcurateError(
            f"{file}: missing, or without PostProcess.character_dict. Download it with the recogniser."
        ) from None


def read_words(frames: Frames) -> list[list[ReadCharacter]]:
    """Decode frames greedily, as CTC does, and start a new word wherever a space is plausible."""
    words: list[list[ReadCharacter]] = []
    for frame, (text, confidence) in enumerate(zip(frames.best, frames.confidence.tolist(), strict=True)):
        if not text.strip():
            continue
        character = ReadCharacter(text, frame, frame, confidence)
        if not words:
            words.append([character])
            continue
        previous = words[-1][-1]
        if previous.text == text and previous.last_frame == frame - 1:  # one character over several frames
            confidence = max(previous.confidence, confidence)
            words[-1][-1] = ReadCharacter(text, previous.first_frame, frame, confidence)
        elif frames.space[previous.last_frame + 1 : frame].max(initial=0) < _SPACE_PROBABILITY:
            words[-1].append(character)
        else:
            words.append([character])
    return words


def text_of(word: list[ReadCharacter]) -> str:
    return "".join(character.text for character in word)
