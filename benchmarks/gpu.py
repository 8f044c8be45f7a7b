"""Run every path that a GPU takes, and compare each result with the CPU's. This is `make gpu`.

python benchmarks/gpu.py [PART...]

The data is drawn, so nothing is downloaded but the pretrained weights. Each part runs in its own process,
so that a failure, a crash or a hang does not stop the others. With no GPU the same parts are rehearsed on the
CPU, at a smaller size. Exits 1 if a part fails.
"""

import argparse
import json
import os
import socket
import subprocess
import sys
import tempfile
import time
from collections import Counter
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from random import Random
from unittest import mock

import numpy as np
import psutil
import torch
from safetensors.torch import load_file
from training_speed import compare_loaders, compare_training, device_name

import stcurate
from stcurate import images
from stcurate.drawn.lettering import draw_scene, draw_word, random_text
from stcurate.networks import hardware, pretrained
from stcurate.networks.gpu_network import GpuDetector
from stcurate.networks.input_shape import Shape
from stcurate.networks.weights import find_model
from stcurate.store import lmdbs
from stcurate.training import augment, config
from stcurate.training.batches import BatchSource
from stcurate.training.learner import Learner
from stcurate.training.selection import TrainingData

TOTAL_SECONDS, PART_SECONDS = 450, 150
SKIPPED = 77  # a part's exit status
# How far the device may be from the CPU.
FULL_LOSS_GAP, HALF_LOSS_GAP = 0.01, 0.1  # relative
MIN_GRADIENT_COSINE = 0.98
MAX_PIXEL_GAP = 2  # the mean, of 255
MIN_AGREEMENT = 0.85  # of words found or read

ON = hardware.choose()
DEVICE = ON.device.type
REHEARSAL = DEVICE == "cpu"
SMALL = {"scale": 1 / 16 if REHEARSAL else 1 / 4, "batch": 8, "moco_queue": 64, "pretrain_steps": 1}


def draw_data(root):
    rng = Random(0)
    for name, count in {"train/words": 1024, "val/words": 16, "unlabeled/words": 64}.items():
        labels = [random_text(rng) for _ in range(count)]
        crops = [images.encode_jpeg(np.asarray(draw_word(label, rng)), 90) for label in labels]
        lmdbs.write(root / "data" / name, crops, None if name.startswith("unlabeled") else labels)
    (root / "photos").mkdir()
    for number in range(3 if REHEARSAL else 12):
        photo, _ = draw_scene([random_text(rng) for _ in range(6)], rng)
        photo.save(root / "photos" / f"{number}.jpg", quality=92)


def require(holds, finding):
    print(finding, flush=True)
    if not holds:
        sys.exit("That is too far from the CPU's result.")


def train(root, device, precision, settings, out=None, **options):
    out = out or tempfile.mkdtemp(dir=root)
    return stcurate.train(
        root / "data", overrides=settings, out=out, device=device, precision=precision, **options
    ).out


def logged_losses(run, rows=None):
    """Return the training and validation losses of every stage."""
    logs = (file.read_text().splitlines()[:rows] for file in sorted(run.rglob("metrics.jsonl")))
    logged = [json.loads(line) for log in logs for line in log]
    return np.array([row[key] for row in logged for key in ("loss", "val_loss") if row[key] is not None])


def compare_losses(title, run, reference, limit, rows=None):
    gap = abs(logged_losses(run, rows) / logged_losses(reference, rows) - 1).max()
    require(gap <= limit, f"{title}: losses within {gap:.2%}")


def gradients(run):
    """Return the gradient of each stage's first step, which SGD keeps as its momentum."""
    states = (load_file(file) for file in sorted(run.rglob("last.safetensors")))
    return [torch.cat([t.flatten() for name, t in sorted(s.items()) if "momentum" in name]) for s in states]


def half_precisions():
    if DEVICE == "cuda" and ON.dtype == torch.bfloat16:
        return ["bfloat16", "float16"]
    return [] if ON.dtype == torch.float32 else ["auto"]


def training(root, **changes):
    settings = SMALL | {"steps": 1, "optimiser": "sgd", "schedule": "constant", "rate": 1e-4} | changes
    torch.backends.cudnn.allow_tf32 = False
    with mock.patch("torch.nn.functional.dropout", lambda values, *_: values):  # it differs between devices
        reference, run = (train(root, device, "float32", settings, workers=0) for device in ("cpu", DEVICE))
        compare_losses("float32", run, reference, FULL_LOSS_GAP)
        pairs = zip(gradients(run), gradients(reference), strict=True)
        cosine = min(torch.cosine_similarity(a.double(), b.double(), 0).item() for a, b in pairs)
        require(cosine >= MIN_GRADIENT_COSINE, f"float32: gradients at a cosine of {cosine:.4f}")
        for precision in half_precisions():
            run = train(root, DEVICE, precision, settings | {"optimiser": "adam", "rate": 1e-6}, workers=0)
            first, expected = logged_losses(run)[0], logged_losses(reference)[0]
            require(
                abs(first / expected - 1) <= HALF_LOSS_GAP,
                f"{precision}: loss {first:.3f} beside {expected:.3f}",
            )


