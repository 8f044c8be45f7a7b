"""`fetch`: download, verify and unpack sources.

Work in progress stays in the source's `.fetch` folder. A download gets its name, and an archive's files
their places, only once it has passed every check and has been unpacked to its end.
"""

import os
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import quote

import httpx2
import msgspec
from filelock import FileLock, Timeout

from stcurate import catalogue, progress
from stcurate.adapters.base import adapter_of
from stcurate.catalogue import Download, Source
from stcurate.errors import Absent, MissingDataError, StcurateError
from stcurate.fetching import archives, linked, transfer
from stcurate.fetching.status import named, parts_of, status
from stcurate.recipe import Recipe, load_recipe
from stcurate.store.folder import Folder

WORK = ".fetch"
FORMAT = 1


class Fetched(msgspec.Struct):
    source: str
    folder: Path
    notes: list[str]  # what was done; nothing if all was there already


class _Done(msgspec.Struct):
    """What earlier runs finished: for each download, a file that is there for as long as its content is."""

    format: int = FORMAT
    witnesses: dict[str, str] = {}


def fetch(
    sources: Sequence[str] | str = (),
    *,
    recipe: Path | str | None = None,
    raw: Path | str = "data/raw",
    mirror: str | None = None,
    optional: bool = False,
    again: bool = False,
) -> list[Fetched]:
    """Get the named sources, and those of a recipe, into `raw`. The arguments are the command's options.

    Everything that can be fetched is. One error then lists what failed and what must be fetched by hand.
    """
    wanted = _needs(load_recipe(recipe)) if recipe else {}
    wanted |= {source: parts_of(source) for source in named(sources)}
    if not wanted:
        raise StcurateError(
            "Name the sources to fetch (see `stcurate sources`), or a --recipe that has some."
        )
    if mirror and not mirror.lower().startswith(("http://", "https://")):
        raise StcurateError(f"--mirror {mirror}: expected an address that starts with https:// or http://.")
    with transfer.new_client() as client:
        jobs = [
            _Job(source, parts, Path(raw) / source.name, client, mirror, optional, again)
            for source, parts in wanted.items()
        ]
        for job in jobs:
            job.run()
    if failed := [job for job in jobs if job.faults]:
        lines = [
            line for job in failed for line in ("", f"{job.source.name}:", *(f"  {f}" for f in job.faults))
        ]
        raise MissingDataError("\n".join([f"{len(failed)} of {len(jobs)} sources are not ready.", *lines]))
    return [Fetched(job.source.name, job.root, job.notes) for job in jobs]


def _needs(recipe: Recipe) -> dict[Source, list[str]]:
    """The parts that a recipe reads of each source."""
    needs = {source: list[str](source.parts) for source in named([*recipe.sources, *recipe.split.val_only])}
    for source, test in map(catalogue.benchmark, recipe.benchmarks):
        if not test.optional:
            needs.setdefault(source, []).append(test.part)
    return needs


