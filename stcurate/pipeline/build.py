"""A build, from top to bottom."""

import json
import time
from collections.abc import Mapping, Sequence
from pathlib import Path

import msgspec
import pandas as pd
import pyarrow as pa

from stcurate import __version__, hashing, progress
from stcurate.engine import Engine, start_engine
from stcurate.errors import StcurateError
from stcurate.formats.records import Part
from stcurate.pipeline import destination, notes
from stcurate.pipeline.cache.crops import Cache, Crops
from stcurate.pipeline.cache.packs import DamagedPackError
from stcurate.pipeline.cache.unchanged import folders_read, seal, sealed_build
from stcurate.pipeline.cut import cut
from stcurate.pipeline.detect import cap_repeats, detect, photo_notes
from stcurate.pipeline.match import match
from stcurate.pipeline.parse import parse
from stcurate.pipeline.plan import Plan, make_plan
from stcurate.pipeline.relate import unite_crops, unite_photos
from stcurate.pipeline.screen import screen, screen_sizes
from stcurate.pipeline.split import select, split
from stcurate.pipeline.write import Members, number_samples, write
from stcurate.recipe import Crop, Input, Recipe, load_recipe
from stcurate.settings import Overrides, validated
from stcurate.store import saved_work
from stcurate.store.builds import BUILDS, Build, BuildInfo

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
    read_as: Mapping[str, str] | None = None,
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
    own = [Input(path=str(path)) for path in _listed(inputs)]
    if recipe is None and not own:
        raise StcurateError("Say what to build: --recipe NAME (see `stcurate recipes`), or --from PATH.")
    if out is None and recipe is None:
        from stcurate.inputs.names import of_build

        out = BUILDS / of_build(Path(own[0].path))
    own += [Input(path=str(path), split="test") for path in _listed(against)]
    resolved = load_recipe(recipe or "custom", overrides)
    resolved = msgspec.structs.replace(resolved, inputs=_read_as([*resolved.inputs, *own], read_as or {}))
    out = Path(out or BUILDS / resolved.name)
    raw, only, started = Path(raw), _listed(only), time.time_ns()
    request = hashing.digest(
        saved_work.package_digest(), ascii((resolved, Path.cwd(), raw.resolve(), only, available))
    )

    with start_engine(workers, engine) as running:
        if not dry_run and (last := sealed_build(out, request, running)):
            progress.say("Nothing has changed since the last build.")
            return Build(out, last)
        plan = make_plan(resolved, raw, only=only, available=available, dry_run=dry_run)
        if dry_run:
            plan.parts = detect(plan.parts, resolved.detect, running, None)
            rows, info, _ = _screen_and_split(resolved, plan, running, None)
            select(rows, plan.parts, resolved)
            _count(rows, info, None)
            return Build(None, info, rows)
        destination.refuse_inside_inputs(out, plan.parts)
        with destination.claimed(out):
            rows, info = _build_into(out, resolved, plan, running, replace)
            seal(Build(out, info), request, folders_read(resolved, raw, plan, rows), started, running)
        return Build(out, info)


def _listed(paths: Paths) -> list[str]:
    return [str(paths)] if isinstance(paths, Path | str) else [str(path) for path in paths]


def _read_as(inputs: Sequence[Input], options: Mapping[str, str]) -> tuple[Input, ...]:
    """The options serve each input that does not set them itself."""
    tables = (dict(options) | msgspec.to_builtins(spec) for spec in inputs)
    return tuple(validated(table, Input, "own data") for table in tables)


def _build_into(
    out: Path, recipe: Recipe, plan: Plan, engine: Engine, replace: bool
) -> tuple[pd.DataFrame, BuildInfo]:
    last = destination.last_build(out)
    if last and not replace:
        destination.refuse_other_build(out, last, recipe.name, {p.source for p in plan.parts if p.written})
    last_sets = last.sets if last else []
    cache = Cache(out, last_sets)
    plan.parts = detect(plan.parts, recipe.detect, engine, out)
    try:
        rows, info, crops = _screen_and_split(recipe, plan, engine, cache)
        _match_as_published(rows, plan.parts, recipe, crops, engine, cache)
        info.notes += cap_repeats(rows, recipe.detect)
        select(rows, plan.parts, recipe)
        members = _count(rows, info, crops)
        if not members:
            raise StcurateError(
                f"No sample is left to write: {_drops(info)}. Check the labels and the rules."
            )
        destination.refuse_losses(out, last_sets, info.sets, replace=replace)
        write(out, rows, members, info, last_sets, crops, cache)
    except DamagedPackError:
        cache.live.clear()
        cache.sweep()
        raise
    return rows, info


def _match_as_published(
    rows: pd.DataFrame, parts: Sequence[Part], recipe: Recipe, crops: Crops, engine: Engine, cache: Cache
) -> None:
    """Benchmarks are plain boxes, so a recipe that warps or widens its crops is matched on plain ones."""
    plain = rows.copy(deep=False)
    if recipe.match.leaks and (recipe.crop.rectify or recipe.crop.margin):
        crops = cut(plain, parts, msgspec.structs.replace(recipe, crop=Crop()), engine, cache)
    match(plain, parts, recipe.match, crops, engine)
    rows[["reason", "match"]] = plain[["reason", "match"]]


def _screen_and_split(
    recipe: Recipe, plan: Plan, engine: Engine, cache: Cache | None
) -> tuple[pd.DataFrame, BuildInfo, Crops]:
    parts = plan.parts
    rows, part_infos = parse(parts)
    screen(rows, parts, recipe)
    remarks = [*plan.notes, *notes.benchmark_notes(rows, parts)]
    crops = cut(rows, parts, recipe, engine, cache)
    pa.default_memory_pool().release_unused()  # it would hold on to the peak of parsing
    screen_sizes(rows, parts, recipe)
    if cache and recipe.match.finds_all_leaks:
        unite_photos(rows, parts, crops, engine)
    if cache and recipe.match.duplicates:
        unite_crops(rows, parts, crops)
    split(rows, parts, recipe)
    info = BuildInfo(
        stcurate=__version__,
        name=recipe.name,
        recipe=msgspec.to_builtins(recipe),
        parts=part_infos,
        left_out=plan.left_out,
        unguarded=plan.unguarded,
        notes=[*remarks, *notes.photo_size_notes(rows), *notes.match_notes(recipe.match), *photo_notes(rows)],
        credits=notes.credits(parts),
        search_digest=saved_work.search_digest(),
    )
    return rows, _as_stored(info), crops


def _as_stored(info: BuildInfo) -> BuildInfo:
    """Paths become the same text under any locale: an ASCII one gives their other characters as bytes."""
    data = json.dumps(msgspec.to_builtins(info), ensure_ascii=False).encode(errors="surrogateescape")
    return msgspec.json.decode(data.decode(errors="replace"), type=BuildInfo)


def _count(rows: pd.DataFrame, info: BuildInfo, crops: Crops | None) -> Members:
    members = number_samples(rows, crops)
    info.sets = [stored for stored, _ in members]
    dropped = {str(reason): n for reason, n in rows["reason"].value_counts(sort=False).items() if n}
    info.counts = {"raw": len(rows), "kept": sum(stored.samples for stored in info.sets)} | dropped
    return members


def _drops(info: BuildInfo) -> str:
    return ", ".join(f"{n:,} {reason}" for reason, n in info.counts.items() if reason not in ("raw", "kept"))
