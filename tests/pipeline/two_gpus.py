"""Run tasks on a cluster that claims two GPUs, and let one process die: two_gpus.py MARK_FILE"""

import json
import os
import sys
import time
from pathlib import Path

os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"  # loopback

import ray

from stcurate.ray_engine import start_ray_engine, without_api_server

died = Path(sys.argv[1])
seen = died.with_name("seen")
seen.mkdir()


def task(number):
    gpu = os.environ["CUDA_VISIBLE_DEVICES"]
    (seen / gpu).touch()
    if len(list(seen.iterdir())) < 2:  # give the other process time to start
        time.sleep(1)
    if number == 30 and not died.exists():
        died.touch()
        os._exit(1)
    return number, os.getpid(), gpu


with without_api_server():
    ray.init(
        "local",
        num_cpus=2,
        num_gpus=2,
        object_store_memory=100 << 20,
        logging_level="ERROR",
        log_to_driver=False,
    )
with start_ray_engine() as engine:
    print(json.dumps(list(engine.map(task, range(40), gpu=True))))
