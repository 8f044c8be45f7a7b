"""`--where`: a condition on the manifest's columns, such as `width > 100 and split == 'train'`.

The text is parsed into a syntax tree and never executed. Only the forms listed here are understood, and each
becomes a computation on whole Arrow columns, so a condition can run no code and read no file.
"""

import ast
import re
import warnings
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from stcurate.errors import StcurateError, unknown
from stcurate.limits import MAX_WHERE_CHARS
from stcurate.store.edits import ACTIONS
from stcurate.store.manifest import REASONS, SCHEMA, SPLITS

SUBSET_SUFFIX = "-subset"  # ends the name of an exported test set that a condition has made smaller
Value = Any  # an Arrow column, or an Arrow scalar that stands for every row

_FORMS = "Conditions look like: width > 100 and split == 'train'; len(label) < 3; '$' in label."
# What people who know SQL or pandas type, outside quotes.
_OTHER_SPELLINGS = {
    "=": "==",
    "<>": "!=",
    "&": "and",
    "&&": "and",
    "|": "or",
    "||": "or",
    "!": "not",
    "~": "not",
}
_OTHER_SPELLINGS |= {word: word for word in ("and", "or", "not", "in", "is")}
_OTHER_SPELLINGS |= {"null": "None", "none": "None", "true": "True", "false": "False"}
# Python's `r` may stand before the quotes, and SQL's doubled quote within them.
_QUOTED = r"""[rR]?(?P<quoted>"(?:[^"\\]|\\.|"")*"|'(?:[^'\\]|\\.|'')*')"""
_TOKEN = re.compile(_QUOTED + r"|\w+|[<>=!]=|<>|&&|\|\||[=&|!~\n\r]")

_ORDERINGS = {ast.Lt: pc.less, ast.LtE: pc.less_equal, ast.Gt: pc.greater, ast.GtE: pc.greater_equal}
_ARITHMETIC = {ast.Add: pc.add, ast.Sub: pc.subtract, ast.Mult: pc.multiply, ast.Div: pc.divide}
# Each is written `len(label)` or `label.len()`. Patterns are RE2's, which take linear time.
_TEXT_FUNCTIONS = {
    "len": pc.utf8_length,
    "lower": pc.utf8_lower,
    "upper": pc.utf8_upper,
    "isdigit": pc.utf8_is_digit,
    "isalpha": pc.utf8_is_alpha,
}
_TEXT_TESTS = {
    "startswith": pc.starts_with,
    "endswith": pc.ends_with,
    "contains": pc.match_substring,
    "matches": pc.match_substring_regex,
}
# A misspelt value would silently select nothing.
_CHOICES: dict[str, Collection[str]] = {"split": SPLITS, "reason": REASONS, "edit": ACTIONS}


@dataclass(frozen=True)
class Where:
    text: str
    columns: tuple[str, ...]  # the ones that it reads
    tree: ast.expr

    def mask(self, rows: pd.DataFrame | pa.Table) -> NDArray[np.bool_]:
        """Mark the rows that meet the condition."""
        present = list(rows.columns) if isinstance(rows, pd.DataFrame) else rows.column_names
        for name in self.columns:
            if name not in present:
                usable = ", ".join(column for column in SCHEMA.names if column in present)
                raise StcurateError(f"--where: this data has no column '{name}'. It has: {usable}.")
        try:
            met = _condition(self.tree, lambda name: _column(rows, name))
        except (pa.ArrowException, OverflowError, UnicodeError) as error:
            raise StcurateError(f"--where {self.text}: {error}. {_FORMS}") from None
        except RecursionError:
            raise StcurateError(
                "--where: too many terms. For many values, write: id in ['a', 'b']."
            ) from None
        if isinstance(met, pa.Scalar):
            return np.full(len(rows), met.as_py(), bool)
        return np.array(met, bool)


