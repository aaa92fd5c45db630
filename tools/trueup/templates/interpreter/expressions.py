"""Work out the value of an expression without running it."""

from __future__ import annotations

import ast
import contextlib
from collections.abc import Sequence
from typing import Any

from trueup.editing.edits import Declined
from trueup.syntax.nodes import Comprehension, brief
from trueup.templates.interpreter import calls, constants
from trueup.templates.interpreter.attributes import assign, get_attribute, has_attribute
from trueup.templates.interpreter.constants import NotStatic
from trueup.templates.interpreter.library import DICT_METHODS
from trueup.templates.interpreter.machine import AbstractMachine, contents
from trueup.templates.values import Abstract, Const, Container, Environment, Namespace, Opaque, Operands, Ref, Unknown


def evaluate(machine: AbstractMachine, node: ast.expr, frame: Environment) -> Abstract:
    match node:
        case ast.Constant():
            return Const(node.value, Opaque(node, frame.scope))
        case ast.Name():
            return _variable(machine, node.id, frame)
        case ast.Call():
            return calls.evaluate_call(machine, node, frame)
        case ast.Lambda():
            return calls.make_function(machine, node, frame)
        case ast.Attribute():
            owner = machine.evaluate(node.value, frame)
            if isinstance(owner, Container | Namespace) and node.attr in DICT_METHODS:
                return Opaque(node, frame.scope, {node.value: owner})
            return get_attribute(machine, owner, node.attr) or machine.opaque(node, frame, {node.value: owner})
        case ast.Tuple() | ast.List() | ast.Set():
            items, parts = machine.spread(node.elts, frame)
            display = machine.container(constants.KINDS[type(node)], items)
            display.spelling = Opaque(node, frame.scope, parts) if len(parts) == len(node.elts) else None
            return display
        case ast.Dict():
            return _dict(machine, node, frame)
        case ast.IfExp():
            return machine.evaluate(node.body if machine.holds(node.test, frame) else node.orelse, frame)
        case ast.BoolOp():
            for operand in node.values[:-1]:
                value = machine.evaluate(operand, frame)
                if machine.is_true(value, operand) == isinstance(node.op, ast.Or):
                    return value
            return machine.evaluate(node.values[-1], frame)
        case ast.ListComp() | ast.SetComp() | ast.DictComp() | ast.GeneratorExp():
            return _comprehension(machine, node, frame)
        case ast.BinOp() | ast.UnaryOp() | ast.Compare() | ast.JoinedStr() | ast.Subscript():
            parts = {operand: machine.evaluate(operand, frame) for operand in _operands(node)}
            with contextlib.suppress(NotStatic):
                return _operation(machine, node, frame, parts)
            return machine.opaque(node, frame, parts)
    raise Declined(f"{brief(node)} cannot be followed")


def _variable(machine: AbstractMachine, name: str, frame: Environment) -> Abstract:
    if name in ("super", "__class__") and frame is not machine.frame:
        raise Declined("`super()` and `__class__` would mean another class")
    owner = frame.scope.owner(name)
    sees_site = owner is machine.scope and not machine.is_before_site
    variables = machine.frame.variables if sees_site else frame.variables_of(owner)
    if name in variables:
        return variables[name]
    if not isinstance(owner.node, ast.Module | ast.ClassDef):
        raise Declined(f"`{name}` has no known value")
    # A class body reads the global until it has bound the name itself.
    if owner.parent and not any(getattr(found.node, "lineno", 0) < frame.at for found in owner.bindings[name]):
        owner = owner.source.scope
    return Ref(name, owner, frame.at)


def _dict(machine: AbstractMachine, node: ast.Dict, frame: Environment) -> Container:
    keys: list[Abstract] = []
    items: list[Abstract] = []
    parts: Operands = {}
    for key, item in zip(node.keys, node.values, strict=True):
        if key:
            keys.append(parts.setdefault(key, machine.evaluate(key, frame)))
            items.append(parts.setdefault(item, machine.evaluate(item, frame)))
        else:  # `**other`
            other = machine.table(machine.evaluate(item, frame), item, dict)
            keys += other.keys
            items += other.items
    display = machine.container(dict, items, keys)
    display.spelling = Opaque(node, frame.scope, parts) if all(node.keys) else None
    return display


