"""The language of `--where`."""

import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from stcurate import StcurateError
from stcurate.store.where import parse_where

ROWS = pa.table(
    {
        "label": ["$5", "Sale", "007", None, "a=b & it's"],
        "width": pa.array([50, 120, 101, None, 300], pa.int32()),
        "height": pa.array([50, 20, 30, None, 0], pa.int32()),
        "split": ["train", "val", "train", "unlabeled", "test"],
        "reason": [None, "leak", None, None, "vertical"],
        "confidence": pa.array([0.9, 0.7, None, 0.95, None], pa.float32()),
        "digest": pa.array([2**64 - 1, 2**64 - 2, 1, None, 2], pa.uint64()),
    }
)


@pytest.mark.parametrize(
    ("text", "rows"),
    [
        ("width > 100", [1, 2, 4]),
        ("not width > 100", [0, 3]),
        ("100 < width <= 120", [1, 2]),
        ("width > 100 & height < 25", [1, 4]),
        ("Width>100 AND split='train'", [2]),
        ("width / height > 3.5", [1, 4]),
        ("reason != 'leak'", [0, 2, 3, 4]),
        ("reason IS NULL", [0, 2, 3]),
        ("reason is not None", [1, 4]),
        ("split in ('val', 'test')", [1, 4]),
        ("split not in ('train')", [1, 3, 4]),
        ("reason in ['leak', None]", [0, 1, 2, 3]),
        ("'$' in label", [0]),
        ("'$' not in label", [1, 2, 3, 4]),
        ('label == "a=b & it\'s"', [4]),
        ("label.lower() == 'sale' or label.isdigit()", [1, 2]),
        ("label.str.len() == 2", [0]),
        (r"label.matches('^\d+$')", [2]),
        (r"label.matches(r'^\d+$')", [2]),
        (r"label.str.contains('\d')", [0, 2]),
        ("label = 'a=b & it''s' or label = ''", [4]),
        (r"label == 'a=b & it\'s'", [4]),
        ("confidence >= 0.9", [0, 3]),
        ("confidence == 0.7", [1]),
        (f"digest == {2**64 - 1} or digest in [1]", [0, 2]),
        ("true", [0, 1, 2, 3, 4]),
    ],
)
def test_a_condition_keeps_the_same_rows_of_a_table_and_a_data_frame(text, rows):
    frame = ROWS.to_pandas(types_mapper=pd.ArrowDtype).astype({"split": "category"})
    for data in (ROWS, frame):
        assert parse_where(text).mask(data).nonzero()[0].tolist() == rows


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("widht > 1", "Did you mean 'width'"),
        ("split == train", "put it in quotes: 'train'"),
        ("split == 'trian'", "Did you mean 'train'"),
        ("edit == 'relabelled'", "Did you mean 'relabel'"),
        ("label == 7", "label is text, and 7 is a number"),
        ("width", "is no condition"),
        ("width >", "cannot be read"),
        ("label.matches('(')", "missing \\)"),
        ("__import__('os').system('true')", "is none of"),
        ("open('/etc/passwd')", "is none of"),
        ("label.__class__ == 1", "not understood"),
        ("label * 9999999999 == 'a'", "not a number"),
        ("width ** 99 > 1", "not understood"),
        ("(" * 5000 + "width" + ")" * 5000, "cannot be read"),
        ("width" + " + 1" * 900 + " > 0", "too many terms"),
        ("x" * 100_001, "over 100,000"),
    ],
    ids=lambda value: value[:30],
)
def test_a_mistake_is_named_before_any_data_is_read(text, message):
    with pytest.raises(StcurateError, match=message):
        parse_where(text)


def test_a_column_that_the_data_lacks_is_named():
    with pytest.raises(StcurateError, match="no column 'source'"):
        parse_where("source == 'svt'").mask(ROWS)


numbers = st.sampled_from(["width", "height", "3", "width - height", "2 * height"])
comparisons = st.tuples(numbers, st.sampled_from(["<", "<=", "==", "!=", ">"]), numbers).map(" ".join)
conditions = st.recursive(
    comparisons,
    lambda inner: (
        st.tuples(inner, st.sampled_from(["and", "or", "and not"]), inner).map(" ".join)
        | inner.map("({})".format)
    ),
    max_leaves=5,
)


@given(conditions, st.lists(st.tuples(st.integers(0, 6), st.integers(0, 6)), min_size=1, max_size=8))
def test_a_condition_means_what_it_does_in_python(text, sizes):
    rows = pd.DataFrame(sizes, columns=["width", "height"])
    assert parse_where(text).mask(rows).tolist() == [eval(text, {"width": w, "height": h}) for w, h in sizes]
