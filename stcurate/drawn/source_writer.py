"""Draws the files of one miniature source, and remembers what each word looks like."""

from collections.abc import Sequence
from pathlib import Path
from random import Random

from PIL import Image, ImageChops

from stcurate.drawn.lettering import DrawnWord, draw_scene, draw_word, random_text

AWKWARD = ["100,000", '"SCAN"', "R&D", "AB", "#14-01", "CAFÉ", "It´s", "193 KM"]  # odd, but valid


class SourceWriter:
    """Writes images and label files below `root`. `drawn` keeps each word's text and pixels for tests."""

    def __init__(self, root: Path, rng: Random, words: int) -> None:
        self.root = root
        self.rng = rng
        self.words = words  # in a training part; other parts get a quarter as many
        self.drawn: list[tuple[str, Image.Image]] = []

    def texts(self, part: str) -> list[str]:
        count = self.words if part == "train" else self.words // 4
        return [random_text(self.rng) for _ in range(count)]

    def texts_by_photo(self, part: str) -> list[list[str]]:
        """Make up the part's texts, in groups of one to four for a photo each."""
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
        if vertical:
            image = image.transpose(Image.Transpose.ROTATE_90)
        image.convert(mode).save(self.path(name), quality=92)
        self.drawn.append((text, image))
        return image

    def decoy(self, name: str) -> None:
        """Draw a photo that has the name of a labeled one, and must never be taken for it."""
        draw_scene(["Decoy"] * 8, self.rng)[0].save(self.path(name))

    def scene(
        self, name: str, texts: Sequence[str], *, vertical: Sequence[str] = (), flush: bool = False
    ) -> list[DrawnWord]:
        """Draw a photo of the texts. With `flush`, the first word touches its left edge."""
        photo, words = draw_scene(texts, self.rng, vertical=vertical)
        if flush:
            first = words[0]
            strip = (0, first.y, photo.width, first.y + first.height)
            photo.paste(ImageChops.offset(photo.crop(strip), -first.x, 0), strip)
            words[0] = first._replace(x=0)
        photo.save(self.path(name), quality=92)
        self.drawn += [(w.text, photo.crop((w.x, w.y, w.x + w.width, w.y + w.height))) for w in words]
        return words
