"""Where `assertRaises` and `assertWarns` differ from `pytest.raises` and `pytest.warns`, whichever way code moves."""

from __future__ import annotations

import ast
import re
from bisect import bisect_left
from collections.abc import Callable
from itertools import pairwise

from trueup.analysis.names import External
from trueup.analysis.scopes import Binding, Scope
from trueup.asserts.catchers import ANY, Notice, may_catch, notice
from trueup.asserts.places import Place, Stays, identifier, place_at
from trueup.asserts.pytest_config import PytestConfig
from trueup.asserts.searches import has_match
from trueup.asserts.suite import Suite
from trueup.asserts.values import Values, contains, raised_in
from trueup.editing.edits import Repair
from trueup.syntax.nodes import Function
from trueup.syntax.source import Edit

_FILTERS = re.compile(r"simplefilter|filterwarnings|catch_warnings|check_warnings|check_no_warnings|recwarn")
_RECORDERS = re.compile(r"assertWarns\w*|warns|deprecated_call")


def require_uncaught(suite: Suite, place: Place) -> None:
    if notice(suite, place) is not Notice.NOTHING:
        raise Stays("code around it may catch its failure, and pytest's `Failed` is no AssertionError")


def require_plain_types(values: Values, kinds: ast.expr) -> None:
    for origin in values.origins(kinds):
        if isinstance(origin, ast.Tuple):
            if not origin.elts or any(values.type_of(kind) == "tuple" for kind in origin.elts):
                raise Stays("pytest takes neither an empty nor a nested tuple of types")
        elif isinstance(origin, ast.Constant | ast.List):
            raise Stays("its first argument is no exception type")


def message_may_differ(suite: Suite, place: Place, kinds: ast.expr) -> bool:
    """Whether the text that `match=` searches may not be `str(error)`: it has the notes, and less of a group."""
    if "Group" in ast.unparse(kinds) or suite.adds_notes:
        return True
    return has_match(suite.source, "Group(?:(?<=ExceptionGroup)|(?<=TaskGroup))") and may_catch(
        suite, kinds, place.scope, "Exception"
    )


def require_same_warnings(suite: Suite, place: Place, body: list[ast.AST]) -> None:
    """`pytest.warns` records every warning, emits again those it did not expect, and checks even after an exception."""
    if word := suite.in_function(_FILTERS, place):
        raise Stays(f"the test uses `{word}`, and `pytest.warns` treats the other warnings differently")
    filters = has_match(suite.source, r"(?:simplefilter|filterwarnings)\(\s*(?:action=)?['\"]error")
    if filters or PytestConfig.of(suite).warnings_are_errors:
        raise Stays("warnings are errors here, and `pytest.warns` emits again those that it did not expect")
    managers = [item.context_expr for node in place.path for item in getattr(node, "items", ())]
    calls = [node for part in [*managers, *body] for node in ast.walk(part) if isinstance(node, ast.Call)]
    if any(call is not place.node and _RECORDERS.fullmatch(identifier(call.func)) for call in calls):
        raise Stays("it is nested with another check for warnings, to which only `pytest.warns` passes any on")
    if notice(suite, place, ANY) is not Notice.NOTHING or _visibly_raises(place, body):
        raise Stays("an exception may pass through it, which `pytest.warns` replaces if no warning came first")


def _visibly_raises(place: Place, body: list[ast.AST]) -> bool:
    for node in (node for part in body for node in ast.walk(part)):
        if isinstance(node, ast.Raise) or identifier(node) in ("skipTest", "skip"):
            return True
        for binding in place.scope.lookup(node.id) if isinstance(node, ast.Name) else ():
            if isinstance(binding.node, Function) and any(True for _ in raised_in(binding.node)):
                return True
    return False


def for_warnings(suite: Suite, place: Place, repair: Repair, *, has_pattern: bool = False) -> Repair:
    """Mark the repair of a check for warnings as unsafe, unless no exception can come before the warning."""
    call, statement = place.node, place.path[-3]
    assert isinstance(call, ast.Call)
    if isinstance(place.path[-2], ast.withitem) and isinstance(statement, ast.With):
        is_safe = statement.items[-1] is place.path[-2] and _opens_with_warning(suite, statement.body, place.scope)
    else:
        callee, *arguments = call.args[1 + has_pattern :]
        is_safe = _warns_at_once(suite, callee, arguments, place.scope)
    risk = "; pytest takes an exception that comes before the warning for a failure"
    return repair if is_safe else repair._replace(title=repair.title + risk, safe=False)


def _opens_with_warning(suite: Suite, body: list[ast.stmt], scope: Scope) -> bool:
    """Whether the first thing that a block does, if it does anything, is to warn."""
    for statement in body:
        value = statement.value if isinstance(statement, ast.Expr | ast.Assign | ast.Return) else None
        if isinstance(value, ast.Call):
            arguments = [*value.args, *(keyword.value for keyword in value.keywords)]
            is_plain = not any(contains(node, ast.Call, ast.Subscript, ast.BinOp) for node in arguments)
            return is_plain and _warns_at_once(suite, value.func, arguments, scope)
        if not isinstance(statement, ast.Pass) and not isinstance(value, ast.Constant):
            return False
    return True


def _warns_at_once(suite: Suite, callee: ast.expr, arguments: list[ast.expr], scope: Scope) -> bool:
    if isinstance(callee, ast.Lambda):
        return _opens_with_warning(suite, [ast.Expr(callee.body)], scope.child(callee))
    target = suite.names.resolve_one(callee, scope)
    if isinstance(target, Binding) and isinstance(node := target.node, ast.FunctionDef) and not node.decorator_list:
        inner = target.scope.child(node)
        return suite.once(("warns at once", node), lambda: _opens_with_warning(suite, node.body, inner), False)
    match arguments if target == External("warnings.warn") else []:  # pytest rejects a UserWarning that is no text
        case [ast.Constant(str()) | ast.JoinedStr(), *_]:
            return True
        case [_, category, *_]:
            return identifier(category).endswith("Warning") and identifier(category) != "UserWarning"
    return False


