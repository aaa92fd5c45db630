"""Tell decorators from other functions that take a function."""

from __future__ import annotations

import ast

from trueup.analysis.scopes import Binding, Scope
from trueup.syntax.nodes import Function
from trueup.templates.uses import Uses
from trueup.templates.values import Code, Ref, Value

INERT = frozenset({"builtins.classmethod", "builtins.property", "builtins.staticmethod"})
"""These have no effect but their result, and do not care whether a class body or `setattr` stores it."""
_STANDARD = INERT | {
    *(f"functools.{name}" for name in ("cache", "cached_property", "lru_cache", "singledispatch", "wraps")),
    *("abc.abstractmethod", "contextlib.contextmanager", "contextlib.asynccontextmanager", "typing.final"),
}


def reference(decorator: Value) -> Ref | None:
    """The `name` of `@name` or `@name(...)`."""
    if isinstance(decorator, Code) and isinstance(decorator.node, ast.Call):
        return reference(decorator.parts[decorator.node.func])
    return decorator if isinstance(decorator, Ref) else None


def only_check_types(function: Function) -> bool:
    """Whether the decorators of a function, if it has any, are run-time type checkers."""
    return all(ast.unparse(node).rpartition(".")[2] in ("beartype", "typechecked") for node in function.decorator_list)


def definition(uses: Uses, decorator: Value) -> Scope | None:
    target = uses.resolve(ref) if (ref := reference(decorator)) else None
    if isinstance(target, Binding) and isinstance(target.node, Function):
        return target.scope.child(target.node)
    return None


def is_known(uses: Uses, decorator: Value) -> bool:
    """Whether there is evidence that it gives a function back."""
    if not (ref := reference(decorator)):
        return False
    if uses.qualified(ref) in _STANDARD or uses.is_written_with_at(ref.dotted, ref.scope.source):
        return True
    scope = definition(uses, decorator)
    return scope is not None and returns_function(scope)


def returns_function(scope: Scope) -> bool:
    returned = [node.value for node in scope.statements if isinstance(node, ast.Return)]
    return bool(returned) and all(_is_a_function(value, scope) for value in returned)


def _is_a_function(node: ast.expr | None, scope: Scope) -> bool:
    if isinstance(node, ast.Call):
        return "wrap" in ast.unparse(node.func) and any(_is_a_function(part, scope) for part in node.args)
    if isinstance(node, ast.Name):
        return any(isinstance(found.node, Function | ast.arg) for found in scope.bindings.get(node.id, ()))
    return isinstance(node, ast.Lambda)


def is_possible(uses: Uses, decorator: Value) -> bool:
    """Whether nothing suggests that it makes an object or a result out of the function."""
    ref = reference(decorator)
    if not ref or is_known(uses, decorator):
        return True
    return not ref.dotted.rpartition(".")[2].lstrip("_")[:1].isupper() and not uses.qualified(ref).startswith(
        "builtins."
    )


def only_builds(uses: Uses, factory: Value) -> bool:
    """Whether calling a decorator factory does nothing but return the decorator."""
    if not isinstance(factory, Ref):
        return False
    if uses.qualified(factory) in _STANDARD:
        return True
    scope = definition(uses, factory)
    return bool(scope) and all(map(_only_defines, scope.statements if scope else ()))


def _only_defines(statement: ast.stmt) -> bool:
    if isinstance(statement, ast.Return | ast.Expr):
        return isinstance(statement.value, ast.Name | ast.Lambda | ast.Constant)
    return isinstance(statement, Function) and not statement.decorator_list


def reads(uses: Uses, decorator: Value, attributes: set[str]) -> str | None:
    """An attribute that a decorator of the project reads, other than to copy it or to word an error."""
    scope = definition(uses, decorator)
    for node in ast.walk(scope.node) if scope else ():
        if scope and isinstance(node, ast.Attribute) and node.attr in attributes and isinstance(node.ctx, ast.Load):
            statement = next(outer for outer in scope.source.ancestors(node) if isinstance(outer, ast.stmt))
            copied = isinstance(statement, ast.Assign) and getattr(statement.targets[0], "attr", "") in attributes
            if not copied and not isinstance(statement, ast.Raise | ast.Assert):
                return node.attr
    return None