def augmentation(root):
    shape, sets = Shape(32, 100, False, True), TrainingData(root / "data", config.load(None)).train
    kinds = {steps: augment.Augmented(shape, steps) for steps in ("Blur5-Crop90-Rot15", "Rand8")}
    for name, views in (kinds | {"RotNet": augment.Turns(shape), "MoCo": augment.Contrasting(shape)}).items():
        setups = replace(ON, workers=2), hardware.choose("cpu")
        made, expected = (next(BatchSource(sets, views, on, (0,), 256).batches(range(1))) for on in setups)
        gap = (made.images.cpu().float() - expected.images).abs().mean()
        require(gap <= MAX_PIXEL_GAP, f"{name}: pixels within {gap:.3f} on average")


def resume(root):
    settings, out, step = SMALL | {"steps": 4, "rate": 1e-4}, tempfile.mkdtemp(dir=root), Learner.step
    torch.backends.cudnn.allow_tf32 = False

    def interrupted(learner, batches, number, rate):
        if number == 2:
            raise KeyboardInterrupt
        return step(learner, batches, number, rate)

    with mock.patch.object(Learner, "step", interrupted), suppress(KeyboardInterrupt):
        train(root, DEVICE, "float32", settings, out, workers=2)
    resumed = train(root, DEVICE, "float32", settings, out, workers=2)
    compare_losses("resumed at step 2 of 4", resumed, train(root, "cpu", "float32", settings), FULL_LOSS_GAP)


def two_processes(root):
    if not REHEARSAL and hardware.gpu_counts()["cuda"] < 2:
        print("It needs two CUDA GPUs.")
        sys.exit(SKIPPED)
    settings = SMALL | {"steps": 2, "optimiser": "sgd"}
    with socket.create_server(("127.0.0.1", 0)) as free:
        launch = ["--nproc-per-node=2", "--master-addr=127.0.0.1", f"--master-port={free.getsockname()[1]}"]
    loopback = next(name for _, name in socket.if_nameindex() if name.startswith("lo"))
    environment = os.environ | dict.fromkeys(["GLOO_SOCKET_IFNAME", "NCCL_SOCKET_IFNAME"], loopback)
    options = [f"--set={key}={value}" for key, value in settings.items()]
    options += ["--precision=float32", "--workers=0", f"--out={root / 'two'}"]
    command = [
        sys.executable,
        "-m",
        "torch.distributed.run",
        *launch,
        "-m",
        "stcurate",
        "train",
        root / "data",
    ]
    done = subprocess.run([*command, *options], env=environment, capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stderr)
    compare_losses("torchrun", root / "two", train(root, "cpu", "float32", settings), FULL_LOSS_GAP)


def train_check(root):
    verdict, expected = (
        stcurate.train_check(root / "data", device=device, report=root / f"{device}.html").verdict
        for device in (DEVICE, "cpu")
    )
    require(verdict == expected, f"verdict: {verdict}; on the CPU: {expected}")


def words_read(model, device, lmdb):
    with lmdbs.Reader(lmdb) as reader:
        indices = range(1, len(reader) + 1)
    return Counter(reading.text for reading in stcurate.load(model, device=device).read_lmdb(lmdb, indices))


def compare_words(title, words, expected):
    shared, most = (words & expected).total(), max(words.total(), expected.total(), 1)
    require(shared / most >= MIN_AGREEMENT, f"{title}: {shared} of {most} words agree")


def fine_tuning(root):
    options = {"settings": {"steps": 2, "batch": 8}, "preset": "finetune"}
    run, reference = train(root, DEVICE, "auto", **options), train(root, "cpu", "float32", **options)
    # The losses of so good a model are near zero, so their ratio would say little.
    gap = abs(logged_losses(run) - logged_losses(reference)).max()
    require(gap <= HALF_LOSS_GAP, f"losses within {gap:.4f}")
    val = root / "data/val/words"
    # After so few steps, a run's best checkpoint may still be the untuned model.
    tuned = run / "last.safetensors", reference / "last.safetensors"
    for title, (model, twin) in {"tuned": tuned, "pretrained": ("pretrained", "pretrained")}.items():
        compare_words(title, words_read(model, DEVICE, val), words_read(twin, "cpu", val))


def detection(root):
    def words_found(device):
        out = tempfile.mkdtemp(dir=root)
        build = stcurate.build(
            inputs=[root / "photos"], out=out, overrides={"detect.device": device}, workers=2
        )
        return words_read("pretrained", "cpu", next(build.folder.glob("lmdb/unlabeled/*")))

    compare_words("found in photos", words_found(DEVICE), words_found("cpu"))


@contextmanager
def memory_limited(spare_bytes):
    """Let this process take only so much more of the device's memory."""
    if REHEARSAL:
        process = psutil.Process()
        before = process.rlimit(psutil.RLIMIT_AS)
        process.rlimit(psutil.RLIMIT_AS, (process.memory_info().vms + spare_bytes, before[1]))
        yield
        process.rlimit(psutil.RLIMIT_AS, before)
        return
    torch.cuda.empty_cache()
    total = torch.cuda.get_device_properties(ON.device).total_memory
    torch.cuda.set_per_process_memory_fraction((torch.cuda.memory_reserved() + spare_bytes) / total)
    yield
    torch.cuda.set_per_process_memory_fraction(1.0)


