"""A build, from top to bottom. `_run_steps` calls the steps in order."""

import json
import time
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from pathlib import Path

import msgspec
import pandas as pd
import pyarrow as pa

from stcurate import __version__, progress
from stcurate.engine import Engine, start_engine
from stcurate.errors import StcurateError, unknown
from stcurate.formats.records import Part
from stcurate.pipeline import notes
from stcurate.pipeline.cache import unchanged
from stcurate.pipeline.cache.crops import Cache, Crops
from stcurate.pipeline.cut import cut
from stcurate.pipeline.destination import Destination, open_destination
from stcurate.pipeline.detect import cap_repeats, detect, photo_notes
from stcurate.pipeline.edit import (
    apply_edits,
    find_edits,
    note_futile_edits,
    reject,
    rename_edited_benchmarks,
)
from stcurate.pipeline.match import match
from stcurate.pipeline.parse import parse
from stcurate.pipeline.plan import Plan, make_plan
from stcurate.pipeline.relate import relate
from stcurate.pipeline.request import Request
from stcurate.pipeline.screen import screen, screen_sizes
from stcurate.pipeline.select_where import select_where
from stcurate.pipeline.split import select, split
from stcurate.pipeline.write import count_rows, number_samples, write
from stcurate.ray_engine import start_ray_engine
from stcurate.recipe import Crop, Input, Recipe, load_recipe
from stcurate.settings import Overrides, validated
from stcurate.store import saved_work
from stcurate.store.builds import BUILDS, Build, BuildInfo
from stcurate.store.edits import read_edits_file
from stcurate.store.files import refuse_url
from stcurate.store.where import parse_where

Paths = Path | str | Sequence[Path | str]


def build(
    recipe: Path | str | None = None,
    *,
    raw: Path | str = "data/raw",
    out: Path | str | None = None,
    only: Sequence[str] = (),
    available: bool = False,
    inputs: Paths = (),
    against: Paths = (),
    edits: Path | str | None = None,
    where: str | None = None,
    read_as: Mapping[str, str | bool] | None = None,
    dry_run: bool = False,
    replace: bool = False,
    overrides: Overrides = (),
    workers: int | None = None,
    engine: str = "local",
) -> Build:
    """Build a recipe into `out`. The arguments are the options of `stcurate build`.

    `inputs` is `--from`, and `overrides` is `--set`, as `{"rules.max_length": 30}` or `["key=value"]`.
    `read_as` holds the options for own data, as in `{"encoding": "gbk", "remap": "C:/data/="}`.
    """
    started_ns = time.time_ns()
    raw, only, inputs = Path(raw), _as_list(only), _as_list(inputs)
    if recipe is None and not inputs:
        raise StcurateError("Say what to build: --recipe NAME (see `stcurate recipes`), or --from PATH.")
    resolved = load_recipe(recipe or "custom", overrides)
    resolved = _with_own_data(resolved, inputs, _as_list(against), read_as or {})
    if edits is not None:
        resolved = msgspec.structs.replace(resolved, edits=str(edits))
    if where is not None:
        resolved = msgspec.structs.replace(
            resolved, select=msgspec.structs.replace(resolved.select, where=where)
        )
    if resolved.select.where:
        parse_where(resolved.select.where)  # a slip in it should not cost a whole build
    edits_file = read_edits_file(Path(resolved.edits)) if resolved.edits else None
    out = Path(out or BUILDS / (resolved.name if recipe else _name_after(inputs[0])))
    refuse_url(out)
    request = Request(resolved, edits_file, raw, only, available, started_ns)

    with _start_engine(engine, workers) as running:
        last = None if dry_run else unchanged.last_build_if_unchanged(out, request, running)
        if last:
            progress.say("Nothing has changed since the last build.")
            return Build(out, last)
        plan = make_plan(resolved, raw, only=only, available=available, dry_run=dry_run, inputs=inputs)
        if dry_run:
            rows, info = _run_steps(request, plan, running, None)
            return Build(None, info, rows)
        with open_destination(out, resolved.name, plan.parts, replace=replace) as destination:
            rows, info = _run_steps(request, plan, running, destination)
        return Build(out, info)


