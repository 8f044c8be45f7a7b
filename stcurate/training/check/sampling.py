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

CROPS, MIN_CROPS = 16_000, 400  # decoded: in all, and at least for each set
LABELS, MIN_LABELS = 400_000, 10_000  # put through other trainers' filters, likewise
MAX_SYMBOLS = 150  # the probe's strip holds no more

_UNSEEN = regex.compile(r"[\s\p{C}\u0300-\u036f]")
_RIGHT_TO_LEFT = regex.compile(r"[\p{Bidi_Class=R}\p{Bidi_Class=AL}]")
_LEFT_TO_RIGHT = regex.compile(r"[\p{Bidi_Class=L}\p{N}]+")


def symbols(label: str) -> str:
    """What the probe should see from left to right: no case, accents or spaces, and Hangul in letters."""
    text = unicodedata.normalize("NFKD", label).casefold()
    if _RIGHT_TO_LEFT.search(text):
        text = _LEFT_TO_RIGHT.sub(lambda run: run[0][::-1], text[::-1])
    return _UNSEEN.sub("", text)


@dataclass
class Crop:
    stored: StoredSet
    index: int
    label: str
    text: str  # its symbols
    fold: int  # which of the two probes trains on it; the other judges it
    pixels: Pixels  # fitted to the length of its label
    natural: Pixels  # fitted to the length that its shape suggests, so its label plays no part


@dataclass
class Source:
    name: str
    sets: list[StoredSet]
    sizes: dict[str, int] = field(default_factory=dict)  # by split, as is `seen`
    seen: dict[str, Counter[str]] = field(default_factory=dict)  # sampled crops: "usable", or why not
    crops: list[Crop] = field(default_factory=list)
    losses: filters.Losses = field(default_factory=filters.Losses)
    faults: list[str] = field(default_factory=list)


def load(sets: Sequence[StoredSet], seed: int) -> list[Source]:
    """One source for each name, with its sets in every split."""
    names = dict.fromkeys(stored.name for stored in sets)
    sources = [Source(name, [stored for stored in sets if stored.name == name]) for name in names]
    for source in sources:
        for stored in source.sets:
            share = (0.2 if len(source.sets) > 1 and stored.split == "val" else 1) / len(sources)
            try:
                _sample(source, stored, share, Random(f"{seed} {stored.split} {stored.name}"))
            except StcurateError as error:
                source.faults.append(f"A trainer cannot load it. {error}")
    return sources


def _sample(source: Source, stored: StoredSet, share: float, rng: Random) -> None:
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
    source.losses.add(list(labels.values()), size)

    usable, salt = [], rng.getrandbits(32)
    for index in indices[: max(MIN_CROPS, int(share * CROPS))]:
        data, text = reader.image(index), symbols(labels[index])
        try:
            grey = images.decode(data, grey=True).pixels
        except images.UnreadableImageError:
            seen["unreadable"] += 1
            continue
        seen[state := _state(grey, text)] += 1
        if state == "usable":  # copies of one image share a fold, so none is judged from memory
            pixels, fold = probe.fitted(grey, len(text)), xxhash.xxh32_intdigest(data, salt) % 2
            usable.append((Crop(stored, index, labels[index], text, fold, pixels, pixels), grey.shape))
    if usable:
        density = statistics.median(len(crop.text) * height / width for crop, (height, width) in usable)
        for crop, (height, width) in usable:
            length = min(max(round(density * width / height), 1), MAX_SYMBOLS)
            if length != len(crop.text):
                crop.natural = probe.fitted(images.decode(reader.image(crop.index), grey=True).pixels, length)
    source.crops += [crop for crop, _ in usable]


def _state(grey: Pixels, text: str) -> str:
    if np.ptp(grey) < 4:
        return "blank"
    if not text:
        return "empty_label"
    if len(text) > MAX_SYMBOLS:
        return "too_long"
    return "vertical" if len(text) > 1 and grey.shape[0] > 1.5 * grey.shape[1] else "usable"
