import string
from functools import cache
from random import Random

import numpy as np
import pytest
import torch
from detection.conftest import models  # noqa: F401
from support import one_thread  # noqa: F401

from stcurate.drawn.lettering import draw_word
from stcurate.training import checkpoints, config
from stcurate.training import models as recognisers
from stcurate.training.alphabet import Alphabet
from stcurate.training.models import ppocr_weights

TEXTS = ["MARKET", "Coffee", "2048", "7", "open all day", "HOTEL"]
SMALL = {
    "crnn": ("crnn-real", []),
    "trba": ("trba-real", ["max_length=6"]),
    "loginov": ("loginov", ["max_length=6", "image_size=[32, 64]"]),
    "vitstr": ("vitstr", ["max_length=6", "image_size=[32, 64]"]),
}


def save_run(folder, model, settings):
    about = checkpoints.About(
        stcurate="0", preset=None, plan=settings, characters=model.alphabet.characters, data="", digest=""
    )
    weights = {f"model.{name}": tensor for name, tensor in model.state_dict().items()}
    checkpoints.write(folder / checkpoints.BEST, weights, about)
    return folder


@pytest.fixture(scope="session")
def crops(tmp_path_factory):
    """A folder with a drawn crop of each of TEXTS, in order."""
    folder = tmp_path_factory.mktemp("crops")
    for number, text in enumerate(TEXTS):
        draw_word(text, Random(3)).save(folder / f"{5 * number}.{'png' if number % 2 else 'jpg'}")
    return folder


@pytest.fixture(scope="session")
def paper_run(tmp_path_factory):
    """Make the run of a small model whose random weights read each image differently."""

    @cache
    def make(name):
        settings = config.load(SMALL[name][0], ["scale=0.1", *SMALL[name][1]])
        torch.manual_seed(0)
        model = recognisers.make(settings, Alphabet(settings))
        mode = "L" if model.shape.grey else "RGB"
        drawn = (np.asarray(draw_word(text, Random(1)).convert(mode)) for text in TEXTS)
        batch = torch.from_numpy(np.stack([np.atleast_3d(model.shape.resized(crop)) for crop in drawn]))
        for layer in model.modules():
            if isinstance(layer, torch.nn.BatchNorm2d):
                layer.momentum = 1
            elif isinstance(layer, torch.nn.Linear) and layer.weight.any():
                torch.nn.init.kaiming_normal_(layer.weight)
        with torch.no_grad():
            model.train()(batch)
        return save_run(tmp_path_factory.mktemp(name), model, settings)

    return make


@pytest.fixture
def tuned_run(models, tmp_path):  # noqa: F811
    """Make the run of the pretrained recogniser with fewer characters, as fine-tuning starts from."""

    def make(characters=" " + string.digits + string.ascii_letters):
        settings = config.load("finetune")
        model = ppocr_weights.make_model(ppocr_weights.read(models["rec"]), settings, characters)
        (tmp_path / "run").mkdir()
        return save_run(tmp_path / "run", model, settings)

    return make
