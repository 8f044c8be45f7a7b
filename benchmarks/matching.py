"""What matching adds to a build's CPU time: python benchmarks/matching.py DATA WORK [WORKLOAD...]"""

import resource
import shutil
import subprocess
import sys
from pathlib import Path
from random import Random

import changes
import copies
import distinct
import leaks
import near_copies
import workloads

OFF = ["--set", "match.leaks=false", "--set", "match.duplicates=false"]


def versions(data, count):
    """Ten versions each of real crops, so that nearly all are related."""
    rng, ways = Random(0), list(changes.CHANGES.values())
    crops = leaks.crops(data, "ic15", "train")[: count // len(ways)]
    return [
        (changes.jpeg(way(near_copies.opened(image), rng)), label) for image, label in crops for way in ways
    ]


OWN = {
    "lines": lambda data: distinct.samples(distinct.lines, "clean", 4000)[::2],
    "fixed-camera": lambda data: distinct.samples(distinct.meters, "shaking", 2000),
    "real-words": lambda data: leaks.crops(data, "iiit5k", "test") + leaks.crops(data, "svtp", "test"),
    "related-1000": lambda data: versions(data, 1000),
    "related-4000": lambda data: versions(data, 4000),
}


def inputs(data, work, name):
    if name in OWN:
        if not (work / name).exists():
            copies.write_list(work / name, OWN[name](data))
        return ["--from", work / name / f"{name}.tsv"]
    raw = workloads.make(data, work, name)
    return ["--recipe", raw / "recipe.toml", "--raw", raw, "--available"]


def cpu_seconds(options, out):
    """Those of the whole command, with its workers."""
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    command = [sys.executable, "-m", "stcurate", "build", *options, "--out", out]
    subprocess.run(command, check=True, capture_output=True)
    shutil.rmtree(out)
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before


def main(data, work, names):
    for name in names or (*OWN, "dense", "precut"):
        options = inputs(data, work, name)
        without, matched = (cpu_seconds([*options, *extra], work / "out") for extra in (OFF, []))
        print(
            f"{name:<14} {without:6.1f} s without, {matched:6.1f} s with: {matched / without - 1:+.0%}",
            flush=True,
        )


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve(), Path(sys.argv[2]).resolve(), sys.argv[3:])
