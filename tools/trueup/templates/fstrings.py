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
from trueup.syntax.lexer import Literal, literals
from trueup.syntax.source import Edit
from trueup.templates import constants
from trueup.templates.constants import NotConstant
from trueup.templates.text import OR, at_least, escape, precedence, required, splice
from trueup.templates.values import Refusal, Text

Replace = Callable[[ast.expr], "Text | None"]
_OPENING = re.compile(r"""(\w*)('''|\"\"\"|'|")""")


def edits(source: Source, node: ast.JoinedStr, constant: Callable[[ast.expr], Any], replace: Replace) -> Iterator[Edit]:
    """Edits to an f-string.

    Args:
        source: Its file.
        node: The string.
        constant: Gives the value of a field that is to become plain text, or raises `NotConstant`.
        replace: Gives the new code for an expression within a field, if it is to change as a whole.
    """
    values = list(constants.formatted_values(node))
    strings = [found for found in literals(source.text, *source.span(node)) if found.fields]
    if sum(len(string.fields or ()) for string in strings) != len(values):
        raise Refusal("it has an f-string that cannot be read")
    for string in strings:
        count = len(string.fields or ())
        own, values = values[:count], values[count:]
        if (text := _rewrite(source, string, own, constant, replace)) is not None:
            yield Edit(string.start, string.end, text)


def _rewrite(
    source: Source,
    string: Literal,
    values: list[ast.FormattedValue],
    constant: Callable[[ast.expr], Any],
    replace: Replace,
) -> str | None:
    opening = _OPENING.match(source.text, string.start)
    assert opening
    prefix, quote = opening.groups()
    nested = {inner for value in values if value.format_spec for inner in ast.walk(value.format_spec)}
    changes: list[Edit] = []
    left = len(values)
    for value, (start, end) in zip(values, string.fields or (), strict=True):
        is_debug = source.text[end] == "="
        closing = _closing_brace(source, end)
        label = source.text[start:end] + re.match(r"=\s*", source.text[end:closing])[0] if is_debug else ""  # type: ignore[index]
        if not any(
            inner in nested for inner in ast.walk(value) if isinstance(inner, ast.FormattedValue) and inner is not value
        ):
            with contextlib.suppress(NotConstant):
                text = label + constants.compute(value, constant)
                written = escape(text, quote)
                fits = written == text or not ("r" in prefix.lower() or value in nested)
                if fits and not (value in nested and re.search("[{}]", text)) and source.text[start - 2] != "\\":
                    changes.append(Edit(start - 1, closing + 1, _braced(written)))
                    left -= 1
                    continue
        if (code := _field(value.value, replace, quote)) is None:
            continue
        if is_debug:
            conversion = "!r" if not source.text[start + len(label) : closing] else ""
            changes.append(Edit(start - 1, start + len(label), f"{_braced(label)}{{{code}{conversion}"))
        else:
            changes.append(Edit(start, end, code))
    if not changes:
        return None
    body = splice(source, opening.end(), string.end, changes)
    if not left:
        prefix, body = re.sub("[fF]", "", prefix), re.sub(r"(\\N\{.*?\})|([{}])\2", r"\1\2", body)
    return prefix + quote + body


def _closing_brace(source: Source, offset: int) -> int:
    depth = 0
    while source.text[offset] != "}" or depth:
        depth += (source.text[offset] == "{") - (source.text[offset] == "}")
        offset += 1
    return offset


def _braced(text: str) -> str:
    return text.replace("{", "{{").replace("}", "}}")


def _field(node: ast.expr, replace: Replace, quote: str) -> str | None:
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
            return ast.Name(at_least(text, required(parent, part) if parent else OR), ast.Load())
        clone = copy.copy(part)
        for name, child in ast.iter_fields(part):
            setattr(clone, name, rebuilt(child, part))
        return clone

    tree = rebuilt(node, None)
    if not changed:
        return None
    with contextlib.suppress(SyntaxError, ValueError):
        tree = ast.parse(f"({ast.unparse(tree)})", mode="eval").body
        code = at_least(Text(ast.unparse(tree), precedence(tree)), OR)
        if quote[0] == "'" and '"' not in code:
            code = code.replace("'", '"')
        has_quoted_quote = any(
            re.search("['\"]", str(part.value)) for part in ast.walk(tree) if isinstance(part, ast.Constant)
        )
        if quote[0] not in code and not re.search(r"[\\#\n]", code) and not has_quoted_quote:
            return f" {code} " if code.startswith("{") or code.endswith("}") else code
    raise Refusal("a bound value cannot be written inside an f-string")
