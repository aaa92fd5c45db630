"""What decorators add to a signature: the arguments that the wrappers they return take for themselves."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator
from itertools import takewhile

from trueup.analysis.arguments import BoundArguments
from trueup.analysis.decorators import keeps_signature
from trueup.analysis.scopes import Binding, Scope
from trueup.docstrings.signatures.decorator_flow import (
    DECORATED,
    TRANSPARENT,
    DecoratorFlow,
    KnownCallable,
    KnownInstance,
    KnownPartial,
    KnownString,
    KnownVariables,
    Possibilities,
    Possibility,
    bind,
)
from trueup.docstrings.signatures.results import returned_values, yields
from trueup.docstrings.signatures.signature import ANYTHING, NOTHING, CallSignature, accepting, as_written
from trueup.engine.checker import Context
from trueup.syntax.nodes import Definition, Function, keyword_value, last_name, parameters

_MAY_SET_CONSTRUCTOR = re.compile(r"\.__(?:init|new)__ *=|setattr\(|dataclass|attrs?\.")  # `cls.__init__ = ...`
# `f.__doc__ += "Args: ..."`, or a `__signature__` other than the plain copy `= signature(f)`
_MAY_ADD_ENTRIES = re.compile(
    r"__doc__ *\+?=.*(?:Args|Parameters|:param)|__signature__(?! = (?:inspect\.)?signature\(\w+\)(?!\.))"
)


def decorated(signature: CallSignature, definition: Scope, context: Context) -> CallSignature:
    """A definition's signature once its decorators have been applied."""
    node, outer = definition.node, definition.parent
    assert isinstance(node, Definition) and outer
    leading = [name for name, parameter in signature.parameters.items() if parameter.expected]
    injected = sum(_injects_an_argument(decorator, outer, context) for decorator in node.decorator_list)
    signature = signature.not_expecting(leading[:injected])
    for decorator in _all_decorators(definition):
        wrappers = _Wrappers(context)
        flow = wrappers.flow
        for result in flow.call(flow.evaluate(decorator, outer, {}), [[DECORATED]], {}):
            signature = wrappers.apply(result, signature)
            if result is None and isinstance(node, Function):  # it may pass a context or connection first
                signature = signature.not_expecting(leading[:1])
        texts = [scope.source.segment(scope.node) for scope in flow.entered if isinstance(scope.node, Function)]
        if isinstance(node, ast.ClassDef) and any(map(_MAY_SET_CONSTRUCTOR.search, texts)):
            signature = signature.widened(ANYTHING)
        if any(map(_MAY_ADD_ENTRIES.search, texts)):
            signature = signature.not_expecting(signature.parameters)
    return signature


def changes_definition(definition: Scope, context: Context) -> bool:
    """Whether a decorator may give a function another result, or a class more attributes."""
    node, outer = definition.node, definition.parent
    assert isinstance(node, Definition) and outer
    for decorator in _all_decorators(definition):
        flow = DecoratorFlow(context)
        results = flow.call(flow.evaluate(decorator, outer, {}), [[DECORATED]], {})
        if not all(result is DECORATED or (isinstance(node, Function) and _keeps_result(result)) for result in results):
            return True
        texts = (scope.source.segment(scope.node) for scope in flow.entered if isinstance(scope.node, Function))
        if isinstance(node, ast.ClassDef) and any("setattr(" in text for text in texts):
            return True
    return False


def _keeps_result(wrapper: Possibility) -> bool:
    """Whether this is a wrapper that returns what the decorated function returns, and nothing else."""
    if not isinstance(wrapper, KnownCallable) or not isinstance(wrapper.scope.node, Function):
        return False

    def is_its_result(value: ast.expr | None) -> bool:
        call = value.value if isinstance(value, ast.Await) else value
        return isinstance(call, ast.Call) and isinstance(call.func, ast.Name) and _is_decorated(call.func, wrapper)

    values: list[ast.expr | None] = []
    for value in returned_values(wrapper.scope):  # `return f()`, or `result = f()` and later `return result`
        bindings = wrapper.scope.bindings.get(value.id) if isinstance(value, ast.Name) else None
        values += [binding.value for binding in bindings] if bindings else [value]
    return bool(values) and all(map(is_its_result, values)) and not yields(wrapper.scope)


