"""What to train: the settings, and the presets that name the papers' values for them."""

from pathlib import Path
from typing import Annotated, Literal

from msgspec import Meta

from stcurate import settings
from stcurate.errors import StcurateError, unknown
from stcurate.settings import Overrides, Table

ModelName = Literal["crnn", "trba", "loginov", "vitstr", "ppocr"]
Protocol = Literal["baek", "loginov", "exact"]
Count = Annotated[int, Meta(ge=1, le=1 << 31)]
Side = Annotated[int, Meta(ge=32, le=4096)]
Positive = Annotated[float, Meta(gt=0, le=1e6)]


class TrainSettings(settings.Settings, frozen=True):
    """Every setting that affects the result. docs/training.md describes each."""

    model: ModelName = "crnn"
    scale: Annotated[float, Meta(ge=1 / 32, le=4)] = 1.0
    image_size: tuple[Side, Side] | None = None
    tps: bool = True
    imagenet: str = ""
    init: str = ""

    charset: Annotated[str, Meta(min_length=1)] = "build"
    lowercase: bool = False
    unspellable: Literal["drop", "unknown"] = "drop"
    max_length: Annotated[int, Meta(ge=1, le=1000)] = 25

    sets: tuple[str, ...] = ()
    exclude: tuple[str, ...] = ()
    mixing: Literal["union", "balanced"] = "union"
    weights: dict[str, Positive] = {}  # noqa: RUF012 (msgspec copies it)
    augment: str = "Crop90-Rot15"

    method: Literal["supervised", "pseudo-label", "mean-teacher"] = "supervised"
    teacher: str = ""
    pretrain: Literal["none", "rotnet", "moco", "synthetic"] = "none"
    pretrain_steps: Count | None = None
    moco_queue: Annotated[int, Meta(ge=1, le=1 << 22)] = 65_536

    batch: Annotated[int, Meta(ge=2, le=1 << 16)] = 128
    batch_columns: Annotated[int, Meta(ge=32, le=1 << 20)] = 960
    sync_batch_norm: bool = True
    steps: Count | None = None
    epochs: Positive | None = None
    minutes: Positive | None = None
    optimiser: Literal["adam", "adadelta", "sgd"] = "adam"
    rate: Positive = 5e-4
    weight_decay: Annotated[float, Meta(ge=0, le=1)] = 0.0
    schedule: Literal["one-cycle", "cosine", "plateau", "constant", "rotnet", "moco"] = "one-cycle"
    validate_every: Count = 2000
    protocol: Protocol | None = None
    seed: Annotated[int, Meta(ge=0, le=1 << 31)] = 0


def presets() -> dict[str, Table]:
    """Return each preset, merged with what it extends. Tables named `_...` are only there to be extended."""
    tables: dict[str, Table] = {}
    for name, table in settings.read_toml(Path(__file__).with_name("presets.toml")).items():
        inherited = _settings_of(tables[table.pop("extends")]) if "extends" in table else {}
        tables[name] = settings.merged(inherited, table)
    return {name: table for name, table in tables.items() if not name.startswith("_")}


def _settings_of(preset: Table) -> Table:
    return {key: value for key, value in preset.items() if key not in ("about", "published")}


def load(preset: str | Path | None, overrides: Overrides = (), minutes: float | None = None) -> TrainSettings:
    """Load a preset by name, or a TOML file of settings that may say `extends = "NAME"`."""
    table: Table = {}
    name = preset
    if preset is not None and str(preset).lower().endswith(".toml"):
        table = settings.read_toml(Path(preset))
        name = table.pop("extends", None)
    table = settings.overridden(table, overrides, TrainSettings)
    if minutes is not None:
        table["minutes"] = minutes
    if name is not None:
        known = presets()
        if str(name).lower() not in known:
            raise unknown("preset", str(name), known)
        inherited = _settings_of(known[str(name).lower()])
        if "epochs" in table:  # the preset's steps would win over them
            inherited.pop("steps", None)
        table = settings.merged(inherited, table)
    chosen = settings.validated(table, TrainSettings, str(preset or "--set"))
    _refuse_contradictions(chosen)
    return chosen


def _refuse_contradictions(chosen: TrainSettings) -> None:
    if chosen.model == "ppocr":
        _refuse_for_pretrained(chosen)
    if chosen.pretrain in ("rotnet", "moco") and chosen.model == "vitstr":
        raise StcurateError(f"pretrain={chosen.pretrain} needs a convolutional model, which vitstr is not.")
    if chosen.teacher and chosen.method != "pseudo-label":
        raise StcurateError("Only Pseudo-Label takes a teacher. Add --set method=pseudo-label.")
    if chosen.imagenet and chosen.model not in ("loginov", "vitstr"):
        raise StcurateError(f"{chosen.model} has no ImageNet weights. Leave out the setting 'imagenet'.")


def _refuse_for_pretrained(chosen: TrainSettings) -> None:
    """Refuse the settings that the pretrained model would have to ignore."""
    defaults = TrainSettings()
    for key in ("scale", "image_size", "pretrain", "mixing", "weights"):
        if getattr(chosen, key) != getattr(defaults, key):
            raise StcurateError(f"The pretrained model does not take the setting '{key}'. Leave it out.")
    if chosen.lowercase and chosen.protocol == "exact":
        raise StcurateError(
            "With lowercase=true every capital would count as an error, and the untuned model would win. "
            "Add --set protocol=baek, or leave it out."
        )
    if chosen.method == "mean-teacher":
        raise StcurateError("The pretrained model learns from unlabeled crops by method=pseudo-label only.")
    if chosen.augment.lower() not in ("jitter", "none"):
        raise StcurateError(
            "The pretrained model takes augment=jitter or none. Start from --preset finetune."
        )
