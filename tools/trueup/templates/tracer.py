"""Follow a statement, and the factories that it calls, to learn which functions it stores under which names."""

from __future__ import annotations

import ast
import contextlib
import itertools
import math
import re
from collections.abc import Sequence
from typing import NamedTuple

from trueup.analysis.scopes import Binding, Scope, Source
from trueup.syntax.nodes import parameters, statements
from trueup.templates import constants, decorators
from trueup.templates.calls import Matched, defaults_of
from trueup.templates.constants import NotConstant
from trueup.templates.definitions import is_generator
from trueup.templates.evaluator import DICT_METHODS, Evaluator, Exhausted
from trueup.templates.text import brief, is_template_string, parse
from trueup.templates.values import (
    Code,
    Const,
    Container,
    Frame,
    Function,
    Install,
    Namespace,
    Partial,
    Ref,
    Refusal,
    Stamped,
    Trace,
    Unknown,
    Value,
    Wrapped,
    holds_function,
    is_immutable,
)

_MAX_STATEMENTS = 60
_DEFINES = re.compile(r"(?:^|\\n|['\"])[ \t]*(?:async )?def [\w{%$]|= *lambda\b", re.MULTILINE)
_COLLECTIONS: dict[str, type] = {"builtins.tuple": tuple, "builtins.list": list}


class _Exit(NamedTuple):
    """How a block was left early."""

    statement: ast.stmt
    value: Value | None = None


class _Call(NamedTuple):
    node: ast.Call
    frame: Frame
    arguments: list[Value]
    keywords: dict[str, Value]


