"""One file under check, and the facts about it and its project that several rewrites ask for."""

from __future__ import annotations

import ast
import re
from collections.abc import Callable
from functools import cached_property
from typing import Any, NamedTuple, TypeVar, cast

from trueup.analysis.scopes import Binding, Source
from trueup.asserts.classes import Classes, Family
from trueup.asserts.line_length import line_length
from trueup.asserts.methods import ALIASES, OPTIONAL, PARAMETERS
from trueup.asserts.places import Place, Stays, arguments_of
from trueup.diagnostics import Message
from trueup.editing.edits import Repair
from trueup.engine.checker import Context, Problem

Answer = TypeVar("Answer")

_INTROSPECTION = re.compile(
    r"(?=[cdefglpstv])\b(?:(?:locals|vars|dir)\(\)|f_locals|(?:f_|tb_|co_first)lineno|co_varnames|settrace|setprofile"
    r"|getrefcount|get_referrers|extract_stack|format_stack|print_stack)"
)
_LIFETIMES = re.compile(r"gc[._]collect|weakref|Weak[A-Z]|__del__|ResourceWarning|\bdel \w+\s*[,;#\n]")
_DECORATED_PROPERTY = re.compile(r"@[\w.]*property\b.*\n(?:\s*@.*\n)*\s*(?:async\s+)?def\s+(\w+)")
_ASSIGNED_PROPERTY = re.compile(r"\b(\w+)\s*=\s*[\w.]*property\(")


class Suite:
    def __init__(self, source: Source, context: Context) -> None:
        self.source = source
        self.context = context
        self.names = context.names
        self.project = context.project
        self.classes = Classes(source, context)
        self._answers: dict[object, Any] = {}

    def once(self, question: object, answer: Callable[[], Answer], meanwhile: Answer | None = None) -> Answer:
        """Work something out once per file. A question that leads back to itself is answered with `meanwhile`."""
        if question not in self._answers:
            self._answers[question] = meanwhile
            self._answers[question] = answer()
        return cast("Answer", self._answers[question])

    def problem(self, message: Message, place: Place, name: str, repair: Callable[[], Repair] | None = None) -> Problem:
        """A finding at a node, with its repair or the reason that there is none."""
        assert isinstance(place.node, ast.expr | ast.stmt)
        problem = Problem(message, self.source.span(place.node), place.scope.symbol, name)
        try:
            return problem._replace(repair=repair()) if repair else problem
        except Stays as reason:
            return problem._replace(help=f"not fixed: {reason}")

    def in_function(self, pattern: re.Pattern[str], place: Place) -> str:
        """The first match in the outermost function around a place, or nothing."""
        function = place.outermost_function
        if not function:
            return ""

        def search() -> str:
            start = self.source.line_starts[min(node.lineno for node in [function, *function.decorator_list]) - 1]
            match = pattern.search(self.source.text, start, self.source.span(function)[1] + 1)
            return match[0] if match else ""

        return self.once((pattern, function), search)

    def require_no_introspection(self, place: Place) -> None:
        if word := self.in_function(_INTROSPECTION, place):
            raise Stays(f"the function uses `{word}`, which can see how an assertion is written")

    def require_no_lifetime_test(self, place: Place) -> None:
        if self.in_function(_LIFETIMES, place):
            raise Stays("the test may depend on when an object is freed, and the new code would keep one alive")

    @cached_property
    def nearby(self) -> list[Source]:
        """This file and the project's modules that it imports."""
        found = [self.source]
        for bindings in self.source.scope.bindings.values():
            for binding in (binding for binding in bindings if isinstance(binding.node, ast.alias)):
                for target in self.names.follow(binding):
                    if isinstance(target, Source | Binding):
                        found.append(target if isinstance(target, Source) else target.scope.source)
        return list(dict.fromkeys(found))

    @cached_property
    def properties(self) -> set[str]:
        """The attributes that nearby code computes when they are read."""
        sources = [source for source in self.nearby if "property" in source.text]
        lines = (line for source in sources for line in source.lines if "property(" in line)
        decorated = (name for source in sources for name in _DECORATED_PROPERTY.findall(source.text))
        return {*decorated, *(name for line in lines for name in _ASSIGNED_PROPERTY.findall(line))}

    @cached_property
    def adds_notes(self) -> bool:
        """Whether the project attaches notes to exceptions."""
        return any(word in self.source.text or self.project.mentions(word) for word in ("add_note", "__notes__"))

    @cached_property
    def line_length(self) -> int:
        return line_length(self.source, self.project)


class Assertion(NamedTuple):
    """A call of one of TestCase's methods."""

    place: Place
    call: ast.Call
    receiver: ast.expr
    written: str
    """The method's name as it is spelt, which may be an old alias."""
    family: Family | None

    @property
    def method(self) -> str:
        return ALIASES.get(self.written, self.written)

    @property
    def statement(self) -> ast.Expr:
        parent = self.place.path[-2]
        if isinstance(parent, ast.Lambda):
            raise Stays("it is the body of a lambda, where a statement cannot stand")
        if not isinstance(parent, ast.Expr):
            raise Stays("it is part of a larger expression or statement")
        return parent

    def arguments(self) -> dict[str, ast.expr]:
        """The arguments by parameter. An optional one that is None is left out."""
        parameters = PARAMETERS[self.method]
        bound = arguments_of(self.call, parameters, sum(name not in OPTIONAL for name in parameters))
        return {
            name: value
            for name, value in bound.items()
            if not (name in OPTIONAL and isinstance(value, ast.Constant) and value.value is None)
        }

    def trusted(self) -> Family:
        """The receiver's family, once it is certain that the method is unittest's own."""
        if not self.family:
            raise Stays(f"the class of `{ast.unparse(self.receiver)[:40]}` is not known, and may override the method")
        self.family.require_unchanged(self.written)
        self.family.require(self.method)
        return self.family
