"""Word detection beside RapidOCR on the real samples.

python benchmarks/detection_figures.py scenes DATA PEER_PYTHON   H-mean and speed on the IC15 scenes

PEER_PYTHON is the interpreter of an environment with rapidocr 3.10.0 and onnxruntime.
"""

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pandas as pd

from stcurate.networks.weights import find_model

sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))
from detection.scoring import h_mean, halves, kept_boxes


def seconds(*command):
    start = time.perf_counter()
    subprocess.run(list(map(str, command)), check=True, stdout=subprocess.DEVNULL)
    return time.perf_counter() - start


def scenes(data, scratch, peer):
    folder = data / "ic15-scenes"
    photos, (tuning, held_out) = folder / "ch4_test_images", halves(folder)
    build = [sys.executable, "-m", "stcurate", "build", "--from", photos, "--out", scratch / "build"]
    models = [find_model(kind, None) for kind in ("det", "rec")]
    ours = seconds(*build), kept_boxes(pd.read_parquet(scratch / "build" / "manifest.parquet"))
    took = seconds(
        peer, Path(__file__).with_name("detection_peer.py"), photos, *models, scratch / "peer.json"
    )
    theirs = json.loads((scratch / "peer.json").read_text())

    count = len(tuning) + len(held_out)
    print(f"{count} photos   photos/s   H-mean (precision, recall): held-out half, tuning half")
    for name, (whole, boxes) in {"stcurate": ours, "RapidOCR": (took, theirs["boxes"])}.items():
        scores = (
            "{:.3f} ({:.3f}, {:.3f})".format(*h_mean(boxes, folder, half)) for half in (held_out, tuning)
        )
        print(f"{name:<12} {count / whole:8.1f}   {'   '.join(scores)}")
    print(f"Whole commands: {took / ours[0]:.2f}x. RapidOCR's loop alone: {count / theirs['seconds']:.1f}/s.")
    print(f"Again with another rule: {seconds(*build, '--set', 'detect.min_confidence=0.9'):.1f} s")


if __name__ == "__main__":
    case, data, *rest = sys.argv[1:]
    with tempfile.TemporaryDirectory() as scratch:
        {"scenes": scenes}[case](Path(data), Path(scratch), *rest)
