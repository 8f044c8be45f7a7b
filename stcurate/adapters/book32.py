"""Book32: a listing of book covers, each of which is fetched from its own URL. They have no word labels."""

import csv
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from stcurate.errors import Absent, AnnotationError
from stcurate.formats.records import Annotations, Record
from stcurate.store.folder import Folder

_FULL_LISTING = "book32-listing.csv"
_PARTIAL_LISTINGS = ("book30-listing-train.csv", "book30-listing-test.csv")


class _Cover(NamedTuple):
    name: str
    url: str
    path: str  # where it is, or else where it belongs
    on_disk: bool


def read(folder: Folder, part: str) -> Annotations:
    listings = _listings(folder)
    records = (
        Record(cover.path, None, photo=f"book32/{cover.name}", reason=None if cover.on_disk else "dead_link")
        for cover in _covers(folder, listings)
    )
    return Annotations(records, " and ".join(listing.name for listing in listings))


def linked_files(folder: Folder) -> Iterator[tuple[str, str]]:
    """Yield each cover's URL, and its path below the source's folder."""
    urls = {cover.path: cover.url for cover in _covers(folder, _listings(folder))}
    return ((url, path) for path, url in urls.items())


def _listings(folder: Folder) -> list[Path]:
    if full := folder.optional(_FULL_LISTING):
        return [full]
    if partial := list(filter(None, map(folder.optional, _PARTIAL_LISTINGS))):
        return partial
    raise Absent(f"no {_FULL_LISTING}")


def _covers(folder: Folder, listings: list[Path]) -> Iterator[_Cover]:
    prefixes: dict[str, str] = {}  # the folder of each cover; the shallowest, if it lies in several
    for place in folder.holding("*.jpg"):
        prefixes = dict.fromkeys(folder.names(place, "*.jpg"), folder.prefix(place)) | prefixes
    on_disk = set(prefixes)
    for listing in listings:
        for name, url, category in _rows(listing):  # a cover that is listed twice has one place
            prefix = prefixes.setdefault(name, f"{category}/")
            yield _Cover(name, url, prefix + name, name in on_disk)


def _rows(listing: Path) -> Iterator[tuple[str, str, str]]:
    with listing.open(encoding="utf-8-sig", errors="replace", newline="") as file:  # titles are not all UTF-8
        rows = csv.reader(file)
        try:
            for row in rows:
                if not "".join(row).strip():
                    continue
                if len(row) != 7 or not row[2].startswith(("http://", "https://")):
                    raise csv.Error("expected seven fields between commas, the third a URL")
                _, name, url, _, _, _, category = row
                if not (_is_file_name(name) and _is_file_name(category)):
                    raise csv.Error(f"'{category}' and '{name}' cannot name a folder and a file in it")
                yield name, url, category
        except csv.Error as error:
            raise AnnotationError(f"{listing}:{rows.line_num}: {error}. Download it again.") from None


def _is_file_name(text: str) -> bool:
    return bool(text.strip(". ")) and not set(text) & set("/\\:\0")
