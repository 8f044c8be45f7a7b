"""What curation is worth, on the real meter crops: an honest validation split, and audited labels.

python benchmarks/curation.py DATA [SEEDS]

For each seed, a third of the photos is set aside as unseen families, and the pretrained recogniser is tuned
on the rest four times, for the same number of steps. Each figure is a word accuracy in percent.
"""

import contextlib
import json
import sys
import tempfile
from pathlib import Path
from random import Random
from statistics import fmean

import stcurate

sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))
from training.own_samples import read_samples, split_families, with_typos, write_folder, write_lmdb

UNSEEN_SHARE = 0.33  # of the photos
VALIDATION_SHARE = 0.25
PLANTED_SHARE = 0.15  # of the labels
STEPS = 100  # about three epochs


def tuned(data, name):
    """Return the accuracy on the run's own validation set, and on the unseen families."""
    run = stcurate.train(data, preset="finetune", overrides={"steps": STEPS}, out=f"run-{name}")
    return 100 * run.stages[-1].accuracy, stcurate.eval(run.out, "test").total.accuracy


def built(folder, name, **options):
    overrides = {"split.val": VALIDATION_SHARE}
    return stcurate.build(inputs=folder, out=name, overrides=overrides, workers=1, **options)


def one_seed(samples, seed):
    seen, unseen = split_families(samples, UNSEEN_SHARE, seed)
    write_lmdb(Path("test"), unseen)
    figures = {"untuned: unseen": stcurate.eval("pretrained", "test", protocol="exact").total.accuracy}

    shuffled, held_out = Random(seed).sample(seen, len(seen)), round(VALIDATION_SHARE * len(seen))
    write_lmdb(Path("random/val/meters"), shuffled[:held_out])
    write_lmdb(Path("random/train/meters"), shuffled[held_out:])
    figures["random split: validation"], figures["random split: unseen"] = tuned("random", "random")
    ours = built(write_folder(Path("meters"), seen), "ours")
    figures["our split: validation"], figures["our split: unseen"] = tuned(ours, "ours")

    folder = write_folder(Path("planted/meters"), with_typos(seen, PLANTED_SHARE, seed)[0])
    noisy = built(folder, "noisy")
    figures["planted errors: unseen"] = tuned(noisy, "noisy")[1]
    stcurate.check(noisy, labels=True, workers=1)
    suspects = Path("data/runs/noisy-suspects.jsonl").read_text(encoding="utf-8").splitlines()
    drops = "".join(f"{json.loads(line)['id']}\tdrop\t\n" for line in suspects)
    Path("edits.tsv").write_text(f"id\taction\tlabel\n{drops}", encoding="utf-8")
    figures["suspects dropped: unseen"] = tuned(built(folder, "audited", edits="edits.tsv"), "audited")[1]
    print(
        f"Seed {seed}: {len(seen)} seen and {len(unseen)} unseen crops, {len(suspects)} suspects.", flush=True
    )
    print(*(f"  {name}: {value:.1f}" for name, value in figures.items()), sep="\n", flush=True)
    return figures


def main(data, seeds):
    samples, results = read_samples(data, "meters"), []
    for seed in range(seeds):
        with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
            results.append(one_seed(samples, seed))
    for name in results[0]:
        values = [figures[name] for figures in results]
        print(f"{name:<26}", *(f"{value:5.1f}" for value in values), f"  mean {fmean(values):.1f}")


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]) if sys.argv[2:] else 3)
