"""Where shards run. A step hands an engine a function and its tasks, and never knows which engine."""

import os
import signal
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import BrokenExecutor, Future
from contextlib import contextmanager
from importlib import import_module
from typing import Any, Protocol, TypeVar

import loky

from stcurate.errors import StcurateError

Task = TypeVar("Task")
Result = TypeVar("Result")

_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "OPENCV_FOR_THREADS_NUM"), "1")
_NO_RESTARTS = {"LOKY_MAX_MEMORY_LEAK_SIZE": "1e15"}  # loky would take a loaded model for a leak


class Engine(Protocol):
    workers: int

    def map(self, function: Callable[[Task], Result], tasks: Iterable[Task]) -> Iterator[Result]:
        """Results in the order of the tasks, of which only a few are in flight at a time."""


class LocalEngine:
    """A pool of fresh processes. Unlike multiprocessing's, it needs neither fork nor a `__main__` guard."""

    def __init__(self, workers: int) -> None:
        self.workers = workers
        self.pool: Any = loky.get_reusable_executor(
            workers,
            initializer=_start_worker,
            initargs=(os.getpid(),),
            env=_ONE_THREAD | _NO_RESTARTS,
            timeout=300,
        )
        self.pool.submit(int)  # starts the workers, which load their libraries while labels are parsed

    def map(self, function: Callable[[Task], Result], tasks: Iterable[Task]) -> Iterator[Result]:
        running: deque[Future[Result]] = deque()
        try:
            for task in tasks:
                running.append(self.pool.submit(function, task))
                if len(running) > 4 * self.workers:
                    yield running.popleft().result()
            while running:
                yield running.popleft().result()
        except BrokenExecutor as error:
            raise StcurateError(
                "A worker process died: it was killed, ran out of memory, or an image crashed its decoder. "
                "Finished work is kept. Run the command again, with fewer --workers if memory is short."
            ) from error
        finally:
            if running:
                self.pool.shutdown(kill_workers=True)


@contextmanager
def start_engine(workers: int | None = None) -> Iterator[Engine]:
    """By default there is a worker for each core that CPU affinity and the container's quota allow."""
    if workers is not None and workers < 1:
        raise StcurateError(f"--workers {workers}: at least one is needed.")
    yield LocalEngine(workers or loky.cpu_count())


def _start_worker(parent: int) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent answers Ctrl-C, and ends the workers
    if os.getppid() == parent:  # not so behind the launcher of a Windows virtual environment
        threading.Thread(target=_exit_with, args=(parent,), daemon=True).start()
    import_module("stcurate.images")


def _exit_with(parent: int) -> None:
    while os.getppid() == parent:
        time.sleep(0.5)
    os._exit(1)
