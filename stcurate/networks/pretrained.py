"""The pretrained detector and recogniser: RGB pixels in, arrays out.

Torch runs them on a GPU, in batches. OpenVINO runs them on a CPU, one image at a time, so that no result
depends on the images beside it.
"""

import platform
from collections.abc import Sequence
from functools import cached_property, lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from stcurate.errors import StcurateError
from stcurate.images import Pixels
from stcurate.networks import strips
from stcurate.networks.cpu_runner import (
    CpuRunner,
    OpenVinoModel,
    precision_hint,
    read_metadata,
    read_onnx,
    take_pixels,
)
from stcurate.networks.detector_graph import with_context, with_faster_head
from stcurate.networks.detector_ranges import RANGES
from stcurate.networks.gpus import find_gpus
from stcurate.networks.quantising import quantised
from stcurate.networks.strips import Frames
from stcurate.networks.workers import NetworkSpec

if TYPE_CHECKING:
    from stcurate.networks.gpu_network import GpuNetwork

# Of blue, green and red, the order in which the detector was trained.
DETECTOR_MEAN, DETECTOR_DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


def _check_role(path: Path, model: OpenVinoModel, role: str, output_rank: int) -> None:
    rank = model.get_output_partial_shape(0).rank
    if len(model.inputs) != 1 or (rank.is_static and rank.get_length() != output_rank):
        raise StcurateError(f"{path}: not a {role}. Are the two files swapped?")


def recogniser_characters(path: Path, model: OpenVinoModel) -> list[str]:
    """Return what each class of a recogniser stands for, and refuse any other model."""
    _check_role(path, model, "recogniser", output_rank=3)
    characters = strips.read_characters(path, read_metadata(model, "character"))
    classes = model.get_output_partial_shape(0)[2]
    if classes.is_static and classes.get_length() != len(characters):
        raise StcurateError(f"{path}: not a recogniser of the characters that are listed with it.")
    return characters


class DetectorOutput(NamedTuple):
    text_map: Pixels
    context: NDArray[np.float32]  # see `with_context`


class LineDetector:
    """Finds the probability, from 0 to 255, that each pixel is in the core of a line of text."""

    def __init__(self, path: Path, device: str, precision: str, int8: bool = False) -> None:
        self._model, self._precision = read_onnx(path), precision
        _check_role(path, self._model, "detector", output_rank=4)
        # Int8 is twice as fast as float32, but hardly faster than bfloat16. Only x86 CPUs were tried.
        is_x86 = platform.machine().lower() in ("x86_64", "amd64")
        self._int8 = int8 and is_x86 and precision_hint(precision) == "f32"
        self.gpu: GpuNetwork | None = None
        device, _ = find_gpus(device)
        if device != "cpu":
            from stcurate.networks.gpu_network import GpuDetector

            self.gpu = GpuDetector(path, device, precision, DETECTOR_MEAN, DETECTOR_DEVIATION)

    def text_maps(self, images: Sequence[Pixels]) -> list[Pixels]:
        """Run the network over the whole of each image."""
        if self.gpu:
            return self.gpu.outputs(images, lambda image: self.run_on_cpu(image).text_map)
        return [self.run_on_cpu(image).text_map for image in images]

    def run_on_cpu(self, image: Pixels, context: NDArray[np.float32] | None = None) -> DetectorOutput:
        """Run the network once. For parts of a photo, give the `context` of a pass over all of it."""
        given = np.zeros(self._cpu.input_shape(1), np.float32) if context is None else context
        blue_first = cv2.cvtColor(image, cv2.COLOR_RGB2BGR)
        probabilities, own = self._cpu(blue_first[None], given, np.array([context is not None]))
        return DetectorOutput(np.asarray(cv2.convertScaleAbs(probabilities[0, 0], alpha=255)), own.copy())

    @cached_property
    def _cpu(self) -> CpuRunner:
        model = take_pixels(with_faster_head(self._model), DETECTOR_MEAN, DETECTOR_DEVIATION)
        if self._int8:
            model = quantised(model, RANGES)
        return CpuRunner(with_context(model), self._precision)


class LineRecogniser:
    """Reads strips."""

    def __init__(self, path: Path, device: str, precision: str) -> None:
        model = read_onnx(path)
        self.characters = recogniser_characters(path, model)
        self._cpu = CpuRunner(take_pixels(model, strips.MEAN, strips.DEVIATION), precision)
        self.gpu: GpuNetwork | None = None
        device, _ = find_gpus(device)
        if device != "cpu":
            from stcurate.networks.gpu_network import GpuRecogniser

            self.gpu = GpuRecogniser(path, device, precision, strips.MEAN, strips.DEVIATION)

    def frames(self, images: Sequence[Pixels]) -> list[Frames]:
        return [
            Frames([self.characters[number] for number in best.astype(int).tolist()], confidence, space)
            for best, confidence, space in self.outputs(images)
        ]

    def outputs(self, images: Sequence[Pixels]) -> list[NDArray[np.float32]]:
        """Return three rows for each strip: each frame's best class, its probability, and that of a space."""
        if self.gpu:
            return self.gpu.outputs(images, self._on_cpu)
        by_width = sorted(range(len(images)), key=lambda at: images[at].shape[1])  # a new shape costs time
        outputs = {at: self._on_cpu(images[at]) for at in by_width}
        return [outputs[at] for at in range(len(images))]

    def _on_cpu(self, strip: Pixels) -> NDArray[np.float32]:
        probabilities = self._cpu(cv2.cvtColor(strip, cv2.COLOR_RGB2BGR)[None])[0][0]
        best = probabilities.argmax(axis=1)
        confidence = probabilities[np.arange(len(best)), best]
        return np.array([best, confidence, probabilities[:, -1]], np.float32)


@lru_cache(maxsize=1)
def load_detector(spec: NetworkSpec, int8: bool) -> LineDetector:
    """Load the detector once in each worker process."""
    return LineDetector(spec.path, spec.device, spec.precision, int8)


@lru_cache(maxsize=1)
def load_recogniser(spec: NetworkSpec) -> LineRecogniser:
    """Load the recogniser once in each worker process."""
    return LineRecogniser(spec.path, spec.device, spec.precision)
