"""The test sets of `check --against`, read and cropped just as `build --against` does."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import pandas as pd

from stcurate.engine import Engine
from stcurate.inputs.parts import read_inputs
from stcurate.pipeline.cache.crops import Cache
from stcurate.pipeline.cut import cut
from stcurate.pipeline.parse import parse
from stcurate.pipeline.rows import kept
from stcurate.pipeline.screen import screen
from stcurate.recipe import Input, load_recipe
from stcurate.store import lmdbs, publish
from stcurate.store.sets import StoredSet


def write_guarded_sets(
    paths: Sequence[Path | str], scratch: Path, engine: Engine
) -> Iterator[tuple[StoredSet, pd.DataFrame]]:
    """Write each test set as an LMDB in `scratch`, and yield it with its `id`, `label` and `digest` columns.

    Unlike a build, this also writes the sets that have no labels.
    """
    recipe = load_recipe("custom")
    parts, _ = read_inputs([Input(path=str(path), split="test") for path in paths])
    (scratch / publish.WORK).mkdir()
    rows, _ = parse(parts)
    screen(rows, parts, recipe)
    crops = cut(rows, parts, recipe, engine, Cache(scratch, []))
    for name, members in rows[kept(rows)].groupby("set", observed=True, sort=False):
        stored = StoredSet("test", str(name), scratch / "lmdb" / str(name))
        slots = members["slot"].to_numpy()
        labels = members["label"].fillna("").tolist() if members["label"].notna().any() else None
        lmdbs.write(stored.path, crops.places(slots).read(), labels)
        yield stored, members[["id", "label"]].assign(digest=crops.entries["digest"][slots])
