"""What an input holds. Files are known by their content, since everyone names them differently."""

import os
import re
from codecs import BOM_UTF8
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from pathlib import Path, PurePath

from msgspec.structs import replace

from stcurate.adapters.folder import natural
from stcurate.adapters.own import disk, names, overlap, sidecars, stores, structured, tables
from stcurate.adapters.own.found import ENCODING_REMEDY, Found, Listing, lines
from stcurate.adapters.own.gather import Gatherer
from stcurate.adapters.own.sidecars import Sidecar, Sidecars
from stcurate.adapters.own.workbooks import read_workbook
from stcurate.errors import AnnotationError, MissingDataError, StcurateError
from stcurate.recipe import Input
from stcurate.store import manifest, publish
from stcurate.store.builds import is_build
from stcurate.store.containers import local_path
from stcurate.store.datasets import EXPORT_FILE, find_sets, stated_split, walk
from stcurate.store.records import DATA_FILE

_READ = {".txt", ".tsv", ".csv", ".tab", ".lst", ".list", ".json", ".jsonl", ".ndjson", ".xlsx", ".parquet"}
_NOT_READ = {".xml", ".mat", ".xls", ".ods", ".pkl", ".pickle", ".npy", ".npz", ".h5", ".arrow", ".box"}
_ARCHIVES = {".zip", ".tar", ".gz", ".tgz", ".7z", ".rar", ".bz2", ".xz"}
_OTHER_IMAGES = {".heic", ".heif", ".avif", ".jxl", ".jp2", ".svg", ".pdf"}
_PAPERWORK = re.compile(
    rf"(read_?me|licen[cs]e|copying|notice|citation|changelog|requirements)\b.*|(dict|charset)\.txt|~\$.*|{EXPORT_FILE}",
    re.IGNORECASE,
)
# Lists that name images without labelling them: PPOCRLabel's state, ICDAR's corners, Kaggle's template.
_BY_PRODUCTS = {"filestate.txt", "cache.cach", "coords.txt", "sample_submission.csv"}
_FORMATS = (
    "stcurate reads lists of image and label, JSON Lines, PaddleOCR, ICDAR, LabelMe, MMOCR, Parquet and LMDB"
)


