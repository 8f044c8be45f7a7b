"""The pretrained detector and recogniser on a device: pixels in, arrays out, in batches of one shape."""

import ctypes
import os
import platform
from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from stcurate.errors import StcurateError
from stcurate.images import Pixels
from stcurate.networks import strips
from stcurate.networks.graph import read_model
from stcurate.networks.hardware import choose, gpu_counts
from stcurate.networks.runners import make_runner
from stcurate.networks.strips import Frames
from stcurate.networks.workers import NetworkSpec

_M_TRIM_THRESHOLD, _M_MMAP_MAX = -1, -4  # from glibc's malloc.h


def find_gpus(device: str) -> tuple[str, int]:
    """Return the kind of device that a `device` setting means on this machine, and its number of GPUs."""
    counts = gpu_counts()
    if device == "auto":
        device = next((kind for kind, count in counts.items() if count), "cpu")
    if counts.get(device) == 0:
        raise StcurateError(
            f"detect.device: torch {torch.__version__} sees no {device} GPU. Use auto or cpu."
        )
    return device, counts.get(device, 0)


def _is_out_of_memory(error: RuntimeError) -> bool:
    """Only CUDA's allocator has an exception class. MPS, the driver, cuBLAS and cuDNN only have messages."""
    signs = "out of memory", "_ALLOC_FAILED", "_ALLOCATION_FAILED"
    return isinstance(error, torch.OutOfMemoryError) or any(sign in str(error) for sign in signs)


class Network:
    role: str  # what messages call it
    rank: int  # of its output
    mean: Sequence[float]  # of blue, green and red, the order in which both were trained
    deviation: Sequence[float]
    gpu_pixels = 1 << 22  # in one batch, until memory runs out

    def __init__(self, path: Path, device: str, precision: str) -> None:
        hardware = choose(find_gpus(device)[0], precision, workers=0)
        self.path, self.device, self.dtype = path, hardware.device, hardware.dtype
        if (self.device.type, precision) == ("mps", "auto"):
            self.dtype = torch.float16
        # A CPU gains nothing from batches, and without them no result depends on its neighbours.
        self.batch_pixels = 0 if self.device.type == "cpu" else self.gpu_pixels
        model = read_model(path)
        self.metadata = {entry.key: entry.value for entry in model.metadata_props}
        if len(model.graph.output[0].type.tensor_type.shape.dim) not in (0, self.rank):
            raise StcurateError(f"{path}: not a {self.role}. Are the two files swapped?")
        try:
            self.run = make_runner(model, path, self.device, self.dtype)
        except RuntimeError as error:
            if not _is_out_of_memory(error):
                raise
            raise StcurateError(
                f"{self.device} has no memory left for the weights. Free it, or add --set detect.device=cpu."
            ) from None

    def outputs(self, images: Sequence[Pixels]) -> list[NDArray[Any]]:
        by_shape = defaultdict(list)
        results: dict[int, NDArray[Any]] = {}
        for at, image in enumerate(images):
            by_shape[image.shape[:2]].append(at)
        for (height, width), waiting in by_shape.items():
            while waiting:
                batch = waiting[: max(self.batch_pixels // (height * width), 1)]
                pixels = [images[at] for at in batch]
                output = self._forward_if_it_fits(pixels)
                if output is None:
                    (torch.mps if self.device.type == "mps" else torch.cuda).empty_cache()
                    if len(batch) > 1:
                        self.batch_pixels = len(batch) // 2 * height * width
                        continue
                    output = self._on_cpu._forward(pixels)
                results.update(zip(batch, output, strict=True))
                del waiting[: len(batch)]
        return [results[at] for at in range(len(images))]

    @cached_property
    def _on_cpu(self) -> "Network":
        return type(self)(self.path, "cpu", "auto")

    def _forward_if_it_fits(self, images: list[Pixels]) -> NDArray[Any] | None:
        try:
            return self._forward(images)
        except RuntimeError as error:
            if _is_out_of_memory(error):
                return None
            raise

    @torch.inference_mode()
    def _forward(self, images: list[Pixels]) -> NDArray[Any]:
        height, width, _ = images[0].shape
        batch = np.empty((len(images), height, width, 3), np.uint8)
        for image, place in zip(images, batch, strict=True):
            cv2.cvtColor(image, cv2.COLOR_RGB2BGR, place)
        # Bytes cross to the GPU, not floats. Whole rows at a time are far faster than three channels.
        rows = torch.from_numpy(batch).to(self.device).flatten(2).to(self.dtype)
        mean, deviation = (
            torch.tensor(v).mul(255).repeat(width).to(rows) for v in (self.mean, self.deviation)
        )
        output = self.run(rows.sub_(mean).div_(deviation).view(batch.shape).permute(0, 3, 1, 2))
        if output.sum().isnan():
            raise StcurateError(f"{self.path} overflows in {self.dtype}. Add --set detect.precision=float32.")
        return self._reduced(output).cpu().numpy()

    def _reduced(self, output: Tensor) -> Tensor:
        """Reduce the output to what is needed, so that little has to leave the device."""
        raise NotImplementedError


class LineDetector(Network):
    """Each output is a map of the probability, from 0 to 255, that a pixel is in the core of a line."""

    role = "detector"
    rank = 4
    mean, deviation = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
    gpu_pixels = 1 << 24

    def _reduced(self, output: Tensor) -> Tensor:
        return output[:, 0].mul_(255).round_().to(torch.uint8)


class LineRecogniser(Network):
    role = "recogniser"
    rank = 3
    mean, deviation = strips.MEAN, strips.DEVIATION

    @cached_property
    def characters(self) -> list[str]:
        return strips.read_characters(self.path, self.metadata)

    def frames(self, images: Sequence[Pixels]) -> list[Frames]:
        return [
            Frames([self.characters[number] for number in best.astype(int).tolist()], confidence, space)
            for best, confidence, space in self.outputs(images)
        ]

    def _reduced(self, output: Tensor) -> Tensor:
        if output.shape[2] != len(self.characters):
            raise StcurateError(f"{self.path}: not a recogniser of the characters that are listed with it.")
        confidence, best = output.max(2)
        return torch.stack([best.float(), confidence, output[..., -1]], 1)


@lru_cache(maxsize=1)
def load_detector(spec: NetworkSpec) -> LineDetector:
    """Load the detector once in each worker process."""
    _tune_process()
    return LineDetector(spec.path, spec.device, spec.precision)


@lru_cache(maxsize=1)
def load_recogniser(spec: NetworkSpec) -> LineRecogniser:
    """Load the recogniser once in each worker process."""
    _tune_process()
    return LineRecogniser(spec.path, spec.device, spec.precision)


def _tune_process() -> None:
    for cache in ("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "LRU_CACHE_CAPACITY"):
        os.environ.setdefault(cache, "4096")  # a kernel is compiled for each layer and shape
    if platform.libc_ver()[0] == "glibc":  # it would hand each large tensor back, and fault it in again
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_MAX, 0)
        libc.mallopt(_M_TRIM_THRESHOLD, 1 << 29)
