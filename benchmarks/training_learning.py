"""Do the models learn, at the papers' full size?

python benchmarks/training_learning.py unseen        CRNN, scored on words that it was never shown
python benchmarks/training_learning.py MODEL STEPS   any model, scored on the 16 drawn words that it trains on
"""

import sys
import tempfile
import time
from pathlib import Path

import stcurate
from stcurate import progress

sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))
from training.lmdbs import random_strings, read, texts, write


def main(case, steps=1500, *overrides):
    settings = [f"steps={steps}", "augment=none", "protocol=exact"]
    with tempfile.TemporaryDirectory() as scratch, progress.shown():
        data = Path(scratch, "data")
        if case == "unseen":
            words = [word for word in texts(1200) if word.isalpha()][:1000]
            strings = [text for text in random_strings(12_300) if text not in words]
            write(data / "train" / "strings", strings[300:])
            write(data / "val" / "strings", strings[:300])
            write(data / "test" / "words", words)
            settings += ["batch=16", "rate=1e-3", "protocol=baek"]
        else:
            write(data / "val" / "words", *read(write(data / "train" / "words", texts(16))))
            settings += [f"model={case}", "batch=8"]
        start = time.process_time()
        run = stcurate.train(data, overrides=[*settings, *overrides], out=Path(scratch, "run"))
        seconds = time.process_time() - start
        score = stcurate.eval(run.out, data).total
    print(f"{case}: {run.parameters:,} parameters, {steps} steps in {seconds:.0f} core-seconds")
    print(f"{score.correct} of {score.samples} words right: {score.accuracy:.1f}%")


if __name__ == "__main__":
    main(*sys.argv[1:] or ["unseen"])
