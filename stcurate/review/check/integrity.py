"""One pass over LMDBs: their structure, images and labels, and whether a build's are as it wrote them."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from stcurate import progress
from stcurate.engine import Engine
from stcurate.errors import StcurateError
from stcurate.images import Pixels
from stcurate.limits import MAX_EXAMPLES
from stcurate.matching.samples import RANKS
from stcurate.review.check.findings import LONG_LABEL, Example, Finding, finding
from stcurate.review.check.scan import Flaw, Span, scan
from stcurate.store import unchecked
from stcurate.store.lmdbs import COUNT_KEY, Reader, image_key, label_key, parse_count
from stcurate.store.sample_table import where
from stcurate.store.sets import StoredSet

_SPAN = 4096  # records in one task
_LABEL_PATTERNS = {
    "label_empty": r"^[\s\pZ]*$",
    "label_dont_care": "^##+$",
    "label_padded": r"^[\s\pZ]+[^\s\pZ]|[^\s\pZ][\s\pZ]+$",
    "label_garbled": r"[\p{Cc}\x{FEFF}\x{FFFD}]",
}


@dataclass
class Audit:
    """One LMDB, and what was found in it. Position 0 of each array is its sample 1."""

    stored: StoredSet
    rank: int  # how protected it is, as `matching` counts
    rows: pd.DataFrame | None = None  # in a build, its rows of the manifest
    count: int = 0
    findings: list[Finding] = field(default_factory=list)
    labels: Any = None
    digests: NDArray[np.uint64] = field(init=False)  # 0 where the image is not sound
    sizes: NDArray[np.int32] = field(init=False)

    @property
    def title(self) -> str:
        return unchecked.title(self.stored)

    @property
    def labelled(self) -> bool:
        return self.stored.split != "unlabeled" and self.labels.null_count < len(self.labels)

    def has(self, *kinds: str) -> bool:
        return any(found.kind in kinds for found in self.findings)

    def name(self, at: int) -> str:
        """The id of a sample, as `view --id` takes it."""
        if self.rows is not None and at < len(self.rows):
            return str(self.rows["id"].iat[at])
        return f"{self.title}#{at + 1}"

    def label(self, at: int) -> str:
        text = self.labels[at].as_py()
        return "" if text is None else repr(text[:80]) + "…" * (len(text) > 80)

    def add(self, kind: str, count: int, examples: Iterable[Example]) -> None:
        if count:
            self.findings.append(finding(kind, self.title, examples, count))

    def add_whole(self, kind: str, detail: str = "") -> None:
        self.findings.append(finding(kind, self.title, [Example(detail)] if detail else []))


def check_structure(audit: Audit) -> None:
    """Find how many samples there should be, and the keys that lie outside them."""
    try:
        reader = Reader(audit.stored.path)
        stated, audit.count = parse_count(raw := reader.get(COUNT_KEY)), unchecked.usable_count(reader)
        if raw is None:
            first = [repr(key[:40]) for key in islice(reader.keys(), 3)]
            held = (
                f"it holds {audit.count:,} images" if audit.count else f"its first keys: {', '.join(first)}"
            )
            audit.add_whole("count_missing", held if first else "it holds no keys at all")
        elif stated is None:
            audit.add_whole("count_invalid", f"it is {raw[:40]!r}, and there are {audit.count:,} images")
        elif stated > audit.count:
            audit.add_whole("count_wrong", f"it is {stated:,}, and there are {audit.count:,} keys in all")
        strays = unchecked.stray_keys(reader, audit.count)
        if listed := [Example(key.decode(errors="backslashreplace")) for key in islice(strays, MAX_EXAMPLES)]:
            audit.add("stray_record", len(listed) + sum(1 for _ in strays), listed)
        if stated == 0:
            audit.add_whole("empty_set")
    except StcurateError as error:
        audit.count = 0
        audit.add_whole("lmdb_unreadable", str(error))


def check_records(audits: Sequence[Audit], engine: Engine, prints: Pixels | None) -> None:
    """Decode every record. `prints`, where given, gets the fingerprints of all the LMDBs end to end."""
    total = sum(audit.count for audit in audits)
    step = int(np.clip(total // (4 * engine.workers), _SPAN // 16, _SPAN))
    spans = [
        [
            Span(audit.stored.path.resolve(), start, min(start + step, audit.count + 1), prints is not None)
            for start in range(1, audit.count + 1, step)
        ]
        for audit in audits
    ]
    results, done = engine.map(scan, (span for own in spans for span in own)), 0
    with progress.bar("Checking", total, "samples") as advance:
        for audit, own in zip(audits, spans, strict=True):
            audit.digests, audit.sizes = (
                np.zeros(audit.count, np.uint64),
                np.zeros((audit.count, 2), np.int32),
            )
            labels, flaws = [], _Flaws()
            for span, scanned in zip(own, results, strict=False):
                at = slice(span.start - 1, span.stop - 1)
                audit.digests[at], audit.sizes[at] = scanned.digests, scanned.sizes
                labels.append(pa.array(scanned.labels, pa.large_string()))
                flaws.add(scanned.flaws)
                if prints is not None:
                    prints[done : done + len(scanned.prints)] = scanned.prints
                done += len(scanned.labels)
                advance(len(scanned.labels))
            audit.labels = pa.chunked_array(labels, pa.large_string())
            flaws.report(audit)
            if audit.has("lmdb_unreadable"):  # what could not be read is not missing
                continue
            _check_labels(audit)
            if audit.rows is not None:
                _check_manifest(audit, audit.rows)
    next(results, None)  # lets the engine see that its work is done


class _Flaws:
    """A count of each kind, and its first examples."""

    def __init__(self) -> None:
        self.counts: dict[str, int] = {}
        self.examples: dict[str, list[Example]] = {}

    def add(self, flaws: Sequence[Flaw]) -> None:
        for kind, index, detail in flaws:
            self.counts[kind] = self.counts.get(kind, 0) + 1
            if self.counts[kind] <= MAX_EXAMPLES:
                key = label_key(index) if kind.startswith("label") else image_key(index)
                self.examples.setdefault(kind, []).append(Example(key.decode(), detail, index))

    def report(self, audit: Audit) -> None:
        for kind, count in self.counts.items():
            audit.add(kind, count, self.examples[kind])


def _check_labels(audit: Audit) -> None:
    if audit.stored.split == "unlabeled" or not audit.count:
        return
    if not audit.labelled and audit.stored.split is None:
        audit.add_whole("unlabeled")
        audit.rank = RANKS["unlabeled"]
        return
    labels = audit.labels
    odd = where(pc.match_substring_regex(labels, "|".join(_LABEL_PATTERNS.values())))
    tests = {
        "label_missing": where(labels.is_null()),
        **{
            kind: odd[where(pc.match_substring_regex(labels.take(odd), x))]
            for kind, x in _LABEL_PATTERNS.items()
        },
        "label_long": where(pc.greater(pc.utf8_length(labels), LONG_LABEL)),
    }
    for kind, hits in tests.items():
        audit.add(
            kind,
            len(hits),
            (Example(label_key(at + 1).decode(), audit.label(at), at + 1) for at in map(int, hits)),
        )


def _check_manifest(audit: Audit, rows: pd.DataFrame) -> None:
    if len(rows) != audit.count:
        audit.add_whole("manifest", f"it has {audit.count:,} samples, and the manifest {len(rows):,}")
    both = min(len(rows), audit.count)
    images = rows["digest"].to_numpy(np.uint64, na_value=0)[:both] != audit.digests[:both]
    labels, written = np.zeros(both, bool), pa.array(rows["label"])
    if audit.stored.split != "unlabeled":
        labels = np.asarray(pc.not_equal(written[:both], audit.labels[:both]).fill_null(True))

    def example(at: int) -> Example:
        label = f"the label is {audit.label(at) or 'missing'}, and {written[at].as_py()!r} in the manifest"
        return Example(audit.name(at), "the image differs" if images[at] else label, at + 1)

    hits = np.flatnonzero(images | labels)
    audit.add("manifest", len(hits), map(example, map(int, hits)))
