"""What decorators add to a signature, found by following their code to the wrapper that they return."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator, Mapping, Sequence
from fnmatch import fnmatchcase
from typing import NamedTuple, TypeAlias

from trueup.docstrings.known_decorators import keeps_signature
from trueup.docstrings.records import RECORD_DECORATORS
from trueup.docstrings.signature import ANYTHING, NOTHING, Signature, accepting, as_written, has_decorator
from trueup.engine.checker import Context
from trueup.engine.names import External
from trueup.engine.scopes import Binding, Definition, Function, Scope, parameters

# The steps that one decorator may take to follow. Past them it counts as unknown.
_BUDGET = 400


class _Closure(NamedTuple):
    """A function or class, with what is known of the variables around it."""

    scope: Scope
    variables: Variables


class _Partial(NamedTuple):
    function: Value
    arguments: Sequence[Values]
    keywords: Mapping[str, Values]


class _Instance(NamedTuple):
    cls: Scope


class _Text(NamedTuple):
    text: str
    is_text: bool = True


class _Marker:
    pass


_DECORATED = _Marker()
"""The definition under the decorator."""
_KEEPER = _Marker()
"""A decorator that returns what it is given, or a factory of such decorators."""

Value: TypeAlias = "_Closure | _Partial | _Instance | _Text | _Marker | External | None"
Values: TypeAlias = "list[Value]"
Variables: TypeAlias = "Mapping[ast.AST, Values]"


def decorated(signature: Signature, definition: Scope, context: Context) -> Signature:
    """A definition's signature once its decorators have been applied."""
    node, outer = definition.node, definition.parent
    assert isinstance(node, Definition) and outer
    for decorator in node.decorator_list:
        follower = _Follower(context)
        for result in follower.call(follower.evaluate(decorator, outer, {}), [[_DECORATED]], {}):
            signature = follower.apply(result, signature)
        texts = [scope.source.segment(scope.node) for scope in follower.entered if isinstance(scope.node, Function)]
        if isinstance(node, ast.ClassDef) and any(
            re.search(r"\.__(?:init|new)__ *=|setattr\(|dataclass|attrs?\.", text) for text in texts
        ):
            signature = signature.widened(ANYTHING)
        if any(re.search(r"__doc__ *\+?=.*(?:Args|Parameters|:param)|__signature__", text) for text in texts):
            signature = signature.not_expecting(signature.parameters)
    return signature


def wrapper_additions(wrapper: Scope, context: Context) -> Signature:
    """What a function that passes its arguments on accepts for itself."""
    return _Follower(context).additions(_Closure(wrapper, {}))


