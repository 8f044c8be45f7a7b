"""Are train-check's verdicts right, seed after seed?

python benchmarks/training_verdicts.py BUILD [SEEDS]     a sound build, and copies of it with each fault
python benchmarks/training_verdicts.py scripts [SEEDS]   drawn sources in scripts that the warm-up lacks

A verdict is wrong where a sound source fails or a spoilt one passes, or where a spoilt source of 100
samples or more in Latin script does not fail. Exits 1 on any wrong verdict.
"""

import shutil
import sys
import tempfile
import time
from pathlib import Path

import stcurate
from stcurate.store.datasets import find_sets

sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))
from training.lmdbs import FAULTS, drawn_in_any_script, drawn_in_strokes, random_strings, spoil, write

SCRIPTS = {
    "cyrillic": "абвгдежзийклмнопрстуфхцчшщъыьэюя",
    "hebrew": "אבגדהוזחטיכלמנסעפצקרשת",
    "chinese": "".join(chr(0x4E00 + rank) * (3000 // rank) for rank in range(1, 3001)),  # Zipf's law
}


def build_cases(build, scratch, seed):
    """Each case's name, its data, and the sources that were spoilt."""
    sets = [stored for stored in find_sets(build) if stored.split in ("train", "val")]
    names = sorted({stored.name for stored in sets if stored.split == "val"})
    one = names[seed % len(names)]
    cases = [("sound", None, [])] + [(fault, fault, sets) for fault in FAULTS]
    cases += [(f"{one} shuffled", "shuffled", [s for s in sets if s.name == one])]
    for split in ("train", "val"):
        cases += [(f"{split} shuffled", "shuffled", [s for s in sets if s.split == split])]
    for name, fault, targets in cases:
        shutil.rmtree(scratch, ignore_errors=True)
        for stored in sets:
            copy = shutil.copytree(stored.path, scratch / stored.split / stored.name)
            if stored in targets:
                spoil(copy, fault, seed)
        yield name, scratch, {stored.name for stored in targets}


def script_cases(scratch, seed):
    for script, alphabet in SCRIPTS.items():
        for count in (100, 2000):
            for fault in (None, "shuffled"):
                shutil.rmtree(scratch, ignore_errors=True)
                labels = random_strings(count, seed, [alphabet], (2, 7))
                draw = drawn_in_strokes if script == "chinese" else drawn_in_any_script
                write(scratch / script, labels, draw(labels, seed))
                if fault:
                    spoil(scratch / script, fault, seed)
                yield f"{count} {fault or 'sound'}", scratch, {script} if fault else set()


def main(data, seeds="5"):
    wrong = 0
    with tempfile.TemporaryDirectory() as temporary:
        scratch, page = Path(temporary, "data"), Path(temporary, "page.html")
        for seed in range(int(seeds)):
            cases = script_cases(scratch, seed) if data == "scripts" else build_cases(data, scratch, seed)
            for case, folder, spoilt in cases:
                start = time.process_time()
                result = stcurate.train_check(folder, seed=seed, report=page)
                cells = []
                for source in result.sources:
                    large = data != "scripts" and sum(split.samples for split in source.splits) >= 100
                    bad = {"PASS", "INCONCLUSIVE" if large else "PASS"} if source.name in spoilt else {"FAIL"}
                    wrong += source.verdict in bad
                    scores = "/".join(f"{split.match.score:.2f}" for split in source.splits)
                    cells.append(
                        f"{source.name} {source.verdict}{' WRONG' * (source.verdict in bad)} {scores}"
                    )
                print(
                    f"seed {seed}  {case:<16}{time.process_time() - start:3.0f} s ",
                    *cells,
                    sep=" | ",
                    flush=True,
                )
    print(f"{wrong} wrong verdicts")
    return bool(wrong)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
