"""MLT19: its word crops, or else its scenes."""

from collections.abc import Iterator
from pathlib import Path

from stcurate.adapters.pairing import Photos, Release, label_files, outline_parser, paired, preferred
from stcurate.errors import AnnotationError
from stcurate.formats import quads
from stcurate.formats.lines import numbered_lines
from stcurate.formats.records import Annotations, Record
from stcurate.store.folder import Folder


def read(folder: Folder, part: str) -> Annotations:
    return preferred(folder, part, _words, _scenes)


def _words(folder: Folder, part: str) -> Release:
    file = folder.file("gt.txt")
    crops = Photos(folder, "words_part_1", named="word_")
    return Release(Annotations(_word_records(file, crops), "word crops"), bool(crops))


def _scenes(folder: Folder, part: str) -> Release:
    labels = label_files(folder, "tr_img_*.txt|gt_tr_img_*.txt", before="gt_")
    photos = Photos(folder, "ImagesPart1", named="tr_img_")
    records = paired(folder, labels, photos, outline_parser(quads.with_script))
    return Release(Annotations(records, "scenes"), bool(photos))


def _word_records(file: Path, crops: Photos) -> Iterator[Record]:
    for number, line in numbered_lines(file):
        if len(fields := line.split(",", 2)) < 3:
            raise AnnotationError(
                f"{file}:{number}: expected word_1.png,script,text but found {line[:80]!r}. "
                "Unpack words_part_1.zip again."
            )
        yield Record(crops.path(fields[0].strip().partition(".")[0], ".png"), fields[2])
    yield from crops.unlabeled()
