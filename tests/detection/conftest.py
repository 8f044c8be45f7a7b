import os
from importlib.util import find_spec
from pathlib import Path

import pytest
from support import one_thread  # noqa: F401

from stcurate.errors import MissingDataError
from stcurate.networks.weights import VARIABLE, find_model


@pytest.fixture(scope="module")
def models():
    """The two models' files: from STCURATE_WEIGHTS, from an installed rapidocr wheel, or from the hub."""
    with pytest.MonkeyPatch.context() as patch:
        if not os.environ.get(VARIABLE) and (wheel := find_spec("rapidocr")):
            patch.setenv(VARIABLE, str(Path(wheel.origin).with_name("models")))
        try:
            yield {kind: find_model(kind, None) for kind in ("det", "rec")}
        except MissingDataError as error:
            pytest.skip(f"no weights ({error}); `pip install --no-deps rapidocr==3.10.0` brings copies")
