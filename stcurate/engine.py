"""Where shards run. A step hands an engine a function and its tasks, and never knows which engine."""

import gc
import os
import signal
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import BrokenExecutor, Future
from contextlib import contextmanager
from functools import partial
from importlib import import_module
from typing import Any, Protocol, TypeVar

import loky

from stcurate.errors import StcurateError, needs_extra, unknown

Task = TypeVar("Task")
Result = TypeVar("Result")
Pending = TypeVar("Pending")

ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "OPENCV_FOR_THREADS_NUM"), "1")


class Engine(Protocol):
    workers: int

    def map(
        self, function: Callable[[Task], Result], tasks: Iterable[Task], *, gpu: bool = False
    ) -> Iterator[Result]:
        """Results in the order of the tasks. On a cluster, `gpu` asks for one for each task."""


def in_order(
    start: Callable[[Task], Pending], finish: Callable[[Pending], Result], tasks: Iterable[Task], window: int
) -> Iterator[Result]:
    """Keep `window` tasks in flight, which bounds the memory that their results take."""
    running: deque[Pending] = deque()
    for task in tasks:
        running.append(start(task))
        if len(running) >= window:
            yield finish(running.popleft())
    while running:
        yield finish(running.popleft())


class LocalEngine:
    """A pool of fresh processes. Unlike multiprocessing's, it needs neither fork nor a `__main__` guard."""

    def __init__(self, workers: int | None) -> None:
        self.workers = workers or loky.cpu_count()
        self.pool: Any = loky.get_reusable_executor(self.workers, timeout=300, **pool_options())
        self.pool.submit(int)  # starts the workers, which load their libraries while labels are parsed

    def map(
        self, function: Callable[[Task], Result], tasks: Iterable[Task], *, gpu: bool = False
    ) -> Iterator[Result]:
        try:
            yield from in_order(partial(self.pool.submit, function), Future.result, tasks, 4 * self.workers)
        except BrokenExecutor as error:
            raise StcurateError(
                "A worker process died: it was killed, ran out of memory, or an image crashed its decoder. "
                "Finished work is kept. Run the command again, with fewer --workers if memory is short."
            ) from error


def pool_options(**environment: str) -> dict[str, Any]:
    no_restarts = {"LOKY_MAX_MEMORY_LEAK_SIZE": "1e15"}  # loky would take a loaded model for a leak
    return {
        "initializer": _start_worker,
        "initargs": (os.getpid(),),
        "env": ONE_THREAD | no_restarts | environment,
    }


@contextmanager
def start_engine(workers: int | None = None, kind: str = "local") -> Iterator[Engine]:
    """By default there is a worker for each core that CPU affinity and the container's quota allow."""
    if workers is not None and workers < 1:
        raise StcurateError(f"--workers {workers}: at least one is needed.")
    if kind == "ray":
        with needs_extra("ray", "--engine ray"):
            import_module("ray")
        from stcurate.ray_engine import ray_engine

        with ray_engine(workers) as cluster:
            yield cluster
    elif kind == "local":
        engine = LocalEngine(workers)
        try:
            yield engine
        except BaseException:  # no shard may go on writing once the output is unlocked
            engine.pool.shutdown(kill_workers=True)
            raise
    else:
        raise unknown("engine", kind, ("local", "ray"))


def _start_worker(parent: int) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent answers Ctrl-C, and ends the workers
    if os.getppid() == parent:  # not so behind the launcher of a Windows virtual environment
        threading.Thread(target=_exit_with, args=(parent,), daemon=True).start()
    import_module("stcurate.pipeline.cut_worker")  # most jobs need its libraries
    gc.freeze()


def _exit_with(parent: int) -> None:
    while os.getppid() == parent:
        time.sleep(0.5)
    os._exit(1)