def out_of_memory(root):
    if DEVICE != "cuda" and not psutil.LINUX:
        print("Memory is limited only on CUDA and on Linux's CPUs.")
        sys.exit(SKIPPED)
    settings = {"steps": 1, "augment": "none"}
    train(root, DEVICE, "float32", SMALL | settings, workers=0)  # loads the libraries and starts the threads
    with memory_limited(600 << 20):
        try:
            train(root, DEVICE, "float32", settings | {"batch": 4096}, workers=0)
        except stcurate.StcurateError as error:
            require("out of memory" in str(error), f"training says: {error}")
        else:
            sys.exit("A batch of 4,096 was trained in 600 MB.")

    path = find_model("det", None)
    detector = pretrained.LineDetector(path, "cpu", "float32")
    photo = images.decode((root / "photos/0.jpg").read_bytes()).pixels
    photos = [Shape(640, 640, False, False).resized(photo)] * 16
    expected = detector.text_maps(photos[:1])[0]
    network = GpuDetector(path, DEVICE, "float32", pretrained.DETECTOR_MEAN, pretrained.DETECTOR_DEVIATION)
    with memory_limited(400 << 20):
        maps = network.outputs(photos, lambda image: detector.text_maps([image])[0])
    gap = abs(np.array(maps, float) - expected).mean()
    shrunk = network.batch_pixels < GpuDetector.batch_pixels
    require(shrunk and gap <= MAX_PIXEL_GAP, f"detection: batches shrunk: {shrunk}; maps within {gap:.3f}")


def throughput(root, model):
    batch, steps = (4, 1) if REHEARSAL else (128, 15)
    compare_training(root / "data", model, batch, replace(ON, workers=max(ON.workers, 1)), steps, rounds=2)
    compare_loaders(root / "data", model, 128)


PARTS = {
    "augmentation": augmentation,
    **{model: partial(training, model=model) for model in ("crnn", "trba", "loginov", "vitstr")},
    **{method: partial(training, method=method) for method in ("pseudo-label", "mean-teacher")},
    **{task: partial(training, pretrain=task) for task in ("rotnet", "moco")},
    "resume": resume,
    "two-processes": two_processes,
    "fine-tuning": fine_tuning,
    "detection": detection,
    "out-of-memory": out_of_memory,
    "crnn-speed": partial(throughput, model="crnn"),
    "trba-speed": partial(throughput, model="trba"),
    "train-check": train_check,
}


def run_part(name, root, seconds):
    """Run a part in a new process. Return its outcome, and the last lines that it printed."""
    if seconds <= 0:
        return "FAILED", ["No time was left for it."]
    log = root / f"{name}.log"
    with log.open("wb") as output:
        command = [sys.executable, __file__, name, "--inside", root]
        process = psutil.Popen(command, stdout=output, stderr=subprocess.STDOUT)
        try:
            status, ending = process.wait(seconds), []
        except psutil.TimeoutExpired:
            for started in (*process.children(recursive=True), process):
                with suppress(psutil.NoSuchProcess):
                    started.kill()
            status, ending = 1, [f"It was stopped after {seconds:.0f} s."]
    lines = log.read_text(errors="replace").splitlines()[-25:] + ending
    return {0: "ok", SKIPPED: "skipped"}.get(status, "FAILED"), lines


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("parts", nargs="*", metavar="PART", help=", ".join(PARTS))
    parser.add_argument("--inside", type=Path, help=argparse.SUPPRESS)  # run one part here, on this data
    parser.add_argument("--patience", type=float, default=1, help="multiplies the time limits")
    args = parser.parse_args()
    if unknown := set(args.parts) - set(PARTS):
        parser.error(f"no part named {min(unknown)}")
    if args.inside:
        return PARTS[args.parts[0]](args.inside)

    notice = "No GPU was found. This is a rehearsal on the CPU, and says nothing about a GPU."
    print(f"torch {torch.__version__} on {device_name(ON.device)} ({ON})")
    if REHEARSAL:
        print(notice)
    start, outcomes = time.monotonic(), Counter()
    with tempfile.TemporaryDirectory() as folder:
        draw_data(Path(folder))
        for name in args.parts or PARTS:
            begun = time.monotonic()
            seconds = min(PART_SECONDS * args.patience, TOTAL_SECONDS * args.patience - (begun - start))
            outcome, lines = run_part(name, Path(folder), seconds)
            outcomes[outcome] += 1
            print(f"{name}: {outcome}, {time.monotonic() - begun:.0f} s", *lines, sep="\n    ", flush=True)
    summary = ", ".join(f"{count} {outcome}" for outcome, count in outcomes.items())
    print(f"{summary}, in {time.monotonic() - start:.0f} s.")
    if REHEARSAL:
        print(notice)
    return int("FAILED" in outcomes)


if __name__ == "__main__":
    sys.exit(main())
