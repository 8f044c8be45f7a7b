"""Time `stats`, `diff`, `lock`, `check`, the viewer and the report on drawn samples.

python benchmarks/review.py FOLDER [--samples N] [--only stats,diff,...]

The first run draws the samples into FOLDER and builds them. Commands are timed whole, start-up included.
"""

import argparse
import io
import re
import shutil
import subprocess
import sys
import time
from http.client import HTTPConnection
from pathlib import Path
from random import Random
from urllib.parse import quote, urlsplit

import numpy as np

from stcurate import images
from stcurate.store import lmdbs

DECODERS = ("pillow", "opencv", "stcurate")


def draw(folder, count):
    """100×32 JPEGs of 3 to 9 random letters, each letter one of 20 drawings."""
    import cv2

    from stcurate.drawn.lettering import draw_word

    rng, letters = Random(0), "ABCDEFGHJKLMNOPRSTUVWXYZabcdefghkmnoprstuvwxyz0123456789"
    glyphs = {c: [np.asarray(draw_word(c, rng).resize((20, 32))) for _ in range(20)] for c in letters}
    for name, size in (("train/words", count - count // 100), ("test/held", count // 100)):
        labels = ["".join(rng.choices(letters, k=rng.randint(3, 9))) for _ in range(size)]
        words = (cv2.hconcat([rng.choice(glyphs[c]) for c in label]) for label in labels)
        lmdbs.write(folder / name, (images.encode_jpeg(cv2.resize(w, (100, 32)), 60) for w in words), labels)


def prepare(folder, count):
    import pandas as pd
    import pyarrow as pa

    import stcurate
    from stcurate.store import manifest

    if not (folder / "tree/test/held").exists():
        draw(folder / "tree", count)
    build = stcurate.build(inputs=folder / "tree", out=folder / "build")
    # `diff` reads manifests alone. These two have outlines, and differ in 2% of their rows.
    rows = build.manifest()
    corners = np.random.default_rng(0).integers(0, 999, 8 * len(rows)).astype(float)
    outlines = pa.ListArray.from_arrays(np.arange(0, len(corners) + 1, 8, dtype=np.int32), corners)
    rows["polygon"] = pd.arrays.ArrowExtensionArray(outlines)
    later = rows[rows.index % 100 != 0].copy()
    later.loc[later.index % 100 == 1, "label"] = "changed"
    for name, table in (("before", rows), ("after", later)):
        (folder / name).mkdir(exist_ok=True)
        shutil.copy(folder / "build/build.json", folder / name)
        manifest.write(table, folder / name / manifest.FILE)


def timed(title, *args):
    start = time.perf_counter()
    if subprocess.run([sys.executable, *map(str, args)], stdout=subprocess.PIPE).returncode > 1:
        sys.exit(f"{title} failed")
    print(f"{title:<44}{time.perf_counter() - start:7.2f} s", flush=True)


def decode_span(task):
    import cv2
    from PIL import Image

    decoder, path, indices = task
    decode = {
        "pillow": lambda data: Image.open(io.BytesIO(data)).convert("RGB"),
        "opencv": lambda data: cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_COLOR),
        "stcurate": images.decode,
    }[decoder]
    with lmdbs.Reader(path) as reader:
        get = reader.txn.get
        for index in indices:
            decode(get(lmdbs.image_key(index)))


def decode_all(root, decoder):
    """The bare cost: read and decode every image on all cores, and do nothing with it."""
    from stcurate.engine import start_engine

    counts = {file.parent: len(lmdbs.Reader(file.parent)) for file in root.rglob(lmdbs.DATA_FILE)}
    tasks = [
        (decoder, p, range(1, n + 1)[at : at + 4096]) for p, n in counts.items() for at in range(0, n, 4096)
    ]
    with start_engine() as engine:
        list(engine.map(decode_span, tasks))


def time_viewer(path):
    import stcurate

    start = time.perf_counter()
    with stcurate.view(path) as seen:
        print(f"{f'view {path.name}: start':<44}{time.perf_counter() - start:7.2f} s")
        connection = HTTPConnection(urlsplit(seen.url).netloc)

        def get(target):
            connection.request("GET", target)
            return connection.getresponse().read()

        first = f"/?{urlsplit(seen.url).query}"
        for query in (
            "",
            f"&page={seen.pages - 1}",
            "&search=abc",
            "&where=len(label)>8",
            f"&id={quote(seen.samples[9].id)}",
        ):
            start = time.perf_counter()
            for picture in re.findall('src="(/[^"]+)"', get(first + query).decode()):
                get(picture)
            print(f"{f'  /?{query[1:25]}, with its crops':<44}{time.perf_counter() - start:7.2f} s")


def time_report(folder):
    import stcurate
    from stcurate.report.build_report import FILE, write_report

    build = stcurate.open_build(folder / "build")
    rows = build.manifest().astype(dict.fromkeys(("source", "set", "split", "reason"), "category"))

    def crop(row):
        split, name, index = (rows[column].iat[row] for column in ("split", "set", "index"))
        return lmdbs.Reader(build.lmdbs(split)[name]).image(index)

    start = time.perf_counter()
    write_report(folder, rows, build.info, rows["index"].notna().to_numpy(), crop)
    print(f"{'report':<44}{time.perf_counter() - start:7.2f} s, {(folder / FILE).stat().st_size:,} bytes")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--samples", type=int, default=1_000_000)
    parser.add_argument("--only", default="stats,diff,lock,view,report,decode,check,duplicates,leaks")
    parser.add_argument("--decode", choices=DECODERS, help=argparse.SUPPRESS)
    args = parser.parse_args()
    folder, only = args.folder.resolve(), args.only.split(",")
    build, tree, command = folder / "build", folder / "tree", ("-m", "stcurate")
    if args.decode:
        return decode_all(build / "lmdb", args.decode)
    if not (folder / "after/manifest.parquet").exists():
        prepare(folder, args.samples)
    for path in (build, tree):
        if "stats" in only:
            timed(f"stats {path.name}", *command, "stats", path)
        if "view" in only:
            time_viewer(path)
    for form in ("--markdown", "--json") if "diff" in only else ():
        timed(f"diff {form}", *command, "diff", folder / "before", folder / "after", form)
    if "lock" in only:
        timed("lock", *command, "lock", build)
    if "report" in only:
        time_report(folder)
    for decoder in DECODERS if "decode" in only else ():
        timed(f"bare decoding, {decoder}", __file__, folder, "--decode", decoder)
    if "check" in only:
        timed("check build", *command, "check", build)
    if "duplicates" in only:
        timed("check one LMDB, for duplicates too", *command, "check", tree / "train/words")
    if "leaks" in only:
        timed("check tree, for duplicates and leaks too", *command, "check", tree)
    return None


if __name__ == "__main__":
    main()
