"""The defining property of each method, augmentation and schedule."""

import json
from collections import Counter
from random import Random

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from safetensors.torch import load_file
from training.lmdbs import texts, tiny, write

from stcurate.networks import hardware
from stcurate.store.sets import StoredSet
from stcurate.training import augment, checkpoints, config, corruptions, methods, models, optimisers
from stcurate.training.alphabet import Alphabet
from stcurate.training.batches import Batch, BatchSource, Views, shares
from stcurate.training.learner import Learner
from stcurate.training.selection import Subset

SHAPE = augment.Shape(32, 100, grey=False, bicubic=True)


def small(seed=0, **changes):
    chosen = config.TrainSettings(**{"scale": 1 / 16, "charset": "abc", "max_length": 4, **changes})
    torch.manual_seed(seed)
    return models.make(chosen, Alphabet(chosen)), chosen


def part(views=1, labels=("ab", "c", "ba")):
    images = torch.randint(256, (views, len(labels), 32, 100, 3), dtype=torch.uint8)
    return Batch(images, list(labels), len(labels), [])


def learner(method, chosen):
    return Learner(method, chosen, hardware.choose("cpu", "float32"))


def flat(module):
    return torch.cat([p.detach().flatten() for p in module.parameters()])


def test_pseudo_label_adds_the_loss_on_a_frozen_teachers_clean_readings():
    (student, chosen), (teacher, _) = small(model="trba"), small(1, model="trba")
    a, b, end, unknown = 4, 5, 3, 1
    outputs = torch.tensor([[a, b, end, end, end], [b, end, unknown, end, end], [end] * 5])
    teacher.decode = lambda *_: torch.nn.functional.one_hot(outputs).float()
    method, labelled, unlabeled = methods.PseudoLabel(student, chosen, teacher).train(), part(), part()
    kept = Batch(unlabeled.images[:, [0, 2]], ["ab", ""], 2, [])
    plain = methods.Supervised(student, chosen)
    assert torch.allclose(method([labelled, unlabeled], 0), plain([labelled], 0) + plain([kept], 0))

    before = {name: tensor.clone() for name, tensor in teacher.state_dict().items()}
    learner(method, chosen).step([labelled, unlabeled], 0, 0.1)
    assert all(torch.equal(tensor, before[name]) for name, tensor in teacher.state_dict().items())

    outputs[:, 0] = unknown
    assert torch.allclose(method([labelled, unlabeled], 0), plain([labelled], 0))


@pytest.mark.parametrize("model", ["crnn", "trba"])
def test_mean_teacher_is_a_running_mean_and_asks_for_agreement(model):
    student, chosen = small(model=model)
    method, parts = methods.MeanTeacher(student, chosen), [part(2), part(2)]
    training, history = learner(method, chosen), []
    for step in range(3):
        history.append(flat(student))
        training.step(parts, step, 0.01)
    assert torch.allclose(flat(method.teacher), torch.stack(history).mean(0), atol=1e-6)
    before, now = flat(method.teacher), flat(student)
    training.step(parts, 5000, 0.01)
    assert torch.allclose(flat(method.teacher), 0.999 * before + 0.001 * now, atol=1e-6)

    plain = methods.Supervised(student, chosen)([parts[0]], 0)
    assert method(parts, 0) > plain + 1e-5
    if model == "crnn":  # a copy of the student, on the same views, adds nothing
        same = [p._replace(images=p.images[[0, 0]]) for p in parts]
        assert torch.allclose(method(same, 0), plain)


def test_rotnet_learns_which_way_is_up(cli, tmp_path):
    write(tmp_path / "data/train/words", texts(40))
    write(tmp_path / "data/unlabeled/photos", texts(200, 1), labelled=False)
    write(tmp_path / "data/val/words", texts(40, 2))
    options = tiny("pretrain=rotnet", "pretrain_steps=80", "steps=1", "batch=8", "image_size=[32,48]")
    result = json.loads(cli("train", tmp_path / "data", "--out", tmp_path / "run", "--json", *options).out)
    assert result["stages"][0]["accuracy"] > 0.45  # chance is a quarter

    corner = np.zeros((20, 60, 3), np.uint8)
    corner[:10, 30:] = 255  # top right; anticlockwise it goes top left, bottom left, bottom right
    views = augment.Turns(SHAPE)(corner, Random(0))
    places = [(2, 97), (2, 2), (29, 2), (29, 97)]
    assert [[view[place][0] == 255 for place in places] for view in views] == np.eye(4).tolist()


