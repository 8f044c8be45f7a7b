"""Recall for near copies, and honest splits, on the real samples: python benchmarks/near_copies.py DATA"""

import io
import sys
import tempfile
from itertools import groupby
from pathlib import Path
from random import Random

import changes
import copies
import leaks
from PIL import Image

import stcurate
from stcurate.adapters.base import read_part
from stcurate.store.folder import Folder

DROPPED = ["leak", "near_copy", "shared_photo"]


def opened(data):
    return Image.open(io.BytesIO(data)).convert("RGB")


def build(training, benchmark=None, write=copies.write_list, val=0):
    """The manifest's rows for the training input, in order."""
    with tempfile.TemporaryDirectory() as name:
        rows = stcurate.build(
            inputs=write(Path(name, "ours"), training),
            against=write(Path(name, "theirs"), benchmark) if benchmark else (),
            out=Path(name, "out"),
            overrides={"split.val": val},
        ).manifest()
    return rows[rows["source"] == "ours"]


def found(training, benchmark, others=(), write=copies.write_list):
    """The share of the training samples that is dropped for the benchmark, when hidden among others."""
    rows = build([*training, *others], benchmark, write)
    return rows["reason"].iloc[: len(rows) - len(others)].isin(DROPPED).mean()


def related_share(families):
    """The share of a default validation set that has a relative in training, and its share of all."""
    rows = build([sample for family in families for sample in family], val=0.1)
    rows = rows.assign(true=[number for number, family in enumerate(families) for _ in family])
    rows = rows[rows["reason"].isna()]
    val, train = (rows.loc[rows["split"] == split, "true"] for split in ("val", "train"))
    return val.isin(train).mean(), len(val) / len(rows)


def meters(data):
    """The Roboflow versions of each photo."""
    folder = data / "own/meters"
    lines = sorted(line.split("\t") for line in (folder / "labels.tsv").read_text().splitlines())
    return [
        [((folder / name).read_bytes(), label) for name, label in versions]
        for _, versions in groupby(lines, lambda line: line[0].split(".rf.")[0])
    ]


def scenes(data, folder="svt", source="svt", part="train"):
    """Each photo, with the boxes and labels of its words."""
    records = [r for r in read_part(Folder(data / folder), source, part).records if r.label.strip("#")]
    for name, members in groupby(records, lambda record: record.image):
        photo, words = Image.open(data / folder / name).convert("RGB"), list(members)
        sides = (
            [min(w.polygon[::2]), min(w.polygon[1::2]), max(w.polygon[::2]), max(w.polygon[1::2])]
            for w in words
        )
        boxes = [
            [min(max(round(n), 0), end) for n, end in zip(box, photo.size * 2, strict=True)] for box in sides
        ]
        yield photo, boxes, [word.label for word in words]


def video(scene, count, rng):
    photo, boxes, labels = scene
    return [scene, *((*changes.next_frame(photo, boxes, rng), labels) for _ in range(count - 1))]


def tracks(frames):
    """For each word of a video, its crops."""
    return [
        [(changes.jpeg(photo.crop(boxes[at]), 95), labels[at]) for photo, boxes, labels in frames]
        for at in range(len(frames[0][1]))
        if all(min(boxes[at][2] - boxes[at][0], boxes[at][3] - boxes[at][1]) > 3 for _, boxes, _ in frames)
    ]


def write_scenes(folder, photos):
    """Photos with ICDAR ground truth."""
    folder.mkdir(parents=True)
    for number, (photo, boxes, labels) in enumerate(photos):
        (folder / f"img_{number}.jpg").write_bytes(changes.jpeg(photo))
        corners = ([x0, y0, x1, y0, x1, y1, x0, y1] for x0, y0, x1, y1 in boxes)
        lines = (
            ",".join(map(str, [*quad, label])) + "\n" for quad, label in zip(corners, labels, strict=True)
        )
        (folder / f"gt_img_{number}.txt").write_text("".join(lines), encoding="utf-8")
    return folder


def report_families(title, families):
    recall = found(
        [sample for family in families for sample in family[1:]], [family[0] for family in families]
    )
    related, share = related_share(families)
    print(f"{title}: {recall:.1%} found; validation is {share:.1%}, and {related:.1%} of it has a relative")


def main(data):
    rng = Random(0)
    report_families("Roboflow's meters", meters(data))
    videos = [video(scene, 3, rng) for scene in scenes(data)]
    report_families("Crops of frames", [track for frames in videos for track in tracks(frames)])
    recall = found([frames[1] for frames in videos], [frames[0] for frames in videos], write=write_scenes)
    print(f"Whole frames: {recall:.1%} of their words found")

    benchmark = leaks.crops(data, "svtp", "test") + leaks.crops(data, "cute80", "test")
    chosen, others = rng.sample(benchmark, 300), leaks.crops(data, "iiit5k", "test")[:1500]
    for name, change in changes.CHANGES.items():
        changed = [(changes.jpeg(change(opened(image), rng)), label) for image, label in chosen]
        print(f"{name:<18} {found(changed, benchmark, others):.1%}", flush=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
