"""The papers' recognisers."""

from stcurate.training.alphabet import Alphabet
from stcurate.training.config import Plan
from stcurate.training.models.baek import Crnn, Trba
from stcurate.training.models.base import Recogniser
from stcurate.training.models.loginov import Loginov
from stcurate.training.models.vitstr import Vitstr

__all__ = ["Recogniser", "make"]

MODELS: dict[str, type[Recogniser]] = {"crnn": Crnn, "trba": Trba, "loginov": Loginov, "vitstr": Vitstr}


def make(plan: Plan, alphabet: Alphabet) -> Recogniser:
    """A model with fresh random weights."""
    return MODELS[plan.model](plan, alphabet)
