"""Expressions as text: literals, and the parentheses that code needs in its new place."""

from __future__ import annotations

import ast
import re

from trueup.analysis.scopes import Source
from trueup.editing.edits import splice
from trueup.editing.lines import indentation, reindent
from trueup.syntax.documents import Edit
from trueup.syntax.lexer import literals
from trueup.syntax.parser import parse_quietly
from trueup.syntax.precedence import Precedence, precedence, required
from trueup.templates.interpreter.resolver import parent_of
from trueup.templates.values import Fragment

_PUNCTUATION = re.compile(r"""[][(){}:#'"]""")


def at_least(fragment: Fragment, level: Precedence = Precedence.LAMBDA) -> str:
    """The code, in parentheses if it binds more loosely than a level or breaks a line outside brackets."""
    code = fragment.code
    is_broken = "\n" in code and len(getattr(parse_quietly(f"_ = {code}\n"), "body", ())) != 1
    return f"({code})" if fragment.precedence < level or is_broken else code


def in_place_of(source: Source, node: ast.expr, fragment: Fragment) -> Edit:
    """The edit that puts code where an expression is, with the parentheses that the place calls for."""
    start, end = source.span(node)
    parent, before, after = parent_of(source, node), source.text[start - 1 : start], source.text[end : end + 1]
    is_enclosed = before + after == "()" and fragment.precedence > Precedence.BARE
    code = fragment.code if is_enclosed else at_least(fragment, required(parent, node))
    if isinstance(node, ast.GeneratorExp) and isinstance(parent, ast.Call) and source.span(parent)[1] == end:
        code = f"({code})"  # in `sum(x for x in y)`, the parentheses of the call count as the generator's own
    code = reindent(code, "", indentation(source, node.lineno))
    return Edit(start, end, " " * before.isalnum() + code + " " * after.isalnum())


def copy_of(source: Source, node: ast.expr | ast.stmt, edits: list[Edit]) -> Fragment:
    """A node's code with edits made, and without its margin, as something that can move."""
    code = reindent(splice(source, *source.span(node), edits), indentation(source, node.lineno), "")
    if not isinstance(node, ast.Tuple):
        return Fragment(code, precedence(node))
    match parse_quietly(f"[{code}]"):
        case ast.Module([ast.Expr(ast.List([ast.Tuple()]))]) if not code.endswith(","):  # it has its parentheses
            return Fragment(code)
    return Fragment(f"({code})")


def literal(value: object, source: Source) -> Fragment:
    """A constant, with the quotes that a file prefers."""
    code, text = "..." if value is ... else repr(value), source.text
    prefers_single = source.once(literal, lambda: text.count("'") > text.replace('"""', "").count('"'))
    if isinstance(value, str | bytes) and not prefers_single and '"' not in code:
        code = code.replace("'", '"')
    if code.startswith("-"):
        return Fragment(code, Precedence.UNARY)
    return Fragment(code, Precedence.INTEGER if type(value) is int else Precedence.ATOM)


def escape(text: str, quote: str) -> str:
    """Text as it is written between quotes."""
    return "".join(f"\\{c}" if c == quote[0] else c if c in "'\"" else repr(c)[1:-1] for c in text)


def docstring(text: str) -> str:
    """A literal with exactly this text, over as many lines as it has."""
    plain = all(c.isprintable() or c == "\n" for c in text) and '"""' not in text and not text.endswith(('"', "\\"))
    if plain:
        return "r" * ("\\" in text) + f'"""{text}"""'
    return '"""' + "\n".join(escape(line, '"') for line in text.split("\n")) + '"""'


def colon_after(source: Source, offset: int) -> int:
    """The offset just past the next colon that is in no string, comment or bracket opened on the way."""
    depth = 0
    while match := _PUNCTUATION.search(source.text, offset):
        offset = next(literals(source.text, match.start())).end if match[0] in "#'\"" else match.end()
        depth = max(0, depth + (match[0] in "([{") - (match[0] in ")]}"))
        if match[0] == ":" and not depth:
            break
    return offset
