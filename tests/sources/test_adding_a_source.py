"""The example under "Adding a source" in the manual, run as it is printed."""

import re
import sys
import textwrap
import tomllib
from pathlib import Path
from random import Random
from types import ModuleType

import pytest
from support import difference, opened, read_sets

from stcurate.catalogue import Source, catalogue
from stcurate.drawn.scenes import draw_photos
from stcurate.drawn.source_writer import SourceWriter
from stcurate.settings import validated

PAGE = Path(__file__).parents[2] / "docs" / "sources.md"


def block(language):
    section = PAGE.read_text(encoding="utf-8").partition("## Adding a source")[2]
    return textwrap.dedent(re.search(f"```{language}\n(.*?) *```", section, re.DOTALL)[1])


@pytest.fixture
def signs(tmp_path, monkeypatch):
    entry = validated({"name": "signs"} | tomllib.loads(block("toml")), Source, PAGE.name)
    monkeypatch.setitem(catalogue(), "signs", entry)
    adapter = ModuleType("stcurate.adapters.signs")
    exec(block("python"), vars(adapter))
    monkeypatch.setitem(sys.modules, adapter.__name__, adapter)

    writer = SourceWriter(tmp_path / "raw" / "signs", Random(0), 12)
    for number, words in draw_photos(writer, "train", "photos/{}.jpg", ["Co.,Ltd", "###"]):
        writer.write(f"labels/{number}.txt", "".join(f"{word.joined()},{word.text}\n" for word in words))
    return writer


def test_the_example_builds(signs, build_alone, tmp_path):
    build_alone("signs", "--set", "split.val=0")
    samples = read_sets(tmp_path / "out")["train/signs"]
    drawn = [(text, image) for text, image in signs.drawn if text != "###"]
    assert [label for _, label in samples] == [text for text, _ in drawn]
    for (data, _), (_, image) in zip(samples, drawn, strict=True):
        assert difference(opened(data), image) < 9


def test_its_errors_name_the_file_and_the_line(signs, build_alone):
    signs.write("labels/2.txt", "\n1,2,3,4,OPEN\n")
    assert "2.txt:2: expected 8 numbers" in build_alone("signs", code=2).err