class Survey:
    """Reads one input. `found` are its samples, and `notes` say what was passed over."""

    def __init__(self, spec: Input) -> None:
        self.path = path = local_path(spec.path).expanduser()
        if not path.exists():
            raise MissingDataError(f"{path}: no such file or folder.")
        whole = path.is_dir() or path.name == DATA_FILE or _is_of_build(path)
        self.top = Path(os.path.realpath(path if path.is_dir() else path.parent))
        if spec.format == "auto" and (self.top / EXPORT_FILE).exists():
            spec = replace(spec, format="plain")
        self.spec, self.gather = spec, Gatherer(spec, self.top)
        self.found: list[Found] = []
        self.notes: list[str] = []
        self.unknown: list[Path] = []  # may hold labels, in a form that is not recognised
        self.passed: list[Path] = []  # recognised, and not needed
        if whole:
            self._read_folder()
        else:
            self._read_file(self.top / path.name)

    def _read_file(self, file: Path) -> None:
        if disk.is_image(file.name):
            self._read_images([names.text(file.name)], alone=True)
        elif file.suffix.lower() in _ARCHIVES:
            raise AnnotationError(f"{self.path}: an archive. Unpack it, and name the folder.")
        elif file.suffix.lower() in (".mdb", ".lmdb"):
            raise AnnotationError(
                f"{self.path}: an LMDB is read as a folder that holds {DATA_FILE}. Name that."
            )
        elif file.is_file():
            self._read_labels([file], alone=True)
        if not self.found:
            raise self._unrecognised([file])

    def _read_folder(self) -> None:
        if _is_build(self.top) or (self.top / DATA_FILE).is_file():
            self._read_lmdbs(self.top, [])
            return
        files, lmdbs, ours = self._walk()
        others = sorted(
            (Path(file) for file in files if not disk.is_image(file)), key=lambda f: _order(self._relative(f))
        )
        self.gather.unnamed = set(map(self._relative, filter(disk.is_image, files)))
        if lmdbs:
            self._read_lmdbs(self.top, ours)
        if self.spec.format not in ("photos", "crops"):
            self._read_labels([file for file in others if _may_hold_labels(file)], alone=False)
        if self.unknown and not self.found and self.spec.split != "unlabeled":
            raise self._unrecognised(self.unknown)
        self._read_images(sorted(self.gather.unnamed, key=_order), alone=not self.found)
        if not self.found:
            self.found = [found for at in ours for found in Survey(replace(self.spec, path=str(at))).found]
            ours = []
        if not self.found:
            packed = any(file.suffix.lower() in _ARCHIVES for file in others)
            raise MissingDataError(
                f"{self.path}: no labels and no images." + " Unpack its archives." * packed
            )
        self._note("label files in no known format, which were not read", self.unknown)
        self._note("label files that were not read, as they add nothing to the others", self.passed)
        self._note("builds and exports that were not read", ours)
        self._note(
            "images in formats that are not read", (f for f in others if f.suffix.lower() in _OTHER_IMAGES)
        )

    def _walk(self) -> tuple[list[str], bool, list[Path]]:
        """Every file outside LMDBs, whether there are any of those, and the builds and exports below."""
        files: list[str] = []
        lmdbs, ours = False, []
        for folder, folders, inside in walk(self.top):
            if folder != self.top and (_is_build(folder) or EXPORT_FILE in inside):
                ours.append(folder)
                folders.clear()
                continue
            lmdbs = lmdbs or DATA_FILE in inside
            files += map(os.path.join(folder, "").__add__, inside)
        return files, lmdbs, ours

    def _relative(self, file: Path | str) -> str:
        return names.text(str(file)[len(str(self.top)) :].lstrip(os.sep))

    def _read_lmdbs(self, top: Path, ours: Sequence[Path]) -> None:
        for stored in find_sets(top):
            if any(stored.path.is_relative_to(folder) for folder in ours):
                continue
            alone = stored.path == top
            split = self.gather.split if alone else stored.split or self.gather.split
            labeled = split != "unlabeled" and stores.has_labels(stored.path)
            outer = names.dataset(top)
            name = names.text(stored.name)
            records = stores.read_lmdb(stored.path, labeled=labeled)
            if (first := next(records, None)) is None:
                self.notes.append(f"{stored.path}: an LMDB with no samples.")
                continue
            kept = name if _is_build(top) else names.telling(name)
            self.found.append(
                Found(
                    file=stored.path,
                    dataset=outer if alone or not kept else (*outer, kept),
                    split=split,
                    what="a stcurate build" if _is_build(top) else "an LMDB" if alone else "a tree of LMDBs",
                    root=stored.path,
                    records=chain([first], records),
                    container="lmdb",
                    scope=split or "",
                    labeled=labeled,
                )
            )

    def _read_labels(self, files: Sequence[Path], *, alone: bool) -> None:
        listings: dict[Path, Listing] = {}
        texts: dict[Path, list[Path]] = defaultdict(list)  # by folder, the files that are named after images
        labelme: dict[Path, list[Sidecar]] = defaultdict(list)
        stems = {image.rpartition("/")[2].rpartition(".")[0].lower() for image in self.gather.unnamed}
        for file in files:
            suffix, listing = file.suffix.lower(), None
            if not alone and _is_by_product(file):
                self.passed.append(file)
                continue
            if suffix == ".parquet":
                listing, embedded = stores.read_parquet(file, self.spec)
                if listing and embedded:
                    self._read_embedded(file, listing)
                    continue
            elif suffix == ".xlsx":
                listing = read_workbook(file, self.spec)
            elif suffix not in _NOT_READ and file.is_file():
                named = suffix == ".txt" and sidecars.image_stem(file).lower() in stems
                kind = self._recognise(file, named=named)
                if isinstance(kind, Sidecar):
                    labelme[file.parent].append(kind)
                    continue
                if kind is True:
                    texts[file.parent].append(file)
                    continue
                listing = kind or None
            if listing:
                listings[file] = listing
            else:
                self.unknown.append(file)

        found = self._read_lists(listings, others=bool(texts or labelme))
        for group in labelme.values():
            found += self.gather.sidecars([one.file for one in group], Sidecars("LabelMe", iter(group)))
        for named_files in texts.values():
            if read := sidecars.read_texts(named_files, self.spec):
                found += self.gather.sidecars(named_files, read)
            else:
                self.unknown += named_files
        needless = overlap.repeats([one for one in found if one.labeled])
        found = [one for one in found if not any(one is other for other in needless)]
        self.passed += sorted({one.file for one in needless} - {one.file for one in found})
        self.found += found

    def _recognise(self, file: Path, *, named: bool) -> Listing | Sidecar | bool:
        """A list of many images; one LabelMe file; True for the text of one image; otherwise False."""
        spec = self.spec
        if _is_document(file):
            document = structured.read_document(file, spec)
            if sidecars.is_labelme(document):
                return sidecars.read_labelme(file, document)
            return structured.from_document(file, spec, document) or False
        sample = [line for _, line in islice(lines(file, spec), tables.SAMPLE)]
        if sample and "\0" in sample[0]:
            raise AnnotationError(f"{file}:1: zero bytes, so not text in {spec.encoding}. {ENCODING_REMEDY}")
        if sample and sidecars.is_outlines(sample[0]):
            return True
        if (named or file.name.lower().startswith("gt_")) and not any(map(tables.names_an_image, sample)):
            return True
        if file.suffix.lower() in (".jsonl", ".ndjson") or (sample and re.match(r'\s*\{\s*"', sample[0])):
            return structured.read_json_lines(file, spec) or False
        if spec.format != "plain" and 2 * sum(map(structured.is_paddle_line, sample)) > len(sample):
            return structured.read_paddle(file, spec)
        return tables.read_table(file, spec, sample) or False

    def _read_lists(self, listings: dict[Path, Listing], *, others: bool) -> list[Found]:
        """Lists of images alone come first: beside labels, all that they can say is each image's split."""
        labeled = {file: listing for file, listing in listings.items() if listing.labeled}
        bare = {file: listing for file, listing in listings.items() if not listing.labeled}
        if not (labeled or others or self.found):
            if self.path.is_dir():
                self.passed += bare
                return []
            return [found for file, listing in bare.items() for found in self.gather.listing(file, listing)]
        unnamed = set(self.gather.unnamed) if bare else self.gather.unnamed
        for file, listing in bare.items():
            if not self.gather.stated(file):
                self.passed.append(file)
                continue
            for found in self.gather.listing(file, listing):
                self.gather.listed |= {record.image: str(found.split) for record in found.records}
        self.gather.unnamed = unnamed
        return [found for file, listing in labeled.items() for found in self.gather.listing(file, listing)]

    def _read_embedded(self, file: Path, listing: Listing) -> None:
        name, stated = self._relative(file), self.gather.stated(file)
        rows = ((n, replace(r, image=name + r.image), split or stated) for n, r, split in listing.rows)
        self.found += self.gather.by_split(file, listing._replace(rows=rows), "parquet")

    def _read_images(self, images: Sequence[str], *, alone: bool) -> None:
        """Images that no label names. Beside labels, they count only if their folder gives them a use."""
        groups: dict[str | None, list[str]] = defaultdict(list)
        for image in images:
            if self.spec.split == "test" or alone:
                groups["test" if self.spec.split == "test" else "unlabeled"].append(image)
            else:
                split = stated_split(PurePath(image).parent) or self.gather.split
                groups[split if split in ("test", "unlabeled") else None].append(image)
        self._note("images that no label names, which were not read", groups.pop(None, []))
        for split, members in groups.items():
            crops = split == "test" or self.spec.format == "crops"
            self.found.append(self.gather.images(members, str(split), crops=crops))

    def _note(self, what: str, files: Iterable[Path | str]) -> None:
        if listed := [file if isinstance(file, str) else self._relative(file) for file in files]:
            self.notes.append(f"{names.text(self.path)}: {what}: {_some(listed)}.")

    def _unrecognised(self, files: Sequence[Path]) -> StcurateError:
        if not self.path.is_dir():
            first = next(_first_line(files[0], self.spec), None)
            place, found = (f":{first[0]}", f" It starts with {first[1][:80]!r}.") if first else ("", "")
            return AnnotationError(
                f"{self.path}{place}: no labels in a known format.{found} {_FORMATS}. "
                "In a table, name the columns with --columns IMAGE,LABEL."
            )
        return AnnotationError(
            f"{self.path}: labels in no known format: {_some(list(map(self._relative, files)))}. {_FORMATS}. "
            "If its images are meant to have no labels, add --format photos or --format crops."
        )


