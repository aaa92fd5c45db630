"""Follow a decorator's code, without running it, to the value that it returns."""

from __future__ import annotations

import ast
from collections.abc import Mapping, Sequence
from fnmatch import fnmatchcase
from typing import NamedTuple, TypeAlias

from trueup.analysis.arguments import BoundArguments
from trueup.analysis.decorators import keeps_signature
from trueup.analysis.names import External
from trueup.analysis.scopes import Binding, Scope
from trueup.docstrings.signatures.dataclass_fields import RECORD_DECORATORS
from trueup.docstrings.signatures.signature import own_method
from trueup.engine.checker import Context
from trueup.syntax.nodes import Definition, Function, defaults_of, has_decorator

# The steps that one decorator may take to follow. Past them it counts as unknown.
_BUDGET = 400


class KnownCallable(NamedTuple):
    """A function or class, with what is known of the variables around it."""

    scope: Scope
    variables: KnownVariables


class KnownPartial(NamedTuple):
    function: Possibility
    arguments: Sequence[Possibilities]
    keywords: Mapping[str, Possibilities]


class KnownInstance(NamedTuple):
    cls: Scope


class KnownString(NamedTuple):
    text: str
    is_string: bool = True  # or it would equal an `External` of that name


DECORATED = "decorated"
"""The definition under the decorator."""
TRANSPARENT = "transparent"
"""A decorator that returns what it is given, or a factory of such decorators."""

Possibility: TypeAlias = "KnownCallable | KnownPartial | KnownInstance | KnownString | str | External | None"
Possibilities: TypeAlias = "list[Possibility]"
KnownVariables: TypeAlias = "Mapping[ast.AST, Possibilities]"


