"""Make functions, and follow calls into the factories and installers of the project."""

from __future__ import annotations

import ast
import contextlib
from typing import Any

from trueup.analysis.arguments import BoundArguments
from trueup.analysis.scopes import Binding, Scope, Source
from trueup.editing.edits import Declined
from trueup.syntax.nodes import brief, defaults_of, identifier, is_generator, parameters
from trueup.syntax.parser import parse_quietly
from trueup.templates.interpreter import constants, decorators, library
from trueup.templates.interpreter.machine import AbstractMachine
from trueup.templates.interpreter.resolver import names_in
from trueup.templates.values import (
    Abstract,
    Const,
    Container,
    Decorated,
    Def,
    Environment,
    EvaluatedCall,
    Install,
    Made,
    Opaque,
    Operands,
    Ref,
    Template,
    Unknown,
    hand_over,
    holds_function,
    is_immutable,
)

_MAX_STATEMENTS = 60


def make_function(machine: AbstractMachine, node: Template, frame: Environment) -> Def:
    defaults: Operands = {part: machine.evaluate(part, frame) for part in defaults_of(node.args).values()}
    for default in defaults.values():
        hand_over(default)
    function = Def(frame.scope.child(node), frame, defaults, preexisting=machine.is_before_site)
    for name in names_in(frame.scope.source, node):
        if name in (variables := frame.variables_of(frame.scope.owner(name))):
            function.captured[name] = variables[name]
    return function


def decorate(machine: AbstractMachine, function: Made, decorator: Abstract) -> Decorated:
    machine.trace.events.append(decorated := Decorated(function, decorator))
    return decorated


def evaluate_decorator(machine: AbstractMachine, node: ast.expr, frame: Environment) -> Abstract:
    """Something that is about to be called with one argument. If that is `name(...)`, it stays a call."""
    if not isinstance(node, ast.Call) or any(isinstance(part, ast.Starred) for part in node.args):
        return machine.evaluate(node, frame)
    callee = machine.evaluate(node.func, frame)
    if not isinstance(callee, Ref) or machine.resolver.qualified(callee) == "builtins.getattr":
        return _call(machine, callee, node, frame)
    arguments = [*node.args, *(keyword.value for keyword in node.keywords)]
    parts: Operands = {node.func: callee, **{part: machine.evaluate(part, frame) for part in arguments}}
    if any(isinstance(part, Unknown) for part in parts.values()):
        return Opaque(node, frame.scope, parts)
    return machine.opaque(node, frame, parts, repeatable=decorators.only_builds(machine.resolver, callee))


def evaluate_call(machine: AbstractMachine, node: ast.Call, frame: Environment) -> Abstract:
    if is_template_string(frame.scope.source, node):
        raise Declined("a t-string, or syntax that is newer than this Python, cannot be followed")
    if len(node.args) == 1 and not node.keywords:
        return _call(machine, evaluate_decorator(machine, node.func, frame), node, frame)
    return _call(machine, machine.evaluate(node.func, frame), node, frame)


def _call(machine: AbstractMachine, callee: Abstract, node: ast.Call, frame: Environment) -> Abstract:
    arguments, parts = machine.spread(node.args, frame)
    call = EvaluatedCall(node, frame, arguments, {})
    for keyword in node.keywords:
        value = parts[keyword.value] = machine.evaluate(keyword.value, frame)
        if keyword.arg:
            call.keywords[keyword.arg] = value
        else:
            table = machine.table(value, keyword.value, dict)
            call.keywords.update(zip(map(machine.plain, table.keys), table.items, strict=True))
    name = machine.resolver.qualified(callee)
    with contextlib.suppress(constants.NotStatic):
        if result := library.call_function(machine, name, call) or _call_method(machine, callee, call):
            return result
    if result := _call_project_function(machine, callee, call):
        return result
    if any(isinstance(part, ast.Starred) for part in node.args):
        raise Declined(f"{brief(node)} cannot be followed")
    code = machine.opaque(node, frame, {node.func: callee} | parts)
    is_property = name == "builtins.property" and any(isinstance(part, Made) for part in parts.values())
    if is_property or name == "functools.partialmethod":
        code.descriptor = name.partition(".")[2]
    return code


def _call_method(machine: AbstractMachine, callee: Abstract, call: EvaluatedCall) -> Abstract | None:
    method = call.node.func
    if not isinstance(method, ast.Attribute) or method.attr not in constants.STRING_METHODS | library.DICT_METHODS:
        return None
    if isinstance(callee, Ref) and callee.attributes:
        return library.call_method(machine, machine.force(callee.shortened(-1)), method.attr, call)
    if not isinstance(callee, Opaque) or callee.node is not method:
        return None
    result = library.call_method(machine, machine.force(callee.parts[method.value]), method.attr, call)
    if result and callee in machine.trace.events:  # looking the method up has turned out to have no effect
        machine.trace.events.remove(callee)
    return result


def _call_project_function(machine: AbstractMachine, callee: Abstract, call: EvaluatedCall) -> Abstract | None:
    """The result of a decorator, factory or installer."""
    function = _function_behind(machine, callee)
    match call:
        case EvaluatedCall(node, _, [argument], keywords) if isinstance(argument, Made) and not keywords:
            is_consumed = function and _consumes(function, argument, node.args[0])
            if not is_consumed and decorators.is_possible(machine.resolver, callee):
                return decorate(machine, argument, callee)
    if not function:
        return None
    if isinstance(callee, Ref) and decorators.written_above(function.node) == ["classmethod"]:
        call = call._replace(arguments=[callee.shortened(-1), *call.arguments])
    result, target = _enter(machine, function, call), machine.resolver.resolve(callee)
    if result and isinstance(callee, Ref) and isinstance(target, Binding):
        machine.trace.assumed[target] = callee
    return result


