"""Recipes: what to build. `docs/recipes.md` describes every key."""

from pathlib import Path
from typing import Annotated, Literal

import regex
from msgspec import Meta
from msgspec.structs import replace

from stcurate import catalogue
from stcurate.errors import StcurateError, unknown
from stcurate.limits import MAX_EXTENDS
from stcurate.settings import Overrides, Settings, Table, bundled, merged, overridden, read_toml, validated

Count = Annotated[int, Meta(ge=0, le=1 << 62)]
Share = Annotated[float, Meta(ge=0, le=0.5)]
Probability = Annotated[float, Meta(ge=0, le=1)]


class Rules(Settings, frozen=True, kw_only=True):
    scripts: tuple[str, ...] = ("Latin",)  # empty: any
    charset: str = ""  # when given, exactly these characters, and `scripts` is not used
    max_length: Count = 25  # 0: any
    drop_vertical: bool = True
    drop_difficult: bool = True  # words of own data that a flag such as `difficult` marks
    min_side: Count = 0


class Split(Settings, frozen=True, kw_only=True):
    val: Share = 0.1
    test: Share = 0.1
    own_test: bool = False  # own data gives a test set too; a recipe that sets `test` turns this on
    seed: Count = 0
    group: str = ""  # `label`, or a column of own data: rows that share it stay in one split
    hold_out_test: tuple[str, ...] = ()  # sources that also give a test set
    train_only: tuple[str, ...] = ()  # sources whose every part is for training
    val_only: tuple[str, ...] = ()  # sources that give nothing but their validation set
    # The split of a whole part, where it is not the official one, as in `{ uber = { val = "train" } }`.
    use_as: dict[str, dict[str, Literal["train", "val", "test"]]] = {}  # noqa: RUF012


class Select(Settings, frozen=True, kw_only=True):
    fraction: Annotated[float, Meta(gt=0, le=1)] = 1.0
    where: str = ""  # a condition on the manifest's columns
    until_year: Count = 0  # later sources only validate; 0: no limit


class Crop(Settings, frozen=True, kw_only=True):
    format: Literal["jpeg", "png"] = "jpeg"
    quality: Annotated[int, Meta(ge=1, le=100)] = 95
    margin: Annotated[float, Meta(ge=0, le=2)] = 0.0  # on each side, as a share of the height
    rectify: bool = False


class Match(Settings, frozen=True, kw_only=True):
    duplicates: bool = True
    leaks: bool = True
    near: bool = True  # with leaks: also augmented, padded and neighbouring-frame versions
    only: dict[str, tuple[str, ...]] = {}  # noqa: RUF012  # look for leaks just from source to sources

    @property
    def finds_all_leaks(self) -> bool:
        return self.leaks and not self.only


class Detect(Settings, frozen=True, kw_only=True):
    """Words in unlabeled photos. Only the first seven shape what is detected; the rest are rules."""

    weights: str = ""  # a folder; by default STCURATE_WEIGHTS, or else the Hugging Face hub
    device: Literal["auto", "cuda", "mps", "cpu"] = "auto"
    precision: Literal["auto", "float32", "bfloat16", "float16"] = "auto"
    short_side: Annotated[int, Meta(ge=32, le=4096)] = 736  # smaller photos are enlarged to it
    max_pixels: Annotated[int, Meta(ge=1024, le=32_000_000)] = 3_000_000  # larger ones are shrunk
    whole_photo: bool = False  # a CPU skips no part of a photo: slower, and finds more of the smallest text
    int8: bool = True  # on a CPU, 8-bit integers stand in for float32 in most of the detector
    min_score: Probability = 0.5
    min_confidence: Probability = 0.7
    min_length: Count = 2  # in letters and digits; icons and windows read as one
    min_side: Count = 8
    max_per_text: Count = 0  # 0: any
    pseudo_labels: Probability = 0.0  # words this confident form a training set; 0: none


class Input(Settings, frozen=True, kw_only=True, omit_defaults=True):
    """A user's own data."""

    path: str
    name: str = ""  # of its sets; by default from the path
    split: Literal["train", "val", "test", "unlabeled"] | None = None  # by default what its files state
    encoding: str = "utf-8"
    format: str = "auto"  # one of `formats.known.NAMES`
    pattern: str = ""  # finds the label in an image's name, with the format `filenames`
    text_field: str = ""  # the attribute or field of a shape that holds its text
    boxes: Literal["", "xywh", "xyxy", "cxcywh", "none"] = ""  # what a box's four numbers mean
    accept_labels: bool = False  # even if they look like JSON, numbers or further fields
    columns: str = ""  # IMAGE,LABEL: names from the header, or numbers
    remap: str = ""  # OLD=NEW: replaces the start of each image's path
    exif: Literal["stored", "upright"] = "upright"  # the frame that outlines are drawn in


