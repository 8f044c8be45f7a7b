"""Kills, Ctrl-C and a full disk."""

import os
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import psutil
import pytest
from support import read_manifest, read_sets

import stcurate
from stcurate.engine import start_engine

pytestmark = pytest.mark.skipif(os.name != "posix", reason="uses process groups and resource limits")

CHANGE = ["--set", "crop.format=png", "--set", "split.seed=1"]
CUTTING, WRITING = ".stcurate/crops/*.bin.*.tmp", ".stcurate/next/lmdb"


def start(raw, out, *options, **how):
    command = [
        sys.executable,
        "-m",
        "stcurate",
        "build",
        "--recipe",
        "real-l",
        "--available",
        "--workers",
        "2",
    ]
    command += ["--raw", str(raw), "--out", str(out), *options]
    return psutil.Popen(
        command, start_new_session=True, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, **how
    )


def wait_until_cutting(process, out):
    before = set(out.glob(".stcurate/crops/*"))
    while process.poll() is None and set(out.glob(".stcurate/crops/*")) <= before:
        time.sleep(0.002)
    return process.children(recursive=True)


def survivors(processes):
    deadline = time.monotonic() + 10
    while processes and time.monotonic() < deadline:
        with suppress(psutil.NoSuchProcess):
            processes = [p for p in processes if p.is_running() and p.status() != psutil.STATUS_ZOMBIE]
        time.sleep(0.02)
    return processes


def state(out):
    stcurate.open_build(out)
    return read_sets(out), read_manifest(out).to_json()


def stop_at(process, out, pattern):
    """Freeze the build and its workers while a new file of this pattern exists. False if it ended first."""
    before = set(out.glob(pattern))
    while process.poll() is None:
        if set(out.glob(pattern)) - before:
            os.killpg(process.pid, signal.SIGSTOP)
            if set(out.glob(pattern)) - before:
                return True
            os.killpg(process.pid, signal.SIGCONT)
        time.sleep(0.001)
    return False


@pytest.mark.parametrize(
    ("victim", "moment"),
    [("all", CUTTING), ("worker", CUTTING), ("parent", CUTTING), ("all", WRITING), ("parent", WRITING)],
)
def test_a_killed_build_leaves_the_last_one_and_resumes(build, raw, out, tmp_path, victim, moment):
    build()
    old = state(out)
    process = start(raw, out, *CHANGE)
    assert stop_at(process, out, moment)
    children = process.children(recursive=True)
    if victim == "all":
        os.killpg(process.pid, signal.SIGKILL)
    else:
        workers = [child for child in children if "--process-name" in " ".join(child.cmdline())]
        for killed in workers if victim == "worker" else [process]:
            killed.kill()
        os.killpg(process.pid, signal.SIGCONT)
    message = process.communicate()[1]
    if victim == "worker":
        assert process.returncode == 2
        assert "A worker process died" in message
    else:
        assert process.returncode == -signal.SIGKILL
    assert not survivors(children)
    assert state(out) == old
    build(*CHANGE)
    build(*CHANGE, "--out", tmp_path / "fresh")
    assert old != state(out) == state(tmp_path / "fresh")


@pytest.mark.parametrize("renames", range(1, 8))
def test_a_build_stopped_between_its_renames_is_finished_by_the_next_reader(
    build, raw, out, monkeypatch, renames
):
    build()
    plain, left = Path.replace, iter(range(renames))

    def replace(path, target):
        if "next" in path.parts and next(left, None) is None:
            raise KeyboardInterrupt
        return plain(path, target)

    with monkeypatch.context() as patch:
        patch.setattr(Path, "replace", replace)
        build(*CHANGE, code=130)
    found = state(out)
    build(*CHANGE, "--set", "description=again")
    assert found == state(out)


def test_ctrl_c_ends_every_process(real_data, out):
    # A test run that a shell put in the background ignores Ctrl-C, and would pass that on.
    process = start(real_data, out, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL))
    children = wait_until_cutting(process, out)
    os.killpg(process.pid, signal.SIGINT)
    message = process.communicate()[1]
    assert (process.returncode, message) == (130, "")
    assert not survivors(children)
    assert not (out / "lmdb").exists()


def test_a_full_disk_is_explained_and_loses_nothing(build, raw, out):
    import resource

    build()
    before = state(out)
    process = start(
        raw, out, *CHANGE, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (50_000,) * 2)
    )
    assert "Free some space" in process.communicate()[1]
    assert process.returncode == 2
    assert state(out) == before


def test_an_output_that_cannot_be_written_is_explained(build, out):
    out.write_text("a file")
    assert "a folder you may write to" in build(code=2).err


def test_a_crashing_worker_is_explained():
    with pytest.raises(stcurate.StcurateError, match="crashed its decoder"), start_engine(1) as engine:
        list(engine.map(os._exit, [1]))


def test_the_workers_of_a_build_do_not_load_pandas():
    """It would cost each of them a quarter of a second, and memory."""
    modules = [
        "pipeline.cut_worker",
        "matching.copy_comparison",
        "matching.near_comparison",
        "matching.photos",
    ]
    script = (
        f"import sys, {', '.join(f'stcurate.{name}' for name in modules)}; print('pandas' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "False\n"
