"""Write an abstract value as code."""

from __future__ import annotations

import ast
from collections.abc import Callable
from typing import Any, NamedTuple

from trueup.analysis.scopes import Scope
from trueup.editing.edits import Declined
from trueup.syntax.nodes import brief
from trueup.templates.codegen import fstrings
from trueup.templates.codegen.destination import CodeDestination
from trueup.templates.codegen.fragments import at_least, copy_of, in_place_of, literal
from trueup.templates.interpreter.constants import NotStatic
from trueup.templates.interpreter.machine import AbstractMachine
from trueup.templates.safety import bound_names, moved_code
from trueup.templates.values import (
    Abstract,
    Const,
    Container,
    Decorated,
    Def,
    Fragment,
    Made,
    Namespace,
    Opaque,
    Ref,
    Unknown,
)

_MAKES_STATE = {"bytearray", "count", "cycle", "defaultdict", "deque", "dict", "iter", "list", "next", "object"}
_MAKES_STATE |= {"open", "set"}


class Spot(NamedTuple):
    """Where code goes."""

    at_call: bool
    """Whether it runs at each call of a new function, rather than when that is defined."""
    hides: Callable[[str], bool]
    """Whether a global name means something else there."""


class Shadowed(Declined):
    def __init__(self, name: str) -> None:
        super().__init__(f"the global `{name}` would be hidden by a parameter or attribute of the same name")
        self.name = name


