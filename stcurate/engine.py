"""Where shards run. A step hands an engine a function and its tasks, and never knows which engine."""

import gc
import multiprocessing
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
from multiprocessing.util import Finalize
from typing import Any, Protocol, TypeVar

import loky

from stcurate.errors import StcurateError

Task = TypeVar("Task")
Result = TypeVar("Result")
Pending = TypeVar("Pending")

ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "OPENCV_FOR_THREADS_NUM"), "1")
TASKS_PER_WORKER = 4  # in flight at once, so that no worker waits for this process
_IDLE_SECONDS = 300  # after which an unused worker exits
_BEFORE_QUEUES_CLOSE = 30  # an exit priority above those of multiprocessing's and loky's queues
_PRELOADED = ("cv2", "lmdb", "stcurate.images")  # nearly every task needs these


class Engine(Protocol):
    workers: int

    def map(
        self, function: Callable[[Task], Result], tasks: Iterable[Task], *, gpu: bool = False
    ) -> Iterator[Result]:
        """Yield results in the order of the tasks. On a cluster, `gpu` runs each beside a GPU."""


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
        self.pool: Any = loky.get_reusable_executor(self.workers, timeout=_IDLE_SECONDS, **pool_options())
        if multiprocessing.parent_process():
            # A child of multiprocessing waits for its own children before it runs loky's exit handler.
            Finalize(self.pool, self.pool.shutdown, exitpriority=_BEFORE_QUEUES_CLOSE)
        self.pool.submit(int)  # starts the workers, which load their libraries while labels are parsed

    def map(
        self, function: Callable[[Task], Result], tasks: Iterable[Task], *, gpu: bool = False
    ) -> Iterator[Result]:
        submit = partial(self.pool.submit, function)
        try:
            yield from in_order(submit, Future.result, tasks, TASKS_PER_WORKER * self.workers)
        except BrokenExecutor as error:
            raise StcurateError(
                "A worker process died: it was killed, ran out of memory, or an image crashed its decoder. "
                "Finished work is kept. Run the command again, with fewer --workers if memory is short."
            ) from error


def pool_options(**environment: str) -> dict[str, Any]:
    """Return the arguments that every pool of loky workers is started with."""
    no_restarts = {"LOKY_MAX_MEMORY_LEAK_SIZE": "1e15"}  # loky would take a loaded model for a leak
    return {
        "initializer": _start_worker,
        "initargs": (os.getpid(),),
        "env": ONE_THREAD | no_restarts | environment,
    }


def check_workers(workers: int | None) -> None:
    if workers is not None and workers < 1:
        raise StcurateError(f"--workers {workers}: at least one is needed.")


@contextmanager
def start_engine(workers: int | None = None) -> Iterator[Engine]:
    """Start the local engine, by default with a worker for each core that affinity and quota allow."""
    check_workers(workers)
    engine = LocalEngine(workers)
    try:
        yield engine
    except BaseException:  # no shard may go on writing once the output is unlocked
        engine.pool.shutdown(kill_workers=True)
        raise


def _start_worker(parent: int) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent answers Ctrl-C, and ends the workers
    if os.getppid() == parent:  # not so behind the launcher of a Windows virtual environment
        threading.Thread(target=_exit_with_parent, args=(parent,), daemon=True).start()
    for library in _PRELOADED:
        import_module(library)
    gc.freeze()


def _exit_with_parent(parent: int) -> None:
    while os.getppid() == parent:
        time.sleep(0.5)
    os._exit(1)
