"""The manual's commands, Python and links."""

import json
import re
import shlex
import shutil
from pathlib import Path

import pytest
from typer.main import get_command

import stcurate
from stcurate.cli.app import app

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
RUN_HERE = [page for page in PAGES if page.name != "tutorial.md"]  # test_tutorial.py runs that one
TINY_RUN = {"steps": 2, "scale": 0.0625, "batch": 11}


def commands(page):
    blocks = re.findall(r"```(?:sh|console|ya?ml)\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL)
    lines = re.findall(r"^(?:\$ |\s*(?:- )?run: )?stcurate (.*?)(?: \|.*)?$", "".join(blocks), re.MULTILINE)
    return [shlex.split(line, comments=True) for line in lines]


@pytest.mark.parametrize("words", [words for page in PAGES for words in commands(page)], ids=" ".join)
def test_every_command_has_the_options_that_it_is_shown_with(words):
    command = get_command(app).commands[words[0]]
    assert command.make_context(words[0], words[1:]).params


def can_run(words):
    """Not what needs the network, weights or Ray, serves until stopped, or takes half a minute."""
    slow_or_needy = {"fetch", "view", "train-check", "ray", "--labels", "finetune", "my_photos/", "real-u"}
    return slow_or_needy.isdisjoint(words) and not re.search("real-lu|-finetune", " ".join(words))


@pytest.fixture
def a_users_folder(corpus, drawn_build, tmp_path, monkeypatch):
    """Every file that the manual's commands name, made from drawn data."""
    monkeypatch.chdir(tmp_path)
    shutil.copytree(corpus.raw, "data/raw")
    for name in ("data/builds/real-l", "data/builds/signs", "build-main", "build-branch"):
        shutil.copytree(drawn_build.path, name)
    trees = {"downloaded": "", "data_lmdb_release": "", "my_lmdb": "train/svt"}
    for name, part in (trees | dict.fromkeys(("benchmarks", "downloads/benchmarks"), "test")).items():
        shutil.copytree(drawn_build.path / "lmdb" / part, name)
    lists = {
        "labels.tsv": "cute80",
        "shop/labels.txt": "cute80",
        "test.tsv": "svtp",
        "held-back/labels.txt": "svtp",
        "our_test_set.txt": "svtp",
    }
    for name, source in lists.items():
        labels = sorted((tmp_path / "data/raw" / source).glob("*/label/*.txt"))
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).write_text("".join(f"{f.parents[1]}/IMG/{f.stem}.jpg\t{f.read_text()}\n" for f in labels))
    rows = drawn_build.manifest().dropna(subset="index")
    rows[["id"]].assign(prediction=rows["label"]).to_json("ours.jsonl", orient="records", lines=True)
    rows[["id"]].assign(text=rows["label"].str.upper()).to_csv("theirs.tsv", sep="\t", index=False)
    answer = {"stcurate_id": rows["id"].iloc[0], "transcription": "MENDED"}
    Path("project.json").write_text(json.dumps([answer]))
    Path("edits.tsv").write_text("id\taction\tlabel\n")
    for name in ("mine.toml", "signs.toml"):
        Path(name).write_text('name = "real-l"\nextends = "real-l"')


@pytest.mark.usefixtures("a_users_folder")
@pytest.mark.parametrize(
    "page", [p for p in RUN_HERE if any(map(can_run, commands(p)))], ids=lambda p: p.name
)
def test_the_commands_of_a_page_run_in_order(cli, drawn_build, page):
    for words in filter(can_run, commands(page)):
        if words[0] == "train":
            pytest.importorskip("torch")
            if not Path(words[1]).exists():
                shutil.copytree(drawn_build.path, words[1])
            words += [f"--set={key}={value}" for key, value in TINY_RUN.items()]
        if words == ["stats"]:  # it means the only build
            shutil.rmtree("data/builds/signs")
        assert cli(*words).out


def python_blocks(page):
    """Blocks that are indented belong to steps of a list, which have tests of their own."""
    return re.findall(r"^```python\n(.*?)^```", page.read_text(encoding="utf-8"), re.DOTALL | re.MULTILINE)


@pytest.mark.usefixtures("a_users_folder")
@pytest.mark.parametrize(
    "page", [page for page in RUN_HERE if python_blocks(page)], ids=lambda page: page.name
)
def test_the_python_of_a_page_runs_in_order(page, tmp_path, monkeypatch):
    code = "\n".join(python_blocks(page))
    if re.search(r"torch|stcurate\.(train|eval|load|predict)", code):
        pytest.importorskip("torch")
        train = stcurate.train

        def train_briefly(*args, overrides=None, **options):
            return train(*args, overrides=dict(overrides or {}) | TINY_RUN, **options)

        monkeypatch.setattr(stcurate, "train", train_briefly)
    if "signs.lock.json" in code:
        Path("signs.toml").write_text('sources = ["svt"]')
        stcurate.lock(stcurate.build("signs.toml", out="reviewed"), "signs.lock.json")
    names = {"stcurate": stcurate}
    exec(compile(code, str(page), "exec"), names)
    for name in [name for name in names if name.startswith("test_")]:
        names[name](tmp_path / name)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_leads_somewhere(page):
    def headings(file):
        found = re.findall(r"^#+ (.*)", file.read_text(encoding="utf-8"), re.MULTILINE)
        return [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in found]

    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        file = page.parent / target if target else page
        assert file.exists()
        assert not anchor or anchor in headings(file)
