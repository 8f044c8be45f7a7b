import os
from pathlib import Path
from typing import NamedTuple

import pytest
from hypothesis import settings

import stcurate
from stcurate.cli.app import main
from stcurate.drawn.corpus import draw_corpus

settings.register_profile("seeded", derandomize=True, database=None, deadline=None, max_examples=60)
settings.load_profile("seeded")

REPOSITORY = Path(__file__).parent.parent


class Corpus(NamedTuple):
    raw: Path
    writers: dict


class Outcome(NamedTuple):
    code: int
    out: str
    err: str


@pytest.fixture
def cli(capfd):
    """Run the command line in this process, and check its exit status."""

    def run(*args, code=0):
        capfd.readouterr()
        with pytest.raises(SystemExit) as stop:
            main([str(arg) for arg in args])
        outcome = Outcome(stop.value.code or 0, *capfd.readouterr())
        assert code is None or outcome.code == code, outcome.out + outcome.err
        return outcome

    return run


@pytest.fixture(scope="session")
def real_data():
    folder = Path(os.environ.get("STCURATE_TEST_DATA", REPOSITORY.parent / "shared" / "data"))
    if not folder.is_dir():
        pytest.skip(f"no real samples in {folder}; point STCURATE_TEST_DATA at them")
    return folder


@pytest.fixture(scope="session")
def corpus(tmp_path_factory):
    """The drawn raw folder, which tests must not change, and the writer of each source."""
    raw = tmp_path_factory.mktemp("corpus")
    return Corpus(raw, draw_corpus(raw, words=40))


@pytest.fixture(scope="session")
def drawn_build(corpus, tmp_path_factory):
    """`real-l` built from the drawn corpus. Tests must not change it."""
    return stcurate.build("real-l", raw=corpus.raw, out=tmp_path_factory.mktemp("drawn"), available=True)


@pytest.fixture(scope="session")
def real_build(real_data, tmp_path_factory):
    """`real-l` built from the real samples. Tests must not change it."""
    return stcurate.build("real-l", raw=real_data, out=tmp_path_factory.mktemp("real"), available=True)
