import shutil
import subprocess
import sys
from urllib.parse import urlsplit

import numpy as np
import pytest
from PIL import Image
from selenium.webdriver import Keys
from selenium.webdriver.common.by import By
from selenium.webdriver.support.ui import Select
from support import difference, opened

import stcurate
from review.browsing import address, click, fetch, past_the_edge, picture, press, shown_on, wait
from review.data import HOSTILE, edit_lmdb, own_data, samples, texts, word, write_lmdb


def choose(page, menu, value):
    Select(page.find_element(By.NAME, menu)).select_by_value(value)
    wait(page)


def test_paging_and_filters_in_a_browser(chromium, drawn_build):
    rows = drawn_build.manifest()
    kept = rows[rows["reason"].isna()]
    with stcurate.view(drawn_build) as seen:
        chromium.get(seen.url)
        loaded = chromium.execute_script("return [...document.images].filter(i => i.naturalWidth).length")
        assert loaded == 120
        press(chromium, Keys.TAB)
        assert chromium.switch_to.active_element.text == "Next page"
        press(chromium, "n")
        assert texts(chromium, ".card bdi") == kept["label"][120:240].tolist()

        choose(chromium, "set", "train/svt")
        click(chromium, "#pattern")
        chromium.find_element(By.NAME, "search").send_keys("^[A-Z]+$")
        click(chromium, "button")
        svt = kept.loc[(kept["set"] == "svt") & (kept["split"] == "train"), "label"]
        assert texts(chromium, ".card bdi") == svt[svt.str.fullmatch("[A-Z]+")].tolist() != []

        chromium.find_element(By.NAME, "search").send_keys("(")
        click(chromium, "button")
        assert "Label pattern" in texts(chromium, ".problem")[0]

        chromium.get(seen.url)
        chromium.find_element(By.NAME, "where").send_keys("reason == 'vertical'")
        click(chromium, "button")
        tall = chromium.execute_script(
            "return [...document.images].map(i => i.naturalHeight > i.naturalWidth)"
        )
        assert tall == [True] * drawn_build.info.counts["vertical"]


def test_search_is_plain_text_and_the_menu_counts_what_is_chosen(chromium, real_build):
    rows = real_build.manifest()
    labels = rows.loc[rows["reason"].isna(), "label"].tolist()
    with stcurate.view(real_build) as seen:
        for text in ("sale", "$5"):
            chromium.get(address(seen.url, search=text))
            assert int(texts(chromium, ".total")[0]) == sum(text in label.lower() for label in labels) > 7
        chromium.get(address(seen.url, reason="dropped"))
        choose(chromium, "set", "train/ic15")
        leaks = ((rows["set"] == "ic15") & (rows["split"] == "train") & (rows["reason"] == "leak")).sum()
        assert 0 < leaks < real_build.info.counts["leak"]
        assert f"leak ({leaks})" in [option.strip() for option in texts(chromium, "#reason option")]


def test_a_samples_page_keeps_its_place_in_the_list(chromium, drawn_build):
    with stcurate.view(drawn_build, set="train", page=2) as seen:
        chromium.get(seen.url)
        listed = texts(chromium, ".card bdi")
        click(chromium, ".card")
        press(chromium, Keys.RIGHT)
        assert texts(chromium, "h1, .position") == ["122", listed[1]]
        press(chromium, Keys.ESCAPE)
        assert chromium.current_url == seen.url
        assert texts(chromium, ".card bdi") == listed
        click(chromium, ".card")
        press(chromium, "p", Keys.ESCAPE)
        assert chromium.current_url == address(seen.url, set="train")


