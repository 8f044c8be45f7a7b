"""Time every command, as a process and as a function in a warm interpreter. See docs/performance.md."""

import argparse
import json
import os
import shutil
import subprocess
import sys
import threading
import time
import zipfile
from contextlib import suppress
from functools import cached_property, partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import psutil
import workloads

import stcurate
from stcurate import catalogue
from stcurate.exporting.layouts.label_studio import ID_KEY, TEXT_FIELD
from stcurate.formats.predictions import Prediction, write_predictions

GROWTH = 10  # from the small input to the large one
SUSPECT_GROWTH = 13  # allows for noise
MODEL_SHARE = 20  # commands that run a network get one sample in this many
PRESET = "crnn-real"
STEPS = {"steps": 2, "batch": 8}
LONG_LINES = {"max_length": 130, "image_size": [32, 640]}  # the paper's CRNN takes only words


class Inputs:
    """What the commands read, for one kind and size. Each is made when it is first needed."""

    def __init__(self, data, work, kind, count):
        self.own = workloads.make_list(data, work, kind, count)
        self.count = count
        self.crnn_settings = STEPS | LONG_LINES if kind == "lines" else STEPS
        self.folder = self.own.parent / "made"
        shutil.rmtree(self.folder, ignore_errors=True)
        self.folder.mkdir()
        self.new = self.folder / "new"  # where commands write; emptied before each

    @cached_property
    def build(self):
        return stcurate.build(inputs=self.own, out=self.folder / "build").path

    @cached_property
    def samples(self):
        return stcurate.open_build(self.build).manifest().query("reason.isna()")

    @cached_property
    def edits(self):
        """Relabels one sample in ten."""
        lines = "".join(f"{row.id}\trelabel\t{row.label}s\n" for row in self.samples[::10].itertuples())
        (self.folder / "edits.tsv").write_text("id\taction\tlabel\n" + lines)
        return self.folder / "edits.tsv"

    @cached_property
    def edited_build(self):
        return stcurate.build(inputs=self.own, out=self.folder / "edited", edits=self.edits).path

    @cached_property
    def predictions(self):
        """Two files of predictions, which misread every third and every fourth sample."""
        for step in (3, 4):
            rows = (
                Prediction(id=row.id, prediction=row.label[::-1] if row.Index % step == 0 else row.label)
                for row in self.samples.itertuples()
            )
            write_predictions(self.folder / f"{step}.jsonl", rows)
        return self.folder / "3.jsonl", self.folder / "4.jsonl"

    @cached_property
    def project(self):
        """A Label Studio project in which every sample was corrected."""
        tasks = [{ID_KEY: name, TEXT_FIELD: "other", "annotation_id": 1} for name in self.samples["id"]]
        (self.folder / "project.json").write_text(json.dumps(tasks))
        return self.folder / "project.json"

    @cached_property
    def mirror(self):
        """The address of a local server with these crops, packed as CUTE80's download is."""
        file = self.folder / "cute80" / catalogue.source("cute80").downloads[0].file
        file.parent.mkdir()
        with zipfile.ZipFile(file, "w") as archive:
            for number in range(self.count):
                archive.write(
                    self.own / f"images/{number}.jpg", f"{file.stem}/cute80_test/IMG/{number + 1}.jpg"
                )
                archive.writestr(f"{file.stem}/cute80_test/label/{number + 1}.txt", "word")
        server = ThreadingHTTPServer(("127.0.0.1", 0), partial(QuietHandler, directory=self.folder))
        threading.Thread(target=server.serve_forever, daemon=True).start()
        return f"http://127.0.0.1:{server.server_port}"

    @cached_property
    def run(self):
        return stcurate.train(
            self.build, preset=PRESET, overrides=self.crnn_settings, out=self.folder / "run"
        ).out


class QuietHandler(SimpleHTTPRequestHandler):
    def log_message(self, *_):
        pass


def call(command, *arguments, **options):
    """Return a command's words, and the same call in Python."""
    words = [command]
    for argument in arguments:
        words += argument if isinstance(argument, list) else [argument]
    for name, value in options.items():
        option = {"inputs": "--from", "overrides": "--set"}.get(name, "--" + name.replace("_", "-"))
        if isinstance(value, dict):
            words += [word for key in value for word in (option, f"{key}={value[key]}")]
        else:
            words += [option] if value is True else [option, value]
    return words, partial(getattr(stcurate, command.replace("-", "_")), *arguments, **options)


def export(layout):
    return lambda x: call("export", x.build, layout=layout, out=x.new)


