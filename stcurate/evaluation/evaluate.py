"""`eval`: a checkpoint's word accuracy on each benchmark, beside the published figures."""

import math
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import msgspec
import torch
from msgspec.structs import asdict
from rapidfuzz.distance import Levenshtein

from stcurate import progress, scoring
from stcurate.errors import StcurateError, unknown
from stcurate.networks import hardware
from stcurate.store.sets import assigned_sets
from stcurate.store.splits import PAPER_SETS, benchmark_of
from stcurate.training import batches, checkpoints
from stcurate.training import config as plans
from stcurate.training.augment import Augmented
from stcurate.training.dataset import Data, folder_of, main_split, sample_ids, select
from stcurate.training.models import Recogniser
from stcurate.training.selection import Subset

BATCH = 64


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
    data: Path
    preset: str | None
    changed: list[str]  # the settings in which the run differs from its preset
    protocol: str
    split: str
    sets: list[Score]
    total: Score
    pooled: list[str]  # the sets in the total
    predictions: Path


def eval(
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
    found = assigned_sets(folder)
    split = split or main_split(found, "test", "val")
    chosen = [Subset.all_of(stored) for stored in select(found, split, sets)]
    if not any(chosen):
        raise StcurateError(f"{chosen[0].stored.path}: holds no samples to score. Name other data.")
    names = {
        samples.stored.name: benchmark_of(samples.stored.name, samples.stored.path) for samples in chosen
    }
    chosen.sort(key=lambda s: (*PAPER_SETS, names[s.stored.name]).index(names[s.stored.name]))
    if split in ("train", "val") and folder.resolve() == Path(about.data):
        progress.say(
            f"warning: the run has seen its {split} data, so this score flatters it. Name a test set."
        )
    if protocol != "exact" and scoring.is_blind([label for samples in chosen for label in samples.labels()]):
        progress.say(f"warning: '{protocol}' ignores many of these labels' letters. Use --protocol exact.")
    predictions = Path(predictions or checkpoint.with_name(f"{checkpoint.stem}-{split}-predictions.jsonl"))
    _check_ours(predictions)

    on = hardware.choose(device, precision, workers)
    preset = plans.presets().get(about.preset or "")
    paper = plans.load(about.preset) if preset else about.plan
    # A published figure is comparable only under its own protocol.
    published = preset.get("published", {}) if preset and protocol == paper.protocol else {}
    rows = {s.stored.name: list(_predict(on.place(model), s, folder, protocol, on)) for s in chosen}
    predictions.parent.mkdir(parents=True, exist_ok=True)
    predictions.write_bytes(
        msgspec.json.Encoder().encode_lines(row for part in rows.values() for row in part)
    )

    pooled = [name for name in rows if names[name] in PAPER_SETS] or list(rows)
    whole = tuple(names[name] for name in pooled) == PAPER_SETS
    total = [row for name in pooled for row in rows[name]]
    now = asdict(about.plan)
    return Evaluation(
        checkpoint,
        folder,
        about.preset,
        [key for key, value in asdict(paper).items() if value not in (now[key], None) and key != "seed"],
        protocol,
        split,
        [_score(name, part, protocol, published.get(names[name])) for name, part in rows.items()],
        _score("total", total, protocol, published.get("total") if whole else None),
        pooled,
        predictions,
    )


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
    model: Recogniser, samples: Subset, folder: Path, protocol: str, on: hardware.Hardware
) -> Iterator[Prediction]:
    chunks = batches.OrderedBatches([samples], Augmented(model.shape), on, BATCH)
    indices, name = samples.indices.tolist(), samples.stored.name
    records = zip(sample_ids(folder, samples.stored, indices), indices, strict=True)
    with progress.bar(name, len(samples), "words") as advance:
        for part in chunks:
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
