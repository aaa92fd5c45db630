"""Follow a decorator's code, without running it, to the value that it returns."""

from __future__ import annotations

import ast
from collections.abc import Mapping, Sequence
from fnmatch import fnmatchcase
from typing import NamedTuple, TypeAlias

from trueup.analysis.names import External
from trueup.analysis.scopes import Binding, Scope
from trueup.docstrings.known_decorators import keeps_signature
from trueup.docstrings.records import RECORD_DECORATORS
from trueup.docstrings.signature import has_decorator
from trueup.engine.checker import Context
from trueup.syntax.nodes import Definition, Function

# The steps that one decorator may take to follow. Past them it counts as unknown.
_BUDGET = 400


class Closure(NamedTuple):
    """A function or class, with what is known of the variables around it."""

    scope: Scope
    variables: Variables


class Partial(NamedTuple):
    function: Value
    arguments: Sequence[Values]
    keywords: Mapping[str, Values]


class Instance(NamedTuple):
    cls: Scope


class Text(NamedTuple):
    text: str
    is_text: bool = True


class _Marker:
    pass


DECORATED = _Marker()
"""The definition under the decorator."""
KEEPER = _Marker()
"""A decorator that returns what it is given, or a factory of such decorators."""

Value: TypeAlias = "Closure | Partial | Instance | Text | _Marker | External | None"
Values: TypeAlias = "list[Value]"
Variables: TypeAlias = "Mapping[ast.AST, Values]"


