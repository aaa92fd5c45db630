"""Where a function passes one of its arguments on to, unchanged."""

from __future__ import annotations

import ast
import re
from itertools import takewhile
from typing import NamedTuple

from trueup.analysis.arguments import BoundArguments
from trueup.analysis.references import Place, uses_of
from trueup.analysis.scopes import Scope
from trueup.docstrings.signatures.callees import callee_of, constructor_of
from trueup.docstrings.signatures.results import is_stub
from trueup.docstrings.signatures.signature import as_written
from trueup.engine.checker import Context
from trueup.syntax.nodes import Function, last_name

# `LOG.debug("got %s", x)`, `warnings.warn(f"{x}")`
_LOGS = re.compile(r"(?:.*\.)?warn|.*(?i:log|logger|logging)\.\w+")


class Receiver(NamedTuple):
    definition: Scope
    """A function, or a class that is called."""
    name: str
    """What the argument is called there."""
    takes_over: bool
    """Whether it does the caller's job: it is the base's method, or its result is returned as it is."""


def receivers(function: Scope, name: str, context: Context) -> list[Receiver | None]:
    """One for each use of an argument, by name or inside `**kwargs`. None for a use that does not pass it on."""
    assert isinstance(function.node, Function)
    is_named = name in as_written(function).parameters
    variable = name if is_named else getattr(function.node.args.kwarg, "arg", "")
    is_touched = not is_named and re.search(rf"""["']{name}["']""", function.source.segment(function.node))
    if is_touched or len(function.bindings.get(variable, ())) != 1:  # `kwargs["size"] *= 2`, `size = 2 * size`
        return []
    uses = [use for use in uses_of(function, variable) if not (is_named and _has_no_bearing(use))]
    if any(last_name(use.parent.node) == "isinstance" for use in uses):  # a callee may get only some of its types
        return []
    return [_receiver(use, name, is_named, function, context) for use in uses]


def refuses(function: Scope, name: str) -> bool:
    """Whether a function supports an argument only in name, as in `if unroll: raise TypeError`."""
    for statement in function.statements:
        match statement:
            case ast.If(test=ast.Name(id=tested), body=[ast.Raise()]) if tested == name:
                return True
            case ast.If(test=ast.Compare(ast.Name(id=tested), [ast.IsNot()]), body=[ast.Raise()]) if tested == name:
                return True
    return False


def ignores(function: Scope, name: str) -> bool:
    """Whether a function does its work without an argument, which it takes only to fit an interface."""
    return name in as_written(function).parameters and not uses_of(function, name) and not is_stub(function)


def stores(function: Scope, name: str) -> bool:
    """Whether a method keeps an argument as it is, in the attribute of the same name."""
    stored = (ast.unparse(_attribute_set_by(use.parent.node) or use.node) for use in uses_of(function, name))
    return len(function.bindings.get(name, ())) == 1 and f"self.{name}" in stored


def _attribute_set_by(statement: ast.AST) -> ast.Attribute | None:
    match statement:
        case ast.Assign(targets=[ast.Attribute() as target]) | ast.AnnAssign(target=ast.Attribute() as target):
            return target
    return None


def _has_no_bearing(use: Place) -> bool:
    """Whether a use adds nothing to what the argument means: it is stored, checked or logged."""
    statement = next(node for node in reversed(use.path) if isinstance(node, ast.stmt))
    if isinstance(statement, ast.Assert | ast.Raise) or _attribute_set_by(use.parent.node):
        return True
    if isinstance(statement, ast.If) and not statement.orelse and isinstance(statement.body[0], ast.Raise):
        return True
    calls = (node for node in use.path[use.path.index(statement) :] if isinstance(node, ast.Call))
    return any(_LOGS.fullmatch(ast.unparse(call.func)) for call in calls)


def _receiver(use: Place, name: str, is_named: bool, function: Scope, context: Context) -> Receiver | None:
    keyword = use.parent.node if isinstance(use.parent.node, ast.keyword) else None
    place = use.parent.parent if keyword else use.parent
    call = place.node
    is_unpacked = keyword is not None and not keyword.arg
    if not isinstance(call, ast.Call) or use.call or is_named == is_unpacked:
        return None
    is_partial = keyword and call.args and context.names.qualified(call.func, use.scope) == "functools.partial"
    if not (callee := callee_of(call.args[0] if is_partial else call.func, use.scope, function, context)):
        return None
    there = (keyword.arg or name) if keyword else _parameter_for(use.node, call, constructor_of(callee, context))
    is_base_method = last_name(call) == getattr(function.node, "name", "")
    return Receiver(callee, there, is_base_method or _is_returned(place)) if there else None


def _is_returned(call: Place) -> bool:
    outer = call.parent.parent if isinstance(call.parent.node, ast.Await) else call.parent
    return isinstance(outer.node, ast.Return | ast.YieldFrom)


def _parameter_for(argument: ast.AST, call: ast.Call, callee: Scope | None) -> str | None:
    if not callee or not isinstance(callee.node, Function):
        return None
    given = list(takewhile(lambda each: not isinstance(each, ast.Starred), call.args))
    first = next(iter(as_written(callee).parameters.values()), None)
    is_bound = first and not first.expected and last_name(call.args[0]) != first.name  # unlike `Base.f(self, x)`
    bound = BoundArguments[ast.expr | None](callee.node.args, [None, *given] if is_bound else given, {})
    return next((name for name, value in bound.named.items() if value is argument), None)
