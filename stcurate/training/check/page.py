"""train-check's page: one file that works offline, with the suspects' pictures."""

import shlex
from base64 import b64encode
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image

from stcurate import images
from stcurate.report import charts
from stcurate.report.templates import render
from stcurate.store import files
from stcurate.store.lmdbs import Reader
from stcurate.store.sets import StoredSet
from stcurate.training.check import filters, verdicts
from stcurate.training.check.results import Suspect, TrainCheck

_MARK = b'<meta name="generator" content="stcurate train-check">'


def check_ours(path: Path) -> None:
    """Refuse to overwrite a file that is not an earlier page of train-check."""
    files.refuse_foreign(
        path, "train-check's page", lambda head: _MARK in head, "Name another with --report."
    )


def write(result: TrainCheck, sets: Sequence[StoredSet]) -> None:
    readers = {(stored.split, stored.name): Reader(stored.path) for stored in sets}

    def picture(suspect: Suspect) -> str:
        image = Image.fromarray(
            images.decode(readers[suspect.split, suspect.source].image(suspect.index)).pixels
        )
        image.thumbnail((400, 64))
        return b64encode(images.encode_jpeg(np.asarray(image), 85)).decode()

    def command(name: str, *options: str) -> str:
        return shlex.join(["stcurate", name, str(result.path), *options])

    curve = charts.svg({"Loss per character": result.loss})
    html = render(
        "training/check/page.html",
        result=result,
        picture=picture,
        command=command,
        curve=curve,
        bars=verdicts,
        frames=filters.CTC_FRAMES,
    )
    result.report.parent.mkdir(parents=True, exist_ok=True)
    files.write_bytes(result.report, html, durable=False)
