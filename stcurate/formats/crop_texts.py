"""A text file with the label of each crop: `a.txt`, or `a.gt.txt` as kraken and Calamari have it."""

from collections.abc import Sequence

from stcurate.errors import AnnotationError
from stcurate.formats.label_file import LabelFile
from stcurate.formats.listing import Sidecar, SidecarFormat, Sidecars, Traits, no_text
from stcurate.formats.records import Record
from stcurate.formats.separated import names_an_image


def _fits(file: LabelFile) -> bool:
    """The file is named after an image. One whose image is missing is known by its `.gt.txt` or `gt_`."""
    name = file.path.name.lower()
    if not name.endswith((".txt", ".gt", ".lab")):
        return False
    lines = [line for _, line in file.head]
    if name.endswith(".gt.txt") or (name.startswith("gt_") and not lines):
        return True
    is_a_list = any(names_an_image(line) and len(line.replace(",", " ").split()) > 1 for line in lines)
    return not is_a_list and file.is_image_stem(file.image_stem)


def _read(files: Sequence[LabelFile]) -> Sidecars:
    long = [file for file in files if len(file.head) > 1]
    if not any(len(file.head) == 1 for file in files):
        what = "files of several lines with no outlines" if long else "empty files"
        raise no_text(files[0].path, what, "A crop's file holds one line.")
    if long:
        raise AnnotationError(
            f"{long[0].path}:{long[0].head[1][0]}: a second line, where one label is expected. Join them."
        )
    labels = ((file, *(file.head[0] if file.head else (1, ""))) for file in files)
    sidecars = (Sidecar(file.path, [(number, Record("", label))]) for file, number, label in labels)
    return Sidecars(Traits("a text file for each crop"), sidecars)


FORMAT = SidecarFormat("text", "text", _fits, _read)
