"""`stcurate demo`: the main job, on drawn data."""

from pathlib import Path

import stcurate
from stcurate.drawn.corpus import draw_corpus
from stcurate.errors import StcurateError
from stcurate.store import files
from stcurate.store.builds import Build

_MARK = "DRAWN.txt"


def demo(out: Path | str = "data/demo") -> Build:
    """Draw a miniature corpus in `out/raw`, and build `real-l` from it in `out/build`."""
    files.refuse_url(out)
    raw = Path(out) / "raw"
    again = (raw / _MARK).exists()
    if not again and any(raw.glob("*")):
        raise StcurateError(f"{raw} holds files that the demo did not draw. Choose another --out.")
    raw.mkdir(parents=True, exist_ok=True)
    (raw / _MARK).write_text("`stcurate demo` drew these files. None of them is from a real dataset.\n")
    draw_corpus(raw)
    return stcurate.build("real-l", raw=raw, out=Path(out) / "build", available=True)