class ValueWriter:
    """Writes the values of one site into its module or class, `home`, and records what the new code evaluates."""

    def __init__(
        self,
        destination: CodeDestination,
        machine: AbstractMachine,
        home: Scope,
        write_lambda: Callable[[ValueWriter, Def, Spot], Fragment],
    ) -> None:
        self.destination = destination
        self.machine = machine
        self.home = home
        self.at_definition = Spot(False, self._is_class_attribute)
        """The place of a decorator or default."""
        self.events: list[Opaque | Decorated] = []
        self.deferred: list[Opaque] = []
        """The calls that now run at each call of a new function."""
        self.named: dict[Made, str] = {}
        """The functions written so far."""
        self.globals: set[str] = set()
        """The global names in what was written."""
        self.members: set[str] = set()
        """The names that new code has bound."""
        self._write_lambda = write_lambda
        self._mutables: set[Container] = set()

    def _is_class_attribute(self, name: str) -> bool:
        lines = (getattr(binding.node, "lineno", 0) for binding in self.home.bindings.get(name, ()))
        return bool(self.home.parent) and (
            name in self.members or any(line < self.machine.site.lineno for line in lines)
        )

    def code(self, value: Abstract, spot: Spot | None = None) -> str:
        """Code that can stand as an argument or default."""
        return at_least(self.fragment(value, spot or self.at_definition))

    def fragment(self, value: Abstract, spot: Spot) -> Fragment:
        match value:
            case Fragment():
                return value
            case Const(spelling=Opaque() as code) if code.node.lineno == code.node.end_lineno and _has_position(code):
                return self._as_written(code, spot)
            case Const():
                return literal(value.value, self.home.source)
            case Ref():
                return self._reference(value, spot)
            case Container():
                return self._container(value, spot)
            case Opaque():
                return self._opaque(value, spot)
            case Unknown():
                raise Declined(value.reason)
            case Namespace():
                raise Declined("it hands a namespace to code that cannot be followed")
            case _ if value in self.named and not spot.at_call:
                return Fragment(self.named[value])
            case Def(node=ast.Lambda()) if not (spot.at_call or value.preexisting or value.attributes):
                return self._write_lambda(self, value, spot)
        raise Declined("shared state: it keeps another function that is made along with it")

    def global_name(self, scope: Scope, name: str, spot: Spot) -> str:
        code = self.destination.reach(scope.source, name)
        root = code.partition(".")[0]
        if spot.hides(root):
            raise Shadowed(root)
        self.globals.add(root)
        return code

    def _reference(self, ref: Ref, spot: Spot) -> Fragment:
        destination, resolver, line = self.destination, self.machine.resolver, self.machine.site.lineno
        if not all(map(moved_code.is_name, [ref.name, *ref.attributes])):
            raise Declined(f"`{ref.dotted}` cannot be written as a name")
        if ref.scope.parent:
            if spot.at_call or ref.scope is not self.home or ref.at != line:
                return self._value_instead(ref, Declined(f"a method cannot see the class variable `{ref.name}`"))
            return Fragment(ref.dotted)
        is_local = ref.scope.source is destination.source
        was_read_earlier = ref.at < line if is_local else ref.at <= len(ref.scope.source.lines)
        if spot.at_call and bound_names.may_be_patched(resolver, ref):
            destination.doubts.append(f"`{ref.dotted}` would be looked up at each call, and a test may patch it")
        if spot.at_call or was_read_earlier:
            destination.doubts += bound_names.doubts_about_rebinding(
                resolver, ref, destination.source, destination.later
            )
        moves_up = not spot.at_call and is_local and destination.line < line
        if moves_up and not destination.is_defined_in_time(ref.name):
            return self._value_instead(ref, Declined(f"`{ref.name}` is not defined yet in the body of the class"))
        try:
            return Fragment(".".join([self.global_name(ref.scope, ref.name, spot), *ref.attributes]))
        except Shadowed as reason:
            return self._value_instead(ref, reason)

    def _value_instead(self, ref: Ref, reason: Declined) -> Fragment:
        """The value of a constant whose name cannot be used."""
        if isinstance(known := self.machine.force(ref), Const):
            return literal(known.value, self.home.source)
        raise reason

    def _container(self, table: Container, spot: Spot) -> Fragment:
        if table.lazy:
            raise Declined(f"shared state: it keeps {'a frozenset' if table.kind is set else 'an iterator'}")
        if table.kind is not tuple:
            if table.preexisting or (table.escaped if spot.at_call else table in self._mutables):
                raise Declined(f"shared state: other code holds the same {table.kind.__name__}")
            if not spot.at_call:
                self._mutables.add(table)
        if table.spelling and _has_position(table.spelling):
            return self._as_written(table.spelling, spot)
        items = [self.code(item, spot) for item in table.items]
        if table.kind is dict:
            items = [f"{self.code(key, spot)}: {item}" for key, item in zip(table.keys, items, strict=True)]
        if table.kind is set and not items:
            raise Declined("it keeps an empty set")
        code = ", ".join(items)
        if table.kind is tuple:
            return Fragment(f"({code},)" if len(items) == 1 else f"({code})")
        return Fragment(f"[{code}]" if table.kind is list else f"{{{code}}}")

    def _opaque(self, code: Opaque, spot: Spot) -> Fragment:
        moved_code.check_call(self.machine.resolver, code, self.home)
        if not code.repeatable and code not in self.machine.trace.events:
            self.destination.doubts.append(f"{brief(code.node)} would be evaluated again")
        if spot.at_call:
            if isinstance(code.callee, Ref) and (code.callee.last_name in _MAKES_STATE or code.callee.looks_like_class):
                raise Declined(f"shared state: {brief(code.node)} is evaluated once, and every call sees that object")
            self.destination.doubts.append(f"{brief(code.node)} would be evaluated at each call instead of once")
            self.deferred.append(code)
        fragment = self._as_written(code, spot)
        if not spot.at_call and not code.repeatable:
            self.events.append(code)
        return fragment

    def _as_written(self, code: Opaque, spot: Spot) -> Fragment:
        """An expression's own code, with the values of its operands put in."""
        source, node = code.scope.source, code.node
        if not _has_position(code):
            raise Declined(f"{brief(node)} cannot be taken out of its f-string")

        def constant(part: ast.expr) -> Any:
            if isinstance(value := code.parts[part], Const):
                return value.value
            raise NotStatic("it is no constant")

        def operand(part: ast.AST) -> Fragment:
            return self.fragment(code.parts[part], spot)

        if isinstance(node, ast.JoinedStr):
            return copy_of(source, node, list(fstrings.edits(source, node, constant, operand)))
        operands = {part: operand(part) for part in code.parts if isinstance(part, ast.expr)}
        edits = [in_place_of(source, part, new) for part, new in operands.items() if new.code != source.segment(part)]
        return copy_of(source, node, edits)


def _has_position(code: Opaque) -> bool:
    """Inside an f-string, the position of a node cannot be trusted."""
    return not any(isinstance(outer, ast.JoinedStr) for outer in code.scope.source.ancestors(code.node))
