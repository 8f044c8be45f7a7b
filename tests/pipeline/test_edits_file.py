"""Reading the edits file as people save it, and writing decisions into it."""

import csv
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given
from hypothesis import strategies as st

from stcurate import StcurateError
from stcurate.store import edits as module
from stcurate.store.edits import Edit, Editor, editing, is_edits_file, read_edits

EXPECTED = {
    "a/1.jpg": Edit("a/1.jpg", "relabel", 'say "hi", twice', "007"),
    "a/2.jpg#3": Edit("a/2.jpg#3", "drop"),
}
SAVED = {
    "typed": 'id\taction\tlabel\twas\na/1.jpg\trelabel\tsay "hi", twice\t007\na/2.jpg#3\tdrop',
    "spreadsheet": (
        "\ufeffReview of May\t\t\t\r\n\t\t\t\r\n ID \tAction\tLabel\tWas\t\r\n"
        'a/1.jpg\tRelabel\t"say ""hi"", twice"\t007\t\r\n\t\t\t\r\na/2.jpg#3 \tDROP\t\t\r\n'
    ),
    "csv": 'was,label,action,id\n007, "say ""hi"", twice",relabel,a/1.jpg\n# later\n,,drop,a/2.jpg#3\n',
    "all quoted": (
        '"id";"action";"label";"was"\r"a/1.jpg";"relabel";"say ""hi"", twice";"007"\r'
        '"a/2.jpg#3";"drop";"";""\r'
    ),
    "joined": (
        'id\taction\tlabel\twas\na/1.jpg\trelabel\tsay "hi", twice\t007\n'
        "id\taction\tlabel\twas\na/2.jpg#3\tdrop\na/2.jpg#3\tdrop\n"
    ),
    "sorted": 'a/1.jpg\trelabel\tsay "hi", twice\t007\na/2.jpg#3\tdrop\nid\taction\tlabel\twas\n',
}


@pytest.fixture
def file(tmp_path):
    return tmp_path / "edits.tsv"


@pytest.mark.parametrize("how", SAVED)
def test_a_file_is_read_and_extended_however_it_was_saved(file, how):
    file.write_bytes(SAVED[how].encode())
    assert is_edits_file(file)
    assert read_edits(file) == EXPECTED
    more = {"b/1.png": Edit("b/1.png", "keep", "1;2,3", note="seen")}
    with editing(file) as edits:
        edits.update(more)
    assert read_edits(file) == EXPECTED | more
    with editing(file) as edits:
        del edits["a/2.jpg#3"]
    assert list(read_edits(file)) == ["a/1.jpg", "b/1.png"]


def test_typed_quotes_are_part_of_the_label(file):
    labels = ['"OPEN"', '"Good', 'food"', '5"', "'tis"]
    file.write_text("id\taction\tlabel\n" + "".join(f"a/{n}\trelabel\t{x}\n" for n, x in enumerate(labels)))
    assert [edit.label for edit in read_edits(file).values()] == labels


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        (b"a/1\trelable\tx", ":2: unknown action 'relable'. Did you mean 'relabel'"),
        (b"a/1 drop", ":2: expected an id and an action"),
        (b"a/1\trelabel\t", ":2: no label to give a/1"),
        (b"a/1\trelabel\tx\ty", ":2: 4 cells under a header of 3"),
        (b"a/1\tdrop\n\na/1\tkeep", ":4: line 2 decides otherwise"),
        (b"a/1\trelabel\tx\na/1\trelabel\ty", ":3: line 2 decides otherwise"),
        (b"a/1\trelabel\tcaf\xe9", ":2: not valid UTF-8"),
        (b"a/1\trelabel\t" + b"x" * 10_001, ":2: the label of a/1 has over 10,000"),
    ],
)
def test_a_bad_line_is_named(file, lines, message):
    file.write_bytes(b"id\taction\tlabel\n" + lines)
    with pytest.raises(StcurateError, match=message):
        read_edits(file)


