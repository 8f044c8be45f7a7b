"""Read the text in images with an exported model: python read.py IMAGE...

This file needs only onnxruntime, NumPy, Pillow and OpenCV. `model.onnx` and `config.json` lie beside it.
Every export holds a copy of it, and stcurate prepares and decodes with the same functions.
"""

import json
import math
import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Literal, TypedDict

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps

MODEL_FILE, CONFIG_FILE = "model.onnx", "config.json"


class StripConfig(TypedDict):
    """How a model that reads any width wants it. The width is then padded to one of four in each doubling."""

    min_width: int
    max_width: int
    min_step: int
    padding: int  # a grey level


class Config(TypedDict):
    """All that is needed around the network."""

    format: int
    model: str
    height: int
    width: int | StripConfig
    interpolation: Literal["pillow-bicubic", "opencv-bilinear"]
    channels: Literal["RGB", "BGR", "grey"]
    mean: float  # the network takes (pixel / 255 - mean) / deviation
    deviation: float
    tokens: list[str]  # the text of each output class
    end_tokens: list[int]  # classes that end the text. With none, decoding is CTC's, and class 0 is its blank
    confidence: Literal["product", "mean"]  # of the probabilities of all steps; of those of the characters


def resize(pixels: NDArray[np.uint8], config: Config) -> NDArray[np.uint8]:
    """Scale an RGB or grey image to the model's size. The result is rows × columns × channels."""
    height, width = config["height"], config["width"]
    if not isinstance(width, int):
        return _strip(pixels, height, width)
    if config["interpolation"] == "pillow-bicubic":
        resized = np.asarray(Image.fromarray(pixels).resize((width, height), Image.Resampling.BICUBIC))
    else:
        resized = np.asarray(cv2.resize(pixels, (width, height)))
    return resized.reshape(height, width, -1)


def _strip(pixels: NDArray[np.uint8], height: int, config: StripConfig) -> NDArray[np.uint8]:
    rows, columns, _ = pixels.shape
    width = min(max(round(columns * height / rows), config["min_width"]), config["max_width"])
    step = max(2 ** (width.bit_length() - 3), config["min_step"])
    strip = np.full((height, width + -width % step, 3), config["padding"], np.uint8)
    interpolation = cv2.INTER_AREA if rows > 2 * height else cv2.INTER_LINEAR
    strip[:, :width] = cv2.resize(pixels, (width, height), interpolation=interpolation)
    return strip


def normalise(batch: NDArray[np.uint8], config: Config) -> NDArray[np.float32]:
    """Turn a batch of resized images into the network's input: batch × channels × rows × columns."""
    if config["channels"] == "BGR":
        batch = batch[..., ::-1]
    values = np.ascontiguousarray(batch.transpose(0, 3, 1, 2), np.float32)
    return np.asarray((values / 255 - config["mean"]) / config["deviation"], np.float32)


def decode(best: Sequence[int], probabilities: Sequence[float], config: Config) -> tuple[str, float]:
    """Return text and confidence, given the most probable class at each step and its probability."""
    if config["end_tokens"]:
        end = next((step for step, token in enumerate(best) if token in config["end_tokens"]), len(best) - 1)
        steps = list(range(end))
        probabilities = probabilities[: end + 1]
    else:
        steps = [step for step, token in enumerate(best) if token and (step == 0 or token != best[step - 1])]
    text = "".join(config["tokens"][best[step]] for step in steps)
    if config["confidence"] == "product":
        return text, math.prod(probabilities)
    return text, sum(probabilities[step] for step in steps) / max(len(steps), 1)


class ExportedModel:
    """The export in a folder, run by onnxruntime."""

    def __init__(self, folder: Path | str = Path(__file__).parent) -> None:
        os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # read once, as the library loads
        import onnxruntime

        onnxruntime.disable_telemetry_events()  # Windows has a second channel
        self.config: Config = json.loads(Path(folder, CONFIG_FILE).read_bytes())
        self.session = onnxruntime.InferenceSession(
            Path(folder, MODEL_FILE).read_bytes(), providers=["CPUExecutionProvider"]
        )

    def probabilities(self, batch: NDArray[np.uint8]) -> NDArray[np.float32]:
        """Run the network on resized images of one size. The result is batch × steps × classes."""
        return np.asarray(self.session.run(None, {"x": normalise(batch, self.config)})[0])

    def read(self, image: Image.Image) -> tuple[str, float]:
        """Return the text in an opaque image with 8 bits a channel, and the confidence in it."""
        # Converting the others would lose their text: it drops transparency, and clips deeper values.
        if image.mode[0] in "IF":
            raise ValueError("it has more than 8 bits a channel. Scale it to 8 bits first.")
        if image.has_transparency_data and np.asarray(image.convert("RGBA"))[..., 3].min() < 255:
            raise ValueError("it is partly transparent. Put it on a background first.")
        mode = "L" if self.config["channels"] == "grey" else "RGB"
        image.draft(mode, None)  # takes a JPEG's own grey, as in training
        pixels = np.asarray(ImageOps.exif_transpose(image).convert(mode))
        (steps,) = self.probabilities(resize(pixels, self.config)[None])
        return decode(steps.argmax(axis=1).tolist(), steps.max(axis=1).tolist(), self.config)


def main(paths: Sequence[str]) -> int:
    """Print each image's path, text and confidence. Return 1 if any could not be read."""
    exported, status = ExportedModel(), 0
    for path in paths:
        try:
            with Image.open(path) as image:
                text, confidence = exported.read(image)
        except (OSError, ValueError) as error:
            print(f"error: {path}: {error}", file=sys.stderr)
            status = 1
        else:
            print(f"{path}\t{text}\t{confidence:.4f}")
    return status


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]) if len(sys.argv) > 1 else __doc__)
