"""What is known about each public source, from `manifests/<source>.toml`."""

from functools import cache
from typing import Literal

from stcurate.errors import unknown
from stcurate.settings import Settings, bundled, read_toml, validated


class Download(Settings, frozen=True, kw_only=True):
    file: str
    url: str | None = None  # None: it has to be fetched by hand, from the source's page
    into: str = ""  # the subfolder that an archive is unpacked in
    md5: str | None = None
    sha256: str | None = None
    size: int | str | None = None  # in bytes; text, such as "6.6 GB", is a rounded figure
    part: str = ""  # the only part that needs it, where a recipe may want a test set alone
    optional: bool = False  # of a second release: unpacked when on disk, and downloaded only on request

    @property
    def checksums(self) -> dict[str, str]:
        return {name: value for name, value in (("md5", self.md5), ("sha256", self.sha256)) if value}

    @property
    def bytes(self) -> int | None:
        if not isinstance(self.size, str):
            return self.size
        number, unit = self.size.split()
        return round(float(number) * {"MB": 1e6, "GB": 1e9}[unit])


class Benchmark(Settings, frozen=True, kw_only=True):
    """A named variant of a test set. The name ends in its count."""

    name: str
    part: str = "test"
    labels: str = ""  # only labels that this pattern matches whole belong to it
    optional: bool = False  # built when on disk, and not asked for otherwise

    @property
    def count(self) -> int:
        return int(self.name.rpartition("-")[2])


class Published(Settings, frozen=True, kw_only=True):
    """Counts of the training part in the literature. Text, such as "43K", is a rounded figure."""

    raw: int | str | None = None
    train: int | str | None = None
    by: str = ""


class Source(Settings, frozen=True, kw_only=True):
    name: str
    title: str
    year: int
    page: str
    licence: str
    commercial: bool | None = None  # whether the stated terms allow commercial use; None when unstated
    account: bool = False
    by_hand: str = ""  # what to tell a user who has to download it, beyond its page and its files
    bibtex: str
    parts: tuple[Literal["train", "val", "test", "unlabeled"], ...] = ()  # besides its benchmarks
    optional_parts: tuple[Literal["val", "test"], ...] = ()  # built when on disk, and not asked for otherwise
    benchmarks: tuple[Benchmark, ...] = ()
    contains: tuple[str, ...] = ()  # sources whose images it holds, perhaps those of their test sets too
    shares_photos: tuple[str, ...] = ()  # sources that draw on the same collection of photos
    dont_care: str = ""  # labels in which this pattern occurs are don't-care
    exif: Literal["stored", "upright", "unknown"]  # the frame of its outlines; "unknown" lets them decide
    published: Published = Published()
    downloads: tuple[Download, ...] = ()

    @property
    def access(self) -> Literal["direct", "by hand", "account"]:
        """Say whether `fetch` can download the source alone, or what its user has to do."""
        if self.account:
            return "account"
        needed = [entry for entry in self.downloads if not entry.optional]
        return "direct" if needed and all(entry.url for entry in needed) else "by hand"


@cache
def catalogue() -> dict[str, Source]:
    """Return every source by its name, oldest first."""
    files = bundled("manifests").glob("*.toml")
    entries = [validated({"name": file.stem} | read_toml(file), Source, str(file)) for file in files]
    return {entry.name: entry for entry in sorted(entries, key=lambda entry: (entry.year, entry.name))}


def source(name: str, where: str = "") -> Source:
    if name not in catalogue():
        raise unknown("source", name, catalogue(), where)
    return catalogue()[name]


def contained_in(name: str) -> list[str]:
    """List the sources whose images this one holds, directly or by way of another that it holds."""
    inner = source(name).contains
    return list(dict.fromkeys([*inner, *(deeper for other in inner for deeper in contained_in(other))]))


def overlaps(name: str) -> dict[str, list[str]]:
    """Return the sources that have images in common with this one, by how they are related."""
    others = catalogue().values()
    sharing = [other.name for other in others if name in other.shares_photos]
    found = {
        "contains": contained_in(name),
        "is in": [other.name for other in others if name in contained_in(other.name)],
        "shares photos with": [*source(name).shares_photos, *sharing],
    }
    return {relation: names for relation, names in found.items() if names}


def benchmark(name: str, where: str = "") -> tuple[Source, Benchmark]:
    known = {variant.name: (entry, variant) for entry in catalogue().values() for variant in entry.benchmarks}
    if name not in known:
        raise unknown("benchmark", name, known, where)
    return known[name]
