"""Edits that give detected words a label."""

from random import Random

import pytest
from support import read_manifest, read_sets

from stcurate.drawn.lettering import draw_scene

pytestmark = pytest.mark.usefixtures("models")


@pytest.mark.parametrize("setting", ["pseudo_labels=0", "pseudo_labels=0.5", "min_length=7"])
def test_a_detected_word_with_a_label_is_a_true_training_sample(cli, tmp_path, setting):
    photos, out, edits = tmp_path / "photos", tmp_path / "out", tmp_path / "edits.tsv"
    photos.mkdir()
    draw_scene(["PIZZA", "Stockphoto"], Random(3))[0].save(photos / "a.jpg", quality=92)
    command = ["build", "--from", photos, "--out", out, "--set", "detect.short_side=192"]
    command += ["--set", f"detect.{setting}"]
    cli(*command)
    word = read_manifest(out).query("pseudo_label == 'PIZZA'")["id"].item()
    edits.write_text(f"id\taction\tlabel\twas\n{word}\trelabel\tPIZZA\tPIZZA\n")
    cli(*command, "--edits", edits)
    row = read_manifest(out).set_index("id").loc[word]
    assert row[["split", "set", "label", "original_label"]].tolist() == ["train", "photos", "PIZZA", "PIZZA"]
    assert row[["reason", "pseudo_label", "confidence"]].isna().all()
    assert [label for _, label in read_sets(out)["train/photos"]] == ["PIZZA"]
    for other in ("stats", "check"):
        cli(other, out)
    assert "not read here: 1 (photos)" in cli(*command, "--edits", edits, "--dry-run").out
