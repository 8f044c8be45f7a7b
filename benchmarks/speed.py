"""stcurate, MMOCR and a bare loop side by side, each as a whole process. See docs/performance.md."""

import argparse
import os
import shutil
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import psutil
import workloads

HERE = Path(__file__).parent


def run(*command):
    """Seconds, and the peak of the memory that all its processes hold together, in MB."""
    start, peak = time.perf_counter(), 0
    process = psutil.Popen(
        [str(word) for word in command], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    )
    while True:
        with suppress(psutil.TimeoutExpired):
            if status := process.wait(timeout=0.25):
                raise SystemExit(f"exit status {status}: {' '.join(map(str, command))}")
            return time.perf_counter() - start, peak >> 20
        with suppress(psutil.Error):
            peak = max(peak, sum(p.memory_info().rss for p in [process, *process.children(recursive=True)]))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the real samples")
    parser.add_argument("work", type=Path, help="where workloads are made and kept")
    parser.add_argument("--mmocr", metavar="PYTHON", help="a Python that has MMOCR")
    parser.add_argument("--kinds", nargs="+", default=list(workloads.KINDS), choices=workloads.KINDS)
    parser.add_argument("--times", type=int, default=1, help="multiplies the size")
    parser.add_argument("--repeats", type=int, default=3, help="the fastest counts")
    parser.add_argument("--skip", nargs="+", default=[], metavar="NAME", help="rivals to leave out")
    options = parser.parse_args()
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # or a tool might compile its code at every start
    out = options.work / "out"
    for kind in options.kinds:
        raw = workloads.make(options.data.resolve(), options.work.resolve(), kind, options.times)
        ours = [
            sys.executable,
            "-m",
            "stcurate",
            "build",
            "--recipe",
            raw / "recipe.toml",
            "--available",
            "--raw",
            raw,
            "--out",
            out,
        ]
        rivals = {
            "bare loop": [sys.executable, HERE / "bare.py", raw, out],
            "stcurate": ours,
            "no change": ours,
        }
        rivals |= {"no matching": [*ours, "--set", "match.leaks=false", "--set", "match.duplicates=false"]}
        if options.mmocr:
            peer = [options.mmocr, HERE / "peer_mmocr.py", raw, out]
            rivals |= {"MMOCR": [*peer, os.cpu_count()], "MMOCR alone": [*peer, 1]}
        rivals = {name: command for name, command in rivals.items() if name not in options.skip}
        results = {name: [] for name in rivals}
        for _ in range(options.repeats):
            for name, command in rivals.items():
                if name != "no change":
                    shutil.rmtree(out, ignore_errors=True)
                results[name].append(run(*command))
        for name, runs in results.items():
            seconds, memory = min(runs)
            ratio = seconds / min(results["stcurate"])[0]
            print(
                f"{kind} ×{options.times}  {name:<12} {seconds:7.2f} s  {ratio:5.2f}×  {memory:>6,} MB",
                flush=True,
            )
    shutil.rmtree(out, ignore_errors=True)


if __name__ == "__main__":
    main()
