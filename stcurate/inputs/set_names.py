"""Parts from new samples, in sets whose names no other dataset has."""

import posixpath
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain, count
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from stcurate.formats.records import Annotations, Part, Record
from stcurate.inputs import names
from stcurate.inputs.found import Found
from stcurate.inputs.new_part import new_part, split_of
from stcurate.recipe import Input
from stcurate.store.manifest import SPLITS
from stcurate.store.splits import path_text


class _Claim(NamedTuple):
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
class _NamedSource:
    name: str
    claims: set[_Claim] = field(default_factory=set)
    roots: dict[str, Path] = field(default_factory=dict)  # by scope
    parts: Counter[str] = field(default_factory=Counter)  # by split

    def scope_of(self, found: Found) -> str:
        scopes = chain([found.scope], (f"{found.scope}{n}" for n in count(2)))
        return next(scope for scope in scopes if self.roots.setdefault(scope, found.root) == found.root)


@dataclass
class Namer:
    """Makes parts of new samples, under names that no other dataset has."""

    reserved: Collection[str]
    notes: list[str]
    sources: dict[str, _NamedSource] = field(default_factory=dict)
    first_input: dict[object, int] = field(default_factory=dict)  # that read a file in a given way

    def parts(self, found: Sequence[Found], spec: Input, number: int) -> list[Part]:
        """Label files that are read alike become one part, since each part costs the build some time."""
        alike: dict[object, tuple[_NamedSource, list[Found]]] = {}
        options = replace(spec, path="", split=None)
        for one in sorted(found, key=lambda one: SPLITS.index(split_of(one, spec))):
            split = split_of(one, spec)
            if (
                self.first_input.setdefault((one.file, one.labeled, one.split, split, options), number)
                != number
            ):
                self.notes.append(f"{path_text(one.file)}: named by two inputs, and read once.")
                continue
            claim = _Claim(number, split, (spec.name,) if spec.name else one.dataset, bool(spec.name))
            source = self._source(spec.name or names.safe(one.dataset[-1]), claim)
            key = source.name, split, one.root, one.scope, one.container, one.labeled, one.traits.dont_care
            alike.setdefault(key, (source, []))[1].append(one)
        return [self._part(source, same, spec) for source, same in alike.values()]

    def _source(self, wish: str, claim: _Claim) -> _NamedSource:
        free = (
            name
            for name in chain([wish], (f"{wish}-{n}" for n in count(2)))
            if name.lower() not in self.reserved
        )
        sources = (self.sources.setdefault(name.lower(), _NamedSource(name)) for name in free)
        source = next(source for source in sources if all(map(claim.agrees, source.claims)))
        source.claims.add(claim)
        return source

    def _part(self, source: _NamedSource, same: Sequence[Found], spec: Input) -> Part:
        split = split_of(same[0], spec)
        records = _scoped(
            chain.from_iterable(one.records for one in same), source.name, source.scope_of(same[0])
        )
        if split == "unlabeled" and same[0].labeled:
            records = (replace(record, label=None) for record in records)
        formats = list(dict.fromkeys(one.traits.what for one in same))
        what = "; ".join(formats) if len(formats) <= 3 else f"{formats[0]}; and others"
        part = new_part(same[0], spec, split, source.name, Annotations(records, what))
        source.parts[split] += 1
        if source.parts[split] > 1:
            part.name = f"{split} {source.parts[split]}"
        return part


def _scoped(records: Iterable[Record], source: str, scope: str) -> Iterable[Record]:
    """Keep `a.png` of `train/labels.txt` apart from `a.png` of `val/labels.txt`, as an id and as a photo."""

    def scoped() -> Iterator[Record]:
        for record in records:
            photo = f"{scope}/{record.image}"
            photo = posixpath.normpath(photo) if record.image[:1] == "." else photo
            key = f"{scope}:{record.key}" if record.key else scope
            yield replace(record, key=key, photo=f"{source}/{photo}")

    return scoped() if scope else records
