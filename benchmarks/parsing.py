"""Speed and memory of `build --dry-run` on generated label files as large as TextOCR's and OpenImages'.

    python benchmarks/parsing.py [--scale 0.1] [--keep DIR]

Each figure is for a whole process, start-up included. Beside it stands the first step of the usual
conversion scripts: `json.load` of the same files, and a loop that picks out each word.
The exit status is 1 if a dry run is under 100,000 words a second or over 3 GB. Needs Linux or macOS.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from random import Random

from stcurate.drawn.lettering import random_text

WORDS = {"textocr": 1_000_000, "openimages": 2_500_000}
PLAIN = """
import json, pathlib, sys
for file in pathlib.Path(sys.argv[1]).glob("*.json"):
    content = json.loads(file.read_bytes())
    if "anns" in content:
        words = [(a["image_id"], a["bbox"], a["utf8_string"]) for a in content["anns"].values()]
    else:
        words = [(a["image_id"], a["bbox"], a["attributes"]) for a in content["annotations"]]
    del content
"""


def outlines(rng):
    """Boxes with their polygons, a tenth of them curved, as JSON text."""
    for _ in range(5000):
        x, y, w, h = (round(rng.uniform(low, high), 2) for low, high in [(0, 600)] * 2 + [(10, 200), (8, 60)])
        top = [(x + w * step / 3, y) for step in range(4)] if rng.random() < 0.1 else [(x, y), (x + w, y)]
        points = [round(value, 2) for point in [*top, (x + w, y + h), (x, y + h)] for value in point]
        yield f'"bbox": {[x, y, w, h]}, "area": {w * h:.2f}', points


def generate(name, count, file):
    """One file with all the words, which takes more memory than the several files of the real download."""
    rng = Random(0)
    shapes, each = list(outlines(rng)), 40 if name == "textocr" else 12
    stems = [f"{rng.getrandbits(64):016x}" for _ in range(count // each + 1)]
    images = [{"id": s, "width": 1024, "height": 768, "file_name": f"train/{s}.jpg"} for s in stems]
    with file.open("w") as out:
        if name == "textocr":
            owned = {stem: [f"{stem}_{n}" for n in range(each)] for stem in stems}
            out.write(json.dumps({"imgs": {i["id"]: i for i in images}, "imgToAnns": owned})[:-1])
            out.write(', "anns": {')
        else:
            out.write(json.dumps({"images": [i | {"id": n} for n, i in enumerate(images)]})[:-1])
            out.write(', "annotations": [')
        for number in range(count):
            (box, points), legible = rng.choice(shapes), rng.random() < 0.75
            text = random_text(rng) + str(rng.randrange(2000)) * (rng.random() < 0.3)
            out.write(", " * bool(number))
            if name == "textocr":
                stem, key = stems[number // each], f"{stems[number // each]}_{number % each}"
                out.write(f'"{key}": {{"id": "{key}", "image_id": "{stem}", {box}, "points": {points}, ')
                out.write(f'"utf8_string": "{text if legible else "."}"}}')
            else:
                out.write(f'{{"id": {number}, "image_id": {number // each}, "category_id": 1, {box}, ')
                out.write(f'"iscrowd": 0, "segmentation": [{points}], "attributes": {{"language": "english",')
                out.write(f' "legible": {json.dumps(legible)}, "transcription": "{text}"}}}}')
        out.write("}}" if name == "textocr" else "]}")


def measure(*arguments):
    """Seconds and peak gigabytes."""
    start = time.perf_counter()
    process = subprocess.Popen([sys.executable, *map(str, arguments)], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{arguments} failed")
    return time.perf_counter() - start, usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e9


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--scale", type=float, default=1.0)
    parser.add_argument("--keep", type=Path, help="keep the generated files here, and reuse them")
    parser.add_argument("--no-peer", action="store_true", help="leave out json.load, which needs over 4 GB")
    options = parser.parse_args()
    missed = False
    with tempfile.TemporaryDirectory() as scratch:
        raw = (options.keep or Path(scratch)) / f"scale-{options.scale}"
        files = {
            "textocr": raw / "textocr/TextOCR_0.1_train.json",
            "openimages": raw / "openimages/text_spotting_openimages_v5_train_1.json",
        }
        for name, file in files.items():
            count = round(WORDS[name] * options.scale)
            if not file.exists():
                file.parent.mkdir(parents=True)
                generate(name, count, file)
            print(f"{name}: {count:,} words, {file.stat().st_size / 1e6:,.0f} MB")
            build = ["build", "--recipe", "real-xl", "--raw", raw, "--only", name, "--dry-run"]
            runs = {"stcurate build --dry-run": ["-m", "stcurate", *build]}
            if not options.no_peer:
                runs["json.load alone"] = ["-c", PLAIN, file.parent]
            for title, arguments in runs.items():
                seconds, peak = measure(*arguments)
                print(f"  {title:<26}{seconds:6.1f} s{count / seconds:>10,.0f} words/s{peak:6.2f} GB")
                missed |= "stcurate" in title and (count / seconds < 100_000 or peak > 3)
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
