"""A loaded model, which reads images in batches whatever runs its network."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from itertools import islice
from os import PathLike
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple, overload

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from stcurate import images
from stcurate.errors import StcurateError
from stcurate.images import Pixels
from stcurate.inference import standalone
from stcurate.inference.standalone import Config
from stcurate.store.lmdbs import Reader

ImageInput = str | PathLike[str] | bytes | bytearray | memoryview | BinaryIO | Image.Image | Pixels
# For each image and step, the most probable class, and its probability.
BestClasses = tuple[NDArray[Any], NDArray[Any]]

_WINDOW = 512  # images among which batches of one shape are formed


class Reading(NamedTuple):
    text: str | None  # None where the image cannot be decoded
    confidence: float  # from 0 to 1


class Backend(NamedTuple):
    """What runs a model's network."""

    run: Callable[[Pixels], BestClasses]  # takes resized RGB or grey images of one size
    batch_pixels: int  # the most in one batch
    is_openvino: bool  # it runs a batch in each thread, and compiles code for each shape of batch


class Model:
    """A recogniser that is ready to read. `stcurate.load` makes one."""

    def __init__(self, path: Path, config: Config, backend: Backend, threads: int) -> None:
        self.path, self.config = path, config
        self._backend, self._threads = backend, threads

    def __repr__(self) -> str:
        return f"<stcurate.Model {self.config['model']} from {self.path}>"

    @overload
    def read(self, images: ImageInput) -> Reading: ...  # type: ignore[overload-overlap]
    @overload
    def read(self, images: Iterable[ImageInput]) -> list[Reading]: ...
    def read(self, images: ImageInput | Iterable[ImageInput]) -> Reading | list[Reading]:
        """Read one image, or each of several. An image is a path, a file, its bytes, or its pixels."""
        if _is_single(images):
            return self.read([images])[0]  # type: ignore[list-item]
        return list(self.stream(images))  # type: ignore[arg-type]

    def stream(self, images: Iterable[ImageInput]) -> Iterator[Reading]:
        """Yield a reading for each image, in order, while holding only a few hundred in memory."""
        if _is_single(images):
            raise StcurateError("`stream` takes several images. For one, call `read`.")
        with ThreadPoolExecutor(self._threads) as threads:
            resizing = (self._start_resizing(image, threads) for image in images)
            while window := list(islice(resizing, _WINDOW)):
                yield from self._read_window([each.result() for each in window], threads)

    def read_lmdb(self, lmdb: Path, indices: Iterable[int]) -> Iterator[Reading]:
        """Yield a reading for each of these samples of an LMDB, which count from 1."""
        with Reader(lmdb) as reader:
            yield from self.stream(_stored_image(reader, index) for index in indices)

    def _start_resizing(self, image: ImageInput, threads: Executor) -> Future[Pixels | None]:
        """Take what is needed of an image now. A video reader may refill or close it for the next frame."""
        if isinstance(image, np.ndarray | Image.Image):
            resized: Future[Pixels | None] = Future()
            resized.set_result(self._resized(image))
            return resized
        return threads.submit(self._resized, _file_contents(image))

    def _read_window(self, window: list[Pixels | None], threads: Executor) -> list[Reading]:
        usable = {at: pixels for at, pixels in enumerate(window) if pixels is not None}
        batches = self._batches(usable)

        def run(batch: list[int]) -> BestClasses:
            return self._backend.run(np.stack([usable[at] for at in batch]))

        results = threads.map(run, batches) if self._backend.is_openvino else map(run, batches)
        readings = [Reading(None, 0.0)] * len(window)
        for batch, (best, probabilities) in zip(batches, results, strict=True):
            for at, classes, chances in zip(batch, best.tolist(), probabilities.tolist(), strict=True):
                text, confidence = standalone.decode(classes, chances, self.config)
                readings[at] = Reading(text, round(confidence, 4))
        return readings

    def _batches(self, resized: dict[int, Pixels]) -> list[list[int]]:
        """Group positions by the shape of their images, the widest first. Padding would change readings."""
        by_shape = defaultdict(list)
        for at, pixels in resized.items():
            by_shape[pixels.shape].append(at)
        batches = []
        for (height, width, _), positions in sorted(by_shape.items(), reverse=True):
            size = max(self._backend.batch_pixels // (height * width), 1)
            while self._backend.is_openvino and len(positions) % size:  # singly, and not as one more shape
                batches.append([positions.pop()])
            batches += [positions[start : start + size] for start in range(0, len(positions), size)]
        return batches

    def _resized(self, image: bytes | Image.Image | Pixels) -> Pixels | None:
        try:
            return standalone.resize(_pixels(image, grey=self.config["channels"] == "grey"), self.config)
        except images.UnreadableImageError:
            return None


def _stored_image(reader: Reader, index: int) -> bytes:
    try:
        return reader.image(index)
    except StcurateError:  # a missing image is one that cannot be decoded
        return b""


def _is_single(images: object) -> bool:
    """Tell one image from several. Paths, bytes, open files and arrays can all be iterated over."""
    if isinstance(images, np.ndarray):
        return images.ndim < 4 and images.dtype.kind not in "OU"  # those hold paths or images
    is_file = isinstance(images, str | bytes | bytearray | memoryview) or hasattr(images, "read")
    return is_file or not (isinstance(images, Iterable) or hasattr(images, "__getitem__"))


def _file_contents(image: object) -> bytes:
    if isinstance(image, str | PathLike):
        try:
            return Path(image).expanduser().read_bytes()
        except OSError as error:
            raise StcurateError(f"{image!s}: cannot be read: {error.strerror}.") from None
    contents = image.read() if hasattr(image, "read") else image
    if not isinstance(contents, bytes | bytearray | memoryview):
        raise StcurateError(
            f"The given {type(image).__name__} is not an image. "
            "Give a path, a file opened as binary, bytes, a Pillow image or a NumPy array."
        )
    return bytes(contents)


def _pixels(image: bytes | Image.Image | Pixels, grey: bool) -> Pixels:
    if isinstance(image, bytes):
        return images.decode(image, grey=grey).pixels
    if isinstance(image, np.ndarray):
        if image.dtype != np.uint8 or not (image.ndim == 2 or image.shape[2:] in ((1,), (3,), (4,))):
            raise StcurateError(
                f"An array of {image.dtype} with the shape {image.shape} is not an image. "
                "Give uint8 values: rows × columns, or rows × columns × RGB."
            )
        image = Image.fromarray(image[..., 0] if image.shape[2:] == (1,) else image)
    return images.from_pillow(image, grey=grey)
