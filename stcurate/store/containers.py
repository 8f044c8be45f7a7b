"""Raw images by name: files below a folder, the records of someone's LMDB, or rows of Parquet files."""

import os
import stat
from bisect import bisect_right
from functools import lru_cache
from itertools import accumulate
from pathlib import Path
from typing import Any, Literal, Protocol

import msgspec

from stcurate.limits import MAX_IMAGE_BYTES
from stcurate.store.lmdbs import DATA_FILE, Reader

# "crops" are files too, but unlabeled ones that need no detector.
Container = Literal["files", "crops", "lmdb", "parquet", "labelme"]
MISSING = 0
_READ = os.O_RDONLY | getattr(os, "O_BINARY", 0) | getattr(os, "O_NONBLOCK", 0)


class Images(Protocol):
    """Names are UTF-8 bytes, so that they open under any locale."""

    def stamp(self, name: bytes) -> int:
        """A number that changes whenever the image does; MISSING if there is none."""

    def read(self, name: bytes) -> tuple[bytes, int]:
        """The image's bytes, empty if they cannot be had, and its stamp."""


def _stamp(status: os.stat_result) -> int:
    if not stat.S_ISREG(status.st_mode):
        return MISSING
    times = status.st_mtime_ns * 1_000_003 + status.st_ctime_ns * 10_007
    return (times + status.st_ino * 1_000_000_007 + status.st_size) % (2**64 - 59) + 1


class Files:
    def __init__(self, root: Path) -> None:
        self.root = os.path.join(os.fsencode(root), b"")

    def _path(self, name: bytes) -> bytes:
        return name if name[:1] == b"/" or name[1:3] == b":/" else self.root + name

    def stamp(self, name: bytes) -> int:
        try:
            return _stamp(os.stat(self._path(name)))
        except (OSError, ValueError):
            return MISSING

    def read(self, name: bytes) -> tuple[bytes, int]:
        try:
            file = os.open(self._path(name), _READ)  # a third of the cost of open(), on millions of files
            try:
                status = os.fstat(file)
                size = status.st_size if status.st_size <= MAX_IMAGE_BYTES else 0
                data = os.read(file, size)
                while len(data) < size and (rest := os.read(file, size - len(data))):
                    data += rest
                return data, _stamp(status)
            finally:
                os.close(file)
        except (OSError, ValueError):
            return b"", self.stamp(name)


class LmdbImages:
    """A name is a key, such as `image-000000001`."""

    def __init__(self, root: Path) -> None:
        self.reader = Reader(root)
        self.whole = _stamp((root / DATA_FILE).stat())

    def stamp(self, name: bytes) -> int:
        return self.whole if next(self.reader.keys(name), None) == name else MISSING

    def read(self, name: bytes) -> tuple[bytes, int]:
        data = self.reader.get(name)
        return (b"", MISSING) if data is None else (data, self.whole)


class _Embedded(msgspec.Struct, rename="camel"):
    image_data: bytes


class LabelMeImages(Files):
    """Files, of which a LabelMe JSON file stands for the image that it embeds."""

    def read(self, name: bytes) -> tuple[bytes, int]:
        data, stamp = super().read(name)
        if not name.lower().endswith(b".json"):
            return data, stamp
        try:  # only the image's Base64 is wanted, so the labels' encoding does not matter
            return msgspec.json.decode(data.decode("ascii", "ignore"), type=_Embedded).image_data, stamp
        except (msgspec.DecodeError, RecursionError):
            return b"", stamp


class ParquetImages(Files):
    """A name is a file and a row, counted from 1, as in `train/0.parquet:17`."""

    def stamp(self, name: bytes) -> int:
        return super().stamp(name.rpartition(b":")[0])

    def read(self, name: bytes) -> tuple[bytes, int]:
        import pyarrow as pa

        file, _, row = name.rpartition(b":")
        path, stamp, index = self._path(file), self.stamp(name), int(row) - 1
        try:
            starts = _group_starts(path, stamp)
            group = bisect_right(starts, index) - 1
            return _group(path, stamp, group)[index - starts[group]].as_py() or b"", stamp
        except (OSError, ValueError, IndexError, pa.ArrowException):
            return b"", stamp


def image_column(schema: Any) -> str | None:
    """Return the path of a column of bytes, or of Hugging Face's `{bytes, path}`.

    Of several, one named for crops comes first, then one named for images, so that a mask does not.
    """
    import pyarrow as pa

    def rank(field: Any) -> tuple[bool, bool]:
        return "crop" not in field.name.lower(), field.name.lower() not in ("image", "img")

    for field in sorted(schema, key=rank):
        if pa.types.is_struct(field.type) and field.type.get_field_index("bytes") >= 0:
            return f"{field.name}.bytes"
        if pa.types.is_binary(field.type) or pa.types.is_large_binary(field.type):
            return str(field.name)
    return None


@lru_cache(maxsize=1)
def _group_starts(path: bytes, stamp: int) -> list[int]:
    import pyarrow.parquet as pq

    with open(path, "rb") as stream:
        footer = pq.read_metadata(stream)
    return [0, *accumulate(footer.row_group(at).num_rows for at in range(footer.num_row_groups))]


@lru_cache(maxsize=1)  # a row group is read whole, and serves several shards of one worker
def _group(path: bytes, stamp: int, group: int) -> Any:
    import pyarrow.parquet as pq

    with open(path, "rb") as stream:
        file = pq.ParquetFile(stream)
        return file.read_row_group(group, [image_column(file.schema_arrow)], use_threads=False).flatten()[0]


def local_path(text: str) -> Path:
    """A path from a recipe or `build.json`, also where the locale lacks its characters."""
    try:
        os.fsencode(text)
    except UnicodeEncodeError:
        text = os.fsdecode(text.encode(errors="surrogateescape"))
    return Path(text)


def open_images(root: Path | str, container: Container) -> Images:
    root = local_path(str(root))
    if container == "lmdb":
        return LmdbImages(root)
    return {"labelme": LabelMeImages, "parquet": ParquetImages}.get(container, Files)(root)
