"""Parse a module without its longest parts, and each of those when it is first used.

Parsing is most of a run's cost, and most checks look into few statements. So `ast` is given an outline with gaps: the
bodies of functions, the signatures of those without a docstring, and tables. A pair of parentheses that starts and
ends where the code did keeps every position right:

    UNITS = {                       UNITS = (
        "m": 1,
    }                               )
    def area(side):                 def area(side):
        "In square metres."             "In square metres."
        check(side)                     (
        return side * side                               )
    def check(side) -> None:        def check(            ):
        assert side > 0                 (             )

The nodes are ordinary ones to their users: reading a field that has a gap parses the statement in full.
`opening_statement` and `has_value` do not.
"""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator
from functools import cache, cached_property
from typing import Any, NamedTuple, Protocol

_STRING = "|".join(
    [
        r'"""[^"\\]*(?:(?:\\.|"(?!""))[^"\\]*)*"""',
        r"'''[^'\\]*(?:(?:\\.|'(?!''))[^'\\]*)*'''",
        r'"[^"\\\n]*(?:\\.[^"\\\n]*)*"',
        r"'[^'\\\n]*(?:\\.[^'\\\n]*)*'",
    ]
)
_COMMENT = r"\#[^\n]*"
_DEF = r"(?P<indent> *)(?:async +)?def +\w*"
# `UNITS = {` or `units: list[str] = sorted(`, at the margin and up to the bracket that ends the line.
_TABLE = r"\w+(?:: [\w.,|\[\] ]+)? = [\w.]*(?=[(\[{]\n)"
_OPENING = re.compile(rf"\n(?:{_DEF}|{_TABLE})")
# These three pass over strings and comments, up to such an opening, a bracket, or a header's colon.
_UP_TO_OPENING = re.compile(rf"""(?:[^\n"'#]+|\n(?!{_DEF}|{_TABLE})|{_COMMENT}|{_STRING})*""", re.DOTALL)
_UP_TO_BRACKET = re.compile(rf"""(?:[^][(){{}}"'#]+|\[[\w., ]*\]|{_COMMENT}|{_STRING})*""", re.DOTALL)
_UP_TO_BRACKET_OR_COLON = re.compile(rf"""(?:[^][(){{}}"'#:]+|{_COMMENT}|{_STRING})*""", re.DOTALL)
# The rest of a line that holds no more code, any blank or comment lines, and the indentation of the next statement.
_UP_TO_STATEMENT = re.compile(rf"(?: *(?:{_COMMENT})?\n)+( *)")
_DOCSTRING = re.compile(rf"[rRuU]?(?:{_STRING})", re.DOTALL)
_MAY_OPEN_A_DOCSTRING = re.compile(r"""[rRuU]?["']|\(""")


class Parser(Protocol):
    """What this module needs of a file."""

    text: str
    """With line feeds only."""

    @property
    def lines(self) -> list[str]: ...

    def parse_whole(self) -> ast.Module:
        """The judge of whatever the outline, or a statement on its own, gets wrong."""

    def parse_part(self, code: str) -> ast.Module | None: ...


class _Gap(NamedTuple):
    """Code that the outline leaves out."""

    fields: tuple[str, ...]
    """Those of its statement that it belongs to."""
    start: int
    end: int


class _ParsedOnUse:
    """A field of a node. Python consults it only as long as the node has no value of its own."""

    def __init__(self, field: str) -> None:
        self._field = field

    def __get__(self, node: Any, kind: type) -> Any:
        if node is None:  # `ast.dump` asks the class whether the field is optional
            return getattr(kind.__base__, self._field)
        node.completer.complete(node)
        return vars(node)[self._field]


def _lazy(kind: type, *fields: str) -> type:
    # It keeps the name of its base, by which `ast.unparse` and visitors know it.
    return type(kind.__name__, (kind,), {field: _ParsedOnUse(field) for field in fields})


_LAZY_KINDS: dict[type, type] = {
    **{kind: _lazy(kind, "args", "returns", "body") for kind in (ast.FunctionDef, ast.AsyncFunctionDef)},
    **{kind: _lazy(kind, "value") for kind in (ast.Assign, ast.AnnAssign)},
}


def opening_statement(node: ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef | ast.Module) -> ast.stmt | None:
    """The docstring's statement, or else a node that starts where the body does."""
    body = getattr(node, "outline_body", None) or node.body
    return body[0] if body else None


def has_value(node: ast.AnnAssign) -> bool:
    """Whether `name: annotation` goes on with `= value`."""
    return hasattr(node, "outline_value") or node.value is not None


def parse(source: Parser) -> ast.Module:
    """The tree of a module."""
    text = source.text
    if "\t" in text or "\f" in text:  # indentation is then more than a count of spaces
        return source.parse_whole()
    gaps = dict(_find_gaps(text))
    # This also fails where a line inside brackets, no further right than its `def`, was taken to end the body.
    tree = source.parse_part(_outline(text, [gap for own in gaps.values() for gap in own]))
    incomplete = {start: node for node in _statements(tree) if (start := _start(node)) in gaps} if tree else {}
    if not tree or len(incomplete) != len(gaps):
        return source.parse_whole()
    completer = _Completer(source)
    for start, node in incomplete.items():
        fields = vars(node)
        fields["completer"] = completer
        for field in (field for gap in gaps[start] for field in gap.fields):
            fields[f"outline_{field}"] = fields.pop(field)
        node.__class__ = _LAZY_KINDS[type(node)]
    return tree


