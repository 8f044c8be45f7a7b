"""A model's predictions as a file: JSON Lines, or a table with a header."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from stcurate.errors import StcurateError
from stcurate.formats.cells import heading
from stcurate.formats.lines import Origin, numbered_lines
from stcurate.formats.named_columns import read_named_columns
from stcurate.store import files

_ORIGIN = Origin("Mend or delete that line.", "Save it as UTF-8.")
_CHUNK = 1 << 15  # rows held as Python objects at a time
# The headings that each column may have, best first. `label` is the truth, and never the prediction.
# `text` comes last, as beside any of the others it is the truth too.
_HEADINGS = {
    "id": ("id", "sample_id", "sample"),
    "split": ("split",),
    "set": ("set", "dataset"),
    "index": ("index", "idx"),
    "label": ("label",),
    "prediction": (
        *(
            "prediction",
            "predictions",
            "prediction_text",
            "pred",
            "preds",
            "pred_text",
            "pred_label",
            "pred_str",
        ),
        *("predicted", "predicted_text", "predicted_label", "reading", "hypothesis", "hyp", "rec_text"),
        *("ocr", "ocr_text", "output", "text"),
    ),
    "confidence": ("confidence", "conf", "score"),
}
_NEEDED = "Each row needs a `prediction`, and either an `id` or a `set` and an `index`."
_SCHEMA = pa.schema(
    {name: pa.string() for name in _HEADINGS}
    | {"index": pa.int64(), "confidence": pa.float64(), "line": pa.int64()}
)
_NUMBERED_ID = r"^(?:(?P<split>train|val|test|unlabeled)/)?(?P<set>[^/]+)[#:](?P<index>\d{1,18})$"


class Prediction(msgspec.Struct, kw_only=True):
    """One line of a predictions file. An image that is in no LMDB has its path as its `id`."""

    id: str
    split: str | None = None
    set: str | None = None
    index: int | None = None
    label: str | None = None
    prediction: str | None  # None where the image cannot be decoded
    confidence: float | None = None
    correct: bool | None = None


def refuse_other_file(path: Path) -> None:
    """Stop, before the work is done, if writing predictions to `path` would destroy something else."""

    def holds_predictions(head: bytes) -> bool:
        try:
            msgspec.json.decode(head.partition(b"\n")[0], type=Prediction)
        except msgspec.DecodeError:
            return False
        return True

    files.refuse_foreign(path, "a file of predictions", holds_predictions)


def write_predictions(path: Path, rows: Iterable[Prediction]) -> None:
    refuse_other_file(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    with files.replacing(path) as draft, draft.open("wb") as file:
        file.writelines(msgspec.json.encode(row) + b"\n" for row in rows)


def read_predictions(path: Path) -> pa.Table:
    """Read every row, with nulls in the columns that the file lacks, and its `line`."""
    if not path.is_file():
        raise StcurateError(f"{path}: no such file of predictions.")
    first = "" if path.suffix.lower() == ".xlsx" else next(numbered_lines(path, _ORIGIN), (0, ""))[1]
    rows = _json_rows(path) if first.lstrip().startswith(("{", "[")) else _table_rows(path)
    chunks, chunk = [_SCHEMA.empty_table()], []
    for row in rows:
        chunk.append(row)
        if len(chunk) == _CHUNK:
            chunks.append(_as_table(chunk))
            chunk = []
    return pa.concat_tables([*chunks, _as_table(chunk)] if chunk else chunks)


def readings_for(samples: pa.Table, path: Path) -> pa.Table:
    """Return a row of the file for each of `samples`. Its `line` is null where the file has none.

    `samples` has the columns `id`, `split`, `set`, `index` and `label`. Rows are paired by id if any id is
    known, so that predictions outlast a rebuild, and otherwise by set and index.
    """
    found = read_predictions(path)
    position = _positions(path, found, found["id"], samples["id"])
    if (position < 0).all():
        position = _positions_by_index(path, _with_numbered_ids(found), samples)
    elif _has_numbered_ids(samples):
        _refuse_other_labels(path, found, samples, position)
    return found.take(pa.array(position, mask=position < 0))


def _has_numbered_ids(samples: pa.Table) -> bool:
    """Tell the samples of LMDBs that are no build. Their ids only count them, and so fit other data too."""
    first = samples.slice(0, 1).to_pylist()[0]
    place = f"{first['set']}#{first['index']}"
    return first["id"] in (place, f"{first['split']}/{place}")


def _json_rows(path: Path) -> Iterator[tuple[Any, ...]]:
    keys: dict[tuple[str, ...], list[str | None]] = {}  # by the keys that a row has
    for number, line in numbered_lines(path, _ORIGIN):
        try:
            row = msgspec.json.decode(line, type=dict)
        except (msgspec.DecodeError, RecursionError) as error:
            raise StcurateError(
                f"{path}:{number}: not a JSON object: {error}. Write one object on each line. {_NEEDED}"
            ) from None
        if (names := tuple(row)) not in keys:
            keys[names] = _find_columns(names, f"{path}:{number}")
        yield _checked(list(map(row.get, keys[names])), path, number)


def _table_rows(path: Path) -> Iterator[tuple[Any, ...]]:
    texts = _HEADINGS["prediction"]
    others = [name for headings in _HEADINGS.values() for name in headings if name not in texts]
    keys: list[str | None] = []
    for number, row in read_named_columns(path, (), others, one_of=texts, numbers=_HEADINGS["confidence"]):
        keys = keys or _find_columns(list(row), str(path))
        yield _checked([row.get(key or "") for key in keys], path, number)


def _find_columns(header: Sequence[str], place: str) -> list[str | None]:
    """Return the file's name for each of our columns."""
    names = {heading(name): name for name in header}
    found = {
        column: next((names[name] for name in map(heading, headings) if name in names), None)
        for column, headings in _HEADINGS.items()
    }
    if found["prediction"] is None or (found["id"] is None and found["index"] is None):
        raise StcurateError(f"{place}: found the columns {', '.join(header)[:200]}. {_NEEDED}")
    return list(found.values())


