"""`predict`: a model's reading of every image in files, folders, LMDBs and builds."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from stcurate import images, progress
from stcurate.errors import StcurateError
from stcurate.formats.predictions import Prediction, refuse_other_file, write_predictions
from stcurate.inference.loading import load
from stcurate.inference.model import Model
from stcurate.store.builds import Build, open_build
from stcurate.store.files import refuse_url
from stcurate.store.folder import natural
from stcurate.store.lmdbs import DATA_FILE
from stcurate.store.sets import StoredSet, find_sets, is_own_build, walk
from stcurate.store.splits import path_text

if TYPE_CHECKING:
    import pyarrow as pa

    from stcurate.store.where import Where

Input = Build | Path | str

_ROWS_AT_ONCE = 1 << 14  # that are held as Python objects


class _ImageFiles(NamedTuple):
    files: list[Path]

    def size(self) -> int:
        return len(self.files)

    def predictions(self, model: Model) -> Iterator[Prediction]:
        readings = model.stream(map(_contents, self.files))
        for file, (text, confidence) in zip(self.files, readings, strict=True):
            yield Prediction(id=path_text(str(file)), prediction=text, confidence=confidence)


class _LmdbSamples(NamedTuple):
    lmdb: Path
    rows: "pa.Table"  # with the columns of a `Prediction` that name a sample

    def size(self) -> int:
        return len(self.rows)

    def predictions(self, model: Model) -> Iterator[Prediction]:
        readings = model.read_lmdb(self.lmdb, map(int, self.rows["index"].to_numpy()))
        rows = chain.from_iterable(batch.to_pylist() for batch in self.rows.to_batches(_ROWS_AT_ONCE))
        for row, (text, confidence) in zip(rows, readings, strict=True):
            yield Prediction(**row, prediction=text, confidence=confidence)


ImageGroup = _ImageFiles | _LmdbSamples


def predict(
    model: Model | Path | str,
    *paths: Input | Iterable[Input],
    where: str | None = None,
    out: Path | str | None = None,
    device: str = "auto",
    precision: str = "float32",
    workers: int | None = None,
    weights: Path | str | None = None,
) -> list[Prediction]:
    """Read images, folders of them, LMDBs or builds. `out` receives the predictions in `eval`'s format."""
    if out is not None:
        refuse_url(out)
        refuse_other_file(Path(out))
    flat = [each for path in paths for each in ([path] if isinstance(path, Build | str | PathLike) else path)]
    groups = find_images(flat, where)
    if not isinstance(model, Model):
        model = load(model, device=device, precision=precision, workers=workers, weights=weights)
    predictions = list(stream_predictions(model, groups))
    if out is not None:
        write_predictions(Path(out), predictions)
    return predictions


def stream_predictions(
    model: Model, groups: list[ImageGroup], show_progress: bool = True
) -> Iterator[Prediction]:
    predictions = chain.from_iterable(group.predictions(model) for group in groups)
    return (
        _with_progress(predictions, sum(group.size() for group in groups)) if show_progress else predictions
    )


def _with_progress(predictions: Iterator[Prediction], total: int) -> Iterator[Prediction]:
    with progress.bar("Reading", total, "images") as advance:
        for prediction in predictions:
            yield prediction
            advance(1)


def find_images(paths: Sequence[Input], where_text: str | None) -> list[ImageGroup]:
    """List all that is to be read, so that a wrong path stops a command before its model is loaded."""
    if not paths:
        raise StcurateError("Nothing to read. Name images, folders, LMDBs or builds.")
    where = None
    if where_text:
        from stcurate.store.where import parse_where

        where = parse_where(where_text)
    groups: list[ImageGroup] = []
    for path in paths:
        files, stored = _list(path.folder if isinstance(path, Build) else Path(path).expanduser(), where)
        if groups and isinstance(groups[-1], _ImageFiles):  # files named one by one are still read together
            groups[-1].files.extend(files)
        elif files:
            groups.append(_ImageFiles(files))
        groups += stored
    if not any(group.size() for group in groups):
        why = f"No image meets --where {where_text}." if where else f"{paths[0]}: holds no samples."
        raise StcurateError(f"{why} Nothing was read.")
    _refuse_equal_names([group for group in groups if isinstance(group, _LmdbSamples) and group.size()])
    return groups


def _refuse_equal_names(groups: list[_LmdbSamples]) -> None:
    """Refuse two sets of one name. A prediction names its sample by split, set and index."""
    named: dict[str, Path] = {}
    for group in groups:
        name = f"{group.rows['split'][0]}/{group.rows['set'][0]}"
        first = named.setdefault(name, group.lmdb)
        if not first.samefile(group.lmdb):
            raise StcurateError(
                f"{first} and {group.lmdb} are both the set {name}, so their samples could not be told "
                "apart. Read them in separate commands."
            )


def _list(path: Path, where: "Where | None") -> tuple[list[Path], list[_LmdbSamples]]:
    """Return the image files and the LMDB samples at a path that meet the condition."""
    if not path.exists():
        raise StcurateError(f"{path}: no such file or folder. Name images, folders, LMDBs or builds.")
    if is_own_build(path):
        return [], _stored_samples(find_sets(path), open_build(path), where)
    if path.is_dir():
        found = [folder / name for folder, _, names in walk(path) for name in names]
        has_lmdbs = any(file.name == DATA_FILE for file in found)
        files = [file for file in found if file.suffix.lower() in images.SUFFIXES]
        files.sort(key=lambda file: natural(str(file)))
        if not files and not has_lmdbs:
            raise StcurateError(
                f"{path}: holds no LMDB, and no file that ends in {', '.join(images.SUFFIXES)}."
            )
    else:
        has_lmdbs = path.name == DATA_FILE
        files = [] if has_lmdbs else [path]
        if files and path.suffix.lower() not in images.SUFFIXES and _size(path) is None:
            raise StcurateError(
                f"{path}: not an image. To read the images that a label file lists, name their folder, or "
                f"build it first: stcurate build --from {path}"
            )
    stored = _stored_samples(find_sets(path), None, where) if has_lmdbs else []
    return (_files_that_meet(files, where) if where and files else files), stored


def _stored_samples(sets: list[StoredSet], build: Build | None, where: "Where | None") -> list[_LmdbSamples]:
    from stcurate.store.set_rows import BASIC_COLUMNS, rows_of_sets  # imports pandas, which is slow

    tables = rows_of_sets(build, sets, where)
    return [
        _LmdbSamples(stored.path, rows.select(BASIC_COLUMNS))
        for stored, rows in zip(sets, tables, strict=True)
    ]


def _files_that_meet(files: list[Path], where: "Where") -> list[Path]:
    """A file has the columns `id` and `image`, which are both its path, and `width` and `height`."""
    import pyarrow as pa

    names = pa.array([path_text(str(file)) for file in files])
    needs_sizes = {"width", "height"} & set(where.columns)
    sizes = [(needs_sizes and _size(file)) or (None, None) for file in files]
    widths, heights = (pa.array(sides, pa.int32()) for sides in zip(*sizes, strict=True))
    met = where.mask(pa.table({"id": names, "image": names, "width": widths, "height": heights}))
    return [file for file, is_met in zip(files, met, strict=True) if is_met]


def _size(file: Path) -> tuple[int, int] | None:
    try:
        return images.size(_contents(file))
    except images.UnreadableImageError:
        return None


def _contents(file: Path) -> bytes:
    """Return a file's bytes. One that cannot be read, such as a dead link, counts as an undecodable image."""
    try:
        return file.read_bytes() if file.is_file() else b""
    except OSError:
        return b""