class Tracer(Evaluator):
    def run(self) -> Trace:
        try:
            self._block([self.site], self.frame)
        except Exhausted as limit:
            self.trace.obstacles.insert(0, str(limit))
        return self.trace

    def _block(self, body: Sequence[ast.stmt], frame: Frame) -> _Exit | None:
        for statement in body:
            with self.step():
                try:
                    if left := self._statement(statement, frame):
                        return left
                except Refusal as refusal:
                    self.obstacle(refusal)
        return None

    def _statement(self, statement: ast.stmt, frame: Frame) -> _Exit | None:
        match statement:
            case ast.Assign():
                value = self.evaluate(statement.value, frame)
                for target in statement.targets:
                    self.assign(target, value, frame)
            case ast.AnnAssign(value=ast.expr() as expression):
                self.assign(statement.target, self.evaluate(expression, frame), frame)
            case ast.AugAssign():
                self._augment(statement, frame)
            case ast.Expr():
                if isinstance(value := self.evaluate(statement.value, frame), Code):
                    self.trace.steps.append(value)
            case ast.FunctionDef() | ast.AsyncFunctionDef():
                wrappers = [self._callee(node, frame) for node in statement.decorator_list]
                made: Stamped = self.function(statement, frame)
                for wrapper in reversed(wrappers):
                    made = self._wrap(made, wrapper)
                frame.variables[statement.name] = made
            case ast.If():
                return self._branch(statement, frame)
            case ast.For():
                return self._loop(statement, frame)
            case ast.Return():
                return _Exit(statement, self.evaluate(statement.value, frame) if statement.value else Const(None))
            case ast.Break() | ast.Continue():
                return _Exit(statement)
            case ast.Assert():
                if not self.truth(statement.test, frame):
                    raise Refusal("an assertion in it fails")
            case ast.Delete() if all(getattr(target, "id", "") in frame.variables for target in statement.targets):
                for target in statement.targets:
                    del frame.variables[getattr(target, "id", "")]
            case ast.Pass() | ast.AnnAssign():
                pass
            case _:
                self.obstacle(f"{brief(statement)} cannot be followed")
                self._block(getattr(statement, "body", ()) if not isinstance(statement, ast.ClassDef) else (), frame)
        return None

    def _branch(self, statement: ast.If, frame: Frame) -> _Exit | None:
        try:
            chosen = statement.body if self.truth(statement.test, frame) else statement.orelse
        except Refusal as refusal:
            self.obstacle(refusal)
            exits = [self._block(block, frame) for block in (statement.body, statement.orelse)]
            return next((left for left in exits if left and left.value and holds_function(left.value)), None)
        return self._block(chosen, frame)

    def _loop(self, statement: ast.For, frame: Frame) -> _Exit | None:
        for item in self.iterate(statement.iter, frame, any_order=True):
            self.assign(statement.target, item, frame)
            left = self._block(statement.body, frame)
            if left and not isinstance(left.statement, ast.Continue):
                return left if left.value else None
        return self._block(statement.orelse, frame)

    def _augment(self, statement: ast.AugAssign, frame: Frame) -> None:
        target = statement.target
        old, change = self.evaluate(target, frame), self.evaluate(statement.value, frame)
        if isinstance(old, Ref) and isinstance(target, ast.Name) and isinstance(statement.op, ast.Add):
            known = self.force(old)
            if old.name == "__all__" and isinstance(change, Container) and not isinstance(known, Const):
                self.trace.steps.append(self.opaque(statement, frame, {statement.value: change}))
                return
        if not isinstance(self.force(old), Const) or not isinstance(target, ast.Name | ast.Attribute):
            raise Refusal(f"{brief(statement)} changes something that is known only at run time")
        self.assign(target, constants.lift(constants.binary(statement.op, self.plain(old), self.plain(change))), frame)

    def assign(self, target: ast.expr, value: Value, frame: Frame) -> None:
        match target:
            case ast.Name() if frame is self.frame and isinstance(self.site, ast.Assign):
                self.trace.steps.append(Install(frame.scope, target.id, value))
            case ast.Name():
                frame.variables[target.id] = value
            case ast.Tuple() | ast.List():
                for part, item in zip(target.elts, self._unpack(target.elts, value), strict=True):
                    self.assign(part.value if isinstance(part, ast.Starred) else part, item, frame)
            case ast.Attribute():
                self._store(self.evaluate(target.value, frame), Const(target.attr), value, target.value)
            case ast.Subscript():
                owner, key = self.evaluate(target.value, frame), self.evaluate(target.slice, frame)
                if self._is_namespace(owner):
                    self._store(owner, key, value, target.value)
                    return
                statement = next(frame.scope.source.ancestors(target))
                if not isinstance(owner, Ref) or not isinstance(statement, ast.Assign) or len(statement.targets) > 1:
                    raise Refusal(f"it changes {brief(target.value)}")
                parts: dict[ast.AST, Value] = {statement.value: value, target.value: owner, target.slice: key}
                self.trace.steps.append(self.opaque(statement, frame, parts))

    def _is_namespace(self, owner: Value) -> bool:
        """A dict or list that is only written to is not looked into, so it does not count as one of the tables."""
        target = self.uses.resolve(owner) if isinstance(owner, Ref) else None
        if isinstance(target, Binding) and isinstance(target.value, ast.Dict | ast.List):
            return False
        return isinstance(self.force(owner), Namespace)

    def _unpack(self, targets: Sequence[ast.expr], value: Value) -> list[Value]:
        if isinstance(value, Unknown):
            return [value] * len(targets)
        items = list(self.items(value, ast.Tuple(list(targets), ast.Load())))
        for index, target in enumerate(targets):
            if isinstance(target, ast.Starred) and len(items) >= len(targets) - 1:
                end = index + len(items) - len(targets) + 1
                items[index:end] = [self.container(list, items[index:end])]
        if len(items) != len(targets):
            raise Refusal("a row of its table has the wrong length")
        return items

    def _store(self, owner: Value, key: Value, value: Value, owner_node: ast.expr) -> None:
        """`setattr(owner, key, value)`."""
        try:
            name = self.plain(key)
        except Refusal as refusal:
            self.obstacle("a name is known only at run time" if isinstance(refusal, NotConstant) else refusal)
            name = None
        if isinstance(owner, Stamped):
            wrapped = any(isinstance(event, Wrapped) and event.inner is owner for event in self.trace.events)
            if wrapped or (isinstance(owner, Function) and owner.foreign):
                raise Refusal(f"it sets `{name}` on a function that other code already holds")
            owner.attributes[str(name)] = value
            return
        target = self.uses.resolve(owner) if isinstance(owner, Ref) else None
        scope = None
        if isinstance(known := self.force(owner), Namespace):
            scope = known.scope
        elif isinstance(target, Binding) and isinstance(target.node, ast.ClassDef):
            scope = target.scope.child(target.node)
        elif isinstance(target, Source):
            scope = target.scope
        elif isinstance(target, Binding) or isinstance(owner, Code):  # an instance or a function: no namespace of ours
            raise Refusal(f"it sets an attribute of {brief(owner_node)}")
        else:
            self.obstacle(f"{brief(owner_node)} is not a class or module that this file defines")
        self.trace.steps.append(Install(scope, name if isinstance(name, str) else None, value))

    def _wrap(self, function: Stamped, decorator: Value) -> Wrapped:
        self.trace.events.append(wrapped := Wrapped(function, decorator))
        return wrapped

    def _callee(self, node: ast.expr, frame: Frame) -> Value:
        """Something that is about to be called with one argument. If that is `name(...)`, it stays a call."""
        if not isinstance(node, ast.Call) or any(isinstance(part, ast.Starred) for part in node.args):
            return self.evaluate(node, frame)
        callee = self.evaluate(node.func, frame)
        if not isinstance(callee, Ref) or self.uses.qualified(callee) == "builtins.getattr":
            return self._call(node, frame, callee)
        arguments = [*node.args, *(keyword.value for keyword in node.keywords)]
        parts: dict[ast.AST, Value] = {node.func: callee, **{part: self.evaluate(part, frame) for part in arguments}}
        if any(isinstance(part, Unknown) for part in parts.values()):
            return Code(node, frame.scope, parts)
        return self.opaque(node, frame, parts, decorators.only_builds(self.uses, callee))

    def call(self, node: ast.Call, frame: Frame) -> Value:
        if is_template_string(frame.scope.source, node):
            raise Refusal("a t-string, or syntax that is newer than this Python, cannot be followed")
        is_unary = len(node.args) == 1 and not node.keywords
        return self._call(node, frame, (self._callee if is_unary else self.evaluate)(node.func, frame))

    def _call(self, node: ast.Call, frame: Frame, callee: Value) -> Value:
        arguments, parts = self.spread(node.args, frame)
        keywords: dict[str, Value] = {}
        for keyword in node.keywords:
            value = parts[keyword.value] = self.evaluate(keyword.value, frame)
            if keyword.arg:
                keywords[keyword.arg] = value
            else:
                table = self.table(value, keyword.value, dict)
                keywords.update(zip(map(self.plain, table.keys), table.items, strict=True))
        call = _Call(node, frame, arguments, keywords)
        with contextlib.suppress(NotConstant):
            if result := self._builtin(callee, call) or self._method(callee, call):
                return result
        function = self._function_behind(callee)
        if function and isinstance(callee, Ref) and _decorator_names(function.node) == ["classmethod"]:
            cls = Ref(callee.name, callee.scope, callee.at, callee.attributes[:-1])
            call = call._replace(arguments=[cls, *arguments])
        if len(arguments) == 1 and not keywords and isinstance(arguments[0], Stamped):
            is_consumed = function and self._consumes(function, arguments[0], node.args[0])
            if not is_consumed and decorators.is_possible(self.uses, callee):
                return self._wrap(arguments[0], callee)
        if function and (result := self._enter(function, call)):
            if isinstance(callee, Ref) and isinstance(target := self.uses.resolve(callee), Binding):
                self.trace.assumed.append((target, callee))
            return result
        if any(isinstance(part, ast.Starred) for part in node.args):
            raise Refusal(f"{brief(node)} cannot be followed")
        code = self.opaque(node, frame, {node.func: callee} | parts)
        name = self.uses.qualified(callee) if isinstance(callee, Ref) else ""
        is_property = name == "builtins.property" and any(isinstance(part, Stamped) for part in parts.values())
        if is_property or name == "functools.partialmethod":
            code.descriptor = name.partition(".")[2]
        return code

    def _consumes(self, function: Function, value: Stamped, argument: ast.expr) -> bool:
        """Whether a function installs its argument, or is a factory that takes a lambda, rather than a decorator."""
        source, node = function.scope.source, function.node
        for part in ast.walk(node):
            match part:
                case ast.Call(ast.Name("setattr"), [owner, _, _]) if (
                    getattr(owner, "id", "") not in function.scope.bindings
                ):
                    return not decorators.returns_function(function.scope)
                case ast.Call(ast.Name("globals")):
                    return not decorators.returns_function(function.scope)
        is_from_table = isinstance(value, Function) and value.foreign and isinstance(value.node, ast.Lambda)
        if not (is_from_table or isinstance(argument, ast.Lambda)):
            return False
        if self.uses.is_written_with_at(getattr(node, "name", "@"), source):
            return False
        inner = [part for part in ast.walk(node) if isinstance(part, ast.FunctionDef | ast.Lambda) and part is not node]
        return bool(inner) and not any(part.args.vararg for part in inner)

    def _builtin(self, callee: Value, call: _Call) -> Value | None:
        name = self.uses.qualified(callee) if isinstance(callee, Ref) else ""
        node, scope = call.node, call.frame.scope
        match name.removeprefix("builtins."), call.arguments:
            case "functools.partial", [function, *arguments]:
                if any(isinstance(value, Ref) and self.uses.is_placeholder(value) for value in arguments):
                    self.obstacle("`functools.Placeholder` is not expanded")
                if isinstance(function, Partial) and not function.attributes:
                    return Partial(function.function, function.arguments + arguments, function.keywords | call.keywords)
                return Partial(function, arguments, call.keywords)
            case "functools.update_wrapper", [Function() | Partial() as function, *_]:
                self.obstacle("`update_wrapper` changes the function after it is made; `@wraps` can be expanded")
                return function
            case "isinstance", [value, classes]:
                return self.is_instance(value, classes)
            case "typing.cast", [_, value]:
                return value
            case "globals", []:
                return Namespace(scope.source.scope)
            case "locals" | "vars", [] if isinstance(scope.node, ast.Module | ast.ClassDef):
                return Namespace(scope)
            case "vars", [Namespace() as module]:
                return module
            case "setattr", [owner, key, value]:
                self._store(owner, key, value, node.args[0])
                return Const(None)
            case "getattr", [owner, key] if isinstance(attribute := self.plain(key), str):
                return self.attribute(owner, attribute)
            case "exec", [text, *_]:
                self._execute(text, node, scope)
                return self.obstacle("the source that `exec` runs is not expanded")
            case "dict", [] | [_]:
                return self._make_dict(call)
            case "tuple" | "list", [iterable]:
                return self.container(_COLLECTIONS[name], list(self.items(iterable, node.args[0])))
            case "sorted", [table] if not call.keywords and getattr(self.force(table), "kind", set) is not set:
                return self._sorted(table, node)
            case "itertools.product" | "itertools.chain", [_, *_] if not call.keywords:
                rows = self.container(list, self._combined(name, call))
                rows.lazy = rows.once = True
                return rows
            case "zip" | "enumerate" | "reversed" | "range", [_, *_]:
                rows = self.container(list, self._rows(name, call))
                rows.lazy, rows.once = True, name != "builtins.range"
                return rows
        if name in constants.BUILTINS:
            keywords = {key: self.plain(value) for key, value in call.keywords.items()}
            return constants.lift(
                constants.call(constants.BUILTINS[name], list(map(self.plain, call.arguments)), keywords)
            )
        return None

    def _execute(self, text: Value, node: ast.Call, scope: Scope) -> None:
        pending, seen = [text], list[Value]()
        while pending and len(seen) < 50:
            seen.append(value := self.force(pending.pop()))
            if isinstance(value, Code):
                pending += value.parts.values()
            elif isinstance(value, Ref) and value.attributes:
                pending.append(Ref(value.name, value.scope, value.at))
        texts = [str(value.value) for value in seen if isinstance(value, Const)]
        texts += [value.scope.source.segment(value.node) for value in seen if isinstance(value, Code)]
        if isinstance(text, Unknown):
            texts.append(scope.source.segment(self.site if scope is self.frame.scope else scope.node))  # type: ignore[arg-type]
            names = [part.id for part in ast.walk(node) if isinstance(part, ast.Name)]
            values = [found.value for name in names for found in scope.lookup(name) if found.value]
            texts += [scope.source.segment(value) for value in values]
        self.trace.executes |= any(map(_DEFINES.search, texts))

    def _make_dict(self, call: _Call) -> Container:
        pairs: list[Sequence[Value]] = []
        for argument in call.arguments:
            table = self.table(argument, call.node.args[0])
            if table.kind is dict:
                pairs += zip(table.keys, table.items, strict=True)
            else:
                pairs += [self.items(pair, call.node.args[0]) for pair in self.items(table, call.node.args[0])]
        pairs += [(Const(key), value) for key, value in call.keywords.items()]
        if any(len(pair) != 2 for pair in pairs):
            raise NotConstant("it raises")
        return self.container(dict, [value for _, value in pairs], [key for key, _ in pairs])

    def _sorted(self, table: Value, node: ast.Call) -> Container:
        """Rows whose first cells differ are ordered by those alone."""
        rows = self.items(table, node.args[0])
        keys = [self.plain(row.items[0] if isinstance(row, Container) and row.items else row) for row in rows]
        order = constants.call(sorted, [keys])
        if any(map(lambda left, right: left == right, order, order[1:])):
            raise NotConstant("rows tie")
        return self.container(list, [rows[keys.index(key)] for key in order])

    def _combined(self, name: str, call: _Call) -> list[Value]:
        nodes = call.node.args
        columns = [self.items(table, nodes[min(index, len(nodes) - 1)]) for index, table in enumerate(call.arguments)]
        if name == "itertools.chain":
            return list(itertools.chain(*columns))
        if math.prod(map(len, columns)) > constants.MAX_ITEMS:
            raise constants.TooLarge
        return [self.container(tuple, list(row)) for row in itertools.product(*columns)]

    def _rows(self, name: str, call: _Call) -> list[Value]:
        arguments, node = call.arguments, call.node
        if name == "builtins.range":
            numbers = constants.call(range, list(map(self.plain, arguments)))
            return list(map(Const, numbers[: constants.MAX_ITEMS + 1]))
        tables = arguments if name == "builtins.zip" else arguments[:1]
        columns = [self.items(table, node.args[min(index, len(node.args) - 1)]) for index, table in enumerate(tables)]
        if name == "builtins.reversed":
            return columns[0][::-1]
        if name == "builtins.enumerate":
            start = self.plain([*arguments[1:], *call.keywords.values(), Const(0)][0])
            columns.insert(0, [Const(constants.binary(ast.Add(), start, index)) for index in range(len(columns[0]))])
        elif len(set(map(len, columns))) > 1 and any(map(self.plain, call.keywords.values())):
            raise NotConstant("it raises")
        return [self.container(tuple, list(row)) for row in zip(*columns, strict=False)]

    def _method(self, callee: Value, call: _Call) -> Value | None:
        function = call.node.func
        if not isinstance(function, ast.Attribute):
            return None
        name = function.attr
        if isinstance(callee, Code) and callee.node is function:
            owner = callee.parts[function.value]
        elif isinstance(callee, Ref) and callee.attributes:
            owner = Ref(callee.name, callee.scope, callee.at, callee.attributes[:-1])
        else:
            return None
        if name not in constants.STRING_METHODS | DICT_METHODS:
            return None
        if result := self._known_method(self.force(owner), name, call):
            if callee in self.trace.events:
                self.trace.events.remove(callee)
            return result
        return None

    def _known_method(self, owner: Value, name: str, call: _Call) -> Value | None:
        if isinstance(owner, Unknown):
            raise Refusal(owner.reason)
        if isinstance(owner, Const) and isinstance(owner.value, str) and name in constants.STRING_METHODS:
            lazy = [value for value in call.arguments if isinstance(value, Container) and value.lazy]
            given = [Container(list, self.items(lazy[0], call.node))] if name == "join" and lazy else call.arguments
            keywords = {key: self.plain(value) for key, value in call.keywords.items()}
            return constants.lift(constants.string_method(owner.value, name, list(map(self.plain, given)), keywords))
        if isinstance(owner, Namespace) and name == "update":
            table = self._make_dict(call)
            for key, value in zip(table.keys, table.items, strict=True):
                self._store(owner, key, value, call.node)
            return Const(None)
        if isinstance(owner, Namespace) and name == "setdefault" and len(call.arguments) == 2:
            self._store(owner, call.arguments[0], call.arguments[1], call.node)
            return self.obstacle("what `setdefault` stores depends on the names that exist at run time")
        if not isinstance(owner, Container) or owner.kind is not dict or name in ("setdefault", "update"):
            return None
        if name == "get" and call.arguments:
            keys, key = list(map(self.plain, owner.keys)), self.plain(call.arguments[0])
            return owner.items[keys.index(key)] if key in keys else [*call.arguments, Const(None)][1]
        pairs: list[Value] = [self.container(tuple, list(pair)) for pair in zip(owner.keys, owner.items, strict=True)]
        view = self.container(list, {"items": pairs, "keys": owner.keys}.get(name, owner.items))
        view.lazy = True
        return view

    def _function_behind(self, callee: Value) -> Function | None:
        if isinstance(callee, Function):
            return callee
        target = self.uses.resolve(callee) if isinstance(callee, Ref) and self.uses.may_be_function(callee) else None
        if not isinstance(target, Binding):
            return None
        if isinstance(target.node, ast.FunctionDef):
            is_method = isinstance(target.scope.node, ast.ClassDef) and isinstance(callee, Ref) and callee.attributes
            written = _decorator_names(target.node)
            plain = not written or (is_method and written in (["staticmethod"], ["classmethod"]))
            return Function(target.scope.child(target.node), None, {}, foreign=True) if plain else None
        known = self.force(callee) if isinstance(target.value, ast.Lambda) else None
        return known if isinstance(known, Function) else None

    def _enter(self, function: Function, call: _Call) -> Value | None:
        """Follow a call. None if it makes no function, and is better left as a call."""
        node, scope, trace = function.node, function.scope, self.trace
        body = [ast.Return(node.body)] if isinstance(node, ast.Lambda) else node.body
        if len(list(statements(body))) > _MAX_STATEMENTS or isinstance(node, ast.AsyncFunctionDef):
            return None
        if "yield" in scope.source.segment(node) and is_generator(function):
            return None
        before = len(trace.steps), len(trace.events), len(trace.obstacles), len(trace.factories)
        if getattr(node, "type_params", None) or (
            scope.source.masked and not parse(f"if 1:\n {scope.source.segment(node)}")
        ):
            self.obstacle("its factory has type parameters, or syntax that is newer than this Python")
        at = self.uses.time_in(scope.source, self.site)
        frame = Frame(scope, function.frame, call.frame.at if scope.source is call.frame.scope.source else at)
        try:
            self._bind(function, call, frame)
        except Refusal:
            return None
        trace.factories.append(scope)
        left = self._block(body, frame)
        result = left.value if left and left.value else Const(None)
        installs = any(isinstance(step, Install) for step in trace.steps[before[0] :])
        if holds_function(result) or installs or trace.executes:
            return result
        if (len(trace.steps), len(trace.events), len(trace.obstacles)) == before[:3] and _is_simple(result):
            return result
        del (
            trace.steps[before[0] :],
            trace.events[before[1] :],
            trace.obstacles[before[2] :],
            trace.factories[before[3] :],
        )
        return None

    def _bind(self, function: Function, call: _Call, frame: Frame) -> None:
        signature = function.node.args
        matched = Matched(signature, call.arguments, call.keywords)
        defaults = defaults_of(signature)
        for parameter in parameters(signature):
            name = parameter.arg
            if parameter is signature.vararg:
                frame.variables[name] = self.container(tuple, matched.extra_arguments)
            elif parameter is signature.kwarg:
                extra = matched.extra_keywords
                frame.variables[name] = self.container(dict, list(extra.values()), list(map(Const, extra)))
            elif name in matched.named:
                frame.variables[name] = matched.named[name]
            elif name in defaults:
                frame.variables[name] = self.default(function, defaults[name])
            else:
                raise Refusal("an argument is missing")

    def default(self, function: Function, node: ast.expr) -> Value:
        """The value that a default got when its function was defined."""
        if node in function.defaults:
            return function.defaults[node]
        assert function.scope.parent
        value = self.evaluate_earlier(node, function.scope.parent, function.node.lineno)
        return value if value and is_immutable(value) else Unknown(f"the default {brief(node)} is shared state")


def _decorator_names(node: ast.AST) -> list[str]:
    return [getattr(decorator, "id", "") for decorator in getattr(node, "decorator_list", ())]


def _is_simple(value: Value) -> bool:
    return is_immutable(value) or (isinstance(value, Container) and all(map(is_immutable, value.items)))
