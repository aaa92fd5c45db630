"""Read attributes, and assign to names, attributes and items. A store in a module or class is what a site is after."""

from __future__ import annotations

import ast
from collections.abc import Sequence

from trueup.analysis.names import Base
from trueup.analysis.scopes import Binding, Scope
from trueup.editing.edits import Declined
from trueup.syntax.nodes import Definition, brief, docstring_of, first_line
from trueup.templates.interpreter.constants import NotStatic
from trueup.templates.interpreter.machine import AbstractMachine, standard_object
from trueup.templates.interpreter.mutations import attribute_store
from trueup.templates.interpreter.resolver import parent_of, scope_behind
from trueup.templates.values import (
    Abstract,
    Const,
    Decorated,
    Def,
    Environment,
    Install,
    Made,
    Namespace,
    Opaque,
    Operands,
    Ref,
    Template,
    Unknown,
)

_METADATA = ("__name__", "__doc__")
# What a class can have without a statement that binds it.
_IMPLICIT = ("__annotations__", "__dict__", "__doc__", "__hash__", "__module__", "__weakref__")


def get_attribute(machine: AbstractMachine, owner: Abstract, name: str) -> Abstract | None:
    resolver = machine.resolver
    if isinstance(owner, Made):
        if name in owner.attributes:
            return owner.attributes[name]
        if isinstance(owner, Def) and name in _METADATA:
            return _metadata(owner.node, name)
        raise Declined(f"it reads `{name}` of a function that it has made")
    if isinstance(alias := resolver.resolve(owner), Binding) and isinstance(alias.value, ast.Subscript):
        module = machine.force(owner)  # `this_module = sys.modules[__name__]`
        owner = module if isinstance(module, Namespace) else owner
    if isinstance(owner, Namespace):
        line = resolver.line_reached(owner.scope.source, machine.site)
        return owner if name == "__dict__" else Ref(name, owner.scope, line)
    if not isinstance(owner, Ref):
        return None
    target = resolver.resolve(owner) if name in (*_METADATA, "__module__", "__qualname__") else None
    if name == "__name__" and (known := getattr(standard_object(target), name, None)):
        return Const(known)
    if isinstance(target, Binding) and isinstance(target.node, Definition):
        may_differ = target.node.decorator_list or attribute_store(resolver, target.scope.source, target.name, name)
        is_elsewhere = name == "__module__" and target.scope.source is not machine.scope.source
        if not may_differ and not is_elsewhere and name not in target.scope.child(target.node).bindings:
            return _metadata_of_definition(machine, target, name)
    return Ref(owner.name, owner.scope, owner.at, (*owner.attributes, name))


def _metadata_of_definition(machine: AbstractMachine, binding: Binding, name: str) -> Abstract:
    assert isinstance(binding.node, Definition)
    if name == "__module__":
        return Ref("__name__", binding.scope.source.scope, machine.site.lineno)
    if name == "__qualname__":
        return Const(binding.scope.child(binding.node).symbol)
    return _metadata(binding.node, name)


def _metadata(node: Template | ast.ClassDef, name: str) -> Const:
    if isinstance(node, ast.Lambda):
        return Const("<lambda>" if name == "__name__" else None)
    return Const(node.name if name == "__name__" else getattr(docstring_of(node), "value", None))


def has_attribute(machine: AbstractMachine, owner: Abstract, key: Abstract, inherited: bool) -> bool:
    """`hasattr(owner, key)` or, if not `inherited`, `key in vars(owner)`. Raises `NotStatic` where in doubt."""
    scope, name = _variables_of(machine, owner), machine.plain(key)
    if not scope or not isinstance(name, str) or (scope is machine.scope and name in machine.frame.variables):
        raise NotStatic("its members are not known")
    if not scope.parent and (scope.star_imports or "__getattr__" in scope.bindings or name.startswith("__")):
        raise NotStatic("the module may have names that its code does not show")
    is_class = isinstance(scope.node, ast.ClassDef)
    if is_class and inherited and hasattr(type, name):  # such as `__eq__`, `__or__` and `mro`
        return True
    holders = machine.resolver.names.mro(scope) if is_class and inherited else [scope]
    return any(_holds(machine, holder, name) for holder in holders)


