"""The part of a build that some samples of own data become."""

from stcurate.errors import StcurateError
from stcurate.formats.records import Annotations, Part
from stcurate.inputs.found import Found
from stcurate.recipe import Input
from stcurate.store.splits import assigned_split


def split_of(found: Found, spec: Input) -> str:
    if not found.labeled and spec.split in ("train", "val"):
        raise StcurateError(
            f"{found.file}: {found.traits.what} that has no labels, so it cannot serve as '{spec.split}'. "
            "Give it labels."
        )
    return assigned_split(spec.split or found.split, labeled=found.labeled)


def new_part(found: Found, spec: Input, split: str, source: str, annotations: Annotations) -> Part:
    are_crops = split == "unlabeled" and found.labeled and found.container == "files"
    part = Part(
        source=source,
        name=split,
        split=split,
        set=source,
        root=found.root,
        annotations=annotations,
        container="crops" if are_crops else found.container,
        upright=spec.exif == "upright",
        dont_care=found.traits.dont_care,
        own=True,
        benchmark=split == "test",
    )
    if part.benchmark and not found.labeled:  # guarded, but of no use for scoring
        part.written = ()
    return part
