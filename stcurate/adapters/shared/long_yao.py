"""Long and Yao's case-sensitive labels: `<set>/label/<i>.txt`, beside `<set>/IMG/<i>.jpg`."""

from collections.abc import Iterator
from pathlib import Path

from stcurate.errors import Absent, AnnotationError
from stcurate.formats.lines import numbered_lines
from stcurate.formats.records import Annotations, Record
from stcurate.store.folder import Folder

RELEASE = "Long and Yao's case-sensitive labels"


def label_folder(folder: Folder, name: str) -> Path | None:
    return next(folder.holding("[0-9]*.txt", under=f"*{name}/label"), None)


def read_label(labels: Path, number: int) -> str:
    file = f"{labels}/{number}.txt"
    try:
        return " ".join(line.strip() for _, line in numbered_lines(file))
    except FileNotFoundError:
        raise AnnotationError(
            f"{file}: this label is missing. Download Long and Yao's labels again."
        ) from None


def read_benchmark(folder: Folder, name: str, other_list: str) -> Annotations:
    """Read SVTP or CUTE80 from Long and Yao's release, or else from a list of `image label` lines."""
    labels = label_folder(folder, name) or folder.root / "label"
    if labels.is_dir():
        return Annotations(_numbered(folder, labels), RELEASE)
    if (listing := folder.optional(other_list)) is None:
        raise Absent(f"no {name}/label folder")
    return Annotations(_listed(folder, listing), f"the original labels, from {listing.name}")


def _numbered(folder: Folder, labels: Path) -> Iterator[Record]:
    at = labels.with_name("IMG")
    images = {name.partition(".")[0]: name for name in sorted(folder.names(at))}
    stems = [*images, *(name.partition(".")[0] for name in folder.names(labels))]
    prefix = folder.prefix(at)
    last = max((int(stem) for stem in stems if stem.isdecimal()), default=0)
    for number in range(1, last + 1):
        yield Record(prefix + images.get(str(number), f"{number}.jpg"), read_label(labels, number))


def _listed(folder: Folder, listing: Path) -> Iterator[Record]:
    images = {file.name: folder.relative(file) for file in reversed(folder.files("*.jpg|*.png"))}
    for number, line in numbered_lines(listing):
        name, *words = line.split()
        if not words:
            raise AnnotationError(f"{listing}:{number}: no label after {name[:80]!r}. Download it again.")
        if len(words) > 2 and words[1].isdigit():  # CUTE80's lines go on with a lexicon and its length
            del words[1:]
        yield Record(images.get(name.rpartition("/")[2], name), " ".join(words))
