"""A miniature raw folder: each source in the layout of its official download."""

from collections.abc import Iterable
from pathlib import Path
from random import Random

from stcurate import progress
from stcurate.drawn import classic, large, recent, scenes, unlabeled
from stcurate.drawn.source_writer import SourceWriter

LAYOUTS = classic.LAYOUTS | scenes.LAYOUTS | large.LAYOUTS | recent.LAYOUTS | unlabeled.LAYOUTS


def draw_corpus(
    raw: Path, sources: Iterable[str] = LAYOUTS, *, words: int = 120, seed: int = 0
) -> dict[str, SourceWriter]:
    """Draw the sources below `raw`. The writers that are returned know what each word looks like."""
    writers = {name: SourceWriter(raw / name, Random(f"{seed} {name}"), words) for name in sources}
    with progress.bar("Drawing", len(writers), "sources") as advance:
        for name, writer in writers.items():
            LAYOUTS[name](writer)
            advance(1)
    return writers
