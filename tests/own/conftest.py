import io
import json
from random import Random
from zlib import crc32

import pytest
from support import read_manifest

from stcurate.drawn.lettering import draw_word, random_text
from stcurate.inputs.parts import read_inputs
from stcurate.recipe import Input


class Shelf:
    """A folder called `shop`, in which a test lays out a user's data."""

    def __init__(self, tmp_path, cli):
        self.path, self.out, self.cli = tmp_path / "shop", tmp_path / "out", cli
        self.path.mkdir()

    def __truediv__(self, name):
        return self.path / name

    def put(self, name, content):
        (file := self.path / name).parent.mkdir(parents=True, exist_ok=True)
        content = content if isinstance(content, str | bytes) else json.dumps(content)
        file.write_bytes(content.encode() if isinstance(content, str) else content)
        return file

    @staticmethod
    def picture(seed, size=(100, 32), kind="PNG"):
        rng, buffer = Random(crc32(str(seed).encode())), io.BytesIO()
        draw_word(random_text(rng) + random_text(rng), rng).resize(size).save(buffer, kind)
        return buffer.getvalue()

    def images(self, *names, size=(100, 32)):
        for name in names:
            self.put(name, self.picture(name, size, "JPEG" if name.lower().endswith(".jpg") else "PNG"))

    def parts(self, *names, **options):
        parts, self.notes = read_inputs([Input(path=str(self / name), **options) for name in names or [""]])
        for part in parts:
            part.annotations = part.annotations._replace(records=list(part.annotations.records))
        return parts

    def labels(self, *names, **options):
        return [
            (r.image, r.label) for part in self.parts(*names, **options) for r in part.annotations.records
        ]

    def sets(self, *names, **options):
        return [(p.source, p.split, len(p.annotations.records)) for p in self.parts(*names, **options)]

    def build(self, name="", *options, code=0):
        """The manifest; or with another exit status, the message."""
        self.said = self.cli(
            "build", "--from", self / name, "--out", self.out, "--workers", 1, *options, code=code
        )
        return self.said.err if code else read_manifest(self.out)


@pytest.fixture
def shop(tmp_path, cli):
    return Shelf(tmp_path, cli)
