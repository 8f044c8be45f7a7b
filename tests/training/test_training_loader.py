"""Batches: which crops they hold, that nothing else changes them, and what each augmentation does."""

import colorsys
import subprocess
import sys
from collections import Counter
from dataclasses import replace

import lmdb
import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image, ImageFilter
from training.lmdbs import drawn, read, texts, write

import stcurate
from stcurate import images, progress
from stcurate.networks import hardware
from stcurate.networks.input_shape import Shape
from stcurate.store.sets import StoredSet
from stcurate.training import augment, corruptions, crop_cache, distributed, selection
from stcurate.training.batches import BatchSource, OrderedBatches, shares
from stcurate.training.draws import Draws
from stcurate.training.selection import Subset

SHAPE = Shape(32, 100, grey=False, bicubic=True)
CPU = hardware.choose("cpu", "float32", workers=0)
EVERYTHING = "Blur5-Crop50-Rot45-Rand8"


def draws(count, step=0):
    return Draws.of_step((0,), step, count, np.arange(count), CPU.device)


def views_of(views, crop, count=1):
    """Return the views of `count` copies of a crop: views × copies × rows × columns × channels."""
    pixels = torch.tensor(np.atleast_3d(views.source_shape.resized(crop))).repeat(count, 1, 1, 1)
    return views(pixels, np.tile([float(crop.shape[1]), crop.shape[0]], (count, 1)), draws(count)).numpy()


def subsets(folder, **sets):
    return [Subset.all_of(StoredSet("train", name, write(folder / name, *s))) for name, s in sets.items()]


@pytest.fixture(scope="module")
def sets(tmp_path_factory):
    """Two sets, with one image that cannot be decoded."""
    crops = drawn(texts(9))
    crops[4] = b"broken"
    return subsets(tmp_path_factory.mktemp("sets"), a=(texts(9), crops), b=(texts(5, 1),))


def test_shares_are_rounded_as_in_baeks_code():
    def named(count):
        return [Subset(StoredSet("train", f"s{n}", None), np.arange(1)) for n in range(count)]

    assert [sum(shares(named(n), 128, {})) for n in (1, 3, 7, 11, 13)] == [128, 129, 126, 132, 130]
    assert shares(named(3), 192, {"s0": 2, "S1": 1, "s2": 2}) == [77, 38, 77]


def test_balanced_batches_draw_equally_and_a_union_sees_each_sample_once_an_epoch(tmp_path):
    big, small = [f"b{n}" for n in range(20)], [f"s{n}" for n in range(4)]
    sets, views = subsets(tmp_path, big=(big,), small=(small,)), augment.Augmented(SHAPE)
    for batch in BatchSource(sets, views, CPU, (0,), 6, shares(sets, 6, {})).batches(range(5)):
        assert Counter(label[0] for label in batch.labels) == {"b": 3, "s": 3}
    labels = [
        text for batch in BatchSource(sets, views, CPU, (0,), 6).batches(range(8)) for text in batch.labels
    ]
    assert sorted(labels[:24]) == sorted(labels[24:]) == sorted(big + small)
    assert labels[:24] != labels[24:]


def test_a_crop_is_decoded_once_and_stays_with_its_label(sets, monkeypatch):
    stored = [pair for subset in sets for pair in zip(*read(subset.stored.path), strict=True)]
    resized = [
        (label, SHAPE.resized(images.decode(data).pixels)) for label, data in stored if data != b"broken"
    ]
    decode, calls = images.decode, []
    monkeypatch.setattr(images, "decode", lambda data, **options: calls.append(1) or decode(data, **options))
    batches = list(BatchSource(sets, augment.Augmented(SHAPE), CPU, (0,), 7).batches(range(6)))
    assert len(calls) == 14
    assert sum(len(batch.unreadable) for batch in batches) == 3
    for batch in batches:
        for image, label in zip(batch.images[0], batch.labels, strict=True):
            assert any(label == text and np.array_equal(image, pixels) for text, pixels in resized)

    ordered = list(OrderedBatches(sets, augment.Augmented(SHAPE), CPU, 4))
    assert [label for batch in ordered for label in batch.labels] == [label for label, _ in stored]
    assert [batch.unreadable for batch in ordered] == [[], [0], [], []]