def test_a_file_past_the_limit_is_refused(file, monkeypatch):
    monkeypatch.setattr(module, "MAX_EDITS_BYTES", 10)
    file.write_text("id\taction\tlabel\n")
    with pytest.raises(StcurateError, match="over 10 bytes"):
        read_edits(file)


def test_another_file_is_never_written_to(file):
    file.write_text("1.jpg\tword\n")
    with pytest.raises(StcurateError, match="not an edits file"), editing(file) as edits:
        edits["a/1"] = Edit("a/1", "drop")
    assert file.read_text() == "1.jpg\tword\n"


def test_other_lines_and_columns_stay_and_undo_restores_the_file(file):
    text = b"# May\r\nid\taction\tlabel\twho\r\na/1\trelabel\tone\tme\r\n\r\na/2\tDrop\r\n"
    file.write_bytes(text)
    with editing(file) as edits:
        before = dict(edits)
        edits.update({"a/1": Edit("a/1", "keep"), "a/3": Edit("a/3", "drop")})
    assert file.read_bytes() == text.replace(b"relabel\tone", b"keep\t") + b"a/3\tdrop\t\t\r\n"
    with editing(file) as edits:
        edits.clear()
        edits.update(before)
    assert file.read_bytes() == text


def test_changes_by_hand_between_two_decisions_are_seen(file):
    editor = Editor(file)
    for change in (lambda text: text + "a/1\tdrop\n", lambda text: text.replace("drop", "keep")):
        with editor.editing():
            pass
        file.write_text(change(file.read_text()))
        with editor.editing() as edits:
            assert edits == read_edits(file) != {}
    file.write_text(file.read_text() + "a/2\n")
    for _ in range(2):
        with pytest.raises(StcurateError, match=":3: expected an id"), editor.editing():
            pass


def test_an_editor_does_not_parse_what_it_has_written(file, monkeypatch):
    file.write_text("id,action\n# first\na/1,drop\na/1,drop\na/2,keep")
    editor = Editor(file)
    editor.current()
    for name, label in [("a/3", "x"), ("a/1", "y"), ("a/3", None), ("a/4", "z"), ("a/1", None), ("a/4", "w")]:
        with monkeypatch.context() as patch:
            patch.setattr(module, "_parse", None)
            with editor.editing() as edits:
                edits.update({name: Edit(name, "relabel", label)}) if label else edits.pop(name)
            assert editor.current() == edits
        assert read_edits(file) == edits
    assert file.read_text() == "id,action,label\n# first\na/2,keep\na/4,relabel,w\n"


def test_writers_at_the_same_time_lose_nothing(file):
    def decide(number):
        with editing(file) as edits:
            edits[f"a/{number}"] = Edit(f"a/{number}", "drop")

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(decide, range(12)))
    assert len(read_edits(file)) == 12


TEXTS = st.lists(st.sampled_from([*"\t\n\r\"',;=@+-# aé0", "drop"]), max_size=8).map("".join)
TEXTS = TEXTS.filter(lambda text: "\r\n" not in text)  # which is read as a line end of any kind


@given(st.lists(st.tuples(TEXTS, TEXTS, TEXTS), max_size=4), st.sampled_from("\t,"))
def test_any_text_comes_back_and_is_no_formula(tmp_path_factory, texts, separator):
    file = tmp_path_factory.mktemp("edits") / "edits.tsv"
    file.write_text(separator.join(module.COLUMNS))
    written = {f"a/{n}": Edit(f"a/{n}", "keep", *cells) for n, cells in enumerate(texts)}
    with editing(file) as edits:
        edits.update(written)
    assert read_edits(file) == written
    with file.open(newline="", encoding="utf-8") as stream:
        rows = list(csv.reader(stream, delimiter=separator))
    assert [len(row) for row in rows] == [len(module.COLUMNS)] * (len(texts) + 1)
    assert not any(cell.startswith(tuple("=+-@\t\r")) for row in rows for cell in row)
