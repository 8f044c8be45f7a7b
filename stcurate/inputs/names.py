"""What the names of files and folders say: which dataset, and which split of it."""

import os
import re
import unicodedata
from collections.abc import Iterable
from functools import cache
from pathlib import Path, PurePath
from string import digits

from stcurate import hashing
from stcurate.store.sets import SPLIT_OF_WORD, stated_split

# Words that say what kind of file this is, and nothing about whose.
_COMMON = re.compile(
    r"labels?\d*|gts?\d*|ground|truth|groundtruth|annos?|annots?|annotations?|lists?|metadata|transcriptions?"
    r"|rec|det|textrecog|textdet|textspotting|lmdbs?|parquet|txts?|jsons?|splits?"
    r"|localization|mmocr[\d.x]*|(ch|challenge|task)\d",
)
# These name a dataset only when nothing else does: not in `train_data`, nor inside an input.
_VAGUE = re.compile(r"data|dataset|set|images?|imgs?|crops?|photos|words?|full|all|my|our", re.IGNORECASE)
_SHARD = re.compile(r"(\d|of|part|[\s_.-])*$")
_RESERVED = re.compile(r"(con|prn|aux|nul|com\d|lpt\d)(\..*)?", re.IGNORECASE)  # devices on Windows
_MAX_NAME = 64


def text(path: str | PurePath) -> str:
    """A file name as text, the same under any locale."""
    return os.fsencode(path).decode(errors="replace").replace(os.sep, "/")


def typed(argument: str) -> str:
    """Under an ASCII locale, the command line's other characters arrive as their bytes."""
    return argument.encode(errors="surrogateescape").decode(errors="replace")


def _words(name: str) -> list[str]:
    return [word for word in re.split(r"[\s_.-]+", name) if word]


@cache
def telling(name: str) -> str:
    """What a name says beyond a split and a kind of file: `shop` in `shop_train_labels`."""
    if re.fullmatch(r"mmocr[\d.x-]*", name, re.IGNORECASE):
        return ""
    words = _words(name)
    left = [word for word in words if word.lower() not in SPLIT_OF_WORD]
    if len(left) < len(words):
        left = [word for word in left if not _VAGUE.fullmatch(word)]
    left = [word for word in left if not _COMMON.fullmatch(word.lower())]
    whole = re.search(r"[\s_.-]+".join(map(re.escape, left)), name)  # keeps the separators that it had
    return whole[0] if whole else "_".join(left)


def _says(folder: PurePath) -> str:
    name = telling(text(folder.name))
    return "" if _VAGUE.fullmatch(name) and plain_split([folder.parent.name]) else name


def dataset(top: PurePath, folders: Iterable[str] = (), stem: str = "") -> tuple[str, ...]:
    """What tells a dataset from others. Its training and its test files give the same answer.

    `top` is the input's folder; `folders` and `stem` lead from there to a label file.
    """
    own = telling(text(stem))
    inner = [*(telling(text(name)) for name in folders), "" if _SHARD.match(own) else own]
    outer = map(_says, [*reversed(top.parents), top])
    return tuple(filter(None, [*outer, *(name for name in inner if not _VAGUE.fullmatch(name))])) or ("data",)


def of_build(path: Path) -> str:
    """What to call a build of one input: its own name, unless that is as common as `labels.txt`."""
    path = path.resolve()
    own = path.name if path.is_dir() else path.stem
    tells = (says := telling(text(own))) and not _VAGUE.fullmatch(says)
    return own if tells else safe(dataset(path.parent)[-1])


def home(folder: Path) -> Path:
    """The dataset's own folder: `shop` for `shop/train/labels`."""
    return next(filter(_says, (folder, *folder.parents)), folder)


def split_of_folder(folder: Path) -> str | None:
    """The split that an input's own folder states. `shop_test` does; `test_run` or `dev` alone does not."""
    for at in (folder, *folder.parents):
        split, rest = stated_split(PurePath(at.name)), _says(at)
        clear = "dev" not in _words(at.name.lower()) and (not rest or _ends_in_split(at.name))
        if split and (clear or _has_counterpart(at)):
            return split
        if rest:
            break
    return None


def _ends_in_split(name: str) -> bool:
    words = _words(text(name))
    last = max((at for at, word in enumerate(words) if word.lower() in SPLIT_OF_WORD), default=len(words))
    return last < len(words) and not telling("_".join(words[last:]))


def _has_counterpart(folder: Path) -> bool:
    """Whether a neighbour has this folder's name but for the split, as `train_shop` beside `test_shop`."""
    others = (other.name for other in folder.parent.iterdir() if other != folder)
    alike = (name for name in others if telling(text(name)) == telling(text(folder.name)))
    return any(stated_split(PurePath(name)) for name in alike)


def plain_split(folders: Iterable[str]) -> str | None:
    """The split of the first folder that is named for a split and nothing else, or a year: `val2017`."""
    stated = (stated_split(PurePath(name)) for name in folders if not telling(name.rstrip(digits)))
    return next(filter(None, stated), None)


def safe(name: str) -> str:
    """A folder name that every system and locale can write. A digest stands in for other scripts."""
    plain = "".join(c for c in unicodedata.normalize("NFKD", name) if not unicodedata.combining(c))
    kept = re.sub(r"[^A-Za-z0-9_.]+", "-", plain).strip("-.")
    if kept and plain.isascii() and len(kept) <= _MAX_NAME and not _RESERVED.fullmatch(kept):
        return kept
    return f"{kept[: _MAX_NAME - 7].replace('.', '-') or 'set'}-{hashing.digest(plain)[:6]}"