FIXED_JOBS = {
    "--help": lambda x: (["--help"], None),
    "sources": lambda x: call("sources", raw=x.new),
    "recipes": lambda x: call("recipes"),
    "demo": lambda x: call("demo", out=x.new),
}
DATA_JOBS = {
    "fetch": lambda x: call("fetch", ["cute80"], raw=x.new, mirror=x.mirror),
    "build": lambda x: call("build", inputs=x.own, out=x.new),
    "build, nothing changed": lambda x: call("build", inputs=x.own, out=x.build),
    "build --dry-run": lambda x: call("build", inputs=x.own, dry_run=True),
    "build --edits": lambda x: call("build", inputs=x.own, out=x.new, edits=x.edits),
    "build --from BUILD --where": lambda x: call("build", inputs=x.build, out=x.new, where="width > 60"),
    "stats": lambda x: call("stats", x.build),
    "check": lambda x: call("check", x.build),
    "check of LMDBs": lambda x: call("check", x.build / "lmdb"),
    "lock": lambda x: call("lock", x.build, out=x.new / "lock.json"),
    "diff": lambda x: call("diff", x.build, x.edited_build),
    "view --sheet": lambda x: call("view", x.build, predictions=x.predictions[0], sheet=x.new / "sheet.png"),
    "export --layout paddleocr": export("paddleocr"),
    "export --layout parquet": export("parquet"),
    "export --layout spreadsheet": export("spreadsheet"),
    "export --layout label-studio": export("label-studio"),
    "import-edits": lambda x: call("import-edits", x.project, edits=x.new / "edits.tsv"),
    "eval of predictions": lambda x: call("eval", x.predictions[0], x.build),
    "compare": lambda x: call("compare", *x.predictions, x.build),
}
MODEL_JOBS = {
    "predict": lambda x: call("predict", "pretrained", [x.own / "images"], out=x.new / "read.jsonl"),
    "eval": lambda x: call("eval", "pretrained", x.build, split="train"),
    "check --labels": lambda x: call("check", x.build, labels=True),
    "train-check": lambda x: call("train-check", x.build, report=x.new / "page.html"),
    "train": lambda x: call("train", x.build, preset=PRESET, overrides=x.crnn_settings, out=x.new),
    "train --preset finetune": lambda x: call(
        "train", x.build, preset="finetune", overrides=STEPS, out=x.new
    ),
    "export --layout onnx": lambda x: call("export", x.run, layout="onnx", out=x.new),
}


def cpu_seconds():
    """Count this process and its descendants, ended or not."""
    total = sum(os.times()[:4])
    for child in psutil.Process().children(recursive=True):
        with suppress(psutil.Error):
            total += sum(child.cpu_times()[:4])
    return total


def run_process(words):
    done = subprocess.run(
        [sys.executable, "-m", "stcurate", *map(str, words)], capture_output=True, text=True
    )
    if done.returncode not in (0, 1):  # 1: a check found something, which is a result too
        raise stcurate.StcurateError(done.stderr)


def fastest(job, inputs, options):
    clock, seconds = cpu_seconds if options.cpu else time.perf_counter, []
    for _ in range(options.repeats):
        shutil.rmtree(inputs.new, ignore_errors=True)
        inputs.new.mkdir()
        start = clock()
        job()
        seconds.append(clock() - start)
    return min(seconds)


def print_row(name, kind, job, sizes, options):
    """Print the times of one command on each input, and how the function's time grew."""
    processes, functions = [], []
    for inputs in sizes:
        words, function = job(inputs)
        processes.append(fastest(partial(run_process, words), inputs, options))
        if function:
            if not functions and options.repeats == 1:  # the first call loads its libraries
                fastest(function, inputs, options)
            functions.append(fastest(function, inputs, options))
    growth = functions[-1] / max(functions[0], 0.01) if len(functions) > 1 else None
    verdict = "" if growth is None else f"{growth:.1f}×{', too much' if growth > SUSPECT_GROWTH else ''}"
    times = (", ".join(f"{seconds:.2f}" for seconds in column) for column in (processes, functions))
    print(f"| `{name}` | {kind} | {' | '.join(times)} | {verdict} |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the real samples")
    parser.add_argument("work", type=Path, help="where inputs are made and kept")
    parser.add_argument("--size", type=int, default=1000, help="samples in the smaller input")
    parser.add_argument("--kinds", nargs="+", default=["words", "lines"], choices=["words", "lines"])
    parser.add_argument(
        "--only", nargs="+", metavar="NAME", help="rows of the table, or: fixed, data, models"
    )
    parser.add_argument("--repeats", type=int, default=2, help="the fastest counts")
    parser.add_argument("--cpu", action="store_true", help="give CPU seconds, as on a busy machine")
    options = parser.parse_args()
    make = partial(Inputs, options.data.resolve(), options.work.resolve())
    groups = [
        ("fixed", FIXED_JOBS, options.kinds[:1], [options.size]),
        ("data", DATA_JOBS, options.kinds, [options.size, options.size * GROWTH]),
        (
            "models",
            MODEL_JOBS,
            options.kinds,
            [options.size // MODEL_SHARE, options.size // MODEL_SHARE * GROWTH],
        ),
    ]
    print("| Command | Input | Process, s | Function, s | Growth |\n| --- | --- | --: | --: | --: |")
    failed = False
    for group, jobs, kinds, counts in groups:
        names = [name for name in jobs if not options.only or {name, group} & set(options.only)]
        for kind in kinds if names else ():
            sizes = [make(kind, count) for count in counts]
            for name in names:
                try:
                    print_row(name, "" if group == "fixed" else kind, jobs[name], sizes, options)
                except stcurate.StcurateError as error:
                    failed = True
                    print(f"| `{name}` | {kind} | failed: {str(error).strip()[-300:]} | | |", flush=True)
    sys.exit(failed)


if __name__ == "__main__":
    main()
