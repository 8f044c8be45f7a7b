"""`train`: a plan's stages, one after another, in one folder that can be resumed."""

import math
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import msgspec
import torch
from filelock import FileLock, Timeout
from msgspec.structs import asdict, replace

from stcurate import __version__, progress
from stcurate.errors import StcurateError
from stcurate.networks import hardware
from stcurate.settings import Overrides
from stcurate.training import checkpoints, distributed, loop, methods, models
from stcurate.training.alphabet import Alphabet
from stcurate.training.augment import Augmented
from stcurate.training.batches import BatchSource, shares
from stcurate.training.checkpoints import BEST, LAST, About
from stcurate.training.config import TrainSettings, load
from stcurate.training.dataset import RUNS, Data, folder_of
from stcurate.training.models import imagenet
from stcurate.training.selection import Screening, Subset, TrainingData

INFO, LOCK = "run.json", ".lock"

# What each pretext task changes in the plan. MoCo's batch is twice the recogniser's.
_PRETEXT = {
    "rotnet": {"optimiser": "sgd", "rate": 0.1, "weight_decay": 5e-4, "schedule": "rotnet"},
    "moco": {"optimiser": "sgd", "rate": 0.03, "weight_decay": 1e-4, "schedule": "moco"},
}


class Stage(msgspec.Struct):
    name: str
    steps: int
    accuracy: float | None  # the best on validation data, from 0 to 1; of the pretext task in its stage
    checkpoint: Path


class Trained(msgspec.Struct):
    out: Path
    checkpoint: Path  # the best of the final stage
    plan: TrainSettings
    parameters: int
    sets: list[Screening]
    stages: list[Stage]


class _Info(msgspec.Struct):
    """`run.json`: what a folder holds a run of."""

    format: int
    about: About
    validation: list[str]
    sets: list[Screening]


def train(
    data: Data = None,
    *,
    preset: str | Path | None = None,
    overrides: Overrides = (),
    out: Path | str | None = None,
    val: Path | str | None = None,
    device: str = "auto",
    precision: str = "auto",
    workers: int | None = None,
) -> Trained:
    """Train a recogniser on a build, an LMDB or a tree of LMDBs. The same call resumes a killed run."""
    plan, folder = load(preset, overrides), folder_of(data)
    name = Path(preset).stem.lower() if preset else None
    out = Path(out) if out else RUNS / f"{folder.resolve().name}-{name or plan.model}"
    on = hardware.choose(device, precision, workers)
    with distributed.process_group(on), ExitStack() as stack:
        if distributed.rank():
            stack.enter_context(progress.shown(False))
        corpus = TrainingData(folder, plan, Path(val) if val else None)
        alphabet = corpus.alphabet()
        with torch.device("meta"):
            outline = models.make(plan, alphabet)
        Augmented(outline.shape, plan.augment)  # a misspelling should stop the first stage, not the last
        sets = corpus.screen(alphabet, outline.frames)
        shares(corpus.train, plan.batch, plan.weights)
        plan = replace(plan, protocol=corpus.protocol(), steps=_steps(plan, sum(map(len, corpus.train))))
        about = About(
            stcurate=__version__,
            preset=name,
            plan=plan,
            characters=alphabet.characters,
            data=str(folder.resolve()),
            digest=corpus.digest,
        )
        run = _Run(about, corpus, alphabet, on, out)
        validation = [f"{samples.stored.name}:{len(samples)}" for samples in corpus.val]
        stack.enter_context(_claimed(out, _Info(checkpoints.FORMAT, about, validation, sets)))
        parameters = sum(parameter.numel() for parameter in outline.parameters())
        progress.say(
            f"{plan.model}: {parameters:,} parameters, {len(alphabet.characters):,} characters, "
            f"{sum(map(len, corpus.train)):,} training and {sum(map(len, corpus.val)):,} validation samples, "
            f"{plan.steps:,} steps on {on}. Sets: {', '.join(s.stored.name for s in corpus.train)}."
        )
        return Trained(out, out / BEST, plan, parameters, sets, run.stages())


