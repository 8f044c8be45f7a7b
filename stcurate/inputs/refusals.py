"""The errors for an input in which no labels were found, each with what to try next."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from stcurate import images
from stcurate.errors import AnnotationError, StcurateError
from stcurate.formats import known
from stcurate.formats.file_names import suggest_options
from stcurate.formats.label_file import LabelFile
from stcurate.recipe import Input
from stcurate.store.containers import Files

_NAMED_OF_A_KIND = 8  # files of one folder and suffix that a note names
_MEASURED_IMAGES = 16
_CROP_SIDE = 128  # pixels; an image with a shorter side is no photo
_CROP_ASPECT = 4.5  # nor is one this much wider than high, but for panoramas
_PANORAMA_HEIGHT = 600


class OtherFormatError(AnnotationError):
    """No file of an input has the format that --format names."""


def some(files: Sequence[str]) -> str:
    """Name some files. Those of one folder and suffix are cut short, so that they cannot hide the others."""
    kinds = defaultdict(list)
    for file in files:
        kinds[file.partition("/")[0] if "/" in file else "", file.rpartition(".")[2]].append(file)
    each = _NAMED_OF_A_KIND if len(kinds) <= _NAMED_OF_A_KIND else 1
    named = [file for same in kinds.values() for file in same[:each]][: 3 * _NAMED_OF_A_KIND]
    more = len(files) - len(named)
    return ", ".join(named) + (f" and {more:,} more" if more else "")


def unknown_file(file: LabelFile, path: Path) -> AnnotationError:
    if file.spec.format not in known.ANY_FORMAT:
        return _other_format(path, [file], file.spec.format)
    head = file.head[:1] if file.kind == "text" else []
    place, start = (f":{head[0][0]}", f" It starts with {head[0][1][:80]!r}.") if head else ("", "")
    return AnnotationError(
        f"{path}{place}: no labels in a known format.{start} {_closest(file)} "
        "In a table, name the columns with --columns IMAGE,LABEL."
    )


def unknown_folder(path: Path, files: Sequence[LabelFile], named: str, spec: Input) -> AnnotationError:
    if spec.format not in known.ANY_FORMAT:
        return _other_format(path, files, spec.format)
    return AnnotationError(
        f"{path}: labels in no known format: {named}. {_closest(files[0])} If the images are meant to have "
        "no labels, add --format photos or --format crops. If their names are the labels, "
        "add --format filenames."
    )


def _closest(file: LabelFile) -> str:
    closest = known.of_its_kind(file)
    if closest:
        return f"The closest formats, of which it fits none, are {', '.join(closest)}."
    return f"Files of the kind {file.path.suffix} are not read: save the labels as a list of image and label."


def _other_format(path: Path, files: Sequence[LabelFile], asked: str) -> AnnotationError:
    remedy = "Leave out --format to see what else is there."
    for file in files[:_NAMED_OF_A_KIND]:
        with suppress(StcurateError):
            if kind := known.recognise(file):
                remedy = f"{file.path.name} comes closest to another: use --format {kind.name}."
                break
    return OtherFormatError(f"{path}: no labels in the format '{asked}'. {remedy}")


def refuse_crops(path: Path, top: Path, names: Sequence[str]) -> None:
    """Stop before a detector is fetched for images that are words already."""
    sizes = []
    for name in names[:: len(names) // _MEASURED_IMAGES + 1]:
        with suppress(images.UnreadableImageError):
            sizes.append(images.size(Files(top).read(name.encode())[0]))
    crops = [min(w, h) < _CROP_SIDE or (w >= _CROP_ASPECT * h and h < _PANORAMA_HEIGHT) for w, h in sizes]
    if 2 * sum(crops) > len(sizes):
        raise AnnotationError(
            f"{path}: no label files, and images that are too small for photos, such as {sizes[0][0]} x "
            f"{sizes[0][1]}. If their names are the labels, add {suggest_options(names)}. For crops with no "
            "labels add --format crops, and to find words in them add --format photos."
        )
