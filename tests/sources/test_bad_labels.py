"""Whatever a label file holds, the outcome is records or an error that names the place."""

import json
import re
from random import Random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stcurate.adapters.base import read_part
from stcurate.drawn import classic, recent, scenes
from stcurate.drawn.corpus import LAYOUTS
from stcurate.drawn.source_writer import SourceWriter
from stcurate.errors import AnnotationError
from stcurate.formats import json_file
from stcurate.store.folder import Folder

FILES = {
    "svt": "svt1/train.xml",
    "ic13": "*Training*/gt.txt",
    "ic13-scenes": "*Training*/gt_101.txt",
    "ic15-scenes": "*training*/gt_img_1.txt",
    "cocotext": "train_words_gt.txt",
    "cocotext-scenes": "cocotext.v2.json",
    "rctw": "train_gts/image_1.txt",
    "uber": "train/1Kx1K/truth_*1.txt",
    "art": "train_task2_labels.json",
    "lsvt": "train_full_labels.json",
    "mlt19": "words_part_1/gt.txt",
    "mlt19-scenes": "train_gt_t13/*1.txt",
    "rects": "gt_unicode/*1.json",
    "openimages": "*train_1.json",
    "textocr": "*train.json",
    "mjsynth": "mnt/*/*/*/annotation_train.txt",
    "totaltext": "txt_format/Train/poly_gt_img11.txt",
    "ctw1500": "ctw1500_train_labels/0001.xml",
    "wordart": "WordArt/train_label.txt",
    "union14m": "*/train_annos/*/train_easy.jsonl",
}
PIECES = [b"", b",", b'"', b"|", b"\t", b"\n", b"\r", b" ", b"_", b"\xff", b"\0", b"\xef\xbb\xbf", b"[", b"}"]
PIECES += [b"-", b"nan", b"1e999", b"9" * 30, b"null", b"\\ud800", b"&#99999999999;", b"[" * 3000]
EDITS = st.lists(
    st.tuples(st.integers(0, 1 << 16), st.integers(0, 12), st.sampled_from(PIECES)), min_size=1, max_size=3
)
VALUES = st.sampled_from(
    [None, True, -1, 0.5, 10**30, "", "x", [], [[]], [1], [[1, 2]], [None], {}, {"a": 1}]
)


@pytest.fixture(scope="module", params=FILES)
def drawn(request, tmp_path_factory):
    """A source's name, its folder, one of its label files and that file's sound bytes."""
    name, _, other = request.param.partition("-")
    writer = SourceWriter(tmp_path_factory.mktemp(name), Random(0), 4)
    (classic.OTHER_RELEASES | scenes.OTHER_RELEASES | recent.OTHER_RELEASES if other else LAYOUTS)[name](
        writer
    )
    (file,) = writer.root.glob(FILES[request.param])
    return name, Folder(writer.root), file, file.read_bytes()


def outcome(drawn, data):
    name, folder, file, _ = drawn
    file.write_bytes(data)
    try:
        records = list(read_part(folder, name, "train").records)
    except AnnotationError as error:
        message = str(error)
    else:
        for record in records:
            (record.image + record.label + record.key).encode()
            assert all(type(value) in (int, float) for value in record.polygon or ())
        return records
    assert re.match(re.escape(str(file)) + (r":\d+: " if file.suffix == ".txt" else ":"), message)
    return message


@given(edits=EDITS)
def test_damaged_bytes(drawn, edits):
    data = drawn[3]
    for at, length, piece in edits:
        at %= len(data) + 1
        data = data[:at] + piece + data[at + length :]
    outcome(drawn, data)


@pytest.mark.parametrize(
    "drawn", [name for name, file in FILES.items() if file.endswith("json")], indirect=True
)
@settings(max_examples=100)
@given(path=st.lists(st.integers(0, 20), min_size=1, max_size=6), value=VALUES)
def test_sound_json_of_another_shape(drawn, path, value):
    inner = content = json.loads(drawn[3])
    for step in path:
        if inner and isinstance(inner, dict | list):
            parent, key = (
                inner,
                (list(inner) if isinstance(inner, dict) else range(len(inner)))[step % len(inner)],
            )
            inner = parent[key]
    parent[key] = value
    outcome(drawn, json.dumps(content).encode())


