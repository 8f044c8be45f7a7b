"""The `Config` of each kind of model: how its images are prepared, and how its output is decoded."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from stcurate.inference.standalone import Config, StripConfig
from stcurate.networks import strips
from stcurate.scoring import UNKNOWN

if TYPE_CHECKING:
    from stcurate.training.models import Recogniser

FORMAT = 1
METADATA_KEY = "stcurate"  # under which an exported ONNX file holds its `Config`, as JSON


def strip_config(tokens: Sequence[str]) -> Config:
    """Describe the pretrained recogniser, or a model that was fine-tuned from it."""
    return Config(
        format=FORMAT,
        model="ppocr",
        height=strips.HEIGHT,
        width=StripConfig(
            min_width=strips.STRIDE,
            max_width=strips.MAX_WIDTH,
            min_step=strips.MIN_WIDTH_STEP,
            padding=strips.PADDING,
        ),
        interpolation="opencv-bilinear",
        channels="BGR",
        mean=strips.MEAN[0],
        deviation=strips.DEVIATION[0],
        tokens=list(tokens),
        end_tokens=[],
        confidence="mean",  # a product over the hundreds of frames of a line would always be near 0
    )


def checkpoint_config(model: "Recogniser", name: str) -> Config:
    """Describe a model of the trainer's. `name` is its `model` setting."""
    special, shape = model.alphabet.special, model.shape
    tokens = ["" if token == "blank" else UNKNOWN for token in special] + list(model.alphabet.characters)
    if not shape.width:
        return strip_config(tokens)
    return Config(
        format=FORMAT,
        model=name,
        height=shape.height,
        width=shape.width,
        interpolation="pillow-bicubic" if shape.bicubic else "opencv-bilinear",
        channels="grey" if shape.grey else "RGB",
        mean=0.5 if model.CENTRED else 0.0,
        deviation=0.5 if model.CENTRED else 1.0,
        tokens=tokens,
        end_tokens=[special["end"], special["pad"]] if "end" in special else [],
        confidence="product",
    )
