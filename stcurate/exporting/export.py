"""An export, from top to bottom. It only ever adds files, and they appear when all of them are whole."""

import os
import re
import shutil
from collections.abc import Callable, Iterable
from contextlib import suppress
from itertools import chain, count
from pathlib import Path, PurePath
from typing import NamedTuple

import msgspec

from stcurate import progress
from stcurate.errors import StcurateError, unknown
from stcurate.exporting import lists, parquet, trees
from stcurate.exporting.job import Exported, ExportedSet, Job, Member
from stcurate.inputs.names import safe, typed
from stcurate.store.builds import Build, is_build, open_build
from stcurate.store.lmdbs import Reader
from stcurate.store.sets import EXPORT_FILE, StoredSet, find_sets, has_labels
from stcurate.store.splits import SPLIT_OF_WORD, assigned_split, path_text, stated_split

_STAGING = ".stcurate-export"


class Layout(NamedTuple):
    path: Callable[[str, str], str]  # of a set, from its split and name
    write: Callable[[Job], None]


LAYOUTS = {
    "str-fewer-labels": Layout(trees.fewer_labels_path, trees.write_fewer_labels),
    "deep-text-recognition-benchmark": Layout(trees.benchmark_path, trees.write_benchmark),
    "parseq": Layout(trees.parseq_path, trees.write_parseq),
    "mmocr": Layout(trees.mmocr_path, trees.write_mmocr),
    "paddleocr": Layout(lists.plain_path, lists.write_paddleocr),
    "openocr": Layout(trees.openocr_path, trees.write_openocr),
    "folder": Layout(lists.plain_path, lists.write_folder),
    "spreadsheet": Layout(lists.plain_path, lists.write_spreadsheet),
    "parquet": Layout(parquet.parquet_path, parquet.write_parquet),
}
_SHORT = {"dtrb": "deep-text-recognition-benchmark", "tsv": "folder", "huggingface": "parquet"}


def export(
    build: Build | Path | str | None = None, *, layout: str, out: Path | str, copy: bool = False
) -> Exported:
    """Write a build, or anyone's LMDBs, as a trainer expects them. With `copy`, no file is linked."""
    if (layout := _SHORT.get(layout.lower(), layout.lower())) not in LAYOUTS:
        raise unknown("layout", layout, LAYOUTS, "--layout")
    ours = None if isinstance(build, Path | str) and not is_build(Path(build)) else open_build(build)
    members = _members(find_sets(ours or build), LAYOUTS[layout])
    out = Path(os.path.abspath(out))
    if out.resolve().is_relative_to((ours.folder / "lmdb" if ours else Path(str(build))).resolve()):
        raise StcurateError(f"{out} lies among the LMDBs that are exported. Choose another --out.")
    places = [member.set.path for member in members]
    _refuse_taken(out, [EXPORT_FILE, *places])

    result = Exported(layout=layout, build=ours.info.digest if ours else "", sets=[m.set for m in members])
    fresh, staging = not out.exists(), out / _STAGING
    try:
        staging.mkdir(parents=True)
    except FileExistsError:
        raise StcurateError(
            f"{staging}: another export is running, or was killed. Wait, or delete it."
        ) from None
    try:
        with progress.bar("Exporting", sum(stored.samples for stored in result.sets), "samples") as advance:
            job = Job(
                members=members,
                build=ours,
                out=out,
                staging=staging,
                copy=copy,
                advance=advance,
                result=result,
            )
            LAYOUTS[layout].write(job)
        result.usage = list(map(typed, result.usage))
        stored = msgspec.structs.replace(result, usage=[])  # which names this machine's paths
        job.file(EXPORT_FILE).write_bytes(msgspec.json.format(msgspec.json.encode(stored)) + b"\n")
        _refuse_taken(out, [*places, *job.extras])
        for name in [*places, *job.extras]:
            (out / name).parent.mkdir(parents=True, exist_ok=True)
            (staging / name).rename(out / name)
    finally:
        shutil.rmtree(staging, ignore_errors=True)
        if fresh:
            with suppress(OSError):  # it stays if anything is in it
                out.rmdir()
    return result


def _members(sets: Iterable[StoredSet], layout: Layout) -> list[Member]:
    members: dict[str, Member] = {}
    for stored in sets:
        split = assigned_split(stored.split, labeled=has_labels(stored.path))
        name = safe(path_text(stored.name))
        letters = re.sub(r"[\W\d_]", "", name).lower()
        if {stated_split(PurePath(layout.path(split, name))), SPLIT_OF_WORD.get(letters, split)} != {split}:
            name = f"set{letters}"  # a training set called `my-test` or `testset`
        paths = (layout.path(split, option) for option in chain([name], (f"{name}_{n}" for n in count(2))))
        path = next(path for path in paths if path.lower() not in members)
        with Reader(stored.path) as reader:
            exported = ExportedSet(split=split, name=path_text(stored.name), path=path, samples=len(reader))
        members[path.lower()] = Member(stored.path, exported)
    return list(members.values())


def _refuse_taken(out: Path, names: Iterable[str]) -> None:
    for name in names:
        in_the_way = (at for at in (out / name).parents if os.path.lexists(at) and not at.is_dir())
        if taken := (out / name if os.path.lexists(out / name) else next(in_the_way, None)):
            raise StcurateError(
                f"{taken} exists, and an export replaces nothing. Move it, or choose another --out."
            )
