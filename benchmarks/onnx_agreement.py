"""How often a run's ONNX export reads the same text as torch does.

python benchmarks/onnx_agreement.py FOLDER RUN...     FOLDER holds crops
"""

import sys
import tempfile
import time
from pathlib import Path

from PIL import Image

import stcurate
from stcurate.inference.standalone import ExportedModel


def timed_texts(read):
    start = time.process_time()
    return [text for text, _ in read()], time.process_time() - start


def compare(files, run, export):
    stcurate.export(run, layout="onnx", out=export)
    by_torch, took = timed_texts(lambda: stcurate.load(run, device="cpu").read(files))
    print(f"{run}: {len(files)} crops, {len(set(by_torch))} distinct texts, {took:.1f} CPU seconds in torch")
    readers = {
        "read.py": lambda: map(ExportedModel(export).read, map(Image.open, files)),
        "predict": lambda: stcurate.load(export).read(files),
    }
    for name, read in readers.items():
        texts, took = timed_texts(read)
        same = sum(ours == theirs for ours, theirs in zip(by_torch, texts, strict=True))
        print(f"  {name}: {same} the same ({same / len(files):.2%}), {took:.1f} CPU seconds", flush=True)


if __name__ == "__main__":
    folder, *runs = sys.argv[1:]
    for run in runs:
        with tempfile.TemporaryDirectory() as export:
            compare(sorted(Path(folder).iterdir()), run, export)
