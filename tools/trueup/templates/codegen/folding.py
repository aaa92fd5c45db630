"""Which names in a template stand for bound values, and which of its expressions and conditions those decide."""

from __future__ import annotations

import ast
import contextlib
from collections.abc import Mapping
from typing import Any

from trueup.analysis.scopes import Scope
from trueup.editing.edits import Declined
from trueup.templates.interpreter import constants
from trueup.templates.interpreter.constants import NotStatic
from trueup.templates.interpreter.machine import AbstractMachine
from trueup.templates.values import Abstract, Const, Container, Def, Operands


class BoundValues:
    """The values that a template closes over, and the `arguments` that take the place of some of its parameters."""

    def __init__(self, machine: AbstractMachine, function: Def, arguments: Mapping[str, Abstract], prune: bool) -> None:
        self.arguments = arguments
        self.values: Operands = {}
        self.affected: set[ast.AST] = set()
        """The nodes that hold a bound value."""
        self._machine = machine
        self._function = function
        self._source = function.scope.source
        self._prune = prune
        for node in ast.walk(function.node):
            if isinstance(node, ast.Name) and (value := self._value_of(node)) is not None:
                self.values[node] = value
                self.affected.update([node, *self._source.ancestors(node)])

    def is_inside(self, scope: Scope | None) -> bool:
        """Whether a scope is the template's own, or lies within it."""
        while scope and scope is not self._function.scope:
            scope = scope.parent
        return scope is not None

    def is_builtin(self, name: str, place: ast.AST) -> bool:
        source, resolver = self._source, self._machine.resolver
        is_imported = any(resolver.may_export(source, star, name) for star in source.scope.star_imports)
        return not is_imported and not source.scope_of(place).lookup(name)

    def _value_of(self, node: ast.Name) -> Abstract | None:
        scope, function, name = self._source.scope_of(node), self._function, node.id
        owner = scope.owner(name)
        if self.is_inside(owner):
            return self.arguments.get(name) if owner is function.scope else None
        if not self.is_inside(scope):  # in a default, annotation or decorator
            return function.captured.get(name)
        if owner is self._machine.scope and name in self._machine.frame.variables:
            raise Declined(f"late binding: it reads the loop's variable `{name}` when it is called")
        if isinstance(owner.node, ast.Module):
            return None
        if any(binding.scope is not owner for binding in owner.bindings.get(name, ())):
            raise Declined(f"shared state: calls change the variable `{name}`")
        value = function.frame.variables_of(owner).get(name) if function.frame else None
        if value is None:
            raise Declined(f"`{name}` has no known value")
        if function.captured.get(name, value) is not value:
            raise Declined(f"late binding: `{name}` changes after the function is made")
        return value

    def constant(self, node: ast.expr) -> Any:
        """The value of an expression that bound values make constant. Raises `NotStatic` for any other."""
        if node not in self.affected or isinstance(getattr(node, "ctx", None), ast.Store | ast.Del):
            raise NotStatic("it holds no bound value")
        try:
            return self._compute(node)
        except constants.TooLarge:
            raise NotStatic("it is too large to write out") from None

    def _compute(self, node: ast.expr) -> Any:
        match node:
            case ast.Name() if node in self.values and _is_literal(self.values[node]):
                return self._machine.plain(self.values[node])
            case ast.Tuple() | ast.List() | ast.Set():
                return constants.call(constants.KINDS[type(node)], [list(map(self._compute, node.elts))])
            case ast.Call(ast.Attribute(owner, name), arguments, keywords) if name in constants.STRING_METHODS:
                if isinstance(text := self._compute(owner), str) and all(part.arg for part in keywords):
                    named = {str(part.arg): self._compute(part.value) for part in keywords}
                    return constants.string_method(text, name, list(map(self._compute, arguments)), named)
            case ast.Call(ast.Name("len" | "repr" | "str" as name), [argument], []):
                if self.is_builtin(name, node):
                    return constants.call(constants.BUILTINS[f"builtins.{name}"], [self._compute(argument)])
        return constants.compute(node, self._compute)

    def verdict(self, test: ast.expr) -> bool | None:
        """Whether a condition holds, if the bound values decide that and it has no effect."""
        if test not in self.affected or not self._prune:
            return None
        with contextlib.suppress(NotStatic):
            return bool(self.constant(test))
        match test:
            case ast.Name() if self._machine.is_object(self.values.get(test)):
                return True
            case ast.Compare(left, [ast.Is() | ast.IsNot() as operator], [ast.Constant(None)]):
                return isinstance(operator, ast.IsNot) if self._machine.is_object(self.values.get(left)) else None
            case ast.UnaryOp(ast.Not(), operand) if (verdict := self.verdict(operand)) is not None:
                return not verdict
            case ast.BoolOp():
                for operand in test.values:
                    if (verdict := self.verdict(operand)) is None or verdict == isinstance(test.op, ast.Or):
                        return verdict
                return isinstance(test.op, ast.And)
        return None

    def always_jumps(self, statement: ast.stmt) -> bool:
        """Whether a statement is a `return` or its like, or an `if` whose decided branch ends in one."""
        if isinstance(statement, ast.If) and (verdict := self.verdict(statement.test)) is not None:
            return any(map(self.always_jumps, (statement.body if verdict else statement.orelse)[-1:]))
        return isinstance(statement, ast.Return | ast.Raise | ast.Continue | ast.Break)


def _is_literal(value: Abstract) -> bool:
    if isinstance(value, Container):
        is_private = not value.escaped and (value.kind is tuple or not value.preexisting)
        return is_private and not value.lazy and all(map(_is_literal, [*value.keys, *value.items]))
    return isinstance(value, Const)
