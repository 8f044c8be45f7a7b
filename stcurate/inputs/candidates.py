"""The files of an input, sorted by their names into images, possible label files and the rest."""

import os
import re
from dataclasses import dataclass, field
from pathlib import Path, PurePath

from stcurate.formats.label_file import TEXT_SUFFIXES, UNREADABLE_SUFFIXES
from stcurate.formats.listing import is_image
from stcurate.formats.separated import names_an_image
from stcurate.store.folder import natural
from stcurate.store.lmdbs import DATA_FILE
from stcurate.store.sets import EXPORT_FILE, is_own_build, walk
from stcurate.store.splits import dataset_name, path_text, stated_split

ARCHIVES = {".zip", ".tar", ".gz", ".tgz", ".7z", ".rar", ".bz2", ".xz"}
OTHER_IMAGES = {".heic", ".heif", ".avif", ".jxl", ".jp2", ".svg", ".pdf"}

_LABEL_SUFFIXES = TEXT_SUFFIXES | UNREADABLE_SUFFIXES | {".xml", ".xlsx", ".parquet"}
_NEVER_LABELS = (
    ARCHIVES
    | OTHER_IMAGES
    | {
        *(
            ".py",
            ".pyc",
            ".ipynb",
            ".sh",
            ".bat",
            ".m",
            ".js",
            ".html",
            ".md",
            ".rst",
            ".log",
            ".toml",
            ".ini",
            ".cfg",
        ),
        *(".mdb", ".db", ".lock", ".xmp", ".aae", ".mp4", ".mov", ".avi", ".ttf", ".otf"),
        *(".pt", ".pth", ".ckpt", ".onnx", ".safetensors"),
    }
)
_PAPERWORK = re.compile(
    r"(read_?me|licen[cs]e|copying|notice|citation|changelog|requirements)(\.\w+)?"
    r"|(read_?me|licen[cs]e)[-.].*"
    rf"|(dict|charset)\.txt|~\$.*|{EXPORT_FILE}",
    re.IGNORECASE,
)
# These name images but label none: PPOCRLabel's state, corners of words and glyphs, Kaggle's template.
_BY_PRODUCTS = {"filestate.txt", "cache.cach", "coords.txt", "glyph_coords.txt", "sample_submission.csv"}
_SNIFFED_BYTES = 4096


@dataclass
class InputFiles:
    images: list[str] = field(default_factory=list)  # relative to the input
    others: list[Path] = field(default_factory=list)
    has_lmdbs: bool = False
    ours: list[Path] = field(default_factory=list)  # builds and exports below the input


def list_candidates(top: Path) -> InputFiles:
    found = InputFiles()
    for folder, folders, names in walk(top):
        if folder != top and (EXPORT_FILE in names or is_own_build(folder)):
            found.ours.append(folder)
            folders.clear()
            continue
        folders.sort(key=natural)
        found.has_lmdbs = found.has_lmdbs or DATA_FILE in names
        prefix = "" if folder == top else path_text(folder.relative_to(top)) + "/"
        found.images += [
            prefix + (name if name.isascii() else path_text(name)) for name in names if is_image(name)
        ]
        found.others += [folder / name for name in sorted((n for n in names if not is_image(n)), key=natural)]
    return found


def may_hold_labels(file: Path) -> bool:
    """Tell by a file's name, or else by its first lines, whether it may hold labels or a split."""
    suffix = file.suffix.lower()
    if suffix in _NEVER_LABELS or _PAPERWORK.fullmatch(file.name):
        return False
    if suffix in _LABEL_SUFFIXES:
        return True
    if not os.path.isfile(file):
        return False
    is_named_so = not dataset_name(path_text(file.stem)) or stated_split(PurePath(suffix)) is not None
    if is_named_so and suffix not in (".yaml", ".yml"):
        return True
    with file.open("rb") as stream:
        start = stream.read(_SNIFFED_BYTES)
    return b"\0" not in start and names_an_image(start.decode(errors="replace"))


def is_by_product(file: Path) -> bool:
    """PPOCRLabel's `rec_gt.txt` lists crops of the words in its `Label.txt`. Calamari writes `.pred.txt`."""
    name = file.name.lower()
    if name in _BY_PRODUCTS or name.endswith(".pred.txt"):
        return True
    return name == "rec_gt.txt" and file.with_name("Label.txt").exists()


def in_natural_order(relative: str) -> tuple[tuple[list[str], str], ...]:
    """Make a sort key that puts a folder's files before its subfolders, and `img_2` before `img_10`."""
    folder, _, name = relative.rpartition("/")
    return natural(folder), natural(name)
