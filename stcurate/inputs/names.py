"""What the names of files and folders say: which dataset, and which split of it."""

import re
import unicodedata
from collections.abc import Iterable
from pathlib import Path, PurePath

from stcurate import hashing
from stcurate.store.splits import VAGUE_NAME, dataset_name, folder_dataset_name, path_text

_SHARD = re.compile(r"(\d|of|part|[\s_.-])*$")
_RESERVED = re.compile(r"(con|prn|aux|nul|com\d|lpt\d)(\..*)?", re.IGNORECASE)  # devices on Windows
_MAX_NAME = 64


def typed(argument: str) -> str:
    """Under an ASCII locale, the command line's other characters arrive as their bytes."""
    return argument.encode(errors="surrogateescape").decode(errors="replace")


def dataset(top: PurePath, folders: Iterable[str] = (), stem: str = "") -> tuple[str, ...]:
    """What tells a dataset from others. Its training and its test files give the same answer.

    `top` is the input's folder; `folders` and `stem` lead from there to a label file.
    """
    own = dataset_name(path_text(stem))
    inner = [*(dataset_name(path_text(name)) for name in folders), "" if _SHARD.match(own) else own]
    outer = map(folder_dataset_name, [*reversed(top.parents), top])
    return tuple(filter(None, [*outer, *(name for name in inner if not VAGUE_NAME.fullmatch(name))])) or (
        "data",
    )


def of_build(path: Path) -> str:
    """What to call a build of one input: its own name, unless that is as common as `labels.txt`."""
    path = path.resolve()
    own = path.name if path.is_dir() else path.stem
    tells = (says := dataset_name(path_text(own))) and not VAGUE_NAME.fullmatch(says)
    return own if tells else safe(dataset(path.parent)[-1])


def home(folder: Path) -> Path:
    """The dataset's own folder: `shop` for `shop/train/labels`."""
    return next(filter(folder_dataset_name, (folder, *folder.parents)), folder)


def safe(name: str) -> str:
    """A folder name that every system and locale can write. A digest stands in for other scripts."""
    plain = "".join(c for c in unicodedata.normalize("NFKD", name) if not unicodedata.combining(c))
    kept = re.sub(r"[^A-Za-z0-9_.]+", "-", plain).strip("-.")
    if kept and plain.isascii() and len(kept) <= _MAX_NAME and not _RESERVED.fullmatch(kept):
        return kept
    return f"{kept[: _MAX_NAME - 7].replace('.', '-') or 'set'}-{hashing.digest(plain)[:6]}"
