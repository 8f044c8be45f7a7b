"""The manifest: one row per annotation, kept or not."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from stcurate.errors import StcurateError
from stcurate.store.dtypes import pandas_type

FILE = "manifest.parquet"
SPLITS = ("train", "val", "test", "unlabeled")

SCHEMA = pa.schema(
    [
        ("id", pa.string()),
        ("source", pa.string()),
        ("set", pa.string()),
        ("split", pa.string()),
        ("image", pa.string()),
        ("polygon", pa.list_(pa.float64())),
        ("label", pa.string()),
        ("width", pa.int32()),
        ("height", pa.int32()),
        ("reason", pa.string()),
        ("match", pa.string()),
        ("index", pa.int64()),
        ("score", pa.float32()),
        ("pseudo_label", pa.string()),
        ("confidence", pa.float32()),
        ("part", pa.int32()),  # position in build.json's `parts`, which says where `image` is
        ("digest", pa.uint64()),  # XXH3-64 of the encoded crop; null where none was cut
        ("edit", pa.string()),  # the action of the edit that names the row
        ("original_label", pa.string()),  # null unless an edit has changed the label; empty if it had none
        ("overrules", pa.string()),  # the gravest verdict against which a `keep` edit holds
        ("family", pa.uint64()),  # equal for samples that must stay on one side of a split
    ]
)

# Every reason for a drop, in the order of the steps that give them.
REASONS = {
    "not_in_variant": "not part of this variant of the benchmark",
    "bad_annotation": "a line of the source's label file that cannot be read",
    "dead_link": "a listed photo that is not on disk: its link is dead, or was not fetched",
    "borrowed_photo": "from a part of the source that repeats a labeled dataset",
    "not_detected": "an unlabeled photo, in which a dry run seeks no words",
    "no_text": "an unlabeled photo in which no word was found",
    "low_score": "the detector is less sure of its line than the recipe asks",
    "upside_down": "a detected line that reads better the other way up",
    "low_confidence": "the recogniser is less sure of its text than the recipe asks",
    "too_short": "a detected word of too few letters and digits",
    "no_labels": "an image for which the source has no labels",
    "exif_frame": "a photo with an EXIF turn, whose outlines do not show which way up they were drawn",
    "dont_care": "marked as illegible or to be ignored",
    "empty_label": "no text",
    "charset": "characters outside the recipe's set",
    "too_long": "a label over the recipe's length",
    "bad_box": "an outline with no area, or outside its photo",
    "vertical": "taller than wide",
    "too_small": "a side under the recipe's minimum",
    "image_missing": "no such image file",
    "image_unreadable": "the image is empty, cut short or damaged",
    "photo_size": "the photo has another size than the one its outlines were drawn on",
    "leak": "the same pixels as a crop in a more protected split",
    "near_copy": "an augmented, padded or neighbouring-frame version of a crop in a more protected split",
    "shared_photo": "its photo gives words to a more protected split",
    "label_conflict": "copies whose labels differ, with no majority",
    "duplicate": "the same pixels as another crop in its split",
    "repeated_text": "a detected text that has reached the recipe's cap",
    "rejected": "dropped by an edit",
    "not_selected": "sound, but left out by the recipe's selection, --only or --where",
}

_ROW_GROUP = 1 << 16
_NULLABLE = {pa.int32(): pd.Int32Dtype(), pa.int64(): pd.Int64Dtype(), pa.uint64(): pd.UInt64Dtype()}


def write(rows: pd.DataFrame, path: Path) -> None:
    """Write the schema's columns, in groups small enough to read one for a page of rows."""
    repeated = ["source", "set", "split", "reason", "part", "edit"]
    with pq.ParquetWriter(path, SCHEMA, compression="zstd", use_dictionary=repeated) as writer:
        for start in range(0, len(rows), _ROW_GROUP):
            group = rows.iloc[start : start + _ROW_GROUP]
            columns = [
                pa.array(group[field.name]).cast(field.type)
                if field.name in group
                else pa.nulls(len(group), field.type)
                for field in SCHEMA
            ]
            writer.write_table(pa.table(columns, schema=SCHEMA))


def read(path: Path, columns: Sequence[str] | None = None) -> pd.DataFrame:
    """Read a manifest. A column that is newer than the file comes back as nulls.

    Integers stay integers where some are null, and outlines stay in Arrow's compact form.
    """
    rows: pd.DataFrame = read_table(path, columns).to_pandas(types_mapper=_nullable_type)
    return rows


def read_table(path: Path, columns: Sequence[str] | None = None) -> pa.Table:
    """Read a manifest as `read` does, but leave it in Arrow."""
    try:
        with pq.ParquetFile(path) as file:
            table = file.read(columns)
    except (OSError, pa.ArrowException) as error:
        raise StcurateError(f"{path}: cannot be read: {error}. Run the build again.") from None
    return with_missing_columns(table, columns)


def with_missing_columns(table: pa.Table, columns: Sequence[str] | None = None) -> pa.Table:
    """Add, as nulls, those of the schema's `columns` that a table from an older manifest lacks."""
    for field in SCHEMA:
        if field.name not in table.column_names and (columns is None or field.name in columns):
            table = table.append_column(field, pa.nulls(table.num_rows, field.type))
    return (
        table if columns is None else table.select([name for name in columns if name in table.column_names])
    )


def _nullable_type(kind: pa.DataType) -> pd.api.extensions.ExtensionDtype | None:
    return _NULLABLE.get(kind) or pandas_type(kind)
