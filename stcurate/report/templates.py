"""Render the HTML pages of the report, the viewer and train-check.

Every value is escaped, so users' text stays text. A template lies beside the code that fills it in, and is
named by its path in the package, as in `report/pages/report.html`. Each extends `report/pages/base.html`.
"""

from functools import cache
from importlib.resources import files

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from stcurate.store.manifest import REASONS

_CONTROL_CODES = (*range(32), *range(127, 160), 0xFEFF)
_ESCAPES = {code: repr(chr(code))[1:-1] for code in _CONTROL_CODES}


def render(template: str, /, **values: object) -> bytes:
    """Fill in a template, and return the page as UTF-8."""
    return _environment().get_template(template).render(values).encode(errors="replace")


def _shown(text: str, longest: int = 60) -> str:
    """Shorten a text, and write its control characters as escapes so that they can be seen."""
    visible = text[:longest].translate(_ESCAPES)
    return f"{visible}…" if len(text) > longest else visible


@cache
def inline(name: str) -> Markup:
    """Read a style sheet or script of the package, to be placed in a page as it is."""
    return Markup((files("stcurate") / name).read_text(encoding="utf-8"))


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("stcurate", "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        optimized=False,  # a third of the time to compile, which every build pays
    )
    environment.filters |= {"n": "{:,}".format, "shown": _shown}
    environment.globals |= {"REASONS": REASONS, "inline": inline}
    return environment
