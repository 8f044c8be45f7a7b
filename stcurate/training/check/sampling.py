"""A bounded random sample of each source, read from its LMDBs as a trainer reads them."""

import statistics
import unicodedata
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from random import Random

import numpy as np
import regex
import xxhash

from stcurate import images
from stcurate.errors import StcurateError
from stcurate.images import Pixels
from stcurate.store.lmdbs import Reader
from stcurate.store.sets import StoredSet
from stcurate.training.check import filters, probe

CROPS = 16_000  # decoded in all
MIN_CROPS = 400  # and at least for each set
LABELS = 400_000  # put through other trainers' filters in all
MIN_LABELS = 10_000  # and at least for each set
VALIDATION_SHARE = 0.2  # a validation set's sample, beside that of its source's training set
MIN_CONTRAST = 4  # grey levels; an image with less is blank
VERTICAL_ASPECT = 1.5  # a taller crop holds vertical text, which the probe cannot read
MAX_SYMBOLS = 150  # the probe's strip holds no more

_UNSEEN = regex.compile(r"[\s\p{C}\u0300-\u036f]")
_RIGHT_TO_LEFT = regex.compile(r"[\p{Bidi_Class=R}\p{Bidi_Class=AL}]")
_LEFT_TO_RIGHT = regex.compile(r"[\p{Bidi_Class=L}\p{N}]+")


def symbols(label: str) -> str:
    """Return a label's symbols from left to right, without case, accents or spaces. Hangul is split up."""
    text = unicodedata.normalize("NFKD", label).casefold()
    if _RIGHT_TO_LEFT.search(text):
        text = _LEFT_TO_RIGHT.sub(lambda run: run[0][::-1], text[::-1])
    return _UNSEEN.sub("", text)


@dataclass
class SampledCrop:
    """One decoded record."""

    stored: StoredSet
    index: int
    label: str
    text: str  # its symbols
    fold: int  # which of the two probes trains on it; the other judges it
    pixels: Pixels  # stretched to the length of its label
    natural: Pixels  # stretched to the length that its shape suggests, so its label plays no part


@dataclass
class SampledSource:
    """The sets that share a name, and the crops that were drawn from them."""

    name: str
    sets: list[StoredSet]
    sizes: dict[str, int] = field(default_factory=dict)  # by split, as is `seen`
    seen: dict[str, Counter[str]] = field(default_factory=dict)  # sampled crops: "usable", or why not
    crops: list[SampledCrop] = field(default_factory=list)
    discards: filters.Discards = field(default_factory=filters.Discards)
    faults: list[str] = field(default_factory=list)


def load(sets: Sequence[StoredSet], seed: int) -> list[SampledSource]:
    """Sample the sets, and return one source for each name."""
    names = dict.fromkeys(stored.name for stored in sets)
    sources = [SampledSource(name, [stored for stored in sets if stored.name == name]) for name in names]
    for source in sources:
        for stored in source.sets:
            share = 1 / len(sources)
            if len(source.sets) > 1 and stored.split == "val":
                share *= VALIDATION_SHARE
            try:
                _sample(source, stored, share, Random(f"{seed} {stored.split} {stored.name}"))
            except StcurateError as error:
                source.faults.append(f"A trainer cannot load it. {error}")
    return sources


def _sample(source: SampledSource, stored: StoredSet, share: float, rng: Random) -> None:
    reader, split = Reader(stored.path), str(stored.split)
    size = source.sizes[split] = len(reader)
    seen = source.seen[split] = Counter()
    indices = rng.sample(range(1, size + 1), min(size, max(MIN_LABELS, int(share * LABELS))))
    labels = {index: label for index in indices if (label := reader.label(index)) is not None}
    if not labels:
        seen["unlabeled"] = len(indices)
        return
    if len(labels) < len(indices):
        raise StcurateError(f"{stored.path}: record {min({*indices} - labels.keys())} has no label.")
    source.discards.add(list(labels.values()), size)

    usable: list[tuple[SampledCrop, tuple[int, ...]]] = []
    salt = rng.getrandbits(32)
    for index in indices[: max(MIN_CROPS, int(share * CROPS))]:
        data, text = reader.image(index), symbols(labels[index])
        try:
            grey = images.decode(data, grey=True).pixels
        except images.UnreadableImageError:
            seen["unreadable"] += 1
            continue
        state = _state(grey, text)
        seen[state] += 1
        if state == "usable":
            pixels = probe.stretched(grey, len(text))
            fold = xxhash.xxh32_intdigest(data, salt) % 2  # copies share a fold: none is judged from memory
            usable.append((SampledCrop(stored, index, labels[index], text, fold, pixels, pixels), grey.shape))
    if usable:
        _stretch_by_shape(usable, reader)
    source.crops += [crop for crop, _ in usable]


def _stretch_by_shape(crops: Sequence[tuple[SampledCrop, tuple[int, ...]]], reader: Reader) -> None:
    """Set each crop's `natural` pixels, from the length that a crop of its shape usually has in this set."""
    density = statistics.median(len(crop.text) * height / width for crop, (height, width) in crops)
    for crop, (height, width) in crops:
        length = min(max(round(density * width / height), 1), MAX_SYMBOLS)
        if length != len(crop.text):
            crop.natural = probe.stretched(images.decode(reader.image(crop.index), grey=True).pixels, length)


def _state(grey: Pixels, text: str) -> str:
    """Return "usable", or why the probe cannot use this crop."""
    if np.ptp(grey) < MIN_CONTRAST:
        return "blank"
    if not text:
        return "empty_label"
    if len(text) > MAX_SYMBOLS:
        return "too_long"
    if len(text) > 1 and grey.shape[0] > VERTICAL_ASPECT * grey.shape[1]:
        return "vertical"
    return "usable"
