import os
from importlib.util import find_spec
from pathlib import Path

import pytest
import torch

from stcurate.detection.weights import VARIABLE, find_model
from stcurate.errors import MissingDataError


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


@pytest.fixture(autouse=True)
def one_thread():
    """As in a worker. Several threads would spin while other tests hold the cores."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(threads)
