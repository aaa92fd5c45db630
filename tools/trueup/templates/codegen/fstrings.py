"""Put values into the fields of an f-string.

The fields are found in the text: before Python 3.12, `ast` does not know where they are.
"""

from __future__ import annotations

import ast
import contextlib
import copy
import re
from collections.abc import Callable, Iterator
from typing import Any

from trueup.analysis.scopes import Source
from trueup.editing.edits import Declined, splice
from trueup.syntax.documents import Edit
from trueup.syntax.lexer import Literal, literals
from trueup.syntax.nodes import contains
from trueup.syntax.precedence import Precedence, precedence, required
from trueup.templates.codegen.fragments import at_least, escape
from trueup.templates.interpreter import constants
from trueup.templates.interpreter.constants import NotStatic
from trueup.templates.values import Fragment

_Replace = Callable[[ast.expr], "Fragment | None"]
_Constant = Callable[[ast.expr], Any]
_OPENING = re.compile(r"""(\w*)('''|\"\"\"|'|")""")  # `rf"`
_DOUBLED_BRACE = re.compile(r"(\\N\{.*?\})|([{}])\2")  # `{{` or `}}`, but not the end of `\N{DASH}`


def edits(source: Source, node: ast.JoinedStr, constant: _Constant, replace: _Replace) -> Iterator[Edit]:
    """Edits to an f-string.

    Args:
        source: Its file.
        node: The string.
        constant: Gives the value of a field that is to become plain text, or raises `NotStatic`.
        replace: Gives the new code for an expression within a field, if it is to change as a whole.
    """
    values = list(constants.formatted_values(node))
    strings = [found for found in literals(source.text, *source.span(node)) if found.fields]
    if sum(len(string.fields or ()) for string in strings) != len(values):
        raise Declined("it has an f-string that cannot be read")
    for string in strings:
        count = len(string.fields or ())
        own, values = values[:count], values[count:]
        if (text := _rewrite(source, string, own, constant, replace)) is not None:
            yield Edit(string.start, string.end, text)


def _rewrite(
    source: Source, string: Literal, values: list[ast.FormattedValue], constant: _Constant, replace: _Replace
) -> str | None:
    opening = _OPENING.match(source.text, string.start)
    assert opening
    prefix, quote = opening.groups()
    nested = {inner for value in values if value.format_spec for inner in ast.walk(value.format_spec)}
    changes: list[Edit] = []
    fields_left = len(values)
    for value, (start, end) in zip(values, string.fields or (), strict=True):
        closing = _closing_brace(source, end)
        equals = re.match(r"=\s*", source.text[end:closing])
        label = source.text[start:end] + equals[0] if equals else ""  # `{x=}` prints its own text
        text = _as_plain_text(value, constant, label)
        can_escape = "r" not in prefix.lower() and value not in nested
        fits = text is not None and (can_escape or escape(text, quote) == text) and source.text[start - 2] != "\\"
        if text is not None and fits and not (value in nested and re.search("[{}]", text)):
            changes.append(Edit(start - 1, closing + 1, _braced(escape(text, quote))))
            fields_left -= 1
        elif (code := _field(value.value, replace, quote)) and label:
            conversion = "" if source.text[start + len(label) : closing] else "!r"
            changes.append(Edit(start - 1, start + len(label), f"{_braced(label)}{{{code}{conversion}"))
        elif code:
            changes.append(Edit(start, end, code))
    if not changes:
        return None
    body = splice(source, opening.end(), string.end, changes)
    if not fields_left:
        prefix, body = re.sub("[fF]", "", prefix), _DOUBLED_BRACE.sub(r"\1\2", body)
    return prefix + quote + body


def _as_plain_text(field: ast.FormattedValue, constant: _Constant, label: str) -> str | None:
    if field.format_spec and contains(field.format_spec, ast.FormattedValue):  # `{x:{width}}`
        return None
    with contextlib.suppress(NotStatic):
        return label + str(constants.compute(field, constant))
    return None


def _closing_brace(source: Source, offset: int) -> int:
    depth = 0
    while source.text[offset] != "}" or depth:
        depth += (source.text[offset] == "{") - (source.text[offset] == "}")
        offset += 1
    return offset


def _braced(text: str) -> str:
    return text.replace("{", "{{").replace("}", "}}")


def _field(node: ast.expr, replace: _Replace, quote: str) -> str | None:
    """New code for a field, in a form that any version of Python takes inside the quotes."""
    changed = False

    def rebuilt(part: Any, parent: ast.AST | None) -> Any:
        nonlocal changed
        if isinstance(part, list):
            return [rebuilt(item, parent) for item in part]
        if not isinstance(part, ast.AST):
            return part
        if isinstance(part, ast.expr) and (text := replace(part)):
            changed = True
            return ast.Name(at_least(text, required(parent, part) if parent else Precedence.OR), ast.Load())
        clone = copy.copy(part)
        for name, child in ast.iter_fields(part):
            setattr(clone, name, rebuilt(child, part))
        return clone

    tree = rebuilt(node, None)
    if not changed:
        return None
    with contextlib.suppress(SyntaxError, ValueError):
        tree = ast.parse(f"({ast.unparse(tree)})", mode="eval").body
        code = at_least(Fragment(ast.unparse(tree), precedence(tree)), Precedence.OR)
        if quote[0] == "'" and '"' not in code:
            code = code.replace("'", '"')
        has_quoted_quote = any(
            re.search("['\"]", str(part.value)) for part in ast.walk(tree) if isinstance(part, ast.Constant)
        )
        if quote[0] not in code and not re.search(r"[\\#\n]", code) and not has_quoted_quote:
            return f" {code} " if code.startswith("{") or code.endswith("}") else code
    raise Declined("a bound value cannot be written inside an f-string")
