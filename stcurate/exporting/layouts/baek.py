"""Baek's two trainers: deep-text-recognition-benchmark and STR-Fewer-Labels."""

import shlex
from pathlib import PurePosixPath

from stcurate.exporting import trainers
from stcurate.exporting.job import Job
from stcurate.exporting.trainers import BAEK_TESTS, SYNTHETIC, location

_FEWER_LABELS = SYNTHETIC | {
    "svt": "1.SVT",
    "iiit5k": "2.IIIT",
    "ic13": "3.IC13",
    "ic15": "4.IC15",
    "cocotext": "5.COCO",
    "rctw": "6.RCTW17",
    "uber": "7.Uber",
    "art": "8.ArT",
    "lsvt": "9.LSVT",
    "mlt19": "10.MLT19",
    "rects": "11.ReCTS",
    "book32": "U1.Book32",
    "textvqa": "U2.TextVQA",
    "stvqa": "U3.STVQA",
}
# STR-Fewer-Labels has these in its code.
_FIXED_ROOT = "data_CVPR2021"
_BENCHMARKS = ("IIIT5k_3000", "SVT", "IC13_1015", "IC15_2077", "SVTP", "CUTE80")
_ADDITIONAL = ("5.COCO", "6.RCTW17", "7.Uber", "8.ArT", "9.LSVT", "10.MLT19", "11.ReCTS")
_UNLABELED = ("U1.Book32", "U2.TextVQA", "U3.STVQA")
_SHORTHANDS = ("label", "synth", "synth_SA", "mix", "mix_SA")  # `--select_data` expands them to lists of sets


def fewer_labels_path(split: str, name: str) -> str:
    if split == "test" and name in BAEK_TESTS:
        return f"evaluation/benchmark/{BAEK_TESTS[name]}"
    folders = {
        "train": "training/label/synth" if name in SYNTHETIC else "training/label/real",
        "val": "validation",
        "test": "evaluation/addition",
        "unlabeled": "training/unlabel",
    }
    return f"{folders[split]}/{_FEWER_LABELS.get(name, _selectable(name))}"


def benchmark_path(split: str, name: str) -> str:
    folder = {"train": "training", "val": "validation", "test": "evaluation"}.get(split, split)
    return f"{folder}/{(BAEK_TESTS | SYNTHETIC).get(name, _selectable(name))}"


def write_fewer_labels(job: Job) -> None:
    job.write_lmdbs()
    words = ["python", "train.py", "--model_name", "TRBA", *_data_options(job, "training/label")]
    if trainers.needs_own_characters(job):  # it adds the space itself
        words.append("--character=" + job.characters.replace(" ", ""))
    link = f"[ -e {_FIXED_ROOT} ] || ln -s {shlex.quote(location(job))} {_FIXED_ROOT}; "
    trainers.write_command(job, words, before=link + 'CUDA_VISIBLE_DEVICES="${CUDA_VISIBLE_DEVICES:-0}" ')
    job.result.notes.append(
        f"Unlabeled and test sets are always read from {_FIXED_ROOT}. If that exists already, move it first."
    )
    trainers.note_tests(job, "test.py, which also ends every run,", _BENCHMARKS, _ADDITIONAL)
    unlabeled = {PurePosixPath(member.set.path).name for member in job.of("unlabeled")}
    if unlabeled and unlabeled != set(_UNLABELED):
        job.result.notes.append(
            f"--semi reads exactly {', '.join(_UNLABELED)}. To use this export's, put them in train.py: "
            f"select_data_unlabel = {sorted(unlabeled)}"
        )


def write_benchmark(job: Job) -> None:
    job.write_lmdbs()
    model = "--Transformation TPS --FeatureExtraction ResNet --SequenceModeling BiLSTM --Prediction Attn"
    # By default it drops every label that has a symbol.
    words = ["python", "train.py", *model.split(), *_data_options(job, "training"), "--data_filtering_off"]
    if trainers.needs_own_characters(job):  # it puts labels in lower case
        words.append(
            "--character=" + trainers.as_character_class("".join(sorted(set(job.characters.lower()))))
        )
    trainers.write_command(job, words)
    trainers.note_tests(job, "test.py --benchmark_all_eval", list(BAEK_TESTS.values()))
    if tests := job.of("test"):
        example = shlex.quote(location(job, tests[0].set.path))
        job.result.notes.append(f"Score any one set without that option: test.py --eval_data {example}")


def _selectable(name: str) -> str:
    return name.replace("-", "_")  # `--select_data` parts its names at hyphens


def _data_options(job: Job, training: str) -> list[str]:
    names = _selection(job)
    ratios = "-".join([f"{1 / len(names):.6f}".rstrip("0").rstrip(".")] * len(names))
    options = ["--train_data", location(job, training), "--valid_data", location(job, "validation")]
    options += ["--select_data", "-".join(names), "--batch_ratio", ratios]
    if job.longest_label > trainers.DEFAULT_MAX_LENGTH:
        options += ["--batch_max_length", str(job.longest_label)]
    return options


def _selection(job: Job) -> list[str]:
    """Return a name for each training set. Both trainers take every LMDB whose whole path contains it."""
    paths = [location(job, member.set.path) for member in job.of("train")]
    for start in ("", "/"):
        names = [start + PurePosixPath(path).name for path in paths]
        exact = all(sum(name in path for path in paths) == 1 for name in names)
        if names and exact and "-".join(names) not in _SHORTHANDS:
            return names
    return ["/"]  # all sets as one