def test_a_bom_line_ends_and_blank_lines_change_nothing(drawn):
    sound = drawn[3].removeprefix(b"\xef\xbb\xbf").replace(b"\r\n", b"\n")
    expected = outcome(drawn, sound)
    assert isinstance(expected, list)
    assert outcome(drawn, b"\xef\xbb\xbf" + sound.replace(b"\n", b"\r\n") + b"\r\n \r\n") == expected


@pytest.mark.parametrize(
    ("release", "text", "message"),
    [
        ("rctw", '1,2,3,4,5,6,7,8,0,"a"\n\n1,2,3,4,5,6,7,8,0,a\n', ':3: expected 0 or 1, then "text"'),
        ("mlt19-scenes", "1,2,3,4,5,6,7,8,word\n", ":1: expected script,text"),
        ("ic15-scenes", "1,2,3,4,word\n", ":1: expected 8 numbers"),
        ("ic13", 'word_1.png," ""100","000"""\n', ':1: expected word_1.png, "label" with quotes that no'),
        ("svt", '<!DOCTYPE a [<!ENTITY b "c">]><tagset>&b;</tagset>', ": not the XML of a tagset: it has a"),
        ("lsvt", '{"gt_1": ' + "[" * 50_000, ": not the JSON that is expected: it is nested too deeply"),
        ("mjsynth", "./1/2/3_a_4.jpg 4\n./1/2/3_cu", ":2: expected ./1/2/3_word_4.jpg"),
        ("lsvt", '{\n"gt_1": [\n{"points": [,]}]}', ":3: not the JSON"),
        ("lsvt", '{\n"gt_1": [\n', ":3: not the JSON"),
        ("lsvt", '{"gt_1": [{"transcription": "a"}]}', ": entry gt_1: not the JSON"),
        (
            "textocr",
            '{"imgs": {}, "anns": {"a_1": {"image_id": "a", "utf8_string": ""}}}',
            ": entry a_1 is on",
        ),
    ],
    ids=lambda value: value[:30],
)
def test_the_message_names_file_line_and_cause(release, text, message, draw, build_alone):
    root = draw(release, words=4).root
    (file,) = root.glob(FILES[release])
    file.write_text(text)
    assert f"{file}{message}" in build_alone(root.name, "--dry-run", code=2).err


@pytest.mark.parametrize("size", [0, 200, 1000])
def test_a_cut_matlab_file_is_refused(size, draw, build_alone):
    file = draw("synthtext").root / "SynthText/gt.mat"
    file.write_bytes(file.read_bytes()[:size])
    assert f"{file}: not a MATLAB file" in build_alone("synthtext", code=2).err


def test_a_json_file_past_the_limit_is_not_read(draw, build_alone, monkeypatch):
    draw("lsvt")
    monkeypatch.setattr(json_file, "MAX_LABEL_FILE_BYTES", 100)
    assert "over 100 bytes" in build_alone("lsvt", code=2).err


@given(
    st.text(st.characters(exclude_categories=["C", "Z"]) | st.sampled_from(',"| '), min_size=1).map(str.strip)
)
def test_any_label_survives_the_quoting_of_its_format(tmp_path_factory, label):
    root = tmp_path_factory.getbasetemp() / "quoting"
    root.mkdir(exist_ok=True)
    barred = label.replace("&", "&amp;").replace("|", "||")
    for name, file, line in [
        ("rctw", "image_0.txt", f'1,2,3,4,5,6,7,8,0,"{label}"'),
        ("mlt19", "gt.txt", f"word_1.png,Latin,{label}"),
        ("cocotext", "train_words_gt.txt", f"1,|{barred}| "),
    ]:
        (root / file).write_text(line + "\n", "utf-8")
        assert [record.label for record in read_part(Folder(root), name, "train").records] == [label]
