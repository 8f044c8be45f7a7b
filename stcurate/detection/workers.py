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

Task = TypeVar("Task")
Result = TypeVar("Result")

_PER_GPU = 2  # processes; one computes while the other holds Python's lock
_MAX_THREADS = 8
_MAX_SHARD = 256


def require_torch(job: str) -> None:
    """Only workers import these, and that is too late to learn that one is missing."""
    with needs_extra("torch", job):
        for name in ("torch", "onnx", "onnxruntime", "huggingface_hub", "yaml"):
            if not find_spec(name):
                raise ModuleNotFoundError(name=name)


class Model(NamedTuple):
    """All that a worker needs to load a network."""

    path: Path
    digest: str
    device: str
    precision: str

    @classmethod
    def at(cls, path: Path, device: str = "auto", precision: str = "auto") -> "Model":
        return cls(path, xxh3_64_hexdigest(path.read_bytes()), device, precision)


class Crew(NamedTuple):
    engine: Engine
    gpu: bool
    threads: int  # that decode and post-process beside each network

    def map(self, function: Callable[[Task], Result], tasks: Iterator[Task]) -> Iterator[Result]:
        return self.engine.map(function, tasks, gpu=self.gpu)

    def shards(self, count: int, scale: int = 1) -> Iterator[range]:
        """They shrink towards the end, so that the workers finish together."""
        start, least = 0, scale * (16 if self.threads > 1 else 1)
        while start < count:
            size = min(max((count - start) // (3 * self.engine.workers), least), scale * _MAX_SHARD)
            yield range(start, start := min(start + size, count))


@contextmanager
def crew(engine: Engine, device: str) -> Iterator[Crew]:
    if not isinstance(engine, LocalEngine):  # a cluster hands out its own GPUs
        yield Crew(engine, device != "cpu", 1 if device == "cpu" else 4)
        return
    # Asked twice, since a second worker may as well load torch meanwhile. This process never does.
    (kind, count), _ = engine.map(_gpus, [device] * 2)
    if not count:
        yield Crew(engine, False, 1)
        return
    listed = os.environ.get("CUDA_VISIBLE_DEVICES") if kind == "cuda" else None
    names = listed.split(",")[:count] if listed else [str(number) for number in range(count)]
    pinned = _PinnedEngine(names * (_PER_GPU if engine.workers >= 2 * _PER_GPU * count else 1))
    try:
        yield Crew(pinned, False, min(max(engine.workers // pinned.workers, 2), _MAX_THREADS))
    finally:
        pinned.pool.shutdown(kill_workers=True)  # and so frees the GPUs' memory


def _gpus(device: str) -> tuple[str, int]:
    from stcurate.detection.models import gpus

    return gpus(device)


class _PinnedEngine(LocalEngine):
    """Each of its processes sees one GPU, as a task on a cluster does."""

    def __init__(self, gpus: Sequence[str]) -> None:
        self.workers, self.pool = len(gpus), _Pools(gpus)


class _Pools:
    def __init__(self, gpus: Sequence[str]) -> None:
        self.pools = [loky.ProcessPoolExecutor(1, **pool_options(CUDA_VISIBLE_DEVICES=gpu)) for gpu in gpus]
        self.turns = cycle(self.pools)

    def submit(self, function: Callable[[Task], Result], task: Task) -> Future[Result]:
        future: Future[Result] = next(self.turns).submit(function, task)
        return future

    def shutdown(self, **how: Any) -> None:
        for pool in self.pools:
            pool.shutdown(**how)
