"""Where the networks run: on the engine's workers, or in a few processes of their own on each local GPU."""

import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import contextmanager
from importlib.util import find_spec
from itertools import cycle
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import loky
from xxhash import xxh3_64_hexdigest

from stcurate.engine import Engine, LocalEngine, pool_options
from stcurate.errors import needs_extra
from stcurate.networks.gpus import find_gpus, means_cpu

Task = TypeVar("Task")
Result = TypeVar("Result")

_PER_GPU = 2  # processes; one computes while the other holds Python's lock
_MAX_THREADS = 8
_CLUSTER_GPU_THREADS = 4
_MIN_GPU_SHARD, _MAX_SHARD = 16, 256  # photos
_SHARDS_PER_WORKER = 3  # into which the remaining work is divided


def require_torch(job: str) -> None:
    """Refuse `job` if a library is missing. Only workers import them, which is too late for the message."""
    with needs_extra("torch", job):
        for name in ("torch", "onnx", "openvino", "huggingface_hub", "yaml"):
            if not find_spec(name):
                raise ModuleNotFoundError(name=name)


class NetworkSpec(NamedTuple):
    """All that a worker needs to load a network."""

    path: Path
    digest: str  # of the file, so that a worker notices when it changes
    device: str
    precision: str

    @classmethod
    def at(cls, path: Path, device: str = "auto", precision: str = "auto") -> "NetworkSpec":
        return cls(path, xxh3_64_hexdigest(path.read_bytes()), device, precision)


class NetworkWorkers(NamedTuple):
    engine: Engine
    gpu: bool
    threads: int  # that decode and post-process beside each network

    def map(self, function: Callable[[Task], Result], tasks: Iterator[Task]) -> Iterator[Result]:
        return self.engine.map(function, tasks, gpu=self.gpu)

    def shards(self, count: int, scale: int = 1) -> Iterator[range]:
        """Split `count` items into shards that shrink towards the end, so that the workers finish together.

        `scale` is how many items cost about as much as one photo.
        """
        smallest = scale * (_MIN_GPU_SHARD if self.threads > 1 else 1)
        start = 0
        while start < count:
            share = (count - start) // (_SHARDS_PER_WORKER * self.engine.workers)
            stop = min(start + min(max(share, smallest), scale * _MAX_SHARD), count)
            yield range(start, stop)
            start = stop


@contextmanager
def network_workers(engine: Engine, device: str) -> Iterator[NetworkWorkers]:
    if not isinstance(engine, LocalEngine):  # a cluster hands out its own GPUs
        on_gpu = device != "cpu"
        yield NetworkWorkers(engine, on_gpu, _CLUSTER_GPU_THREADS if on_gpu else 1)
        return
    kind, count = "cpu", 0
    if not means_cpu(device):  # a worker asks torch, so that this process never loads it
        ((kind, count),) = engine.map(find_gpus, [device])
    if not count:
        yield NetworkWorkers(engine, False, 1)
        return
    listed = os.environ.get("CUDA_VISIBLE_DEVICES") if kind == "cuda" else None
    names = listed.split(",")[:count] if listed else [str(number) for number in range(count)]
    has_cores_to_spare = engine.workers >= 2 * _PER_GPU * count
    pinned = _PinnedEngine(names * _PER_GPU if has_cores_to_spare else names)
    try:
        yield NetworkWorkers(pinned, False, min(max(engine.workers // pinned.workers, 2), _MAX_THREADS))
    finally:
        pinned.pool.shutdown(kill_workers=True)  # and so frees the GPUs' memory


class _PinnedEngine(LocalEngine):
    """An engine in which each process sees one GPU, as a task on a cluster does."""

    def __init__(self, gpus: Sequence[str]) -> None:
        self.workers, self.pool = len(gpus), _PinnedPools(gpus)


class _PinnedPools:
    def __init__(self, gpus: Sequence[str]) -> None:
        self.pools = [loky.ProcessPoolExecutor(1, **pool_options(CUDA_VISIBLE_DEVICES=gpu)) for gpu in gpus]
        self.turns = cycle(self.pools)

    def submit(self, function: Callable[[Task], Result], task: Task) -> Future[Result]:
        future: Future[Result] = next(self.turns).submit(function, task)
        return future

    def shutdown(self, **how: Any) -> None:
        for pool in self.pools:
            pool.shutdown(**how)
