"""How detection is scored, in tests and benchmarks alike."""

import numpy as np

from stcurate.store.folder import natural


def halves(scenes):
    """The photos that thresholds were chosen on, and the others."""
    names = sorted((photo.name for photo in (scenes / "ch4_test_images").glob("*.jpg")), key=natural)
    return names[::2], names[1::2]


def kept_boxes(manifest):
    kept = manifest[manifest["reason"].isna()]
    return {image: list(words["polygon"]) for image, words in kept.groupby("image")}


def bounds(quads):
    corners = np.array(quads, float).reshape(-1, 4, 2)
    return np.hstack([corners.min(axis=1), corners.max(axis=1)])


def overlaps(first, second):
    """For each pair of boxes, their IoU, and the share of the first that the second covers."""
    sides = np.minimum(first[:, None, 2:], second[:, 2:]) - np.maximum(first[:, None, :2], second[:, :2])
    shared = sides.clip(0).prod(axis=2)
    own, other = ((boxes[:, 2:] - boxes[:, :2]).prod(axis=1).clip(1e-9) for boxes in (first, second))
    return shared / (own[:, None] + other - shared), shared / own[:, None]


def h_mean(boxes, scenes, names):
    """ICDAR 2015's protocol on bounding boxes: H-mean, precision and recall at an IoU of 0.5.

    Matches are one to one, and a box that lies mostly within a `###` is ignored.
    """
    matched = found = wanted = 0
    for name in names:
        file = scenes / "Challenge4_Test_Task4_GT" / f"gt_{name.removesuffix('.jpg')}.txt"
        lines = [line.split(",", 8) for line in file.read_text("utf-8-sig").splitlines()]
        care = np.array([line[8] != "###" for line in lines], bool)
        iou, covered = overlaps(bounds(boxes.get(name, [])), bounds([line[:8] for line in lines]))
        free = care.copy()
        for row in iou[~(covered[:, ~care] > 0.5).any(axis=1)]:
            found += 1
            free[np.flatnonzero(free & (row > 0.5))[:1]] = False
        wanted += care.sum()
        matched += care.sum() - free.sum()
    return 2 * matched / (found + wanted), matched / max(found, 1), matched / wanted