@pytest.mark.parametrize(
    ("cached", "workers", "first"), [(0, 0, 0), (5, 0, 0), (5, 2, 0), (99, 2, 0), (99, 0, 3)]
)
def test_batches_depend_on_neither_cache_nor_workers_nor_earlier_steps(
    sets, monkeypatch, cached, workers, first
):
    views = augment.Augmented(SHAPE, EVERYTHING, copies=2)
    expected = list(BatchSource(sets, views, CPU, (7,), 9).batches(range(5)))[first:]
    monkeypatch.setattr(crop_cache, "cache_bytes", lambda: cached * 32 * 100 * 3)
    source = BatchSource(sets, views, replace(CPU, workers=workers), (7,), 9)
    for batch, twin in zip(source.batches(range(first, 5)), expected, strict=True):
        assert torch.equal(batch.images, twin.images)
        assert batch[1:] == twin[1:]
    assert source.cache.filled == min(cached, 14)


@pytest.mark.parametrize("views", [augment.Augmented(SHAPE, EVERYTHING), augment.Contrasting(SHAPE)])
def test_processes_together_see_the_batch_of_one(sets, monkeypatch, views):
    whole = next(BatchSource(sets, views, CPU, (0,), 13).batches(range(4, 5)))
    monkeypatch.setattr(distributed, "world_size", lambda: 3)
    for rank in range(3):
        monkeypatch.setattr(distributed, "rank", lambda rank=rank: rank)
        share = next(BatchSource(sets, views, CPU, (0,), 13).batches(range(4, 5)))
        assert share.labels == whole.labels[rank::3]
        assert (share.images.float() - whole.images[:, rank::3]).abs().mean() < 0.01


def test_reading_the_labels_of_a_large_set_shows_progress(sets, monkeypatch, capsys):
    monkeypatch.setattr(selection, "LABELS_AT_A_TIME", 4)
    monkeypatch.setattr(progress, "PROMPT_SECONDS", -1)
    with progress.shown():
        assert list(sets[0].labels()) == texts(9)
    assert "Reading a: 4/9 labels" in capsys.readouterr().err


def test_a_script_with_workers_needs_no_main_guard_and_keeps_them(tree, tmp_path):
    (tmp_path / "script.py").write_text(
        "import multiprocessing, psutil, stcurate\n"
        "from stcurate.training.learner import Learner\n"
        "multiprocessing.set_start_method('spawn')\n"
        "validate, children = Learner.validate, set()\n"
        "def watched(*arguments):\n"
        "    scores = validate(*arguments)\n"
        "    children.add(frozenset(child.pid for child in psutil.Process().children()))\n"
        "    return scores\n"
        "Learner.validate = watched\n"
        "tiny = ['scale=0.04', 'batch=4', 'steps=3']\n"
        f"stcurate.train({str(tree)!r}, overrides=tiny, out='run', workers=2)\n"
        "print(len(children), len(children.pop()) >= 2)\n"
    )
    done = subprocess.run([sys.executable, "script.py"], cwd=tmp_path, capture_output=True, text=True)
    assert done.stdout == "1 True\n", done.stderr


def test_random_reads_turn_readahead_off(tmp_path, monkeypatch):
    (subset,) = subsets(tmp_path, a=(texts(3),))
    opened, open_lmdb = [], lmdb.open
    dataset = stcurate.CropDataset(tmp_path)
    assert not dataset._readers[0]._handle.env.flags()["readahead"]
    del dataset
    monkeypatch.setattr(
        lmdb, "open", lambda *a, **options: opened.append(options) or open_lmdb(*a, **options)
    )
    next(BatchSource([subset], augment.Augmented(SHAPE), CPU, (0,), 2).batches(range(1)))
    list(subset.labels())
    assert [options["readahead"] for options in opened] == [False, False]


@pytest.fixture(scope="module")
def word():
    return np.asarray(Image.fromarray(images.decode(drawn(["Harbour"])[0]).pixels).resize((240, 56)))


def distance(view, image):
    return abs(view.astype(float) - SHAPE.resized(np.asarray(image))).mean()


