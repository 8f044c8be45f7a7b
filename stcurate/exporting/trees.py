"""The trees of LMDBs that trainers expect, with the names that their code asks for."""

import json
import shlex
from pathlib import PurePosixPath

from stcurate.exporting.job import Job
from stcurate.store.splits import path_text

SYNTHETIC = {"mjsynth": "MJ", "synthtext": "ST"}
_BENCHMARKS = {
    "iiit5k-3000": "IIIT5k_3000",
    "svt-647": "SVT",
    "ic03-860": "IC03_860",
    "ic03-867": "IC03_867",
    "ic13-857": "IC13_857",
    "ic13-1015": "IC13_1015",
    "ic15-1811": "IC15_1811",
    "ic15-2077": "IC15_2077",
    "svtp-645": "SVTP",
    "cute80-288": "CUTE80",
}
_PARSEQ_TESTS = _BENCHMARKS | {"iiit5k-3000": "IIIT5k"}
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


def _selectable(name: str) -> str:
    return name.replace("-", "_")  # `--select_data` parts its names at hyphens


def fewer_labels_path(split: str, name: str) -> str:
    if split == "test" and name in _BENCHMARKS:
        return f"evaluation/benchmark/{_BENCHMARKS[name]}"
    train = "training/label/synth" if name in SYNTHETIC else "training/label/real"
    folders = {
        "train": train,
        "val": "validation",
        "test": "evaluation/addition",
        "unlabeled": "training/unlabel",
    }
    return f"{folders[split]}/{_FEWER_LABELS.get(name, _selectable(name))}"


def benchmark_path(split: str, name: str) -> str:
    folder = {"train": "training", "val": "validation", "test": "evaluation"}.get(split, split)
    return f"{folder}/{(_BENCHMARKS | SYNTHETIC).get(name, _selectable(name))}"


def parseq_path(split: str, name: str) -> str:
    if split == "train":
        return f"train/synth/{SYNTHETIC[name]}/train" if name in SYNTHETIC else f"train/real/{name}/train"
    return f"{split}/{_PARSEQ_TESTS.get(name, name)}"


def mmocr_path(split: str, name: str) -> str:
    return f"{name}/textrecog_{split}.lmdb"


def openocr_path(split: str, name: str) -> str:
    return f"{'evaluation' if split == 'test' else split}/{_PARSEQ_TESTS.get(name, name)}"


def _link_all(job: Job) -> None:
    for member in job.members:
        job.link(member)


def _write_selected(job: Job, training: str) -> None:
    """Both of Baek's trainers take every LMDB whose whole path contains a selected name."""
    _link_all(job)
    paths = [(job.out / member.set.path).as_posix() for member in job.of("train")]
    choices = ([start + PurePosixPath(path).name for path in paths] for start in ("", "/"))
    exact = (names for names in choices if all(sum(name in path for path in paths) == 1 for name in names))
    names = next(exact, ["/"])  # or else all sets as one
    ratios = "-".join([f"{1 / max(len(names), 1):.3g}"] * len(names))
    options = ["--train_data", str(job.out / training), "--valid_data", str(job.out / "validation")]
    job.result.usage.append(shlex.join([*options, "--select_data", "-".join(names), "--batch_ratio", ratios]))


def write_fewer_labels(job: Job) -> None:
    _write_selected(job, "training/label")


def write_benchmark(job: Job) -> None:
    _write_selected(job, "training")


def write_parseq(job: Job) -> None:
    _link_all(job)
    kinds = {member.set.path.split("/")[1] for member in job.of("train")}
    train = kinds.pop() if len(kinds) == 1 else "."
    job.result.usage.append(shlex.join([f"data.root_dir={job.out}", f"data.train_dir={train}"]))


def write_mmocr(job: Job) -> None:
    _link_all(job)
    job.write_characters(space=True)
    lines = [f"data_root = {path_text(job.out)!a}", "dict_file = data_root + '/dict.txt'"]
    for split in ("train", "val", "test"):
        options = f"test_mode={split != 'train'}, pipeline=None"
        sets = "".join(
            f"    dict(type='RecogLMDBDataset', data_root=data_root, ann_file={m.set.path!a}, {options}),\n"
            for m in job.of(split)
        )
        lines.append(f"{split}_list = [\n{sets}]")
    job.file("datasets.py").write_bytes("\n".join([*lines, ""]).encode())
    job.result.usage += [
        f"Add {job.out / 'datasets.py'} to _base_ for train_list, val_list, test_list and dict_file.",
        "Start each pipeline with LoadImageFromNDArray.",
    ]


def write_openocr(job: Job) -> None:
    _link_all(job)
    job.write_characters(space=False)
    job.result.usage += settings_of(job, "data_dir_list", {m.set.path: m.set.path for m in job.members})


def settings_of(job: Job, key: str, files: dict[str, str]) -> list[str]:
    """The YAML settings that PaddleOCR and OpenOCR share. `files` gives what to list for each set's path."""

    def listed(split: str) -> str:
        return json.dumps([str(job.out / files[m.set.path]) for m in job.of(split)], ensure_ascii=False)

    return [
        f"Global.character_dict_path: {json.dumps(str(job.out / 'dict.txt'), ensure_ascii=False)}",
        "Global.use_space_char: true",
        f"Train.dataset.{key}: {listed('train')}",
        f"Eval.dataset.{key}: {listed('val')}",
    ]
