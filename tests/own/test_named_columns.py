import csv
import io

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from stcurate.errors import StcurateError
from stcurate.formats.named_columns import read_named_columns


def read(shop, content):
    return [row for _, row in read_named_columns(shop.put("t.txt", content), ["id", "label"], ["note"])]


@pytest.mark.parametrize(
    "content",
    [
        'id\tlabel\na\t"OPEN"\nb\t007',
        '\ufeffMy edits;;\r\n;;\r\nLabel ;ID;\r\n"""OPEN""";a;\r\n;;\r\n007;b;\r\n',
        '"id"\t"label"\n"a"\t"""OPEN"""\n"b"\t"007"\n',
        'id,seen,label\na,,"""OPEN"""\nid,seen,label\nb,,007\n',
    ],
)
def test_every_spelling_gives_the_same_rows(shop, content):
    assert read(shop, content) == [{"id": "a", "label": '"OPEN"'}, {"id": "b", "label": "007"}]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("a\tONE\n", "no header with the columns id, label"),
        ("id,label\na,one, two\n", ":2: 3 fields"),
        ("id,label,Label\n", "two columns"),
    ],
)
def test_an_ambiguous_table_is_refused(shop, content, message):
    with pytest.raises(StcurateError, match=message):
        read(shop, content)


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(st.text('a,;\t"|', max_size=5), min_size=1, max_size=4), st.sampled_from("\t,;"))
def test_whatever_a_csv_writer_wrote_is_read_back(shop, labels, separator):
    buffer = io.StringIO()
    csv.writer(buffer, delimiter=separator).writerows([("id", "label"), *(("a", label) for label in labels)])
    assert [row["label"] for row in read(shop, buffer.getvalue())] == labels
