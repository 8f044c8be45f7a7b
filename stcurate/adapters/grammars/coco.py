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


class Image(msgspec.Struct, gc=False):
    id: int | str
    file_name: str
    width: Side = 0
    height: Side = 0
    set: str = ""

    @property
    def stem(self) -> str:
        """The folders in `file_name` are those of the authors' disk, and not of the download."""
        return self.file_name.rpartition("/")[2].partition(".")[0]


def outline(points: list[float] | None, box: Box | None) -> list[float]:
    return points if points and len(points) >= 6 else rectangle(*box) if box else []


def image_of(images: Mapping[K, T], image_id: K, file: Path, key: object) -> T:
    try:
        return images[image_id]
    except KeyError:
        raise AnnotationError(
            f"{file}: entry {str(key)[:80]} is on image {str(image_id)[:80]}, which the file does not list. "
            "Download it again."
        ) from None


def open_images_photo(image: Image, photos: Photos) -> tuple[str, str, tuple[int, int]]:
    """A record's `image`, `photo` and `photo_size`. Open Images names a photo alike in every source."""
    return photos.path(image.stem), f"openimages/{image.stem}", (image.width, image.height)