def convert_with_variable(
    suite: Suite, place: Place, rename: tuple[str, str] | None, convert: Callable[[Place], Repair]
) -> Repair:
    """Convert the context manager of a `with` item, together with all that share its `as` variable and every use.

    Args:
        suite: The file.
        place: The call that makes the context manager.
        rename: The one attribute that both objects have, by its old and its new name.
        convert: Gives the repair for one call, or raises `Stays`.
    """
    item = place.path[-2]
    assert isinstance(item, ast.withitem)
    if not item.optional_vars:
        return convert(place)
    function = place.scope.node
    if not isinstance(item.optional_vars, ast.Name) or not isinstance(function, Function):
        raise Stays("its context object is stored where other code may use it")
    name = item.optional_vars.id
    if place.scope.owner(name) is not place.scope:
        raise Stays(f"`{name}` belongs to another scope, where other code may use it")

    groups = suite.once(("with variable", function, name), lambda: _groups(place, name))
    bindings, uses = groups[item.optional_vars]

    def attempt() -> Repair | str:
        try:
            edits = [_renamed(suite, use, name, rename) for use in uses]
            repairs = [convert(_manager_of(suite, binding)) for binding in bindings]
        except Stays as reason:
            return str(reason)
        unique = sorted({*edits, *(edit for repair in repairs for edit in repair.edits)})
        if any(later.start < earlier.end for earlier, later in pairwise(unique)):
            return f"`{name}` is used in the arguments of another check that binds it"
        return min(repairs, key=lambda repair: repair.safe)._replace(edits=tuple(unique))

    first = bindings[0].node
    repair = suite.once(("with variable", first, rename), attempt)
    if isinstance(repair, str):
        raise Stays(repair)
    if item.optional_vars is not first:  # a copy of the group's edits for each member would take quadratic space
        raise Stays(f"it shares `{name}` with the check on line {getattr(first, 'lineno', 0)}, whose fix covers both")
    return repair


def _groups(place: Place, name: str) -> dict[ast.AST, tuple[list[Binding], list[Place]]]:
    """For each binding of a variable, the bindings and the uses that must be converted together with it."""
    scope = place.scope
    bindings = sorted(scope.lookup(name), key=lambda binding: _start(binding.node))
    starts = [_start(binding.node) for binding in bindings]
    uses: list[Place] = []
    blocks: dict[ast.AST, int] = {}
    paths = [place.path[: place.path.index(scope.node) + 1]]
    while paths:
        path = paths.pop()
        paths += ([*path, child] for child in ast.iter_child_nodes(path[-1]))
        for _, block in ast.iter_fields(path[-1]):
            blocks.update(dict.fromkeys(block, id(block)) if isinstance(block, list) else {})
        if isinstance(node := path[-1], ast.Name) and node.id == name and not isinstance(node.ctx, ast.Store):
            uses += [use] if (use := Place(place.source, path)).scope.owner(name) is scope else []

    def only_binding(use: Place) -> Binding | None:
        """The binding before a use, if it stands in a block around the use and no loop can bring another."""
        index = bisect_left(starts, _start(use.node)) - 1
        if index < 0 or use.scope is not scope:
            return None
        following = starts[index + 1 : index + 2]
        for node in reversed(use.path):
            if (
                isinstance(node, ast.For | ast.AsyncFor | ast.While)
                and following
                and following[0][0] <= (node.end_lineno or 0)
            ):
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


def _start(node: ast.AST) -> tuple[int, int]:
    return getattr(node, "lineno", 0), getattr(node, "col_offset", 0)


def _require_unquoted(path: list[ast.AST], name: str) -> None:
    """`f"{cm.exception=}"` puts the code itself into the string, as a constant before the field."""
    for outer, field in pairwise(path):
        if isinstance(outer, ast.JoinedStr) and isinstance(field, ast.FormattedValue):
            text = getattr(outer.values[max(0, outer.values.index(field) - 1)], "value", "")
            if isinstance(text, str) and re.search(rf"\b{name}\s*\..*=\s*\Z", text, re.DOTALL):
                raise Stays(f"an f-string quotes the code that uses `{name}`")


def _renamed(suite: Suite, place: Place, name: str, rename: tuple[str, str] | None) -> Edit:
    use = place.path[-2]
    _require_unquoted(place.path, name)
    if not isinstance(use, ast.Attribute):
        raise Stays(f"the context object `{name}` is passed on, and other code may rely on its attributes")
    if not rename or use.attr != rename[0] or not isinstance(use.ctx, ast.Load):
        raise Stays(f"`{name}.{use.attr}` has no exact counterpart")
    start, end = suite.source.span(use)
    if "".join(suite.source.text[start:end].split()) != f"{name}.{use.attr}":  # before 3.12, in some f-strings
        raise Stays(f"a use of `{name}.{use.attr}` cannot be located")
    return Edit(end - len(use.attr), end, rename[1])


def _manager_of(suite: Suite, binding: Binding) -> Place:
    for item in getattr(binding.statement, "items", ()):
        if item.optional_vars is binding.node and isinstance(item.context_expr, ast.Call):
            path = place_at(suite.source, suite.source.span(item.context_expr)[0]).path
            return Place(suite.source, path[: path.index(item.context_expr) + 1])
    raise Stays(f"`{binding.name}` is also bound to something else")
