import shutil
import subprocess
import sys
from http.client import HTTPConnection
from urllib.parse import urlsplit

import numpy as np
import pytest
from PIL import Image
from selenium.webdriver.common.by import By
from selenium.webdriver.support.expected_conditions import staleness_of
from selenium.webdriver.support.ui import Select, WebDriverWait
from support import difference, opened

import stcurate
from review.data import HOSTILE, own_data, samples, texts, word, write_lmdb


def get(url, target, **headers):
    connection = HTTPConnection(urlsplit(url).netloc)
    try:
        connection.request("GET", target, headers=headers)
        response = connection.getresponse()
        return response.status, response.read()
    finally:
        connection.close()


def click(page, selector):
    element = page.find_element(By.CSS_SELECTOR, selector)
    element.click()
    WebDriverWait(page, 20, 0.02, [Exception]).until(staleness_of(element))


def test_paging_and_filters_in_a_browser(chromium, drawn_build):
    rows = drawn_build.manifest()
    kept = rows[rows["reason"].isna()]
    with stcurate.view(drawn_build) as seen:
        chromium.get(seen.url)
        assert (
            chromium.execute_script("return [...document.images].filter(i => i.naturalWidth).length") == 120
        )
        click(chromium, "a[rel=next]")
        assert texts(chromium, ".card bdi") == kept["label"][120:240].tolist()

        Select(chromium.find_element(By.NAME, "set")).select_by_value("train/svt")
        chromium.find_element(By.NAME, "label").send_keys("^[A-Z]+$")
        click(chromium, "button")
        svt = kept.loc[(kept["set"] == "svt") & (kept["split"] == "train"), "label"]
        assert texts(chromium, ".card bdi") == svt[svt.str.fullmatch("[A-Z]+")].tolist() != []

        chromium.find_element(By.NAME, "label").send_keys("(")
        click(chromium, "button")
        assert "Label pattern" in texts(chromium, ".problem")[0]

        chromium.get(seen.url)
        Select(chromium.find_element(By.NAME, "reason")).select_by_value("vertical")
        click(chromium, "button")
        shapes = chromium.execute_script(
            "return [...document.images].map(i => i.naturalHeight > i.naturalWidth)"
        )
        assert shapes == [True] * drawn_build.info.counts["vertical"]


def test_a_crop_is_shown_on_its_photo(chromium, hostile_build):
    with stcurate.view(hostile_build, label="Museum") as seen:
        chromium.get(seen.url)
        click(chromium, ".card")
        (sample,) = seen.samples
        box = chromium.execute_script(
            "const b = document.querySelector('.this').getBBox(); return [b.x, b.y, b.width, b.height]"
        )
        assert box == [*sample.polygon[:2], sample.width, sample.height]
        photo, crop = (opened(get(seen.url, f"/{kind}/{sample.row}")[1]) for kind in ("photo", "crop"))
        assert difference(crop, photo.crop((*box[:2], box[0] + box[2], box[1] + box[3]))) < 4
        assert texts(chromium, ".card bdi") == ["OPEN", "###"]


def test_labels_and_queries_stay_text(chromium, hostile_build):
    with stcurate.view(hostile_build, reason="all") as seen:
        chromium.get(seen.url)
        assert set(HOSTILE) <= set(texts(chromium, ".card bdi"))
        root = seen.url.partition("?")[0]
        for target in (
            "?reason=all",
            "sample/0",
            "sample/2",
            "sample/3",
            *(f"?{key}={HOSTILE[2]}" for key in ("label", "set", "id")),
        ):
            chromium.get(root + target)
            assert not texts(chromium, "script, [onerror], bdi *")
        chromium.get(root + "sample/3")
        assert texts(chromium, "h1, h2, .card small") == [HOSTILE[3], "It repeats", "test/held"]


def test_it_answers_on_loopback_to_its_own_name_and_only_with_the_dataset(hostile_build):
    with stcurate.view(hostile_build) as seen:
        url = seen.url
        assert seen._server.socket.getsockname()[0] == "127.0.0.1"
        for host, status in {
            "localhost:9000": 200,
            "example.invalid": 403,
            "localhost.example.invalid": 403,
        }.items():
            assert get(url, "/", Host=host)[0] == status
        for target in ("/build.json", "/../signs.txt", "/photo/../../signs.txt", "/crop/-1", "/crop/999"):
            assert get(url, target)[0] == 404
        for target in ("/?page=0", "/?page=x", f"/?page={'9' * 5000}", "/?label=%ff"):
            assert get(url, target)[0] == 200
    with pytest.raises(ConnectionError):
        get(url, "/")


def test_the_command_serves_a_broken_foreign_lmdb(cli, tmp_path):
    folder = write_lmdb(tmp_path / "words", samples(["ONE", "TWO"]), num_samples=None, image_000000001=b"")
    command = [sys.executable, "-m", "stcurate", "view", folder]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            url = process.stdout.readline().strip()
            assert b"TWO" in get(url, "/?id=words%232")[1]
            assert get(url, "/crop/0")[0] == 404
            assert difference(opened(get(url, "/crop/1")[1]), word("TWO")) == 0
            assert "Choose another --port" in cli("view", folder, "--port", urlsplit(url).port, code=2).err
        finally:
            process.terminate()


def test_it_outlives_the_raw_data_and_a_rebuild(tmp_path):
    inputs = own_data(tmp_path / "data")
    build = stcurate.build(inputs=inputs, out=tmp_path / "build")
    with stcurate.view(build, reason="all", label="^(bakery|OPEN|###)$") as seen:
        bakery, sign, dropped = seen.samples
        stcurate.build(inputs=inputs, out=build.path, overrides=["rules.max_length=5"], replace=True)
        shutil.rmtree(tmp_path / "data")
        assert difference(opened(get(seen.url, f"/crop/{bakery.row}")[1]), word("bakery")) == 0
        assert b"photo cannot be read" in get(seen.url, f"/sample/{sign.row}")[1]
        assert get(seen.url, f"/crop/{dropped.row}")[0] == 404


def test_id_prints_a_sample_and_draws_it_on_its_photo(cli, hostile_build, tmp_path):
    rows = hostile_build.manifest()
    name = rows.loc[rows["label"] == "Museum", "id"].item()
    assert "Museum" in cli("view", hostile_build.path, "--id", name, "--sheet", tmp_path / "one.png").out
    assert (np.asarray(Image.open(tmp_path / "one.png")) == (0xFF, 0x5A, 0x1F)).all(axis=2).sum() > 200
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
        (["--page", "2"], "pages are 1 to 1"),
        (["--id", "x", "--set", "train"], "no filter"),
    ],
)
def test_bad_options_are_explained(cli, hostile_build, tmp_path, options, cause):
    assert cause in cli("view", hostile_build.path, *options, "--sheet", tmp_path / "s.png", code=2).err