@dataclass
class _Job:
    source: Source
    parts: list[str]
    root: Path
    client: httpx2.Client
    mirror: str | None
    optional: bool
    again: bool
    notes: list[str] = field(default_factory=list)
    faults: list[str] = field(default_factory=list)

    @property
    def work(self) -> Path:
        return self.root / WORK

    def run(self) -> None:
        by_hand: list[Download] = []
        with self._noting_faults():
            done = self._read_done()
            # What was unpacked by other means is not downloaded again.
            settled = not (done.witnesses or self.again) and not self._gaps()
            for pieces in self._downloads():
                first = pieces[0]
                witness = done.witnesses.get(first.file)
                if witness and (self.root / witness).exists() and not self.again:
                    continue
                absent = [piece for piece in pieces if not (self.root / piece.file).exists()]
                asked = self.optional if first.optional else not settled
                if absent and not (asked and first.part in ("", *self.parts)):
                    continue
                if unlinked := [piece for piece in absent if not self._url(piece.file, piece.url)]:
                    by_hand += [piece for piece in unlinked if not piece.optional]
                    continue
                with self._noting_faults(pieces[0].file), self._locked():
                    done.witnesses[first.file] = self._install(pieces, absent)
                    (self.work / "done.new").write_bytes(msgspec.json.encode(done))
                    (self.work / "done.new").replace(self.work / "done.json")
            self._fetch_linked()
            gaps = self._gaps() if self.notes or not settled else {}
            if gaps and by_hand:
                self._ask_for(by_hand)
            elif gaps and not self.faults:
                self.faults += [f"Its {part} part is not whole: {why}" for part, why in gaps.items()]
                self.faults.append("Add --again to unpack or download everything once more.")

    def _gaps(self) -> dict[str, str]:
        return status(self.source, self.root, self.parts).gaps

    def _downloads(self) -> list[list[Download]]:
        """The catalogue's files and any other archive in the folder. A split zip's pieces go together."""
        known = {entry.file for entry in self.source.downloads}
        groups: dict[tuple[str, bool], list[Download]] = {}
        others = sorted(n for n in Folder(self.root).names(self.root, archives.PATTERN) if n not in known)
        for entry in (
            *self.source.downloads,
            *(Download(file=n, into=archives.stem(n) or "") for n in others),
        ):
            split = entry.file[-3:].isdigit()
            groups.setdefault((entry.file[:-3] if split else entry.file, split), []).append(entry)
        return list(groups.values())

    def _url(self, path: str, url: str | None) -> str | None:
        return f"{self.mirror.rstrip('/')}/{self.source.name}/{quote(path)}" if self.mirror else url

    def _install(self, pieces: list[Download], absent: list[Download]) -> str:
        """Download the absent pieces, check them all and unpack them. Returns a witness."""
        first, packed = pieces[0], archives.stem(pieces[0].file) is not None
        paths = [self.work / f"{p.file}.part" if p in absent else self.root / p.file for p in pieces]
        suspects = paths
        try:
            for piece, path in zip(pieces, paths, strict=True):
                if piece in absent and not self._borrow(piece, path):
                    self._download(piece, path, packed)
                suspects = [path]
                transfer.verify(path, piece)
                if isinstance(piece.size, int) and (size := path.stat().st_size) != piece.size:
                    self._note(f"warning: {piece.file} has {size:,} bytes; others report {piece.size:,}")
            suspects = paths
            witness = self._unpack(first, paths) if packed else first.file
        except (transfer.BadFileError, archives.BadArchiveError) as error:
            raise StcurateError(f"{error} {self._set_aside(suspects)}") from None
        for piece in absent:
            (self.work / f"{piece.file}.part").rename(self.root / piece.file)
            (self.work / f"{piece.file}.version").unlink(missing_ok=True)
        if not packed:
            self._note(f"{first.file}: {_checked(first)}")
        return witness

    def _download(self, piece: Download, part: Path, packed: bool) -> None:
        try:
            transfer.download(self.client, self._url(piece.file, piece.url) or "", part, unpacked=packed)
        except StcurateError as error:
            raise StcurateError(f"{error} To get it by hand, see {self.source.page}") from None

    def _borrow(self, piece: Download, part: Path) -> bool:
        """Link the file from another source that has the same download, as TextOCR and TextVQA do."""
        for other in catalogue.catalogue().values():
            if piece.url and any((d.file, d.url) == (piece.file, piece.url) for d in other.downloads):
                file = self.root.parent / other.name / piece.file
                with suppress(OSError, transfer.BadFileError):
                    transfer.verify(file, piece)
                    os.link(file, part)
        return part.exists() and part.stat().st_nlink > 1

    def _set_aside(self, files: list[Path]) -> str:
        """A bad download is kept under another name. A user's own file is left as it is."""
        ours = [file for file in files if file.parent == self.work]
        for file in ours:
            file.replace(file.with_suffix(".rejected"))
        if ours:
            return f"The download is kept as {ours[0].with_suffix('.rejected')}. See {self.source.page}"
        return f"Delete it from {self.root}, and get it again from {self.source.page}"

    def _unpack(self, entry: Download, pieces: list[Path]) -> str:
        with self._scratch() as staged:
            (staged / entry.into).mkdir(exist_ok=True)
            made = archives.unpack(pieces, staged / entry.into, entry.file)
            differing = archives.move_in(staged, self.root)
        self._note(f"{entry.file}: {_checked(entry)}, {made.files:,} files unpacked")
        if made.links:
            self._note(f"warning: {made.links:,} links in {entry.file} were left out")
        if differing:
            self._note(
                f"warning: {len(differing):,} files already there differ from those in {entry.file}, such as "
                f"{differing[0]}. They were kept: delete them and add --again to get the archive's"
            )
        return Path(entry.into, made.last).as_posix()

    def _fetch_linked(self) -> None:
        adapter = adapter_of(self.source.name)
        if not hasattr(adapter, "linked_files"):
            return
        with suppress(Absent):  # the listing could not be had, which is a fault already
            links = [
                (self._url(path, url) or url, path) for url, path in adapter.linked_files(Folder(self.root))
            ]
            with self._locked(), self._scratch() as scratch:
                new, dead = linked.fetch_linked(self.client, links, self.root, scratch, again=self.again)
            if new or dead:
                where = f", listed in {self.root / linked.DEAD_LINKS}" if dead else ""
                self._note(f"{new:,} of {len(links):,} images downloaded, {dead:,} dead links{where}")

    def _ask_for(self, files: list[Download]) -> None:
        how = "needs a free account" if self.source.account else "has no direct links"
        self.faults.append(f"{self.source.page} {how}. Download from there:")
        self.faults += [f"  {entry.file}" for entry in files]
        self.faults.append(
            f"Put the files in {self.root.resolve()}, and run this again to verify and unpack them."
        )
        if open_files := [
            d.file for d in self.source.downloads if d.optional and d.url and not self.optional
        ]:
            self.faults.append(f"--optional adds {' and '.join(open_files)}, for which no account is needed.")

    def _note(self, text: str) -> None:
        self.notes.append(text)
        progress.say(f"{self.source.name}: {text}")

    def _read_done(self) -> _Done:
        try:
            done = msgspec.json.decode((self.work / "done.json").read_bytes(), type=_Done)
        except (FileNotFoundError, msgspec.DecodeError):  # it only saves work, so start afresh
            return _Done()
        if done.format > FORMAT:
            raise StcurateError(f"{self.work}: format {done.format} is of a newer stcurate. Upgrade it.")
        return done

    @contextmanager
    def _noting_faults(self, file: str = "") -> Iterator[None]:
        try:
            yield
        except (StcurateError, OSError) as error:
            self.faults.append(f"{file}: {error}" if file else str(error))

    @contextmanager
    def _locked(self) -> Iterator[None]:
        self.work.mkdir(parents=True, exist_ok=True)
        try:
            with FileLock(self.work / "lock", timeout=0):
                yield
        except Timeout:
            raise StcurateError(f"Another fetch is at work in {self.root}. Wait for it to end.") from None

    @contextmanager
    def _scratch(self) -> Iterator[Path]:
        folder = self.work / "staging"
        shutil.rmtree(folder, ignore_errors=True)  # what a killed run left
        folder.mkdir()
        try:
            yield folder
        finally:
            shutil.rmtree(folder, ignore_errors=True)


def _checked(entry: Download) -> str:
    return "checksum verified" if entry.checksums else "no checksum is known"
