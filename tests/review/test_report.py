import re

import pytest
from selenium.webdriver.common.by import By

import stcurate
from review.browsing import past_the_edge, shown_on
from review.data import HOSTILE, own_data, samples, texts, write_lmdb
from stcurate.report import pictures


def test_the_report_shows_the_build_offline(chromium, drawn_build):
    chromium.get_log("browser")
    chromium.get((drawn_build.path / "report.html").as_uri())
    counts = drawn_build.info.counts
    assert texts(chromium, ".figures b")[0] == f"{counts['raw']:,}"
    assert sum(int(text.replace(",", "")) for text in texts(chromium, ".figures b")[1:]) == counts["raw"]
    headings = " ".join(texts(chromium, "h3"))
    for name in ("Label length", "Width", "Height", "Characters", *counts.keys() - {"raw", "kept"}):
        assert name in headings
    assert {credit.licence for credit in drawn_build.info.credits.values()} <= {
        t.strip() for t in texts(chromium, "td")
    }
    widths = chromium.execute_script("return [...document.images].map(image => image.naturalWidth)")
    assert len(widths) > 100
    assert min(widths) > 0
    assert chromium.execute_script("return performance.getEntriesByType('resource').length") == 0
    assert not chromium.get_log("browser")


@pytest.mark.parametrize("medium", ["phone", "print"])
def test_every_figure_is_in_sight_on_a_phone_and_on_paper(chromium, drawn_build, medium):
    with shown_on(chromium, medium):
        chromium.get((drawn_build.path / "report.html").as_uri())
        assert not past_the_edge(chromium, "td, th, figure, h1, h3, code")
        assert "2,000 → 1,794" in chromium.find_element(By.CLASS_NAME, "funnel").text


def test_the_report_says_what_it_holds_and_how_much_it_shows(chromium, real_build, hostile_build):
    chromium.get((real_build.path / "report.html").as_uri())
    sources = {part.source for part in real_build.info.parts if not part.benchmark}
    assert texts(chromium, "h1 + p")[0].startswith(f"{len(sources)} sources: svt, iiit5k")
    assert f"12 of {real_build.info.counts['leak']} shown" in texts(chromium, "#leaks ~ h3")[0]
    chromium.get((hostile_build.path / "report.html").as_uri())
    assert texts(chromium, "h1") == ["signs, scenes"]


def test_labels_stay_text_and_a_leak_stands_beside_its_original(chromium, hostile_build):
    chromium.get((hostile_build.path / "report.html").as_uri())
    assert set(HOSTILE) <= set(texts(chromium, ".card bdi"))
    assert not texts(chromium, "script, [onerror], bdi *")
    assert texts(chromium, ".pair small") == ["train/signs", "test/held"]
    assert len(texts(chromium, ".pair img")) == 2


def test_the_report_is_small_and_names_no_folder(real_build, real_data):
    page = (real_build.path / "report.html").read_text(encoding="utf-8")
    assert len(page) < 1_000_000
    assert str(real_data.resolve()) not in page
    assert str(real_build.path) not in page


def test_many_sets_and_characters_do_not_swell_it(tmp_path):
    for number in range(70):
        ((image, _),) = samples([f"w{number}"])
        label = "".join(map(chr, range(0x4E00 + 100 * number, 0x4E64 + 100 * number)))
        write_lmdb(tmp_path / f"data/train/set{number}", [(image, label)])
    page = (
        stcurate.build(inputs=tmp_path / "data", out=tmp_path / "build").path / "report.html"
    ).read_bytes()
    assert b"And 10 more" in page
    assert b"7,000 distinct" in page
    assert len(page) < 200_000


def test_dropped_words_are_shown_from_a_few_photos(tmp_path, monkeypatch):
    _, scenes = own_data(tmp_path)
    for number in range(2, 40):
        (scenes / f"img_{number}.jpg").write_bytes((scenes / "img_0.jpg").read_bytes())
        (scenes / f"gt_img_{number}.txt").write_text("10,10,90,10,90,40,10,40,###\n")
    read, real = [], pictures.raw_image
    monkeypatch.setattr(pictures, "raw_image", lambda part, name: read.append(name) or real(part, name))
    page = (stcurate.build(inputs=scenes, out=tmp_path / "build").path / "report.html").read_text(
        encoding="utf-8"
    )
    assert 1 <= len(read) <= 4
    assert len(re.findall('<img src="data:[^>]+><bdi>###', page)) == len(read)


def test_a_label_conflict_stands_beside_the_kept_label(chromium, tmp_path):
    (image, _), other = samples(["Harbour", "EXIT"])
    write_lmdb(tmp_path / "data/train", [(image, "Harbour"), (image, "<i>Harbor"), (image, "HARBOUR"), other])
    build = stcurate.build(inputs=tmp_path / "data", out=tmp_path / "build")
    chromium.get((build.path / "report.html").as_uri())
    assert texts(chromium, "#conflicts ~ .pairs bdi") == ["<i>Harbor", "Harbour"]
