"""Whatever a label file holds, the outcome is records, or an error of ours that names the file."""

import io
import json
import os

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from openpyxl import Workbook

from stcurate.errors import StcurateError
from stcurate.pipeline.parse import parse

POINTS = [[1, 1], [9, 1], [9, 9], [1, 9]]
SAMPLE = {"img_path": "a.png", "width": 9, "height": 9, "instances": [{"text": "A", "bbox": [1, 1, 9, 9]}]}
SHAPES = [{"label": "A", "points": POINTS[::2], "shape_type": kind} for kind in ("rectangle", "circle")]


def binary(kind):
    buffer = io.BytesIO()
    if kind == "xlsx":
        (book := Workbook()).active.append(["a.png", "ONE"])
        book.save(buffer)
    else:
        pq.write_table(
            pa.table({"image": [b"x"], "label": ["A"], "split": ["val"]}), buffer, compression="none"
        )
    return buffer.getvalue()


SEEDS = {
    "list.txt": "a.png\tONE\nd/b.png\tTWO\n",
    "spaced.txt": 'image label\na.png ONE two\nd/b.png "TWO"\n',
    "table.csv": 'Title\nimage,label,split,set\na.png,"A, ""b""",train,x\nd/b.png,TWO,val,y\n',
    "words.txt": 'a.png, "ONE"\nd/b.png, "TWO"\n',
    "lines.jsonl": '{"filename": "a.png", "text": "A", "split": "val"}\n{"filename": "d/b.png", "text": 1}\n',
    "Label.txt": f"a.png\t{json.dumps([{'transcription': 'A', 'points': POINTS}])}\nd/b.png\t[]\n",
    "gt_a.txt": '1,1,9,1,9,9,1,9,Latin,ONE\n1 1 9 9 "TWO"\n',
    "a.gt.txt": "ONE\n",
    "a.json": json.dumps({"imagePath": "a.png", "imageWidth": 9, "imageHeight": 9, "shapes": SHAPES}),
    "mmocr.json": json.dumps({"data_list": [SAMPLE]}),
    "map.json": '{"a.png": "ONE", "d/b.png": 2}',
    "array.json": '[{"image": "a.png", "label": "ONE"}, {"image": "d/b.png", "label": null}]',
    "book.xlsx": binary("xlsx"),
    "rows.parquet": binary("parquet"),
}
PIECES = [
    *(bytes([byte]) for byte in b'\t\n\r ,;|"\\/[]{}:#.-0\0\xff'),
    *(
        b"",
        b"..",
        b"C:/",
        b".png",
        b"a.png",
        b"null",
        b"1e999",
        b"nan",
        b"9" * 30,
        b"\\ud800",
        b"\\u0000",
        b'""',
    ),
    "é\ufeff".encode(),
]
EDITS = st.lists(
    st.tuples(st.floats(0, 1), st.integers(0, 8), st.sampled_from(PIECES)), min_size=1, max_size=4
)
OPTIONS = [
    {},
    {},
    {"columns": "1,2"},
    {"columns": "2,3-"},
    {"format": "quoted"},
    {"remap": "d/=d"},
    {"split": "test"},
]


@pytest.mark.parametrize("name", SEEDS)
@settings(
    suppress_health_check=[HealthCheck.function_scoped_fixture],
    max_examples=int(os.environ.get("STCURATE_FUZZ_EXAMPLES", 60)),
)
@given(EDITS, st.sampled_from(OPTIONS), st.booleans())
def test_damaged_label_files(shop, name, edits, options, whole_folder):
    data = bytearray(seed.encode() if isinstance(seed := SEEDS[name], str) else seed)
    for where, length, piece in edits:
        at = int(where * len(data))
        data[at : at + (length if isinstance(seed, str) else len(piece))] = piece
    for file, content in (("a.png", b""), ("d/b.png", b""), (name, bytes(data))):
        shop.put(file, content)
    try:
        parts = shop.parts("" if whole_folder else name, **options)
    except StcurateError as error:
        assert name in str(error)  # noqa: PT017
    else:
        assert len(parse(parts)[0]) > 0