@pytest.mark.parametrize("size", [(1, 1), (30, 12), (199, 63), (240, 56), (1500, 40), (901, 333)])
def test_the_quick_resize_is_close_to_the_exact_one(word, size):
    crop = np.asarray(Image.fromarray(word).resize(size))
    assert distance(SHAPE.resized_quickly(crop), crop) < 2.5


def test_rot_and_blur_agree_with_pillow_at_the_stored_size(word):
    image = Image.fromarray(word)
    for view, angle in zip(
        views_of(augment.Augmented(SHAPE, "Rot15"), word, 8)[0], draws(8).uniform(-15, 15), strict=True
    ):
        # Pillow's canvas is up to two pixels larger.
        assert distance(view, image.rotate(angle, Image.Resampling.BICUBIC, expand=True)) < 8
    random = draws(8)
    radii = (random.uniform() < 0.5) * random.uniform(0.1, 5)
    assert 0 < np.count_nonzero(radii) < 8
    for view, radius in zip(views_of(augment.Augmented(SHAPE, "Blur5"), word, 8)[0], radii, strict=True):
        assert distance(view, image.filter(ImageFilter.GaussianBlur(float(radius)))) < 1.5


def test_crop_keeps_the_same_share_of_each_side_and_rot_blackens_beyond_that_window():
    down, across = np.mgrid[0:255:64j, 0:255:200j]
    ramps = np.dstack([across, down, np.full_like(down, 255)]).astype(np.uint8)
    views = views_of(augment.Augmented(SHAPE, "Crop50"), ramps, 200)[0]
    widths, heights = (np.ptp(views[..., channel], (1, 2)) / 255 for channel in (0, 1))
    assert 0.47 < widths.min() < 0.52
    assert widths.max() > 0.96
    assert np.allclose(widths, heights, atol=0.04)
    assert views[..., 2].min() == 255
    lit = [
        (views_of(augment.Augmented(SHAPE, steps), ramps, 200)[..., 2] / 255).mean()
        for steps in ("Rot45", "Crop50-Rot45")
    ]
    assert lit[0] == pytest.approx(lit[1], abs=0.03)
    assert lit[0] < 0.6


def test_turns_agree_with_turning_before_the_resize(word):
    for turns, view in enumerate(views_of(augment.Turns(SHAPE), word)[:, 0]):
        assert distance(view, np.rot90(word, turns).copy()) < 3


def test_mocos_hue_shift_is_that_of_hsv():
    colours = torch.rand(20, 3, 1, 1, generator=torch.Generator().manual_seed(0))
    shifted = augment._shift_hue(colours, torch.tensor(-0.3))
    for before, after in zip(colours.flatten(1).tolist(), shifted.flatten(1).tolist(), strict=True):
        hue, *rest = colorsys.rgb_to_hsv(*before)
        assert after == pytest.approx(colorsys.hsv_to_rgb((hue - 0.3) % 1, *rest), abs=1e-5)


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.integers(1, 70), st.integers(1, 3000), st.booleans())
def test_every_view_has_the_models_shape_whatever_the_crop(height, width, grey):
    shape = SHAPE._replace(grey=grey)
    white = np.full((height, width) if grey else (height, width, 3), 255, np.uint8)
    for views in (augment.Augmented(shape, EVERYTHING), augment.Turns(shape), augment.Contrasting(shape)):
        made = views_of(views, white, 3)
        assert (made.shape[1:], made.dtype) == ((3, 32, 100, shape.channels), np.uint8)
    assert views_of(augment.Augmented(shape, "Blur50-Crop1-Rot0"), white, 3).min() == 255


@pytest.mark.parametrize("group", corruptions.GROUPS)
def test_each_corruption_changes_each_image_on_its_own(group):
    batch = 0.2 + 0.7 * torch.rand(3, 3, 60, 64, generator=torch.Generator().manual_seed(0))
    levels = torch.tensor([1.0, 2, 3]).view(3, 1, 1, 1)
    for name, operation in corruptions.GROUPS[group].items():
        changed = operation(batch, levels, draws(3))
        assert changed.shape == batch.shape, name
        assert (changed - batch)[2].abs().mean() > 0.003, name
        alone = operation(batch[2:], levels[2:], replace(draws(3), slots=np.array([2])))
        assert (alone - changed[2:]).abs().mean() < 1e-4, name
