"""Labels in the names of the images, as TextRecognitionDataGenerator and many sets of plates have them."""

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
            subjects = [image] if "/" in pattern else [name.rpartition(".")[0], name]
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


def suggest_options(images: Sequence[str]) -> str:
    """Return the options that would read these images' names, and the label that they give the first."""
    stems = [image.rpartition("/")[2].rpartition(".")[0] for image in images]
    for pattern in _USUAL_PATTERNS:
        found = [regex.search(pattern, stem) for stem in stems]
        if all(found) and found[0]:
            return (
                f"--format filenames --pattern {shlex.quote(pattern)}, "
                f"which labels {images[0]} {found[0][1]!r}"
            )
    return f"--format filenames, which labels {images[0]} {stems[0]!r}"
