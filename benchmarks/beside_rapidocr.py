"""Detection and `predict` beside RapidOCR, as whole commands, with bfloat16 on and off.

python benchmarks/beside_rapidocr.py scenes DATA PEER_PYTHON        H-mean and speed on the IC15 scenes
python benchmarks/beside_rapidocr.py crops FOLDER PEER_PYTHON       `predict` on a folder of crops

PEER_PYTHON is the interpreter of an environment with rapidocr 3.10.0, openvino and onnxruntime. RapidOCR runs
as one process on all cores and as a process for each core, and its faster time counts.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import loky
import pandas as pd
from machine import cpu_name

import stcurate
from stcurate.networks.weights import find_model

sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))
from detection.scoring import h_mean, halves, kept_boxes

STCURATE = sys.executable, "-m", "stcurate"


def seconds(*commands):
    """Run commands at the same time."""
    start = time.perf_counter()
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE, "text": True}
    for process in [subprocess.Popen(list(map(str, command)), **quiet) for command in commands]:
        errors = process.communicate()[1]
        if process.returncode:
            sys.exit(errors)
    return time.perf_counter() - start


def peer_runs(options, folder, recogniser, precision, scratch):
    """Yield the name, the seconds and the results of each way to run RapidOCR."""
    script = options.peer, Path(__file__).with_name("peer_rapidocr.py"), options.job, folder
    for engine in options.engines.split(","):
        settings = find_model("det", None), recogniser, engine, precision
        for parts in sorted({1, loky.cpu_count()}):
            files = [scratch / f"peer-{part}.json" for part in range(parts)]
            took = seconds(*([*script, *settings, f"{n}/{parts}", file] for n, file in enumerate(files)))
            results = {name: value for file in files for name, value in json.loads(file.read_bytes()).items()}
            yield f"RapidOCR, {engine}, {parts} at once", took, results


def report(ours, theirs, describe):
    for name, took, results in (ours, *theirs):
        print(f"  {name:<34}{took:6.1f} s {len(results) / took:7.1f}/s   {describe(results)}")
    print(f"  Ratio: {min(took for _, took, _ in theirs) / ours[1]:.2f}x", flush=True)


def scenes(options, precision, scratch):
    folder = options.data / "ic15-scenes"
    photos, (tuning, held_out) = folder / "ch4_test_images", halves(folder)
    setting = f"detect.precision={precision}"
    took = seconds([*STCURATE, "build", "--from", photos, "--out", scratch / "build", "--set", setting])
    boxes = kept_boxes(pd.read_parquet(scratch / "build" / "manifest.parquet"))

    def describe(boxes):
        parts = {"all": tuning + held_out, "held out": held_out}
        scores = {name: h_mean(boxes, folder, part) for name, part in parts.items()}
        return "   ".join("{}: H {:.3f} P {:.3f} R {:.3f}".format(name, *s) for name, s in scores.items())

    ours = "stcurate", took, {name: boxes.get(name, []) for name in tuning + held_out}
    report(ours, list(peer_runs(options, photos, find_model("rec", None), precision, scratch)), describe)


def crops(options, precision, scratch):
    """`predict` runs as it does by default. The precision is RapidOCR's."""
    took = seconds([*STCURATE, "predict", options.model, options.data, "--out", scratch / "ours.jsonl"])
    rows = map(json.loads, (scratch / "ours.jsonl").read_bytes().splitlines())
    texts = {Path(row["id"]).name: row["prediction"] for row in rows}
    recogniser = find_model("rec", None)
    if options.model != "pretrained":
        stcurate.export(options.model, layout="onnx", out=scratch / "export")
        recogniser = scratch / "export" / "model.onnx"

    def describe(results):
        return f"{sum(text == texts[name] for name, text in results.items()) / len(texts):.1%} as stcurate"

    theirs = list(peer_runs(options, options.data, recogniser, precision, scratch))
    report(("stcurate", took, texts), theirs, describe)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("job", choices=["scenes", "crops"])
    parser.add_argument("data", type=Path)
    parser.add_argument("peer")
    parser.add_argument("--engines", default="openvino,onnxruntime")
    parser.add_argument("--precisions", default="auto,float32", help="auto is bfloat16 where the CPU has it")
    parser.add_argument("--model", default="pretrained", help="or a fine-tuned run, for crops")
    options = parser.parse_args()
    print(f"{cpu_name()}, {loky.cpu_count()} cores")
    for precision in options.precisions.split(","):
        print(f"Precision {precision}")
        with tempfile.TemporaryDirectory() as scratch:
            {"scenes": scenes, "crops": crops}[options.job](options, precision, Path(scratch))
