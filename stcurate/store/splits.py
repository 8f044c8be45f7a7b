"""Which split a set belongs to, judged by the names of its files and folders.

Every command asks this module, so that all of them agree. The manual states the same rules under "Splits".
"""

import os
import re
from collections.abc import Iterable
from functools import cache
from pathlib import Path, PurePath
from string import digits

from stcurate.catalogue import catalogue
from stcurate.errors import StcurateError
from stcurate.store.lmdbs import Reader

# Baek's total pools these six. Other variants overlap them, and further test sets would change it.
PAPER_SETS = ("iiit5k-3000", "svt-647", "ic13-1015", "ic15-2077", "svtp-645", "cute80-288")
_OTHER_VARIANTS = ("ic03-860",)  # in the trainers' trees, though no source builds it

PROTECTION = ("unlabeled", "train", "val", "test")  # from the least protected split to the most

_SPLIT_WORDS = {
    "unlabeled": {"unlabel", "unlabeled", "unlabelled"},
    "test": {"testing", "eval", "evaluation", "benchmark", "benchmarks", "holdout", "heldout"},
    "val": {"valid", "validation", "dev"},
    "train": {"training", "trainval"},
}
_JOINED = ("", "set", "data", "list", "label", "labels", "gt", "images", "imgs")  # as in `testlist.txt`
SPLIT_OF_WORD = {
    word + end: split for split, words in _SPLIT_WORDS.items() for word in (split, *words) for end in _JOINED
}

# Words that say what kind of file this is, and nothing about its dataset.
_FILE_KIND = re.compile(
    r"labels?\d*|gts?\d*|ground|truth|groundtruth|annos?|annots?|annotations?|lists?|metadata|transcriptions?"
    r"|rec|det|textrecog|textdet|textspotting|lmdbs?|parquet|txts?|jsons?|splits?"
    r"|localization|mmocr[\d.x]*|(ch|challenge|task)\d",
)
# These name a dataset only when nothing else does: not in `train_data`, nor inside an input.
VAGUE_NAME = re.compile(r"data|dataset|set|images?|imgs?|crops?|photos|words?|full|all|my|our", re.IGNORECASE)


def assigned_split(stated: str | None, *, labeled: bool = True) -> str:
    """Return the split that a set is used in: training by default, and unlabeled if it has no labels."""
    if labeled or stated == "test":
        return stated or "train"
    return "unlabeled"


def splits_named(text: str) -> list[str]:
    """Return the split of each split word in a name or a path."""
    words = re.findall("[a-z]+", re.sub("(?<=[a-z])(?=[A-Z])", " ", text).lower())
    return [SPLIT_OF_WORD[word] for word in words if word in SPLIT_OF_WORD]


def stated_split(relative: PurePath) -> str | None:
    """Return the split of a path's outermost split word. `training/MJ/MJ_test` is for training."""
    stated = splits_named(str(relative))
    if relative.parts[:1] == ("train_data",):  # where PaddleOCR keeps every split
        stated = stated[1:] or stated
    return "unlabeled" if "unlabeled" in stated else next(iter(stated), None)


def split_of_label_file(relative: PurePath) -> str | None:
    """Return a label file's split. Its own name counts most, since `train_data/val.txt` is common."""
    return stated_split(PurePath(relative.name)) or stated_split(relative.parent)


def conflicting_split(relative: PurePath, of_input: str | None) -> str | None:
    """Return the split of a label file's folder if its name says another, as `test/train_station.txt` does.

    `of_input` is the split of the folder that the path starts from.
    """
    named = stated_split(PurePath(relative.name))
    if not named:
        return None
    if dataset_name(path_text(relative.stem)) and not _ends_in_split(relative.stem):  # the word may be chance
        folders = (name for name in relative.parent.parts if name != "train_data")
        other = split_of_image_folders(folders) or (of_input if of_input != "train" else None)
        return other if other != named else None
    other = split_of_image_folders([relative.parent.name])
    return other if named == "train" and other in ("val", "test") else None


def split_of_image_folders(folders: Iterable[str]) -> str | None:
    """Return the split of the first folder that is named for a split alone, or with a year: `val2017`."""
    stated = (stated_split(PurePath(name)) for name in folders if not dataset_name(name.rstrip(digits)))
    return next(filter(None, stated), None)


