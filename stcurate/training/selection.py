"""Which samples a run trains and validates on. Every sample left out is counted, with its reason."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import msgspec
import numpy as np
import xxhash
from numpy.typing import NDArray

from stcurate import progress
from stcurate.errors import StcurateError, unknown
from stcurate.store.builds import is_build, open_build
from stcurate.store.lmdbs import Reader
from stcurate.store.sets import StoredSet, assigned_sets
from stcurate.training import guard, scoring
from stcurate.training.alphabet import Alphabet, frames_needed
from stcurate.training.config import Protocol, TrainSettings
from stcurate.training.dataset import main_split, select

SYNTHETIC = ("mjsynth", "synthtext")
MAX_HELD_OUT = 5000  # per set, where the data has no validation split


@dataclass(frozen=True)
class Subset:
    """Some records of one LMDB."""

    stored: StoredSet
    indices: NDArray[np.int32]

    @classmethod
    def all_of(cls, stored: StoredSet) -> "Subset":
        return cls(stored, np.arange(1, len(Reader(stored.path)) + 1, dtype=np.int32))

    def __len__(self) -> int:
        return len(self.indices)

    @cached_property
    def reader(self) -> Reader:
        return Reader(self.stored.path)

    def labels(self) -> Iterator[str]:
        for index in map(int, self.indices):
            if (label := self.reader.label(index)) is None:
                raise StcurateError(f"{self.stored.path}: record {index} has no label. Name labelled data.")
            yield label


class Screening(msgspec.Struct):
    """What the label filters did to one training set."""

    name: str
    samples: int
    kept: int = 0
    too_long: int = 0
    unspellable: int = 0  # dropped, or trained with the unknown token, as the settings says
    characters: dict[str, int] = {}  # outside the character set: how many labels hold each
    unfit_for_ctc: int = 0  # kept, but with more steps than the model has frames, so they teach nothing


class TrainingData:
    """The data of one run."""

    def __init__(self, folder: Path, settings: TrainSettings, val: Path | None = None) -> None:
        self.settings, self.found = settings, assigned_sets(folder)
        others = assigned_sets(val) if val else []
        named = select(others, main_split(others, "val")) if val else []
        self.split = main_split(self.found, "train")
        if tests := self.found if self.split == "test" else [s for s in named if s.split == "test"]:
            raise StcurateError(
                f"{tests[0].path}: by its name this is a test set, so it is neither trained on nor used to "
                "choose a checkpoint. Name other data, or rename the folder."
            )
        spared = {stored.path.resolve() for stored in named}  # --val may lie inside the training folder
        free = [stored for stored in self.found if stored.path.resolve() not in spared]
        if named and not any(stored.split == self.split for stored in free):
            raise StcurateError(f"{folder}: has no training set besides those of --val.")
        chosen = select(free, self.split, settings.sets or tuple(settings.weights))
        present = {stored.name.lower() for stored in self.found if stored.split == self.split}
        if absent := {*map(str.lower, settings.exclude)} - present - {*SYNTHETIC}:  # the presets name those
            raise unknown("set", min(absent), present, "exclude")
        excluded = {*map(str.lower, settings.exclude)} - {*map(str.lower, settings.sets or settings.weights)}
        self.train = [
            s for stored in chosen if stored.name.lower() not in excluded and (s := Subset.all_of(stored))
        ]
        if not self.train:
            raise StcurateError(
                f"Nothing to train on: {', '.join(s.name for s in chosen)} hold no samples or are in "
                f"exclude={list(settings.exclude)}. Name sets with --set sets=a,b."
            )
        self.unlabeled = self._unlabeled()
        self.val = self._validation(named, others)
        left = {samples.stored: samples for samples in self.train}  # without what validation has taken
        synthetic = self._all(select(free, self.split, SYNTHETIC)) if settings.pretrain == "synthetic" else []
        self.synthetic = [left.get(samples.stored, samples) for samples in synthetic]
        self.digest = open_build(folder).info.digest if is_build(folder) else self._digest()

    @staticmethod
    def _all(sets: Sequence[StoredSet]) -> list[Subset]:
        return [samples for stored in sets if (samples := Subset.all_of(stored))]

    def _unlabeled(self) -> list[Subset]:
        if self.settings.method == "supervised" and self.settings.pretrain not in ("rotnet", "moco"):
            return []
        if not (sets := self._all([stored for stored in self.found if stored.split == "unlabeled"])):
            raise StcurateError(
                f"method={self.settings.method} with pretrain={self.settings.pretrain} needs "
                "unlabeled crops, and this data has none. Build a recipe with unlabeled sources; "
                "`stcurate recipes` lists them."
            )
        return sets

    def _validation(self, named: Sequence[StoredSet], beside: Sequence[StoredSet]) -> list[Subset]:
        sets = named or [stored for stored in self.found if stored.split == "val" and self.split != "val"]
        guard.refuse_benchmarks(sets, [s for s in (*self.found, *beside) if s.split == "test"])
        if held_out := self._all(sets):
            return held_out
        if named:
            raise StcurateError(f"{named[0].path}: holds no samples. Name another --val.")
        for number, samples in enumerate(self.train):
            order = np.random.default_rng(0).permutation(samples.indices)
            count = min(len(order) // 10, MAX_HELD_OUT)
            self.train[number] = replace(samples, indices=np.sort(order[count:]))
            held_out += [replace(samples, indices=np.sort(order[:count]))] if count else []
        if not held_out:
            raise StcurateError(
                "No validation set, and too few samples to hold out a tenth. Name one with --val."
            )
        progress.say(f"No validation set: holding out {sum(map(len, held_out)):,} training samples.")
        return held_out

    def _digest(self) -> str:
        digest = xxhash.xxh3_64()
        for samples in (*self.train, *self.synthetic, *self.val):
            for label in samples.labels():
                digest.update(label.encode() + b"\0")
        digest.update(repr([len(samples) for samples in self.unlabeled]).encode())
        return digest.hexdigest()

    def alphabet(self) -> Alphabet:
        if self.settings.charset != "build":
            return Alphabet(self.settings)
        characters: set[str] = set()
        for samples in (*self.train, *self.synthetic):
            for label in samples.labels():
                characters.update(label.lower() if self.settings.lowercase else label)
        if not characters:
            raise StcurateError(f"{self.train[0].stored.path}: all labels are empty. Name labelled data.")
        return Alphabet(self.settings, sorted(characters))

    def protocol(self) -> Protocol:
        """The settings's, unless it would be blind to these labels. With none, Baek's wherever it is not."""
        blind = scoring.is_blind([label for samples in self.val for label in samples.labels()])
        if blind and self.settings.protocol in ("baek", "loginov"):
            raise StcurateError(
                f"The protocol '{self.settings.protocol}' ignores all but 0-9 and a-z, so it cannot choose a "
                "checkpoint on these validation labels. Add --set protocol=exact --set charset=build."
            )
        return self.settings.protocol or ("exact" if blind else "baek")

    def screen(self, alphabet: Alphabet, frames: int | None) -> list[Screening]:
        """Apply the label filters to the training sets."""
        reports = []
        for sets in (self.train, self.synthetic):
            for number, samples in enumerate(sets):
                sets[number], report = _screened(samples, self.settings, alphabet, frames)
                reports.append(report)
        if self.settings.charset == "paper" and 2 * sum(r.unspellable for r in reports) > sum(
            r.samples for r in reports
        ):
            raise StcurateError(
                "Most labels have characters outside the paper's set. Add --set charset=build to learn them."
            )
        return reports


def _screened(
    samples: Subset, settings: TrainSettings, alphabet: Alphabet, frames: int | None
) -> tuple[Subset, Screening]:
    report, outside = Screening(samples.stored.name, len(samples)), Counter[str]()
    drops = settings.unspellable == "drop" or "unknown" not in alphabet.special
    keep = np.zeros(len(samples), bool)
    for position, label in enumerate(map(alphabet.prepared, samples.labels())):
        if len(label) > settings.max_length:
            report.too_long += 1
            continue
        if not alphabet.known.issuperset(label):
            report.unspellable += 1
            outside.update(sorted(set(label) - alphabet.known))
            if drops:
                continue
        keep[position] = True
        if frames and 2 * len(label) > frames and frames_needed(label) > frames:
            report.unfit_for_ctc += 1
    report.kept, report.characters = int(keep.sum()), dict(outside.most_common())

    commonest = ", ".join(f"{character!r} in {count:,}" for character, count in outside.most_common(5))
    causes = [
        (report.too_long, f"dropped by max_length={settings.max_length}"),
        (report.unspellable, f"{'dropped' if drops else 'given unknown tokens'} by charset ({commonest})"),
        (report.unfit_for_ctc, f"cannot fit the model's {frames} CTC frames (widen image_size)"),
    ]
    account = "; ".join(f"{count:,} {cause}" for count, cause in causes if count)
    if report.kept == report.unfit_for_ctc:
        examples = ", ".join(
            repr(label[:60]) for label in replace(samples, indices=samples.indices[:3]).labels()
        )
        raise StcurateError(
            f"{report.name}: none of its {len(samples):,} labels is left to learn from: {account}. Examples: "
            f"{examples}. Change that setting with --set, or add --set exclude={report.name}."
        )
    if account:
        progress.say(f"{report.name}: of {len(samples):,} labels, {account}.")
    return replace(samples, indices=samples.indices[keep]), report
