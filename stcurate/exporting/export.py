"""An export, from top to bottom. It only ever adds files, and they appear when all of them are whole."""

import os
import re
from collections.abc import Container, Sequence
from itertools import chain, count
from pathlib import Path, PurePath

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from stcurate import progress
from stcurate.errors import StcurateError, needs_extra, unknown
from stcurate.exporting.job import Exported, ExportedSet, Job, Member
from stcurate.exporting.layouts import LAYOUTS, SHORT_NAMES, Layout
from stcurate.exporting.staging import refuse_taken, staged
from stcurate.inputs.names import safe, typed
from stcurate.store import files, manifest
from stcurate.store.builds import Build
from stcurate.store.lmdbs import Reader
from stcurate.store.sample_table import Dataset, as_build
from stcurate.store.set_rows import rows_of_sets
from stcurate.store.sets import EXPORT_FILE, EXPORT_SAMPLES_FILE, StoredSet, find_sets, has_labels
from stcurate.store.splits import SPLIT_OF_WORD, assigned_split, path_text, stated_split
from stcurate.store.where import SUBSET_SUFFIX, parse_where


def export(
    build: Dataset = None,
    *,
    layout: str,
    out: Path | str,
    copy: bool = False,
    where: str | None = None,
    predictions: Path | str | None = None,
) -> Exported:
    """Write a build, or anyone's LMDBs, as a trainer expects them.

    With `copy`, no file is linked. `where` chooses the samples, and `predictions` is a file of readings to
    fill Label Studio's tasks with. The layout `onnx` takes a run or a checkpoint in place of a build.
    """
    files.refuse_url(out)
    layout = SHORT_NAMES.get(layout.lower(), layout.lower())
    if layout == "onnx":
        if where or predictions:
            raise StcurateError("--layout onnx exports a model. Leave out --where and --predictions.")
        with needs_extra("torch", "--layout onnx"):
            from stcurate.exporting.onnx_model import export_onnx
        return export_onnx(build.folder if isinstance(build, Build) else build, Path(os.path.abspath(out)))
    if layout not in LAYOUTS:
        raise unknown("layout", layout, [*LAYOUTS, "onnx"], "--layout")
    if predictions is not None and layout != "label-studio":
        raise StcurateError("--predictions fills in Label Studio's tasks. Add --layout label-studio.")
    ours, out = as_build(build), Path(os.path.abspath(out))
    result = Exported(layout=layout, build=ours.info.digest if ours else "", where=where or "")
    members = _members(ours, find_sets(ours or build), LAYOUTS[layout], result)
    if out.resolve().is_relative_to((ours.folder / "lmdb" if ours else Path(str(build))).resolve()):
        raise StcurateError(f"{out} lies among the LMDBs that are exported. Choose another --out.")
    places = [member.set.path for member in members]
    refuse_taken(out, [EXPORT_FILE, *places])

    total = sum(stored.samples for stored in result.sets)
    with staged(out) as stage, progress.bar("Exporting", total, "samples") as advance:
        job = Job(
            members=members,
            build=ours,
            out=out,
            staging=stage.folder,
            copy=copy,
            predictions=None if predictions is None else Path(predictions),
            advance=advance,
            result=result,
        )
        LAYOUTS[layout].write(job)
        _write_record(job)
        stage.publish([*places, *job.extras])
    return result


def _members(
    build: Build | None, sets: Sequence[StoredSet], layout: Layout, result: Exported
) -> list[Member]:
    """Choose each set's samples and its place, and list the sets in `result`."""
    where = parse_where(result.where) if result.where else None
    tables = rows_of_sets(build, sets, where, manifest.SCHEMA.names) if build or where else [None] * len(sets)
    members: dict[str, Member] = {}
    for stored, rows in zip(sets, tables, strict=True):
        with Reader(stored.path) as reader:
            total = len(reader)
        indices = range(1, total + 1) if rows is None or not where else rows["index"].to_pylist()
        result.not_selected += total - len(indices)
        if where and not indices:
            continue
        split, whole = assigned_split(stored.split, labeled=has_labels(stored.path)), len(indices) == total
        name = safe(path_text(stored.name))
        if split == "test" and not whole:  # a part of a benchmark must not pass for all of it
            name += SUBSET_SUFFIX
        path = _free_path(layout, split, name, members)
        exported = ExportedSet(split=split, name=path_text(stored.name), path=path, samples=len(indices))
        members[path.lower()] = Member(stored.path, exported, indices, whole, rows if build else None)
        result.sets.append(exported)
    if not members:
        raise StcurateError(f"--where {result.where}: no sample meets it, so nothing was exported.")
    return list(members.values())


def _free_path(layout: Layout, split: str, name: str, taken: Container[str]) -> str:
    """Return a path that no other set has in any letter case, and that states no other split."""
    letters = re.sub(r"[\W\d_]", "", name).lower()
    if {stated_split(PurePath(layout.path(split, name))), SPLIT_OF_WORD.get(letters, split)} != {split}:
        name = f"set{letters}"  # a training set called `my-test` or `testset`
    names = chain([name], (f"{name}_{number}" for number in count(2)))
    return next(path for option in names if (path := layout.path(split, option)).lower() not in taken)


def _write_record(job: Job) -> None:
    """Write what was exported, and the samples' rows of the manifest, from which `--from` takes their ids."""
    result = job.result
    if job.build:
        result.parts, result.credits = job.build.info.parts, job.build.info.credits
        tables = [
            member.rows.append_column(
                "exported_set", pa.repeat(member.set.path, len(member.rows))
            ).append_column("exported_index", pa.array(np.arange(1, len(member.rows) + 1)))
            for member in job.members
        ]
        with job.file(EXPORT_SAMPLES_FILE).open("wb") as file:
            pq.write_table(pa.concat_tables(tables), file, compression="zstd")
    result.usage, result.notes = list(map(typed, result.usage)), list(map(typed, result.notes))
    # An export gets passed on, so its record leaves out this machine's paths.
    parts = [msgspec.structs.replace(part, root="") for part in result.parts]
    files.write_json(job.file(EXPORT_FILE), msgspec.structs.replace(result, usage=[], notes=[], parts=parts))