def test_a_crop_is_shown_on_its_photo(chromium, hostile_build):
    with stcurate.view(hostile_build, label="Museum") as seen:
        chromium.get(seen.url)
        click(chromium, ".card")
        (sample,) = seen.samples
        box = chromium.execute_script(
            "const b = document.querySelector('.this').getBBox(); return [b.x, b.y, b.width, b.height]"
        )
        assert box == [*sample.polygon[:2], sample.width, sample.height]
        photo, crop = (opened(picture(seen.url, kind, sample.id)[1]) for kind in ("photo", "crop"))
        assert difference(crop, photo.crop((*box[:2], box[0] + box[2], box[1] + box[3]))) < 4
        assert texts(chromium, ".card bdi") == ["OPEN", "###"]
        assert texts(chromium, ".legend span") == ["this sample", "other kept words", "dropped words"]


@pytest.mark.parametrize("ground", ["#ff5a1f", "#ffe600", "black"])
def test_the_outline_shows_on_any_colour(chromium, tmp_path, ground):
    Image.new("RGB", (400, 300), ground).save(tmp_path / "img_1.png")
    (tmp_path / "gt_img_1.txt").write_text("100,100,300,100,300,200,100,200,SALE\n")
    with stcurate.view(stcurate.build(inputs=tmp_path, out=tmp_path / "build"), reason="all") as seen:
        chromium.get(address(seen.url, id=seen.samples[0].id))
        shown = opened(chromium.find_element(By.TAG_NAME, "svg").screenshot_as_png).convert("L")
    width, height = shown.size
    left_side = np.asarray(shown)[height // 2, width // 5 : width // 3]
    assert np.ptp(left_side) > 180


@pytest.mark.parametrize("medium", ["phone", "print"])
def test_the_viewer_fits_a_phone_and_paper(chromium, hostile_build, tmp_path, medium):
    with stcurate.view(hostile_build, edits=tmp_path / "edits.tsv") as seen, shown_on(chromium, medium):
        for query in ({}, {"queue": "leaks"}, {"id": "signs/signs/3.png"}, {"id": seen.samples[-2].id}):
            chromium.get(address(seen.url, **query))
            assert texts(chromium, "main bdi")
            assert not past_the_edge(chromium, "main *, header form *")


def test_labels_and_queries_stay_text(chromium, hostile_build, tmp_path):
    with stcurate.view(hostile_build, reason="all", edits=tmp_path / "edits.tsv") as seen:
        chromium.get(seen.url)
        assert set(HOSTILE) <= set(texts(chromium, ".card bdi"))
        for query in (
            {"reason": "all"},
            *({key: HOSTILE[2]} for key in ("search", "set", "id", "where", "queue")),
            *({"id": seen.samples[row].id} for row in (0, 2, 3)),
        ):
            chromium.get(address(seen.url, **query))
            assert not texts(chromium, "body script, [onerror], bdi *")
        assert texts(chromium, ".stage bdi") == [HOSTILE[3]] * 2
        assert "test/held" in texts(chromium, ".partner small")[0]


def test_it_answers_on_loopback_to_its_own_name_and_only_with_the_dataset(hostile_build):
    with stcurate.view(hostile_build) as seen:
        url = seen.url
        assert seen._server.socket.getsockname()[0] == "127.0.0.1"
        hosts = {"localhost:9000": 200, "example.invalid": 403, "localhost.example.invalid": 403}
        assert {host: fetch(url, Host=host)[0] for host in hosts} == hosts
        for path in ("/build.json", "/../signs.txt", "/photo/../../signs.txt", "/crop/0/0"):
            assert fetch(url.replace("/?", f"{path}?"))[0] == 404
        for query in ("page=0", "page=x", f"page={'9' * 5000}", "search=%ff"):
            assert fetch(f"{url}&{query}")[0] == 200
    with pytest.raises(ConnectionError):
        fetch(url)


def test_the_command_serves_a_broken_foreign_lmdb(cli, tmp_path):
    folder = write_lmdb(tmp_path / "words", samples(["ONE", "TWO"]), num_samples=None, image_000000001=b"")
    command = [sys.executable, "-m", "stcurate", "view", folder]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            url = process.stdout.readline().strip()
            assert b"TWO" in fetch(address(url, id="words#2"))[1]
            assert picture(url, "crop", "words#1")[0] == 404
            assert difference(opened(picture(url, "crop", "words#2")[1]), word("TWO")) == 0
            edit_lmdb(folder, label_000000002=b"SECOND")
            assert b"SECOND" in fetch(url)[1]
            assert "Choose another --port" in cli("view", folder, "--port", urlsplit(url).port, code=2).err
        finally:
            process.terminate()


def test_it_follows_a_rebuild_and_outlives_the_raw_data(tmp_path):
    signs, scenes = own_data(tmp_path / "data")
    build = stcurate.build(inputs=[signs, scenes], out=tmp_path / "build")
    with stcurate.view(build, reason="all", label="^(bakery|OPEN|###)$") as seen:
        bakery, sign, dropped = seen.samples
        lines = signs.read_text().replace("bakery", "Bakeries").splitlines(keepends=True)
        signs.write_text("".join(lines[1:]))  # every row moves up
        stcurate.build(inputs=[signs, scenes], out=build.path)
        shutil.rmtree(tmp_path / "data")
        assert b"<bdi>Bakeries</bdi>" in fetch(address(seen.url, id=bakery.id))[1]
        assert difference(opened(picture(seen.url, "crop", bakery.id)[1]), word("bakery")) == 0
        assert b"photo cannot be read" in fetch(address(seen.url, id=sign.id))[1]
        assert picture(seen.url, "crop", dropped.id)[0] == 404
        shutil.rmtree(build.path)
        assert b"no such folder" in fetch(seen.url)[1]


def test_id_prints_a_sample_and_draws_it_on_its_photo(cli, hostile_build, tmp_path):
    rows = hostile_build.manifest()
    name = rows.loc[rows["label"] == "Museum", "id"].item()
    assert "Museum" in cli("view", hostile_build.path, "--id", name, "--sheet", tmp_path / "one.png").out
    assert (np.asarray(Image.open(tmp_path / "one.png")) == (0xFF, 0xE6, 0x00)).all(axis=2).sum() > 200
    assert name in cli("view", hostile_build.path, "--id", "img_0", code=2).err


def test_a_sheet_holds_the_chosen_crops_and_replaces_only_a_sheet(cli, tmp_path):
    folder, sheet = write_lmdb(tmp_path / "words", samples(["ONE", "TWO", "TEN"])), tmp_path / "sheet.png"
    for pattern, count in (("^T", 2), ("ONE", 1)):
        assert cli("view", folder, "--label", pattern, "--sheet", sheet).out.count("words#") == count
    tile = np.asarray(Image.open(sheet))[10:70, 10:180]
    rows, columns = np.nonzero((tile != tile[0, 0]).any(axis=2))
    shown = tile[rows.min() : rows.max() + 1, columns.min() : columns.max() + 1]
    assert difference(word("ONE"), Image.fromarray(shown)) < 8
    word("mine").save(mine := tmp_path / "mine.png")
    before = mine.read_bytes()
    assert "not a sheet" in cli("view", folder, "--sheet", mine, code=2).err
    assert mine.read_bytes() == before


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--set", "train/sign"], "Did you mean 'train/signs'"),
        (["--reason", "leaks"], "Did you mean 'leak'"),
        (["--label", "("], "Label pattern"),
        (["--label", "absent"], "No sample fits"),
        (["--where", "widht > 3"], "Did you mean 'width'"),
        (["--queue", "leak"], "Did you mean 'leaks'"),
        (["--queue", "disagreements"], "Add --predictions"),
        (["--label", "a", "--search", "a"], "Choose one"),
        (["--page", "2"], "pages are 1 to 1"),
        (["--id", "x", "--set", "train"], "no filter"),
    ],
)
def test_bad_options_are_explained(cli, hostile_build, tmp_path, options, cause):
    assert cause in cli("view", hostile_build.path, *options, "--sheet", tmp_path / "s.png", code=2).err
