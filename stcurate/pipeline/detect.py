"""Detect: the photos of unlabeled parts become words, which then take the same path as annotated ones."""

import secrets
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import chain
from pathlib import Path

import msgspec
import numpy as np
import pandas as pd
import pyarrow as pa

from stcurate import hashing, progress
from stcurate.detection.photo_worker import PhotoShard, PhotoWords, detect_shard
from stcurate.detection.words import Word
from stcurate.engine import Engine
from stcurate.errors import StcurateError
from stcurate.formats.records import Annotations, Part, Record
from stcurate.matching.labels import fold_labels
from stcurate.networks.weights import find_model
from stcurate.networks.workers import NetworkSpec, network_workers, require_torch
from stcurate.pipeline.parse import hash_text
from stcurate.pipeline.rows import drop, kept
from stcurate.recipe import Detect
from stcurate.store import publish, saved_work
from stcurate.store.containers import MISSING, Files

_LISTED_TEXTS = 10  # in the note on repeated texts
_MIN_PHOTOS_LISTED = 5  # on which a text must be found for that
_WORDS = msgspec.msgpack.Decoder(list[Word])
_PHOTOS = msgspec.msgpack.Decoder(list[PhotoWords])

_NOTES = {
    "not_detected": "A dry run finds no words, so {:,} unlabeled photos are counted instead.",
    "dead_link": "{:,} listed photos are not on disk. If `stcurate fetch` did not finish, run it again.",
}
_replace = msgspec.structs.replace

WordsByImage = dict[str, PhotoWords]


def detect(parts: Sequence[Part], settings: Detect, engine: Engine, out: Path | None) -> list[Part]:
    """Return the parts with words in place of photos. A dry run has no `out`, and counts the photos.

    Pseudo-labels come last, so that of two duplicates the one with a published label survives.
    """
    result, pseudo = [], []
    for part in parts:
        if part.name == "unlabeled" and part.split != "unlabeled":
            raise StcurateError(f"{part.source} has no labels to train on. Set detect.pseudo_labels instead.")
        if (part.split, part.container) != ("unlabeled", "files"):
            result.append(part)
            continue
        photos = list(part.annotations.records)
        if any(photo.label is not None or photo.polygon is not None for photo in photos):  # words already
            result.append(_with_records(part, photos))
        elif out is None:
            counted = [_replace(photo, reason=photo.reason or "not_detected") for photo in photos]
            result.append(_with_records(part, counted))
        else:
            require_torch(f"Finding words in the photos of {part.source}")
            images = [photo.image for photo in photos if not photo.reason]
            found = _find_words(part, images, settings, engine, out)
            unlabeled = replace(part, detected=True)
            result += _unless_empty(unlabeled, _records(photos, found, settings, labelled=False))
            if settings.pseudo_labels:
                labelled = _pseudo_labelled_part(unlabeled, settings)
                pseudo += _unless_empty(labelled, _records(photos, found, settings, labelled=True))
    return result + pseudo


def _with_records(part: Part, records: Iterable[Record]) -> Part:
    return replace(part, annotations=part.annotations._replace(records=records))


def _unless_empty(part: Part, records: Iterator[Record]) -> list[Part]:
    first = next(records, None)
    return [] if first is None else [_with_records(part, chain([first], records))]


def _pseudo_labelled_part(part: Part, settings: Detect) -> Part:
    release = f"model-labelled by PP-OCRv6, at a confidence of {settings.pseudo_labels} or more"
    return replace(
        part,
        name="pseudo",
        split="train",
        set=f"{part.set}-pseudo",
        annotations=Annotations((), release),
        hold_out=(),
    )


def _records(photos: list[Record], found: WordsByImage, settings: Detect, labelled: bool) -> Iterator[Record]:
    """Yield either the records that have a pseudo-label, or all the others."""
    for photo in photos:
        for record in _photo_records(photo, found.get(photo.image), settings):
            if (record.label is not None) == labelled:
                yield record


def _photo_records(photo: Record, result: PhotoWords | None, settings: Detect) -> list[Record]:
    """Return a record for each word of a photo, or else one record that says why it has none."""
    if photo.reason or result is None:
        return [photo]
    if result.fault:
        return [_replace(photo, reason=result.fault)]
    words = _WORDS.decode(result.words)
    if not words:
        return [_replace(photo, reason="no_text")]
    return [_word_record(photo, word, number, settings) for number, word in enumerate(words, 1)]


