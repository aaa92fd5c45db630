"""Parse a module without its function bodies, and each body when it is first used.

Parsing is most of a run's cost, and most checks look into few functions. So `ast` is given an outline, in which a
placeholder that starts and ends where the body did keeps every position right:

    def area(side):                 def area(side):
        "In square metres."             "In square metres."
        check(side)                     (
        return side * side                               )

The nodes are ordinary ones to their users: reading `node.body` parses the body. `opening_statement` does not.
"""

from __future__ import annotations

import ast
import re
from collections.abc import Callable, Iterator
from functools import cache, cached_property
from typing import NamedTuple

from trueup.syntax.parser import parse_quietly

_STRING = "|".join(
    [
        r'"""[^"\\]*(?:(?:\\.|"(?!""))[^"\\]*)*"""',
        r"'''[^'\\]*(?:(?:\\.|'(?!''))[^'\\]*)*'''",
        r'"[^"\\\n]*(?:\\.[^"\\\n]*)*"',
        r"'[^'\\\n]*(?:\\.[^'\\\n]*)*'",
    ]
)
_COMMENT = r"\#[^\n]*"
_DEF = r"(?:async +)?def "
# Everything up to the next line that starts with `def`, passing over strings and comments.
_UP_TO_DEF = re.compile(rf"""(?:[^\n"'#]+|\n(?! *{_DEF})|{_COMMENT}|{_STRING})*""", re.DOTALL)
_DEF_LINE = re.compile(rf"\n( *){_DEF}")
# The next bracket of a header, passing over strings and comments. Outside brackets, a colon ends the search too.
_UP_TO_BRACKET = re.compile(rf"""(?:[^][(){{}}"'#]+|{_COMMENT}|{_STRING})*""", re.DOTALL)
_UP_TO_BRACKET_OR_COLON = re.compile(rf"""(?:[^][(){{}}"'#:]+|{_COMMENT}|{_STRING})*""", re.DOTALL)
# The rest of a line that holds no more code, any blank or comment lines, and the indentation of the next statement.
_UP_TO_STATEMENT = re.compile(rf"(?: *(?:{_COMMENT})?\n)+( *)")
_DOCSTRING = re.compile(rf"[rRuU]?(?:{_STRING})", re.DOTALL)
_MAY_OPEN_A_DOCSTRING = re.compile(r"""[rRuU]?["']|\(""")


@cache
def _block(indentation: int) -> re.Pattern[str]:
    """Matches up to the first line of code that is indented no more than this. Group 1 is the last piece of code."""
    code = rf"""[^ \n"'#\\][^\n"'#\\]*|{_STRING}"""
    next_line = rf"\n(?: {{{indentation + 1},}}| *(?=[#\n]|\Z))"
    return re.compile(rf"(?:({code})|{next_line}| +|{_COMMENT}|\\\n)*", re.DOTALL)


class _Body(NamedTuple):
    """The statements of a function that come after its docstring."""

    start: int
    end: int
    line: int
    column: int


class _Lazy:
    """A function whose body has not been parsed yet."""

    __slots__ = ()
    lineno: int
    outline: list[ast.stmt]
    """The docstring, if there is one, and the placeholder."""
    parser: _BodyParser

    @cached_property
    def body(self) -> list[ast.stmt]:
        *docstring, placeholder = self.outline
        rest = self.parser.parse_alone(placeholder.lineno) or self.parser.all_bodies[self.lineno][len(docstring) :]
        return [*docstring, *rest]


# They keep the names of their bases, by which `ast.unparse` and visitors know them.
_LAZY_KINDS = {kind: type(kind.__name__, (kind, _Lazy), {}) for kind in (ast.FunctionDef, ast.AsyncFunctionDef)}


def opening_statement(node: ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef | ast.Module) -> ast.stmt | None:
    """The docstring's statement, or else a node that starts where the body does."""
    body = node.outline if isinstance(node, _Lazy) else node.body
    return body[0] if body else None


