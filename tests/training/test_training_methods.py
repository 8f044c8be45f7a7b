"""The defining property of each method and schedule."""

import json

import pytest
import torch
from safetensors.torch import load_file
from training.lmdbs import texts, tiny, write

from stcurate.networks import hardware
from stcurate.training import checkpoints, config, methods, models, optimisers
from stcurate.training.alphabet import Alphabet
from stcurate.training.batches import Batch
from stcurate.training.learner import Learner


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