def _holds(machine: AbstractMachine, holder: Base, name: str) -> bool:
    """Whether one module or class has a name by now."""
    if not isinstance(holder, Scope):
        if not isinstance(builtin := standard_object(holder), type):
            raise NotStatic("a base class is not known")
        return hasattr(builtin, name)
    machine.trace.probed.append((holder, name))
    if any((install.owner, install.name) == (holder, name) for install in machine.trace.installs):
        return True
    node, line = holder.node, machine.resolver.line_reached(holder.source, machine.site)
    earlier = [binding for binding in holder.bindings.get(name, ()) if first_line(binding.statement) < line]
    if isinstance(node, ast.ClassDef) and not earlier:
        is_plain = not node.decorator_list and not node.keywords and "__slots__" not in holder.bindings
        if not is_plain or name in _IMPLICIT or attribute_store(machine.resolver, holder.source, node.name, name):
            raise NotStatic("the class may have names that its body does not show")
    for binding in earlier:
        if binding.statement not in getattr(node, "body", ()) or isinstance(binding.statement, ast.Delete):
            raise NotStatic("the name may or may not be bound")
    return bool(earlier)


def _variables_of(machine: AbstractMachine, owner: Abstract) -> Scope | None:
    """The scope of the module or class that a value stands for."""
    known = machine.force(owner)
    return known.scope if isinstance(known, Namespace) else scope_behind(machine.resolver.resolve(owner))


def set_attribute(
    machine: AbstractMachine, owner: Abstract, key: Abstract, value: Abstract, owner_node: ast.expr
) -> None:
    """`setattr(owner, key, value)`."""
    try:
        name = machine.plain(key)
    except Declined as reason:
        machine.obstacle("a name is known only at run time" if isinstance(reason, NotStatic) else reason)
        name = None
    if isinstance(owner, Made):
        is_decorated = any(isinstance(event, Decorated) and event.inner is owner for event in machine.trace.events)
        if is_decorated or (isinstance(owner, Def) and owner.preexisting):
            raise Declined(f"it sets `{name}` on a function that other code already holds")
        owner.attributes[str(name)] = value
        return
    target, scope = machine.resolver.resolve(owner), _variables_of(machine, owner)
    if not scope and (isinstance(target, Binding) or isinstance(owner, Opaque)):  # an instance or a function
        raise Declined(f"it sets an attribute of {brief(owner_node)}")
    if not scope:
        label = f"`{owner.dotted}`" if isinstance(owner, Ref) else brief(owner_node)
        machine.obstacle(f"{label} is not a class or module that this file defines")
    machine.trace.steps.append(Install(scope, name if isinstance(name, str) else None, value))


def assign(machine: AbstractMachine, target: ast.expr, value: Abstract, frame: Environment) -> None:
    match target:
        case ast.Name() if frame is machine.frame and isinstance(machine.site, ast.Assign):
            machine.trace.steps.append(Install(frame.scope, target.id, value))
        case ast.Name():
            frame.variables[target.id] = value
        case ast.Tuple() | ast.List():
            for part, item in zip(target.elts, _unpack(machine, target.elts, value), strict=True):
                assign(machine, part.value if isinstance(part, ast.Starred) else part, item, frame)
        case ast.Attribute():
            set_attribute(machine, machine.evaluate(target.value, frame), Const(target.attr), value, target.value)
        case ast.Subscript():
            _set_item(machine, target, value, frame)


def _set_item(machine: AbstractMachine, target: ast.Subscript, value: Abstract, frame: Environment) -> None:
    owner, key = machine.evaluate(target.value, frame), machine.evaluate(target.slice, frame)
    binding = machine.resolver.resolve(owner)
    # A registry that is only written to is not looked into, which would make it one of the site's tables.
    is_registry = isinstance(binding, Binding) and isinstance(binding.value, ast.Dict | ast.List)
    if not is_registry and isinstance(machine.force(owner), Namespace):
        set_attribute(machine, owner, key, value, target.value)
        return
    statement = parent_of(frame.scope.source, target)
    if not isinstance(owner, Ref) or not isinstance(statement, ast.Assign) or len(statement.targets) > 1:
        raise Declined(f"it changes {brief(target.value)}")
    parts: Operands = {statement.value: value, target.value: owner, target.slice: key}
    machine.trace.steps.append(machine.opaque(statement, frame, parts))


def _unpack(machine: AbstractMachine, targets: Sequence[ast.expr], value: Abstract) -> list[Abstract]:
    if isinstance(value, Unknown):
        return [value] * len(targets)
    items = list(machine.items(value, ast.Tuple(list(targets), ast.Load())))
    for index, target in enumerate(targets):
        if isinstance(target, ast.Starred) and len(items) >= len(targets) - 1:
            end = index + len(items) - len(targets) + 1
            items[index:end] = [machine.container(list, items[index:end])]
    if len(items) != len(targets):
        raise Declined("a row of its table has the wrong length")
    return items
