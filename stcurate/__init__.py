"""Clean, leak-free LMDBs for training scene-text recognisers.

Every command of the CLI is a function here. They load on first use, so importing the package is free.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from stcurate import progress as progress

__version__ = "0.1.0"

_HOMES = {
    "Build": "store.builds",
    "Check": "review.findings",
    "CropDataset": "training.dataset",
    "Diff": "review.diffs",
    "Evaluation": "training.evaluation",
    "Lock": "review.locks",
    "SourceStatus": "fetching.status",
    "Exported": "exporting.job",
    "Stats": "review.stats",
    "StcurateError": "errors",
    "TrainCheck": "training.check.results",
    "Trained": "training.run",
    "View": "review.viewer",
    "build": "pipeline.run",
    "check": "review.checks",
    "demo": "drawn.tour",
    "diff": "review.diffs",
    "eval": "training.evaluation",
    "export": "exporting.run",
    "fetch": "fetching.run",
    "lock": "review.locks",
    "open_build": "store.builds",
    "recipes": "fetching.status",
    "sources": "fetching.status",
    "stats": "review.stats",
    "train": "training.run",
    "train_check": "training.check.run",
    "view": "review.viewer",
}

if TYPE_CHECKING:
    from stcurate.drawn.tour import demo as demo
    from stcurate.errors import StcurateError as StcurateError
    from stcurate.exporting.job import Exported as Exported
    from stcurate.exporting.run import export as export
    from stcurate.fetching.run import fetch as fetch
    from stcurate.fetching.status import SourceStatus as SourceStatus
    from stcurate.fetching.status import recipes as recipes
    from stcurate.fetching.status import sources as sources
    from stcurate.pipeline.run import build as build
    from stcurate.review.checks import check as check
    from stcurate.review.diffs import Diff as Diff
    from stcurate.review.diffs import diff as diff
    from stcurate.review.findings import Check as Check
    from stcurate.review.locks import Lock as Lock
    from stcurate.review.locks import lock as lock
    from stcurate.review.stats import Stats as Stats
    from stcurate.review.stats import stats as stats
    from stcurate.review.viewer import View as View
    from stcurate.review.viewer import view as view
    from stcurate.store.builds import Build as Build
    from stcurate.store.builds import open_build as open_build
    from stcurate.training.check.results import TrainCheck as TrainCheck
    from stcurate.training.check.run import train_check as train_check
    from stcurate.training.dataset import CropDataset as CropDataset
    from stcurate.training.evaluation import Evaluation as Evaluation
    from stcurate.training.evaluation import eval as eval
    from stcurate.training.run import Trained as Trained
    from stcurate.training.run import train as train
else:

    def __getattr__(name):
        if name not in _HOMES:
            raise AttributeError(f"module 'stcurate' has no attribute {name!r}")
        return getattr(import_module(f"stcurate.{_HOMES[name]}"), name)

    def __dir__():
        return [*_HOMES, "__version__"]
