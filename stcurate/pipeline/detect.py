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

from stcurate import __version__, hashing, progress
from stcurate.detection.photo_worker import Photo, Shard, run_shard
from stcurate.detection.words import Word
from stcurate.detection.workers import Model, crew, require_torch
from stcurate.engine import Engine
from stcurate.errors import StcurateError
from stcurate.formats.records import Annotations, Part, Record
from stcurate.matching.labels import fold_labels
from stcurate.networks.weights import find_model
from stcurate.pipeline.parse import hash_text
from stcurate.pipeline.rows import drop, kept
from stcurate.recipe import Detect
from stcurate.store import publish
from stcurate.store.containers import MISSING, Files

_METHOD = 1  # raise it when the same photo and weights would give other words
_REPORTED, _OFTEN = 10, 5  # texts that a note lists, and on how many photos each must be
_WORDS = msgspec.msgpack.Decoder(list[Word])
_PHOTOS = msgspec.msgpack.Decoder(list[Photo])

_REMARKS = {
    "not_detected": "A dry run finds no words, so {:,} unlabeled photos are counted instead.",
    "dead_link": "{:,} listed photos are not on disk. If `stcurate fetch` did not finish, run it again.",
}
_changed = msgspec.structs.replace

Found = dict[str, Photo]


def detect(parts: Sequence[Part], settings: Detect, engine: Engine, out: Path | None) -> list[Part]:
    """The parts, with words in place of photos. A dry run has no `out`, and counts the photos.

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
            result.append(_holding(part, photos))
        elif out is None:
            result.append(_holding(part, [_changed(p, reason=p.reason or "not_detected") for p in photos]))
        else:
            require_torch(f"Finding words in the photos of {part.source}")
            found = _find(part, [p.image for p in photos if not p.reason], settings, engine, out)
            unlabeled, labelled = _sets(replace(part, detected=True), photos, found, settings)
            result += unlabeled
            pseudo += labelled
    return result + pseudo


def _holding(part: Part, records: Iterable[Record]) -> Part:
    return replace(part, annotations=part.annotations._replace(records=records))


def _sets(part: Part, photos: list[Record], found: Found, settings: Detect) -> list[list[Part]]:
    """The unlabeled part and the pseudo-labelled one, each in a list that is empty if it has no rows."""
    release = f"model-labelled by PP-OCRv6, at a confidence of {settings.pseudo_labels} or more"
    labelled = replace(
        part,
        name="pseudo",
        split="train",
        set=f"{part.set}-pseudo",
        annotations=Annotations((), release),
        hold_out=(),
    )

    def filled(target: Part) -> list[Part]:
        every = (row for photo in photos for row in _rows(photo, found.get(photo.image), settings))
        rows = (row for row in every if (row.label is not None) == (target is labelled))
        return [_holding(target, chain([first], rows))] if (first := next(rows, None)) else []

    return [filled(part), filled(labelled) if settings.pseudo_labels else []]


def _rows(photo: Record, result: Photo | None, settings: Detect) -> Iterator[Record]:
    if photo.reason or result is None:
        yield photo
    elif result.fault or not (words := _WORDS.decode(result.words)):
        yield _changed(photo, reason=result.fault or "no_text")
    else:
        for number, word in enumerate(words, 1):
            reason = label = None
            if word.score < settings.min_score:
                reason = "low_score"
            elif word.upside_down:
                reason = "upside_down"
            elif word.confidence is not None and word.confidence < settings.min_confidence:
                reason = "low_confidence"
            elif word.text is not None and sum(map(str.isalnum, word.text)) < settings.min_length:
                reason = "too_short"
            elif 0 < settings.pseudo_labels <= (word.confidence or 0):
                label = word.text
            yield Record(
                photo.image,
                label,
                word.polygon,
                str(number),
                photo=photo.photo,
                reason=reason,
                score=word.score,
                pseudo_label=word.text,
                confidence=word.confidence,
            )


def _find(part: Part, images: list[str], settings: Detect, engine: Engine, out: Path) -> Found:
    """Photos are kept under a digest of all that shapes their words, which no rule does."""
    detector, recogniser = (
        Model.at(find_model(kind, settings.weights), settings.device, settings.precision)
        for kind in ("det", "rec")
    )
    root, sizes = part.root.resolve(), (settings.short_side, settings.max_pixels)
    method = __version__, _METHOD, detector.digest, recogniser.digest, settings.precision, sizes
    folder = out.resolve() / publish.WORK / "boxes" / hashing.digest(method, bytes(root), part.upright)
    folder.mkdir(parents=True, exist_ok=True)

    files = Files(root)
    stamps = {image: files.stamp(image.encode()) for image in images}
    found = {i: Photo(i, MISSING, "image_missing", msgspec.Raw()) for i in stamps if stamps[i] == MISSING}
    for file in folder.glob("*.msgpack"):
        with suppress(msgspec.DecodeError):  # damaged: its photos are done again
            saved = _PHOTOS.decode(file.read_bytes())
            found |= {p.image: p for p in saved if p.stamp == stamps.get(p.image) and not p.fault}
    if not (todo := [image for image in stamps if image not in found]):
        return found
    with crew(engine, settings.device) as team, progress.bar("Detecting", len(todo), "photos") as advance:
        shards = [
            Shard(
                root,
                part.upright,
                todo[span.start : span.stop],
                detector,
                recogniser,
                *sizes,
                team.threads,
                folder / f"{secrets.token_hex(8)}.msgpack",
            )
            for span in team.shards(len(todo))
        ]
        for shard, _ in zip(shards, team.map(run_shard, iter(shards)), strict=True):
            found |= {photo.image: photo for photo in _PHOTOS.decode(shard.file.read_bytes())}
            advance(len(shard.images))
    return found


def photo_notes(rows: pd.DataFrame) -> Iterator[str]:
    for reason, remark in _REMARKS.items():
        if count := int((rows["reason"] == reason).sum()):
            yield remark.format(count)


def cap_repeats(rows: pd.DataFrame, settings: Detect) -> list[str]:
    """Keep at most `max_per_text` detected words of each text. Returns a note on the most repeated."""
    notes: list[str] = []
    read = np.flatnonzero(kept(rows) & (rows["pseudo_label"].str.len() > 0))
    if not len(read):
        return notes
    words = rows[["id", "photo", "pseudo_label"]].iloc[read].set_axis(pd.Index(read))
    words["text"] = fold_labels(words["pseudo_label"])[0]
    groups = words.groupby("text")
    texts = pd.DataFrame({"first": groups["pseudo_label"].first(), "photos": groups["photo"].nunique()})
    often = texts[texts["photos"] >= _OFTEN].nlargest(_REPORTED, "photos")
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
