"""Recall and false alarms of the match step, on the real samples: python benchmarks/leaks.py DATA"""

import string
import sys
import tempfile
from functools import cache
from pathlib import Path
from random import Random

import copies
from PIL import Image

import stcurate
from stcurate.adapters.base import read_part
from stcurate.store.folder import Folder


def pairs(data, folder, source, part, limit=1500):
    """For each word: a benchmark's crop of it, a changed copy, and its label."""
    rng, root = Random(0), data / folder
    records = [record for record in read_part(Folder(root), source, part).records if not record.illegible]
    photo = cache(lambda name: Image.open(root / name).convert("RGB"))
    for record in [record for record in records if record.label.strip("#")][:limit]:
        if record.polygon is None:
            first, second = copies.from_crop(photo(record.image), rng)
        else:
            xs, ys = record.polygon[::2], record.polygon[1::2]
            first, second = copies.from_scene(photo(record.image), [min(xs), min(ys), max(xs), max(ys)], rng)
        yield copies.encoded(first), copies.degraded(second, rng), record.label


def crops(data, source, part):
    records = read_part(Folder(data / source), source, part).records
    return [((data / source / record.image).read_bytes(), record.label) for record in records]


def leaks(training, benchmark, *, near=False):
    """How many of the training samples are dropped as leaks of the benchmark, or with `near` as either."""
    with tempfile.TemporaryDirectory() as name:
        lists = [copies.write_list(Path(name, n), s) for n, s in (("ours", training), ("theirs", benchmark))]
        build = stcurate.build(
            inputs=lists[0],
            against=lists[1],
            out=Path(name, "out"),
            overrides={"split.val": 0, "match.near": near},
        )
        return build.info.counts.get("leak", 0) + build.info.counts.get("near_copy", 0)


def main(data):
    rng = Random(1)
    others = crops(data, "iiit5k", "train") + crops(data, "ic15", "train")  # bring the benchmark to full size
    print("copies of       words  with labels  wrong labels")
    for title, *where in (
        ("IIIT5K test", "iiit5k", "iiit5k", "test"),
        ("IC15 test", "ic15", "ic15", "test"),
        ("SVT scenes", "svt", "svt", "train"),
        ("IC15 scenes", "ic15-scenes", "ic15", "test"),
        ("SVTP", "svtp", "svtp", "test"),
        ("CUTE80", "cute80", "cute80", "test"),
    ):
        made = list(pairs(data, *where))
        benchmark = [(first, label) for first, _, label in made] + others
        near = [(copy, copies.relabelled(label, rng)) for _, copy, label in made]
        wrong = [(copy, "".join(rng.choices(string.ascii_lowercase, k=7))) for _, copy, _ in made]
        recall = [leaks(training, benchmark) / len(made) for training in (near, wrong)]
        print(f"{title:<14} {len(made):>6,} {recall[0]:>12.1%} {recall[1]:>13.1%}", flush=True)

    sets = {
        "IIIT5K": crops(data, "iiit5k", "train") + crops(data, "iiit5k", "test"),
        "IC15": crops(data, "ic15", "train") + crops(data, "ic15", "test"),
        "SVTP and CUTE80": crops(data, "svtp", "test") + crops(data, "cute80", "test"),
    }
    files = sorted(data.glob("mjsynth/**/*.jpg"))
    synthetic = [(file.read_bytes(), file.name.split("_")[1]) for file in files]
    for name, training in (sets | {"MJSynth": synthetic}).items():
        benchmark = [sample for other, samples in sets.items() if other != name for sample in samples]
        alone, either = (leaks(training, benchmark, near=near) for near in (False, True))
        print(
            f"false alarms in {len(training):,} {name} crops: {alone} leaks, {either} with near copies",
            flush=True,
        )


if __name__ == "__main__":
    main(Path(sys.argv[1]))