class Recipe(Settings, frozen=True, kw_only=True):
    name: str
    description: str = ""
    extends: str = ""
    sources: tuple[str, ...] = ()
    benchmarks: tuple[str, ...] = ()
    inputs: tuple[Input, ...] = ()
    edits: str = ""  # a file of decisions about single samples
    rules: Rules = Rules()
    split: Split = Split()
    select: Select = Select()
    crop: Crop = Crop()
    match: Match = Match()
    detect: Detect = Detect()


def bundled_recipes() -> dict[str, Path]:
    return {file.stem: file for file in sorted(bundled("recipes").glob("*.toml"))}


def load_recipe(name: str | Path, overrides: Overrides = ()) -> Recipe:
    """Read a bundled recipe or a file, with all that it extends, and apply the overrides."""
    file = _find(str(name), Path())
    table = _resolved(file, ())
    settings = overridden(table, overrides, Recipe)
    recipe = validated(settings, Recipe, "--set")
    stated = settings.get("split", {})
    if "test" in stated and "own_test" not in stated:
        recipe = replace(recipe, split=replace(recipe.split, own_test=True))
    if recipe.extends != table.get("extends", ""):
        raise StcurateError(f"--set extends: only a file can extend a recipe. Use --recipe {recipe.extends}.")
    _check_names(recipe, str(name))
    return recipe


def _find(name: str, folder: Path) -> Path:
    if name.lower() in bundled_recipes():
        return bundled_recipes()[name.lower()]
    if (folder / name).is_file():
        return folder / name
    if Path(name).suffix or Path(name).name != name:
        raise StcurateError(
            f"{folder / name}: no such recipe file. `stcurate recipes` lists the bundled ones."
        )
    raise unknown("recipe", name, bundled_recipes())


def _resolved(file: Path, children: tuple[Path, ...]) -> Table:
    if file.resolve() in children or len(children) >= MAX_EXTENDS:
        raise StcurateError(f"{file}: `extends` runs in a circle, or through over {MAX_EXTENDS} recipes.")
    table: Table = {"name": file.stem, "description": ""} | read_toml(file)
    recipe = validated(table, Recipe, str(file))
    for own in table.get("inputs", ()):
        own["path"] = str(file.parent / Path(own["path"].replace("\\", "/")).expanduser())
    if recipe.edits:
        table["edits"] = str(file.parent / Path(recipe.edits.replace("\\", "/")).expanduser())
    if recipe.detect.weights:
        table["detect"]["weights"] = str(file.parent / Path(recipe.detect.weights).expanduser())
    if not recipe.extends:
        return table
    return merged(_resolved(_find(recipe.extends, file.parent), (*children, file.resolve())), table)


def _check_names(recipe: Recipe, where: str) -> None:
    if not regex.fullmatch(r"[^./\\:][^/\\:]*", recipe.name):
        raise StcurateError(f"{where}: name: '{recipe.name}' cannot name a folder. Use letters and digits.")
    named = {
        "sources": recipe.sources,
        "split.hold_out_test": recipe.split.hold_out_test,
        "split.train_only": recipe.split.train_only,
        "split.val_only": recipe.split.val_only,
        "split.use_as": tuple(recipe.split.use_as),
        "match.only": [name for source, others in recipe.match.only.items() for name in (source, *others)],
    }
    for key, names in named.items():
        for name in names:
            catalogue.source(name, f"{where}: {key}")
    for name in recipe.sources:
        if not (entry := catalogue.source(name)).parts:
            raise StcurateError(
                f"{where}: sources: '{name}' is only a test set. "
                f"Name '{entry.benchmarks[0].name}' under `benchmarks`."
            )
    for name, splits in recipe.split.use_as.items():
        entry = catalogue.source(name)
        labeled = [part for part in entry.parts + entry.optional_parts if part != "unlabeled"]
        for part in splits.keys() - labeled:
            raise StcurateError(
                f"{where}: split.use_as: {name} has no labeled part '{part}'. "
                f"It has: {', '.join(labeled) or 'none'}."
            )
    for name in recipe.benchmarks:
        catalogue.benchmark(name, f"{where}: benchmarks")
    for script in recipe.rules.scripts:
        try:
            regex.compile(rf"\p{{Script_Extensions={regex.escape(script)}}}")
        except regex.error:
            raise StcurateError(
                f"{where}: rules.scripts: '{script}' is no Unicode script, such as Latin, Han or Arabic."
            ) from None
