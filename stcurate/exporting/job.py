"""What every layout is given, and what it reports."""

import os
import shutil
import stat
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import msgspec

from stcurate.progress import Advance
from stcurate.store import lmdbs
from stcurate.store.builds import Build, Credit, PartInfo
from stcurate.store.lmdbs import DATA_FILE, Reader

FORMAT = 1
_WRITABLE = stat.S_IWUSR | stat.S_IWGRP | stat.S_IWOTH
_PROGRESS_STEP = 1024


class ExportedSet(msgspec.Struct, kw_only=True):
    split: str
    name: str  # in the build
    path: str  # of its LMDB or folder, inside the export
    samples: int
    linked: bool = False  # shares its file with the build


class Skipped(msgspec.Struct, kw_only=True):
    """A sample that the layout cannot hold."""

    split: str
    set: str
    index: int
    label: str | None
    why: str


class Exported(msgspec.Struct, kw_only=True):
    """The result of an export, and the content of its `stcurate-export.json`."""

    format: int = FORMAT
    layout: str
    build: str  # the digest of the build; empty for other LMDBs
    sets: list[ExportedSet] = []
    skipped: list[Skipped] = []
    where: str = ""
    not_selected: int = 0  # samples that do not meet `where`
    usage: list[str] = []  # how to start the trainer
    notes: list[str] = []
    missing_tests: list[str] = []  # test sets that the trainer's scripts open, and that the export lacks
    unread_tests: list[str] = []  # test sets of the export that those scripts do not open
    parts: list[PartInfo] = []  # this and `credits` are the build's, for reading the export back
    credits: dict[str, Credit] = {}


@dataclass
class Member:
    """One LMDB of the build, and its place in the export."""

    source: Path
    set: ExportedSet
    indices: Sequence[int]  # of the samples to export; they are numbered anew from 1
    whole: bool  # that is all of the LMDB
    rows: Any  # an Arrow table with their rows of the manifest; None outside a build

    def samples(self, advance: Advance) -> Iterator[tuple[int, bytes, str | None]]:
        """Yield each sample's number in the export, its image and its label."""
        labeled = self.set.split != "unlabeled"
        with Reader(self.source) as reader:
            for number, index in enumerate(self.indices, 1):
                yield number, reader.image(index), reader.label(index) if labeled else None
                if number % _PROGRESS_STEP == 0:
                    advance(_PROGRESS_STEP)
        advance(len(self.indices) % _PROGRESS_STEP)

    def labels(self) -> list[str]:
        if self.rows is not None:
            labels: list[str] = self.rows["label"].fill_null("").to_pylist()
            return labels
        with Reader(self.source) as reader:
            return [reader.label(index) or "" for index in self.indices]

    @cached_property
    def distinct_labels(self) -> frozenset[str]:
        return frozenset(self.labels())


@dataclass(kw_only=True)
class Job:
    members: list[Member]
    build: Build | None
    out: Path  # where the files will be; absolute
    staging: Path  # where they are written
    copy: bool
    predictions: Path | None
    advance: Advance
    result: Exported
    extras: list[str] = field(default_factory=list)  # the files that were written beside the sets

    def of(self, *splits: str) -> list[Member]:
        return [member for member in self.members if member.set.split in splits]

    def count(self, split: str) -> int:
        return sum(member.set.samples for member in self.of(split))

    def labels(self, *splits: str) -> set[str]:
        """Return the distinct labels of some splits; by default of those that a training run reads."""
        return set().union(*(member.distinct_labels for member in self.of(*splits or ("train", "val"))))

    @cached_property
    def characters(self) -> str:
        """The characters of the training and validation labels, in order, without line breaks."""
        return "".join(sorted(set("".join(self.labels())) - set("\r\n")))

    @cached_property
    def longest_label(self) -> int:
        return max(map(len, self.labels()), default=0)

    def file(self, name: str) -> Path:
        """Return where to write a file that lies beside the sets."""
        self.extras.append(name)
        (self.staging / name).parent.mkdir(parents=True, exist_ok=True)
        return self.staging / name

    def skip(self, member: Member, number: int, label: str | None, why: str) -> None:
        member.set.samples -= 1
        index = member.indices[number - 1]
        self.result.skipped.append(
            Skipped(split=member.set.split, set=member.set.name, index=index, label=label, why=why)
        )

    def write_lmdbs(self, members: Sequence[Member] | None = None) -> None:
        for member in self.members if members is None else members:
            if member.whole:
                self._link(member)
            else:
                images = (image for _, image, _ in member.samples(self.advance))
                labels = None if member.set.split == "unlabeled" else member.labels()
                lmdbs.write(self.staging / member.set.path, images, labels)

    def _link(self, member: Member) -> None:
        """Share the LMDB's file, which then is read-only so that neither side can change the other's.

        A rebuild puts a new file in its place and never writes to it. Someone else's file is not ours to
        protect, and on Windows a read-only file cannot be replaced, so those are copied.
        """
        source, target = (member.source / DATA_FILE).resolve(), self.staging / member.set.path / DATA_FILE
        target.parent.mkdir(parents=True)
        mode = stat.S_IMODE(source.stat().st_mode)
        if not self.copy and os.name != "nt" and (self.build or not mode & _WRITABLE):
            try:
                os.link(source, target)
                if mode & _WRITABLE:
                    target.chmod(mode & ~_WRITABLE)
                member.set.linked = True
            except OSError:  # another file system, or another user's file
                target.unlink(missing_ok=True)
        if not member.set.linked:
            shutil.copyfile(source, target)
        self.advance(member.set.samples)

    def write_characters(self, *, space: bool) -> None:
        """Write `dict.txt`, with each character on a line of its own."""
        characters = self.characters if space else self.characters.replace(" ", "")
        self.file("dict.txt").write_bytes("".join(f"{character}\n" for character in characters).encode())
