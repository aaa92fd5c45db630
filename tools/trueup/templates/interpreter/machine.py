"""The state of the interpreter, and what it can tell of a value: its contents, its truth, its items."""

from __future__ import annotations

import ast
import builtins
import contextlib
import operator
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, NamedTuple

from trueup.analysis.names import External, Target
from trueup.analysis.scopes import Binding, Scope
from trueup.editing.edits import Declined
from trueup.syntax.nodes import Definition, brief, first_line
from trueup.templates.interpreter import mutations
from trueup.templates.interpreter.constants import MAX_ITEMS, NotStatic, TooLarge
from trueup.templates.interpreter.resolver import Resolver
from trueup.templates.values import (
    Abstract,
    Const,
    Container,
    Def,
    Environment,
    Made,
    Namespace,
    Opaque,
    Operands,
    Preset,
    Ref,
    SiteTrace,
    Unknown,
    hand_over,
    is_immutable,
)

MAX_STEPS = 200_000
MAX_DEPTH = 60


class Exhausted(Exception):
    """The site takes more work than the limits allow."""


class Jump(NamedTuple):
    """The `return`, `break` or `continue` by which a block was left."""

    statement: ast.stmt
    value: Abstract | None = None


class AbstractMachine(ABC):
    """Follows one site. What cannot be followed raises `Declined`, which the nearest step records as an obstacle."""

    def __init__(self, resolver: Resolver, site: ast.stmt, scope: Scope) -> None:
        self.resolver = resolver
        self.site = site
        self.scope = scope
        self.frame = Environment(scope, None, site.lineno)
        self.trace = SiteTrace()
        self.is_before_site = False
        """Whether the code being followed ran earlier, as the definition of a table did."""
        self.depth = self._steps = 0
        self._contents: dict[Binding, Abstract] = {}

    @abstractmethod
    def evaluate(self, node: ast.expr, frame: Environment) -> Abstract: ...

    @abstractmethod
    def execute(self, block: Sequence[ast.stmt], frame: Environment) -> Jump | None: ...

    def count_step(self) -> None:
        self._steps += 1
        if self._steps > MAX_STEPS or self.depth > MAX_DEPTH:
            raise Exhausted(f"following it passes the limit of {MAX_STEPS:,} steps or {MAX_DEPTH} levels")

    def obstacle(self, reason: object) -> Unknown:
        self.trace.obstacles.append(str(reason))
        return Unknown(str(reason))

    def opaque(
        self, node: ast.expr | ast.stmt, frame: Environment, parts: Operands, repeatable: bool = False
    ) -> Opaque:
        """Code that has to run as it is."""
        for part in parts.values():
            if isinstance(part, Unknown):
                raise Declined(part.reason)
            hand_over(part)
        code = Opaque(node, frame.scope, parts, repeatable)
        if not repeatable:
            self.trace.events.append(code)
        return code

    def container(self, kind: type, items: Sequence[Abstract], keys: Sequence[Abstract] = ()) -> Container:
        if len(items) > MAX_ITEMS:
            raise TooLarge
        if kind in (dict, set):  # of equal keys the first stays, with the last value
            merged: dict[object, tuple[Abstract, Abstract]] = {}
            for key, item in zip(keys if kind is dict else items, items, strict=True):
                identity = self._identity(key)
                merged[identity] = (merged[identity][0] if identity in merged else key, item)
            distinct = [key for key, _ in merged.values()]
            keys, items = (distinct, [item for _, item in merged.values()]) if kind is dict else ((), distinct)
        return Container(kind, list(items), list(keys), preexisting=self.is_before_site)

    def _identity(self, key: Abstract) -> object:
        """What tells one key of a dict or set from another."""
        with contextlib.suppress(NotStatic, TypeError):
            hash(plain := self.plain(key))
            return plain
        if isinstance(key, Ref):
            return self.resolver.resolve(key) or (key.scope, key.dotted)
        raise Declined("a key of its table is known only at run time")

    def is_object(self, value: Abstract | None) -> bool:
        """Whether a value is certainly a function or class, and so true and not `None`."""
        target = self.resolver.resolve(value)
        if isinstance(target, Binding) and isinstance(target.node, Definition):
            return not target.node.decorator_list and not getattr(target.node, "keywords", None)
        return isinstance(value, Def | Preset) or callable(standard_object(target))

    def is_true(self, value: Abstract, node: ast.expr) -> bool:
        if self.is_object(value):
            return True
        known = self.force(value)
        if isinstance(known, Const):
            return bool(known.value)
        if isinstance(known, Container) and not known.lazy:
            return bool(contents(known))
        raise Declined(f"the condition {brief(node)} is known only at run time")

    def holds(self, condition: ast.expr, frame: Environment) -> bool:
        return self.is_true(self.evaluate(condition, frame), condition)

    def iterate(self, node: ast.expr, frame: Environment, any_order: bool = False) -> list[Abstract]:
        """The items of a loop, or one unknown item."""
        before = len(self.trace.obstacles)
        try:
            return self.items(self.evaluate(node, frame), node, any_order)
        except Declined as reason:
            del self.trace.obstacles[before:]
            return [self.obstacle(reason)]

    def items(self, value: Abstract, node: ast.AST, any_order: bool = False) -> list[Abstract]:
        known = self.force(value)
        if isinstance(known, Const) and isinstance(known.value, str | bytes):
            return self.container(list, list(map(Const, known.value))).items
        table = self.table(known, node)
        # The order of strings in a set differs from run to run, so a plain loop cannot rely on it.
        texts = (getattr(self.force(item), "value", None) for item in table.items)
        if table.kind is set and not (any_order and all(isinstance(text, str) for text in texts)):
            raise Declined(f"the order of the set {brief(node)} is known only at run time")
        if table.is_iterator and (table.spent or (table.preexisting and not self.is_before_site)):
            raise Declined(f"the iterator {brief(node)} may be used up")
        table.spent = True
        return table.keys if table.kind is dict else table.items

    def spread(self, nodes: Sequence[ast.expr], frame: Environment) -> tuple[list[Abstract], Operands]:
        """The values of elements or arguments, and by node those that are not starred."""
        items: list[Abstract] = []
        parts: Operands = {}
        for node in nodes:
            if isinstance(node, ast.Starred):
                items += self.items(self.evaluate(node.value, frame), node.value)
            else:
                items.append(parts.setdefault(node, self.evaluate(node, frame)))
        return items, parts

    def table(self, value: Abstract, node: ast.AST, kind: type | None = None) -> Container:
        known = self.force(value)
        if isinstance(known, Unknown):
            raise Declined(known.reason)
        if not isinstance(known, Container) or kind not in (None, known.kind):
            raise Declined(f"the table {brief(node)} is known only at run time")
        contents(known)
        return known

    def plain(self, value: Abstract) -> Any:
        """The Python object that a value stands for."""
        self.count_step()
        known = self.force(value)
        if isinstance(known, Const):
            return known.value
        if isinstance(known, Unknown):
            raise Declined(known.reason)
        if not isinstance(known, Container) or (known.lazy and known.kind is not set):
            raise NotStatic("a value is known only at run time")
        items = list(map(self.plain, contents(known)))
        try:
            return known.kind(zip(map(self.plain, known.keys), items, strict=True) if known.kind is dict else items)
        except TypeError:
            raise NotStatic("it raises") from None

    def force(self, value: Abstract) -> Abstract:
        """What a variable holds, if its one assignment shows that. Any other value is returned as it is."""
        if not isinstance(value, Ref):
            return value
        target = self.resolver.resolve(value)
        if not isinstance(target, Binding) or not target.value or not self._is_only_assignment(target, value):
            return value
        if target not in self._contents:
            self._contents[target] = value  # the answer inside a cycle
            known = self.evaluate_earlier(target.value, target.scope, first_line(target.statement))
            if isinstance(known, Const | Container | Def | Namespace):
                self._contents[target] = known
                self.trace.assumed[target] = value
            if isinstance(known, Container) and not _is_frozen(known):
                has_mutable_items = not all(map(_is_frozen, known.items))
                if place := mutations.mutation(self.resolver, target, value, self.site, has_mutable_items):
                    self._contents[target] = Unknown(f"the table `{value.dotted}` may be mutated {place}")
                self.trace.tables.append(value)
        return self._contents[target]

    def _is_only_assignment(self, binding: Binding, ref: Ref) -> bool:
        """Whether nothing but this assignment can have given the variable its value."""
        owner, node = binding.scope, binding.scope.node
        if not isinstance(node, ast.Module | ast.ClassDef):
            return False
        if any(other.scope is not owner for other in owner.bindings.get(binding.name, ())):  # `global name`
            return False
        if isinstance(node, ast.ClassDef) and ref.attributes:
            if node.bases or node.keywords or node.decorator_list:  # an enum, for one, replaces its members
                return False
            return not mutations.attribute_store(self.resolver, owner.source, node.name, binding.name)
        if any(isinstance(outer, ast.For | ast.While) for outer in owner.source.ancestors(binding.statement)):
            return False
        return not (
            ref.attributes and mutations.attribute_store(self.resolver, ref.scope.source, ref.name, ref.last_name)
        )

    def evaluate_earlier(self, node: ast.expr, scope: Scope, line: int) -> Abstract | None:
        """The value that an expression had when it ran, before the site did."""
        saved = self.trace, self.is_before_site
        self.trace, self.is_before_site = SiteTrace(tables=self.trace.tables, assumed=self.trace.assumed), True
        try:
            value = self.evaluate(node, Environment(scope, None, line))
            return None if self.trace.obstacles or self.trace.steps else value
        finally:
            self.trace, self.is_before_site = saved


def contents(table: Container) -> list[Abstract]:
    if table.escaped:
        raise Declined("its table is handed to a call that may change it")
    return table.items


def standard_object(target: Target) -> object:
    """The builtin or member of `operator` that a name stands for, if it is one."""
    module, _, member = target.name.partition(".") if isinstance(target, External) else ("", "", "")
    return getattr({"builtins": builtins, "operator": operator}.get(module), member, None)


def _is_frozen(value: Abstract) -> bool:
    if isinstance(value, Container):
        return value.kind is tuple and all(map(_is_frozen, value.items))
    return is_immutable(value) or isinstance(value, Made | Opaque)
