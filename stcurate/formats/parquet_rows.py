"""Parquet files whose rows name their images, or hold them."""

from collections.abc import Iterator
from itertools import repeat
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from stcurate.errors import AnnotationError
from stcurate.formats import columns, json_rows
from stcurate.formats.label_file import HEAD_LINES, LabelFile
from stcurate.formats.listing import ListFormat, Listing, Row, no_text, place
from stcurate.formats.outline_columns import is_outline_heading
from stcurate.formats.records import Record
from stcurate.limits import MAX_UNPACKED_BYTES
from stcurate.store.containers import image_column

_BATCH_ROWS = 4096


def _read(file: LabelFile) -> Listing:
    table, images, others = _open(file)
    rows = (row for batch in table.to_batches(_BATCH_ROWS) for row in batch.to_pylist())
    head = table.slice(0, HEAD_LINES).to_pylist()
    if images is None:
        if not head or not json_rows.names_images(file, head[0]):
            raise no_text(file.path, "a Parquet file that neither holds nor names images")
        return json_rows.read_objects(file, enumerate(rows, 1), "a Parquet list", "row")

    header = [images.partition(".")[0], *table.column_names]
    labeled = bool(file.spec.columns) or any(map(columns.is_label_heading, header))
    unknown = {*table.column_names, *others} - {"id", "split", "set", file.group_column}
    if not labeled and unknown:
        raise AnnotationError(
            f"{file.path}: none of its columns ({', '.join([*header, *others])}) is known as a label. "
            f"Name one that holds text, as in --columns {header[0]},NAME."
        )
    sample = [[None, *row.values()] for row in head] or [[None] * len(header)]
    if labeled:
        chosen = columns.choose(file, header, sample, 0, str(file.path))
    else:
        chosen = columns.Columns(0, None, header.index("split") if "split" in header else None)
    if chosen.width > len(header) or chosen.label == 0:
        raise AnnotationError(f"{file.path}: --columns: its columns are {', '.join(header)}.")
    if chosen.label and pa.types.is_integer(table[header[chosen.label]].type):
        raise AnnotationError(
            f"{file.path}: '{header[chosen.label]}' holds class numbers. "
            "Name a column of text with --columns."
        )
    records = _embedded(file, rows if table.num_columns else repeat({}, table.num_rows), chosen)
    traits = chosen.traits("Parquet with images")
    return Listing(traits, records, "row", labeled=labeled, embedded=True)


def _open(file: LabelFile) -> tuple[pa.Table, str | None, list[str]]:
    """Return the columns that may matter, the column of images, and the names of the others."""
    try:
        with file.path.open("rb") as stream:
            parquet = pq.ParquetFile(stream)
            groups = map(parquet.metadata.row_group, range(parquet.num_row_groups))
            if any(group.total_byte_size > MAX_UNPACKED_BYTES for group in groups):
                raise ValueError(f"a row group has over {MAX_UNPACKED_BYTES:,} bytes")
            schema = parquet.schema_arrow
            images = image_column(schema)
            wanted = [
                field.name for field in schema if _is_scalar(field.type) or is_outline_heading(field.name)
            ]
            table = parquet.read(wanted)
            table.validate(full=True)
    except (OSError, ValueError, pa.ArrowException) as error:
        raise AnnotationError(f"{file.path}: cannot be read as Parquet: {error}. Write it again.") from None
    return (
        table,
        images,
        [name for name in schema.names if name not in (*wanted, str(images).partition(".")[0])],
    )


def _embedded(file: LabelFile, rows: Iterator[dict[str, Any]], chosen: columns.Columns) -> Iterator[Row]:
    has_extras = chosen.has_extras
    for number, row in enumerate(rows, 1):
        cells, where = [None, *row.values()], place(file.path, number, "row")
        label = None if chosen.label is None else json_rows.label_text(cells[chosen.label], where)
        record = Record(f":{number}", label)
        yield number, record, columns.read_extras(record, cells, chosen, where) if has_extras else None


def _is_scalar(kind: Any) -> bool:
    kind = kind.value_type if pa.types.is_dictionary(kind) else kind
    tests = (pa.types.is_string, pa.types.is_large_string, pa.types.is_integer, pa.types.is_floating)
    return pa.types.is_boolean(kind) or any(test(kind) for test in tests)


FORMAT = ListFormat("parquet", "parquet", lambda _: True, _read)
