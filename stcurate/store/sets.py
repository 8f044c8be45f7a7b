"""The LMDBs at a path, whether it is a build, one LMDB or anyone's tree of them."""

import os
import re
from collections.abc import Iterator
from pathlib import Path, PurePath
from typing import NamedTuple

from stcurate.errors import StcurateError
from stcurate.store.builds import Build, is_build, open_build
from stcurate.store.lmdbs import DATA_FILE, Reader

EXPORT_FILE = "stcurate-export.json"  # lies at the top of an export

_SPLIT_WORDS = {
    "unlabeled": {"unlabel", "unlabeled", "unlabelled"},
    "test": {"testing", "eval", "evaluation", "benchmark", "benchmarks", "holdout", "heldout"},
    "val": {"valid", "validation", "dev"},
    "train": {"training", "trainval"},
}
_JOINED = ("", "set", "data", "list", "label", "labels", "gt", "images", "imgs")  # as in `testlist.txt`
SPLIT_OF_WORD = {word: split for split, words in _SPLIT_WORDS.items() for word in words}
SPLIT_OF_WORD |= {split + end: split for split in _SPLIT_WORDS for end in _JOINED}


class StoredSet(NamedTuple):
    split: str | None  # None where no folder's name states it
    name: str  # unique within its split
    path: Path


def stated_split(relative: PurePath) -> str | None:
    """The split that a path's outermost telling word states: `training/MJ/MJ_test` is for training."""
    words = re.findall("[a-z]+", re.sub("(?<=[a-z])(?=[A-Z])", " ", str(relative)).lower())
    stated = [SPLIT_OF_WORD[word] for word in words if word in SPLIT_OF_WORD]
    if relative.parts[:1] == ("train_data",):  # where PaddleOCR keeps every split
        stated = stated[1:] or stated
    return "unlabeled" if "unlabeled" in stated else next(iter(stated), None)


def has_labels(path: Path) -> bool:
    """Whether an LMDB holds any label."""
    with Reader(path) as reader:
        return any(reader.keys(b"label-"))


def damaged(path: Path, cause: object) -> StcurateError:
    return StcurateError(f"{path}: a damaged LMDB: {cause}. `stcurate check` lists all faults.")


def walk(root: Path) -> Iterator[tuple[Path, list[str], list[str]]]:
    """As `os.walk`, in a fixed order, through links, and without hidden files and macOS's litter."""

    def refuse(error: OSError) -> None:
        raise StcurateError(f"{error.filename}: cannot be listed: {error.strerror}.")

    seen = set()
    for folder, folders, files in os.walk(root, onerror=refuse, followlinks=True):
        # A folder comes once for each split that it stands in: `val` may be a link to `test`.
        real, relative = os.path.realpath(folder), Path(folder).relative_to(root)
        circle = (
            relative.parts and os.path.islink(folder) and Path(folder).parent.resolve().is_relative_to(real)
        )
        if circle or (place := (real, stated_split(relative))) in seen:
            folders.clear()
            continue
        seen.add(place)
        folders[:] = sorted(
            (name for name in folders if name[0] != "." and name != "__MACOSX"), key=os.fsencode
        )
        yield Path(folder), folders, sorted((name for name in files if name[0] != "."), key=os.fsencode)


def find_sets(path: Build | Path | str | None = None) -> list[StoredSet]:
    if path is None or isinstance(path, Build) or is_build(Path(path)):
        build = open_build(path)
        return [StoredSet(s.split, s.name, build.folder / s.folder) for s in build.info.sets]
    root = Path(path).parent if Path(path).name == DATA_FILE else Path(path)
    if (root / DATA_FILE).is_file():
        name = _text(root.resolve().name)
        return [StoredSet(stated_split(PurePath(name)), name, root)]
    found = (
        [at.relative_to(root) for at, _, files in walk(root) if DATA_FILE in files] if root.is_dir() else []
    )
    if not found:
        raise StcurateError(
            f"{root}: no {DATA_FILE} in or below it. Name a build, an LMDB or a tree of them."
        )
    sets = [StoredSet(stated_split(folder), _text(_name(folder)), root / folder) for folder in found]
    names = [stored[:2] for stored in sets]
    return [
        stored._replace(name=_text("-".join(folder.parts))) if names.count(stored[:2]) > 1 else stored
        for stored, folder in zip(sets, found, strict=True)
    ]


def _text(name: str) -> str:
    """A folder's name, the same under any locale."""
    return os.fsencode(name).decode(errors="replace")


def _name(folder: PurePath) -> str:
    """The innermost folder that says more than a split: `ArT` in `train/real/ArT/train`."""
    plain = (re.sub(r"^textrecog_|\.lmdb$", "", part.lower()) in SPLIT_OF_WORD for part in folder.parts)
    return next(reversed([p for p, skip in zip(folder.parts, plain, strict=True) if not skip]), folder.name)
