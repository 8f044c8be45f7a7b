"""A user's own data."""

from collections.abc import Iterator
from pathlib import Path

from stcurate.adapters.base import Annotations, Part, Record
from stcurate.adapters.folder import Folder
from stcurate.adapters.text import numbered_lines
from stcurate.errors import AnnotationError
from stcurate.images import SUFFIXES
from stcurate.recipe import Input


def read_input(spec: Input) -> list[Part]:
    """The parts of one input, each with its split. Sets are named after the source."""
    path = Path(spec.path)
    name, split, root = spec.name or path.stem, spec.split or "train", path.parent
    if path.is_dir():
        folder, split, root = Folder(path), "unlabeled", path
        photos = folder.files("|".join(f"*{suffix}" for suffix in SUFFIXES))
        annotations = Annotations([Record(folder.relative(p), None) for p in photos], "photos with no labels")
    else:
        annotations = Annotations(_records(path, spec.encoding), "a tab-separated list")
    return [Part(source=name, name=split, split=split, set=name, root=root, annotations=annotations)]


def _records(path: Path, encoding: str) -> Iterator[Record]:
    for number, line in numbered_lines(path, encoding):
        image, tab, label = line.partition("\t")
        if not tab:
            raise AnnotationError(f"{path}:{number}: expected an image, a tab and a label.")
        yield Record(image.replace("\\", "/"), label)