def _injects_an_argument(decorator: ast.expr, scope: Scope, context: Context) -> bool:
    """Whether this is a well-known decorator that passes the next positional argument itself."""
    function = decorator.func if isinstance(decorator, ast.Call) else decorator
    name = context.names.qualified(function, scope) or ""
    if name.endswith(("mock.patch", "mock.patch.object")):  # unless it is told what to patch with
        arguments = len(getattr(decorator, "args", ()))
        return arguments == 1 + name.endswith("object") and not keyword_value(decorator, "new")
    if keeps_signature(name):  # spares reading its module
        return False
    if isinstance(binding := context.names.resolve_one(function, scope), Binding):
        return last_name(binding.value) == "make_pass_decorator"
    return last_name(function) in ("pass_context", "pass_obj", "pass_meta_key")


def _all_decorators(definition: Scope) -> list[ast.expr]:
    """Those above a definition, and the `wrap` of each `name = wrap(name)` beside it."""
    node, outer = definition.node, definition.parent
    assert isinstance(node, Definition) and outer
    found = list(node.decorator_list)
    for statement in outer.source.once((_assignments, outer), lambda: _assignments(outer)).get(node.name, ()):
        match statement.value:
            case ast.Call(args=[ast.Name(id=argument), *_]) as call if argument == node.name:
                found.append(call.func)
    return found


def _assignments(scope: Scope) -> dict[str, list[ast.Assign]]:
    """By target. Cheaper than `Scope.bindings`, which searches the whole file for `global` and `:=`."""
    found: dict[str, list[ast.Assign]] = {}
    for statement in scope.statements:
        if isinstance(statement, ast.Assign) and isinstance(statement.targets[0], ast.Name):
            found.setdefault(statement.targets[0].id, []).append(statement)
    return found


def wrapper_additions(wrapper: Scope, context: Context) -> CallSignature:
    """What a function that passes its arguments on accepts for itself."""
    return _Wrappers(context).additions(KnownCallable(wrapper, {}))