def _run_steps(
    request: Request, plan: Plan, engine: Engine, destination: Destination | None
) -> tuple[pd.DataFrame, BuildInfo]:
    """Pass the table through every step. A dry run has no destination, and skips those that need pixels."""
    recipe = request.recipe
    cache = destination.cache if destination else None
    out = destination.folder if destination else None

    parts = plan.parts = detect(plan.parts, recipe.detect, engine, out)
    rows, part_infos = parse(parts)
    edits = find_edits(rows, parts, request.edits_file)
    screen(rows, parts, recipe)
    remarks = [*plan.notes, *notes.benchmark_notes(rows, parts)]
    crops = cut(rows, parts, recipe, engine, cache, also=edits.need_crops(rows))
    pa.default_memory_pool().release_unused()  # or Arrow would hold on to the peak of parsing
    screen_sizes(rows, parts, recipe)
    remarks += [*notes.photo_size_notes(rows), *notes.match_notes(recipe.match), *photo_notes(rows)]
    relate(rows, parts, recipe, crops, engine if cache else None)
    remarks += split(rows, parts, recipe)
    apply_edits(rows, parts, part_infos, edits, recipe, crops)
    if cache:
        _match_plain_crops(rows, parts, recipe, crops, engine, cache)
        remarks += cap_repeats(rows, recipe.detect)
    select(rows, parts, recipe)
    remarks += select_where(rows, parts, recipe.select.where)
    reject(rows, edits)
    note_futile_edits(rows, edits)
    rename_edited_benchmarks(rows, part_infos, edits)
    sets = number_samples(rows, crops if cache else None)

    info = BuildInfo(
        stcurate=__version__,
        name=recipe.name,
        recipe=msgspec.to_builtins(recipe),
        parts=part_infos,
        sets=[members.info for members in sets],
        counts=count_rows(rows),
        left_out=plan.left_out,
        unguarded=plan.unguarded,
        notes=[*remarks, *edits.notes],
        credits=notes.credits(parts),
        search_digest=saved_work.search_digest() if cache else "",
    )
    info = _as_stored(info)
    if destination:
        with unchanged.taking_snapshot(destination.folder, request, plan, rows, info, engine):
            write(destination, rows, sets, info, crops)
    return rows, info


def _match_plain_crops(
    rows: pd.DataFrame, parts: Sequence[Part], recipe: Recipe, crops: Crops, engine: Engine, cache: Cache
) -> None:
    """Benchmarks are plain boxes, so a recipe that warps or widens its crops is matched on plain ones."""
    plain = rows.copy(deep=False)
    if recipe.match.leaks and (recipe.crop.rectify or recipe.crop.margin):
        crops = cut(plain, parts, msgspec.structs.replace(recipe, crop=Crop()), engine, cache)
    match(plain, parts, recipe.match, crops, engine)
    rows["reason"] = plain["reason"]
    rows["overrules"] = plain["overrules"]
    rows["match"] = plain["match"].mask(rows["keep"] & rows["reason"].isna())


def _as_list(values: Paths) -> list[str]:
    return [str(values)] if isinstance(values, Path | str) else [str(value) for value in values]


def _with_own_data(
    recipe: Recipe, inputs: list[str], against: list[str], options: Mapping[str, str | bool]
) -> Recipe:
    """Add `--from` and `--against` to the recipe. The options serve each input that does not set its own."""
    specs = [
        *recipe.inputs,
        *(Input(path=path) for path in inputs),
        *(Input(path=path, split="test") for path in against),
    ]
    tables = [dict(options) | msgspec.to_builtins(spec) for spec in specs]
    return msgspec.structs.replace(recipe, inputs=tuple(validated(t, Input, "own data") for t in tables))


def _name_after(path: str) -> str:
    from stcurate.inputs.names import of_build

    return of_build(Path(path))


def _start_engine(kind: str, workers: int | None) -> AbstractContextManager[Engine]:
    engines = {"local": start_engine, "ray": start_ray_engine}
    if kind not in engines:
        raise unknown("engine", kind, engines)
    return engines[kind](workers)


def _as_stored(info: BuildInfo) -> BuildInfo:
    """Make paths the same text under any locale: an ASCII locale gives their other characters as bytes."""
    data = json.dumps(msgspec.to_builtins(info), ensure_ascii=False).encode(errors="surrogateescape")
    return msgspec.json.decode(data.decode(errors="replace"), type=BuildInfo)
