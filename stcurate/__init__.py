"""Clean, leak-free LMDBs for training scene-text recognisers.

Every command of the CLI is a function here. They load on first use, so importing the package is free.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from stcurate import progress as progress

__version__ = "0.1.0"

_HOMES = {
    "Build": "store.builds",
    "Check": "review.check.findings",
    "Comparison": "evaluation.comparison",
    "CropDataset": "training.dataset",
    "Diff": "review.diff",
    "Evaluation": "evaluation.evaluate",
    "ImportedEdits": "exporting.corrections",
    "Lock": "review.lock",
    "Model": "inference.model",
    "Reading": "inference.model",
    "SourceStatus": "fetching.status",
    "Exported": "exporting.job",
    "Stats": "report.stats",
    "StcurateError": "errors",
    "TrainCheck": "training.check.results",
    "Trained": "training.train",
    "View": "review.view.viewer",
    "build": "pipeline.build",
    "check": "review.check.checking",
    "compare": "evaluation.comparison",
    "demo": "pipeline.demo",
    "diff": "review.diff",
    "eval": "evaluation.evaluate",
    "export": "exporting.export",
    "fetch": "fetching.fetch",
    "load": "inference.loading",
    "import_edits": "exporting.corrections",
    "lock": "review.lock",
    "open_build": "store.builds",
    "predict": "inference.predicting",
    "recipes": "fetching.status",
    "sources": "fetching.status",
    "stats": "report.stats",
    "train": "training.train",
    "train_check": "training.check.train_check",
    "view": "review.view.viewer",
}

if TYPE_CHECKING:
    from stcurate.errors import StcurateError as StcurateError
    from stcurate.evaluation.comparison import Comparison as Comparison
    from stcurate.evaluation.comparison import compare as compare
    from stcurate.evaluation.evaluate import Evaluation as Evaluation
    from stcurate.evaluation.evaluate import eval as eval
    from stcurate.exporting.corrections import ImportedEdits as ImportedEdits
    from stcurate.exporting.corrections import import_edits as import_edits
    from stcurate.exporting.export import export as export
    from stcurate.exporting.job import Exported as Exported
    from stcurate.fetching.fetch import fetch as fetch
    from stcurate.fetching.status import SourceStatus as SourceStatus
    from stcurate.fetching.status import recipes as recipes
    from stcurate.fetching.status import sources as sources
    from stcurate.inference.loading import load as load
    from stcurate.inference.model import Model as Model
    from stcurate.inference.model import Reading as Reading
    from stcurate.inference.predicting import predict as predict
    from stcurate.pipeline.build import build as build
    from stcurate.pipeline.demo import demo as demo
    from stcurate.report.stats import Stats as Stats
    from stcurate.report.stats import stats as stats
    from stcurate.review.check.checking import check as check
    from stcurate.review.check.findings import Check as Check
    from stcurate.review.diff import Diff as Diff
    from stcurate.review.diff import diff as diff
    from stcurate.review.lock import Lock as Lock
    from stcurate.review.lock import lock as lock
    from stcurate.review.view.viewer import View as View
    from stcurate.review.view.viewer import view as view
    from stcurate.store.builds import Build as Build
    from stcurate.store.builds import open_build as open_build
    from stcurate.training.check.results import TrainCheck as TrainCheck
    from stcurate.training.check.train_check import train_check as train_check
    from stcurate.training.dataset import CropDataset as CropDataset
    from stcurate.training.train import Trained as Trained
    from stcurate.training.train import train as train
else:

    def __getattr__(name):
        if name not in _HOMES:
            raise AttributeError(f"module 'stcurate' has no attribute {name!r}")
        return getattr(import_module(f"stcurate.{_HOMES[name]}"), name)

    def __dir__():
        return [*_HOMES, "__version__"]
