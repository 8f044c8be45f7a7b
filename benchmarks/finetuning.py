"""What `train --preset finetune --minutes 2` gains on families that it has not seen, in float32.

python benchmarks/finetuning.py DATA manuscript|meters|plates [SEED]

DATA holds the real samples. The plates are drawn.
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import stcurate

sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))
from training.own_samples import read_samples, split_families, write_folder, write_lmdb

UNSEEN_SHARE = {"manuscript": 0.2, "meters": 0.33, "plates": 0.2}  # of the pages, photos and plates


def main(data, kind, seed, scratch):
    seen, unseen = split_families(read_samples(data, kind), UNSEEN_SHARE[kind], seed)
    test = write_lmdb(scratch / "test", unseen)
    folder = write_folder(scratch / kind, seen, groups=kind == "manuscript")
    build = stcurate.build(inputs=folder, out=scratch / "build")
    options = ["--preset", "finetune", "--minutes", "2", "--precision", "float32", "--out", scratch / "run"]
    start = time.perf_counter()
    subprocess.run([sys.executable, "-m", "stcurate", "train", build.folder, *options], check=True)
    print(f"The command took {time.perf_counter() - start:.0f} s. On {len(unseen)} unseen crops:")
    for name, model in {"untuned": "pretrained", "tuned": scratch / "run"}.items():
        total = stcurate.eval(model, test, protocol="exact", predictions=scratch / f"{name}.jsonl").total
        print(f"  {name}: accuracy {total.accuracy:.1f}%, character errors {total.character_error_rate:.1f}%")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(sys.argv[1]), sys.argv[2], int(sys.argv[3]) if sys.argv[3:] else 0, Path(scratch))
