"""Are train-check's verdicts right, seed after seed?

python benchmarks/training_verdicts.py BUILD     a sound build, and copies of it with each fault
python benchmarks/training_verdicts.py scripts   drawn sources in scripts that the warm-up lacks

A verdict is wrong where a sound source fails or a spoilt one passes, or where a wholly spoilt source of
100 samples or more in Latin script does not fail. Exits 1 on any wrong verdict.
"""

import argparse
import re
import shutil
import sys
import tempfile
import time
from itertools import product
from pathlib import Path

import stcurate
from stcurate.store.sets import find_sets

sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))
from training.lmdbs import FAULTS, drawn_in_any_script, drawn_in_strokes, random_strings, spoil, write

SCRIPTS = {
    "cyrillic": "абвгдежзийклмнопрстуфхцчшщъыьэюя",
    "hebrew": "אבגדהוזחטיכלמנסעפצקרשת",
    "chinese": "".join(chr(0x4E00 + rank) * (3000 // rank) for rank in range(1, 3001)),  # Zipf's law
}


def build_cases(build, scratch, seed, wanted):
    """Write each case to `scratch`, and yield its name and the sources that were spoilt."""
    sets = [stored for stored in find_sets(build) if stored.split in ("train", "val")]
    names = sorted({stored.name for stored in sets if stored.split == "val"})
    cases = {"sound": (None, [])} | {fault: (fault, sets) for fault in FAULTS}
    cases["one shuffled"] = "shuffled", [s for s in sets if s.name == names[seed % len(names)]]
    for split in ("train", "val"):
        cases[f"{split} shuffled"] = "shuffled", [s for s in sets if s.split == split]
    for name in filter(wanted, cases):
        fault, targets = cases[name]
        shutil.rmtree(scratch, ignore_errors=True)
        for stored in sets:
            copy = shutil.copytree(stored.path, scratch / stored.split / stored.name)
            if stored in targets:
                spoil(copy, fault, seed)
        yield name, {stored.name for stored in targets}


def script_cases(_, scratch, seed, wanted):
    for script, count, state in product(SCRIPTS, (100, 2000), ("sound", "shuffled")):
        if wanted(name := f"{script} {count} {state}"):
            shutil.rmtree(scratch, ignore_errors=True)
            labels = random_strings(count, seed, [SCRIPTS[script]], (2, 7))
            draw = drawn_in_strokes if script == "chinese" else drawn_in_any_script
            write(scratch / script, labels, draw(labels, seed))
            if state == "shuffled":
                spoil(scratch / script, state, seed)
            yield name, {script} if state == "shuffled" else set()


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", metavar="BUILD|scripts")
    parser.add_argument("--seeds", type=int, nargs="+", default=range(5))
    parser.add_argument("--cases", default=".*", help="a regular expression for whole names of cases")
    args, wrong = parser.parse_args(), 0
    cases = script_cases if args.data == "scripts" else build_cases
    with tempfile.TemporaryDirectory() as temporary:
        folder, page = Path(temporary, "data"), Path(temporary, "page.html")
        for seed in args.seeds:
            for case, spoilt in cases(args.data, folder, seed, re.compile(args.cases).fullmatch):
                start = time.process_time()
                result = stcurate.train_check(folder, seed=seed, report=page)
                cells = []
                for source in result.sources:
                    size = sum(split.samples for split in source.splits)
                    bad = {"PASS" if source.name in spoilt else "FAIL"}
                    if source.name in spoilt and cases is build_cases and size >= 100 and "%" not in case:
                        bad.add("INCONCLUSIVE")
                    wrong += source.verdict in bad
                    scores = "/".join(f"{split.match.score:.2f}" for split in source.splits)
                    cells.append(
                        f"{source.name} {source.verdict}{' WRONG' * (source.verdict in bad)} {scores}"
                    )
                print(
                    f"seed {seed}  {case:<24}{time.process_time() - start:3.0f} s ",
                    *cells,
                    sep=" | ",
                    flush=True,
                )
    print(f"{wrong} wrong verdicts")
    return bool(wrong)


if __name__ == "__main__":
    sys.exit(main())
