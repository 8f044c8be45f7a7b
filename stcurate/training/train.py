"""`train`: a run's stages, one after another, in one folder that can be resumed."""

import math
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import msgspec
import torch
from msgspec.structs import asdict, replace

from stcurate import __version__, progress
from stcurate.errors import StcurateError
from stcurate.networks import hardware
from stcurate.settings import Overrides
from stcurate.store import files
from stcurate.store.builds import RUNS
from stcurate.training import checkpoints, distributed, loop, methods, models
from stcurate.training.alphabet import Alphabet
from stcurate.training.augment import Augmented
from stcurate.training.batches import BatchSource, OrderedBatches, shares
from stcurate.training.checkpoints import BEST, LAST, About
from stcurate.training.config import TrainSettings, load
from stcurate.training.dataset import Data, folder_of
from stcurate.training.finetuning_run import FineTuningRun
from stcurate.training.learner import Learner
from stcurate.training.models import imagenet
from stcurate.training.pace import TimeBudget
from stcurate.training.selection import Screening, Subset, TrainingData
from stcurate.training.stages import Stage, time_budget

INFO, LOCK = "run.json", ".lock"
EXIT_SECONDS = 2  # of `minutes`, kept for Python to start and to unload torch
MIN_VALIDATION_BATCH = 32

# What each pretext task changes in the settings. MoCo's batch is twice the recogniser's.
_PRETEXT = {
    "rotnet": {"optimiser": "sgd", "rate": 0.1, "weight_decay": 5e-4, "schedule": "rotnet"},
    "moco": {"optimiser": "sgd", "rate": 0.03, "weight_decay": 1e-4, "schedule": "moco"},
}


class Trained(msgspec.Struct):
    out: Path
    checkpoint: Path  # the best of the final stage
    plan: TrainSettings
    parameters: int
    sets: list[Screening]
    stages: list[Stage]


class _RunInfo(msgspec.Struct):
    """`run.json`: what a folder holds a run of."""

    format: int
    about: About
    validation: list[str]
    sets: list[Screening]

    def identity(self) -> dict[str, object]:
        """Return everything that must be the same for a run to be resumed."""
        return asdict(self.about.plan) | {"data": self.about.digest, "validation": self.validation}


def train(
    data: Data = None,
    *,
    preset: str | Path | None = None,
    overrides: Overrides = (),
    minutes: float | None = None,
    out: Path | str | None = None,
    val: Path | str | None = None,
    device: str = "auto",
    precision: str = "auto",
    workers: int | None = None,
    weights: Path | str | None = None,
    started: float | None = None,
) -> Trained:
    """Train a recogniser on a build, an LMDB or a tree of LMDBs. The same call resumes a killed run.

    `minutes` limits the whole call. They count from `started`, a reading of `time.monotonic`, if it is given.
    `weights` is a folder with the pretrained model that the preset `finetune` starts from.
    """
    started = started or time.monotonic()
    settings, folder = load(preset, overrides, minutes), folder_of(data)
    if weights is not None and settings.model != "ppocr":
        raise StcurateError("--weights names the pretrained model of --preset finetune. Add that preset.")
    deadline = started + 60 * settings.minutes - EXIT_SECONDS if settings.minutes else None
    name = Path(preset).stem.lower() if preset else None
    files.refuse_url(out or "")
    out = Path(out) if out else RUNS / f"{folder.resolve().name}-{name or settings.model}"
    on = hardware.choose(device, precision, workers)
    with distributed.process_group(on), ExitStack() as stack:
        if distributed.rank():
            stack.enter_context(progress.shown(False))
        training_data = TrainingData(folder, settings, Path(val) if val else None)
        alphabet = training_data.alphabet()
        with torch.device("meta"):
            skeleton = models.make(settings, alphabet)
        sets = training_data.screen(alphabet, skeleton.frames)
        settings = replace(settings, protocol=training_data.protocol())
        about = About(
            stcurate=__version__,
            preset=name,
            plan=settings,
            characters=alphabet.characters,
            data=str(folder.resolve()),
            digest=training_data.digest,
        )
        run: FineTuningRun | _Run
        if settings.model == "ppocr":
            run = FineTuningRun(about, training_data, on, out, weights)
        else:
            run = _Run(about, training_data, on, out)
        about, settings = run.about, run.about.plan  # now with the number of steps
        length = f"up to {settings.minutes:g} minutes" if settings.minutes else f"{settings.steps:,} steps"
        validation = [f"{samples.stored.name}:{len(samples)}" for samples in training_data.val]
        stack.enter_context(_claim_folder(out, _RunInfo(checkpoints.FORMAT, about, validation, sets)))
        parameters = sum(parameter.numel() for parameter in skeleton.parameters())
        progress.say(
            f"{settings.model}: {parameters:,} parameters, {len(alphabet.characters):,} characters, "
            f"{sum(map(len, training_data.train)):,} training and "
            f"{sum(map(len, training_data.val)):,} validation samples, {length} on {on}. "
            f"Sets: {', '.join(subset.stored.name for subset in training_data.train)}."
        )
        return Trained(out, out / BEST, settings, parameters, sets, run.stages(deadline))


