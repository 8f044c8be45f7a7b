"""Fetching one source into its folder.

Work in progress stays in the source's `.fetch` folder. A download gets its name, and an archive's files
their places, only once it has passed every check and has been unpacked to its end.
"""

import os
import re
import shutil
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import quote

import httpx2
import msgspec

from stcurate import catalogue, progress
from stcurate.adapters.base import adapter_of
from stcurate.catalogue import Download, Source
from stcurate.errors import Absent, StcurateError
from stcurate.fetching import archives, linked, transfer
from stcurate.fetching.status import source_status
from stcurate.store.files import check_format, locked, write_json
from stcurate.store.folder import ARCHIVES, Folder

WORK_FOLDER = ".fetch"
FORMAT = 1


class _Installed(msgspec.Struct):
    """What earlier runs installed. A download counts as installed while the file noted for it exists."""

    format: int = FORMAT
    marker_files: dict[str, str] = msgspec.field(default_factory=dict, name="witnesses")


@dataclass
class SourceFetcher:
    """Fetches the given parts of a source. `mirror`, `optional` and `again` are the command's options."""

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
        return self.root / WORK_FOLDER

    def run(self) -> None:
        """Fetch what is lacking. Whatever goes wrong is added to `faults`."""
        with self._noting_faults():
            installed = self._read_installed()
            unpacked_by_user = not installed.marker_files and not self.again and not self._gaps()
            by_hand: list[Download] = []
            for pieces in self._downloads():
                if self._is_installed(pieces[0], installed):
                    continue
                absent = [piece for piece in pieces if not (self.root / piece.file).exists()]
                if absent and not self._should_download(pieces[0], unpacked_by_user):
                    continue
                if without_link := [piece for piece in absent if not self._url(piece.file, piece.url)]:
                    by_hand += [piece for piece in without_link if not piece.optional]
                    continue
                with self._noting_faults(pieces[0].file), self._locked():
                    installed.marker_files[pieces[0].file] = self._install(pieces, absent)
                    write_json(self.work / "done.json", installed)
            self._fetch_linked()
            if self.notes or not unpacked_by_user:
                self._report_gaps(by_hand)

    def _is_installed(self, entry: Download, installed: _Installed) -> bool:
        marker = installed.marker_files.get(entry.file)
        return not self.again and marker is not None and (self.root / marker).exists()

    def _should_download(self, entry: Download, unpacked_by_user: bool) -> bool:
        if entry.part and entry.part not in self.parts:
            return False
        return self.optional if entry.optional else not unpacked_by_user

    def _gaps(self) -> dict[str, str]:
        return source_status(self.source, self.root, self.parts).gaps

    def _report_gaps(self, by_hand: list[Download]) -> None:
        gaps = self._gaps()
        nothing_to_download = not self.source.downloads and not self.notes
        if gaps and (by_hand or nothing_to_download):
            self._ask_for(by_hand)
        elif gaps and not self.faults:
            self.faults += [f"Its {part} part is not whole: {why}" for part, why in gaps.items()]
            self.faults.append("Add --again to unpack or download everything once more.")

    def _downloads(self) -> list[list[Download]]:
        """List the catalogue's files and any other archive in the folder, a split zip's pieces together."""
        entries = list(self.source.downloads)
        known = {entry.file for entry in entries}
        for name in sorted(Folder(self.root).names(self.root, ARCHIVES)):
            if name not in known:
                entries.append(Download(file=name, into=archives.stem(name) or ""))
        groups: dict[str, list[Download]] = {}
        for entry in entries:
            without_piece_number = re.sub(r"\d{3}$", "", entry.file)
            groups.setdefault(without_piece_number, []).append(entry)
        return list(groups.values())

    def _url(self, path: str, url: str | None) -> str | None:
        return f"{self.mirror.rstrip('/')}/{self.source.name}/{quote(path)}" if self.mirror else url

    def _install(self, pieces: list[Download], absent: list[Download]) -> str:
        """Download the absent pieces, check them all and unpack them. Return one of the installed files."""
        first = pieces[0]
        is_archive = archives.stem(first.file) is not None
        paths = [self.work / f"{p.file}.part" if p in absent else self.root / p.file for p in pieces]
        suspects = paths  # the files to blame if the step at hand fails
        try:
            for piece, path in zip(pieces, paths, strict=True):
                if piece in absent and not self._link_shared(piece, path):
                    self._download(piece, path, is_archive)
                suspects = [path]
                transfer.verify(path, piece)
                size = path.stat().st_size
                if isinstance(piece.size, int) and size != piece.size:
                    self._note(f"warning: {piece.file} has {size:,} bytes; others report {piece.size:,}")
            suspects = paths
            marker = self._unpack(first, paths) if is_archive else first.file
        except (transfer.BadFileError, archives.BadArchiveError) as error:
            raise StcurateError(f"{error} {self._set_aside(suspects)}") from None
        for piece in absent:
            (self.work / f"{piece.file}.part").rename(self.root / piece.file)
            (self.work / f"{piece.file}.version").unlink(missing_ok=True)
        if not is_archive:
            self._note(f"{first.file}: {_checksum_note(first)}")
        return marker

    def _download(self, piece: Download, part: Path, is_archive: bool) -> None:
        try:
            transfer.download(
                self.client, self._url(piece.file, piece.url) or "", part, is_archive=is_archive
            )
        except StcurateError as error:
            raise StcurateError(f"{error} To get it by hand, see {self.source.page}") from None

    def _link_shared(self, piece: Download, part: Path) -> bool:
        """Link the file from another source that has the same download, as TextOCR and TextVQA do."""
        for other in catalogue.catalogue().values():
            if piece.url and any((d.file, d.url) == (piece.file, piece.url) for d in other.downloads):
                file = self.root.parent / other.name / piece.file
                with suppress(OSError, transfer.BadFileError):
                    transfer.verify(file, piece)
                    os.link(file, part)
        return part.exists() and part.stat().st_nlink > 1

    def _set_aside(self, files: list[Path]) -> str:
        """Rename a bad download, leave a user's own file as it is, and return what to tell the user."""
        ours = [file for file in files if file.parent == self.work]
        for file in ours:
            file.replace(file.with_suffix(".rejected"))
        if ours:
            return f"The download is kept as {ours[0].with_suffix('.rejected')}. See {self.source.page}"
        return f"Delete it from {self.root}, and get it again from {self.source.page}"

    def _unpack(self, entry: Download, pieces: list[Path]) -> str:
        with self._scratch() as staged:
            (staged / entry.into).mkdir(exist_ok=True)
            unpacked = archives.unpack(pieces, staged / entry.into, entry.file)
            differing = archives.move_in(staged, self.root)
        self._note(f"{entry.file}: {_checksum_note(entry)}, {unpacked.files:,} files unpacked")
        if unpacked.links:
            self._note(f"warning: {unpacked.links:,} links in {entry.file} were left out")
        if differing:
            self._note(
                f"warning: {len(differing):,} files already there differ from those in {entry.file}, such as "
                f"{differing[0]}. They were kept: delete them and add --again to get the archive's"
            )
        return Path(entry.into, unpacked.last_file).as_posix()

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
        self.faults.append(f"{self.source.page} {how}. {self.source.by_hand or 'Download from there:'}")
        self.faults += [f"  {entry.file}" for entry in files]
        self.faults.append(
            f"Put the files in {self.root.resolve()}, and run this again to verify and unpack them."
        )
        open_files = [entry.file for entry in self.source.downloads if entry.optional and entry.url]
        if open_files and not self.optional:
            self.faults.append(f"--optional adds {' and '.join(open_files)}, for which no account is needed.")

    def _note(self, text: str) -> None:
        self.notes.append(text)
        progress.say(f"{self.source.name}: {text}")

    def _read_installed(self) -> _Installed:
        try:
            installed = msgspec.json.decode((self.work / "done.json").read_bytes(), type=_Installed)
        except (FileNotFoundError, msgspec.DecodeError):  # it only saves work, so start afresh
            return _Installed()
        check_format(self.work / "done.json", installed.format, FORMAT)
        return installed

    @contextmanager
    def _noting_faults(self, file: str = "") -> Iterator[None]:
        try:
            yield
        except (StcurateError, OSError) as error:
            self.faults.append(f"{file}: {error}" if file else str(error))

    def _locked(self) -> AbstractContextManager[None]:
        return locked(self.work / "lock", f"Another fetch is at work in {self.root}. Wait for it to end.")

    @contextmanager
    def _scratch(self) -> Iterator[Path]:
        folder = self.work / "staging"
        shutil.rmtree(folder, ignore_errors=True)  # what a killed run left
        folder.mkdir()
        try:
            yield folder
        finally:
            shutil.rmtree(folder, ignore_errors=True)


def _checksum_note(entry: Download) -> str:
    return "checksum verified" if entry.checksums else "no checksum is known"
