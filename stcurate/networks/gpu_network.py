"""A pretrained network in torch, for GPUs: batches of one shape, which shrink when memory runs out."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from stcurate.errors import StcurateError
from stcurate.images import Pixels
from stcurate.networks.graph import Graph, read_model
from stcurate.networks.hardware import choose, is_out_of_memory
from stcurate.networks.torch_runner import TorchRunner


class GpuNetwork:
    """A subclass says how large a batch may be, and what of the output is needed."""

    batch_pixels: int  # in one batch, until memory runs out

    def __init__(
        self, path: Path, device: str, precision: str, mean: Sequence[float], deviation: Sequence[float]
    ) -> None:
        hardware = choose(device, precision, workers=0)
        self.path, self.device, self.dtype = path, hardware.device, hardware.dtype
        self.mean, self.deviation = mean, deviation
        if (self.device.type, precision) == ("mps", "auto"):
            self.dtype = torch.float16
        try:
            self.run = TorchRunner(Graph(read_model(path), path), self.device, self.dtype)
        except RuntimeError as error:
            if not is_out_of_memory(error):
                raise
            raise StcurateError(
                f"{self.device} has no memory left for the weights. Free it, or choose the device cpu."
            ) from None

    def outputs(
        self, images: Sequence[Pixels], on_cpu: Callable[[Pixels], NDArray[Any]]
    ) -> list[NDArray[Any]]:
        """Return the output for each RGB image. One that does not fit even alone is given to `on_cpu`."""
        by_shape = defaultdict(list)
        results: dict[int, NDArray[Any]] = {}
        for at, image in enumerate(images):
            by_shape[image.shape[:2]].append(at)
        for (height, width), waiting in by_shape.items():
            while waiting:
                batch = waiting[: max(self.batch_pixels // (height * width), 1)]
                output = self._forward_if_it_fits([images[at] for at in batch])
                if output is None:
                    (torch.mps if self.device.type == "mps" else torch.cuda).empty_cache()
                    if len(batch) > 1:
                        self.batch_pixels = len(batch) // 2 * height * width
                        continue
                    output = on_cpu(images[batch[0]])[None]
                results.update(zip(batch, output, strict=True))
                del waiting[: len(batch)]
        return [results[at] for at in range(len(images))]

    def _forward_if_it_fits(self, images: list[Pixels]) -> NDArray[Any] | None:
        try:
            return self._forward(images)
        except RuntimeError as error:
            if is_out_of_memory(error):
                return None
            raise

    @torch.inference_mode()
    def _forward(self, images: list[Pixels]) -> NDArray[Any]:
        pixels = torch.from_numpy(np.stack(images)).to(self.device)  # bytes cross to the GPU, not floats
        blue_first = pixels.flip(3).to(self.dtype)
        mean, deviation = (torch.tensor(each).mul(255).to(blue_first) for each in (self.mean, self.deviation))
        output = self.run(blue_first.sub_(mean).div_(deviation).permute(0, 3, 1, 2))
        if output.sum().isnan():
            raise StcurateError(f"{self.path} overflows in {self.dtype}. Choose the precision float32.")
        return self._reduced(output).cpu().numpy()

    def _reduced(self, output: Tensor) -> Tensor:
        """Reduce the output to what is needed, so that little has to leave the device."""
        raise NotImplementedError


class GpuDetector(GpuNetwork):
    batch_pixels = 1 << 24

    def _reduced(self, output: Tensor) -> Tensor:
        return output[:, 0].mul_(255).round_().to(torch.uint8)


class GpuRecogniser(GpuNetwork):
    batch_pixels = 1 << 22

    def _reduced(self, output: Tensor) -> Tensor:
        confidence, best = output.max(2)
        return torch.stack([best.float(), confidence, output[..., -1]], 1)
