"""One pass over LMDBs: their structure, images and labels, and whether a build's are as it wrote them."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import chain, islice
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
from stcurate.review.check.findings import COPIES, LONG_LABEL, Example, Finding, finding
from stcurate.review.check.scan import Span, scan
from stcurate.store.edits import milder_than
from stcurate.store.lmdbs import COUNT_KEY, Reader, image_key, label_key
from stcurate.store.sample_table import foreign_rows, true_rows
from stcurate.store.sets import StoredSet
from stcurate.store.where import Where

Positions = NDArray[np.intp]

_SPAN = 4096  # records in one task
_SHOWN = 80  # characters of a label in a message
_LABEL_PATTERNS = {
    "label_empty": r"^[\s\pZ]*$",
    "label_dont_care": "^##+$",
    "label_padded": r"^[\s\pZ]+[^\s\pZ]|[^\s\pZ][\s\pZ]+$",
    "label_garbled": r"[\p{Cc}\x{FEFF}\x{FFFD}]",
}


@dataclass
class Inspection:
    """One LMDB, and what was found in it. Position 0 of each array is its sample 1."""

    stored: StoredSet
    rank: int  # how protected it is, as `matching` counts
    rows: pd.DataFrame | None = None  # in a build, its rows of the manifest
    where: Where | None = None
    selected: NDArray[np.bool_] | None = None  # the samples that meet `where`; None for all
    count: int = 0
    findings: list[Finding] = field(default_factory=list)
    labels: Any = None
    digests: NDArray[np.uint64] = field(init=False)  # 0 where the image is not sound
    sizes: NDArray[np.int32] = field(init=False)

    @property
    def title(self) -> str:
        return self.stored.title

    @property
    def labelled(self) -> bool:
        return self.stored.split != "unlabeled" and self.labels.null_count < len(self.labels)

    @property
    def selected_count(self) -> int:
        return self.count if self.selected is None else int(self.selected.sum())

    def has(self, *kinds: str) -> bool:
        return any(found.kind in kinds for found in self.findings)

    def name(self, at: int) -> str:
        """Return the id of a sample, as `view --id` takes it."""
        if self.rows is not None and at < len(self.rows):
            return str(self.rows["id"].iat[at])
        return f"{self.title}#{at + 1}"

    def label(self, at: int) -> str:
        """Return a sample's label in quotes, for a message."""
        text = self.labels[at].as_py()
        if text is None:
            return ""
        return f"{text[:_SHOWN]!r}…" if len(text) > _SHOWN else repr(text)

    def add(self, kind: str, count: int, examples: Iterable[Example], fault: bool | None = None) -> None:
        if count:
            self.findings.append(finding(kind, self.title, examples, count, fault))

    def add_samples(
        self, kind: str, positions: Positions, example: Callable[[int], Example], fault: bool | None = None
    ) -> None:
        """Add a finding about those of some samples that --where chose.

        Copies that an edit knowingly keeps become a note. `fault` overrides what follows from the kind.
        """
        if self.selected is not None:
            positions = positions[np.isin(positions, np.flatnonzero(self.selected))]
        if kind in COPIES and self.rows is not None and "edit" in self.rows:
            holds = self.rows["edit"].isin(["keep"]) & ~self.rows["overrules"].isin(milder_than(kind))
            is_kept = np.isin(positions, np.flatnonzero(holds))
            self.add("overruled", int(is_kept.sum()), map(example, map(int, positions[is_kept])))
            positions = positions[~is_kept]
        self.add(kind, len(positions), map(example, map(int, positions)), fault)

    def add_whole(self, kind: str, detail: str = "") -> None:
        """Add a finding about the LMDB as a whole."""
        self.findings.append(finding(kind, self.title, [Example(detail)] if detail else []))


def check_structure(inspection: Inspection) -> None:
    """Find how many samples there should be, and the keys that lie outside them."""
    try:
        reader = Reader(inspection.stored.path)
        inspection.count = reader.usable_count()
        _check_count(inspection, reader)
        strays = reader.stray_keys(inspection.count)
        listed = [Example(key.decode(errors="backslashreplace")) for key in islice(strays, MAX_EXAMPLES)]
        inspection.add("stray_record", len(listed) + sum(1 for _ in strays), listed)
    except StcurateError as error:
        inspection.count = 0
        inspection.add_whole("lmdb_unreadable", str(error))


def _check_count(inspection: Inspection, reader: Reader) -> None:
    raw, stated, found = reader.get(COUNT_KEY), reader.stated_count(), inspection.count
    if raw is None and found:
        inspection.add_whole("count_missing", f"it holds {found:,} images")
    elif raw is None:
        keys = ", ".join(repr(key[:40]) for key in islice(reader.keys(), 3))
        inspection.add_whole(
            "count_missing", f"its first keys: {keys}" if keys else "it holds no keys at all"
        )
    elif stated is None:
        inspection.add_whole("count_invalid", f"it is {raw[:40]!r}, and there are {found:,} images")
    elif stated > found:
        inspection.add_whole("count_wrong", f"it is {stated:,}, and there are {found:,} keys in all")
    elif stated == 0:
        inspection.add_whole("empty_set")