def split_of_input(folder: Path) -> str | None:
    """Return the split of the user's folder. `shop_test` states one; `test_run` and `dev` do not."""
    for at in (folder, *folder.parents):
        split, dataset = stated_split(PurePath(at.name)), folder_dataset_name(at)
        clear = "dev" not in _words(at.name.lower()) and (not dataset or _ends_in_split(at.name))
        if split and (clear or has_counterpart(at)):
            return split
        if dataset:
            break
    return None


def split_of_lmdb(root: Path, relative: PurePath, name: str) -> str | None:
    """Return the split of the LMDB at `root / relative`, where `root` is the path that the user named."""
    root = root.resolve()
    return (
        stated_split(relative if relative.parts else PurePath(root.name))
        or split_of_input(root)
        or _split_of_parent(root)
        or ("test" if benchmark_of(name, root / relative) else None)
    )


def benchmark_of(name: str, lmdb: Path) -> str | None:
    """Return the benchmark that an LMDB is, by name and count. `SVT` with 647 samples is `svt-647`."""
    name = name.lower().replace("_", "-")
    candidates = [known for known in _benchmarks() if name in _short_names(known)]
    if not candidates:
        return None
    try:
        count = len(Reader(lmdb))
    except StcurateError:  # whoever reads the samples reports the damage
        return None
    return next((known for known in candidates if known.endswith(f"-{count}")), None)


@cache
def _benchmarks() -> list[str]:
    return [
        *_OTHER_VARIANTS,
        *(variant.name for source in catalogue().values() for variant in source.benchmarks),
    ]


def _short_names(benchmark: str) -> tuple[str, ...]:
    """Return the names that a benchmark's folder goes by: `ost-weak-2416`, `ost-weak` and `weak`."""
    uncounted = benchmark.rpartition("-")[0]
    return benchmark, uncounted, uncounted.partition("-")[2]


@cache
def dataset_name(name: str) -> str:
    """Return what a name says beyond a split and a kind of file: `shop` in `shop_train_labels`."""
    if re.fullmatch(r"mmocr[\d.x-]*", name, re.IGNORECASE):
        return ""
    words = _words(name)
    left = [word for word in words if word.lower() not in SPLIT_OF_WORD]
    if len(left) < len(words):
        left = [word for word in left if not VAGUE_NAME.fullmatch(word)]
    left = [word for word in left if not _FILE_KIND.fullmatch(word.lower())]
    whole = re.search(r"[\s_.-]+".join(map(re.escape, left)), name)  # keeps the separators that it had
    return whole[0] if whole else "_".join(left)


def folder_dataset_name(folder: PurePath) -> str:
    """Return a folder's `dataset_name`. A vague name below a split, as in `train/images`, is none."""
    name = dataset_name(path_text(folder.name))
    if VAGUE_NAME.fullmatch(name) and split_of_image_folders([folder.parent.name]):
        return ""
    return name


def path_text(path: str | PurePath) -> str:
    """Return a path as text with forward slashes, the same under any locale."""
    return os.fsencode(path).decode(errors="replace").replace(os.sep, "/")


def _words(name: str) -> list[str]:
    return [word for word in re.split(r"[\s_.-]+", name) if word]


def _ends_in_split(name: str) -> bool:
    words = _words(path_text(name))
    last = max((at for at, word in enumerate(words) if word.lower() in SPLIT_OF_WORD), default=len(words))
    return last < len(words) and not dataset_name("_".join(words[last:]))


def has_counterpart(folder: Path) -> bool:
    """Tell whether a neighbour differs only in its split, as `train_shop` does from `test_shop`."""
    dataset = dataset_name(path_text(folder.name))
    others = (other.name for other in folder.parent.iterdir() if other != folder)
    return any(stated_split(PurePath(name)) for name in others if dataset_name(path_text(name)) == dataset)


def _split_of_parent(root: Path) -> str | None:
    """Return the split of `test` for `data/test/ArT`, provided that another split lies beside `test`."""
    split = split_of_image_folders([root.parent.name])
    return split if split and has_counterpart(root.parent) else None
