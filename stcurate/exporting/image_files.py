"""A set's samples as image files, for the layouts that list their labels."""

import os
import re
from collections.abc import Iterator

from stcurate.exporting.job import Job, Member

NOT_IN_A_LINE = re.compile(r"[\t\n\r]")
_PER_FOLDER = 10_000
_SUFFIXES = {
    b"\xff\xd8": ".jpg",
    b"\x89P": ".png",
    b"BM": ".bmp",
    b"GI": ".gif",
    b"RI": ".webp",
    b"II": ".tif",
    b"MM": ".tif",
}


def file_name(number: int, image: bytes) -> str:
    return f"{number:09}{_SUFFIXES.get(image[:2], '.ppm')}"


def write_images(
    job: Job, member: Member, unfit: re.Pattern[str] | None, *, subfolders: bool = True
) -> Iterator[tuple[str, str]]:
    """Write each sample's image, and yield its path and label. Labels that `unfit` finds are skipped."""
    nested = subfolders and member.set.samples > _PER_FOLDER
    staging, folder = os.fspath(job.staging), member.set.path
    os.makedirs(f"{staging}/{folder}")
    for number, image, label in member.samples(job.advance):
        if nested and number % _PER_FOLDER == 1:
            folder = f"{member.set.path}/{number // _PER_FOLDER:04}"
            os.mkdir(f"{staging}/{folder}")
        if unfit and label and (bad := unfit.search(label)):
            job.skip(member, number, label, f"this layout cannot hold {bad[0]!r} in a label")
            continue
        path = f"{folder}/{file_name(number, image)}"
        with open(f"{staging}/{path}", "wb") as file:
            file.write(image)
        yield path, label or ""
