"""Unpacking zip, split zip and tar. Nothing but plain files is written, and only below one folder."""

import filecmp
import gzip
import io
import lzma
import os
import re
import shutil
import stat
import tarfile
import zipfile
import zlib
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from itertools import accumulate
from pathlib import Path
from typing import IO, TYPE_CHECKING, NamedTuple

from stcurate import progress
from stcurate.errors import StcurateError
from stcurate.limits import MAX_ARCHIVE_GROWTH, MAX_ARCHIVE_SLACK
from stcurate.store.folder import is_litter

if TYPE_CHECKING:
    from _typeshed import WriteableBuffer

_SUFFIX = re.compile(r"\.(zip(\.\d{3})?|tar|tar\.gz|tgz)$", re.IGNORECASE)
_ENTRY_BYTES = 512  # what a member counts for beside its content, so that empty ones have a limit too
_DAMAGE = (zipfile.BadZipFile, tarfile.TarError, gzip.BadGzipFile, zlib.error, lzma.LZMAError, EOFError)
_UNSUPPORTED = (NotImplementedError, RuntimeError, ValueError)  # a method, a password, a name or an offset


class BadArchiveError(StcurateError):
    """An archive that is damaged, or that must not be unpacked."""


class Unpacked(NamedTuple):
    files: int
    last_file: str
    links: int  # symbolic links and devices, which are left out


class _Member(NamedTuple):
    name: str
    size: int
    content: IO[bytes] | None  # None unless it is a plain file


def stem(name: str) -> str | None:
    """Return the name without its archive suffix, or None if it has none."""
    return _SUFFIX.sub("", name) if _SUFFIX.search(name) else None


def unpack(pieces: Sequence[Path], into: Path, title: str) -> Unpacked:
    """Unpack the archive that `pieces` make, end to end, into an empty folder. Its content tells its kind."""
    with ExitStack() as stack:
        joined = _JoinedFiles([stack.enter_context(piece.open("rb", buffering=0)) for piece in pieces])
        limit = MAX_ARCHIVE_SLACK + MAX_ARCHIVE_GROWTH * joined.size
        free = shutil.disk_usage(into).free
        files = links = total_bytes = megabytes_shown = 0
        last_file = ""
        folders_made = set()
        with progress.bar(f"Unpacking {title}", joined.size >> 20, "MB") as advance:
            try:
                for name, size, content in _members(io.BufferedReader(joined, 1 << 16)):
                    total_bytes += size + _ENTRY_BYTES
                    _check_size(total_bytes, limit, free)
                    steps = _path_steps(name)
                    if not steps or name.endswith(("/", "\\")):
                        continue
                    if content is None:
                        links += 1
                        continue
                    folder = os.path.join(into, *steps[:-1])
                    if folder not in folders_made:
                        os.makedirs(folder, exist_ok=True)
                        folders_made.add(folder)
                    with open(os.path.join(folder, steps[-1]), "wb") as file:
                        shutil.copyfileobj(content, file)
                    files += 1
                    last_file = "/".join(steps)
                    megabytes_read = min(joined.bytes_read, joined.size) >> 20
                    if megabytes_read > megabytes_shown:
                        advance(megabytes_read - megabytes_shown)
                        megabytes_shown = megabytes_read
            except (*_DAMAGE, *_UNSUPPORTED) as error:
                raise BadArchiveError(f"It is damaged or incomplete, or is no zip or tar: {error}.") from None
    if not files:
        raise BadArchiveError("It holds no files.")
    return Unpacked(files, last_file, links)


def _check_size(total: int, limit: int, free: int) -> None:
    if total > limit:
        raise BadArchiveError(f"It unpacks to over {limit:,} bytes, far more than images and labels do.")
    if total > free:
        raise StcurateError(f"It unpacks to more than the {free // 10**6:,} MB that are free. Make room.")


def _path_steps(name: str) -> list[str]:
    """Split a member's path into its names. Litter such as `__MACOSX` gives none."""
    steps = [step for step in name.replace("\\", "/").split("/") if step not in ("", ".")]
    if name.startswith(("/", "\\")) or ".." in steps or any(step[1:2] == ":" for step in steps):
        raise BadArchiveError(f"It holds {name!r}, which would lie outside the source's folder.")
    return [] if any(map(is_litter, steps)) else steps


def _members(stream: io.BufferedReader) -> Iterator[_Member]:
    magic = stream.read(4)
    stream.seek(0)
    if magic in (b"PK\x03\x04", b"PK\x05\x06"):
        with zipfile.ZipFile(stream) as archive:
            for info in archive.infolist():
                with archive.open(info) as content:  # which never gives more than `file_size`
                    is_link = stat.S_ISLNK(info.external_attr >> 16)
                    yield _Member(info.filename, info.file_size, None if is_link else content)
        return
    plain = gzip.GzipFile(fileobj=stream) if magic[:2] == b"\x1f\x8b" else stream
    with tarfile.open(fileobj=plain, mode="r:") as tar:
        while member := tar.next():
            tar.members.clear()  # type: ignore[attr-defined]  # it would keep all of MJSynth's 9 million
            name = f"{member.name}/" if member.isdir() else member.name
            yield _Member(name, member.size, tar.extractfile(member) if member.isreg() else None)
        # `tarfile` stops quietly at a damaged or missing header. A whole archive has only zeros left, and
        # reading them also makes gzip compare its checksum.
        rest = plain.read(1 << 24)
        if not rest or rest.strip(b"\0"):
            raise tarfile.ReadError("no end of archive")


class _JoinedFiles(io.RawIOBase):
    """Several files read as one."""

    def __init__(self, files: Sequence[io.FileIO]) -> None:
        self.files = files
        *self.starts, self.size = accumulate((os.fstat(file.fileno()).st_size for file in files), initial=0)
        self.position = self.bytes_read = 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = 0) -> int:
        origin = {os.SEEK_SET: 0, os.SEEK_CUR: self.position, os.SEEK_END: self.size}[whence]
        self.position = max(origin + offset, 0)
        return self.position

    def readinto(self, buffer: "WriteableBuffer") -> int:
        if self.position >= self.size:
            return 0
        index = bisect_right(self.starts, self.position) - 1
        self.files[index].seek(self.position - self.starts[index])
        count = self.files[index].readinto(buffer) or 0
        self.position += count
        self.bytes_read += count
        return count


def move_in(staged: Path, folder: Path) -> list[Path]:
    """Move what was unpacked into place. Files already there stay, and those that differ are returned."""
    differing = []
    for name in sorted(os.listdir(staged)):
        new, old = staged / name, folder / name
        if not os.path.lexists(old):
            new.rename(old)
        elif new.is_dir() and old.is_dir() and not old.is_symlink():
            differing += move_in(new, old)
        elif not (old.is_file() and filecmp.cmp(new, old, shallow=False)):
            differing.append(old)
    return differing
