"""JSON label files, decoded straight into the few fields that are needed."""

import gzip
import io
import os
import re
import zlib
from codecs import BOM_UTF8
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from stcurate.errors import AnnotationError
from stcurate.formats.lines import DOWNLOAD, Origin
from stcurate.limits import MAX_LABEL_FILE_BYTES

T = TypeVar("T")

_FAULTS = (msgspec.DecodeError, RecursionError)

# Flags come as true and as 1, and a label that is written 1.50 stays so.
_decoder: Callable[[Any], msgspec.json.Decoder[Any]] = cache(
    partial(msgspec.json.Decoder, strict=False, float_hook=str)
)


def read_json(file: Path | str, kind: type[T], origin: Origin = DOWNLOAD) -> T:
    """Declare the entries of a large file as `Raw`, and pass them to `entry` one at a time."""
    data = _as_utf8(file, origin)
    start = len(BOM_UTF8) if data.startswith(BOM_UTF8) else 0
    try:
        content: T = _decoder(kind).decode(memoryview(data)[start:])
    except _FAULTS as error:
        byte = re.search(r"\(byte (\d+)\)$", str(error))
        end = start + int(byte[1]) if byte else len(data) if "truncated" in str(error) else None
        place = file if end is None else f"{file}:{data.count(10, 0, end) + 1}"
        raise _error(place, error, origin) from None
    return content


def _as_utf8(file: Path | str, origin: Origin) -> bytes:
    if os.path.getsize(file) > MAX_LABEL_FILE_BYTES:
        raise AnnotationError(f"{file}: over {MAX_LABEL_FILE_BYTES:,} bytes, too many for one JSON document.")
    try:
        data = _gunzipped(file, origin) if str(file).endswith(".gz") else Path(file).read_bytes()
        if origin.encoding == "utf-8" and data.isascii():  # spares a large file two copies
            return data
        return data.decode(origin.encoding).encode()
    except MemoryError:
        raise AnnotationError(f"{file}: does not fit in memory. Split it, or free some memory.") from None
    except (UnicodeDecodeError, UnicodeEncodeError) as error:
        raise origin.undecodable(file, data.count(10, 0, error.start) + 1) from None


def _gunzipped(file: Path | str, origin: Origin) -> bytes:
    unpacked = io.BytesIO()
    try:
        with gzip.open(file) as stream:
            while block := stream.read(1 << 24):
                if unpacked.tell() + len(block) > MAX_LABEL_FILE_BYTES:
                    raise AnnotationError(f"{file}: unpacks to over {MAX_LABEL_FILE_BYTES:,} bytes.")
                unpacked.write(block)
    except (gzip.BadGzipFile, zlib.error, EOFError) as error:
        raise AnnotationError(f"{file}: not a whole gzip file: {error}. {origin.if_malformed}") from None
    return unpacked.getvalue()


def decoded(data: str | msgspec.Raw, kind: type[T], place: str, origin: Origin) -> T:
    try:
        content: T = _decoder(kind).decode(data)
    except _FAULTS as error:
        raise _error(place, error, origin) from None
    return content


def entry(raw: msgspec.Raw, kind: type[T], file: Path, key: object, origin: Origin = DOWNLOAD) -> T:
    return decoded(raw, kind, f"{file}: entry {str(key)[:80]}", origin)


def _error(place: Path | str, error: Exception, origin: Origin) -> AnnotationError:
    cause = "it is nested too deeply" if isinstance(error, RecursionError) else error
    return AnnotationError(f"{place}: not the JSON that is expected: {cause}. {origin.if_malformed}")
