"""Which way up the outlines of a photo with an EXIF turn were drawn, where its source does not say.

A quarter turn swaps a photo's width and height, so its outlines may fit only one of the two frames: the
stored pixels, or the upright photo. Where they fit both, the other photos of the part can still tell.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Literal

from stcurate import images, progress
from stcurate.formats.records import Part, Record

Frame = Literal["stored", "upright"]

OVERSHOOT = 0.05  # an outline fits if it ends within this share of the side past the photo's edge
MIN_AGREEING = 3  # photos that must fit one frame alone, with none against, to speak for the rest


def with_frames_decided(part: Part, notes: list[str]) -> list[Part]:
    """Return the part as one of stored outlines and, if there are any, one of upright outlines.

    The words of a photo whose frame cannot be told get the reason `exif_frame`.
    """
    records = list(part.annotations.records)
    fitting = _fitting_frames(part.root, records)
    frames = decide(fitting)
    for record in records:
        if record.image in fitting and record.image not in frames:
            record.reason = record.reason or "exif_frame"
    if fitting:
        notes.append(_summary(part, len(fitting), list(frames.values())))
    upright = [record for record in records if frames.get(record.image) == "upright"]
    stored = [record for record in records if frames.get(record.image) != "upright"]
    return [
        replace(part, upright=is_upright, annotations=part.annotations._replace(records=iter(chosen)))
        for is_upright, chosen in ((False, stored), (True, upright))
        if chosen
    ]


def decide(fitting: dict[str, list[Frame]]) -> dict[str, Frame]:
    """Return the frame of each photo for which there is evidence, given the frames that its outlines fit."""
    certain = {image: frames[0] for image, frames in fitting.items() if len(frames) == 1}
    shown = set(certain.values())
    if len(shown) > 1 or len(certain) < MIN_AGREEING:
        return certain
    (frame,) = shown
    return {image: frame for image, frames in fitting.items() if frame in frames}


def _fitting_frames(root: Path, records: Iterable[Record]) -> dict[str, list[Frame]]:
    """Return the frames that the outlines fit, for each photo that has an EXIF turn."""
    outlines = defaultdict(list)
    for record in records:
        if record.polygon:
            outlines[record.image].append(record.polygon)
    fitting: dict[str, list[Frame]] = {}
    with progress.bar("Reading EXIF", len(outlines), "photos") as advance:
        for image, polygons in outlines.items():
            advance(1)
            if sizes := _sizes_by_frame(root / image):
                fitting[image] = [frame for frame, size in sizes.items() if _fit(polygons, *size)]
    return fitting


def _sizes_by_frame(file: Path) -> dict[Frame, tuple[int, int]]:
    """Return a turned photo's width and height in each frame, or nothing if it has no turn."""
    try:
        if not file.is_file():
            return {}
        with file.open("rb") as stream:
            header = images.read_header(stream)
    except (OSError, ValueError, images.UnreadableImageError):  # cutting gives it its reason
        return {}
    return {"stored": header.stored_size, "upright": header.upright_size} if header.turned else {}


def _fit(polygons: list[Sequence[float]], width: int, height: int) -> bool:
    for polygon in polygons:
        for values, side in ((polygon[0::2], width), (polygon[1::2], height)):
            if max(filter(math.isfinite, values), default=0) > side * (1 + OVERSHOOT):
                return False
    return True


def _summary(part: Part, turned: int, frames: list[Frame]) -> str:
    return (
        f"{part.title}: {turned:,} photos have an EXIF turn. Outlines lie on the stored pixels of "
        f"{frames.count('stored'):,} and on the upright photo of {frames.count('upright'):,}; "
        f"{turned - len(frames):,} cannot tell and are dropped."
    )
