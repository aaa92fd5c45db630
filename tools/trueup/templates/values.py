"""What the tracer knows about the objects that a site would create, and what the site would do with them."""

from __future__ import annotations

import ast
from dataclasses import dataclass, field
from typing import NamedTuple, TypeAlias

from trueup.analysis.scopes import Binding, Scope

IMPORTED = 10**9
"""The line that stands for the time after a module has run."""

Template: TypeAlias = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda


class Refusal(Exception):
    """Why code has to stay as it is."""


@dataclass(eq=False)
class Const:
    """A string, bytes, number, truth value, `None` or `...`."""

    value: object
    spelling: Code | None = None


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


@dataclass(eq=False)
class Code:
    """An expression whose result is not known, or an assignment, with the values of its operands."""

    node: ast.expr | ast.stmt
    scope: Scope
    parts: dict[ast.AST, Value] = field(default_factory=dict)
    repeatable: bool = False
    """Whether it only builds a decorator, so that it does not matter when or how often it runs."""
    descriptor: str = ""
    """`property` or `partialmethod`, if it makes a method that is reported but cannot be written as one `def`."""


@dataclass(eq=False)
class Container:
    """A tuple, list, set or dict. The items of a dict are its values."""

    kind: type
    items: list[Value]
    keys: list[Value] = field(default_factory=list)
    spelling: Code | None = None
    foreign: bool = False
    """Made before the site, so other code may hold it."""
    escaped: bool = False
    """Handed to code that may change it."""
    lazy: bool = False
    """Stands for an iterator or view, such as the result of `zip`."""
    once: bool = False
    """Whether it is an iterator, which one loop uses up."""
    spent: bool = False


@dataclass(eq=False)
class Function:
    """A `def` or lambda, with the variables that it closes over."""

    scope: Scope
    frame: Frame | None
    defaults: dict[ast.AST, Value]
    captured: dict[str, Value] = field(default_factory=dict)
    """The traced variables that it mentions, as they were when it was made."""
    attributes: dict[str, Value] = field(default_factory=dict)
    foreign: bool = False

    @property
    def node(self) -> Template:
        assert isinstance(self.scope.node, Template)
        return self.scope.node


@dataclass(eq=False)
class Partial:
    function: Value
    arguments: list[Value]
    keywords: dict[str, Value]
    attributes: dict[str, Value] = field(default_factory=dict)


@dataclass(eq=False)
class Wrapped:
    """The result of handing a function to a decorator."""

    inner: Stamped
    decorator: Value
    attributes: dict[str, Value] = field(default_factory=dict)


@dataclass(eq=False)
class Namespace:
    """The variables of a module or class: `globals()`, `locals()`, or the module itself."""

    scope: Scope


@dataclass(eq=False)
class Unknown:
    reason: str


class Text(NamedTuple):
    """Finished code for an expression."""

    code: str
    precedence: int


Stamped: TypeAlias = Function | Partial | Wrapped
Value: TypeAlias = Const | Ref | Code | Container | Stamped | Namespace | Unknown | Text


@dataclass(eq=False)
class Frame:
    """The variables of one run of a scope."""

    scope: Scope
    parent: Frame | None
    at: int
    """The line that the scope's file has reached."""
    variables: dict[str, Value] = field(default_factory=dict)

    def holder(self, owner: Scope) -> Frame | None:
        frame: Frame | None = self
        while frame and frame.scope is not owner:
            frame = frame.parent
        return frame


class Install(NamedTuple):
    """A value stored under a name in a module or class. Either may be unknown."""

    owner: Scope | None
    name: str | None
    value: Value


Step: TypeAlias = Install | Code
"""A `Code` is a statement that runs for its effect, such as `__all__.append(name)`."""


@dataclass
class Trace:
    """What running a site does."""

    steps: list[Step] = field(default_factory=list)
    events: list[Code | Wrapped] = field(default_factory=list)
    """Whatever may have an effect, in order."""
    obstacles: list[str] = field(default_factory=list)
    """Why the trace is incomplete. It goes on regardless, to see whether the site makes functions at all."""
    factories: list[Scope] = field(default_factory=list)
    tables: list[Ref] = field(default_factory=list)
    assumed: list[tuple[Binding, Ref]] = field(default_factory=list)
    """The constants, tables and factories that are taken to be what their one binding made them."""
    references: list[Ref] = field(default_factory=list)
    """The variables and attributes that it reads, each of which raises if it is missing."""
    executes: bool = False
    """Whether it hands the source of a function to `exec`."""

    @property
    def installs(self) -> list[Install]:
        return [step for step in self.steps if isinstance(step, Install)]


def layers(value: Stamped) -> tuple[list[Wrapped], Function | Partial]:
    """The wrappers around a function, outermost first, and the function."""
    wrappers = []
    while isinstance(value, Wrapped):
        wrappers.append(value)
        value = value.inner
    return wrappers, value


def holds_function(value: Value) -> bool:
    if isinstance(value, Container):
        return any(isinstance(item, Stamped) for item in value.items)
    return is_made(value)


def is_made(value: Value) -> bool:
    """Whether a value is a function, method or property that the site has made."""
    return isinstance(value, Stamped) or (isinstance(value, Code) and bool(value.descriptor))


def is_immutable(value: Value) -> bool:
    """Whether two evaluations of a value's code give objects that nothing but `is` tells apart."""
    if isinstance(value, Container):
        return value.kind is tuple and not value.lazy and all(map(is_immutable, value.items))
    return isinstance(value, Const | Ref | Text)
