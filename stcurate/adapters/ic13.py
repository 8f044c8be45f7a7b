"""ICDAR 2013 (Focused Scene Text): its word crops, or else its scenes."""

from collections.abc import Iterator

from stcurate.adapters.base import Annotations, Record, rectangle
from stcurate.adapters.folder import Folder
from stcurate.adapters.grammars.icdar_scenes import read_scenes
from stcurate.adapters.grammars.icdar_words import read_words
from stcurate.adapters.grammars.quads import REMEDY
from stcurate.adapters.pairing import Release, preferred
from stcurate.adapters.text import numbered_lines, numbers
from stcurate.errors import AnnotationError


def read(folder: Folder, part: str) -> Annotations:
    return preferred(folder, part, _words, _scenes)


def _words(folder: Folder, part: str) -> Release:
    return read_words(folder, part, "Challenge2_Test_Task3_GT.txt")


def _scenes(folder: Folder, part: str) -> Release:
    return read_scenes(folder, part, _records, "img_" if part == "test" else "[0-9]")


def _records(file: str, image: str) -> Iterator[Record]:
    """`158 128 411 181 "Footpath"` in the training part; the test part puts commas between."""
    for number, line in numbered_lines(file):
        sides, _, text = line.rstrip().partition('"')
        left, top, right, bottom = numbers(sides.replace(",", " ").split(), 4, f"{file}:{number}", REMEDY)
        if not text.endswith('"'):
            raise AnnotationError(f'{file}:{number}: expected "text" in quotes after the box. {REMEDY}')
        label, box = text[:-1].replace('\\"', '"'), rectangle(left, top, right - left, bottom - top)
        yield Record(image, label, box, str(number), label == "###")
