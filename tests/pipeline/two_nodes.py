"""Build on a Ray cluster of two nodes, and kill one as it cuts: two_nodes.py RAW OUT"""

import os
import subprocess
import sys
import time
from pathlib import Path

import psutil

os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"  # loopback

from ray.cluster_utils import Cluster

from stcurate.ray_engine import without_api_server


def is_cutting(worker):
    try:
        return any(Path(file.path).match("crops/*.tmp") for file in worker.open_files())
    except psutil.Error:
        return False


raw, out = sys.argv[1], Path(sys.argv[2])
quick = {
    "health_check_initial_delay_ms": 0,
    "health_check_period_ms": 500,
    "health_check_failure_threshold": 4,
}
small = {"num_cpus": 1, "object_store_memory": 100 << 20}
with without_api_server():
    cluster = Cluster(True, head_node_args={"include_dashboard": False, "_system_config": quick, **small})
node = cluster.add_node(**small)
raylet = psutil.Process(node.all_processes["raylet"][0].process.pid)
command = [sys.executable, "-m", "stcurate", "build", "--recipe", "real-l", "--available", "--engine", "ray"]
build = subprocess.Popen(
    [*command, "--raw", raw, "--out", out], env=os.environ | {"RAY_ADDRESS": cluster.address}
)
while build.poll() is None:
    workers = raylet.children(recursive=True)
    if any(map(is_cutting, workers)):
        for process in (*workers, raylet):
            process.kill()
        print("killed while cutting", flush=True)
        break
    time.sleep(0.01)
status = build.wait()
cluster.shutdown()
sys.exit(status)
