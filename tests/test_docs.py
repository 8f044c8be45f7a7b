"""The manual's commands and links."""

import re
import shlex
import shutil
from pathlib import Path

import pytest
from typer.main import get_command

from stcurate.cli.app import app

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def commands(page):
    blocks = re.findall(r"```(?:sh|console|ya?ml)\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL)
    lines = re.findall(r"^(?:\$ |\s*(?:- )?run: )?stcurate (.*?)(?: \|.*)?$", "".join(blocks), re.MULTILINE)
    return [shlex.split(line, comments=True) for line in lines]


@pytest.mark.parametrize("words", [words for page in PAGES for words in commands(page)], ids=" ".join)
def test_every_command_has_the_options_that_it_is_shown_with(words):
    command = get_command(app).commands[words[0]]
    assert command.make_context(words[0], words[1:]).params


def test_the_readmes_three_jobs_run(cli, corpus, drawn_build, tmp_path, monkeypatch):
    """On drawn data. `fetch` needs the network, and `train-check` has tests of its own."""
    monkeypatch.chdir(tmp_path)
    shutil.copytree(corpus.raw, "data/raw")
    shutil.copytree(drawn_build.path / "lmdb", "downloaded")
    for name, source in (("labels", "cute80"), ("test", "svtp")):
        labels = sorted(Path("data/raw", source).glob("*/label/*.txt"))
        lines = [f"{file.parent.parent}/IMG/{file.stem}.jpg\t{file.read_text()}\n" for file in labels]
        Path(f"{name}.tsv").write_text("".join(lines))
    for words in commands(ROOT / "README.md"):
        if words[0] not in ("fetch", "train-check"):
            cli(*words)
    assert Path("data/builds/real-l/report.html").exists()
    assert len(list(Path("parseq-data").glob("**/data.mdb"))) == 3


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_leads_somewhere(page):
    def headings(file):
        found = re.findall(r"^#+ (.*)", file.read_text(encoding="utf-8"), re.MULTILINE)
        return [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in found]

    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        file = page.parent / target if target else page
        assert file.exists()
        assert not anchor or anchor in headings(file)
