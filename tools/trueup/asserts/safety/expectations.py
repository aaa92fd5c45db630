"""Where `assertRaises` and `assertWarns` differ from `pytest.raises` and `pytest.warns`, whichever way code moves."""

from __future__ import annotations

import ast
import re

from trueup.analysis.names import External
from trueup.analysis.references import Place, has_match
from trueup.analysis.scopes import Binding, Scope
from trueup.asserts.file_context import FileContext
from trueup.asserts.inference import Inference
from trueup.asserts.safety.frames import require_unobserved_frames
from trueup.asserts.safety.handlers import ANY, how_caught, may_catch
from trueup.asserts.safety.side_effects import raised_in
from trueup.editing.edits import Declined, Repair
from trueup.syntax.nodes import Function, contains, identifier

_FILTERS = re.compile(r"simplefilter|filterwarnings|catch_warnings|check_warnings|check_no_warnings|recwarn")
_RECORDERS = re.compile(r"assertWarns\w*|warns|deprecated_call")


def require_uncaught(file: FileContext, place: Place) -> None:
    if how_caught(file, place):
        raise Declined("code around it may catch its failure, and pytest's `Failed` is no AssertionError")


def require_same_outcome(
    file: FileContext, place: Place, helper: str, body: list[ast.AST], *, keeps_exception: bool = False
) -> None:
    """Make sure that a check around some code ends alike as a method and as pytest's `raises` or `warns`."""
    require_uncaught(file, place)
    if helper == "warns":
        _require_same_warnings(file, place, body)
    else:
        is_bound = keeps_exception or getattr(place.path[-2], "optional_vars", None) is not None
        require_unobserved_frames(file, place, is_bound=is_bound)


def require_plain_types(values: Inference, kinds: ast.expr) -> None:
    for origin in values.origins(kinds):
        if isinstance(origin, ast.Tuple):
            if not origin.elts or any(values.type_of(kind) == "tuple" for kind in origin.elts):
                raise Declined("pytest takes neither an empty nor a nested tuple of types")
        elif isinstance(origin, ast.Constant | ast.List):
            raise Declined("its first argument is no exception type")


def may_be_group(file: FileContext, place: Place, kinds: ast.expr) -> bool:
    """Whether the exception may be a group, of which `match=` searches less than `str(error)` has."""
    has_groups = has_match(file.source, "ExceptionGroup") or has_match(file.source, "TaskGroup")
    return "Group" in ast.unparse(kinds) or (has_groups and may_catch(file, kinds, place.scope, "Exception"))


def _require_same_warnings(file: FileContext, place: Place, body: list[ast.AST]) -> None:
    """`pytest.warns` records every warning, emits again those it did not expect, and checks even after an exception."""
    if word := file.search_function(_FILTERS, place):
        raise Declined(f"the test uses `{word}`, and `pytest.warns` treats the other warnings differently")
    # `simplefilter("error")` or `filterwarnings(action="error")`
    filters = has_match(file.source, r"(?:simplefilter|filterwarnings)\(\s*(?:action=)?['\"]error")
    if filters or file.pytest.warnings_are_errors:
        raise Declined("warnings are errors here, and `pytest.warns` emits again those that it did not expect")
    managers = [item.context_expr for node in place.path for item in getattr(node, "items", ())]
    calls = [node for part in [*managers, *body] for node in ast.walk(part) if isinstance(node, ast.Call)]
    if any(call is not place.node and _RECORDERS.fullmatch(identifier(call.func)) for call in calls):
        raise Declined("it is nested with another check for warnings, to which only `pytest.warns` passes any on")
    if how_caught(file, place, ANY) or _visibly_raises(place, body):
        raise Declined("an exception may pass through it, which `pytest.warns` replaces if no warning came first")


def _visibly_raises(place: Place, body: list[ast.AST]) -> bool:
    for node in (node for part in body for node in ast.walk(part)):
        if isinstance(node, ast.Raise) or identifier(node) in ("skipTest", "skip"):
            return True
        for binding in place.scope.lookup(node.id) if isinstance(node, ast.Name) else ():
            if isinstance(binding.node, Function) and any(True for _ in raised_in(binding.node)):
                return True
    return False


def for_warnings(file: FileContext, place: Place, repair: Repair, *, has_pattern: bool = False) -> Repair:
    """Mark the repair of a check for warnings as unsafe, unless no exception can come before the warning."""
    call, statement = place.node, place.path[-3]
    assert isinstance(call, ast.Call)
    if isinstance(place.path[-2], ast.withitem) and isinstance(statement, ast.With):
        is_safe = statement.items[-1] is place.path[-2] and _opens_with_warning(file, statement.body, place.scope)
    else:
        callee, *arguments = call.args[1 + has_pattern :]
        is_safe = _warns_at_once(file, callee, arguments, place.scope)
    risk = "; pytest takes an exception that comes before the warning for a failure"
    return repair if is_safe else repair._replace(title=repair.title + risk, safe=False)


def _opens_with_warning(file: FileContext, body: list[ast.stmt], scope: Scope) -> bool:
    """Whether the first thing that a block does, if it does anything, is to warn."""
    for statement in body:
        value = statement.value if isinstance(statement, ast.Expr | ast.Assign | ast.Return) else None
        if isinstance(value, ast.Call):
            arguments = [*value.args, *(keyword.value for keyword in value.keywords)]
            is_plain = not any(contains(node, ast.Call, ast.Subscript, ast.BinOp) for node in arguments)
            return is_plain and _warns_at_once(file, value.func, arguments, scope)
        if not isinstance(statement, ast.Pass) and not isinstance(value, ast.Constant):
            return False
    return True


def _warns_at_once(file: FileContext, callee: ast.expr, arguments: list[ast.expr], scope: Scope) -> bool:
    if isinstance(callee, ast.Lambda):
        return _opens_with_warning(file, [ast.Expr(callee.body)], scope.child(callee))
    target = file.names.resolve_one(callee, scope)
    if isinstance(target, Binding) and isinstance(node := target.node, ast.FunctionDef) and not node.decorator_list:
        inner = target.scope.child(node)
        return file.once(("warns at once", node), lambda: _opens_with_warning(file, node.body, inner), False)
    match arguments if target == External("warnings.warn") else []:  # pytest rejects a UserWarning that is no text
        case [ast.Constant(str()) | ast.JoinedStr(), *_]:
            return True
        case [_, category, *_]:
            return identifier(category).endswith("Warning") and identifier(category) != "UserWarning"
    return False
