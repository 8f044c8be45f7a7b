"""TOML settings as validated structs, with `key=value` overrides. Recipes and the catalogue use it."""

import re
import tomllib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

import msgspec
from msgspec import inspect

from stcurate.errors import StcurateError, unknown
from stcurate.limits import MAX_SETTINGS_BYTES

Table = dict[str, Any]
Overrides = Mapping[str, object] | Iterable[str]
S = TypeVar("S", bound="Settings")
_KIND_NAMES: dict[type, str] = {
    inspect.BoolType: "true|false",
    inspect.IntType: "whole number",
    inspect.FloatType: "number",
    inspect.StrType: "text",
    inspect.DictType: "table",
}


class Settings(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """The base of every table of settings."""


def bundled(folder: str) -> Path:
    """`recipes` or `manifests`: inside the package in a wheel, beside it in a checkout."""
    package = Path(__file__).parent
    return package / f"_{folder}" if (package / f"_{folder}").is_dir() else package.parent / folder


def read_toml(path: Path) -> Table:
    if path.stat().st_size > MAX_SETTINGS_BYTES:
        raise StcurateError(f"{path}: over {MAX_SETTINGS_BYTES:,} bytes, so it is no file of settings.")
    try:
        text = path.read_text(encoding="utf-8-sig")
        if re.search(r"(?m)^(?:[^.=#\n]*+\.){100}", text):  # tomllib's memory grows as a key's depth squared
            raise RecursionError
        return tomllib.loads(text)
    except UnicodeDecodeError as error:
        raise StcurateError(f"{path}: not UTF-8 ({error.reason}). Save it as UTF-8.") from None
    except tomllib.TOMLDecodeError as error:
        raise StcurateError(
            f"{path}: not valid TOML: {error}. Put text in quotes, and Windows paths in 'single quotes'."
        ) from None
    except RecursionError:
        raise StcurateError(f"{path}: nested too deeply to be a file of settings.") from None


def merged(base: Table, changes: Table) -> Table:
    """Tables merge key by key; any other value replaces the earlier one."""
    result = dict(base)
    for key, value in changes.items():
        both = isinstance(value, dict) and isinstance(result.get(key), dict)
        result[key] = merged(result[key], value) if both else value
    return result


def overridden(table: Table, overrides: Overrides, kind: type[Settings]) -> Table:
    """Apply `{"a.b": 1}` or `["a.b=1"]`. Typed text is read as the type that its key has."""
    types = dict(_keys(inspect.type_info(kind)))
    pairs = overrides.items() if isinstance(overrides, Mapping) else (_typed(o, types) for o in overrides)
    for key, value in pairs:
        *tables, last = key.split(".")
        change: Table = {last: str(value) if isinstance(value, Path) else value}
        for name in reversed(tables):
            change = {name: change}
        _check_keys(change, types, "--set")
        table = merged(table, change)
    return table


def validated(table: Table, kind: type[S], where: str) -> S:
    types = dict(_keys(inspect.type_info(kind)))
    _check_keys(table, types, where)
    try:
        return msgspec.convert(table, kind)
    except msgspec.ValidationError as error:
        cause, _, at = str(error).partition(" - at `$.")
        key = at.rstrip("`")
        if isinstance(choices := types.get(key), inspect.LiteralType):
            cause += f". Choose from: {', '.join(map(str, choices.values))}"
        raise StcurateError(f"{where}: {key + ': ' if key else ''}{cause}.") from None


def listed_keys(settings: Settings) -> Iterator[tuple[str, str, str]]:
    """Each key that an override can name, with the kind of value that it takes and its present value."""
    values = msgspec.to_builtins(settings)
    types = dict(_keys(inspect.type_info(type(settings))))
    for key, kind in types.items():
        value = values
        for name in key.split("."):
            value = value.get(name) if isinstance(value, dict) else None
        in_a_list = isinstance(types.get(key.rpartition(".")[0]), inspect.VarTupleType)
        has_keys = any(other.startswith(f"{key}.") for other in types)
        if not in_a_list and not has_keys and key != "extends":
            yield key, _described(kind), "" if value is None else msgspec.json.encode(value).decode()


def _described(kind: inspect.Type) -> str:
    if isinstance(kind, inspect.LiteralType):
        return "|".join(map(str, kind.values))
    return _KIND_NAMES.get(type(kind), "list")


def _typed(override: str, types: Mapping[str, inspect.Type]) -> tuple[str, object]:
    key, equals, text = override.partition("=")
    key, kind = key.strip(), types.get(key.strip())
    if not equals:
        raise StcurateError(f"--set {override}: expected key=value, as in --set rules.max_length=30.")
    if isinstance(kind, inspect.StrType):
        return key, text
    if isinstance(kind, inspect.FloatType):
        with suppress(ValueError):  # `.9` is no TOML
            return key, float(text)
    try:
        return key, tomllib.loads(f"v = {text.lower() if isinstance(kind, inspect.BoolType) else text}")["v"]
    except (tomllib.TOMLDecodeError, RecursionError):
        if isinstance(kind, inspect.VarTupleType | inspect.ListType):  # the shell ate the quotes
            return key, [item.strip() for item in text.strip("[]").split(",") if item.strip()]
        return key, text


def _keys(kind: inspect.Type, prefix: str = "") -> Iterator[tuple[str, inspect.Type]]:
    """Every dotted key below a struct, with its type."""
    if isinstance(kind, inspect.VarTupleType | inspect.ListType):
        kind = kind.item_type
    if isinstance(kind, inspect.StructType):
        for field in kind.fields:
            inner = field.type
            if isinstance(inner, inspect.UnionType):  # `X | None`
                inner = inner.types[0]
            yield prefix + field.encode_name, inner
            yield from _keys(inner, f"{prefix}{field.encode_name}.")


def _check_keys(table: Table, types: Mapping[str, inspect.Type], where: str, prefix: str = "") -> None:
    for name, value in table.items():
        key = prefix + name
        if key not in types:
            misplaced = [known for known in types if known.rpartition(".")[2] == name.lower()]
            if misplaced:
                raise StcurateError(f"{where}: unknown key '{key}'. Did you mean '{misplaced[0]}'?")
            raise unknown("key", key, types, where)
        if not isinstance(types[key], inspect.DictType):
            for item in value if isinstance(value, list) else [value]:
                if isinstance(item, dict):
                    _check_keys(item, types, where, f"{key}.")