class Follower:
    """Works out which values an expression may have, as far as decorators need. None stands for unknown."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._steps = 0
        self._active: set[object] = set()
        self.entered: list[Scope] = []

    def evaluate(self, node: ast.expr, scope: Scope, variables: Variables) -> Values:
        self._steps += 1
        if self._steps > _BUDGET:
            return [None]
        match node:
            case ast.Constant(value=value):
                return [Text(value)] if isinstance(value, str) else []
            case ast.Tuple(elts=parts) | ast.List(elts=parts) | ast.Set(elts=parts) | ast.BoolOp(values=parts):
                return [value for part in parts for value in self.evaluate(part, scope, variables)]
            case ast.IfExp():
                return self.evaluate(node.body, scope, variables) + self.evaluate(node.orelse, scope, variables)
            case ast.Lambda():
                return [Closure(scope.child(node), variables)]
            case ast.Call():
                arguments = [self.argument(part, scope, variables) for part in node.args]
                keywords = {item.arg: self.argument(item.value, scope, variables) for item in node.keywords if item.arg}
                return self.call(self.evaluate(node.func, scope, variables), arguments, keywords)
            case ast.Name() | ast.Attribute():
                return self._named(node, scope, variables)
        return [None]

    def argument(self, node: ast.expr, scope: Scope, variables: Variables) -> Values:
        """Like `evaluate`, but most arguments are of no interest, and so not worth reading other files for."""
        is_imported = isinstance(node, ast.Name) and any(isinstance(b.node, ast.alias) for b in scope.lookup(node.id))
        if is_imported or isinstance(node, ast.Attribute) or (isinstance(node, ast.Call) and not variables):
            return [None]
        return self.evaluate(node, scope, variables)

    def _named(self, node: ast.Name | ast.Attribute, scope: Scope, variables: Variables) -> Values:
        names = self._context.names
        if self._is_declared_keeper(names.qualified(node, scope), ast.unparse(node)):
            return [KEEPER]
        if isinstance(node, ast.Attribute) and node.attr in ("setter", "getter", "deleter"):
            return [KEEPER]
        values: Values = []
        for target in names.resolve(node, scope):
            if isinstance(target, External):
                values.append(KEEPER if self._is_declared_keeper(target.name) else target)
            elif isinstance(target, Binding):
                values += self._bound(target, variables)
            elif isinstance(node, ast.Attribute):
                values += self._methods(self.evaluate(node.value, scope, variables), node.attr)
            else:
                values.append(None)
        return values

    def _is_declared_keeper(self, *names: str | None) -> bool:
        patterns = self._context.options["signature-keeping-decorators"]
        return bool(names[0] and keeps_signature(names[0])) or any(
            fnmatchcase(name, pattern) for name in names if name for pattern in patterns
        )

    def _bound(self, binding: Binding, variables: Variables) -> Values:
        node = binding.node
        if node in variables:
            return variables[node]
        if node in self._active:  # as in `f = wrap(f)`, where the other bindings of `f` give the answer
            return []
        self._active.add(node)
        try:
            if not isinstance(node, Definition):
                return self.evaluate(binding.value, binding.scope, variables) if binding.value else [None]
            scope = binding.scope.child(node)
            if self._is_declared_keeper(f"{self._context.project.module_name(scope.source)}.{scope.symbol}"):
                return [KEEPER]
            if has_decorator(node, "overload"):
                return []
            if has_decorator(node, "contextmanager", "asynccontextmanager"):
                return [KEEPER]
            values: Values = [Closure(scope, variables)]
            for decorator in reversed(node.decorator_list if binding.scope.parent else ()):
                values = self.call(self.evaluate(decorator, binding.scope, variables), [values], {})
            return values
        finally:
            self._active.discard(node)

    def _methods(self, owners: Values, name: str) -> Values:
        values: Values = []
        for owner in owners:
            if owner is KEEPER:
                values.append(KEEPER)
            elif isinstance(owner, Instance):
                values += self.method(owner, name)
            elif name == "register" and _is_dispatcher(owner):
                values.append(KEEPER)
            else:
                values.append(None)
        return values or [None]

    def method(self, instance: Instance, name: str) -> Values:
        for base in self._context.names.mro(instance.cls):
            if isinstance(base, Scope) and name in base.bindings:
                node = base.bindings[name][-1].node
                return [
                    Partial(Closure(base.child(node), {}), [[instance]], {}) if isinstance(node, Function) else None
                ]
            if base == External("contextlib.ContextDecorator") and name == "__call__":
                return [KEEPER]
        return [None]

    def call(self, functions: Values, arguments: Sequence[Values], keywords: Mapping[str, Values]) -> Values:
        self._steps += 1
        if self._steps > _BUDGET:
            return [None]
        return [value for function in functions for value in self._call(function, arguments, keywords)][:_BUDGET]

    def _call(self, function: Value, arguments: Sequence[Values], keywords: Mapping[str, Values]) -> Values:
        first = arguments[0] if arguments else []
        if function is KEEPER or (isinstance(function, External) and function.name in RECORD_DECORATORS):
            callables: Values = [
                value for value in first if value is DECORATED or isinstance(value, Closure | Partial | Instance)
            ]
            return callables or [KEEPER]
        if isinstance(function, External):
            match function.name:
                case "functools.wraps":
                    return [KEEPER]
                case "functools.update_wrapper":
                    return first
                case "typing.cast":
                    return arguments[-1] if arguments else [None]
                case "functools.partial":
                    return [Partial(value, arguments[1:], keywords) for value in first]
        if isinstance(function, Partial):
            return self.call([function.function], [*function.arguments, *arguments], {**function.keywords, **keywords})
        if isinstance(function, Instance):
            return self.call(self.method(function, "__call__"), arguments, keywords)
        if not isinstance(function, Closure):
            return [None]
        scope, node = function.scope, function.scope.node
        if isinstance(node, ast.ClassDef):
            return [Instance(scope)]
        assert isinstance(node, Function | ast.Lambda)
        if node in self._active:
            return []
        self.entered.append(scope)
        variables = {**function.variables, **bind(node.args, arguments, keywords)}
        results = (
            [node.body]
            if isinstance(node, ast.Lambda)
            else [s.value for s in scope.statements if isinstance(s, ast.Return) and s.value]
        )
        return [value for result in results for value in self.evaluate(result, scope, variables)]


def _is_dispatcher(value: Value) -> bool:
    node = value.scope.node if isinstance(value, Closure) else None
    return isinstance(node, Function) and has_decorator(node, "singledispatch", "singledispatchmethod")


def bind(
    arguments: ast.arguments, positional: Sequence[Values], keywords: Mapping[str, Values]
) -> dict[ast.AST, Values]:
    named = [*arguments.posonlyargs, *arguments.args]
    # A parameter that gets nothing has its default: no function, but as a key it is unknown.
    bound: dict[ast.AST, Values] = {
        parameter: keywords.get(parameter.arg, []) for parameter in [*named, *arguments.kwonlyargs]
    }
    defaults = [
        *zip(named[::-1], arguments.defaults[::-1], strict=False),
        *zip(arguments.kwonlyargs, arguments.kw_defaults, strict=True),
    ]
    for parameter, default in defaults:
        if parameter.arg not in keywords and isinstance(default, ast.Constant) and isinstance(default.value, str):
            bound[parameter] = [Text(default.value)]
    bound |= dict(zip(named, positional, strict=False))
    if arguments.vararg:
        bound[arguments.vararg] = [value for values in positional[len(named) :] for value in values]
    return bound
