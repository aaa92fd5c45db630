"""Work out the values of expressions without running them: constants, tables, references and functions."""

from __future__ import annotations

import ast
import builtins
import contextlib
import operator
from collections.abc import Iterator, Sequence
from typing import Any

from trueup.analysis.names import External
from trueup.analysis.scopes import Binding, Scope
from trueup.syntax.nodes import Comprehension, Definition
from trueup.templates import constants
from trueup.templates.constants import MAX_ITEMS, NotConstant, TooLarge
from trueup.templates.text import brief
from trueup.templates.uses import Uses
from trueup.templates.values import (
    Code,
    Const,
    Container,
    Frame,
    Function,
    Namespace,
    Ref,
    Refusal,
    Stamped,
    Template,
    Trace,
    Unknown,
    Value,
    Wrapped,
    is_immutable,
)

MAX_STEPS = 200_000
MAX_DEPTH = 60
DICT_METHODS = frozenset({"get", "items", "keys", "setdefault", "update", "values"})

_KINDS: dict[type, type] = {ast.Tuple: tuple, ast.List: list, ast.Set: set, ast.ListComp: list, ast.SetComp: set}
_KINDS |= {ast.DictComp: dict, ast.GeneratorExp: list}
_NAMED_MODULES = {"builtins": builtins, "operator": operator}
_DATA_TYPES = {f"builtins.{kind.__name__}": kind for kind in (bool, bytes, dict, float, int, list, set, str, tuple)}


class Exhausted(Exception):
    """The site takes more work than the limits allow."""


