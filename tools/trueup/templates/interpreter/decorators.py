"""Tell decorators from other functions that take a function."""

from __future__ import annotations

import ast

from trueup.analysis.decorators import DESCRIPTORS, WITHOUT_EFFECTS, is_patch, is_test_mark
from trueup.analysis.scopes import Scope, Source
from trueup.syntax.nodes import Definition, Function, identifier, last_name
from trueup.templates.interpreter.resolver import Resolver
from trueup.templates.values import Abstract, Made, Opaque, Ref, layers


def reference(decorator: Abstract | None) -> Ref | None:
    """The `name` of `@name` or `@name(...)`."""
    if isinstance(decorator, Opaque):
        return reference(decorator.callee)
    return decorator if isinstance(decorator, Ref) else None


def written_above(node: ast.AST) -> list[str]:
    """The dotted names of a definition's decorators."""
    written = node.decorator_list if isinstance(node, Definition) else []
    return [ast.unparse(part.func if isinstance(part, ast.Call) else part) for part in written]


def is_used_as_one(dotted: str, source: Source) -> bool:
    """Whether a file writes a name after an `@`, on its own or as the end of a longer name."""
    written = source.once(
        is_used_as_one, lambda: {name for scope in source.scope.definitions() for name in written_above(scope.node)}
    )
    return any(f".{name}".endswith(f".{dotted}") for name in written)


def only_check_types(function: Function) -> bool:
    """Whether the decorators of a function, if it has any, are run-time type checkers."""
    return all(identifier(node) in ("beartype", "typechecked") for node in function.decorator_list)


def is_descriptor(resolver: Resolver, decorator: Abstract) -> bool:
    return resolver.qualified(reference(decorator)) in DESCRIPTORS


def is_property(resolver: Resolver, value: Made) -> bool:
    return any(resolver.qualified(reference(wrapper.decorator)) == "builtins.property" for wrapper in layers(value)[0])


def is_certain(resolver: Resolver, decorator: Abstract) -> bool:
    """Whether there is evidence that it gives a function back."""
    if not (ref := reference(decorator)):
        return False
    if resolver.qualified(ref) in WITHOUT_EFFECTS or is_used_as_one(ref.dotted, ref.scope.source):
        return True
    scope = resolver.function(ref)
    return scope is not None and returns_function(scope)


def is_possible(resolver: Resolver, decorator: Abstract) -> bool:
    """Whether nothing suggests that it makes an object or a result out of the function."""
    ref = reference(decorator)
    if not ref or not (ref.looks_like_class or resolver.qualified(ref).startswith("builtins.")):
        return True
    return is_certain(resolver, decorator)


def returns_function(scope: Scope) -> bool:
    returned = [node.value for node in scope.statements if isinstance(node, ast.Return)]
    return bool(returned) and all(_is_a_function(value, scope) for value in returned)


def _is_a_function(node: ast.expr | None, scope: Scope) -> bool:
    if isinstance(node, ast.Call):  # `update_wrapper(inner, f)` or `wraps(f)(inner)`
        return "wrap" in ast.unparse(node.func) and any(_is_a_function(part, scope) for part in node.args)
    if isinstance(node, ast.Name):
        return any(isinstance(found.node, Function | ast.arg) for found in scope.bindings.get(node.id, ()))
    return isinstance(node, ast.Lambda)


def only_builds(resolver: Resolver, factory: Ref) -> bool:
    """Whether calling a decorator factory does nothing but return the decorator."""
    if resolver.qualified(factory) in WITHOUT_EFFECTS:
        return True
    scope = resolver.function(factory)
    return scope is not None and all(map(_only_defines, scope.statements))


def _only_defines(statement: ast.stmt) -> bool:
    if isinstance(statement, ast.Return | ast.Expr):
        return isinstance(statement.value, ast.Name | ast.Lambda | ast.Constant)
    return isinstance(statement, Function) and not statement.decorator_list


def reads(resolver: Resolver, decorator: Abstract, attributes: set[str]) -> str | None:
    """One of the attributes that a decorator of the project reads, other than to copy it or to word an error."""
    if not (scope := resolver.function(reference(decorator))):
        return None
    for node in ast.walk(scope.node):
        if isinstance(node, ast.Attribute) and node.attr in attributes and isinstance(node.ctx, ast.Load):
            statement = next(outer for outer in scope.source.ancestors(node) if isinstance(outer, ast.stmt))
            is_copied = isinstance(statement, ast.Assign) and getattr(statement.targets[0], "attr", "") in attributes
            if not is_copied and not isinstance(statement, ast.Raise | ast.Assert):
                return node.attr
    return None


def hands_function_on(resolver: Resolver, decorator: Abstract) -> bool:
    """Whether code other than the decorator's own `def` gets the function, or a wrapper that has its name."""
    known = resolver.qualified(reference(decorator))
    if known in WITHOUT_EFFECTS or is_test_mark(known) or is_patch(known):
        return False
    if not (scope := resolver.function(reference(decorator))):
        return True
    inner = [part.node for part in scope.definitions() if isinstance(part.node, Function)]
    lambdas = [node for node in ast.walk(scope.node) if isinstance(node, ast.Lambda)]
    receivers = [*inner, *lambdas][:1] if isinstance(decorator, Opaque) else [scope.node]
    holders = {node.name for node in inner}
    for node in receivers:
        assert isinstance(node, Function | ast.Lambda)
        holders.update(parameter.arg for parameter in [*node.args.posonlyargs, *node.args.args])
    calls = [node for node in ast.walk(scope.node) if isinstance(node, ast.Call) and not _only_wraps(node)]
    handed = (part for call in calls for part in [*call.args, *(keyword.value for keyword in call.keywords)])
    return not receivers or any(isinstance(part, ast.Name) and part.id in holders for part in handed)


def _only_wraps(call: ast.Call) -> bool:
    """`wraps(f)`, `wraps(f)(inner)` or `update_wrapper(inner, f)`."""
    return last_name(call.func if isinstance(call.func, ast.Call) else call) in ("wraps", "update_wrapper")
