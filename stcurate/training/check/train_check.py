"""`train_check`: sample, train, judge, and write the page."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryFile, mkdtemp

import numpy as np
import torch
from rapidfuzz.distance import Levenshtein

from stcurate import progress
from stcurate.errors import StcurateError
from stcurate.networks import hardware
from stcurate.store.builds import is_build, open_build
from stcurate.store.sets import assigned_sets
from stcurate.training.check import evidence, page, probe, sampling, verdicts
from stcurate.training.check.evidence import Finding
from stcurate.training.check.results import Suspect, TrainCheck
from stcurate.training.dataset import RUNS, Data, folder_of, sample_ids

SUSPECTS = 12  # for each source
CURVE_STEP = 20


def train_check(
    data: Data = None, *, seed: int = 0, report: Path | str | None = None, device: str = "auto"
) -> TrainCheck:
    """Judge whether each source of a build, an LMDB or a tree of LMDBs is fit to train on.

    The page with the pictures goes to `report`: by default into `data/runs`, never into the data.
    """
    folder = folder_of(data)
    found = assigned_sets(folder)
    # Test sets are not trained on, so they are judged only where there is nothing else.
    sets = [s for s in found if s.split in ("train", "val")] or [s for s in found if s.split == "test"]
    if not sets:
        raise StcurateError(f"{folder}: holds no labelled set, so there is nothing to train on.")
    report = Path(report) if report else _writable(RUNS) / f"{folder.resolve().name}-train-check.html"
    page.check_ours(report)
    on = hardware.choose(device)

    sources = sampling.load(sets, seed)
    progress.say(
        f"Training a small reader on drawn words, then on {sum(len(s.crops) for s in sources):,} crops."
    )
    with _one_thread():
        warm = probe.warmed(seed, on.device)
        findings, losses = evidence.gather(sources, warm, seed)
    reports = [verdicts.judge(source, findings[source.name]) for source in sources]
    given = {source.verdict for source in reports}
    result = TrainCheck(
        path=folder,
        digest=open_build(folder).info.digest if is_build(folder) else None,
        verdict="FAIL" if "FAIL" in given else "PASS" if "PASS" in given else "INCONCLUSIVE",
        seed=seed,
        sources=reports,
        suspects=sorted(
            (suspect for each in findings.values() for suspect in _suspects(folder, each)),
            key=lambda suspect: -suspect.suspicion,
        ),
        loss={"drawn words": _curve(warm.losses, 0), "this data": _curve(losses, len(warm.losses))},
        report=report,
    )
    page.write(result, sets)
    return result


def _writable(folder: Path) -> Path:
    """`folder`, or a temporary one: a read-only disk should not cost the verdict."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        TemporaryFile(dir=folder).close()
    except OSError:
        return Path(mkdtemp(prefix="stcurate-"))
    return folder


@contextmanager
def _one_thread() -> Iterator[None]:
    """The probe is too small to gain from more, and its figures then do not depend on the core count."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(threads)


def _curve(losses: Sequence[float], start: int) -> list[tuple[int, float]]:
    ends = range(CURVE_STEP, len(losses) + 1, CURVE_STEP)
    return [(start + end, round(float(np.mean(losses[end - CURVE_STEP : end])), 3)) for end in ends]


def _suspicion(finding: Finding) -> float:
    """High where the probe is sure of several characters far from the label, and other labels fit better."""
    if not finding.learnt and finding.confidence < 0.9:  # it guesses at symbols that it does not know
        return 0
    sureness = finding.confidence**2 * min(len(finding.reading), 4) / 4
    distance = Levenshtein.normalized_distance(finding.reading, finding.crop.text)
    return round(sureness * distance * (1.25 - finding.match) / 1.25, 3)


def _suspects(folder: Path, findings: Sequence[Finding]) -> Iterator[Suspect]:
    worst = sorted((f for f in findings if _suspicion(f) > 0.08), key=_suspicion, reverse=True)[:SUSPECTS]
    for stored in dict.fromkeys(finding.crop.stored for finding in worst):
        own = [finding for finding in worst if finding.crop.stored == stored]
        for name, finding in zip(sample_ids(folder, stored, [f.crop.index for f in own]), own, strict=True):
            crop = finding.crop
            yield Suspect(
                name,
                stored.name,
                str(stored.split),
                crop.index,
                crop.label,
                finding.reading,
                _suspicion(finding),
            )