def parse_where(text: str, schema: pa.Schema = SCHEMA) -> Where:
    """Parse a condition, and try it on an empty table so that a mistake shows before any work is done."""
    if len(text) > MAX_WHERE_CHARS:
        raise StcurateError(f"--where: over {MAX_WHERE_CHARS:,} characters. Write a shorter condition.")
    try:
        with warnings.catch_warnings(action="ignore"):  # of the backslashes in a pattern
            tree = ast.parse(_TOKEN.sub(_respelt, text).strip(), mode="eval").body
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        raise StcurateError(f"--where {text[:200]}: cannot be read. Put text in quotes. {_FORMS}") from None
    functions = [node.func for node in ast.walk(tree) if isinstance(node, ast.Call)]
    names = [node for node in ast.walk(tree) if isinstance(node, ast.Name) and node not in functions]
    for node in names:
        if node.id.lower() not in schema.names:
            error = unknown("column", node.id, schema.names, "--where")
            raise StcurateError(f"{error} If it is text, put it in quotes: '{node.id}'.")
        node.id = node.id.lower()
    where = Where(text, tuple(dict.fromkeys(node.id for node in names)), tree)
    where.mask(pa.table({field.name: pa.nulls(1, field.type) for field in schema}))
    return where


def _respelt(token: re.Match[str]) -> str:
    if token["quoted"]:  # a backslash is itself, as paths and patterns need, unless it is before a quote
        quote, text = token["quoted"][0], token["quoted"][1:-1]
        return repr(re.sub(rf"""\\(?=['"])(.)|{quote}({quote})""", r"\1\2", text))
    if token[0].isspace():
        return " "
    word = _OTHER_SPELLINGS.get(token[0].lower())
    return f" {word} " if word else token[0]


def _column(rows: pd.DataFrame | pa.Table, name: str) -> Value:
    column = pa.array(rows[name]) if isinstance(rows, pd.DataFrame) else rows[name]
    if pa.types.is_dictionary(column.type):
        return column.cast(column.type.value_type)
    if pa.types.is_null(column.type) and name in SCHEMA.names:
        return column.cast(SCHEMA.field(name).type)
    return column


Columns = Callable[[str], Value]


def _condition(node: ast.expr, columns: Columns) -> Value:
    """Evaluate a node that must be true or false. What cannot be told, for a missing value, is false."""
    value = _evaluate(node, columns)
    if not pa.types.is_boolean(value.type):
        raise _refusal(node, "is no condition")
    return pc.coalesce(value, False)


def _evaluate(node: ast.expr, columns: Columns) -> Value:
    match node:
        case ast.Name():
            return columns(node.id)
        case ast.Constant(value=int() as number) if number >= 1 << 63:  # a digest
            return pa.scalar(number, pa.uint64())
        case ast.Constant(value=None | bool() | int() | float() | str()):
            return pa.scalar(node.value)
        case ast.BoolOp():
            join = pc.and_ if isinstance(node.op, ast.And) else pc.or_
            return reduce(join, (_condition(part, columns) for part in node.values))
        case ast.UnaryOp(op=ast.Not()):
            return pc.invert(_condition(node.operand, columns))
        case ast.UnaryOp(op=ast.USub()):
            return pc.negate(_number(node.operand, columns))
        case ast.BinOp() if type(node.op) in _ARITHMETIC:
            return _ARITHMETIC[type(node.op)](_number(node.left, columns), _number(node.right, columns))
        case ast.Compare():
            pairs = zip(node.ops, pairwise([node.left, *node.comparators]), strict=True)
            return reduce(pc.and_, (_compare(left, how, right, columns) for how, (left, right) in pairs))
        case ast.Call(func=ast.Name(id=name), keywords=[]):
            return _call(node, name, node.args, columns)
        case ast.Call(
            func=ast.Attribute(value=ast.Attribute(value=subject, attr="str"), attr=name), keywords=[]
        ):  # as in pandas, whose `contains` takes a pattern
            return _call(node, "matches" if name == "contains" else name, [subject, *node.args], columns)
        case ast.Call(func=ast.Attribute(value=subject, attr=name), keywords=[]):
            return _call(node, name, [subject, *node.args], columns)
    raise _refusal(node, "is not understood")


def _number(node: ast.expr, columns: Columns) -> Value:
    value = _evaluate(node, columns)
    if _kind(value) != "a number":
        raise _refusal(node, "is not a number")
    return value.cast(pa.float64(), safe=False)


