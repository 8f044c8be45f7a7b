"""How many one-character errors `check --labels` finds, when they are planted in 5% of the labels.

python benchmarks/label_audit.py DATA meters|iiit5k|plates|manuscript [SEED]

DATA holds the real samples. The plates are drawn. Suspects that were not planted are printed.
"""

import contextlib
import json
import sys
import tempfile
import time
from pathlib import Path

import stcurate

sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))
from training.own_samples import read_samples, with_typos, write_folder

PLANTED_SHARE = 0.05


def main(data, kind, seed):
    samples, changed = with_typos(read_samples(data, kind), PLANTED_SHARE, seed)
    folder = write_folder(Path(kind), samples, groups=kind == "manuscript")
    build = stcurate.build(inputs=folder, out="build")
    rows = build.manifest(["id", "image", "index"]).dropna()
    names = {row.id: Path(row.image).name for row in rows.itertuples()}
    planted = {samples[at].name for at in changed} & set(names.values())

    start = time.perf_counter()
    result = stcurate.check(build, labels=True)
    print(*result.scope, f"{len(names):,} crops took {time.perf_counter() - start:.0f} s.", sep="\n")
    lines = Path("data/runs/build-suspects.jsonl").read_text(encoding="utf-8").splitlines()
    listed = {names[suspect["id"]]: suspect for suspect in map(json.loads, lines)}
    for name, suspect in listed.items():
        if name not in planted:
            print(
                f"  {name}: {suspect['label']!r} reads as {suspect['prediction']!r} ({suspect['confidence']})"
            )
    hits = len(planted & listed.keys())
    print(f"Found {hits} of {len(planted)} ({hits / len(planted):.0%}).")
    print(f"Of the {len(listed)} listed, {hits / len(listed):.0%} are planted.")


if __name__ == "__main__":
    real_samples = Path(sys.argv[1]).resolve()
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        main(real_samples, sys.argv[2], int(sys.argv[3]) if sys.argv[3:] else 0)
