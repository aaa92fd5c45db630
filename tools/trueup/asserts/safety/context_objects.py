"""The variable in `with self.assertRaises(...) as cm`, whose uses change together with the call."""

from __future__ import annotations

import ast
import math
import re
from bisect import bisect_left
from collections.abc import Callable
from itertools import pairwise
from typing import cast

from trueup.analysis.references import Place, uses_of
from trueup.analysis.scopes import Binding
from trueup.asserts.file_context import FileContext
from trueup.editing.edits import Declined, Repair
from trueup.syntax.documents import Edit
from trueup.syntax.nodes import Function, last_line, position


def convert_with_variable(
    file: FileContext, place: Place, rename: tuple[str, str] | None, convert: Callable[[Place], Repair]
) -> Repair:
    """Convert the context manager of a `with` item, together with all that share its `as` variable and every use.

    Args:
        file: The file.
        place: The call that makes the context manager.
        rename: The one attribute that both objects have, by its old and its new name.
        convert: Gives the repair for one call, or raises `Declined`.
    """
    item = place.path[-2]
    assert isinstance(item, ast.withitem)
    if not item.optional_vars:
        return convert(place)
    function = place.scope.node
    if not isinstance(item.optional_vars, ast.Name) or not isinstance(function, Function):
        raise Declined("its context object is stored where other code may use it")
    name = item.optional_vars.id
    if place.scope.owner(name) is not place.scope:
        raise Declined(f"`{name}` belongs to another scope, where other code may use it")

    groups = file.once(("with variable", function, name), lambda: _groups(place, name))
    bindings, uses = groups[item.optional_vars]

    def attempt() -> Repair | str:
        try:
            edits = [_renamed(file, use, name, rename) for use in uses]
            repairs = [convert(_manager_of(file, binding)) for binding in bindings]
        except Declined as reason:
            return str(reason)
        unique = sorted({*edits, *(edit for repair in repairs for edit in repair.edits)})
        if any(later.start < earlier.end for earlier, later in pairwise(unique)):
            return f"`{name}` is used in the arguments of another check that binds it"
        return min(repairs, key=lambda repair: repair.safe)._replace(edits=tuple(unique))

    first = bindings[0].node
    repair = file.once(("with variable", first, rename), attempt)
    if isinstance(repair, str):
        raise Declined(repair)
    if item.optional_vars is not first:  # a copy of the group's edits for each member would take quadratic space
        raise Declined(
            f"it shares `{name}` with the check on line {getattr(first, 'lineno', 0)}, whose fix covers both"
        )
    return repair


def _groups(place: Place, name: str) -> dict[ast.AST, tuple[list[Binding], list[Place]]]:
    """For each binding of a variable, the bindings and the uses that must be converted together with it."""
    scope = place.scope
    bindings = sorted(scope.lookup(name), key=lambda binding: position(cast("ast.expr", binding.node)))
    starts = [position(cast("ast.expr", binding.node)) for binding in bindings]
    uses = [use for use in uses_of(scope, name) if not isinstance(getattr(use.node, "ctx", None), ast.Store)]
    blocks: dict[ast.AST, ast.stmt] = {  # the first statement of each statement's block
        statement: block[0]
        for parent in ast.walk(scope.node)
        for _, block in ast.iter_fields(parent)
        if isinstance(block, list)
        for statement in block
        if isinstance(statement, ast.stmt)
    }

    def only_binding(use: Place) -> Binding | None:
        """The binding before a use, if it stands in a block around the use and no loop can bring another."""
        index = bisect_left(starts, position(cast("ast.expr", use.node))) - 1
        if index < 0 or use.scope is not scope:
            return None
        next_line = starts[index + 1][0] if index + 1 < len(starts) else math.inf
        for node in reversed(use.path):
            if isinstance(node, ast.For | ast.AsyncFor | ast.While) and next_line <= last_line(node):
                return None
            if isinstance(node, ast.stmt) and blocks.get(node) == blocks.get(bindings[index].statement):
                return bindings[index]
        return None

    groups: dict[ast.AST, tuple[list[Binding], list[Place]]] = {binding.node: ([binding], []) for binding in bindings}
    is_shared = any(binding.scope is not scope for binding in bindings)
    for use in uses:
        if is_shared or not (binding := only_binding(use)):
            return dict.fromkeys(groups, (bindings, uses))
        groups[binding.node][1].append(use)
    return groups


def _require_unquoted(path: list[ast.AST], name: str) -> None:
    """`f"{cm.exception=}"` puts the code itself into the string, as a constant before the field."""
    for outer, field in pairwise(path):
        if isinstance(outer, ast.JoinedStr) and isinstance(field, ast.FormattedValue):
            text = getattr(outer.values[max(0, outer.values.index(field) - 1)], "value", "")
            if isinstance(text, str) and re.search(rf"\b{name}\s*\..*=\s*\Z", text, re.DOTALL):
                raise Declined(f"an f-string quotes the code that uses `{name}`")


def _renamed(file: FileContext, place: Place, name: str, rename: tuple[str, str] | None) -> Edit:
    use = place.path[-2]
    _require_unquoted(place.path, name)
    if not isinstance(use, ast.Attribute):
        raise Declined(f"the context object `{name}` is passed on, and other code may rely on its attributes")
    if not rename or use.attr != rename[0] or not isinstance(use.ctx, ast.Load):
        raise Declined(f"`{name}.{use.attr}` has no exact counterpart")
    start, end = file.source.span(use)
    if "".join(file.source.text[start:end].split()) != f"{name}.{use.attr}":  # before 3.12, in some f-strings
        raise Declined(f"a use of `{name}.{use.attr}` cannot be located")
    return Edit(end - len(use.attr), end, rename[1])


def _manager_of(file: FileContext, binding: Binding) -> Place:
    for item in getattr(binding.statement, "items", ()):
        if item.optional_vars is binding.node and isinstance(call := item.context_expr, ast.Call):
            return Place(file.source, [call, *file.source.ancestors(call)][::-1])
    raise Declined(f"`{binding.name}` is also bound to something else")
