"""Uber-Text: `<part>/{1Kx1K,4Kx4K}/truth_<id>.txt`, with lines of a polygon, a text and a category."""

from collections.abc import Iterator
from itertools import chain

from stcurate.adapters.pairing import Photos, by_stem, malformed, paired
from stcurate.errors import Absent
from stcurate.formats.lines import numbered_lines
from stcurate.formats.records import Annotations, Record
from stcurate.store.folder import Folder

_SIZES = ("1Kx1K", "4Kx4K")


def read(folder: Folder, part: str) -> Annotations:
    found = {}
    labeled = False
    for size in _SIZES:
        under = f"*{part}/{size}"
        files = by_stem(folder, "truth_*.txt", under)
        labels = {stem.removeprefix("truth_"): path for stem, path in files.items()}
        photos = Photos(folder, f"{part}/{size}", under)
        for stem in [stem for stem in photos.paths if "blurred" in stem and stem not in labels]:
            del photos.paths[stem]  # a public reader skips such files, so the download may hold some
        if labels or photos:
            found[size] = paired(folder, labels, photos, _records)
            labeled |= bool(labels)
    if not labeled:
        raise Absent(f"no {part}/1Kx1K/truth_*.txt")
    release = "" if len(found) == len(_SIZES) else f"only {', '.join(found)}"
    return Annotations(chain.from_iterable(found.values()), release)


def _records(file: str, image: str) -> Iterator[Record]:
    """Yield a record for each line. The published files are said to hold broken ones, which are counted."""
    for number, line in numbered_lines(file, errors="replace"):
        try:
            points, text, *_ = line.split("\t")
            polygon = list(map(float, points.split()))
        except ValueError:
            yield malformed(image, number)
        else:
            yield malformed(image, number) if "\ufffd" in text else Record(image, text, polygon, str(number))
