"""The size and times of every file below some folders, gathered by the engine's workers."""

import os
from pathlib import Path

from stcurate import hashing
from stcurate.engine import Engine


def survey(folders: list[bytes], out: Path, limit: int, engine: Engine) -> tuple[str, int, int]:
    """A digest of all below the folders, the number of files, and their latest change.

    The digest is empty past `limit` files, as when a short list lies in someone's home folder.
    """
    total = files = newest = 0
    while folders:
        step = min(len(folders) // (2 * engine.workers) + 1, 64)
        shards = [(folders[at : at + step], bytes(out.absolute())) for at in range(0, len(folders), step)]
        folders = []
        for digest, count, latest, below in engine.map(_look, shards):
            total, files, newest = total + digest, files + count, max(newest, latest)
            folders += below
        if files > limit:
            return "", files, newest
    return f"{total:x}", files, newest


def _look(shard: tuple[list[bytes], bytes]) -> tuple[int, int, int, list[bytes]]:
    folders, out = shard
    facts, below = [], []
    for folder in folders:
        try:
            with os.scandir(folder) as entries:
                for entry in entries:
                    if not entry.is_dir():
                        status = entry.stat() if entry.is_file() else entry.stat(follow_symlinks=False)
                        facts.append((entry.path, status.st_size, status.st_mtime_ns, status.st_ctime_ns))
                    elif entry.path != out:
                        below.append(entry.path)
                        facts.append((entry.path, 0, 0, 0))
        except OSError as error:  # absent or closed to us, which is a fact like any other
            facts.append((folder, error.errno or 0, 0, 0))
    hashes = hashing.hash_each([b"%b %d %d %d" % fact for fact in facts])
    newest = max((fact[3] for fact in facts), default=0)
    return sum(hashes.tolist()), len(facts), newest, below
