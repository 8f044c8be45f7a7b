import itertools

import copies
import pytest
from support import read_manifest


@pytest.fixture
def built(cli, tmp_path):
    """Build a list of samples, perhaps against another, and give the first list's rows in order."""
    numbers = itertools.count()

    def run(samples, *options, against=()):
        run.folder = folder = tmp_path / str(next(numbers))
        guards = ["--against", copies.write_list(folder / "theirs", against)] if against else []
        cli(
            "build",
            "--from",
            copies.write_list(folder / "ours", samples),
            *guards,
            "--out",
            folder / "out",
            *options,
        )
        rows = read_manifest(folder / "out")
        return rows[rows["source"] == "ours"].assign(reason=lambda rows: rows["reason"].fillna(""))

    return run