def _find_gaps(text: str) -> Iterator[tuple[tuple[int, int], list[_Gap]]]:
    """The line and column of each statement that has gaps, and those."""
    position, line, counted = 0, 1, 0
    while opening := _OPENING.match(text, _end_of(_UP_TO_OPENING, text, position)):
        if opening["indent"] is None:
            position = _end_of_brackets(text, opening.end())
            gaps = [_Gap(("value",), opening.end(), position)] if _UP_TO_STATEMENT.match(text, position) else []
        else:
            gaps, position = _gaps_of_function(text, opening.end(), len(opening["indent"]))
        if gaps:
            line, counted = line + text.count("\n", counted, opening.end()), opening.end()
            yield (line, len(opening["indent"] or "")), gaps


def _gaps_of_function(text: str, after_name: int, indentation: int) -> tuple[list[_Gap], int]:
    """The gaps, and the offset from which to search on."""
    position = _end_of_header(text, after_name)
    has_plain_signature = text.startswith("(", after_name)  # with no type parameters
    gaps = [_Gap(("args", "returns"), after_name, position - len(":"))] if has_plain_signature else []
    first = _UP_TO_STATEMENT.match(text, position)
    if first and (docstring := _DOCSTRING.match(text, first.end())):
        position, gaps = docstring.end(), []
        first = _UP_TO_STATEMENT.match(text, position)
    # The body is on the header's line, is only a docstring, or opens with something like `("a" "b")`.
    if not first or len(first[1]) <= indentation or _MAY_OPEN_A_DOCSTRING.match(text, first.end()):
        return gaps, position
    block = _block(indentation).match(text, first.end())
    assert block
    if text[block.end() : block.end() + 1] not in ("", "\n"):  # a string that is not closed, as far as we can tell
        return [], len(text)
    start, end = first.end(), block.start(1) + len((block[1] or "").rstrip(" "))
    if end - start >= len("()"):
        gaps.append(_Gap(("body",), start, end))
    return gaps, block.end()


@cache
def _block(indentation: int) -> re.Pattern[str]:
    """Matches up to the first line of code that is indented no more than this. Group 1 is the last piece of code."""
    code = rf"""[^ \n"'#\\][^\n"'#\\]*|{_STRING}"""
    next_line = rf"\n(?: {{{indentation + 1},}}| *(?=[#\n]|\Z))"
    return re.compile(rf"(?:({code})|{next_line}| +|{_COMMENT}|\\\n)*", re.DOTALL)


def _end_of(pattern: re.Pattern[str], text: str, position: int) -> int:
    match = pattern.match(text, position)
    return match.end() if match else position


def _end_of_brackets(text: str, opening: int) -> int:
    position, depth = opening + 1, 1
    while depth and (position := _end_of(_UP_TO_BRACKET, text, position)) < len(text):
        depth += 1 if text[position] in "([{" else -1
        position += 1
    return position


def _end_of_header(text: str, position: int) -> int:
    while (position := _end_of(_UP_TO_BRACKET_OR_COLON, text, position)) < len(text):
        if text[position] == ":":
            return position + 1
        position = _end_of_brackets(text, position)
    return position


def _outline(text: str, gaps: list[_Gap]) -> str:
    pieces, done = [], 0
    for _, start, end in gaps:
        line_breaks = text.count("\n", start, end)
        last_line = text[text.rfind("\n", start, end) + 1 if line_breaks else start + 1 : end]
        pieces += [text[done:start], "(", "\n" * line_breaks, " " * (len(last_line.encode()) - 1), ")"]
        done = end
    return "".join([*pieces, text[done:]])


def _start(statement: ast.stmt) -> tuple[int, int]:
    return statement.lineno, statement.col_offset


def _statements(tree: ast.Module) -> Iterator[ast.stmt]:
    """Those of the kinds that can have gaps."""
    pending: list[Any] = [tree]
    for node in pending:  # grows
        if type(node) in _LAZY_KINDS:
            yield node
        if hasattr(node, "body") or hasattr(node, "cases"):
            for block in ("body", "orelse", "finalbody", "handlers", "cases"):
                pending += getattr(node, block, ())


class _Completer:
    """Parses statements one by one, until that has cost so much that parsing the whole module is the better bet."""

    def __init__(self, source: Parser) -> None:
        self._source = source
        self._characters_left = len(source.text) // 2

    def complete(self, node: Any) -> None:
        """Fill in the fields that a node lacks. The nodes that it has already stay the same objects."""
        complete = self._parse_alone(node) or self._all_statements[_start(node)]
        if "body" not in vars(node) and hasattr(node, "outline_body"):
            docstring = node.outline_body[:-1]
            node.body = [*docstring, *vars(complete)["body"][len(docstring) :]]
        for field, value in vars(complete).items():
            vars(node).setdefault(field, value)

    def _parse_alone(self, node: ast.stmt) -> ast.stmt | None:
        code = "\n".join(self._source.lines[node.lineno - 1 : node.end_lineno])
        self._characters_left -= len(code) + node.lineno // 4  # a blank line costs a quarter of a character of code
        if self._characters_left < 0:
            return None
        above = "\n" * (node.lineno - 2) + ("if 1:\n" if node.col_offset else "\n")
        match self._source.parse_part(above + code):
            case ast.Module([ast.If(body=[statement])] | [statement]):
                return statement
        return None

    @cached_property
    def _all_statements(self) -> dict[tuple[int, int], ast.stmt]:
        return {_start(node): node for node in _statements(self._source.parse_whole())}
