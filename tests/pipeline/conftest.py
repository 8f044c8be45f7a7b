import shutil

import pytest


@pytest.fixture
def raw(corpus, tmp_path):
    """A few drawn sources, which a test may change."""
    for name in ("svt", "ic15", "cute80"):
        shutil.copytree(corpus.raw / name, tmp_path / "raw" / name)
    return tmp_path / "raw"


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


@pytest.fixture
def build(cli, raw, out):
    """`stcurate build` of `raw` into `out`, with further options."""

    def run(*options, recipe="real-l", code=0):
        return cli(
            "build", "--recipe", recipe, "--raw", raw, "--out", out, "--available", *options, code=code
        )

    return run
