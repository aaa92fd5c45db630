"""After a pass of fixes, merge and sort the imports that it added, and drop those that it left unused."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator
from itertools import groupby, pairwise
from textwrap import dedent

from trueup.analysis.import_effects import may_have_effects
from trueup.analysis.other_files import is_used_elsewhere
from trueup.analysis.project import Project
from trueup.analysis.references import Place, offsets_of, place_at, references
from trueup.analysis.scopes import Source
from trueup.editing.edits import remove_items
from trueup.editing.imports import Import, ImportSection, order_of
from trueup.editing.lines import blank_lines, comments_in, has_own_lines, remove_lines
from trueup.syntax.documents import Edit
from trueup.syntax.nodes import identifier, last_line, last_name
from trueup.syntax.parser import parse_quietly

_TWO_WORDS = re.compile(r"\w +\w")
_GENERIC = re.compile(r"[A-Z]\w*|list|dict|set|frozenset|tuple|type")  # `Optional["Path"]` outside an annotation
# They take an attribute's name, a type, or a condition that pytest evaluates. `object` is `patch.object`.
_TAKE_NAMES = (
    "getattr",
    "hasattr",
    "setattr",
    "delattr",
    "object",
    "cast",
    "TypeVar",
    "NamedTuple",
    "TypedDict",
    "skipif",
    "xfail",
)
_LOOKUPS = ("globals", "locals", "vars", "eval", "exec", "modules", "__globals__", "f_globals")


def tidy_imports(before: Source, after: Source, project: Project) -> Source:
    """`after` without the imports that a pass of fixes has left unused, repeated or out of order."""
    while edits := _merge_an_added_import(before, after):
        after = after.edited(edits)
    after = after.edited(_sort_added_imports(before, after, project))
    return after.edited(_drop_unused_imports(before, after, project))


def _added_imports(before: Source, after: Source) -> list[Import]:
    old = {before.segment(node) for node in before.tree.body if isinstance(node, Import)}
    return [
        node
        for node in after.tree.body
        if isinstance(node, Import)
        and after.lines[node.lineno - 1] == after.segment(node)
        and after.segment(node) not in old
    ]


def _merge_an_added_import(before: Source, after: Source) -> list[Edit]:
    """Turn an added `from a import c` and a `from a import b` in the same run of imports into `from a import b, c`."""
    added = _added_imports(before, after)
    for _, statements in groupby(after.tree.body, key=lambda node: isinstance(node, Import)):
        plain = [node for node in statements if isinstance(node, ast.ImportFrom) and node.names[0].name != "*"]
        for new in (node for node in plain if node in added and len(node.names) == 1 and not node.names[0].asname):
            for host in plain:
                is_same_module = host is not new and (host.module, host.level) == (new.module, new.level)
                if is_same_module and not all(alias.asname for alias in host.names):
                    return [_with_name(after, host, new.names[0].name), remove_lines(after, new.lineno, new.lineno)]
    return []


def _with_name(source: Source, statement: ast.ImportFrom, name: str) -> Edit:
    def order(name: str) -> tuple[bool, bool, str]:
        """Constants, then classes, then the rest."""
        return not (name.isupper() and len(name) > 1), not name[0].isupper(), name.lower()

    following = next((alias for alias in statement.names if order(alias.name) > order(name)), None)
    neighbour = following or statement.names[-1]
    start, end = source.span(neighbour)
    margin = source.text[source.line_starts[neighbour.lineno - 1] : start]
    has_own_line = margin.isspace() and source.text[end : end + 1] == "," and neighbour.lineno < last_line(statement)
    if has_own_line:
        line_start = source.line_starts[neighbour.lineno - bool(following)]
        return Edit(line_start, line_start, f"{margin}{name},\n")
    return Edit(start, start, f"{name}, ") if following else Edit(end, end, f", {name}")


def _sort_added_imports(before: Source, after: Source, project: Project) -> Iterator[Edit]:
    """Edits to `after` that order the imports which several repairs added at one place."""
    added = _added_imports(before, after)
    runs: list[list[Import]] = []
    for node in added:
        if runs and not "".join(after.lines[runs[-1][-1].lineno : node.lineno - 1]):
            runs[-1].append(node)
        else:
            runs.append([node])
    for run in runs:
        keys = {node: order_of(node, project) for node in run}
        sections = groupby(sorted(run, key=keys.__getitem__), key=lambda node: keys[node].section)
        text = "\n\n".join("\n".join(map(after.segment, section)) for _, section in sections)
        start, end = after.span(run[0])[0], after.span(run[-1])[1]
        if text != after.text[start:end]:
            yield Edit(start, end, text)


def _drop_unused_imports(before: Source, after: Source, project: Project) -> Iterator[Edit]:
    """Edits to `after` that remove the module-level imports which `before` used and nothing uses any more.

    An import stays if a comment would go with it, or if it may be re-exported. One that may be there for what
    importing it does is marked as such.
    """
    doomed: list[Import] = []
    for statement in after.tree.body:
        if not isinstance(statement, Import) or not (unused := _left_unused(statement, before, after, project)):
            continue
        has_comment = bool(comments_in(after, statement.lineno, last_line(statement)))
        if len(unused) < len(statement.names):
            edits = remove_items(after, statement.names, unused)
            yield from (edit for edit in edits if "#" not in after.text[edit.start : edit.end])
        elif not has_comment and not may_have_effects(statement, after, project):
            doomed.append(statement)
        elif not has_comment and statement.lineno == statement.end_lineno:
            end = after.span(statement)[1]
            yield Edit(end, end, "  # noqa: F401 (importing it has effects)")
    yield from _remove_statements(after, doomed)


def _left_unused(statement: Import, before: Source, after: Source, project: Project) -> list[ast.alias]:
    if after.path.stem == "__init__" and order_of(statement, None).section != ImportSection.STANDARD_LIBRARY:
        return []  # what a package imports is its interface
    remarks = comments_in(after, statement.lineno, last_line(statement))
    if not has_own_lines(after, statement) or any("noqa" in remark for remark in remarks):
        return []
    unused = []
    for alias in statement.names:
        name = alias.asname or alias.name.partition(".")[0]
        is_reexport = alias.asname == alias.name
        if is_reexport or _mentions(after, name) >= _mentions(before, name):
            continue
        if not _is_used(after, name) and _is_used(before, name) and not is_used_elsewhere(project, after, name):
            unused.append(alias)
    return unused


def _mentions(source: Source, name: str) -> int:
    """How often the text holds a name other than as an attribute. Counting is far quicker than resolving."""
    return source.text.count(name) - source.text.count(f".{name}")


def _is_used(source: Source, name: str) -> bool:
    """Whether code uses a name, or a string may."""
    if any(isinstance(place.node, ast.Name) for place in references(source, name)):
        return True
    word = re.compile(rf"\b{re.escape(name)}\b")
    for offset in offsets_of(source, name):
        if not word.match(source.text, offset):
            continue
        node = (place := place_at(source, offset)).node
        if source.masked and not isinstance(node, ast.alias | Import):
            return True  # the tree may lack the use, as it does one in `def first[T: Sized]`
        if isinstance(node, ast.Constant | ast.JoinedStr) and not _is_prose(node) and _may_name(place, offset):
            return True
    return False


def _may_name(string: Place, offset: int) -> bool:
    """Whether the word at an offset in a string may be looked up among the module's names."""
    source = string.source
    assert isinstance(string.node, ast.expr)
    if source.text[offset - 1] == "." or ">>>" in source.segment(string.node):  # a patch target or a doctest
        return True
    for outer, inner in pairwise(string.path):
        match outer:
            case ast.arg() | ast.AnnAssign() if outer.annotation is inner or "TypeAlias" in ast.dump(outer):
                return True
            case ast.FunctionDef(returns=annotation) | ast.AsyncFunctionDef(returns=annotation) if annotation is inner:
                return True
            case ast.Subscript(generic, index) if index is inner and _GENERIC.fullmatch(identifier(generic)):
                return True
            case ast.Call() if last_name(outer) in _TAKE_NAMES:
                return True
            case ast.Assign() | ast.AugAssign() | ast.AnnAssign() | ast.Expr() if "__all__" in source.segment(outer):
                return True
    # With one of these in the file, the string may get there through a variable.
    return any(any(references(source, word)) for word in _LOOKUPS if word in source.text)


def _is_prose(string: ast.Constant | ast.JoinedStr) -> bool:
    """Whether a string is a message, such as "needs unittest.mock", and no doctest or code for `exec`."""
    parts = string.values if isinstance(string, ast.JoinedStr) else [string]
    text = "".join(str(part.value) if isinstance(part, ast.Constant) else "field" for part in parts)
    return ">>>" not in text and bool(_TWO_WORDS.search(text)) and not parse_quietly(dedent(text))


def _remove_statements(source: Source, statements: list[Import]) -> Iterator[Edit]:
    """Those that have only blank lines between them go as one."""
    runs: list[tuple[int, int]] = []
    for statement in statements:
        first = statement.lineno
        if runs and runs[-1][1] + 1 == first - blank_lines(source, first - 1, -1):
            first = runs.pop()[0]
        runs.append((first, last_line(statement)))
    return (remove_lines(source, first, last) for first, last in runs)
