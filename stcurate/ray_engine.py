"""Shards on a Ray cluster whose nodes see the raw data and the output at the same paths."""

import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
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
        remote = self.ray.remote(
            num_gpus=int(gpu and self.gpus > 0),
            max_retries=_RETRIES,
            max_calls=0,
            scheduling_strategy="SPREAD",
        )(function)
        failures = self.ray.exceptions
        try:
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
        ray.init("local", num_cpus=workers, include_dashboard=False, **options)
    try:
        yield RayEngine(ray, workers)
    finally:
        ray.shutdown()