def test_moco_queues_the_keys_of_a_slow_encoder_and_pulls_views_together():
    model, chosen = small(moco_queue=8)
    method, batch = methods.Moco(model, chosen), part(2)
    training, queue = learner(method, chosen), method.queue.clone()
    training.step([batch], 0, 0.01)
    keys = torch.nn.functional.normalize(method.keys(batch.images[1]))
    assert torch.allclose(method.queue, torch.cat([keys, queue[:5]]), atol=1e-5)
    slow, fast = flat(method.keys), flat(method.model)
    training.step([batch], 1, 0.01)
    assert torch.allclose(flat(method.keys), 0.999 * slow + 0.001 * fast, atol=1e-7)

    method.queue = queue
    queries = torch.nn.functional.normalize(method.model(batch.images[0]))
    keys = torch.nn.functional.normalize(method.keys(batch.images[1]))
    own, others = ((queries * keys).sum(1) / 0.07).exp(), (queries @ queue.T / 0.07).exp().sum(1)
    with torch.no_grad():
        loss = method.evaluate(batch).loss
    assert loss == pytest.approx(-(own / (own + others)).log().sum().item(), rel=1e-3)
    assert method.queue is queue


def test_pr_starts_teacher_and_student_from_rotnet(cli, tree, tmp_path):
    options = tiny("rate=1e-9", "steps=1", "pretrain_steps=3")
    result = json.loads(cli("train", tree, "--preset", "trba-pr", "--out", tmp_path, "--json", *options).out)
    assert [stage["name"] for stage in result["stages"]] == ["rotnet", "teacher", "final"]
    rotnet, teacher = (load_file(tmp_path / stage / "best.safetensors") for stage in ("rotnet", "teacher"))
    final, name = load_file(tmp_path / "last.safetensors"), "model.features.0.weight"
    fresh, _ = small(model="trba", charset="paper", max_length=25)
    assert not torch.allclose(rotnet[name], fresh.features[0].weight, atol=1e-4)
    assert torch.allclose(teacher[name], rotnet[name], atol=1e-6)
    assert torch.allclose(final[name], rotnet[name], atol=1e-6)
    assert all(torch.equal(final[key.replace("model.", "teacher.", 1)], teacher[key]) for key in teacher)


def test_fine_tuning_copies_parameters_but_not_statistics_or_another_charsets_head(cli, tree, tmp_path):
    cli("train", tree, "--out", tmp_path, *tiny("charset=abc", "unspellable=unknown"))
    source = checkpoints.load_model(tmp_path)[0]
    for charset, same_head in (("abc", True), ("xyz", False)):
        model, _ = small(7, charset=charset)
        checkpoints.start_from(model, tmp_path)
        assert torch.equal(flat(model.features), flat(source.features))
        assert torch.equal(model.classes.weight, source.classes.weight) == same_head
        assert source.features[12].running_mean.any()
        assert not model.features[12].running_mean.any()
    wrong = cli("train", tree, "--out", tmp_path / "b", *tiny("model=trba", f"init={tmp_path}"), code=2)
    assert "does not fit" in wrong.err


def named(*sizes):
    return [Subset(StoredSet("train", f"s{n}", None), np.arange(size)) for n, size in enumerate(sizes)]


def test_shares_are_rounded_as_in_baeks_code():
    assert [sum(shares(named(*[1] * n), 128, {})) for n in (1, 3, 7, 11, 13)] == [128, 129, 126, 132, 130]
    assert shares(named(1, 1, 1), 192, {"s0": 2, "S1": 1, "s2": 2}) == [77, 38, 77]


