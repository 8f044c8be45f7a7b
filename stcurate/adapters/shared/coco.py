"""What the COCO-style JSON files of COCO-Text, TextOCR and OpenImages have in common."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, TypeVar

import msgspec

from stcurate.adapters.pairing import Photos
from stcurate.errors import AnnotationError
from stcurate.formats.records import rectangle

Side = Annotated[int, msgspec.Meta(ge=0, le=1 << 30)]
Box = tuple[float, float, float, float]  # x, y, width, height
K = TypeVar("K")
T = TypeVar("T")


class ImageEntry(msgspec.Struct, gc=False):
    id: int | str
    file_name: str
    width: Side = 0
    height: Side = 0
    set: str = ""

    @property
    def stem(self) -> str:
        """Return the bare name. The folders in `file_name` are those of the authors' disk."""
        return self.file_name.rpartition("/")[2].partition(".")[0]


def outline(points: list[float] | None, box: Box | None) -> list[float]:
    """Return the polygon if it has at least three points, or else the box."""
    if points and len(points) >= 6:
        return points
    return rectangle(*box) if box else []


def image_of(images: Mapping[K, T], image_id: K, file: Path, key: object) -> T:
    try:
        return images[image_id]
    except KeyError:
        raise AnnotationError(
            f"{file}: entry {str(key)[:80]} is on image {str(image_id)[:80]}, which the file does not list. "
            "Download it again."
        ) from None


def open_images_photo(image: ImageEntry, photos: Photos) -> tuple[str, str, tuple[int, int]]:
    """Return a record's `image`, `photo` and `photo_size`. Its Open Images id names the photo."""
    return photos.path(image.stem), f"openimages/{image.stem}", (image.width, image.height)
