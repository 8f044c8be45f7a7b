"""Shards on a Ray cluster whose nodes see the raw data and the output at the same paths."""

import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, closing, contextmanager, suppress
from typing import Any

from stcurate import progress
from stcurate.engine import ONE_THREAD, TASKS_PER_WORKER, Engine, Result, Task, check_workers, in_order
from stcurate.errors import StcurateError, needs_extra

_RETRIES = 5  # of a shard whose node or process died


class RayEngine:
    def __init__(self, ray: Any, workers: int | None) -> None:
        self.ray = ray
        resources = ray.cluster_resources()
        self.workers = workers or max(int(resources.get("CPU", 1)), 1)
        self.window = workers or TASKS_PER_WORKER * self.workers
        self.gpus = int(resources.get("GPU", 0))

    def map(
        self, function: Callable[[Task], Result], tasks: Iterable[Task], *, gpu: bool = False
    ) -> Iterator[Result]:
        failures = self.ray.exceptions
        try:
            if gpu and self.gpus:
                with closing(_GpuActors(self.ray, min(self.gpus, self.workers), function)) as actors:
                    yield from in_order(actors.start, actors.finish, tasks, self.window)
            else:
                remote = self.ray.remote(max_retries=_RETRIES, scheduling_strategy="SPREAD")(function)
                yield from in_order(remote.remote, self.ray.get, tasks, self.window)
        except failures.RayTaskError as error:
            if isinstance(error.cause, ImportError | FileNotFoundError) and not gpu:
                raise StcurateError(
                    f"A Ray node failed: {error.cause}. Every node needs this version of stcurate, "
                    "and the raw data and the output at the same paths."
                ) from None
            raise error.cause from None
        except failures.RayError as error:
            raise StcurateError(
                f"Ray gave up on a shard: {error} Finished work is kept: run it again."
            ) from None


class _GpuWorker:
    def run(self, function: Callable[[Task], Result], task: Task) -> Result:
        return function(task)


class _GpuActors:
    """A lasting process for each GPU.

    Ray's plain tasks will not do: a reused process keeps its first GPU, whichever it is granted later.
    """

    def __init__(self, ray: Any, count: int, function: Callable[[Any], Any]) -> None:
        self.ray, self.function = ray, function
        self.worker = ray.remote(num_gpus=1, num_cpus=0)(_GpuWorker)
        self.busy: dict[Any, Any] = {}  # each actor, under the last call that was sent to it
        for _ in range(count):
            self._add_actor()

    def _add_actor(self) -> None:
        actor = self.worker.remote()
        self.busy[actor.run.remote(int, 0)] = actor  # returns once the actor has been given a GPU

    def start(self, task: object) -> tuple[object, Any]:
        """Send a task to the first actor that is free, so that one which waits for a GPU holds nothing up."""
        while True:
            (last_call,), _ = self.ray.wait(list(self.busy))
            actor = self.busy.pop(last_call)
            try:
                with suppress(self.ray.exceptions.RayTaskError):  # `finish` reports it
                    self.ray.get(last_call)
            except self.ray.exceptions.RayActorError:
                self._add_actor()
                continue
            call = actor.run.remote(self.function, task)
            self.busy[call] = actor
            return task, call

    def finish(self, started: tuple[object, Any]) -> Any:
        task, call = started
        for _ in range(_RETRIES):
            with suppress(self.ray.exceptions.RayActorError):
                return self.ray.get(call)
            _, call = self.start(task)
        return self.ray.get(call)

    def close(self) -> None:
        for actor in self.busy.values():
            self.ray.kill(actor)


def without_api_server() -> AbstractContextManager[object]:
    """Keep a cluster that starts in this block from running Ray's API server.

    With the dashboard and usage statistics off, all that it does is to ask the metadata addresses of three
    clouds which one it runs on. Ray has no setting against that.
    """
    from unittest.mock import patch  # slow to import

    return patch("ray._private.services.start_api_server", return_value=("", None))


@contextmanager
def start_ray_engine(workers: int | None = None) -> Iterator[Engine]:
    """Join the cluster in RAY_ADDRESS or on this machine. With none, start one that stays on loopback."""
    check_workers(workers)
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
    with needs_extra("ray", "--engine ray"):
        import ray

    if ray.is_initialized():  # by the program that calls us
        yield RayEngine(ray, workers)
        return
    options: dict[str, Any] = {"logging_level": "ERROR", "runtime_env": {"env_vars": ONE_THREAD}}
    try:
        with without_api_server():  # RAY_ADDRESS=local starts a cluster too
            ray.init(os.environ.get("RAY_ADDRESS") or "auto", **options)
    except ConnectionError as error:
        if os.environ.get("RAY_ADDRESS"):
            raise StcurateError(
                f"No Ray cluster at RAY_ADDRESS={os.environ['RAY_ADDRESS']}: {error}"
            ) from None
        progress.say("No Ray cluster is running, so one is started on this machine.")
        # Ray swaps 127.0.0.1 for the machine's outward address, unless it is told that there is one node.
        os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"
        ray._private.ray_constants.ENABLE_RAY_CLUSTER = False
        with without_api_server():
            ray.init("local", num_cpus=workers, include_dashboard=False, **options)
    try:
        yield RayEngine(ray, workers)
    finally:
        ray.shutdown()
