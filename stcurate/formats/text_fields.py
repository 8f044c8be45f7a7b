"""Which attribute of a shape holds its text, in formats that were made for objects of any kind."""

import re
from collections.abc import Collection
from pathlib import Path

from stcurate.errors import AnnotationError
from stcurate.formats.cells import heading
from stcurate.formats.listing import no_text

_TEXT_FIELD = re.compile(
    r"(?!(is|has|pred|predicted)text)\w*texts?(?<!context)|transcri(ption|pt)s?|ocr|content|value|(utf8)?string|words?"
    r"|(licen[cs]e|number)?plate(number|no)|numberplate|reading"
)
_REMARK = re.compile(r"(comment|note|remark|colou?r|language|lang|font|source|type|class|category|id)s?")
# Names of classes that stand for text, or for the objects around it.
_CLASS = re.compile(
    r"(text|txt|word|line|char|character|digit|number|ocr|handwrit(ing|ten)|printed"
    r"|sign|label|object|region)s?"
    r"(text|line|box|region|area|block)?|(licen[cs]e|number)?plates?|licen[cs]e|lp|meter|display"
    r"|car|vehicle|person|table|figure|paragraph|true|false|文本|文字|车牌"
)


def is_class_name(label: str) -> bool:
    return _CLASS.fullmatch(heading(label)) is not None


def may_be_class_name(label: str) -> bool:
    """Tell whether a label is a usual class, or is spelt as people spell theirs: `total`, `invoice_date`."""
    return is_class_name(label) or re.fullmatch(r"[a-z][a-z_ -]+", label) is not None


def is_text_field(name: str) -> bool:
    return _TEXT_FIELD.fullmatch(heading(name)) is not None


def choose_text_field(
    fields: Collection[str],
    asked: str,
    file: Path,
    what: str,
    class_field: str,
    *,
    typed: Collection[str] = (),
) -> str:
    """Return the one of `fields` that holds the text.

    `asked` is --text-field. `class_field` is where the format keeps a shape's class, which holds the text
    only if the user says so. `typed` are the fields that the file declares as free text.
    """
    known = {name.lower(): name for name in (class_field, *fields) if name}
    if asked:
        if asked.lower() not in known:
            raise AnnotationError(
                f"{file}: --text-field: no '{asked}'. Choose from: {', '.join(known.values())}."
            )
        return known[asked.lower()]
    candidates = list(filter(is_text_field, fields))
    free_texts = [name for name in fields if name in typed and not _REMARK.fullmatch(heading(name))]
    candidates = candidates or free_texts
    if len(candidates) == 1:
        return candidates[0]
    if candidates:
        raise AnnotationError(
            f"{file}: {what}, where the text may be in {' or '.join(map(repr, candidates))}. "
            f"Name one, as in --text-field '{candidates[0]}'."
        )
    remedies = []
    if class_field:
        remedies.append(f"If the names of the classes are the text, add --text-field {class_field}.")
    if fields:
        remedies.append(
            f"If the text is in one of {', '.join(fields)}, name that with the option --text-field."
        )
    raise no_text(file, f"{what} for detection only", " ".join(remedies))