def _function_behind(machine: AbstractMachine, callee: Abstract) -> Def | None:
    if not isinstance(callee, Ref):
        return callee if isinstance(callee, Def) else None
    if callee.looks_like_class and all(isinstance(found.node, ast.alias) for found in callee.scope.lookup(callee.name)):
        return None  # not worth reading another file for
    match machine.resolver.resolve(callee):
        case Binding(node=ast.FunctionDef() as node, scope=scope):
            is_method = isinstance(scope.node, ast.ClassDef) and callee.attributes
            allowed = [[], ["staticmethod"], ["classmethod"]] if is_method else [[]]
            if decorators.written_above(node) in allowed:
                return Def(scope.child(node), None, {}, preexisting=True)
        case Binding(value=ast.Lambda()) if isinstance(known := machine.force(callee), Def):
            return known
    return None


def _consumes(function: Def, argument: Made, argument_node: ast.expr) -> bool:
    """Whether a function installs its argument, or is a factory that takes a lambda, rather than a decorator."""
    scope, node = function.scope, function.node
    if scope.source.once((_consumes, scope), lambda: _stores_globally(scope)):
        return not decorators.returns_function(scope)
    is_from_table = isinstance(argument, Def) and argument.preexisting and isinstance(argument.node, ast.Lambda)
    if not is_from_table and not isinstance(argument_node, ast.Lambda):
        return False
    if isinstance(node, ast.FunctionDef) and decorators.is_used_as_one(node.name, scope.source):
        return False
    inner = [part for part in ast.walk(node) if isinstance(part, ast.FunctionDef | ast.Lambda) and part is not node]
    return bool(inner) and not any(part.args.vararg for part in inner)


def _stores_globally(function: Scope) -> bool:
    for part in ast.walk(function.node):
        match part:
            case ast.Call(ast.Name("setattr"), [owner, _, _]) if getattr(owner, "id", "") not in function.bindings:
                return True
            case ast.Call(ast.Name("globals")):
                return True
    return False


def _enter(machine: AbstractMachine, function: Def, call: EvaluatedCall) -> Abstract | None:
    """Follow a call. None if it makes no function, and is better left as a call."""
    node, source, trace = function.node, function.scope.source, machine.trace
    if isinstance(node, ast.AsyncFunctionDef) or len(function.scope.statements) > _MAX_STATEMENTS:
        return None
    if "yield" in source.segment(node) and is_generator(node):
        return None
    records: list[list[Any]] = [trace.steps, trace.events, trace.obstacles, trace.factories]
    lengths = list(map(len, records))
    if getattr(node, "type_params", None) or (source.masked and not parse_quietly(f"if 1:\n {source.segment(node)}")):
        machine.obstacle("its factory has type parameters, or syntax that is newer than this Python")
    line = call.frame.at if source is call.frame.scope.source else machine.resolver.line_reached(source, machine.site)
    try:
        variables = values_of_parameters(machine, function, BoundArguments(node.args, call.arguments, call.keywords))
    except Declined:
        return None
    trace.factories.append(function.scope)
    frame = Environment(function.scope, function.frame, line, variables)
    jump = machine.execute([ast.Return(node.body)] if isinstance(node, ast.Lambda) else node.body, frame)
    result = jump.value if jump and jump.value else Const(None)
    has_installed = any(isinstance(step, Install) for step in trace.steps[lengths[0] :])
    is_pure = list(map(len, records[:3])) == lengths[:3]
    is_data = is_immutable(result) or (isinstance(result, Container) and all(map(is_immutable, result.items)))
    if holds_function(result) or has_installed or trace.executes or (is_pure and is_data):
        return result
    for record, length in zip(records, lengths, strict=True):
        del record[length:]
    return None


def values_of_parameters(
    machine: AbstractMachine, function: Def, bound: BoundArguments[Abstract]
) -> dict[str, Abstract]:
    signature, values = function.node.args, dict(bound.named)
    if signature.vararg:
        values[signature.vararg.arg] = machine.container(tuple, bound.extra_arguments)
    if signature.kwarg:
        extra = bound.extra_keywords
        values[signature.kwarg.arg] = machine.container(dict, list(extra.values()), list(map(Const, extra)))
    missing = [parameter.arg for parameter in parameters(signature) if parameter.arg not in values]
    defaults = defaults_of(signature)
    if not bound.fits or not all(name in defaults for name in missing):
        raise Declined("the arguments do not fit the function's parameters")
    return values | {name: default_value(machine, function, defaults[name]) for name in missing}


def default_value(machine: AbstractMachine, function: Def, node: ast.expr) -> Abstract:
    """The value that a default got when its function was defined."""
    if node in function.defaults:
        return function.defaults[node]
    assert function.scope.parent
    value = machine.evaluate_earlier(node, function.scope.parent, function.node.lineno)
    if value and is_immutable(value):
        return value
    return Unknown(f"shared state: the default {brief(node)} belongs to its function")


def is_template_string(source: Source, node: ast.AST) -> bool:
    """Whether a node is a t-string. On a Python without them, the tree has the call `_(fields)` in its place."""
    if isinstance(node, ast.Call) and identifier(node.func) == "_" and source.masked:
        return isinstance(node.func, ast.Name) and not source.segment(node).startswith("_")
    return type(node).__name__ == "TemplateStr"
