"""The HTML in `pages/`. Every value is escaped, so users' text stays text."""

from functools import cache
from importlib.resources import files

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from stcurate.store.manifest import REASONS

_ESCAPES = {code: repr(chr(code))[1:-1] for code in (*range(32), *range(127, 160), 0xFEFF)}


def _shown(text: str, longest: int = 60) -> str:
    return text[:longest].translate(_ESCAPES) + "…" * (len(text) > longest)


@cache
def _style(name: str) -> Markup:
    return Markup((files(__package__) / "pages" / name).read_text(encoding="utf-8"))


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader(__name__, "pages"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        optimized=False,  # a third of the time to compile, which every build pays
    )
    environment.filters |= {"n": "{:,}".format, "shown": _shown}
    environment.globals |= {"REASONS": REASONS, "style": _style}
    return environment


def render(name: str, /, **values: object) -> bytes:
    return _environment().get_template(name).render(values).encode(errors="replace")
