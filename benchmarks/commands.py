"""Each command as a process, and as a function in a warm interpreter: python benchmarks/commands.py DATA"""

import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import stcurate


def jobs(data, build, new):
    """The command's words, and the same call in Python. What they write goes to `new`."""
    real = ["build", "--recipe", "real-l", "--raw", data, "--available"]

    def real_l(**options):
        return stcurate.build("real-l", raw=data, available=True, **options)

    return {
        "--help": (["--help"], None),
        "build": ([*real, "--out", new], lambda: real_l(out=new)),
        "build, no matching": (
            [*real, "--out", new, "--set", "match.leaks=false", "--set", "match.duplicates=false"],
            None,
        ),
        "build, nothing changed": ([*real, "--out", build], lambda: real_l(out=build)),
        "build --dry-run": ([*real, "--dry-run"], lambda: real_l(dry_run=True)),
        "stats": (["stats", build], lambda: stcurate.stats(build)),
        "check": (["check", build], lambda: stcurate.check(build)),
        "lock": (["lock", build, "--out", new / "lock"], lambda: stcurate.lock(build, new / "lock")),
        "diff": (["diff", build, build], lambda: stcurate.diff(build, build)),
        "export --layout paddleocr": (
            ["export", build, "--layout", "paddleocr", "--out", new],
            lambda: stcurate.export(build, layout="paddleocr", out=new),
        ),
        "sources": (["sources", "--raw", data], lambda: stcurate.sources(raw=data)),
    }


def fastest(job, new):
    times = []
    for _ in range(2):
        shutil.rmtree(new, ignore_errors=True)
        new.mkdir()
        start = time.perf_counter()
        job()
        times.append(time.perf_counter() - start)
    return f"{min(times):.2f} s"


def main(data, work):
    build, new = work / "build", work / "new"
    stcurate.build("real-l", raw=data, out=build, available=True)
    for name, (words, function) in jobs(data, build, new).items():
        command = [sys.executable, "-m", "stcurate", *map(str, words)]
        process = fastest(
            lambda command=command: subprocess.run(command, check=True, capture_output=True), new
        )
        print(f"| `{name}` | {process} | {fastest(function, new) if function else ''} |", flush=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(sys.argv[1]).resolve(), Path(folder))
