"""The `view` command that other commands print as the next step."""

import shlex
from pathlib import Path

from stcurate.store.builds import BuildInfo, is_build, open_build

_NEW_EDITS_FILE = "edits.tsv"


def view_command(dataset: Path, predictions: Path) -> str:
    """Write the command that opens a model's suspects. Only a build takes --edits."""
    words = ["stcurate", "view", str(dataset), "--predictions", str(predictions)]
    if is_build(dataset):
        words += ["--edits", edits_file(open_build(dataset).info)]
    return shlex.join(words)


def edits_file(info: BuildInfo) -> str:
    """Return the edits file that a build applied, or else a name for a new one."""
    return str(info.recipe.get("edits") or _NEW_EDITS_FILE)
