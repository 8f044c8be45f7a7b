"""What every layout is given, and what it reports."""

import os
import shutil
import stat
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

import msgspec

from stcurate.progress import Advance
from stcurate.store.builds import Build
from stcurate.store.lmdbs import DATA_FILE, Reader

FORMAT = 1
_WRITABLE = stat.S_IWUSR | stat.S_IWGRP | stat.S_IWOTH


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
    usage: list[str] = []  # what to tell the trainer


@dataclass
class Member:
    """One LMDB of the build, and its place in the export."""

    source: Path
    set: ExportedSet

    def samples(self, advance: Advance) -> Iterator[tuple[int, bytes, str | None]]:
        with Reader(self.source) as reader:
            labeled, count = self.set.split != "unlabeled", len(reader)
            for index in range(1, count + 1):
                yield index, reader.image(index), reader.label(index) if labeled else None
                if index % 1024 == 0:
                    advance(1024)
            advance(count % 1024)


@dataclass(kw_only=True)
class Job:
    members: list[Member]
    build: Build | None
    out: Path  # where the files will be; absolute
    staging: Path  # where they are written
    copy: bool
    advance: Advance
    result: Exported
    extras: list[str] = field(default_factory=list)  # the files that were written beside the sets

    def of(self, *splits: str) -> list[Member]:
        return [member for member in self.members if member.set.split in splits]

    def file(self, name: str) -> Path:
        self.extras.append(name)
        return self.staging / name

    def skip(self, member: Member, index: int, label: str | None, why: str) -> None:
        member.set.samples -= 1
        self.result.skipped.append(
            Skipped(split=member.set.split, set=member.set.name, index=index, label=label, why=why)
        )

    def link(self, member: Member) -> None:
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
        """`dict.txt`: each character of the training and validation labels, on a line of its own."""
        characters: set[str] = set()
        for member in self.of("train", "val"):
            with Reader(member.source) as reader:
                for index in range(1, len(reader) + 1):
                    characters.update(reader.label(index) or "")
        lines = (f"{character}\n" for character in sorted(characters - set("\r\n" if space else "\r\n ")))
        self.file("dict.txt").write_bytes("".join(lines).encode())
