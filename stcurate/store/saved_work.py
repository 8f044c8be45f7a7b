"""The one rule for whether saved work still holds: the code that made it must still do the same.

Crops, detected boxes and a build's search for copies are each stored with the `code_digest` of the module
that makes them, beside their settings and the stamps of their input files.
"""

import ast
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import NamedTuple

from xxhash import xxh3_64_intdigest

from stcurate import hashing
from stcurate.settings import bundled

_PACKAGE = Path(__file__).parent.parent


class _Module(NamedTuple):
    digest: str
    imports: list[str]


@cache
def code_digest(*modules: str) -> str:
    """Return a digest of the named modules and of every module of stcurate that they import.

    Comments, docstrings, layout and imports under `TYPE_CHECKING` do not count. Every other edit does.
    """
    digests: dict[str, str] = {}
    waiting = list(modules)
    while waiting:
        name = waiting.pop()
        if name not in digests:
            module = _read_module(name)
            digests[name] = module.digest
            waiting += module.imports
    return hashing.digest(digests)


def search_digest() -> str:
    """Return the `code_digest` of the search for copies, which a build records for `check` to compare."""
    return code_digest("stcurate.pipeline.match", "stcurate.pipeline.relate")


@cache
def package_digest() -> str:
    """Return a digest of the bytes of all code, pages and manifests.

    It is far quicker than `code_digest`. While it stays the same, so does every `code_digest`.
    """
    files = [file for suffix in ("py", "html", "css", "js") for file in _PACKAGE.rglob(f"*.{suffix}")]
    files += bundled("manifests").glob("*.toml")
    return hashing.digest(sorted(xxh3_64_intdigest(file.read_bytes()) for file in files))


def _source_file(name: str) -> Path | None:
    package, *inner = name.split(".")
    if package != "stcurate":
        return None
    place = _PACKAGE.joinpath(*inner)
    return next((file for file in (place / "__init__.py", place.with_suffix(".py")) if file.is_file()), None)


@cache
def _read_module(name: str) -> _Module:
    file = _source_file(name)
    if file is None:
        raise ValueError(f"{name} is not a module of stcurate")
    words: list[str] = []
    imports: list[str] = []

    def visit(node: object) -> None:
        if isinstance(node, list):
            for item in node:
                visit(item)
        elif not isinstance(node, ast.AST):
            words.append(repr(node))
        elif not _has_no_effect(node):
            if isinstance(node, ast.Import | ast.ImportFrom):
                imports.extend(_imported_modules(node))
            words.append(type(node).__name__)
            for field in node._fields:
                value = getattr(node, field, None)
                if value is not None and value != []:  # versions of Python differ in their empty fields
                    words.append(field)
                    visit(value)
            words.append("end")

    visit(ast.parse(file.read_bytes()))
    return _Module(hashing.digest(words), imports)


def _has_no_effect(node: ast.AST) -> bool:
    if isinstance(node, ast.Expr):
        return isinstance(node.value, ast.Constant)  # a docstring
    if isinstance(node, ast.If) and not node.orelse:
        return isinstance(node.test, ast.Name) and node.test.id == "TYPE_CHECKING"
    return False


def _imported_modules(node: ast.Import | ast.ImportFrom) -> Iterator[str]:
    for alias in node.names:
        names = [alias.name] if isinstance(node, ast.Import) else [f"{node.module}.{alias.name}", node.module]
        for name in names:
            if name and _source_file(name):
                yield name
                break
