"""Where a function passes one of its arguments on to, unchanged."""

from __future__ import annotations

import ast
from collections.abc import Sequence
from typing import NamedTuple

from trueup.analysis.arguments import BoundArguments
from trueup.analysis.names import Base
from trueup.analysis.references import Place, uses_of
from trueup.analysis.scopes import Binding, Scope
from trueup.docstrings.signatures.members import is_opaque
from trueup.docstrings.signatures.signature import as_written, own_method
from trueup.engine.checker import Context
from trueup.syntax.nodes import Function, last_name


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
    if len(function.bindings.get(variable, ())) != 1:
        return []
    uses = [use for use in uses_of(function, variable) if not (is_named and _is_stored(use))]
    return [_receiver(use, name, is_named, function, context) for use in uses]


def refuses(function: Scope, name: str) -> bool:
    """Whether a function supports an argument only in name, as in `if unroll: raise TypeError`."""
    for statement in function.statements:
        match statement:
            case ast.If(test=ast.Name(id=tested), body=[ast.Raise()]) if tested == name:
                return True
    return False


def constructor_of(definition: Scope, context: Context) -> Scope | None:
    """The function that runs when a function or class is called."""
    return definition if isinstance(definition.node, Function) else _method(context.names.mro(definition), "__init__")


def _is_stored(use: Place) -> bool:
    """As in `self.size = size`, which says nothing about what the argument means."""
    match use.parent.node:
        case ast.Assign(targets=[ast.Attribute()]) | ast.AnnAssign(target=ast.Attribute()):
            return True
    return False


def _receiver(use: Place, name: str, is_named: bool, function: Scope, context: Context) -> Receiver | None:
    keyword = use.parent.node if isinstance(use.parent.node, ast.keyword) else None
    place = use.parent.parent if keyword else use.parent
    call = place.node
    if not isinstance(call, ast.Call) or use.call or is_named == bool(keyword and not keyword.arg):
        return None
    if not (callee := _callee(call.func, use.scope, function, context)):
        return None
    there = (keyword.arg or name) if keyword else _parameter_for(use.node, call, constructor_of(callee, context))
    is_base_method = last_name(call) == getattr(function.node, "name", "")
    return Receiver(callee, there, is_base_method or isinstance(place.parent.node, ast.Return)) if there else None


def _parameter_for(argument: ast.AST, call: ast.Call, callee: Scope | None) -> str | None:
    if not callee or not isinstance(callee.node, Function) or any(isinstance(each, ast.Starred) for each in call.args):
        return None
    first = next(iter(as_written(callee).parameters.values()), None)
    is_bound = first and not first.expected and last_name(call.args[0]) != first.name  # unlike `Base.f(self, x)`
    bound = BoundArguments[ast.expr | None](callee.node.args, [None, *call.args] if is_bound else call.args, {})
    return next((name for name, value in bound.named.items() if value is argument), None)


def _callee(called: ast.expr, scope: Scope, function: Scope, context: Context) -> Scope | None:
    cls = function.parent if function.parent and isinstance(function.parent.node, ast.ClassDef) else None
    match called:
        case ast.Attribute(value=ast.Call(func=ast.Name(id="super"))) if cls:
            return _method(context.names.mro(cls)[1:], called.attr)
        case ast.Attribute(value=ast.Name(id="self" | "cls")) if cls:
            return _method(context.names.mro(cls), called.attr)
        case ast.Name(id="cls") if cls:
            return cls
        case ast.Attribute(value=ast.Name(id=owner)) if its_class := _class_of(owner, scope, context):
            return _method(context.names.mro(its_class), called.attr)
    return _definition(called, scope, context)


def _class_of(variable: str, scope: Scope, context: Context) -> Scope | None:
    """The class of a variable that is bound once, as in `client = Client()` and `def f(client: Client)`."""
    match scope.lookup(variable):
        case [Binding(node=ast.arg(annotation=ast.expr() as named)) | Binding(value=ast.Call(func=named)) as binding]:
            found = _definition(named, binding.scope, context)
            return found if found and isinstance(found.node, ast.ClassDef) else None
    return None


def _definition(node: ast.expr, scope: Scope, context: Context) -> Scope | None:
    target = context.names.resolve_one(node, scope)
    if isinstance(target, Binding) and isinstance(target.node, Function | ast.ClassDef):
        return target.scope.child(target.node)
    return None


def _method(order: Sequence[Base], name: str) -> Scope | None:
    for base in order:
        if isinstance(base, Scope) and name in base.bindings:
            return own_method(base, name)
        if is_opaque(base):
            break
    return None
