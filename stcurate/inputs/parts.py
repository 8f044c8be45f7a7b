"""A user's own data as parts of a build. `discover` finds what an input holds; this module names its sets."""

import codecs
import posixpath
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain, count
from pathlib import Path
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from stcurate.errors import AnnotationError, StcurateError
from stcurate.formats import known
from stcurate.formats.records import Annotations, Part, Record
from stcurate.inputs import names
from stcurate.inputs.discover import Discovery
from stcurate.inputs.earlier import Earlier, recall
from stcurate.inputs.found import Found, PackedRecords
from stcurate.inputs.refusals import OtherFormatError
from stcurate.recipe import Input
from stcurate.store.manifest import SPLITS
from stcurate.store.splits import assigned_split, path_text

_SMALL_SET = 1000  # samples
_MANY_SETS = 8  # more small sets than this in one split of an input are its folders, and no datasets
_MIN_TO_HOLD_OUT = 10  # samples, of which a tenth is one
_KEEP_DIFFICULT = "To keep them, add --set rules.drop_difficult=false."


def read_inputs(
    specs: Sequence[Input], reserved: Collection[str] = (), *, group: str = "", drop_difficult: bool = True
) -> tuple[list[Part], list[str]]:
    """Return the parts of all inputs, under names that are not `reserved`, and notes on what was not read.

    `group` and `drop_difficult` are the recipe's `split.group` and `rules.drop_difficult`.
    """
    notes: list[str] = []
    column = "group" if group in ("", "label") else group
    samples = [_discover(spec, column, notes, alone=len(specs) == 1) for spec in map(_checked, specs)]
    found = [one for own in samples for one in own if isinstance(one, Found)]
    if column != "group":
        _refuse_missing_group(found, column)
    notes += _flagged_words(found, drop=drop_difficult)

    earlier = [one for own in samples for one in own if isinstance(one, Earlier)]
    taken = {name.lower() for one in earlier for name in (one.part.source, one.rows["set"].iat[0])}
    namer, merger = _Namer({*reserved, *taken}, notes), _Merger(reserved, notes)
    parts: list[Part] = []
    inputs: list[int] = []  # of each part
    for number, (spec, own) in enumerate(zip(specs, samples, strict=True)):
        made = [part for one in own if isinstance(one, Earlier) for part in merger.parts(one, spec, number)]
        made += namer.parts([one for one in own if isinstance(one, Found)], spec, number)
        for part in made:
            part.input = spec.path
        parts += sorted(made, key=lambda part: SPLITS.index(part.split))
        inputs += [number] * len(made)
    _hold_out(parts, inputs)
    return parts, list(dict.fromkeys([*notes, *merger.remarks()]))


def _checked(spec: Input) -> Input:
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
    name = known.format_name(spec.format)
    if spec.pattern and name != "filenames":
        raise StcurateError("--pattern finds the label in an image's name. Add --format filenames.")
    typed = {key: names.typed(getattr(spec, key)) for key in ("remap", "columns", "pattern", "text_field")}
    return replace(spec, format=name, **typed)


def _discover(spec: Input, column: str, notes: list[str], *, alone: bool) -> list[Found | Earlier]:
    try:
        discovery = Discovery(spec, column)
    except OtherFormatError:
        if alone or spec.split != "test":
            raise
        discovery = Discovery(replace(spec, format="auto"), column)  # the option was meant for --from
    notes += discovery.notes
    samples = recall(discovery.found)
    _join_small_sets([one for one in samples if isinstance(one, Found)], names.dataset(discovery.top), spec)
    return samples


def _join_small_sets(found: Sequence[Found], dataset: tuple[str, ...], spec: Input) -> None:
    """Put many small folders or lists into the input's own set, and a few that are too small to split."""
    sizes: dict[str, Counter[tuple[str, ...]]] = defaultdict(Counter)
    listed = [one for one in found if isinstance(one.records, PackedRecords)]
    for one in found:
        sizes[_split(one, spec)][one.dataset] += (
            len(one.records) if isinstance(one.records, PackedRecords) else _SMALL_SET
        )
    train = sizes["train"]
    cannot_split = not sizes["val"] and max(train.values(), default=0) < _MIN_TO_HOLD_OUT <= train.total()
    small = {split: {name for name, size in own.items() if size < _SMALL_SET} for split, own in sizes.items()}
    for one in listed:
        split = _split(one, spec)
        if one.dataset in small[split] and (
            len(small[split]) > _MANY_SETS or (split == "train" and cannot_split)
        ):
            one.dataset = dataset


def _refuse_missing_group(found: Sequence[Found], column: str) -> None:
    listed = [one for one in found if one.labeled and isinstance(one.records, PackedRecords)]
    if listed and not any(record.group for one in listed for record in one.records):
        raise AnnotationError(
            f"{listed[0].file}: split.group names the column '{column}', which no input has. "
            "Add it to the header, or set split.group to another column or to label."
        )


