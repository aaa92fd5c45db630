"""Remove the templates, tables, variables and imports that a pass of fixes has left without a use."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator
from fnmatch import fnmatchcase

from trueup.analysis.scopes import Scope, Source
from trueup.editing.edits import line_edits
from trueup.editing.tidy_imports import tidy_imports
from trueup.engine.checker import Context
from trueup.syntax.nodes import Function
from trueup.syntax.source import Edit
from trueup.templates import decorators, lookups
from trueup.templates.classes import siblings
from trueup.templates.placement import remove_lines, top_of_comments
from trueup.templates.text import comments_in, first_line, has_own_lines, last_line
from trueup.templates.uses import Uses
from trueup.templates.variables import in_function


def edits(before: Source, after: Source, context: Context) -> list[Edit]:
    """Edits to `after`. Each removal can free more, so they are made one by one and then merged."""
    uses = Uses(context)
    current = after
    while found := _next_removal(before, current, uses, context):
        current = current.edited(found)
    return list(line_edits(after, tidy_imports(before, current, context.project)))


def _merge(earlier: list[Edit], later: list[Edit]) -> list[Edit]:
    """Deletions from a text, given the earlier ones and those that are made on their result."""

    def original(offset: int, is_end: bool) -> int:
        for start, end, _ in earlier:
            offset += (end - start) * (start < offset or (start == offset and not is_end))
        return offset

    spans = sorted([*earlier, *(Edit(original(start, False), original(end, True), "") for start, end, _ in later)])
    merged: list[Edit] = []
    for span in spans:
        if merged and span.start <= merged[-1].end:
            merged[-1] = merged[-1]._replace(end=max(merged[-1].end, span.end))
        else:
            merged.append(span)
    return merged


def _next_removal(before: Source, source: Source, uses: Uses, context: Context) -> list[Edit]:
    classes = [scope for scope in source.scope.definitions() if isinstance(scope.node, ast.ClassDef)]
    for scope in [source.scope, *classes]:
        for found in _deleted_variables(before, scope, uses):
            return found
    for name, bindings in source.scope.bindings.items():
        statement = bindings[0].statement
        is_private = name.startswith("_") and not name.endswith("__")
        if is_private and len(bindings) == 1 and isinstance(statement, ast.stmt) and _is_inert(source, statement):
            is_inlined = any(fnmatchcase(name, glob) for glob in context.options["inline"])
            if _is_abandoned(before, source, statement, name, uses, is_inlined):
                return [_removal(before, source, statement)]
    return []


def _removal(before: Source, source: Source, statement: ast.stmt) -> Edit:
    """A comment above a template passes to the definitions that follow it."""
    first, body = first_line(statement), source.tree.body
    for following in body[body.index(statement) + 1 :][:1]:
        is_new = isinstance(following, Function) and f"def {following.name}(" not in before.text
        top = top_of_comments(source, first_line(following))
        if (
            is_new
            and top_of_comments(source, first) < first
            and not comments_in(source, last_line(statement) + 1, top - 1)
        ):
            return Edit(source.line_starts[first - 1], source.line_starts[top - 1], "")
    return remove_lines(source, first, last_line(statement))


def _deleted_variables(before: Source, scope: Scope, uses: Uses) -> Iterator[list[Edit]]:
    """`name = last value` that an expansion wrote only for the sake of a `del name`."""
    source = scope.source
    for deletion in (statement for statement in scope.statements if isinstance(statement, ast.Delete)):
        for target in deletion.targets if has_own_lines(source, deletion) else ():
            if not isinstance(target, ast.Name):
                continue
            every = sorted(uses.of(scope, target.id), key=lambda node: (node.lineno, node.col_offset))
            earlier = every[: every.index(target)]
            if not earlier or any(in_function(scope, node) for node in every):
                continue
            statement = next(source.ancestors(earlier[-1]))
            if not isinstance(statement, ast.Assign) or statement not in siblings(scope, deletion):
                continue
            is_new = source.lines[statement.lineno - 1] not in before.lines
            is_alone = not earlier[:-1] or isinstance(earlier[-2].ctx, ast.Del)
            can_go = is_new and is_alone and not _has_call(statement) and len(siblings(scope, deletion)) > 2
            if can_go and (removal := _without_target(source, deletion, target)):
                assignment = remove_lines(source, statement.lineno, last_line(statement))
                yield _merge([assignment], [_shifted(removal, source, assignment, deletion, target)])


def _shifted(removal: Edit, source: Source, assignment: Edit, deletion: ast.Delete, target: ast.expr) -> Edit:
    """The removal of a `del` or its target, as an edit to the text without the assignment."""
    width = assignment.end - assignment.start
    if len(deletion.targets) > 1:
        return Edit(removal.start - width, removal.end - width, "")
    shorter = source.edited([assignment])
    gone = len(source.lines) - len(shorter.lines)
    return remove_lines(shorter, deletion.lineno - gone, last_line(deletion) - gone)


def _without_target(source: Source, deletion: ast.Delete, target: ast.expr) -> Edit | None:
    targets = deletion.targets
    index = targets.index(target)
    if comments_in(source, deletion.lineno, last_line(deletion)) or "(" in source.segment(deletion):
        return None
    if index + 1 < len(targets):
        return Edit(source.span(target)[0], source.span(targets[index + 1])[0], "")
    return Edit(source.span(targets[index - 1])[1], source.span(target)[1], "")


def _has_call(node: ast.AST) -> bool:
    return any(isinstance(part, ast.Call) for part in ast.walk(node))


def _is_inert(source: Source, statement: ast.stmt) -> bool:
    """Whether a statement at the top level does nothing but bind one name."""
    if statement.col_offset or statement not in source.tree.body or not has_own_lines(source, statement):
        return False
    if isinstance(statement, Function):
        return decorators.only_check_types(statement) and not _has_call(statement.args)
    if isinstance(statement, ast.Assign) and len(statement.targets) == 1 and isinstance(statement.targets[0], ast.Name):
        return isinstance(statement.value, ast.Lambda) or not _has_call(statement)
    return False


def _is_abandoned(before: Source, source: Source, statement: ast.stmt, name: str, uses: Uses, is_inlined: bool) -> bool:
    """Whether the fixes took away the last use of a name, and nothing could reach it in another way."""
    start, end = source.line_starts[statement.lineno - 1], source.line_starts[last_line(statement)]
    rest = source.text[:start] + source.text[end:]
    word = re.compile(rf"\b{re.escape(name)}\b")
    in_comments = sum(
        len(word.findall(comment))
        for line, comment in source.comments.items()
        if not statement.lineno <= line <= last_line(statement)
    )
    if len(word.findall(rest)) > in_comments or name not in before.scope.bindings:
        return False
    original = before.scope.bindings[name][0].statement
    lines = range(first_line(original), last_line(original) + 1)
    used = [node for node in uses.of(before.scope, name) if node.lineno not in lines]
    if not used or (is_inlined and any(getattr(next(before.ancestors(node)), "func", None) is node for node in used)):
        return False
    if not all(comment in rest for comment in comments_in(source, statement.lineno, last_line(statement))):
        return False
    descriptions = (ast.get_docstring(node) for node in ast.walk(statement) if isinstance(node, Function))
    kept = {
        ast.get_docstring(scope.node)
        for scope in source.scope.definitions()
        if isinstance(scope.node, Function) and not statement.lineno <= scope.node.lineno <= last_line(statement)
    }
    if any(text and text not in kept for text in descriptions):
        return False
    # A pattern such as `_cast_*` that fits the functions just written is taken to be meant for those.
    written = source.scope.bindings.keys() - before.scope.bindings.keys()
    for _, pattern in lookups.in_own_module(source, uses):
        is_for_written = pattern.strip("*") and any(fnmatchcase(other, pattern) for other in written)
        if fnmatchcase(name, pattern) and not is_for_written:
            return False
    return not uses.project.is_named_elsewhere(name)
