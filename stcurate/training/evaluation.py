"""`eval`: a checkpoint's word accuracy on each benchmark, beside the published figures."""

import math
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import msgspec
import torch
from msgspec.structs import asdict
from rapidfuzz.distance import Levenshtein

from stcurate import progress
from stcurate.errors import StcurateError, unknown
from stcurate.training import batches, checkpoints, hardware, scoring
from stcurate.training import plan as plans
from stcurate.training.augment import Augmented
from stcurate.training.corpus import Samples
from stcurate.training.dataset import Data, folder_of, main_split, sample_ids, select, sets_in
from stcurate.training.models import Recogniser

BATCH = 64
# The papers' total pools these six. Other variants overlap them, and further test sets would change it.
PAPER_SETS = ("iiit5k-3000", "svt-647", "ic13-1015", "ic15-2077", "svtp-645", "cute80-288")
# The same benchmarks, as other trainers' downloads name them.
_ALIASES = {"iiit5k": "iiit5k-3000", "svt": "svt-647", "svtp": "svtp-645", "cute80": "cute80-288"}


class Prediction(msgspec.Struct):
    id: str
    set: str
    index: int
    label: str
    prediction: str | None  # None where the image cannot be decoded, which counts as wrong
    confidence: float
    correct: bool


class Score(msgspec.Struct):
    name: str
    samples: int
    correct: int
    accuracy: float  # in percent, as are the interval and the published figure
    interval: tuple[float, float]  # Wilson, 95%
    similarity: float  # one minus the normalised edit distance
    unreadable: int
    published: float | None


class Evaluation(msgspec.Struct):
    checkpoint: Path
    preset: str | None
    changed: list[str]  # the settings in which the run differs from its preset
    protocol: str
    split: str
    sets: list[Score]
    total: Score
    pooled: list[str]  # the sets in the total
    predictions: Path


def evaluate(
    checkpoint: Path | str,
    data: Data = None,
    *,
    split: str | None = None,
    sets: Iterable[str] | str = (),
    protocol: str | None = None,
    predictions: Path | str | None = None,
    device: str = "auto",
    precision: str = "float32",
    workers: int | None = None,
) -> Evaluation:
    """Score a checkpoint, or a run's best, on the test sets of `data`: by default, of what it trained on."""
    checkpoint = Path(checkpoint) / checkpoints.BEST if Path(checkpoint).is_dir() else Path(checkpoint)
    model, about = checkpoints.load_model(checkpoint)
    protocol = (protocol or about.plan.protocol or "exact").lower()
    if protocol not in scoring.PROTOCOLS:
        raise unknown("protocol", protocol, scoring.PROTOCOLS)
    folder = folder_of(about.data if data is None and Path(about.data).exists() else data)
    found = sets_in(folder)
    split = split or main_split(found, "test", "val")
    chosen = [Samples.all_of(stored) for stored in select(found, split, sets)]
    chosen.sort(key=lambda s: (*PAPER_SETS, _benchmark(s)).index(_benchmark(s)))
    if protocol != "exact" and scoring.is_blind([label for samples in chosen for label in samples.labels()]):
        progress.say(f"warning: '{protocol}' ignores many of these labels' letters. Use --protocol exact.")
    predictions = Path(predictions or checkpoint.with_name(f"{checkpoint.stem}-{split}-predictions.jsonl"))
    _check_ours(predictions)

    on = hardware.choose(device, precision, workers)
    preset = plans.presets().get(about.preset or "")
    paper = plans.load(about.preset) if preset else about.plan
    # A published figure is comparable only under its own protocol.
    published = preset.get("published", {}) if preset and protocol == paper.protocol else {}
    rows = {s.stored.name: list(_predict(on.placed(model), s, folder, protocol, on)) for s in chosen}
    predictions.parent.mkdir(parents=True, exist_ok=True)
    predictions.write_bytes(
        msgspec.json.Encoder().encode_lines(row for part in rows.values() for row in part)
    )

    names = {samples.stored.name: _benchmark(samples) for samples in chosen}
    pooled = [name for name in names if names[name] in PAPER_SETS] or list(names)
    whole = sorted(names[name] for name in pooled) == sorted(PAPER_SETS)
    total = [row for name in pooled for row in rows[name]]
    now = asdict(about.plan)
    return Evaluation(
        checkpoint,
        about.preset,
        [key for key, value in asdict(paper).items() if value not in (now[key], None) and key != "seed"],
        protocol,
        split,
        [_score(name, part, protocol, published.get(names[name])) for name, part in rows.items()],
        _score("total", total, protocol, published.get("total") if whole else None),
        pooled,
        predictions,
    )


def _benchmark(samples: Samples) -> str:
    """The name of the paper's benchmark that a set is, provided that it has that benchmark's count."""
    name = samples.stored.name.lower().replace("_", "-")
    name = _ALIASES.get(name, name)
    return name if name.endswith(f"-{len(samples)}") else ""


def _check_ours(path: Path) -> None:
    if path.exists():
        with path.open("rb") as file:
            first = file.readline(1 << 20)
        try:
            if first:
                msgspec.json.decode(first, type=Prediction)
        except msgspec.DecodeError:
            raise StcurateError(f"{path}: exists, and holds no predictions. Name another file.") from None


def _predict(
    model: Recogniser, samples: Samples, folder: Path, protocol: str, on: hardware.Hardware
) -> Iterator[Prediction]:
    chunks = batches.InOrder([samples], batches.Views(model.shape, Augmented(model.shape)), BATCH)
    indices, name = samples.indices.tolist(), samples.stored.name
    records = zip(sample_ids(folder, samples.stored, indices), indices, strict=True)
    with progress.bar(name, len(samples), "words") as advance:
        for (part,) in batches.load(chunks, range(len(chunks)), on):
            with torch.inference_mode(), on.autocast():
                chances, tokens = (t.tolist() for t in model(part.images[0]).float().softmax(2).max(2))
            for position, label in enumerate(part.labels):
                text = None if position in part.unreadable else model.alphabet.decode(tokens[position])
                confidence = math.prod(chances[position][: model.alphabet.steps_used(tokens[position])])
                right = text is not None and scoring.is_right(label, text, protocol)
                identifier, index = next(records)
                yield Prediction(identifier, name, index, label, text, round(confidence, 4), right)
            advance(part.total)


def _score(name: str, rows: Sequence[Prediction], protocol: str, published: float | None) -> Score:
    correct, count, plain = sum(row.correct for row in rows), max(len(rows), 1), scoring.PROTOCOLS[protocol]
    low, high = scoring.wilson(correct / count, len(rows))
    pairs = ((plain(row.label), plain(row.prediction or "")) for row in rows)
    similarity = sum(Levenshtein.normalized_similarity(a, b) for a, b in pairs if a and b) / count
    unreadable = sum(row.prediction is None for row in rows)
    return Score(
        name,
        len(rows),
        correct,
        100 * correct / count,
        (100 * low, 100 * high),
        similarity,
        unreadable,
        published,
    )
