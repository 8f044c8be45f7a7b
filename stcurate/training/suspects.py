"""Where `check --labels` and `train-check` leave their suspects, for the viewer to open."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryFile, mkdtemp

from stcurate.formats.predictions import Prediction, write_predictions
from stcurate.store.builds import RUNS
from stcurate.store.view_command import view_command


def results_file(dataset: Path, ending: str) -> Path:
    """Name a file in `data/runs`. If that is read-only or inside the dataset, use a temporary folder."""
    name = f"{dataset.resolve().name}-{ending}"
    if not RUNS.resolve().is_relative_to(dataset.resolve()):
        with suppress(OSError):
            RUNS.mkdir(parents=True, exist_ok=True)
            TemporaryFile(dir=RUNS).close()
            return RUNS / name
    return Path(mkdtemp(prefix="stcurate-")) / name


def save_suspects(dataset: Path, path: Path, suspects: Sequence[Prediction]) -> str | None:
    """Write the suspects as a file of predictions, and return the `view` command that opens them.

    With none, remove the file of an earlier run, whose suspects would pass for this one's.
    """
    if not suspects:
        path.unlink(missing_ok=True)
        return None
    write_predictions(path, suspects)
    return view_command(dataset, path)
