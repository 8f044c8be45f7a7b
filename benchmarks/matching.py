"""How the match step grows, with the real benchmarks guarded: python benchmarks/matching.py DATA WORK"""

import resource
import shutil
import sys
import time
from pathlib import Path

import workloads

import stcurate
from stcurate.pipeline import build

BENCHMARKS = ["iiit5k-3000", "ic15-2077", "svtp-645", "cute80-288"]


def main(data, work):
    plain, spent = build.match, []

    def timed(*args):
        start = time.perf_counter()
        plain(*args)
        spent.append(time.perf_counter() - start)

    build.match = timed
    for times in map(int, sys.argv[3:] or (1, 10)):
        raw, out = work / "guarded", work / "out"
        shutil.rmtree(raw, ignore_errors=True)
        raw.mkdir(parents=True)
        for source in (
            workloads.make(data, work, "precut", times) / "mjsynth",
            *(data / b.split("-")[0] for b in BENCHMARKS),
        ):
            (raw / source.name).symlink_to(source)
        start = time.perf_counter()
        overrides = {"sources": ["mjsynth"], "benchmarks": BENCHMARKS}
        counts = stcurate.build(
            "benchmarks", raw=raw, out=out, available=True, overrides=overrides
        ).info.counts
        rest = time.perf_counter() - start - spent[-1]
        print(
            f"{counts['raw']:>9,} crops: matching {spent[-1]:.2f} s, the rest {rest:.2f} s, "
            f"{counts.get('leak', 0)} leaks, {counts.get('duplicate', 0)} duplicates, "
            f"{resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> 10:,} MB"
        )
        shutil.rmtree(out)


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve(), Path(sys.argv[2]).resolve())
