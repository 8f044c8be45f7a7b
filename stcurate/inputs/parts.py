"""A user's own data. `discover` finds what an input holds; this module names its sets."""

import codecs
import posixpath
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain, count
from pathlib import Path

from msgspec.structs import replace

from stcurate.errors import StcurateError
from stcurate.formats.records import Annotations, Part, Record
from stcurate.inputs import names
from stcurate.inputs.discover import Discovery
from stcurate.inputs.found import Found
from stcurate.recipe import Input
from stcurate.store.manifest import SPLITS
from stcurate.store.splits import (
    assigned_split,
    path_text,
)


def read_inputs(specs: Sequence[Input], reserved: Collection[str] = ()) -> tuple[list[Part], list[str]]:
    """The parts of all inputs, under names that are not `reserved`, and notes on what was not read."""
    sources: dict[str, _Source] = {}
    parts: list[Part] = []
    notes: list[str] = []
    inputs: list[int] = []  # of each part
    first: dict[object, int] = {}  # the input that a file was first read for, in a given way
    for number, spec in enumerate(specs):
        _check(spec)
        discovery = Discovery(replace(spec, remap=names.typed(spec.remap), columns=names.typed(spec.columns)))
        notes += discovery.notes
        for found in sorted(discovery.found, key=lambda found: SPLITS.index(_split(found, spec))):
            split, wish = _split(found, spec), spec.name or names.safe(found.dataset[-1])
            reading = found.file, found.labeled, found.split, split, replace(spec, path="", split=None)
            if first.setdefault(reading, number) != number:
                notes.append(f"{path_text(found.file)}: named by two inputs, and read once.")
                continue
            claim = _Claim(number, split, (spec.name,) if spec.name else found.dataset, bool(spec.name))
            for name in chain([wish], (f"{wish}-{n}" for n in count(2))):
                source = sources.setdefault(name.lower(), _Source(name))
                if name.lower() not in reserved and all(map(claim.agrees, source.claims)):
                    break
            parts.append(source.add(found, spec, claim))
            inputs.append(number)
    _hold_out(parts, inputs)
    return parts, list(dict.fromkeys(notes))


def _hold_out(parts: Sequence[Part], inputs: Sequence[int]) -> None:
    """A validation part serves its own input and source. One that has no training part there serves all."""

    def owners(split: str) -> list[set[object]]:
        return [{at, part.source} for part, at in zip(parts, inputs, strict=True) if part.split == split]

    trained, validated = (set[object]().union(*owners(split)) for split in ("train", "val"))
    if not any(map(trained.isdisjoint, owners("val"))):
        for part, at in zip(parts, inputs, strict=True):
            if part.split == "train" and validated.isdisjoint({at, part.source}):
                part.hold_out = ("val",)


def _check(spec: Input) -> None:
    try:
        "".encode(codecs.lookup(spec.encoding).name)
    except (LookupError, ValueError):
        raise StcurateError(f"Unknown encoding '{spec.encoding}'. Try cp1252, gbk or utf-16.") from None
    if spec.remap and "=" not in spec.remap:
        raise StcurateError(f"--remap {spec.remap}: expected OLD=NEW, as in --remap 'C:/data/=images/'.")
    if spec.columns and spec.columns.count(",") != 1:
        raise StcurateError(f"--columns {spec.columns}: expected IMAGE,LABEL, as in file,text or 1,3.")
    if spec.name and spec.name != names.safe(spec.name):
        raise StcurateError(f"{spec.path}: '{spec.name}' cannot name a set. Use '{names.safe(spec.name)}'.")


def _split(found: Found, spec: Input) -> str:
    if not found.labeled and spec.split in ("train", "val"):
        raise StcurateError(
            f"{found.file}: {found.what}, so it cannot serve as '{spec.split}'. Give it labels."
        )
    return assigned_split(spec.split or found.split, labeled=found.labeled)


@dataclass
class _Claim:
    """Why samples go under a name."""

    input: int
    split: str
    dataset: tuple[str, ...]
    chosen: bool  # by the user

    def agrees(self, other: "_Claim") -> bool:
        """One input's shards share a set, and one dataset's splits a source. Nothing else merges unasked."""
        same, apart = self.dataset == other.dataset, self.split != other.split
        if self.input == other.input:
            return same or apart
        return same and (apart or (self.chosen and other.chosen))


@dataclass
class _Source:
    name: str
    claims: list[_Claim] = field(default_factory=list)
    roots: dict[str, Path] = field(default_factory=dict)  # by scope

    def add(self, found: Found, spec: Input, claim: _Claim) -> Part:
        scopes = chain([found.scope], (f"{found.scope}{n}" for n in count(2)))
        scope = next(scope for scope in scopes if self.roots.setdefault(scope, found.root) == found.root)
        earlier = sum(other.split == claim.split for other in self.claims)
        self.claims.append(claim)
        records, container = _scoped(found.records, self.name, scope), found.container
        if claim.split == "unlabeled" and found.labeled:
            records = (replace(record, label=None) for record in records)
            container = "crops" if container == "files" else container
        part = Part(
            source=self.name,
            name=f"{claim.split} {earlier + 1}" if earlier else claim.split,
            split=claim.split,
            set=self.name,
            root=found.root,
            annotations=Annotations(records, found.what),
            container=container,
            upright=spec.exif == "upright",
            dont_care=found.dont_care,
            own=True,
            benchmark=claim.split == "test",
        )
        if part.benchmark and not found.labeled:  # guarded, but of no use for scoring
            part.written = ()
        return part


def _scoped(records: Iterable[Record], source: str, scope: str) -> Iterable[Record]:
    """Keep `a.png` of `train/labels.txt` apart from `a.png` of `val/labels.txt`, as an id and as a photo."""

    def scoped() -> Iterator[Record]:
        for record in records:
            photo = f"{scope}/{record.image}"
            photo = posixpath.normpath(photo) if record.image[0] == "." else photo
            key = f"{scope}:{record.key}" if record.key else scope
            yield replace(record, key=key, photo=f"{source}/{photo}")

    return scoped() if scope else records