def _checked(values: list[Any], path: Path, line: int) -> tuple[Any, ...]:
    """Give each value the type of its column."""
    id_, split, set_, index, label, prediction, confidence = values
    try:
        index = None if index in (None, "") else int(str(index).removesuffix(".0"))
        if index is not None and abs(index) >= 1 << 63:
            raise ValueError
    except ValueError:
        raise StcurateError(f"{path}:{line}: the index {index!r} is no whole number. Count from 1.") from None
    try:  # a spreadsheet may save a decimal comma
        confidence = None if confidence in (None, "") else float(str(confidence).replace(",", "."))
    except ValueError:  # such as `n/a`; no score rests on it
        confidence = None
    texts = [id_, split, set_, label, prediction]
    for at, value in enumerate(texts):
        if type(value) is int:
            texts[at] = str(value)
        elif value is not None and type(value) is not str:
            raise StcurateError(f"{path}:{line}: {str(value)[:80]} is not text. Put it in quotes.")
    id_, split, set_, label, prediction = texts
    id_, split, set_ = ((name or "").strip() or None for name in (id_, split, set_))
    return id_, split, set_, index, label, prediction, confidence, line


def _as_table(rows: list[tuple[Any, ...]]) -> pa.Table:
    return pa.table([list(column) for column in zip(*rows, strict=True)], schema=_SCHEMA)


def _positions(path: Path, found: pa.Table, keys: Any, wanted: Any) -> NDArray[np.intp]:
    """Return the row of `found` that has each wanted key, or -1. Refuse two predictions for a sample."""
    keys, wanted = keys.cast(pa.string()), wanted.cast(pa.string())
    position = np.asarray(pc.index_in(wanted, keys, skip_nulls=True).fill_null(-1), np.intp)
    used = np.flatnonzero(np.asarray(pc.is_in(keys, wanted, skip_nulls=True)))
    if len(used) > len(np.unique(position[position >= 0])):
        rows = pd.DataFrame({"key": keys.take(used).to_pandas()})
        rows[["prediction", "line"]] = found.select(["prediction", "line"]).take(used).to_pandas()
        distinct = rows.drop_duplicates(["key", "prediction"])
        if (repeats := distinct[distinct.duplicated("key")]).size:
            key, _, line = repeats.iloc[0]
            earlier = distinct.loc[distinct["key"] == key, "line"].iloc[0]
            raise StcurateError(
                f"{path}:{line}: line {earlier} has another prediction for this sample. Keep one of them, or "
                "add a `set` or `split` column that tells the samples apart."
            )
    return position


def _with_numbered_ids(found: pa.Table) -> pa.Table:
    """Take the split, set and index from ids such as `test/svt#12`, where the file has no index."""
    if found["index"].null_count < len(found):
        return found
    parts = pc.extract_regex(found["id"], _NUMBERED_ID)
    for name in ("split", "set", "index"):
        column = pc.struct_field(parts, name)
        column = pc.if_else(pc.equal(column, ""), None, column).cast(_SCHEMA.field(name).type)
        found = found.set_column(_SCHEMA.get_field_index(name), name, column)
    return found


def _positions_by_index(path: Path, found: pa.Table, samples: pa.Table) -> NDArray[np.intp]:
    if (zero := pc.index(found["index"], 0).as_py()) >= 0:
        line = found["line"][zero]
        raise StcurateError(f"{path}:{line}: index 0, but an LMDB counts from 1. Add 1 to every index.")
    if not len(samples) or found["index"].null_count == len(found):
        return np.full(len(samples), -1)
    stated = [name for name in ("split", "set") if not found[name].null_count + samples[name].null_count]

    def keys(table: pa.Table) -> Any:
        columns = (pc.utf8_lower(table[name].cast(pa.string())) for name in (*stated, "index"))
        return pc.binary_join_element_wise(*columns, "/")

    wanted = keys(samples)
    if pc.count_distinct(wanted).as_py() < len(wanted) - wanted.null_count:
        lacking = " and ".join(f"`{name}`" for name in ("set", "split") if name not in stated)
        raise StcurateError(f"{path}: several sets have each index. Add {lacking} to every row, or an `id`.")
    position = _positions(path, found, keys(found), wanted)
    _refuse_other_labels(path, found, samples, position)
    return position


def _refuse_other_labels(path: Path, found: pa.Table, samples: pa.Table, position: NDArray[np.intp]) -> None:
    """Refuse a file whose labels show that its indices count the samples of some other set."""
    found, samples = found.take(position[position >= 0]), samples.select(["label"]).filter(position >= 0)

    def letters(table: pa.Table, others: str) -> Any:
        return pc.replace_substring_regex(pc.utf8_lower(table["label"].cast(pa.string())), others, "")

    # Trainers write labels as they compare them, which may be without the letters beyond ASCII.
    stated = letters(found, r"[^\pL\pN]")
    differs = pc.and_(
        *(pc.not_equal(stated, letters(samples, others)) for others in (r"[^\pL\pN]", "[^0-9a-z]"))
    )
    if 2 * (pc.sum(differs).as_py() or 0) > pc.count(differs).as_py():
        at = pc.index(differs, True).as_py()
        raise StcurateError(
            f"{path}:{found['line'][at]}: the label is {found['label'][at].as_py()!r}, but that "
            f"sample has {samples['label'][at].as_py()!r}, and most rows differ so. These predictions "
            "are for other data: name the data that was read."
        )
