"""Nodes with their surroundings, found from the text so that no tree has to be walked whole."""

from __future__ import annotations

import ast
import re
from bisect import bisect_left
from collections.abc import Iterator

from trueup.analysis.scopes import Scope, Source
from trueup.asserts.searches import offsets_of
from trueup.syntax.nodes import Function

_WITHOUT_POSITION = (ast.arguments, ast.withitem, ast.comprehension, ast.match_case)


class Stays(Exception):
    """Why an assertion is left as it is."""


class Place:
    """A node, and the path that leads to it from the module."""

    def __init__(self, source: Source, path: list[ast.AST], scope: Scope | None = None) -> None:
        self.source = source
        self.path = path
        self.node = path[-1]
        self._scope = scope

    @property
    def parent(self) -> Place:
        return Place(self.source, self.path[:-1], self._scope if self.call else None)

    @property
    def scope(self) -> Scope:
        self._scope = self._scope or self.source.scope.descend(self.path)
        return self._scope

    @property
    def outermost_function(self) -> Function | None:
        for node in self.path:
            if isinstance(node, Function):
                return node
        return None

    @property
    def call(self) -> ast.Call | None:
        """The call of which this node is the function."""
        parent = self.path[-2]
        return parent if isinstance(parent, ast.Call) and parent.func is self.node else None


def place_at(source: Source, offset: int, near: Place | None = None) -> Place:
    """The innermost node that holds a character. A place nearby spares the way down to the statements they share."""
    line = source.line_number(offset)
    path: list[ast.AST] = [source.tree]
    for node in near.path[1:] if near else ():
        if not (isinstance(node, ast.stmt) and node.lineno < line < (node.end_lineno or 0)):
            break
        path.append(node)
    while type(path[-1]) is not ast.Name and (step := _step(source, path[-1], offset, line)):
        path += step
    return Place(source, path)


def _step(source: Source, node: ast.AST, offset: int, line: int) -> list[ast.AST] | None:
    for field in node._fields:
        value = getattr(node, field, None)
        if type(value) is not list:
            value = [value]
        elif len(value) > 4 and isinstance(value[0], ast.stmt):
            value = value[bisect_left(value, line, key=lambda statement: statement.end_lineno) :]
        for child in value:
            if hasattr(child, "end_lineno"):
                decorators = getattr(child, "decorator_list", None)
                if (decorators[0] if decorators else child).lineno > line:
                    break
                if child.lineno < line < child.end_lineno or (decorators and line < child.lineno):
                    return [child]
                if line <= child.end_lineno:
                    start, end = source.span(child)
                    if start <= offset < end:
                        return [child]
            elif isinstance(child, _WITHOUT_POSITION) and (rest := _step(source, child, offset, line)):
                return [child, *rest]
    return None


def references(source: Source, name: str | re.Pattern[str], span: tuple[int, int] | None = None) -> Iterator[Place]:
    """The names and attributes with an identifier, or one that matches a pattern, in source order."""
    text, place = source.text, None
    start, end = span or (0, len(text))
    if isinstance(name, str):
        offsets = offsets_of(source, name)
        found = [(at, at + len(name)) for at in offsets[bisect_left(offsets, start) : bisect_left(offsets, end)]]
    else:
        found = [match.span() for match in name.finditer(text, start, end)]
    for start, end in found:
        is_whole = not text[start - 1 : start].isidentifier() and not f"_{text[end : end + 1] or ' '}".isidentifier()
        if is_whole and not text.endswith((" def ", "\nclass "), 0, start):
            place = place_at(source, start, place)
            if identifier(place.node) == text[start:end]:
                yield place


def identifier(node: ast.AST | None) -> str:
    """The last word of a name or attribute."""
    return node.id if isinstance(node, ast.Name) else node.attr if isinstance(node, ast.Attribute) else ""


def position(node: ast.expr | ast.keyword | ast.stmt) -> tuple[int, int]:
    return node.lineno, node.col_offset


def arguments_of(call: ast.Call, parameters: tuple[str, ...], required: int) -> dict[str, ast.expr]:
    """A call's arguments by parameter, in the order of the parameters."""
    if any(isinstance(argument, ast.Starred) for argument in call.args) or not all(k.arg for k in call.keywords):
        raise Stays("its arguments are unpacked with `*` or `**`")
    given = dict(zip(parameters, call.args, strict=False)) | {str(k.arg): k.value for k in call.keywords}
    bound = {name: given[name] for name in parameters if name in given}
    if len(bound) != len(call.args) + len(call.keywords) or any(name not in bound for name in parameters[:required]):
        raise Stays("its arguments do not fit the usual signature")
    return bound