class DecoratorFlow:
    """Works out which values an expression may have, as far as decorators need. None stands for unknown."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._steps = 0
        self._active: set[object] = set()
        self.entered: list[Scope] = []

    def evaluate(self, node: ast.expr, scope: Scope, variables: KnownVariables) -> Possibilities:
        self._steps += 1
        if self._steps > _BUDGET:
            return [None]
        match node:
            case ast.Constant(value=value):
                return [KnownString(value)] if isinstance(value, str) else []
            case ast.Tuple(elts=parts) | ast.List(elts=parts) | ast.Set(elts=parts) | ast.BoolOp(values=parts):
                return [value for part in parts for value in self.evaluate(part, scope, variables)]
            case ast.IfExp():
                return self.evaluate(node.body, scope, variables) + self.evaluate(node.orelse, scope, variables)
            case ast.Lambda():
                return [KnownCallable(scope.child(node), variables)]
            case ast.Call():
                arguments = [self.argument(part, scope, variables) for part in node.args]
                keywords = {item.arg: self.argument(item.value, scope, variables) for item in node.keywords if item.arg}
                return self.call(self.evaluate(node.func, scope, variables), arguments, keywords)
            case ast.Name() | ast.Attribute():
                return self._named(node, scope, variables)
        return [None]

    def argument(self, node: ast.expr, scope: Scope, variables: KnownVariables) -> Possibilities:
        """Like `evaluate`, but most arguments are of no interest, and so not worth reading other files for."""
        is_imported = isinstance(node, ast.Name) and any(isinstance(b.node, ast.alias) for b in scope.lookup(node.id))
        if is_imported or isinstance(node, ast.Attribute) or (isinstance(node, ast.Call) and not variables):
            return [None]
        return self.evaluate(node, scope, variables)

    def _named(self, node: ast.Name | ast.Attribute, scope: Scope, variables: KnownVariables) -> Possibilities:
        names = self._context.names
        if self._is_transparent(names.qualified(node, scope), ast.unparse(node)):
            return [TRANSPARENT]
        if isinstance(node, ast.Attribute) and node.attr in ("setter", "getter", "deleter"):
            return [TRANSPARENT]
        values: Possibilities = []
        for target in names.resolve(node, scope):
            if isinstance(target, External):
                values.append(TRANSPARENT if self._is_transparent(target.name) else target)
            elif isinstance(target, Binding):
                values += self._bound(target, variables)
            elif isinstance(node, ast.Attribute):
                values += self._methods(self.evaluate(node.value, scope, variables), node.attr)
            else:
                values.append(None)
        return values

    def _is_transparent(self, *names: str | None) -> bool:
        patterns = self._context.options["signature-keeping-decorators"]
        return bool(names[0] and keeps_signature(names[0])) or any(
            fnmatchcase(name, pattern) for name in names if name for pattern in patterns
        )

    def _bound(self, binding: Binding, variables: KnownVariables) -> Possibilities:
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
            dotted = f"{self._context.project.module_name(scope.source)}.{scope.symbol}"
            if has_decorator(node, "overload"):
                return []
            if self._is_transparent(dotted) or has_decorator(node, "contextmanager", "asynccontextmanager"):
                return [TRANSPARENT]
            values: Possibilities = [KnownCallable(scope, variables)]
            for decorator in reversed(node.decorator_list if binding.scope.parent else ()):
                values = self.call(self.evaluate(decorator, binding.scope, variables), [values], {})
            return values
        finally:
            self._active.discard(node)

    def _methods(self, owners: Possibilities, name: str) -> Possibilities:
        values: Possibilities = []
        for owner in owners:
            if owner is TRANSPARENT or (name == "register" and _is_dispatcher(owner)):
                values.append(TRANSPARENT)
            elif isinstance(owner, KnownInstance):
                values += self.method(owner, name)
            else:
                values.append(None)
        return values or [None]

    def method(self, instance: KnownInstance, name: str) -> Possibilities:
        for base in self._context.names.mro(instance.cls):
            if isinstance(base, Scope) and name in base.bindings:
                method = own_method(base, name)
                return [KnownPartial(KnownCallable(method, {}), [[instance]], {}) if method else None]
            if base == External("contextlib.ContextDecorator") and name == "__call__":
                return [TRANSPARENT]
        return [None]

    def call(
        self, functions: Possibilities, arguments: Sequence[Possibilities], keywords: Mapping[str, Possibilities]
    ) -> Possibilities:
        self._steps += 1
        if self._steps > _BUDGET:
            return [None]
        return [value for function in functions for value in self._call(function, arguments, keywords)][:_BUDGET]

    def _call(
        self, function: Possibility, arguments: Sequence[Possibilities], keywords: Mapping[str, Possibilities]
    ) -> Possibilities:
        first = arguments[0] if arguments else []
        if function is TRANSPARENT or (isinstance(function, External) and function.name in RECORD_DECORATORS):
            # `@cache` is given the function and returns it; `@lru_cache(8)` is given none, and returns a decorator.
            kinds = KnownCallable | KnownPartial | KnownInstance
            return [value for value in first if value is DECORATED or isinstance(value, kinds)] or [TRANSPARENT]
        if isinstance(function, External):
            match function.name:
                case "functools.wraps":
                    return [TRANSPARENT]
                case "functools.update_wrapper":
                    return first
                case "typing.cast":
                    return arguments[-1] if arguments else [None]
                case "functools.partial":
                    return [KnownPartial(value, arguments[1:], keywords) for value in first]
        if isinstance(function, KnownPartial):
            return self.call([function.function], [*function.arguments, *arguments], {**function.keywords, **keywords})
        if isinstance(function, KnownInstance):
            return self.call(self.method(function, "__call__"), arguments, keywords)
        if not isinstance(function, KnownCallable):
            return [None]
        scope, node = function.scope, function.scope.node
        if isinstance(node, ast.ClassDef):
            return [KnownInstance(scope)]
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


def _is_dispatcher(value: Possibility) -> bool:
    node = value.scope.node if isinstance(value, KnownCallable) else None
    return isinstance(node, Function) and has_decorator(node, "singledispatch", "singledispatchmethod")


def bind(
    parameters: ast.arguments, arguments: Sequence[Possibilities], keywords: Mapping[str, Possibilities]
) -> KnownVariables:
    """The variables at the start of a call. Of the defaults only strings matter, which may be keys of `**kwargs`."""
    bound = BoundArguments(parameters, arguments, keywords)
    variables: dict[ast.AST, Possibilities] = {}
    for parameter in [*parameters.posonlyargs, *parameters.args, *parameters.kwonlyargs]:
        default = getattr(defaults_of(parameters).get(parameter.arg), "value", None)
        variables[parameter] = bound.named.get(
            parameter.arg, [KnownString(default)] if isinstance(default, str) else []
        )
    if parameters.vararg:
        variables[parameters.vararg] = [value for values in bound.extra_arguments for value in values]
    return variables
