"""`--engine ray`, in a network namespace that has only loopback."""

import json
import os
import subprocess
import sys
import tempfile
from importlib.util import find_spec
from pathlib import Path

import pytest
from support import read_manifest, read_sets


def isolated(*command):
    script = 'ip link set lo up && exec "$@"'
    unshare = ["unshare", "--map-root-user", "--net", "--pid", "--fork", "--kill-child", "--mount-proc"]
    with tempfile.TemporaryDirectory() as short:  # Ray's sockets need a short path
        environment = os.environ | {"RAY_TMPDIR": short, "RAY_USAGE_STATS_ENABLED": "0", "RAY_ADDRESS": ""}
        return subprocess.run(
            [*unshare, "sh", "-c", script, "sh", *map(str, command)],
            capture_output=True,
            text=True,
            env=environment,
            timeout=400,
        )


@pytest.fixture(autouse=True)
def needs_ray_and_namespaces():
    if not find_spec("ray"):
        pytest.skip('Ray is not installed: pip install ".[ray]"')
    if sys.platform != "linux" or isolated("true").returncode:
        pytest.skip("Ray is tested only inside a network namespace, which cannot be made here")


def test_two_nodes_give_the_local_build_though_one_is_killed(real_data, real_build, out):
    done = isolated(sys.executable, Path(__file__).with_name("two_nodes.py"), real_data, out)
    assert done.returncode == 0, done.stderr
    assert "killed while cutting" in done.stdout
    assert read_sets(out) == read_sets(real_build.path)
    assert read_manifest(out).equals(read_manifest(real_build.path))


def test_with_no_cluster_one_is_started(build, raw, out, tmp_path):
    build()
    options = [
        "--recipe",
        "real-l",
        "--available",
        "--raw",
        raw,
        "--out",
        tmp_path / "ray",
        "--engine",
        "ray",
    ]
    done = isolated(sys.executable, "-m", "stcurate", "build", *options)
    assert "one is started on this machine" in done.stderr
    assert read_sets(tmp_path / "ray") == read_sets(out)


def test_the_cluster_that_is_started_runs_no_api_server():
    """That is the process which would ask the clouds' metadata addresses."""
    script = """
import psutil
from stcurate.ray_engine import start_ray_engine

with start_ray_engine(1) as engine:
    print(*(" ".join(process.cmdline()[:3]) for process in psutil.Process().children(recursive=True)))
"""
    done = isolated(sys.executable, "-c", script)
    assert "gcs_server" in done.stdout, done.stderr
    assert "dashboard/dashboard.py" not in done.stdout


def test_a_process_keeps_one_gpu_and_is_replaced_when_it_dies(tmp_path):
    done = isolated(sys.executable, Path(__file__).with_name("two_gpus.py"), tmp_path / "died")
    assert done.returncode == 0, done.stderr
    results = json.loads(done.stdout.splitlines()[-1])
    assert [number for number, _, _ in results] == list(range(40))
    assert {gpu for _, _, gpu in results} == {"0", "1"}
    assert len({process for _, process, _ in results}) == len({(p, gpu) for _, p, gpu in results}) <= 3
    assert (tmp_path / "died").exists()
