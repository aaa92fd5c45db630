"""From a word to the nodes that spell it. The text is searched first, so that no tree has to be walked whole."""

from __future__ import annotations

import ast
import re
from bisect import bisect_left
from collections.abc import Iterator
from typing import cast

from trueup.analysis.scopes import Scope, Source
from trueup.syntax.lazy_tree import opening_statement
from trueup.syntax.nodes import Definition, Function, first_line, header_parts, identifier, last_line, nodes_on_line
from trueup.syntax.source import Located

_WITHOUT_POSITION = (ast.arguments, ast.withitem, ast.comprehension, ast.match_case)
# The fields that can be long, and whose items all have a position.
_ORDERED_LISTS = frozenset({"body", "orelse", "finalbody", "elts", "values", "keywords"})
_WORD = re.compile(r"[\w\x80-\U0010ffff]+")  # `\w` lacks some characters of identifiers, such as accents
# One search of the text for each word is faster than an index of all of them, up to about this many words.
_SEARCHES_BEFORE_INDEXING = 300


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
        return next((node for node in self.path if isinstance(node, Function)), None)

    @property
    def call(self) -> ast.Call | None:
        """The call of which this node is the function."""
        parent = self.path[-2]
        return parent if isinstance(parent, ast.Call) and parent.func is self.node else None


def references(source: Source, name: str | re.Pattern[str], span: tuple[int, int] | None = None) -> Iterator[Place]:
    """The names and attributes with an identifier, or one that matches a pattern, in source order."""
    text, place = source.text, None
    first, last = span or (0, len(text))
    if isinstance(name, str):
        offsets = offsets_of(source, name)
        found = [(at, at + len(name)) for at in offsets[bisect_left(offsets, first) : bisect_left(offsets, last)]]
    else:
        found = [match.span() for match in name.finditer(text, first, last)]
    searched: set[tuple[ast.AST, str]] = set()
    for start, end in found:
        word = text[start:end]
        is_whole = not text[start - 1 : start].isidentifier() and not _WORD.match(text, end)
        if not is_whole or text.endswith((" def ", "\nclass "), 0, start):
            continue
        place = place_at(source, start, near=place)
        if not isinstance(place.node, ast.JoinedStr):
            if identifier(place.node) == word:
                yield place
        elif (place.node, word) not in searched:
            searched.add((place.node, word))
            yield from (Place(source, path) for path in _paths_below(place.path) if identifier(path[-1]) == word)


def uses_of(owner: Scope, name: str) -> list[Place]:
    """Where its own file reads, assigns or deletes one of a scope's variables by name."""
    source = owner.source
    span = None
    if owner.parent:
        span = source.line_starts[first_line(owner.node) - 1], source.line_starts[last_line(owner.node)]
    found = references(source, name, span)
    return [place for place in found if isinstance(place.node, ast.Name) and place.scope.owner(name) is owner]


def _paths_below(path: list[ast.AST]) -> Iterator[list[ast.AST]]:
    yield path
    for child in ast.iter_child_nodes(path[-1]):
        yield from _paths_below([*path, child])


def place_at(source: Source, offset: int, near: Place | None = None) -> Place:
    """The innermost node that holds a character. A place nearby spares the way down to the statements they share.

    An f-string counts as one node: before Python 3.12, the positions inside it cannot be trusted.
    """
    line = source.line_number(offset)
    path: list[ast.AST] = [source.tree]
    for node in near.path[1:] if near else ():
        if not (isinstance(node, ast.stmt) and node.lineno < line < last_line(node)):
            break
        path.append(node)
    while not isinstance(path[-1], ast.Name | ast.JoinedStr) and (step := _step(source, path[-1], offset, line)):
        path += step
    return Place(source, path)


def _step(source: Source, node: ast.AST, offset: int, line: int) -> list[ast.AST] | None:
    """The child that holds a character. If it has no position, as `arguments` has none, then its own child too."""
    for child in _children_near(node, line):
        if isinstance(child, _WITHOUT_POSITION):
            if rest := _step(source, child, offset, line):
                return [child, *rest]
        elif first_line(child) <= line <= last_line(child) and _holds(source, cast("Located", child), offset, line):
            return [child]
    return None


def _holds(source: Source, node: Located, offset: int, line: int) -> bool:
    if line not in (node.lineno, node.end_lineno):  # a line in between, or a decorator's
        return True
    start, end = source.span(node)
    return start <= offset < end


def _children_near(node: ast.AST, line: int) -> Iterator[ast.AST]:
    """The children of a node, without most of those that are on other lines."""
    if isinstance(node, Definition):
        body_starts = first_line(opening_statement(node) or node)
        yield from header_parts(node) if line <= body_starts else ()
        yield from nodes_on_line(node.body, line) if line >= body_starts else ()
        return
    for field in node._fields:
        value = getattr(node, field, None)
        if isinstance(value, ast.AST):
            yield value
        elif field in _ORDERED_LISTS and isinstance(value, list):
            yield from nodes_on_line(value, line)
        elif isinstance(value, list):
            yield from (child for child in value if isinstance(child, ast.AST))


def has_match(source: Source, pattern: str | re.Pattern[str]) -> bool:
    """Whether a regular expression matches anywhere in a file. Asking again costs nothing."""
    return source.once((has_match, pattern), lambda: bool(re.search(pattern, source.text)))


def offsets_of(source: Source, word: str) -> list[int]:
    """Where a word stands in a file, in order. Places where it is part of a longer word may be among them."""
    searched: dict[str, list[int]] = source.once(offsets_of, dict)
    if word in searched:
        return searched[word]
    if len(searched) == _SEARCHES_BEFORE_INDEXING:
        return source.once(_index, lambda: _index(source.text)).get(word, [])
    found = searched[word] = []
    start = -1
    while (start := source.text.find(word, start + 1)) >= 0:
        found.append(start)
    return found


def _index(text: str) -> dict[str, list[int]]:
    offsets: dict[str, list[int]] = {}
    for match in _WORD.finditer(text):
        offsets.setdefault(match[0], []).append(match.start())
    return offsets