class _Follower:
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
                return [_Text(value)] if isinstance(value, str) else []
            case ast.Tuple(elts=parts) | ast.List(elts=parts) | ast.Set(elts=parts) | ast.BoolOp(values=parts):
                return [value for part in parts for value in self.evaluate(part, scope, variables)]
            case ast.IfExp():
                return self.evaluate(node.body, scope, variables) + self.evaluate(node.orelse, scope, variables)
            case ast.Lambda():
                return [_Closure(scope.child(node), variables)]
            case ast.Call():
                arguments = [self._argument(part, scope, variables) for part in node.args]
                keywords = {
                    item.arg: self._argument(item.value, scope, variables) for item in node.keywords if item.arg
                }
                return self.call(self.evaluate(node.func, scope, variables), arguments, keywords)
            case ast.Name() | ast.Attribute():
                return self._named(node, scope, variables)
        return [None]

    def _argument(self, node: ast.expr, scope: Scope, variables: Variables) -> Values:
        """What comes from outside a function is not worth reading other files for, unless it is the callee."""
        is_global = isinstance(node, ast.Attribute) or (isinstance(node, ast.Name) and not scope.owner(node.id).parent)
        return (
            [None]
            if is_global or (isinstance(node, ast.Call) and not variables)
            else self.evaluate(node, scope, variables)
        )

    def _named(self, node: ast.Name | ast.Attribute, scope: Scope, variables: Variables) -> Values:
        names = self._context.names
        if self._is_declared_keeper(names.qualified(node, scope), ast.unparse(node)):
            return [_KEEPER]
        if isinstance(node, ast.Attribute) and node.attr in ("setter", "getter", "deleter"):
            return [_KEEPER]
        values: Values = []
        for target in names.resolve(node, scope):
            if isinstance(target, External):
                values.append(_KEEPER if self._is_declared_keeper(target.name) else target)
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
                return [_KEEPER]
            if has_decorator(node, "overload"):
                return []
            if has_decorator(node, "contextmanager", "asynccontextmanager"):
                return [_KEEPER]
            values: Values = [_Closure(scope, variables)]
            for decorator in reversed(node.decorator_list if binding.scope.parent else ()):
                values = self.call(self.evaluate(decorator, binding.scope, variables), [values], {})
            return values
        finally:
            self._active.discard(node)

    def _methods(self, owners: Values, name: str) -> Values:
        values: Values = []
        for owner in owners:
            if owner is _KEEPER:
                values.append(_KEEPER)
            elif isinstance(owner, _Instance):
                values += self._method(owner, name)
            elif (
                name == "register"
                and isinstance(owner, _Closure)
                and "singledispatch" in "".join(map(ast.unparse, getattr(owner.scope.node, "decorator_list", ())))
            ):
                values.append(_KEEPER)
            else:
                values.append(None)
        return values or [None]

    def _method(self, instance: _Instance, name: str) -> Values:
        for base in self._context.names.mro(instance.cls):
            if isinstance(base, Scope) and name in base.bindings:
                node = base.bindings[name][-1].node
                return [
                    _Partial(_Closure(base.child(node), {}), [[instance]], {}) if isinstance(node, Function) else None
                ]
            if base == External("contextlib.ContextDecorator") and name == "__call__":
                return [_KEEPER]
        return [None]

    def call(self, functions: Values, arguments: Sequence[Values], keywords: Mapping[str, Values]) -> Values:
        self._steps += 1
        if self._steps > _BUDGET:
            return [None]
        return [value for function in functions for value in self._call(function, arguments, keywords)][:_BUDGET]

    def _call(self, function: Value, arguments: Sequence[Values], keywords: Mapping[str, Values]) -> Values:
        first = arguments[0] if arguments else []
        if function is _KEEPER or (isinstance(function, External) and function.name in RECORD_DECORATORS):
            callables: Values = [
                value for value in first if value is _DECORATED or isinstance(value, _Closure | _Partial | _Instance)
            ]
            return callables or [_KEEPER]
        if isinstance(function, External):
            match function.name:
                case "functools.wraps":
                    return [_KEEPER]
                case "functools.update_wrapper":
                    return first
                case "typing.cast":
                    return arguments[-1] if arguments else [None]
                case "functools.partial":
                    return [_Partial(value, arguments[1:], keywords) for value in first]
        if isinstance(function, _Partial):
            return self.call([function.function], [*function.arguments, *arguments], {**function.keywords, **keywords})
        if isinstance(function, _Instance):
            return self.call(self._method(function, "__call__"), arguments, keywords)
        if not isinstance(function, _Closure):
            return [None]
        scope, node = function.scope, function.scope.node
        if isinstance(node, ast.ClassDef):
            return [_Instance(scope)]
        assert isinstance(node, Function | ast.Lambda)
        if node in self._active:
            return []
        self.entered.append(scope)
        variables = {**function.variables, **_bind(node.args, arguments, keywords)}
        results = (
            [node.body]
            if isinstance(node, ast.Lambda)
            else [s.value for s in scope.statements if isinstance(s, ast.Return) and s.value]
        )
        return [value for result in results for value in self.evaluate(result, scope, variables)]

    def apply(self, result: Value, signature: Signature) -> Signature:
        """The signature that callers see if a decorator returns `result`."""
        if result is _DECORATED or result is _KEEPER:
            return signature
        if isinstance(result, _Instance):
            order = self._context.names.mro(result.cls)
            if any(isinstance(base, Scope) and "__call__" in base.bindings for base in order):
                return self.apply(self._method(result, "__call__")[0], signature)
            is_descriptor = all(
                isinstance(base, Scope) or (base and (keeps_signature(base.name) or base.name.startswith("typing.")))
                for base in order
            )
            return signature if is_descriptor else signature.widened(ANYTHING)
        if isinstance(result, _Partial):
            return self.apply(result.function, signature.not_expecting(result.keywords))
        if not isinstance(result, _Closure) or isinstance(result.scope.node, ast.ClassDef):
            return signature.widened(ANYTHING)
        if result.scope in self.entered or self._is_decorator(result):
            return signature
        return signature.not_expecting(self._supplied(result, signature)).widened(self.additions(result))

    def _is_decorator(self, closure: _Closure) -> bool:
        """Whether this is the other branch of a decorator that works both with and without arguments."""
        node = closure.scope.node
        assert isinstance(node, Function | ast.Lambda)
        return len(parameters(node.args)) == 1 and self.call([closure], [[_DECORATED]], {}) == [_DECORATED]

    def additions(self, wrapper: _Closure) -> Signature:
        node = wrapper.scope.node
        assert isinstance(node, Function | ast.Lambda)
        written = as_written(wrapper.scope)
        named = Signature({name: p._replace(expected=False) for name, p in written.parameters.items() if not p.stars})
        passed_on = {
            part.value.id
            for part in ast.walk(node)
            if (isinstance(part, ast.Starred) or (isinstance(part, ast.keyword) and not part.arg))
            and isinstance(part.value, ast.Name)
        }
        vararg, kwarg = node.args.vararg, node.args.kwarg
        if vararg and not any(isinstance(part, ast.Starred) for part in ast.walk(node)):
            named = named._replace(any_positional=True)
        if not kwarg:
            return named
        if not passed_on - {vararg and vararg.arg}:  # it keeps every keyword for itself
            return named._replace(any_keyword=True)
        return named.widened(self._keys_taken(wrapper.scope, kwarg.arg, wrapper.variables, depth=1))

    def _keys_taken(self, scope: Scope, name: str, variables: Variables, depth: int) -> Signature:
        """The keys that a function, or a helper that it calls, looks for in the dictionary `name`."""
        taken = NOTHING
        for key, removes in _key_uses(scope.node, name):
            values = self._key_values(key, scope, variables)
            taken = taken.widened(accepting([value.text for value in values if isinstance(value, _Text)], scope))
            if removes and not all(isinstance(value, _Text) for value in values):
                taken = taken._replace(any_keyword=True)
        for call in (node for node in ast.walk(scope.node) if depth and isinstance(node, ast.Call)):
            for index, argument in enumerate(call.args):
                if isinstance(argument, ast.Name) and argument.id == name:
                    helper = self._context.names.resolve_one(call.func, scope)
                    if isinstance(helper, Binding) and isinstance(helper.node, Function):
                        arguments = [self._argument(part, scope, variables) for part in call.args]
                        for parameter in [*helper.node.args.posonlyargs, *helper.node.args.args][index : index + 1]:
                            inner = _bind(helper.node.args, arguments, {})
                            taken = taken.widened(
                                self._keys_taken(helper.scope.child(helper.node), parameter.arg, inner, depth - 1)
                            )
        return taken

    def _key_values(self, key: ast.expr, scope: Scope, variables: Variables) -> Values:
        if isinstance(key, ast.Name):
            for binding in scope.lookup(key.id):
                if isinstance(binding.statement, ast.For) and binding.node is binding.statement.target:
                    return self.evaluate(binding.statement.iter, binding.scope, variables) or [None]
        return self.evaluate(key, scope, variables)

    def _supplied(self, wrapper: _Closure, signature: Signature) -> Iterator[str]:
        """The parameters that a wrapper fills in itself, so that callers do not pass them."""
        own = as_written(wrapper.scope).parameters
        positional = [name for name, parameter in signature.parameters.items() if not parameter.stars]
        for node in ast.walk(wrapper.scope.node):
            if (
                isinstance(node, ast.Subscript)
                and isinstance(node.ctx, ast.Store)
                and isinstance(node.slice, ast.Constant)
            ):
                yield str(node.slice.value)
            if not isinstance(node, ast.Call) or not isinstance(node.func, ast.Name):
                continue
            if any(
                _DECORATED in wrapper.variables.get(binding.node, ()) for binding in wrapper.scope.lookup(node.func.id)
            ):
                yield from (item.arg for item in node.keywords if item.arg and item.arg not in own)
                for name, argument in zip(positional, node.args, strict=False):
                    if isinstance(argument, ast.Starred):
                        break
                    if name not in own:
                        yield name


