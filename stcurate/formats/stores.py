"""Formats that hold their images: LMDBs and Parquet files."""

from collections.abc import Iterator
from itertools import count, repeat
from pathlib import Path
from typing import Any

import lmdb
import pyarrow as pa
import pyarrow.parquet as pq

from stcurate.errors import AnnotationError
from stcurate.formats import columns
from stcurate.formats.listing import SAMPLE, Listing, Row
from stcurate.formats.records import Record
from stcurate.formats.structured import from_objects
from stcurate.limits import MAX_UNPACKED_BYTES
from stcurate.recipe import Input
from stcurate.store.containers import image_column
from stcurate.store.lmdbs import Reader, image_key, label_key


def read_lmdb(path: Path, *, labeled: bool) -> Iterator[Record]:
    """Every record that `num-samples` promises, and any that follow them or are numbered from 0."""
    try:
        with Reader(path) as reader:
            get, exists, promised = reader.txn.get, reader.txn.cursor().set_key, len(reader)
            first = 0 if exists(image_key(0)) else 1
            for index in count(first):
                if index >= first + promised and not exists(image_key(index)):
                    return
                image, label = image_key(index).decode(), get(label_key(index)) if labeled else None
                if label is None:
                    yield Record(image, "" if labeled else None, reason="bad_annotation" if labeled else None)
                else:
                    yield Record(image, label.decode())
    except UnicodeDecodeError:
        raise reader.damaged(f"label {index} is not UTF-8") from None
    except lmdb.Error as error:
        raise reader.damaged(error) from None


def read_parquet(file: Path, spec: Input) -> Listing | None:
    """Rows that name their images, or hold them."""
    try:
        with file.open("rb") as stream:
            parquet = pq.ParquetFile(stream)
            groups = map(parquet.metadata.row_group, range(parquet.num_row_groups))
            if any(group.total_byte_size > MAX_UNPACKED_BYTES for group in groups):
                raise ValueError(f"a row group has over {MAX_UNPACKED_BYTES:,} bytes")
            images = image_column(parquet.schema_arrow)
            flat = [field.name for field in parquet.schema_arrow if _is_flat(field.type)]
            table = parquet.read(flat)
            table.validate(full=True)
            total = parquet.metadata.num_rows
    except (OSError, ValueError, pa.ArrowException) as error:
        raise AnnotationError(f"{file}: cannot be read as Parquet: {error}. Write it again.") from None
    objects = enumerate((row for batch in table.to_batches(4096) for row in batch.to_pylist()), 1)
    if images is None:
        return from_objects(file, spec, objects, "a Parquet list", "row")

    header = [images.partition(".")[0], *flat]
    labeled = bool(spec.columns or columns.label_columns(header))
    sample = [[None, *row.values()] for row in table.slice(0, SAMPLE).to_pylist()] or [[None] * len(header)]
    chosen = columns.choose(header, sample if labeled else [[None]], 0, spec.columns, str(file))
    label, split, group = (header[at] if at and at < len(header) else None for at in chosen[1:4])
    if label is None and (labeled or set(flat) - {"id", "split", "set"}):
        raise AnnotationError(
            f"{file}: none of its columns ({', '.join(header)}) is known as a label. Name it, as in "
            f"--columns {header[0]},NAME."
        )
    if label and pa.types.is_integer(table[label].type):
        raise AnnotationError(f"{file}: '{label}' holds class numbers. Name a column of text with --columns.")

    def rows() -> Iterator[Row]:
        for number, row in objects if flat else enumerate(repeat(dict[str, Any](), total), 1):
            stated = split and columns.split_in(row[split], group and row[group], file, number, "row")
            yield number, Record(f":{number}", (row[label] or "") if label else None), stated

    return Listing("Parquet with images", rows(), unit="row", labeled=labeled, embedded=True)


def _is_flat(kind: Any) -> bool:
    kind = kind.value_type if pa.types.is_dictionary(kind) else kind
    return bool(pa.types.is_string(kind) or pa.types.is_large_string(kind) or pa.types.is_integer(kind))
