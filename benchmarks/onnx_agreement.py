"""How often a run's ONNX export reads the same text as torch does.

python benchmarks/onnx_agreement.py FOLDER RUN...     FOLDER holds crops
"""

import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import torch
from PIL import Image

import stcurate
from stcurate import images
from stcurate.inference.standalone import ExportedModel
from stcurate.networks.strips import to_strip
from stcurate.training import checkpoints


def timed_texts(read):
    start = time.process_time()
    return [text for text, _ in read()], time.process_time() - start


def read_in_torch(run, files):
    """As the trainer reads validation data."""
    model, _ = checkpoints.load_model(Path(run))
    for file in files:
        crop = images.decode(file.read_bytes(), grey=model.shape.grey).pixels
        resized = model.shape.resized(crop) if model.shape.width else to_strip(crop)[0]
        with torch.inference_mode():
            tokens = model(torch.tensor(np.atleast_3d(resized)[None])).argmax(2)
        yield model.alphabet.decode(tokens[0].tolist()), None


def compare(files, run, export):
    stcurate.export(run, layout="onnx", out=export)
    by_torch, took = timed_texts(lambda: read_in_torch(run, files))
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
