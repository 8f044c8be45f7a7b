import os
import shutil

import pytest

import stcurate
from review.data import HOSTILE, own_data


@pytest.fixture(scope="session")
def hostile_build(tmp_path_factory):
    """Own data whose labels would be markup or formulas, with photos, a leak and drops. Not to be changed."""
    folder = tmp_path_factory.mktemp("hostile")
    inputs = own_data(folder, HOSTILE)
    shutil.copy(folder / "signs/3.png", folder / "copy.png")
    (folder / "held.txt").write_text(f"copy.png\t{HOSTILE[3]}\n", encoding="utf-8")
    return stcurate.build(
        inputs=inputs, against=folder / "held.txt", out=folder / "build", overrides=["rules.max_length=40"]
    )


@pytest.fixture(scope="session")
def chromium(tmp_path_factory):
    browser = shutil.which("chromium") or shutil.which("chromium-browser")
    if not (browser and (driver := shutil.which("chromedriver"))):
        pytest.skip("needs chromium and chromedriver on PATH")
    os.environ.update(SE_AVOID_STATS="true", SE_OFFLINE="true")
    from selenium import webdriver

    options = webdriver.ChromeOptions()
    options.binary_location = browser
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    flags = "headless disable-gpu disable-quic no-first-run disable-background-networking disable-sync"
    as_root = hasattr(os, "geteuid") and os.geteuid() == 0
    for flag in [*flags.split(), "disable-component-update", *["no-sandbox"] * as_root]:
        options.add_argument(f"--{flag}")
    options.add_argument(f"--user-data-dir={tmp_path_factory.mktemp('chromium')}")
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as page:
        page.set_window_size(1280, 900)
        yield page
