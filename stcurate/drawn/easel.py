"""Draws the files of one miniature source, and remembers what each word looks like."""

from collections.abc import Sequence
from pathlib import Path
from random import Random

from PIL import Image

from stcurate.drawn.words import Word, draw_scene, draw_word, random_text


class Easel:
    def __init__(self, root: Path, rng: Random, words: int) -> None:
        self.root = root
        self.rng = rng
        self.words = words  # in a training part; other parts get a quarter as many
        self.drawn: list[tuple[str, Image.Image]] = []

    def texts(self, part: str) -> list[str]:
        return [random_text(self.rng) for _ in range(self.words if part == "train" else self.words // 4)]

    def signs(self, part: str) -> list[list[str]]:
        """The part's texts, in groups of one to four for a photo each."""
        texts, groups = self.texts(part), []
        while texts:
            count = self.rng.randint(1, 4)
            groups.append(texts[:count])
            del texts[:count]
        return groups

    def path(self, name: str) -> Path:
        (self.root / name).parent.mkdir(parents=True, exist_ok=True)
        return self.root / name

    def write(self, name: str, text: str, encoding: str = "utf-8") -> None:
        self.path(name).write_bytes(text.encode(encoding))

    def crop(self, name: str, text: str, *, vertical: bool = False, mode: str = "RGB") -> Image.Image:
        image = draw_word(text, self.rng)
        image = image.transpose(Image.Transpose.ROTATE_90) if vertical else image
        image.convert(mode).save(self.path(name), quality=92)
        self.drawn.append((text, image))
        return image

    def scene(self, name: str, texts: Sequence[str], *, vertical: Sequence[str] = ()) -> list[Word]:
        photo, words = draw_scene(texts, self.rng, vertical=vertical)
        photo.save(self.path(name), quality=92)
        self.drawn += [(w.text, photo.crop((w.x, w.y, w.x + w.width, w.y + w.height))) for w in words]
        return words
