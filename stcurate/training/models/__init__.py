"""The papers' recognisers, and the pretrained one."""

from stcurate.training.alphabet import Alphabet
from stcurate.training.config import TrainSettings
from stcurate.training.models.baek import Crnn, Trba
from stcurate.training.models.base import Recogniser
from stcurate.training.models.loginov import Loginov
from stcurate.training.models.ppocr import PpOcr
from stcurate.training.models.vitstr import Vitstr

__all__ = ["Recogniser", "make"]

MODELS: dict[str, type[Recogniser]] = {
    "crnn": Crnn,
    "trba": Trba,
    "loginov": Loginov,
    "vitstr": Vitstr,
    "ppocr": PpOcr,
}


def make(settings: TrainSettings, alphabet: Alphabet) -> Recogniser:
    """Make a model with fresh random weights."""
    return MODELS[settings.model](settings, alphabet)