class _Wrappers:
    """Reads what a decorator returns."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self.flow = DecoratorFlow(context)

    def apply(self, result: Possibility, signature: CallSignature) -> CallSignature:
        """The signature that callers see if a decorator returns `result`."""
        if result is DECORATED or result is TRANSPARENT:
            return signature
        if isinstance(result, KnownInstance):
            order = self._context.names.mro(result.cls)
            if any(isinstance(base, Scope) and "__call__" in base.bindings for base in order):
                return self.apply(self.flow.method(result, "__call__")[0], signature)
            is_descriptor = all(
                isinstance(base, Scope) or (base and (keeps_signature(base.name) or base.name.startswith("typing.")))
                for base in order
            )
            return signature if is_descriptor else signature.widened(ANYTHING)
        if isinstance(result, KnownPartial):
            return self.apply(result.function, signature.not_expecting(result.keywords))
        if not isinstance(result, KnownCallable) or isinstance(result.scope.node, ast.ClassDef):
            return signature.widened(ANYTHING)
        is_no_wrapper = result.scope in self.flow.entered and not _uses_decorated(result)
        if is_no_wrapper or self._is_decorator(result):
            return signature
        return signature.not_expecting(self._supplied(result, signature)).widened(self.additions(result))

    def _is_decorator(self, closure: KnownCallable) -> bool:
        """Whether this is the other branch of a decorator that works both with and without arguments."""
        node = closure.scope.node
        assert isinstance(node, Function | ast.Lambda)
        return len(parameters(node.args)) == 1 and self.flow.call([closure], [[DECORATED]], {}) == [DECORATED]

    def additions(self, wrapper: KnownCallable) -> CallSignature:
        node = wrapper.scope.node
        assert isinstance(node, Function | ast.Lambda)
        written = as_written(wrapper.scope)
        named = CallSignature(
            {name: p._replace(expected=False) for name, p in written.parameters.items() if not p.stars}
        )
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
        dictionary = (wrapper.scope, kwarg.arg, wrapper.variables)
        return named.widened(self._keys_taken(*dictionary), *self._keys_taken_by_helpers(*dictionary))

    def _keys_taken(self, scope: Scope, name: str, variables: KnownVariables) -> CallSignature:
        """The keys that a function looks for in the dictionary `name`."""
        taken = NOTHING
        for key, removes in (use for alias in _copies(scope, name) for use in _key_uses(scope.node, alias)):
            values = self._key_values(key, scope, variables)
            taken = taken.widened(accepting([value.text for value in values if isinstance(value, KnownString)], scope))
            if removes and not all(isinstance(value, KnownString) for value in values):
                taken = taken._replace(any_keyword=True)
        return taken

    def _keys_taken_by_helpers(self, scope: Scope, name: str, variables: KnownVariables) -> Iterator[CallSignature]:
        """The same for each function that is given the dictionary, as in `take_options(kwargs)`."""
        for call in ast.walk(scope.node):
            if not isinstance(call, ast.Call) or name not in (getattr(part, "id", None) for part in call.args):
                continue
            if ast.unparse(call.func).startswith("self."):  # a decorator class's hook, which subclasses override
                yield CallSignature({}, any_keyword=True)
            helper = self._context.names.resolve_one(call.func, scope)
            if isinstance(helper, Binding) and isinstance(helper.node, Function):
                inner = bind(helper.node.args, [self.flow.argument(part, scope, variables) for part in call.args], {})
                for parameter, argument in BoundArguments(helper.node.args, call.args, {}).named.items():
                    if getattr(argument, "id", None) == name:
                        yield self._keys_taken(helper.scope.child(helper.node), parameter, inner)

    def _key_values(self, key: ast.expr, scope: Scope, variables: KnownVariables) -> Possibilities:
        if isinstance(key, ast.Name):
            for binding in scope.lookup(key.id):
                if isinstance(binding.statement, ast.For) and binding.node is binding.statement.target:
                    return self.flow.evaluate(binding.statement.iter, binding.scope, variables) or [None]
        return self.flow.evaluate(key, scope, variables)

    def _supplied(self, wrapper: KnownCallable, signature: CallSignature) -> Iterator[str]:
        """The parameters that a wrapper fills in itself, so that callers do not pass them."""
        own = as_written(wrapper.scope).parameters
        positional = [name for name, parameter in signature.parameters.items() if not parameter.stars]
        for node in ast.walk(wrapper.scope.node):
            match node:
                case ast.Subscript(slice=ast.Constant(value=str(key)), ctx=ast.Store()):  # `kwargs["db"] = ...`
                    yield key
                case ast.Call(func=ast.Attribute(attr="setdefault"), args=[ast.Constant(value=str(key)), _]):
                    yield key
                case ast.Call(func=ast.Name() as function) if _is_decorated(function, wrapper):
                    leading = list(takewhile(lambda argument: not isinstance(argument, ast.Starred), node.args))
                    passed = [*positional[: len(leading)], *(item.arg for item in node.keywords if item.arg)]
                    yield from (name for name in passed if name not in own)


def _is_decorated(name: ast.Name, closure: KnownCallable) -> bool:
    return any(DECORATED in closure.variables.get(binding.node, ()) for binding in closure.scope.lookup(name.id))


def _uses_decorated(closure: KnownCallable) -> bool:
    """Whether this is a wrapper: it has the decorated function from around it, where a decorator is given it."""
    return any(isinstance(node, ast.Name) and _is_decorated(node, closure) for node in ast.walk(closure.scope.node))


def _copies(scope: Scope, name: str) -> Iterator[str]:
    """The dictionary `name`, and the variables that are given a copy of it."""
    yield name
    for other, bindings in scope.bindings.items():
        for binding in bindings if other != name else ():
            match binding.value:
                case (
                    ast.Name(id=source)
                    | ast.Call(args=[ast.Name(id=source)])
                    | ast.Call(func=ast.Attribute(value=ast.Name(id=source), attr="copy"))
                    | ast.Dict(keys=[*_, None], values=[*_, ast.Name(id=source)])
                ) if source == name:
                    yield other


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