def _order(relative: str) -> tuple[tuple[list[str], str], ...]:
    """A folder's files come before those of its subfolders, and `img_2` before `img_10`."""
    folder, _, name = relative.rpartition("/")
    return natural(folder), natural(name)


def _is_document(file: Path) -> bool:
    """Whether it is one JSON document, whose one line may be very long, rather than lines of any kind."""
    if file.suffix.lower() not in (".json", ".jsonl", ".ndjson"):
        return False
    with file.open("rb") as stream:
        start = stream.read(1 << 16).removeprefix(BOM_UTF8).lstrip()
    if file.suffix.lower() == ".json":
        return not re.match(rb'\{"[^\n]*\}\s*\n\{', start)
    return start[:1] == b"["


def _first_line(file: Path, spec: Input) -> Iterator[tuple[int, str]]:
    if file.is_file() and file.suffix.lower() not in {*_NOT_READ, ".json", ".xlsx", ".parquet"}:
        yield from islice(lines(file, spec), 1)


def _some(listed: Sequence[str]) -> str:
    return ", ".join(listed[:8]) + (f" and {len(listed) - 8:,} more" if len(listed) > 8 else "")


def _is_build(folder: Path) -> bool:
    """Anyone's folder may hold a `build.json`."""
    return is_build(folder) and ((folder / manifest.FILE).exists() or publish.is_pending(folder))


def _is_of_build(file: Path) -> bool:
    return file.name in (publish.INFO_FILE, manifest.FILE) and _is_build(file.parent)


def _may_hold_labels(file: Path) -> bool:
    suffix = file.suffix.lower()
    if _PAPERWORK.fullmatch(file.name):
        return False
    return suffix in _READ or suffix in _NOT_READ or (suffix in ("", ".dat") and not names.telling(file.stem))


def _is_by_product(file: Path) -> bool:
    """PPOCRLabel's `rec_gt.txt` lists crops of the words that its `Label.txt` outlines."""
    name = file.name.lower()
    return name in _BY_PRODUCTS or (name == "rec_gt.txt" and file.with_name("Label.txt").exists())
