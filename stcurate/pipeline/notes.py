"""What a build tells its user beyond the counts."""

from collections.abc import Iterator, Sequence

import pandas as pd

from stcurate import catalogue
from stcurate.errors import AnnotationError
from stcurate.formats.records import Part
from stcurate.recipe import Match
from stcurate.store.builds import Credit
from stcurate.store.folder import Folder


def benchmark_notes(rows: pd.DataFrame, parts: Sequence[Part]) -> Iterator[str]:
    """Refuse a benchmark that has lost labels, and name those that are some other set in its layout."""
    other = []
    for number, part in enumerate(parts):
        if not part.promised:
            continue
        members = rows.loc[rows["part"] == number, ["image", "reason", "precut"]]
        count = int(members["reason"].isna().sum())
        if count == part.promised:
            continue
        images = Folder(part.root).names((part.root / members["image"].iat[0]).parent, "*.png|*.jpg")
        if members["precut"].all() and len(images) >= part.promised and len(images) > len(members):
            raise AnnotationError(
                f"{part.title}: {len(members):,} labels for {len(images):,} images in {part.root}. "
                "The label file is cut short: download it again."
            )
        other.append(f"{part.set} has {count:,}")
    if other:
        yield f"Not the published benchmarks, so scores on them compare with nothing: {', '.join(other)}."


def photo_size_notes(rows: pd.DataFrame) -> Iterator[str]:
    photos = rows.loc[rows["reason"] == "photo_size", "image"].unique()
    if len(photos):
        yield f"{len(photos):,} photos have another size than their labels state, such as {photos[0]}."


def match_notes(rules: Match) -> Iterator[str]:
    if not rules.leaks:
        yield "This recipe does not look for leaks."
    elif rules.only:
        pairs = "; ".join(f"of {', '.join(others)} in {source}" for source, others in rules.only.items())
        yield f"Of the public benchmarks, this recipe looks only for leaks {pairs}."


def overlap_notes(parts: Sequence[Part]) -> Iterator[str]:
    """Name the test sets that a training source is known to hold, and that the build does not guard."""
    public = [part for part in parts if not part.own]
    guarded = {part.source for part in public if part.split == "test"}
    for name in dict.fromkeys(part.source for part in public if part.split == "train" and part.written):
        inner = (catalogue.source(other) for other in catalogue.contained_in(name))
        exposed = [s.name for s in inner if "test" in s.parts + s.optional_parts and s.name not in guarded]
        if exposed:
            yield f"{name} may hold test images of {', '.join(exposed)}, which this build does not guard."


def credits(parts: Sequence[Part]) -> dict[str, Credit]:
    sources = (catalogue.source(part.source) for part in parts if part.written and not part.own)
    earlier = {part.source: part.credit for part in parts if part.written and part.credit}
    return earlier | {
        s.name: Credit(title=s.title, page=s.page, licence=s.licence, bibtex=s.bibtex) for s in sources
    }