def _steps(settings: TrainSettings, samples: int) -> int:
    if settings.steps:
        return settings.steps
    if settings.epochs:
        return math.ceil(settings.epochs * samples / settings.batch)
    return min(max(100 * samples // settings.batch, 2000), 200_000)  # Baek's 200,000 steps are 96 epochs


class _Run:
    """Trains the stages of one run: perhaps pretraining, perhaps a teacher, then the final model."""

    def __init__(self, about: About, training_data: TrainingData, on: hardware.Hardware, out: Path) -> None:
        settings = replace(about.plan, steps=_steps(about.plan, sum(map(len, training_data.train))))
        self.about = replace(about, plan=settings)
        self.data = training_data
        self.alphabet = Alphabet(settings, about.characters)
        self.on = on
        self.out = out
        with torch.device("meta"):
            self.shape = models.make(settings, self.alphabet).shape
        Augmented(self.shape, settings.augment)  # a misspelling should stop the first stage, not the last
        shares(training_data.train, settings.batch, settings.weights)
        self.start = Path(settings.init) if settings.init else None
        self.teacher = Path(settings.teacher) if settings.teacher else None
        # Weights that are missing or do not fit should stop the run before it claims its folder.
        if (self.start or settings.imagenet) and not (out / LAST).exists():
            self._model(settings)
        if self.teacher:
            self._teacher(self.teacher)

    def stages(self, deadline: float | None) -> list[Stage]:
        settings = self.about.plan
        trains_teacher = settings.method == "pseudo-label" and not self.teacher
        first_budget = time_budget(deadline, 3 if trains_teacher else 2)
        done = []
        assert settings.steps
        if settings.pretrain == "synthetic":  # Baek fine-tunes for a fifth as long
            first = replace(
                settings, method="supervised", weights={}, steps=settings.pretrain_steps or 5 * settings.steps
            )
            done.append(self._stage("synthetic", first, self.data.synthetic, first_budget))
        elif settings.pretrain != "none":
            batch = settings.batch * (2 if settings.pretrain == "moco" else 1)
            first = replace(
                settings,
                **_PRETEXT[settings.pretrain],
                batch=batch,
                steps=settings.pretrain_steps or settings.steps,
            )
            done.append(self._stage(settings.pretrain, first, [], first_budget))
        if done:
            self.start = done[0].checkpoint  # for the teacher and, again, for its student
        if trains_teacher:
            supervised = replace(settings, method="supervised")
            done.append(self._stage("teacher", supervised, self.data.train, time_budget(deadline, 2)))
            self.teacher = done[-1].checkpoint
        return [*done, self._stage("final", settings, self.data.train, time_budget(deadline, 1))]

    def _model(self, settings: TrainSettings) -> models.Recogniser:
        torch.manual_seed(settings.seed)
        model = models.make(settings, self.alphabet)
        if self.start:
            checkpoints.start_from(model, self.start)
        elif settings.imagenet:
            imagenet.load(model, settings.imagenet)
        return model

    def _teacher(self, path: Path) -> models.Recogniser:
        teacher, _ = checkpoints.load_model(path)
        if teacher.shape != self.shape:
            raise StcurateError(f"{path}: a teacher must take the same input as its student, {self.shape}.")
        return teacher

    def _method(self, stage: str, settings: TrainSettings) -> methods.Method:
        model = self._model(settings)
        if stage == "rotnet":
            return methods.RotNet(model)
        if stage == "moco":
            return methods.Moco(model, settings)
        if settings.method == "pseudo-label" and self.teacher:
            return methods.PseudoLabel(model, settings, self._teacher(self.teacher))
        if settings.method == "mean-teacher":
            return methods.MeanTeacher(model, settings)
        return methods.Supervised(model, settings)

    def _stage(
        self, name: str, settings: TrainSettings, labelled: list[Subset], budget: TimeBudget | None
    ) -> Stage:
        assert settings.steps
        folder = self.out if name == "final" else self.out / name
        method, sources = self._method(name, settings), []
        if method.labelled:
            balanced = settings.weights or settings.mixing == "balanced"
            counts = shares(labelled, settings.batch, settings.weights) if balanced else []
            sources.append(
                BatchSource(labelled, method.labelled, self.on, (settings.seed, 0), settings.batch, counts)
            )
        if method.unlabeled:
            counts = shares(self.data.unlabeled, settings.batch, {})
            sources.append(
                BatchSource(
                    self.data.unlabeled, method.unlabeled, self.on, (settings.seed, 1), settings.batch, counts
                )
            )
        size = max(settings.batch // distributed.world_size(), MIN_VALIDATION_BATCH)
        val = OrderedBatches(self.data.val, method.held_out, self.on, size)
        learner = Learner(method, settings, self.on)
        last = loop.fit(
            learner, sources, val, settings.steps, folder, replace(self.about, stage=name), budget
        )
        return Stage.ended(last, folder)


@contextmanager
def _claim_folder(out: Path, info: _RunInfo) -> Iterator[None]:
    """Hold `out`, which must be new, empty, or an earlier start of the same run."""
    if (out / INFO).exists():
        _refuse_other_run(out, info)
    elif out.exists() and any(file.name != LOCK for file in out.iterdir()):
        raise StcurateError(f"{out}: not empty, and not a run of stcurate. Choose another --out.")
    distributed.barrier()
    if distributed.rank():
        yield
        return
    with files.locked(out / LOCK, f"{out}: another run is training here. Wait, or choose another --out."):
        if not (out / INFO).exists():
            files.write_json(out / INFO, info)
        for checkpoint in (BEST, LAST):
            for folder in (out, *filter(Path.is_dir, out.iterdir())):
                files.remove_drafts(folder / checkpoint)
        yield


def _refuse_other_run(out: Path, info: _RunInfo) -> None:
    try:
        data = (out / INFO).read_bytes()
        files.check_format(out / INFO, msgspec.json.decode(data)["format"], checkpoints.FORMAT)
        earlier = msgspec.json.decode(data, type=_RunInfo)
    except (msgspec.DecodeError, KeyError, TypeError):
        raise StcurateError(f"{out / INFO}: not written by stcurate. Choose another --out.") from None
    then, now = earlier.identity(), info.identity()
    changes = [f"{key} was {then[key]!r}, is {now[key]!r}" for key in now if then[key] != now[key]]
    if changes:
        raise StcurateError(
            f"{out}: holds another run ({'; '.join(changes)}). Choose another --out, or delete it."
        )