def parse(text: str, parse_whole: Callable[[], ast.Module]) -> ast.Module:
    """The tree of a module.

    Args:
        text: The module, with line feeds only.
        parse_whole: Parses all of it. It is the judge of whatever the outline or a body on its own gets wrong.
    """
    if "\t" in text or "\f" in text:  # indentation is then more than a count of spaces
        return parse_whole()
    bodies = list(_find_bodies(text))
    parser = _BodyParser(text, bodies, parse_whole)
    # This also fails where a line inside brackets, no further right than its `def`, was taken to end the body.
    tree = parse_quietly(_outline(text, bodies))
    functions = [node for node in _functions(tree) if node.body[-1].lineno in parser.bodies] if tree else []
    if not tree or len(functions) != len(bodies):
        return parse_whole()
    for function in functions:
        vars(function).update(outline=vars(function).pop("body"), parser=parser)
        function.__class__ = _LAZY_KINDS[type(function)]
    return tree


def _find_bodies(text: str) -> Iterator[_Body]:
    position, line, counted = 0, 1, 0
    while header := _DEF_LINE.match(text, _end_of(_UP_TO_DEF, text, position)):
        position = _end_of_header(text, header.end())
        first = _UP_TO_STATEMENT.match(text, position)
        if first and (docstring := _DOCSTRING.match(text, first.end())):
            position = docstring.end()
            first = _UP_TO_STATEMENT.match(text, position)
        # The body is on the header's line, is only a docstring, or opens with something like `("a" "b")`.
        if not first or len(first[1]) <= len(header[1]) or _MAY_OPEN_A_DOCSTRING.match(text, first.end()):
            continue
        block = _block(len(header[1])).match(text, first.end())
        assert block
        position = block.end()
        if text[position : position + 1] not in ("", "\n"):  # a string that is not closed, as far as we can tell
            return
        start, end = first.end(), block.start(1) + len((block[1] or "").rstrip(" "))
        if end - start >= len("()"):
            line, counted = line + text.count("\n", counted, start), start
            yield _Body(start, end, line, len(first[1]))


def _end_of(pattern: re.Pattern[str], text: str, position: int) -> int:
    match = pattern.match(text, position)
    return match.end() if match else position


def _end_of_header(text: str, position: int) -> int:
    depth = 0
    while position < len(text):
        position = _end_of(_UP_TO_BRACKET if depth else _UP_TO_BRACKET_OR_COLON, text, position) + 1
        mark = text[position - 1 : position]
        if mark == ":":
            return position
        depth += (mark in "([{") - (mark in ")]}")
    return len(text)


def _outline(text: str, bodies: list[_Body]) -> str:
    pieces, done = [], 0
    for start, end, _, _ in bodies:
        line_breaks = text.count("\n", start, end)
        last_line = text[text.rfind("\n", start, end) + 1 if line_breaks else start + 1 : end]
        pieces += [text[done:start], "(", "\n" * line_breaks, " " * (len(last_line.encode()) - 1), ")"]
        done = end
    return "".join([*pieces, text[done:]])


def _functions(tree: ast.Module) -> Iterator[ast.FunctionDef | ast.AsyncFunctionDef]:
    pending: list[ast.AST] = [tree]
    for node in pending:  # grows
        for block in ("body", "orelse", "finalbody", "handlers", "cases"):
            pending += getattr(node, block, ())
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
            yield node


class _BodyParser:
    """Parses bodies one by one, until that has cost so much that parsing the whole module once is the better bet."""

    def __init__(self, text: str, bodies: list[_Body], parse_whole: Callable[[], ast.Module]) -> None:
        self.bodies = {body.line: body for body in bodies}
        self._text = text
        self._parse_whole = parse_whole
        self._characters_left = len(text) // 2

    def parse_alone(self, line: int) -> list[ast.stmt] | None:
        start, end, _, column = self.bodies[line]
        self._characters_left -= end - start + line // 4  # a blank line costs about a quarter of a character of code
        if self._characters_left < 0:
            return None
        match parse_quietly("\n" * (line - 2) + "if 1:\n" + " " * column + self._text[start:end]):
            case ast.Module([ast.If(body=statements)]):
                return statements
        return None

    @cached_property
    def all_bodies(self) -> dict[int, list[ast.stmt]]:
        """By the line of the `def`."""
        return {function.lineno: function.body for function in _functions(self._parse_whole())}
