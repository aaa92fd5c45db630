"""What the interpreter knows about the objects that a site would create, and what the site would do with them."""

from __future__ import annotations

import ast
from dataclasses import dataclass, field
from typing import NamedTuple, TypeAlias

from trueup.analysis.scopes import Binding, Scope
from trueup.syntax.precedence import Precedence

AFTER_IMPORT = 10**9
"""The line that stands for the time after a module has run."""

Template: TypeAlias = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda


@dataclass(eq=False)
class Const:
    """A string, bytes, number, truth value, `None` or `...`."""

    value: object
    spelling: Opaque | None = None
    """How it was written, such as `0x10` or `60 * 60`."""


@dataclass(eq=False)
class Ref:
    """A variable of a module or class, with any attributes, as it was when line `at` of its file ran."""

    name: str
    scope: Scope
    at: int
    attributes: tuple[str, ...] = ()

    @property
    def dotted(self) -> str:
        return ".".join([self.name, *self.attributes])

    @property
    def last_name(self) -> str:
        return self.attributes[-1] if self.attributes else self.name

    @property
    def looks_like_class(self) -> bool:
        return self.last_name.lstrip("_")[:1].isupper()

    def shortened(self, attributes: int) -> Ref:
        """Of `a.b.c`, 0 gives `a` and -1 gives `a.b`."""
        return Ref(self.name, self.scope, self.at, self.attributes[:attributes])


@dataclass(eq=False)
class Opaque:
    """An expression whose result is not known, or an assignment, with the values of its operands."""

    node: ast.expr | ast.stmt
    scope: Scope
    parts: Operands = field(default_factory=dict)
    repeatable: bool = False
    """Whether it only builds a decorator, so that it does not matter when or how often it runs."""
    descriptor: str = ""
    """`property` or `partialmethod`, if it makes a method that is reported but cannot be written as one `def`."""

    @property
    def callee(self) -> Abstract | None:
        return self.parts[self.node.func] if isinstance(self.node, ast.Call) else None


@dataclass(eq=False)
class Container:
    """A tuple, list, set or dict. The items of a dict are its values."""

    kind: type
    items: list[Abstract]
    keys: list[Abstract] = field(default_factory=list)
    spelling: Opaque | None = None
    preexisting: bool = False
    """Made before the site, so other code may hold it."""
    escaped: bool = False
    """Handed to code that may change it."""
    lazy: bool = False
    """Stands for something without a literal, such as a view, a frozenset or the result of `zip`."""
    is_iterator: bool = False
    spent: bool = False


@dataclass(eq=False)
class Def:
    """A `def` or lambda, with the variables that it closes over."""

    scope: Scope
    frame: Environment | None
    defaults: Operands
    captured: dict[str, Abstract] = field(default_factory=dict)
    """The traced variables that it mentions, as they were when it was made."""
    attributes: dict[str, Abstract] = field(default_factory=dict)
    preexisting: bool = False

    @property
    def node(self) -> Template:
        assert isinstance(self.scope.node, Template)
        return self.scope.node


@dataclass(eq=False)
class Preset:
    """A `functools.partial`."""

    function: Abstract
    arguments: list[Abstract]
    keywords: dict[str, Abstract]
    attributes: dict[str, Abstract] = field(default_factory=dict)


@dataclass(eq=False)
class Decorated:
    """The result of handing a function to a decorator."""

    inner: Made
    decorator: Abstract
    attributes: dict[str, Abstract] = field(default_factory=dict)


@dataclass(eq=False)
class Namespace:
    """The variables of a module or class: `globals()`, `locals()`, or the module itself."""

    scope: Scope


@dataclass(eq=False)
class Unknown:
    reason: str


class Fragment(NamedTuple):
    """Finished code for an expression."""

    code: str
    precedence: Precedence = Precedence.ATOM


Made: TypeAlias = Def | Preset | Decorated
"""A function that the site makes."""
Abstract: TypeAlias = Const | Ref | Opaque | Container | Made | Namespace | Unknown | Fragment
"""An abstract value: what stands for an object while the code is followed."""
Operands: TypeAlias = dict[ast.AST, Abstract]


