"""Time the viewer in Chromium: from a key press until the next suspect's crop is drawn.

python benchmarks/deciding.py BUILD [--earlier N]

Any build will do, such as the one that benchmarks/review.py makes. Every tenth sample is made a suspect, and
the edits file starts with N earlier decisions. It needs chromium and chromedriver on PATH.
"""

import argparse
import os
import shutil
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

import stcurate
from stcurate.formats.predictions import Prediction, write_predictions
from stcurate.store.edits import Edit, editing, read_edits

DECISIONS = 100
# Each key press gets a promise of the milliseconds until the frame that shows the next crop.
STOPWATCH = """
addEventListener("keydown", (event) => {
  window.elapsed = new Promise((resolve) => {
    const observer = new MutationObserver(async () => {
      observer.disconnect();
      await document.querySelector(".crop").decode();
      requestAnimationFrame(() => setTimeout(() => resolve(performance.now() - event.timeStamp)));
    });
    observer.observe(document.body, { childList: true });
  });
}, true);
"""


def chromium():
    os.environ.update(SE_AVOID_STATS="true", SE_OFFLINE="true")
    from selenium import webdriver

    options = webdriver.ChromeOptions()
    options.binary_location = shutil.which("chromium")
    flags = "headless no-sandbox disable-gpu disable-background-networking disable-component-update"
    for flag in [*flags.split(), "window-size=1280,900"]:
        options.add_argument(f"--{flag}")
    return webdriver.Chrome(options, webdriver.ChromeService(shutil.which("chromedriver")))


def main():
    from selenium.webdriver import ActionChains

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path)
    parser.add_argument("--earlier", type=int, default=0)
    args = parser.parse_args()
    rows = stcurate.open_build(args.build).manifest(["id", "reason"])
    ids = rows.loc[rows["reason"].isna(), "id"].tolist()
    confidences = np.random.default_rng(0).random(len(ids)).tolist()
    with TemporaryDirectory(dir=args.build.parent) as scratch:  # on the same disk, where syncing has its cost
        predictions, edits = Path(scratch, "read.jsonl"), Path(scratch, "edits.tsv")
        suspects = zip(ids[::10], confidences, strict=False)
        write_predictions(
            predictions, (Prediction(id=i, prediction="Other", confidence=c) for i, c in suspects)
        )
        with editing(edits) as earlier:
            earlier.update((name, Edit(name, "drop")) for name in ids[1::10][: args.earlier])
        del ids, confidences, suspects  # or the garbage collector would walk them while the viewer works
        with stcurate.view(args.build, predictions=predictions, edits=edits) as seen, chromium() as page:
            page.get(seen.url)
            page.execute_script(STOPWATCH)
            times = []
            for key in "r" + ("adk" * DECISIONS)[:DECISIONS]:
                ActionChains(page, duration=0).send_keys(key).perform()
                times.append(page.execute_script("return window.elapsed"))
        saved = len(read_edits(edits)) - len(earlier)
    median, p95, slowest = np.percentile(times[1:], [50, 95, 100])
    print(
        f"{len(rows):,} samples, {len(earlier):,} earlier edits, {saved} saved: "
        f"median {median:.0f} ms, 95% {p95:.0f} ms, slowest {slowest:.0f} ms"
    )


if __name__ == "__main__":
    main()
