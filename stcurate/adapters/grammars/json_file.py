"""JSON label files, decoded straight into the few fields that are needed."""

import os
import re
from codecs import BOM_UTF8
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from stcurate.errors import AnnotationError
from stcurate.limits import MAX_LABEL_FILE_BYTES

T = TypeVar("T")

_FAULTS = (msgspec.DecodeError, UnicodeDecodeError, RecursionError)


_decoder: Callable[[Any], msgspec.json.Decoder[Any]] = cache(
    partial(msgspec.json.Decoder, strict=False)  # flags come as true and as 1
)


def read_json(file: Path | str, kind: type[T]) -> T:
    """Declare the entries of a large file as `Raw`, and pass them to `entry` one at a time."""
    if os.path.getsize(file) > MAX_LABEL_FILE_BYTES:
        raise AnnotationError(f"{file}: over {MAX_LABEL_FILE_BYTES:,} bytes. Is it a label file?")
    with open(file, "rb") as stream:
        data = stream.read()
    start = len(BOM_UTF8) if data.startswith(BOM_UTF8) else 0
    try:
        content: T = _decoder(kind).decode(memoryview(data)[start:])
    except _FAULTS as error:
        byte = re.search(r"\(byte (\d+)\)$", str(error))
        end = start + int(byte[1]) if byte else len(data) if "truncated" in str(error) else None
        raise _error(file if end is None else f"{file}:{data.count(10, 0, end) + 1}", error) from None
    return content


def entry(raw: msgspec.Raw, kind: type[T], file: Path, key: object) -> T:
    try:
        content: T = _decoder(kind).decode(raw)
    except _FAULTS as error:
        raise _error(f"{file}: entry {str(key)[:80]}", error) from None
    return content


def _error(place: Path | str, error: Exception) -> AnnotationError:
    return AnnotationError(f"{place}: not the JSON of this source: {error}. Download it again.")