@dataclass(eq=False)
class Environment:
    """The variables of one run of a scope: a frame."""

    scope: Scope
    parent: Environment | None
    at: int
    """The line that the scope's file has reached."""
    variables: dict[str, Abstract] = field(default_factory=dict)

    def variables_of(self, owner: Scope) -> dict[str, Abstract]:
        """The variables of this scope or of one around it."""
        if self.scope is owner:
            return self.variables
        return self.parent.variables_of(owner) if self.parent else {}


class EvaluatedCall(NamedTuple):
    node: ast.Call
    frame: Environment
    arguments: list[Abstract]
    keywords: dict[str, Abstract]


class Install(NamedTuple):
    """A value stored under a name in a module or class. Either may be unknown."""

    owner: Scope | None
    name: str | None
    value: Abstract

    @property
    def replaces_a_def(self) -> bool:
        return bool(self.owner and self.name in self.owner.functions)


@dataclass
class SiteTrace:
    """What running a site does."""

    steps: list[Install | Opaque] = field(default_factory=list)
    """What it stores, and the statements that it runs for their effect, such as `__all__.append(name)`."""
    rounds: list[int] = field(default_factory=list)
    """If it is a loop, how many steps there were at the start of each round."""
    events: list[Opaque | Decorated] = field(default_factory=list)
    """Whatever may have an effect, in order."""
    obstacles: list[str] = field(default_factory=list)
    """Why the trace is incomplete. It goes on regardless, to see whether the site makes functions at all."""
    factories: list[Scope] = field(default_factory=list)
    tables: list[Ref] = field(default_factory=list)
    assumed: dict[Binding, Ref] = field(default_factory=dict)
    """The constants, tables and factories that are taken to be what their one binding made them."""
    references: list[Ref] = field(default_factory=list)
    """The variables and attributes that it reads, each of which raises if it is missing."""
    probed: list[tuple[Scope, str]] = field(default_factory=list)
    """The names that it looks for in a module or class, as `hasattr` does. The answers rest on the bindings alone."""
    executes: bool = False
    """Whether it hands the source of a function to `exec`."""

    @property
    def installs(self) -> list[Install]:
        return [step for step in self.steps if isinstance(step, Install)]

    @property
    def functions(self) -> list[Install]:
        return [install for install in self.installs if is_function(install.value)]


def layers(value: Made) -> tuple[list[Decorated], Def | Preset]:
    """The wrappers around a function, outermost first, and the function."""
    wrappers = []
    while isinstance(value, Decorated):
        wrappers.append(value)
        value = value.inner
    return wrappers, value


def parts_of(value: Abstract) -> list[Abstract]:
    """A value with its operands or items, and theirs in turn."""
    found, seen = [value], {id(value)}
    for whole in found:  # grows
        if isinstance(whole, Opaque | Container):
            parts = whole.parts.values() if isinstance(whole, Opaque) else [*whole.keys, *whole.items]
            found += (part for part in parts if id(part) not in seen)
            seen.update(map(id, parts))
    return found


def hand_over(value: Abstract) -> None:
    """Note that code which is not followed gets a value, and may change the lists, sets and dicts in it."""
    for part in parts_of(value) if isinstance(value, Container) else ():
        if isinstance(part, Container) and part.kind is not tuple:
            part.escaped = True


def is_function(value: Abstract) -> bool:
    """Whether a value is a function, method or property that the site has made."""
    return isinstance(value, Made) or (isinstance(value, Opaque) and bool(value.descriptor))


def holds_function(value: Abstract) -> bool:
    if isinstance(value, Container):
        return any(isinstance(item, Made) for item in value.items)
    return is_function(value)


def is_immutable(value: Abstract | None) -> bool:
    """Whether two evaluations of a value's code give objects that nothing but `is` tells apart."""
    if isinstance(value, Container):
        return value.kind is tuple and not value.lazy and all(map(is_immutable, value.items))
    return isinstance(value, Const | Ref | Fragment)
