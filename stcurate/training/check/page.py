"""train-check's page: one file that works offline, with the suspects' pictures."""

from base64 import b64encode
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from jinja2 import Environment, PackageLoader
from PIL import Image

from stcurate import images
from stcurate.errors import StcurateError
from stcurate.report import charts
from stcurate.store.lmdbs import Reader
from stcurate.store.sets import StoredSet
from stcurate.training.check import filters, verdicts
from stcurate.training.check.results import Suspect, TrainCheck

_MARK = '<!doctype html><meta name="generator" content="stcurate train-check">'


def check_ours(path: Path) -> None:
    if path.exists():
        with path.open("rb") as file:
            if file.read(len(_MARK)) not in (_MARK.encode(), b""):
                raise StcurateError(
                    f"{path}: exists, and is not train-check's page. Name another with --report."
                )


def write(result: TrainCheck, sets: Sequence[StoredSet]) -> None:
    readers = {(stored.split, stored.name): Reader(stored.path) for stored in sets}

    def picture(suspect: Suspect) -> str:
        image = Image.fromarray(
            images.decode(readers[suspect.split, suspect.source].image(suspect.index)).pixels
        )
        image.thumbnail((400, 64))
        return b64encode(images.encode_jpeg(np.asarray(image), 85)).decode()

    template = Environment(loader=PackageLoader(__name__, "."), autoescape=True).get_template("page.html")
    curve = charts.svg({"Loss per character": result.loss})
    html = template.render(
        result=result, picture=picture, curve=curve, bars=verdicts, frames=filters.CTC_FRAMES
    )
    result.report.parent.mkdir(parents=True, exist_ok=True)
    result.report.write_text(_MARK + html, encoding="utf-8")