class Evaluator:
    """Expressions other than calls, which `Tracer` adds."""

    def __init__(self, uses: Uses, site: ast.stmt, scope: Scope) -> None:
        self.uses = uses
        self.site = site
        self.trace = Trace()
        self.frame = Frame(scope, None, site.lineno)
        self._steps = self._depth = self._foreign = 0
        self._tables: dict[Binding, Value] = {}

    def call(self, node: ast.Call, frame: Frame) -> Value:
        raise NotImplementedError

    def assign(self, target: ast.expr, value: Value, frame: Frame) -> None:
        raise NotImplementedError

    def obstacle(self, reason: object) -> Unknown:
        self.trace.obstacles.append(str(reason))
        return Unknown(str(reason))

    @contextlib.contextmanager
    def step(self) -> Iterator[None]:
        self._steps += 1
        if self._steps > MAX_STEPS or self._depth > MAX_DEPTH:
            raise Exhausted(f"following it passes the limit of {MAX_STEPS:,} steps or {MAX_DEPTH} levels")
        self._depth += 1
        try:
            yield
        finally:
            self._depth -= 1

    def evaluate(self, node: ast.expr, frame: Frame) -> Value:
        with self.step():
            try:
                value = self._evaluate(node, frame)
            except Refusal as refusal:
                return self.obstacle(refusal)
        if isinstance(value, Ref):
            self.trace.references.append(value)
        return value

    def _evaluate(self, node: ast.expr, frame: Frame) -> Value:
        match node:
            case ast.Constant():
                return Const(node.value, Code(node, frame.scope))
            case ast.Name():
                return self.lookup(node.id, frame)
            case ast.Call():
                return self.call(node, frame)
            case ast.Lambda():
                return self.function(node, frame)
            case ast.Attribute():
                owner = self.evaluate(node.value, frame)
                if isinstance(owner, Container | Namespace) and node.attr in DICT_METHODS:
                    return Code(node, frame.scope, {node.value: owner})
                return self.attribute(owner, node.attr) or self.opaque(node, frame, {node.value: owner})
            case ast.Tuple() | ast.List() | ast.Set():
                items, parts = self.spread(node.elts, frame)
                spelling = Code(node, frame.scope, parts) if len(parts) == len(node.elts) else None
                return self.container(_KINDS[type(node)], items, spelling=spelling)
            case ast.Dict():
                return self._dict(node, frame)
            case ast.IfExp():
                return self.evaluate(node.body if self.truth(node.test, frame) else node.orelse, frame)
            case ast.BoolOp():
                for operand in node.values:
                    value = self.evaluate(operand, frame)
                    if operand is node.values[-1] or self._is_true(value, operand) == isinstance(node.op, ast.Or):
                        return value
            case ast.ListComp() | ast.SetComp() | ast.DictComp() | ast.GeneratorExp():
                return self._comprehension(node, frame)
            case ast.BinOp() | ast.UnaryOp() | ast.Compare() | ast.JoinedStr() | ast.Subscript():
                return self._operation(node, frame)
        raise Refusal(f"{brief(node)} cannot be followed")

    def lookup(self, name: str, frame: Frame) -> Value:
        if name in ("super", "__class__") and frame is not self.frame:
            raise Refusal("`super()` and `__class__` would mean another class")
        owner = frame.scope.owner(name)
        holder = self.frame if owner is self.frame.scope and not self._foreign else frame.holder(owner)
        if holder and name in holder.variables:
            return holder.variables[name]
        if not isinstance(owner.node, ast.Module | ast.ClassDef):
            raise Refusal(f"`{name}` has no known value")
        if owner.parent and not any(getattr(found.node, "lineno", 0) < frame.at for found in owner.bindings[name]):
            owner = owner.source.scope
        return Ref(name, owner, frame.at)

    def function(self, node: Template, frame: Frame) -> Function:
        defaults = [default for default in (*node.args.defaults, *node.args.kw_defaults) if default]
        values: dict[ast.AST, Value] = {default: self.evaluate(default, frame) for default in defaults}
        function = Function(frame.scope.child(node), frame, values, foreign=bool(self._foreign))
        for name in self.uses.names_in(node):
            if (holder := frame.holder(frame.scope.owner(name))) and name in holder.variables:
                function.captured[name] = holder.variables[name]
        return function

    def opaque(
        self, node: ast.expr | ast.stmt, frame: Frame, parts: dict[ast.AST, Value], repeatable: bool = False
    ) -> Code:
        """An expression that has to run as it is."""
        for part in parts.values():
            if isinstance(part, Unknown):
                raise Refusal(part.reason)
            if isinstance(part, Container) and part.kind is not tuple:
                part.escaped = True
        code = Code(node, frame.scope, parts, repeatable)
        if not repeatable:
            self.trace.events.append(code)
        return code

    def attribute(self, owner: Value, name: str) -> Value | None:
        if isinstance(owner, Stamped):
            if name in owner.attributes:
                return owner.attributes[name]
            if isinstance(owner, Function) and (found := _metadata(owner.node, name)):
                return found
            raise Refusal(f"it reads `{name}` of a function that it has made")
        if isinstance(owner, Namespace) and name == "__dict__":
            return owner
        if isinstance(owner, Namespace):
            return Ref(name, owner.scope, self.uses.time_in(owner.scope.source, self.site))
        if not isinstance(owner, Ref):
            return None
        target = self.uses.resolve(owner) if name in ("__name__", "__doc__") else None
        if isinstance(target, External) and name == "__name__":
            module, _, member = target.name.partition(".")
            if known := getattr(getattr(_NAMED_MODULES.get(module), member, None), "__name__", None):
                return Const(known)
        elif isinstance(target, Binding) and isinstance(target.node, Definition):
            is_changed = target.node.decorator_list or self.uses.store(target.scope.source, name, target.name)
            if not is_changed:
                return _metadata(target.node, name)
        return Ref(owner.name, owner.scope, owner.at, (*owner.attributes, name))

    def container(
        self, kind: type, items: list[Value], keys: Sequence[Value] = (), spelling: Code | None = None
    ) -> Container:
        if len(items) > MAX_ITEMS:
            raise TooLarge
        if kind is dict:
            merged: dict[object, tuple[Value, Value]] = {}
            for key, item in zip(keys, items, strict=True):
                identity = self._identity(key)
                merged[identity] = (merged.get(identity, (key,))[0], item)
            keys, items = [key for key, _ in merged.values()], [item for _, item in merged.values()]
        elif kind is set:
            items = list({self._identity(item): item for item in items[::-1]}.values())[::-1]
        return Container(kind, items, list(keys), spelling, foreign=bool(self._foreign))

    def _identity(self, key: Value) -> object:
        """What tells one key of a dict or set from another."""
        with contextlib.suppress(NotConstant, TypeError):
            hash(plain := self.plain(key))
            return plain
        if isinstance(key, Ref):
            return self.uses.resolve(key) or (key.scope, key.dotted)
        raise Refusal("a key of its table is known only at run time")

    def spread(self, nodes: Sequence[ast.expr], frame: Frame) -> tuple[list[Value], dict[ast.AST, Value]]:
        """The values of elements or arguments, and by node those that are not starred."""
        items: list[Value] = []
        parts: dict[ast.AST, Value] = {}
        for node in nodes:
            if isinstance(node, ast.Starred):
                items += self.items(self.evaluate(node.value, frame), node.value)
            else:
                items.append(parts.setdefault(node, self.evaluate(node, frame)))
        return items, parts

    def _dict(self, node: ast.Dict, frame: Frame) -> Container:
        keys: list[Value] = []
        items: list[Value] = []
        parts: dict[ast.AST, Value] = {}
        for key, item in zip(node.keys, node.values, strict=True):
            if key:
                keys.append(parts.setdefault(key, self.evaluate(key, frame)))
                items.append(parts.setdefault(item, self.evaluate(item, frame)))
            else:
                other = self.table(self.evaluate(item, frame), item, dict)
                keys += other.keys
                items += other.items
        return self.container(dict, items, keys, Code(node, frame.scope, parts) if all(node.keys) else None)

    def _comprehension(self, node: Comprehension, frame: Frame) -> Container:
        inner = Frame(frame.scope.child(node), frame, frame.at)
        keys: list[Value] = []
        items: list[Value] = []

        def run(loops: Sequence[ast.comprehension], outer: Frame) -> None:
            if not loops:
                if isinstance(node, ast.DictComp):
                    keys.append(self.evaluate(node.key, inner))
                items.append(self.evaluate(node.value if isinstance(node, ast.DictComp) else node.elt, inner))
                return
            for item in self.iterate(loops[0].iter, outer):
                self.assign(loops[0].target, item, inner)
                if all(isinstance(item, Unknown) or self.truth(test, inner) for test in loops[0].ifs):
                    run(loops[1:], inner)

        run(node.generators, frame)
        result = self.container(_KINDS[type(node)], items, keys)
        result.lazy = result.once = isinstance(node, ast.GeneratorExp)
        return result

    def _operation(self, node: ast.expr, frame: Frame) -> Value:
        parts: dict[ast.AST, Value] = {operand: self.evaluate(operand, frame) for operand in _operands(node)}
        values = list(parts.values())
        if isinstance(node, ast.Subscript) and isinstance(values[0], Ref | Namespace):
            found = self._subscript_of_reference(values[0], values[-1])
            if found:
                return found
        with contextlib.suppress(NotConstant):
            if isinstance(node, ast.Subscript) and isinstance(table := self.force(values[0]), Container):
                return self.item(table, constants.index(node.slice, lambda part: self.plain(parts[part])))
            if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Add) and (joined := self.joined(*values)):
                return joined
            if isinstance(node, ast.Compare) and (verdict := self._against_none(node, values)):
                return verdict
            result = constants.lift(constants.compute(node, lambda part: self.plain(parts[part])))
            # `60 * 60` says more than `3600` does.
            if isinstance(result, Const) and type(result.value) in (int, float) and _is_arithmetic(node):
                result.spelling = Code(node, frame.scope, parts)
            return result
        return self.opaque(node, frame, parts)

    def _subscript_of_reference(self, owner: Ref | Namespace, key: Value) -> Value | None:
        if isinstance(owner, Namespace):
            name = self.plain(key)
            made = [step.value for step in self.trace.installs if step.owner is owner.scope and step.name == name]
            return made[-1] if made else self.attribute(owner, str(name))
        if self.uses.qualified(owner) == "sys.modules" and isinstance(key, Ref) and key.dotted == "__name__":
            return Namespace(key.scope)
        return None

    def _against_none(self, node: ast.Compare, values: list[Value]) -> Const | None:
        match node.ops, values:
            case [ast.Is() | ast.IsNot()], [value, Const(value=None)] if self.is_object(value):
                return Const(isinstance(node.ops[0], ast.IsNot))
        return None

    def joined(self, left: Value, right: Value) -> Container | None:
        left, right = self.force(left), self.force(right)
        if isinstance(left, Container) and isinstance(right, Container) and left.kind is right.kind in (tuple, list):
            return self.container(left.kind, [*self._contents(left), *self._contents(right)])
        return None

    def item(self, table: Container, key: Any) -> Value:
        items = self._contents(table)
        with contextlib.suppress(LookupError, TypeError, ValueError):
            if table.kind is dict:
                return items[[self.plain(known) for known in table.keys].index(key)]
            if table.kind is not set and not table.lazy:
                found: Value | list[Value] = items[key]
                return self.container(table.kind, found) if isinstance(found, list) else found
        raise NotConstant("it raises")

    def is_object(self, value: Value) -> bool:
        """Whether a value is certainly a function or class, and so true and not `None`."""
        target = self.uses.resolve(value) if isinstance(value, Ref) else None
        if isinstance(target, External):
            module, _, member = target.name.partition(".")
            return callable(getattr(_NAMED_MODULES.get(module), member, None))
        if isinstance(target, Binding) and isinstance(target.node, Definition):
            return not target.node.decorator_list and not getattr(target.node, "keywords", None)
        return isinstance(value, Stamped) and not isinstance(value, Wrapped)

    def is_instance(self, value: Value, classes: Value) -> Const | None:
        """The result of `isinstance`, if the classes are the built-in ones for data and the value is plain."""
        listed = classes.items if isinstance(classes, Container) and classes.kind is tuple else [classes]
        names = [self.uses.qualified(item) if isinstance(item, Ref) else "" for item in listed]
        if not all(name in _DATA_TYPES for name in names):
            return None
        if self.is_object(value):
            return Const(False)
        kinds, known = tuple(_DATA_TYPES[name] for name in names), self.force(value)
        if isinstance(known, Container) and not known.lazy:
            return Const(issubclass(known.kind, kinds))
        return Const(isinstance(known.value, kinds)) if isinstance(known, Const) else None

    def truth(self, node: ast.expr, frame: Frame) -> bool:
        return self._is_true(self.evaluate(node, frame), node)

    def _is_true(self, value: Value, node: ast.expr) -> bool:
        if self.is_object(value):
            return True
        known = self.force(value)
        if isinstance(known, Const):
            return bool(known.value)
        if isinstance(known, Container) and not known.lazy:
            return bool(self._contents(known))
        raise Refusal(f"the condition {brief(node)} is known only at run time")

    def iterate(self, node: ast.expr, frame: Frame, any_order: bool = False) -> list[Value]:
        """The items of a loop, or one unknown item."""
        before = len(self.trace.obstacles)
        try:
            return self.items(self.evaluate(node, frame), node, any_order)
        except Refusal as refusal:
            del self.trace.obstacles[before:]
            return [self.obstacle(refusal)]

    def items(self, value: Value, node: ast.AST, any_order: bool = False) -> list[Value]:
        known = self.force(value)
        if isinstance(known, Const) and isinstance(known.value, str | bytes):
            return self.container(list, list(map(Const, known.value))).items
        table = self.table(known, node)
        # The order of strings in a set differs from run to run, so a plain loop cannot rely on it.
        if table.kind is set and not (any_order and all(isinstance(self.plain(item), str) for item in table.items)):
            raise Refusal(f"the order of the set {brief(node)} is known only at run time")
        if table.once and (table.spent or (table.foreign and not self._foreign)):
            raise Refusal(f"the iterator {brief(node)} may be used up")
        table.spent = True
        return table.keys if table.kind is dict else table.items

    def table(self, value: Value, node: ast.AST, kind: type | None = None) -> Container:
        known = self.force(value)
        if isinstance(known, Unknown):
            raise Refusal(known.reason)
        if not isinstance(known, Container) or kind not in (None, known.kind):
            raise Refusal(f"the table {brief(node)} is known only at run time")
        self._contents(known)
        return known

    def _contents(self, table: Container) -> list[Value]:
        if table.escaped:
            raise Refusal("its table is handed to a call that may change it")
        return table.items

    def plain(self, value: Value) -> Any:
        """The Python object that a value stands for."""
        with self.step():
            known = self.force(value)
            if isinstance(known, Const):
                return known.value
            if isinstance(known, Unknown):
                raise Refusal(known.reason)
            if not isinstance(known, Container) or known.lazy:
                raise NotConstant("a value is known only at run time")
            items = list(map(self.plain, self._contents(known)))
            try:
                return known.kind(zip(map(self.plain, known.keys), items, strict=True) if known.kind is dict else items)
            except TypeError:
                raise NotConstant("it raises") from None

    def force(self, value: Value) -> Value:
        """What a variable holds, if its one assignment shows that. Any other value is returned as it is."""
        if not isinstance(value, Ref):
            return value
        target = self.uses.resolve(value)
        if not isinstance(target, Binding) or not target.value or not self._is_settled(value, target):
            return value
        if target not in self._tables:
            self._tables[target] = value
            known = self.evaluate_earlier(target.value, target.scope, getattr(target.statement, "lineno", 0))
            if isinstance(known, Const | Container | Function | Namespace):
                self._tables[target] = known
                self.trace.assumed.append((target, value))
            if isinstance(known, Container) and (known.kind is not tuple or not all(map(_is_fixed, known.items))):
                nested = not all(map(_is_fixed, known.items))
                if place := self.uses.mutation(target, value, self.site, nested):
                    self._tables[target] = Unknown(f"the table `{value.dotted}` may be mutated {place}")
                self.trace.tables.append(value)
        return self._tables[target]

    def _is_settled(self, ref: Ref, binding: Binding) -> bool:
        """Whether nothing but this assignment can have given the variable its value."""
        owner = binding.scope
        if not isinstance(owner.node, ast.Module | ast.ClassDef):
            return False
        if any(other.scope is not owner for other in owner.bindings.get(binding.name, ())):
            return False
        if isinstance(owner.node, ast.ClassDef) and ref.attributes:
            if owner.node.bases or owner.node.keywords or owner.node.decorator_list:  # as the members of an enum
                return False
            return not self.uses.store(owner.source, binding.name, owner.node.name)
        if any(isinstance(node, ast.For | ast.While) for node in owner.source.ancestors(binding.statement)):
            return False
        return not ref.attributes or not self.uses.store(ref.scope.source, ref.attributes[-1], ref.name)

    def evaluate_earlier(self, node: ast.expr, scope: Scope, line: int) -> Value | None:
        """The value that an expression had when it ran, before the site did."""
        outer, self.trace = self.trace, Trace(tables=self.trace.tables, assumed=self.trace.assumed)
        self._foreign += 1
        try:
            value = self.evaluate(node, Frame(scope, None, line))
            complete = not self.trace.obstacles and not self.trace.steps
        finally:
            self._foreign -= 1
            self.trace = outer
        return value if complete else None


def _is_fixed(value: Value) -> bool:
    if isinstance(value, Container):
        return value.kind is tuple and all(map(_is_fixed, value.items))
    return is_immutable(value) or isinstance(value, Stamped | Code)


def _metadata(node: Template | ast.ClassDef, name: str) -> Const | None:
    if name == "__name__":
        return Const(getattr(node, "name", "<lambda>"))
    if name == "__doc__":
        return Const(None if isinstance(node, ast.Lambda) else ast.get_docstring(node, clean=False))
    return None


def _operands(node: ast.expr) -> list[ast.expr]:
    if isinstance(node, ast.JoinedStr):
        return [field.value for field in constants.formatted_values(node)]
    found = [child for child in ast.iter_child_nodes(node) if isinstance(child, ast.expr)]
    return [part for child in found for part in (_operands(child) if isinstance(child, ast.Slice) else [child])]


def _is_arithmetic(node: ast.expr) -> bool:
    return isinstance(node, ast.Constant) or (
        isinstance(node, ast.BinOp | ast.UnaryOp) and all(map(_is_arithmetic, _operands(node)))
    )
