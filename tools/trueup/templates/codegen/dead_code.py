"""Remove the templates, tables, variables and imports that a pass of fixes has left without a use."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator
from fnmatch import fnmatchcase

from trueup.analysis.references import uses_of
from trueup.analysis.scopes import Scope, Source
from trueup.editing.edits import remove_items
from trueup.editing.lines import comments_in, has_own_lines, remove_lines, top_of_comments
from trueup.editing.tidy_imports import tidy_imports
from trueup.engine.checker import Context
from trueup.syntax.documents import Edit
from trueup.syntax.nodes import Function, contains, first_line, last_line, loose_string
from trueup.templates.codegen.comments import holds_comment
from trueup.templates.interpreter.decorators import only_check_types
from trueup.templates.interpreter.resolver import Resolver, siblings
from trueup.templates.safety import lookups
from trueup.templates.safety.loop_variables import runs_later


def remove_dead_code(before: Source, after: Source, context: Context) -> Source:
    """`after` without them. Each removal can free more, so they are made one by one."""
    current = after
    while shorter := next(_removals(before, current, context), None):
        current = shorter
    return tidy_imports(before, current, context.project)


def _removals(before: Source, source: Source, context: Context) -> Iterator[Source]:
    classes = [scope for scope in source.scope.definitions() if isinstance(scope.node, ast.ClassDef)]
    for scope in [source.scope, *classes]:
        yield from _without_deleted_variable(before, scope)
    for name, (binding, *others) in source.scope.bindings.items():
        statement = binding.statement
        is_private = name.startswith("_") and not name.endswith("__")
        if not is_private or others or not isinstance(statement, ast.stmt) or not _only_binds(source, statement):
            continue
        is_unused = _has_lost_its_uses(before, source, statement, name, context)
        if is_unused and not _says_more(source, statement) and not _is_reached_by_name(before, source, name, context):
            yield source.edited([_removal(before, source, statement)])


def _without_deleted_variable(before: Source, scope: Scope) -> Iterator[Source]:
    """Without a `name = last value` that an expansion wrote only for the sake of a `del name`, and that `del`."""
    source = scope.source
    for deletion in scope.statements:
        if not isinstance(deletion, ast.Delete) or not has_own_lines(source, deletion):
            continue
        if comments_in(source, deletion.lineno, last_line(deletion)) or "(" in source.segment(deletion):
            continue
        for target in deletion.targets:
            if assignment := _new_assignment_to(target, deletion, scope, before):
                whole = [remove_lines(source, deletion.lineno, last_line(deletion))]
                shorter = source.edited(
                    remove_items(source, deletion.targets, [target]) if deletion.targets[1:] else whole
                )
                yield shorter.edited([remove_lines(shorter, assignment.lineno, last_line(assignment))])


def _new_assignment_to(target: ast.expr, deletion: ast.Delete, scope: Scope, before: Source) -> ast.Assign | None:
    uses = uses_of(scope, target.id) if isinstance(target, ast.Name) else []
    earlier = [place.path[-2] for place in uses if first_line(place.node) < deletion.lineno]
    block = siblings(scope.source, deletion)
    match earlier:
        case [ast.Assign() as assignment] | [*_, ast.Delete(), ast.Assign() as assignment] if assignment in block:
            is_new = scope.source.lines[assignment.lineno - 1] not in before.lines
            if is_new and len(block) > 2 and not contains(assignment, ast.Call) and not any(map(runs_later, uses)):
                return assignment
    return None


def _only_binds(source: Source, statement: ast.stmt) -> bool:
    """Whether a statement at the top level does nothing but bind one name."""
    if statement.col_offset or not has_own_lines(source, statement):
        return False
    match statement:
        case ast.Assign([ast.Name()], value):
            return isinstance(value, ast.Lambda) or not contains(value, ast.Call)
    return isinstance(statement, Function) and only_check_types(statement) and not contains(statement.args, ast.Call)


def _text_without(source: Source, statement: ast.stmt) -> str:
    start, end = source.line_starts[statement.lineno - 1], source.line_starts[last_line(statement)]
    return source.text[:start] + source.text[end:]


def _has_lost_its_uses(before: Source, source: Source, statement: ast.stmt, name: str, context: Context) -> bool:
    """Whether the fixes took away the last use of a name in its file. `--inline` alone removes no definition."""
    word = re.compile(rf"\b{re.escape(name)}\b")
    comments = comments_in(source, 1, statement.lineno - 1) + comments_in(
        source, last_line(statement) + 1, len(source.lines)
    )
    is_named = len(word.findall(_text_without(source, statement))) > len(word.findall("\n".join(comments)))
    if is_named or name not in before.scope.bindings:
        return False
    original = before.scope.bindings[name][0].statement
    old_uses = [place for place in uses_of(before.scope, name) if original not in place.path]
    is_inlined = any(fnmatchcase(name, glob) for glob in context.options["inline"])
    return bool(old_uses) and not (is_inlined and any(place.call for place in old_uses))


def _says_more(source: Source, statement: ast.stmt) -> bool:
    """Whether a statement holds a comment or docstring that the rest of its file does not."""
    rest = _text_without(source, statement)
    if not all(holds_comment(rest, comment) for comment in comments_in(source, statement.lineno, last_line(statement))):
        return True
    block = source.tree.body
    below = block[block.index(statement) + 1 :][:1]  # where a variable has its docstring
    kept = (loose_string(node) for other in block if other is not statement for node in ast.walk(other))
    texts = set(map(loose_string, ast.walk(statement))) - {None}
    return bool(texts and texts.difference(kept)) or any(loose_string(node) is not None for node in below)


def _is_reached_by_name(before: Source, source: Source, name: str, context: Context) -> bool:
    # A pattern such as `_cast_*` that fits the functions just written is taken to be meant for those.
    written = source.scope.bindings.keys() - before.scope.bindings.keys()
    for _, _, pattern in lookups.into_module(Resolver(context.names), source):
        is_for_written = pattern.strip("*") and any(fnmatchcase(other, pattern) for other in written)
        if fnmatchcase(name, pattern) and not is_for_written:
            return True
    return context.project.is_named_elsewhere(name)


def _removal(before: Source, source: Source, statement: ast.stmt) -> Edit:
    """A comment above a template passes to the new definition that follows it."""
    first, last, body = first_line(statement), last_line(statement), source.tree.body
    for following in body[body.index(statement) + 1 :][:1]:
        is_new = isinstance(following, Function) and following.name not in before.scope.functions
        top = top_of_comments(source, first_line(following))
        if is_new and top_of_comments(source, first) < first and not comments_in(source, last + 1, top - 1):
            return Edit(source.line_starts[first - 1], source.line_starts[top - 1], "")
    return remove_lines(source, first, last)
