"""After a pass of fixes, drop each `this = self` that only the assertions used."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator

from trueup.analysis.references import Place, place_at, uses_of
from trueup.analysis.scopes import Source
from trueup.editing.lines import blank_lines, has_own_lines, line_end, remove_lines
from trueup.syntax.documents import Edit
from trueup.syntax.nodes import Function, block_around

_ALIAS = re.compile(r" = self(?=[ \t]*[#\n])")
_READS_LOCALS = re.compile(r"\b(?:locals|vars|eval|exec)\(|f_locals")


def without_unused_aliases(before: Source, after: Source) -> Source:
    used = {(place.scope.symbol, name) for place, name, is_used in _aliases(before) if is_used}
    unused = (place for place, name, is_used in _aliases(after) if not is_used and (place.scope.symbol, name) in used)
    return after.edited(map(_removal, unused))


def _aliases(source: Source) -> Iterator[tuple[Place, str, bool]]:
    """Each statement that has a line of its own, with its variable and whether that may be used."""
    for found in _ALIAS.finditer(source.text):
        place = place_at(source, found.start())
        match place.node, place.scope.node:
            case ast.Assign([ast.Name(name)]) as statement, function if isinstance(function, Function):
                if has_own_lines(source, statement) and place.scope.owner(name) is place.scope:
                    is_used = len(uses_of(place.scope, name)) > 1 or _READS_LOCALS.search(source.segment(function))
                    yield place, name, bool(is_used)


def _removal(place: Place) -> Edit:
    source, statement = place.source, place.node
    assert isinstance(statement, ast.Assign)
    block, line, (start, end) = block_around(statement, place.path[-2]), statement.lineno, source.span(statement)
    if len(block) == 1:
        return Edit(start, end, "pass")
    if comment := source.comments.get(line):
        return Edit(start, line_end(source, line), comment)
    if statement is block[0]:
        return Edit(source.line_starts[line - 1], source.line_starts[line + blank_lines(source, line + 1, 1)], "")
    return remove_lines(source, line, line)
