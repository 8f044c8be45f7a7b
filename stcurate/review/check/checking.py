"""`check`: inspect a build or anyone's LMDBs, and change nothing."""

import shlex
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from stcurate.engine import Engine, start_engine
from stcurate.errors import StcurateError
from stcurate.matching.fingerprints import FINGERPRINT_BYTES
from stcurate.matching.samples import BENCHMARK, RANKS
from stcurate.networks.weights import find_model
from stcurate.networks.workers import require_torch
from stcurate.pipeline.guarded import write_guarded_sets
from stcurate.review.check.copy_findings import check_copies
from stcurate.review.check.findings import Check, CheckedSet, Finding, finding
from stcurate.review.check.integrity import Inspection, check_records, check_structure
from stcurate.review.lock import check_lock, read_lock
from stcurate.store import saved_work
from stcurate.store.builds import Build
from stcurate.store.lmdbs import DATA_FILE
from stcurate.store.sample_table import Dataset, as_build
from stcurate.store.sets import find_sets, walk
from stcurate.store.where import Where, parse_where


def check(
    path: Dataset = None,
    *,
    against: Path | str | Sequence[Path | str] = (),
    lock: Path | str | None = None,
    where: str | None = None,
    labels: bool = False,
    weights: Path | str | None = None,
    workers: int | None = None,
) -> Check:
    """Look for broken records, bad images and labels, duplicates and leaks.

    `against` names further test sets, `lock` a file that the build must agree with, and `labels` has a
    pretrained recogniser read every crop. With `where`, only the samples that meet it are reported on.
    """
    build = as_build(path)
    root = build.folder if build else Path(str(path))
    against = [against] if isinstance(against, Path | str) else against
    if lock is not None and build is None:
        raise StcurateError(f"{root}: only a build has a lock. Make one with: stcurate build --from {root}")
    condition = None if where is None else parse_where(where)
    locked = None if lock is None else read_lock(Path(lock))
    if weights is not None and not labels:
        raise StcurateError("--weights names the recogniser of --labels. Add --labels.")
    if labels:
        require_torch("check --labels")
    recogniser = find_model("rec", weights) if labels else None  # before the long part, as it may be missing

    with start_engine(workers) as engine, ExitStack() as stack:
        inspections = _inspections_of(build, condition) if build else _foreign_inspections(root, condition)
        guards = []
        if against:
            scratch = stack.enter_context(TemporaryDirectory(prefix="stcurate-", ignore_cleanup_errors=True))
            guarded = write_guarded_sets(against, Path(scratch), engine)
            guards = [Inspection(stored, BENCHMARK, rows) for stored, rows in guarded]
        searched_by_build = build is not None and not against and _was_matched(build)
        _examine(inspections, guards, engine, search=not searched_by_build)
        if searched_by_build and any(
            found.fault for inspection in inspections for found in inspection.findings
        ):
            assert build is not None
            inspections, searched_by_build = _inspections_of(build, condition), False
            _examine(inspections, guards, engine, search=True)

    if condition and not any(each.selected_count or each.findings for each in inspections):
        raise StcurateError(f"No stored sample meets --where {where!r}, so there is nothing to check.")
    findings = list(_unlisted(build)) if build else []
    findings += (found for inspection in inspections for found in inspection.findings)
    scope = list(_describe_search(inspections, guards, searched_by_build))
    if condition:
        scope.append(f"Only the samples with {where} are reported on.")
    review = None
    if recogniser:
        from stcurate.review.check.label_audit import audit_labels  # needs torch

        audit = audit_labels(root, inspections, recogniser, workers)
        findings += audit.findings
        scope += audit.scope
        review = audit.review
    if build and locked is not None:
        changed = check_lock(build, locked)
        findings += changed
        scope.append(
            "`stcurate diff` of the earlier build and this one names the samples. To accept the change: "
            f"stcurate lock {shlex.quote(str(root))} --out {shlex.quote(str(lock))}"
            if changed
            else f"It agrees with the lock {lock}."
        )
    faults = [found for found in findings if found.fault]
    return Check(
        path=root,
        passed=not faults,
        sets=[CheckedSet(*inspection.stored, inspection.selected_count) for inspection in inspections],
        scope=scope,
        faults=faults,
        notes=[found for found in findings if not found.fault],
        review=review,
    )


def _inspections_of(build: Build, where: Where | None) -> list[Inspection]:
    columns = {"id", "split", "set", "index", "label", "digest", "edit", "overrules", "family"}
    columns.update(where.columns if where else ())
    rows = build.manifest(sorted(columns))
    rows = rows[rows["index"].notna()]
    benchmarks = {part.set for part in build.info.parts if part.benchmark}
    inspections = []
    for stored in find_sets(build):
        own = rows[(rows["split"] == stored.split) & (rows["set"] == stored.name)]
        rank = BENCHMARK if stored.split == "test" and stored.name in benchmarks else RANKS[str(stored.split)]
        if not own["index"].is_monotonic_increasing:
            own = own.sort_values("index")
        inspections.append(Inspection(stored, rank, own, where))
    return inspections


def _foreign_inspections(root: Path, where: Where | None) -> list[Inspection]:
    return [
        Inspection(s, BENCHMARK if s.split == "test" else RANKS[s.used_as], where=where)
        for s in find_sets(root)
    ]


def _was_matched(build: Build) -> bool:
    """Tell whether the build made the whole search, with the code that would make it now."""
    match = build.info.recipe.get("match", {})
    whole = match.get("leaks") and match.get("duplicates") and not match.get("only")
    return bool(whole) and build.info.search_digest == saved_work.search_digest()


def _examine(
    inspections: list[Inspection], guards: list[Inspection], engine: Engine, *, search: bool
) -> None:
    every = [*guards, *inspections]  # of two test samples the earlier counts as the original
    for inspection in every:
        check_structure(inspection)
    total = sum(inspection.count for inspection in every)
    fingerprints = np.zeros((total, FINGERPRINT_BYTES), np.uint8) if search else None
    check_records(every, engine, fingerprints)
    if fingerprints is not None:
        check_copies(every, len(guards), fingerprints, engine)


def _unlisted(build: Build) -> Iterator[Finding]:
    """Find LMDBs that the build did not write. Trainers read every LMDB below a folder."""
    listed = {stored.folder for stored in build.info.sets}
    root = build.folder / "lmdb"
    for place, _, files in walk(root) if root.is_dir() else ():
        if DATA_FILE in files and (folder := place.relative_to(build.folder)) not in listed:
            yield finding("unlisted", "/".join(folder.parts[1:]) or "lmdb")


def _describe_search(
    inspections: list[Inspection], guards: list[Inspection], searched_by_build: bool
) -> Iterator[str]:
    if searched_by_build:
        yield "The LMDBs are, byte for byte, what the build left after removing its leaks and duplicates."
    elif guards:
        yield f"Searched for copies of: {', '.join(guard.stored.name for guard in guards)}."
    elif len({inspection.rank for inspection in inspections}) == 1:
        yield "There is one split only, so no leak was looked for. Name test sets with --against."
    unstated = [
        inspection.title
        for inspection in inspections
        if inspection.stored.split is None and inspection.rank == RANKS["train"]
    ]
    if unstated and len(inspections + guards) > 1:
        yield f"Taken for training data, as no folder's name states a split: {', '.join(unstated)}."
