"""Labels in the names of the images, as TextRecognitionDataGenerator and many sets of plates have them."""

import re
import shlex
from collections.abc import Iterable, Iterator, Sequence

import regex

from stcurate.errors import AnnotationError, StcurateError
from stcurate.formats.records import Record

_MATCH_SECONDS = 1  # a pattern that backtracks without end is refused
_USUAL_PATTERNS = (r"^\d+_(.+)_\d+$", r"^(.+)_\d+$", r"^\d+_(.+)$")  # MJSynth's, and the generator's two


def read_file_names(images: Iterable[str], pattern: str) -> Iterator[Record]:
    """Yield a record for each path. The label is its stem, or the first group of `pattern`."""
    compiled = _compile(pattern or "(?s)(.*)")
    for image in images:
        name = image.rpartition("/")[2]
        try:
            subjects = [image] if "/" in pattern else [_stem(image), name]
            found = next(
                filter(None, (compiled.search(one, timeout=_MATCH_SECONDS) for one in subjects)), None
            )
        except TimeoutError:
            raise StcurateError(f"--pattern {pattern}: takes too long on {image}. Simplify it.") from None
        if found is None:
            raise AnnotationError(
                f"{image}: does not match --pattern {pattern}. Widen it, or move the image away."
            )
        yield Record(image, found[1] or "")


def _compile(pattern: str) -> regex.Pattern[str]:
    try:
        compiled = regex.compile(pattern)
    except (regex.error, RecursionError) as error:
        raise StcurateError(f"--pattern {pattern}: not a regular expression: {error}.") from None
    if not compiled.groups:
        raise StcurateError(
            f"--pattern {pattern}: has no group. Put the label's part in brackets, as in '(.+)_\\d+'."
        )
    return compiled


def usual_pattern(images: Sequence[str]) -> str:
    """Return the pattern that leaves out a generator's running numbers, if all names have them."""
    fitting = (one for one in _USUAL_PATTERNS if all(re.search(one, _stem(image)) for image in images))
    return next(fitting, "") if images else ""


def suggest_options(images: Sequence[str]) -> str:
    """Return the options that would read these images' names, and the label that they give the first."""
    pattern = usual_pattern(images)
    options = f"--format filenames --pattern {shlex.quote(pattern)}" if pattern else "--format filenames"
    return f"{options}, which labels {images[0]} {next(read_file_names(images, pattern)).label!r}"


def _stem(image: str) -> str:
    return image.rpartition("/")[2].rpartition(".")[0]
