import os
from pathlib import Path
from typing import NamedTuple

import pytest
from hypothesis import settings

from stcurate.cli.app import main

settings.register_profile("seeded", derandomize=True, database=None, deadline=None, max_examples=60)
settings.load_profile("seeded")

REPOSITORY = Path(__file__).parent.parent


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