def _comprehension(machine: AbstractMachine, node: Comprehension, frame: Environment) -> Container:
    inner = Environment(frame.scope.child(node), frame, frame.at)
    keys: list[Abstract] = []
    items: list[Abstract] = []

    def run(loops: Sequence[ast.comprehension], outer: Environment) -> None:
        if not loops:
            if isinstance(node, ast.DictComp):
                keys.append(machine.evaluate(node.key, inner))
            items.append(machine.evaluate(node.value if isinstance(node, ast.DictComp) else node.elt, inner))
            return
        for item in machine.iterate(loops[0].iter, outer):
            assign(machine, loops[0].target, item, inner)
            if isinstance(item, Unknown) or all(machine.holds(test, inner) for test in loops[0].ifs):
                run(loops[1:], inner)

    run(node.generators, frame)
    result = machine.container(constants.KINDS[type(node)], items, keys)
    result.lazy = result.is_iterator = isinstance(node, ast.GeneratorExp)
    return result


def _operation(machine: AbstractMachine, node: ast.expr, frame: Environment, parts: Operands) -> Abstract:
    """The result of an operator, subscript or f-string. Raises `NotStatic` if it has to run."""

    def operand(part: ast.expr) -> Any:
        return machine.plain(parts[part])

    match node, list(parts.values()):
        case ast.Subscript(), [Namespace(scope) as owner, *_, key]:  # `globals()[key]`
            name = machine.plain(key)
            stored = [step.value for step in machine.trace.installs if (step.owner, step.name) == (scope, name)]
            return stored[-1] if stored else get_attribute(machine, owner, str(name)) or owner
        case ast.Subscript(), [modules, Ref("__name__", scope)] if machine.resolver.qualified(modules) == "sys.modules":
            return Namespace(scope)
        case ast.Subscript(slice=index), [owner, *_] if isinstance(table := machine.force(owner), Container):
            return _item(machine, table, constants.index(index, operand))
        case ast.BinOp(op=ast.Add()), [left, right]:
            left, right = machine.force(left), machine.force(right)
            if (
                isinstance(left, Container)
                and isinstance(right, Container)
                and left.kind is right.kind
                and left.kind in (tuple, list)
            ):
                return machine.container(left.kind, [*contents(left), *contents(right)])
        case ast.Compare(ops=[ast.In() | ast.NotIn() as test]), [
            key,
            Namespace() | Ref(attributes=(*_, "__dict__")) as table,
        ]:
            owner = table.shortened(-1) if isinstance(table, Ref) else table
            return Const(has_attribute(machine, owner, key, inherited=False) == isinstance(test, ast.In))
        case ast.Compare(ops=[ast.Is() | ast.IsNot() as test]), [value, Const(None)] if machine.is_object(value):
            return Const(isinstance(test, ast.IsNot))
    result = constants.lift(constants.compute(node, operand))
    if isinstance(result, Const) and type(result.value) in (int, float) and _is_arithmetic(node):
        result.spelling = Opaque(node, frame.scope, parts)  # `60 * 60` says more than `3600` does
    return result


def _item(machine: AbstractMachine, table: Container, key: Any) -> Abstract:
    items = contents(table)
    with contextlib.suppress(LookupError, TypeError, ValueError):
        if table.kind is dict:
            return items[[machine.plain(known) for known in table.keys].index(key)]
        if table.kind is not set and not table.lazy:
            found: Abstract | list[Abstract] = items[key]
            return machine.container(table.kind, found) if isinstance(found, list) else found
    raise NotStatic("it raises")


def _operands(node: ast.expr) -> list[ast.expr]:
    if isinstance(node, ast.JoinedStr):
        return [field.value for field in constants.formatted_values(node)]
    found = [child for child in ast.iter_child_nodes(node) if isinstance(child, ast.expr)]
    return [part for child in found for part in (_operands(child) if isinstance(child, ast.Slice) else [child])]


def _is_arithmetic(node: ast.expr) -> bool:
    return isinstance(node, ast.Constant) or (
        isinstance(node, ast.BinOp | ast.UnaryOp) and all(map(_is_arithmetic, _operands(node)))
    )