def test_balanced_batches_draw_equally_and_a_union_sees_each_sample_once_an_epoch(tmp_path):
    labels = {"big": [f"b{n}" for n in range(20)], "small": [f"s{n}" for n in range(4)]}
    sets = [Subset.all_of(StoredSet("train", n, write(tmp_path / n, each))) for n, each in labels.items()]
    views = Views(SHAPE, augment.Augmented(SHAPE))
    balanced = BatchSource(sets, views, hardware.choose("cpu"), (0,), 6, shares(sets, 6, {}))
    assert all(Counter(t[0] for t in balanced.part(step).labels) == {"b": 3, "s": 3} for step in range(5))
    union = BatchSource(sets, views, hardware.choose("cpu"), (0,), 6)
    first, second = ([t for step in range(at, at + 4) for t in union.part(step).labels] for at in (0, 4))
    assert sorted(first) == sorted(second) == sorted(labels["big"] + labels["small"])
    assert first != second


def test_blur_crop_and_rot_mean_what_the_paper_says():
    rng, white = Random(0), np.full((40, 200, 3), 255, np.uint8)
    sizes = np.array([augment.crop(white, 90, rng).shape[:2] for _ in range(200)]) / (40, 200)
    assert 0.9 <= sizes.min() < 0.91
    assert np.allclose(sizes[:, 0], sizes[:, 1], atol=0.03)

    turned = [augment.rotate(white, 15, rng) for _ in range(100)]
    tallest = max(turned, key=len)
    assert 85 <= len(tallest) <= np.ceil(200 * np.sin(np.radians(15)) + 40 * np.cos(np.radians(15)))
    assert not tallest[0, 0].any()
    assert int(tallest.sum()) == pytest.approx(int(white.sum()), rel=0.02)

    noise = np.random.default_rng(0).integers(256, size=(40, 200, 3), dtype=np.uint8)
    assert 70 < sum(augment.blur(noise, 5, rng).std() < 0.9 * noise.std() for _ in range(200)) < 125


@given(st.integers(1, 70), st.integers(1, 300), st.booleans(), st.integers(0, 999))
def test_every_view_has_the_models_shape_whatever_the_crop(height, width, grey, seed):
    shape = SHAPE._replace(grey=grey)
    colours = () if grey else (3,)
    pixels = np.random.default_rng(seed).integers(256, size=(height, width, *colours), dtype=np.uint8)
    for make in (
        augment.Augmented(shape, "Blur5-Crop50-Rot45-Rand8"),
        augment.Turns(shape),
        augment.Contrasting(shape),
    ):
        assert {(v.shape, v.dtype) for v in make(pixels, Random(seed))} == {
            ((32, 100, *colours), pixels.dtype)
        }


@pytest.mark.parametrize("group", corruptions.GROUPS)
def test_each_corruption_changes_the_image(group):
    rng = np.random.default_rng(0)
    image = rng.uniform(0.2, 0.9, (64, 64, 3)).astype(np.float32)
    for name, operation in corruptions.GROUPS[group].items():
        changed = operation(image, 3, rng)
        assert changed.shape == image.shape, name
        assert abs(changed - image).mean() > 0.003, name


def test_schedules_agree_with_torchs():
    schedulers, losses = torch.optim.lr_scheduler, [3, 2, *[2.5] * 30, 1, *[1] * 17]
    references = {
        "one-cycle": lambda o: schedulers.OneCycleLR(o, 5e-4, 50, div_factor=20, final_div_factor=1000),
        "cosine": lambda o: schedulers.CosineAnnealingLR(o, 50),
        "rotnet": lambda o: schedulers.MultiStepLR(o, [15, 30, 40], 0.2),
        "plateau": schedulers.ReduceLROnPlateau,
    }
    for name, reference in references.items():
        optimiser = torch.optim.SGD([torch.zeros(1)], 5e-4)
        scheduler = reference(optimiser)
        for step in range(50):
            ours = optimisers.rate(config.TrainSettings(schedule=name), step, 50, losses[:step])
            assert ours == pytest.approx(optimiser.param_groups[0]["lr"]), (name, step)
            optimiser.step()
            scheduler.step(*([losses[step]] if name == "plateau" else []))
