"""SynthText: `gt.mat` gives each scene its blocks of text, and a box for each word in them."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from stcurate.adapters.pairing import malformed
from stcurate.errors import AnnotationError
from stcurate.formats.matlab import read_mat
from stcurate.formats.records import Annotations, Record
from stcurate.store.folder import Folder


def read(folder: Folder, part: str) -> Annotations:
    file = folder.file("gt.mat")
    return Annotations(_records(file, folder.prefix(file.parent)))


def has_images(folder: Folder) -> bool:
    """Tell `stcurate sources` whether the scenes are there, without loading the labels of 858,750 of them."""
    return any(folder.file("gt.mat").parent.glob("[0-9]*/*.jpg"))


def _records(file: Path, prefix: str) -> Iterator[Record]:
    columns = [np.ravel(cells) for cells in read_mat(file, "imnames", "wordBB", "txt")]
    if len({len(cells) for cells in columns}) > 1:
        raise AnnotationError(f"{file}: imnames, wordBB and txt differ in length. Download it again.")
    for scene, (names, boxes, blocks) in enumerate(zip(*columns, strict=True), 1):
        try:
            name, words = "".join(names.tolist()), " ".join(blocks.tolist()).split()
            # x and y, by corner, by word; MATLAB leaves out the last axis when there is one word.
            quads = np.asarray(boxes, float).reshape(2, 4, -1).T.reshape(-1, 8).tolist() if words else []
        except (AttributeError, TypeError, ValueError):
            raise AnnotationError(
                f"{file}: scene {scene}: expected a name, 2×4×N corners and text. Download it again."
            ) from None
        image = prefix + name
        if len(words) != len(quads):  # which box is whose cannot be told
            yield from (malformed(image, number) for number in range(1, len(words) + 1))
            continue
        background = f"synthtext/{name.rpartition('/')[2].rpartition('_')[0] or name}"
        for number, (word, quad) in enumerate(zip(words, quads, strict=True), 1):
            yield Record(image, word, quad, str(number), photo=background)
