"""The LMDBs at a path, whether it is a build, one LMDB or anyone's tree of them."""

import os
import re
from pathlib import Path, PurePath
from typing import NamedTuple

from stcurate.errors import StcurateError
from stcurate.store.builds import Build, is_build, open_build
from stcurate.store.records import DATA_FILE

_SPLIT_WORDS = {
    "unlabeled": {"unlabel", "unlabeled", "unlabelled"},
    "test": {"test", "testing", "eval", "evaluation", "benchmark", "benchmarks"},
    "val": {"val", "valid", "validation", "dev"},
    "train": {"train", "training", "trainval"},
}


class StoredSet(NamedTuple):
    split: str | None  # None where no folder's name states it
    name: str  # unique within its split
    path: Path


def stated_split(relative: PurePath) -> str | None:
    """The split that a path's outermost telling word states: `training/MJ/MJ_test` is for training."""
    stated = [
        split
        for part in relative.parts
        for word in re.findall("[a-z]+", re.sub("(?<=[a-z])(?=[A-Z])", " ", part).lower())
        for split, words in _SPLIT_WORDS.items()
        if word in words
    ]
    return "unlabeled" if "unlabeled" in stated else next(iter(stated), None)


def find_sets(path: Build | Path | str | None = None) -> list[StoredSet]:
    if path is None or isinstance(path, Build) or is_build(Path(path)):
        build = open_build(path)
        return [StoredSet(s.split, s.name, build.folder / s.folder) for s in build.info.sets]
    root = Path(path).parent if Path(path).name == DATA_FILE else Path(path)
    if (root / DATA_FILE).is_file():
        name = root.resolve().name
        return [StoredSet(stated_split(PurePath(name)), name, root)]
    found, seen = [], set()
    for folder, folders, files in os.walk(root, followlinks=True):
        repeated = (real := os.path.realpath(folder)) in seen  # a link may lead in a circle
        seen.add(real)
        folders[:] = [] if repeated else sorted(f for f in folders if f[0] != "." and f != "__MACOSX")
        if DATA_FILE in files:
            found.append(Path(folder).relative_to(root))
    if not found:
        raise StcurateError(
            f"{root}: no {DATA_FILE} in or below it. Name a build, an LMDB or a tree of them."
        )
    sets = [StoredSet(stated_split(folder), _name(folder), root / folder) for folder in found]
    names = [stored[:2] for stored in sets]
    return [
        stored._replace(name="-".join(folder.parts)) if names.count(stored[:2]) > 1 else stored
        for stored, folder in zip(sets, found, strict=True)
    ]


def _name(folder: PurePath) -> str:
    """The innermost folder that says more than a split: `ArT` in `train/real/ArT/train`."""
    plain = set().union(*_SPLIT_WORDS.values())
    return next((part for part in reversed(folder.parts) if part.lower() not in plain), folder.name)