def _word_record(photo: Record, word: Word, number: int, settings: Detect) -> Record:
    reason = _drop_reason(word, settings)
    is_pseudo_label = reason is None and 0 < settings.pseudo_labels <= (word.confidence or 0)
    return Record(
        photo.image,
        word.text if is_pseudo_label else None,
        word.polygon,
        str(number),
        photo=photo.photo,
        reason=reason,
        score=word.score,
        pseudo_label=word.text,
        confidence=word.confidence,
    )


def _drop_reason(word: Word, settings: Detect) -> str | None:
    if word.score < settings.min_score:
        return "low_score"
    if word.upside_down:
        return "upside_down"
    if word.confidence is not None and word.confidence < settings.min_confidence:
        return "low_confidence"
    if word.text is not None and sum(map(str.isalnum, word.text)) < settings.min_length:
        return "too_short"
    return None


def _saved_words(folder: Path, stamps: dict[str, int]) -> WordsByImage:
    """Return the saved words of the photos whose files have not changed since."""
    found = {}
    for file in folder.glob("*.msgpack"):
        with suppress(msgspec.DecodeError):  # damaged: its photos are done again
            for photo in _PHOTOS.decode(file.read_bytes()):
                if photo.stamp == stamps.get(photo.image) and not photo.fault:
                    found[photo.image] = photo
    return found


def _find_words(part: Part, images: list[str], settings: Detect, engine: Engine, out: Path) -> WordsByImage:
    """Return each photo's words. They are saved under a digest of all that shapes them. No rule does."""
    detector, recogniser = (
        NetworkSpec.at(find_model(kind, settings.weights), settings.device, settings.precision)
        for kind in ("det", "rec")
    )
    root = part.root.resolve()
    passes = settings.short_side, settings.max_pixels, settings.whole_photo, settings.int8
    code = saved_work.code_digest(detect_shard.__module__)
    method = code, detector.digest, recogniser.digest, settings.precision, passes
    folder = out.resolve() / publish.WORK / "boxes" / hashing.digest(method, bytes(root), part.upright)
    folder.mkdir(parents=True, exist_ok=True)

    files = Files(root)
    stamps = {image: files.stamp(image.encode()) for image in images}
    found = _saved_words(folder, stamps)
    for image, stamp in stamps.items():
        if stamp == MISSING:
            found[image] = PhotoWords(image, MISSING, "image_missing", msgspec.Raw())
    todo = [image for image in stamps if image not in found]
    if not todo:
        return found
    with (
        network_workers(engine, settings.device) as workers,
        progress.bar("Detecting", len(todo), "photos") as advance,
    ):
        shards = [
            PhotoShard(
                root,
                part.upright,
                todo[span.start : span.stop],
                detector,
                recogniser,
                *passes,
                workers.threads,
                folder / f"{secrets.token_hex(8)}.msgpack",
            )
            for span in workers.shards(len(todo))
        ]
        for shard, _ in zip(shards, workers.map(detect_shard, iter(shards)), strict=True):
            found |= {photo.image: photo for photo in _PHOTOS.decode(shard.file.read_bytes())}
            advance(len(shard.images))
    return found


def photo_notes(rows: pd.DataFrame) -> Iterator[str]:
    for reason, note in _NOTES.items():
        count = int((rows["reason"] == reason).sum())
        if count:
            yield note.format(count)


def cap_repeats(rows: pd.DataFrame, settings: Detect) -> list[str]:
    """Keep at most `max_per_text` detected words of each text. Return a note on the most repeated."""
    notes: list[str] = []
    read = np.flatnonzero(kept(rows) & (rows["pseudo_label"].str.len() > 0))
    if not len(read):
        return notes
    words = rows[["id", "photo", "pseudo_label"]].iloc[read].set_axis(pd.Index(read))
    words["text"] = fold_labels(words["pseudo_label"])[0]
    groups = words.groupby("text")
    texts = pd.DataFrame({"first": groups["pseudo_label"].first(), "photos": groups["photo"].nunique()})
    often = texts[texts["photos"] >= _MIN_PHOTOS_LISTED].nlargest(_LISTED_TEXTS, "photos")
    if len(often):
        listed = ", ".join(
            f"'{text}' ({n:,})" for text, n in zip(often["first"], often["photos"], strict=True)
        )
        remedy = "" if settings.max_per_text else " Cap watermarks with --set detect.max_per_text=N."
        notes.append(f"Texts detected on the most photos: {listed}.{remedy}")
    if settings.max_per_text:
        shuffled = words.iloc[np.argsort(hash_text(pa.array(words["id"].tolist())), kind="stable")]
        over = np.zeros(len(rows), bool)
        over[shuffled.index] = shuffled.groupby("text").cumcount() >= settings.max_per_text
        drop(rows, over, "repeated_text")
    return notes
