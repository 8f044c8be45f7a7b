"""A quick scan of all files below some folders, which tells whether any has changed without reading it."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from stcurate import hashing
from stcurate.engine import Engine

_MAX_FOLDERS_PER_SHARD = 64


class FileScan(NamedTuple):
    digest: str  # of the path, inode, size and times of every file
    newest_change_ns: int


class _ScanShard(NamedTuple):
    folders: list[bytes]
    skipped: set[bytes]  # files and folders that are passed over
    written_to: set[bytes]  # the folders above those, whose times change with them


class _ScanResult(NamedTuple):
    hash_sum: int  # a sum does not depend on the order in which files are listed
    files: int
    newest_change_ns: int
    subfolders: list[bytes]


def scan_files(folders: list[bytes], skip: Iterable[Path], limit: int, engine: Engine) -> FileScan | None:
    """Scan the folders level by level, leaving out the paths in `skip`.

    Returns None past `limit` files, as when a short list of labels lies in someone's home folder.
    """
    paths = [path.absolute() for path in skip]
    skipped = {bytes(path) for path in paths}
    written_to = {bytes(parent) for path in paths for parent in path.parents}
    hash_sum = files = newest = 0
    while folders:
        step = min(len(folders) // (2 * engine.workers) + 1, _MAX_FOLDERS_PER_SHARD)
        shards = [
            _ScanShard(folders[at : at + step], skipped, written_to) for at in range(0, len(folders), step)
        ]
        folders = []
        for result in engine.map(_scan_shard, shards):
            hash_sum += result.hash_sum
            files += result.files
            newest = max(newest, result.newest_change_ns)
            folders += result.subfolders
        if files > limit:
            return None
    return FileScan(f"{hash_sum:x}", newest)


def _scan_shard(shard: _ScanShard) -> _ScanResult:
    lines: list[bytes] = []
    change_times = [0]
    subfolders = []
    for folder in shard.folders:
        try:
            with os.scandir(folder) as entries:
                for entry in entries:
                    if entry.path in shard.skipped:
                        continue
                    own = entry.stat(follow_symlinks=False)
                    if entry.path not in shard.written_to:
                        change_times.append(own.st_ctime_ns)
                    if entry.is_dir():
                        subfolders.append(entry.path)
                        continue
                    target = entry.stat() if entry.is_file() else own  # a link may lead nowhere
                    change_times.append(target.st_ctime_ns)
                    facts = (target.st_ino, target.st_size, target.st_mtime_ns, target.st_ctime_ns)
                    lines.append(entry.path + b" %d %d %d %d" % facts)
        except OSError as error:  # that a folder is absent or closed to us is a fact like any other
            lines.append(b"%b error %d" % (folder, error.errno or 0))
    return _ScanResult(
        sum(hashing.hash_each(lines).tolist()), len(lines) + len(subfolders), max(change_times), subfolders
    )