def _steps(plan: TrainSettings, samples: int) -> int:
    if plan.steps or plan.epochs:
        return plan.steps or math.ceil((plan.epochs or 0) * samples / plan.batch)
    return min(max(100 * samples // plan.batch, 2000), 200_000)  # Baek's 200,000 steps are 96 epochs


class _Run:
    def __init__(
        self, about: About, corpus: TrainingData, alphabet: Alphabet, on: hardware.Hardware, out: Path
    ) -> None:
        self.about, self.corpus, self.alphabet, self.on, self.out = about, corpus, alphabet, on, out
        plan = about.plan
        self.start = Path(plan.init) if plan.init else None
        self.teacher = Path(plan.teacher) if plan.teacher else None
        # Weights that are missing or do not fit should stop the run before it claims its folder.
        if (self.start or plan.imagenet) and not (out / LAST).exists():
            self._model(plan)
        if self.teacher:
            self._teacher(self.teacher)

    def stages(self) -> list[Stage]:
        plan, done = self.about.plan, []
        assert plan.steps
        if plan.pretrain == "synthetic":  # Baek fine-tunes for a fifth as long
            first = replace(
                plan, method="supervised", weights={}, steps=plan.pretrain_steps or 5 * plan.steps
            )
            done.append(self._stage("synthetic", first, self.corpus.synthetic))
        elif plan.pretrain != "none":
            batch = plan.batch * (2 if plan.pretrain == "moco" else 1)
            first = replace(
                plan, **_PRETEXT[plan.pretrain], batch=batch, steps=plan.pretrain_steps or plan.steps
            )
            done.append(self._stage(plan.pretrain, first, []))
        if done:
            self.start = done[0].checkpoint  # for the teacher and, again, for its student
        if plan.method == "pseudo-label" and not self.teacher:
            done.append(self._stage("teacher", replace(plan, method="supervised"), self.corpus.train))
            self.teacher = done[-1].checkpoint
        return [*done, self._stage("final", plan, self.corpus.train)]

    def _model(self, plan: TrainSettings) -> models.Recogniser:
        torch.manual_seed(plan.seed)
        model = models.make(plan, self.alphabet)
        if self.start:
            checkpoints.start_from(model, self.start)
        elif plan.imagenet:
            imagenet.load(model, plan.imagenet)
        return model

    def _teacher(self, path: Path) -> models.Recogniser:
        teacher, _ = checkpoints.load_model(path)
        with torch.device("meta"):
            shape = models.make(self.about.plan, self.alphabet).shape
        if teacher.shape != shape:
            raise StcurateError(f"{path}: a teacher must take the same input as its student, {shape}.")
        return teacher

    def _method(self, stage: str, plan: TrainSettings) -> methods.Method:
        model = self._model(plan)
        if stage in _PRETEXT:
            return methods.RotNet(model) if stage == "rotnet" else methods.Moco(model, plan)
        if plan.method == "pseudo-label" and self.teacher:
            return methods.PseudoLabel(model, plan, self._teacher(self.teacher))
        return (methods.MeanTeacher if plan.method == "mean-teacher" else methods.Supervised)(model, plan)

    def _stage(self, name: str, plan: TrainSettings, labelled: list[Subset]) -> Stage:
        assert plan.steps
        folder = self.out if name == "final" else self.out / name
        method, feeds = self._method(name, plan), []
        if method.labelled:
            counts = (
                shares(labelled, plan.batch, plan.weights)
                if plan.weights or plan.mixing == "balanced"
                else ()
            )
            feeds.append(BatchSource(labelled, method.labelled, (plan.seed, 0), plan.batch, counts))
        if method.unlabeled:
            counts = shares(self.corpus.unlabeled, plan.batch, {})
            feeds.append(
                BatchSource(self.corpus.unlabeled, method.unlabeled, (plan.seed, 1), plan.batch, counts)
            )
        learner = loop.Learner(method, plan, self.on)
        last = loop.fit(learner, feeds, self.corpus.val, plan.steps, folder, replace(self.about, stage=name))
        return Stage(name, plan.steps, last.accuracy, folder / BEST)


@contextmanager
def _claimed(out: Path, info: _Info) -> Iterator[None]:
    """Hold `out`, which must be new, empty, or an earlier start of the same run."""
    if (out / INFO).exists():
        _check_same(out, info)
    elif out.exists() and any(file.name != LOCK for file in out.iterdir()):
        raise StcurateError(f"{out}: not empty, and not a run of stcurate. Choose another --out.")
    distributed.barrier()
    if distributed.rank():
        yield
        return
    out.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(out / LOCK).acquire(timeout=0)
    except Timeout:
        raise StcurateError(f"{out}: another run is training here. Wait, or choose another --out.") from None
    with lock:
        if not (out / INFO).exists():
            (out / INFO).write_bytes(msgspec.json.format(msgspec.json.encode(info)))
        yield


def _check_same(out: Path, info: _Info) -> None:
    try:
        data = (out / INFO).read_bytes()
        checkpoints.check_format(out / INFO, msgspec.json.decode(data)["format"])
        earlier = msgspec.json.decode(data, type=_Info)
    except (msgspec.DecodeError, KeyError, TypeError):
        raise StcurateError(f"{out / INFO}: not written by stcurate. Choose another --out.") from None
    then, now = (
        asdict(i.about.plan) | {"data": i.about.digest, "validation": i.validation} for i in (earlier, info)
    )
    if changes := [f"{key} was {then[key]!r}, is {now[key]!r}" for key in now if then[key] != now[key]]:
        raise StcurateError(
            f"{out}: holds another run ({'; '.join(changes)}). Choose another --out, or delete it."
        )