def _flagged_words(found: Sequence[Found], *, drop: bool) -> Iterator[str]:
    """Keep the words that a format's own flag marks, or say how to. Stop if there are no others."""
    flagged = [one for one in found if one.traits.flag]
    for one in flagged:
        if not drop:
            one.records = PackedRecords(replace(record, illegible=False) for record in one.records)
    marked, plain, first = 0, 0, None
    for one in flagged if drop else ():
        mark = re.compile(one.traits.dont_care or "(?!)")
        flags = [
            r.illegible for r in one.records if (r.label or "").strip() and not mark.search(r.label or "")
        ]
        marked, plain = marked + sum(flags), plain + len(flags) - sum(flags)
        first = first or (one if any(flags) else None)
    if first is None:
        return
    if not plain and len(flagged) == sum(one.labeled for one in found):
        raise AnnotationError(
            f"{first.file}: every word has the flag '{first.traits.flag}', which drops it. {_KEEP_DIFFICULT}"
        )
    yield (
        f"{marked:,} words with a text are dropped as dont_care for their flag '{first.traits.flag}'. "
        f"{_KEEP_DIFFICULT}"
    )


def _hold_out(parts: Sequence[Part], inputs: Sequence[int]) -> None:
    """A validation part serves its own input and source. One that has no training part there serves all."""

    def owners(split: str) -> list[set[object]]:
        return [{at, part.source} for part, at in zip(parts, inputs, strict=True) if part.split == split]

    trained, validated = (set[object]().union(*owners(split)) for split in ("train", "val"))
    if not any(map(trained.isdisjoint, owners("val"))):
        for part, at in zip(parts, inputs, strict=True):
            if part.split == "train" and not part.keeps_split and validated.isdisjoint({at, part.source}):
                part.hold_out = ("val",)


def _split(found: Found, spec: Input) -> str:
    if not found.labeled and spec.split in ("train", "val"):
        raise StcurateError(
            f"{found.file}: {found.traits.what} that has no labels, so it cannot serve as '{spec.split}'. "
            "Give it labels."
        )
    return assigned_split(spec.split or found.split, labeled=found.labeled)


def _part(found: Found, spec: Input, split: str, source: str, annotations: Annotations) -> Part:
    are_crops = split == "unlabeled" and found.labeled and found.container == "files"
    part = Part(
        source=source,
        name=split,
        split=split,
        set=source,
        root=found.root,
        annotations=annotations,
        container="crops" if are_crops else found.container,
        upright=spec.exif == "upright",
        dont_care=found.traits.dont_care,
        own=True,
        benchmark=split == "test",
    )
    if part.benchmark and not found.labeled:  # guarded, but of no use for scoring
        part.written = ()
    return part


@dataclass
class _Merger:
    """Makes parts of the samples of earlier builds. One that two builds share is read once."""

    reserved: Collection[str]
    notes: list[str]
    seen: dict[int, list[np.ndarray]] = field(default_factory=lambda: defaultdict(list))  # by input
    repeated: int = 0

    def parts(self, earlier: Earlier, spec: Input, number: int) -> list[Part]:
        found, split = earlier.found, _split(earlier.found, spec)
        if earlier.is_model_labelled and split == "val":  # a model's own readings cannot judge a model
            split = "train"
        was = earlier.rows["split"].iat[0]
        earlier.rows = earlier.rows.assign(split=split)
        keys = earlier.keys().to_numpy()
        before = [own for at, arrays in self.seen.items() if at != number for own in arrays]
        self.seen[number].append(keys)
        if before:
            earlier.rows = earlier.rows[~np.isin(keys, np.concatenate(before))]
            self.repeated += len(keys) - len(earlier.rows)
        if earlier.rows.empty:
            return []
        labeled = found.labeled and split != "unlabeled"
        release = earlier.part.release if earlier.is_model_labelled else earlier.what
        part = _part(
            found, spec, split, earlier.part.source, Annotations(earlier.records(labeled=labeled), release)
        )
        name = spec.name or earlier.rows["set"].iat[0]
        part.set = f"{name}-2" if name.lower() in self.reserved else name
        part.name = "pseudo" if earlier.is_model_labelled else f"built {split}"
        part.dont_care, part.credit = "", earlier.credit
        part.keeps_split = split == was or earlier.is_model_labelled
        if earlier.is_model_labelled and split == "test":
            part.written = ()
        return [part]

    def remarks(self) -> list[str]:
        return (
            [f"{self.repeated:,} samples are in two of the builds, and were read once."]
            if self.repeated
            else []
        )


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
class _Namer:
    """Makes parts of new samples, under names that no other dataset has."""

    reserved: Collection[str]
    notes: list[str]
    sources: dict[str, _NamedSource] = field(default_factory=dict)
    first_input: dict[object, int] = field(default_factory=dict)  # that read a file in a given way

    def parts(self, found: Sequence[Found], spec: Input, number: int) -> list[Part]:
        """Label files that are read alike become one part, since each part costs the build some time."""
        alike: dict[object, tuple[_NamedSource, list[Found]]] = {}
        options = replace(spec, path="", split=None)
        for one in sorted(found, key=lambda one: SPLITS.index(_split(one, spec))):
            split = _split(one, spec)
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
        split = _split(same[0], spec)
        records = _scoped(
            chain.from_iterable(one.records for one in same), source.name, source.scope_of(same[0])
        )
        if split == "unlabeled" and same[0].labeled:
            records = (replace(record, label=None) for record in records)
        formats = list(dict.fromkeys(one.traits.what for one in same))
        what = "; ".join(formats) if len(formats) <= 3 else f"{formats[0]}; and others"
        part = _part(same[0], spec, split, source.name, Annotations(records, what))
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