def check_records(inspections: Sequence[Inspection], engine: Engine, fingerprints: Pixels | None) -> None:
    """Decode every record. `fingerprints`, if given, is filled for all the LMDBs end to end."""
    total = sum(inspection.count for inspection in inspections)
    step = int(np.clip(total // (4 * engine.workers), _SPAN // 16, _SPAN))
    spans = [_spans(inspection, step, fingerprints is not None) for inspection in inspections]
    results, done = engine.map(scan, chain.from_iterable(spans)), 0
    with progress.bar("Checking", total, "samples") as advance:
        for inspection, own in zip(inspections, spans, strict=True):
            inspection.digests = np.zeros(inspection.count, np.uint64)
            inspection.sizes = np.zeros((inspection.count, 2), np.int32)
            labels = []
            flaws: dict[str, dict[int, str]] = {}
            for span, scanned in zip(own, results, strict=False):
                at = slice(span.start - 1, span.stop - 1)
                inspection.digests[at], inspection.sizes[at] = scanned.digests, scanned.sizes
                labels.append(pa.array(scanned.labels, pa.large_string()))
                for kind, index, detail in scanned.flaws:
                    flaws.setdefault(kind, {})[index] = detail
                if fingerprints is not None:
                    fingerprints[done : done + len(scanned.fingerprints)] = scanned.fingerprints
                done += len(scanned.labels)
                advance(len(scanned.labels))
            inspection.labels = pa.chunked_array(labels, pa.large_string())
            if inspection.where:
                _select(inspection, inspection.where)
            _report_flaws(inspection, flaws)
            if inspection.has("lmdb_unreadable"):  # what could not be read is not missing
                continue
            _check_labels(inspection)
            if inspection.rows is not None:
                _check_manifest(inspection, inspection.rows)
    next(results, None)  # lets the engine see that its work is done


def _spans(inspection: Inspection, step: int, with_fingerprints: bool) -> list[Span]:
    path, end = inspection.stored.path.resolve(), inspection.count + 1
    return [Span(path, start, min(start + step, end), with_fingerprints) for start in range(1, end, step)]


def _select(inspection: Inspection, where: Where) -> None:
    """Mark the samples that meet a condition. Without a manifest, it can ask for what the scan found."""
    if inspection.rows is not None:
        mask = where.mask(inspection.rows)[: inspection.count]
        # Samples that the manifest lacks stay chosen, so that their faults are told.
        inspection.selected = np.pad(mask, (0, inspection.count - len(mask)), constant_values=True)
    else:
        table = foreign_rows(inspection.stored, 1, inspection.labels)
        for side, pixels in zip(("width", "height"), inspection.sizes.T, strict=True):
            table = table.append_column(side, pa.array(pixels))
        inspection.selected = where.mask(table)


def _report_flaws(inspection: Inspection, details: dict[str, dict[int, str]]) -> None:
    """Turn the flaws that the scan found, by kind and then by index, into findings."""

    def example(kind: str, at: int) -> Example:
        key = label_key(at + 1) if kind.startswith("label") else image_key(at + 1)
        return Example(key.decode(), details[kind][at + 1], at + 1)

    for kind, by_index in details.items():
        positions = np.fromiter(by_index, np.intp) - 1
        if kind == "lmdb_unreadable":  # whatever was chosen, since the rest of its span was not read
            inspection.add(kind, len(positions), (example(kind, at) for at in positions.tolist()))
        else:
            inspection.add_samples(kind, positions, partial(example, kind))


def _check_labels(inspection: Inspection) -> None:
    if inspection.stored.split == "unlabeled" or not inspection.count:
        return
    if not inspection.labelled and inspection.stored.split is None:
        inspection.add_whole("unlabeled")
        inspection.rank = RANKS["unlabeled"]
        return
    labels = inspection.labels
    odd = true_rows(pc.match_substring_regex(labels, "|".join(_LABEL_PATTERNS.values())))
    tests = {
        "label_missing": true_rows(labels.is_null()),
        **{
            kind: odd[true_rows(pc.match_substring_regex(labels.take(odd), x))]
            for kind, x in _LABEL_PATTERNS.items()
        },
        "label_long": true_rows(pc.greater(pc.utf8_length(labels), LONG_LABEL)),
    }

    def example(at: int) -> Example:
        return Example(label_key(at + 1).decode(), inspection.label(at), at + 1)

    for kind, hits in tests.items():
        inspection.add_samples(kind, hits, example)


def _check_manifest(inspection: Inspection, rows: pd.DataFrame) -> None:
    if len(rows) != inspection.count:
        inspection.add_whole(
            "manifest", f"it has {inspection.count:,} samples, and the manifest {len(rows):,}"
        )
    both = min(len(rows), inspection.count)
    images = rows["digest"].to_numpy(np.uint64, na_value=0)[:both] != inspection.digests[:both]
    labels, written = np.zeros(both, bool), pa.array(rows["label"])
    if inspection.stored.split != "unlabeled":
        labels = np.asarray(pc.not_equal(written[:both], inspection.labels[:both]).fill_null(True))

    def example(at: int) -> Example:
        label = (
            f"the label is {inspection.label(at) or 'missing'}, and {written[at].as_py()!r} in the manifest"
        )
        return Example(inspection.name(at), "the image differs" if images[at] else label, at + 1)

    hits = np.flatnonzero(images | labels)
    inspection.add_samples("manifest", hits, example)
