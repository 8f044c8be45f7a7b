"""What `--help` and `--keys` show, and the summary of a build."""

import shlex

import pytest
from typer.main import get_command

from stcurate.cli.app import app

COMMANDS = get_command(app).commands


@pytest.mark.parametrize("name", COMMANDS)
def test_help_has_plain_placeholders_and_examples_that_parse(cli, name):
    options, _, examples = cli(name, "--help").out.partition("Examples:\n")
    assert not [word for word in options.split() if word.startswith("<") and "/" not in word]
    assert all(p.metavar for p in COMMANDS[name].params if not getattr(p, "is_flag", False))
    assert examples.strip()
    for line in examples.strip().splitlines():
        program, command, *words = shlex.split(line)
        assert (program, command) == ("stcurate", name)
        COMMANDS[name].make_context(name, words)


def test_every_listed_key_can_be_set(cli):
    listed = cli("build", "--recipe", "real-l", "--set", "rules.max_length=31", "--keys").out.splitlines()[1:]
    rows = {line.split()[0]: line for line in listed}
    assert rows["rules.max_length"].endswith(" 31")
    assert "jpeg|png" in rows["crop.format"]
    for key, line in rows.items():
        if "number" in line or "true|false" in line:
            cli("build", "--recipe", "real-l", "--set", f"{key}={line.split()[-1]}", "--keys")


def test_train_lists_the_keys_of_its_preset(cli):
    pytest.importorskip("torch")
    assert '"trba"' in cli("train", "--preset", "trba-aug", "--keys").out


def test_the_summary_leads_with_what_was_written(cli, corpus, tmp_path):
    said = cli("build", "--recipe", "real-l", "--raw", corpus.raw, "--only", "svt", "--out", tmp_path).out
    lines = said.splitlines()
    assert lines[0].startswith("Built 3 LMDBs")
    assert len(lines) < 25
    assert len([line for line in lines if line.startswith("svt ")]) == 1


@pytest.mark.parametrize("words", [["export", "--layout", "folder"], ["lock"], ["train"]], ids=" ".join)
def test_a_url_is_no_place_to_write(cli, drawn_build, tmp_path, monkeypatch, words):
    if words == ["train"]:
        pytest.importorskip("torch")
    monkeypatch.chdir(tmp_path)
    assert "Use --out /x" in cli(*words, drawn_build.path, "--out", "file:///x", code=2).err
    assert not list(tmp_path.iterdir())
