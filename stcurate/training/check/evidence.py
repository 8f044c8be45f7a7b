"""Train two probes, each on half of every source, and let each judge the half that it has not seen."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import accumulate, groupby, islice
from math import sqrt
from random import Random

import numpy as np
from torch import Tensor

from stcurate.training.check import probe
from stcurate.training.check.probe import DRAWN_CHARACTERS, Probe, ProbeInput, WarmedProbe
from stcurate.training.check.sampling import SampledCrop, SampledSource

Tokens = tuple[int, ...]

RIVALS = 10
MAX_CLASSES = 300  # rarer symbols share one
LEARNT = 40  # labels that a symbol must occur in before the probe is expected to know it
TURNED = 300  # crops of each set that are also tried upside down and mirrored
FAMILIAR_SHARE = 0.7  # of a label's symbols, for the label to count as drawn or learnt
NEW_SCRIPT_SHARE = 0.1  # data with more symbols that the warm-up lacks is trained on for longer
DRAWN_SHARE = 0.25  # of the examples in a tuning batch
TURNS = {
    "upside down": np.s_[::-1, ::-1],
    "mirrored": np.s_[:, ::-1],
    "flipped top to bottom": np.s_[::-1, :],
}


@dataclass
class Evidence:
    """What a probe made of a crop that it was not trained on."""

    crop: SampledCrop
    match: float  # the share of rival labels that its own beats
    weight: float  # the share of labels of its length that differ from its own; 0 where it has no rival
    reading: str
    confidence: float
    drawn: bool  # most of its symbols were in the warm-up
    learnt: bool  # or often enough in the probe's half of the data
    turned: dict[str, float] = field(default_factory=dict)  # `match` after each turn


class Symbols:
    """The probe's classes: the drawn characters, then the data's commonest other symbols."""

    def __init__(self, crops: Sequence[SampledCrop]) -> None:
        counts = Counter(symbol for crop in crops for symbol in crop.text if symbol not in DRAWN_CHARACTERS)
        self.foreign = counts.total() / sum(len(crop.text) for crop in crops)
        self.spelling = (
            " " + DRAWN_CHARACTERS + "".join(s for s, _ in counts.most_common(MAX_CLASSES)) + "\ufffd"
        )
        self._numbers = {symbol: number for number, symbol in enumerate(self.spelling)}

    def __call__(self, text: str) -> Tokens:
        return tuple(self._numbers.get(symbol, len(self.spelling) - 1) for symbol in text)


def gather(
    sources: Sequence[SampledSource], warm: WarmedProbe, seed: int
) -> tuple[dict[str, list[Evidence]], list[float]]:
    """Return each source's evidence, and the loss at each step, averaged over the two probes."""
    evidence: dict[str, list[Evidence]] = {source.name: [] for source in sources}
    crops = [crop for source in sources for crop in source.crops]
    if not crops:
        return evidence, []
    tokens, curves = Symbols(crops), []
    # The work depends on the data alone, never on the clock. A new script needs more of it.
    max_steps, epochs = (1500, 100) if tokens.foreign > NEW_SCRIPT_SHARE else (500, 20)
    columns = sum(crop.pixels.shape[1] for crop in crops)
    steps = min(max(epochs * columns // (2 * probe.STRIP), 30), max_steps)
    for fold in (0, 1):
        rng = Random(f"{seed} {fold}")
        halves = [[crop for crop in source.crops if crop.fold == fold] for source in sources]
        reader = warm.probe.widened(len(tokens.spelling))
        curves.append(_tune(reader, halves, tokens, warm, steps, rng, f"Training probe {fold + 1} of 2"))
        occurrences = Counter(symbol for half in halves for crop in half for symbol in set(crop.text))
        learnt = {symbol for symbol in tokens.spelling if occurrences[symbol] >= LEARNT} | {*DRAWN_CHARACTERS}
        for source in sources:
            evidence[source.name] += _judged(reader, source, 1 - fold, tokens, learnt, rng)
    return evidence, np.mean(curves, 0).tolist()


def _tune(
    reader: Probe,
    halves: Sequence[Sequence[SampledCrop]],
    tokens: Symbols,
    warm: WarmedProbe,
    steps: int,
    rng: Random,
    title: str,
) -> list[float]:
    """Train on the data, mixed with drawn words so that a faulty source cannot make the probe forget."""
    groups = [[ProbeInput(crop.pixels, tokens(crop.text)) for crop in half] for half in halves if half]
    bounds = list(accumulate(sqrt(len(group)) for group in groups))

    def draw() -> tuple[ProbeInput, float]:
        if not groups or rng.random() < DRAWN_SHARE:
            return rng.choice(warm.drawn), 1.0
        return rng.choice(rng.choices(groups, cum_weights=bounds)[0]), 0.5

    return probe.fit(reader, draw, steps, rng, title)


def _judged(
    reader: Probe, source: SampledSource, fold: int, tokens: Symbols, learnt: set[str], rng: Random
) -> Iterator[Evidence]:
    """Score each crop of one fold against its own label and against rival labels."""

    def kind(crop: SampledCrop) -> tuple[int, bool, bool]:
        return len(crop.text), _mostly(crop.text, {*DRAWN_CHARACTERS}), _mostly(crop.text, learnt)

    # Rivals are as long, as familiar and as unseen as the label itself: only the image can tell them apart.
    held_out = [crop for crop in source.crops if crop.fold == fold]
    pools = defaultdict(list)
    for crop in held_out:
        pools[kind(crop)].append(tokens(crop.text))
    for pool in pools.values():
        rng.shuffle(pool)
    counts = {key: Counter(pool) for key, pool in pools.items()}
    for stored in source.sets:
        crops = [crop for crop in held_out if crop.stored == stored]
        tried = crops[: TURNED // 2]
        turned = {
            name: list(probe.read(reader, [crop.pixels[turn] for crop in tried]))
            for name, turn in TURNS.items()
        }
        stretched = probe.read(reader, [crop.pixels for crop in crops])
        natural = probe.read(reader, [crop.natural for crop in crops])
        for number, (crop, frames, natural_frames) in enumerate(zip(crops, stretched, natural, strict=True)):
            own, key = tokens(crop.text), kind(crop)
            # Weighted so, a probe that only knows which labels are common scores one half.
            weight = 1 - counts[key][own] / len(pools[key])
            labels = [own, *_rivals(own, pools[key], rng)]
            yield Evidence(
                crop,
                _match(frames, labels),
                weight,
                *_reading(natural_frames, tokens.spelling),
                drawn=key[1],
                learnt=key[2],
                turned={
                    name: _match(each[number], labels) for name, each in turned.items() if number < len(tried)
                },
            )


def _rivals(own: Tokens, pool: Sequence[Tokens], rng: Random) -> list[Tokens]:
    """Pick other labels at random. The pool is shuffled, so those that follow any place will do."""
    start = rng.randrange(len(pool))
    following = (pool[place - len(pool)] for place in range(start, start + len(pool)))
    return list(islice((label for label in following if label != own), RIVALS))


def _mostly(text: str, known: set[str]) -> bool:
    return sum(symbol in known for symbol in text) >= FAMILIAR_SHARE * len(text)


def _match(frames: Tensor, labels: Sequence[Sequence[int]]) -> float:
    """Return the share of the other labels that the first one beats."""
    scores = probe.likelihoods(frames, labels)
    return float(np.sign(scores[0] - scores[1:]).mean() + 1) / 2 if len(labels) > 1 else 0.5


def _reading(frames: Tensor, spelling: str) -> tuple[str, float]:
    """Return the likeliest text, and its probability per character."""
    best = [token for token, _ in groupby(frames.argmax(1).tolist()) if token]
    if not best:
        return "", 0.0
    chance = probe.likelihoods(frames, [best])[0]
    return "".join(spelling[token] for token in best), float(np.exp(chance))
