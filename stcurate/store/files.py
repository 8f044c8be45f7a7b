"""Safe writing: a file is written whole or not at all, by one writer, and never over someone else's."""

import os
import re
import secrets
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import msgspec

from stcurate.errors import StcurateError

_HEAD_BYTES = 1 << 20  # how much of a file is read to tell who wrote it


@contextmanager
def replacing(path: Path, *, durable: bool = True) -> Iterator[Path]:
    """Yield a temporary path to write. It is renamed to `path` on success, and deleted on failure.

    A reader sees the old file or the new one, never a part. With `durable` that also holds after a power
    cut; turn it off for work that can be done again.
    """
    if path.is_symlink():  # replace what it points to, and keep the link
        path = path.resolve()
    draft = path.with_name(f"{path.name}.{secrets.token_hex(4)}.tmp")
    try:
        yield draft
        with suppress(OSError):  # there is no old file, or the file system has no permissions
            shutil.copymode(path, draft)
        if durable:
            flush_to_disk(draft)
        draft.replace(path)
        if durable:
            _flush_folder(path.parent)
    finally:
        with suppress(OSError):
            draft.unlink()


def write_bytes(path: Path, data: bytes, *, durable: bool = True) -> None:
    """Write a whole file by way of `replacing`."""
    with replacing(path, durable=durable) as draft:
        draft.write_bytes(data)


def write_json(path: Path, value: object) -> None:
    """Write a struct or plain values as indented JSON, by way of `replacing`."""
    write_bytes(path, msgspec.json.format(msgspec.json.encode(value)) + b"\n")


def remove_drafts(path: Path) -> None:
    """Delete the temporary files that killed writers of `path` left. Call it only while holding a lock."""
    for draft in path.parent.glob("*.????????.tmp"):
        if draft.name.rsplit(".", 2)[0] == path.name:
            draft.unlink(missing_ok=True)


def flush_to_disk(file: Path) -> None:
    with file.open("rb+") as handle:
        os.fsync(handle.fileno())


def _flush_folder(folder: Path) -> None:
    with suppress(OSError):  # Windows and some network file systems cannot
        handle = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(handle)
        finally:
            os.close(handle)


@contextmanager
def locked(lock_file: Path, busy: str, *, wait: float = 0) -> Iterator[None]:
    """Hold a lock against other processes and threads. After `wait` seconds, fail with the message `busy`.

    The lock's folder is created. The system frees the lock when its holder dies.
    """
    from filelock import FileLock, Timeout  # slow to import

    lock_file.parent.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(lock_file).acquire(timeout=wait)
    except Timeout:
        raise StcurateError(busy) from None
    with lock:
        yield


def check_format(path: Path, found: int, supported: int) -> None:
    """Refuse a file whose format number is above the one that this version reads."""
    if found > supported:
        raise StcurateError(
            f"{path}: format {found} is newer than this stcurate reads ({supported}). Upgrade stcurate."
        )


def refuse_foreign(
    path: Path, kind: str, is_ours: Callable[[bytes], bool], remedy: str = "Choose another name."
) -> None:
    """Refuse to go on if writing `path` would destroy a file that is not `kind`, such as "a lock".

    `is_ours` judges the file's first megabyte. A file that is absent or empty may be written.
    """
    if not path.exists():
        return
    if path.is_file():
        with path.open("rb") as file:
            head = file.read(_HEAD_BYTES)
        if not head or is_ours(head):
            return
    raise StcurateError(f"{path}: exists, and is not {kind}. {remedy}")


def refuse_url(out: Path | str) -> None:
    """Stop at an --out such as `file:///x` or `s3://bucket`, which would make a folder called `file:`."""
    scheme, *rest = Path(out).parts or ("",)
    if re.fullmatch(r"[A-Za-z][A-Za-z0-9+.-]+:", scheme):
        remedy = f"Use --out /{'/'.join(rest)}." if scheme == "file:" else "Write to a folder, and copy that."
        raise StcurateError(f"--out {scheme}//...: a URL, where a path is expected. {remedy}")