def _bind(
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
            bound[parameter] = [_Text(default.value)]
    bound |= dict(zip(named, positional, strict=False))
    if arguments.vararg:
        bound[arguments.vararg] = [value for values in positional[len(named) :] for value in values]
    return bound


def _key_uses(function: ast.AST, name: str) -> Iterator[tuple[ast.expr, bool]]:
    """Each key looked for in the dictionary `name`, and whether it is taken out."""
    for node in ast.walk(function):
        match node:
            case ast.Call(func=ast.Attribute(value=ast.Name(id=owner), attr="pop" | "get" as method), args=[key, *_]):
                if owner == name:
                    yield key, method == "pop"
            case ast.Subscript(value=ast.Name(id=owner), ctx=ast.Load() | ast.Del()) if owner == name:
                yield node.slice, isinstance(node.ctx, ast.Del)
            case ast.Compare(ops=[ast.In() | ast.NotIn()], comparators=[ast.Name(id=owner)]) if owner == name:
                yield node.left, False
            case ast.comprehension(target=ast.Tuple(elts=[ast.Name(id=key_name), _]), ifs=[condition, *_]):
                by_key = any(getattr(part, "id", None) == key_name for part in ast.walk(condition))
                if by_key and ast.unparse(node.iter) == f"{name}.items()":  # it may pass on only some of the keys
                    yield condition, True