def _text(node: ast.expr, columns: Columns) -> Value:
    value = _evaluate(node, columns)
    if _kind(value) != "text":
        raise _refusal(node, "is not text")
    return value


def _kind(value: Value) -> str:
    if pa.types.is_string(value.type) or pa.types.is_large_string(value.type):
        return "text"
    if pa.types.is_integer(value.type) or pa.types.is_floating(value.type):
        return "a number"
    return str(value.type)


def _call(node: ast.expr, name: str, arguments: Sequence[ast.expr], columns: Columns) -> Value:
    match name.lower(), arguments:
        case function, [subject] if function in _TEXT_FUNCTIONS:
            return _TEXT_FUNCTIONS[function](_text(subject, columns))
        case test, [subject, ast.Constant(value=str() as text)] if test in _TEXT_TESTS:
            return _TEXT_TESTS[test](_text(subject, columns), text)
    raise _refusal(node, f"is none of: {', '.join([*_TEXT_FUNCTIONS, *_TEXT_TESTS])}")


def _compare(left: ast.expr, how: ast.cmpop, right: ast.expr, columns: Columns) -> Value:
    match how:
        case ast.Eq() | ast.Is():
            return _equal(left, right, columns)
        case ast.NotEq() | ast.IsNot():
            return pc.invert(_equal(left, right, columns))
        case ast.In():
            return _within(left, right, columns)
        case ast.NotIn():
            return pc.invert(_within(left, right, columns))
    sides = _alike(left, _evaluate(left, columns), right, _evaluate(right, columns))
    return pc.coalesce(_ORDERINGS[type(how)](*sides), False)


def _equal(left: ast.expr, right: ast.expr, columns: Columns) -> Value:
    first, second = _evaluate(left, columns), _evaluate(right, columns)
    both_missing = pc.and_(pc.is_null(first), pc.is_null(second))
    if pa.null() in (first.type, second.type):
        return both_missing
    return pc.coalesce(pc.equal(*_alike(left, first, right, second)), both_missing)


def _within(item: ast.expr, holder: ast.expr, columns: Columns) -> Value:
    """Evaluate `label in ['a', 'b']` or `'a' in label`."""
    if isinstance(holder, ast.Constant):  # SQL's `in ('a')`
        holder = ast.List([holder])
    if not isinstance(holder, ast.List | ast.Tuple | ast.Set):
        return pc.coalesce(_call(holder, "contains", [holder, item], columns), False)
    value, listed = _evaluate(item, columns), []
    for node in holder.elts:
        choice = _evaluate(node, columns)
        if not isinstance(choice, pa.Scalar):
            raise _refusal(node, "is in a list, which holds only numbers and quoted text")
        listed.append(_alike(item, value, node, choice)[1].as_py() if choice.is_valid else None)
    return pc.is_in(value, pa.array(listed, value.type))


def _alike(left: ast.expr, first: Value, right: ast.expr, second: Value) -> tuple[Value, Value]:
    """Return the two sides of a comparison in types that compare exactly, or refuse it."""
    if _kind(first) != _kind(second):
        cause = f"is {_kind(first)}, and {ast.unparse(right)} is {_kind(second)}. Only text goes in quotes"
        raise _refusal(left, cause)
    return _like_column(first, right, second), _like_column(second, left, first)


def _like_column(value: Value, column_node: ast.expr, column: Value) -> Value:
    """Give a constant the precision of the column that it meets: 0.9 is another number in 32 bits."""
    if not isinstance(value, pa.Scalar) or not isinstance(column_node, ast.Name):
        return value
    if column_node.id in _CHOICES and value.as_py() not in _CHOICES[column_node.id]:
        raise unknown(column_node.id, value.as_py(), _CHOICES[column_node.id], "--where")
    return value.cast(column.type, safe=False) if column.type in (pa.float32(), pa.uint64()) else value


def _refusal(node: ast.expr, cause: str) -> StcurateError:
    return StcurateError(f"--where: {ast.unparse(node)[:200]} {cause}. {_FORMS}")
