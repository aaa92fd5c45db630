"""One file under check, and the facts about it and its project that several rewrites ask for."""

from __future__ import annotations

import ast
import re
from functools import cached_property

from trueup.analysis.references import Place
from trueup.analysis.scopes import Binding, Source
from trueup.asserts.project_settings import PytestConfig, line_length
from trueup.asserts.safety.overrides import Hierarchies
from trueup.diagnostics import Message
from trueup.editing.edits import Declined
from trueup.engine.checker import Context, Problem
from trueup.syntax.memo import Memo
from trueup.syntax.nodes import first_line

# Ways to see local variables, line numbers or reference counts. The lookahead only makes the search faster.
_INTROSPECTION = re.compile(
    r"(?=[cdefglpstv])\b(?:(?:locals|vars|dir)\(\)|f_locals|(?:f_|tb_|co_first)lineno|co_varnames|settrace|setprofile"
    r"|getrefcount|get_referrers|extract_stack|format_stack|print_stack)"
)
# `gc.collect()`, `weakref.ref(a)`, `del a`
_LIFETIMES = re.compile(r"gc[._]collect|weakref|Weak[A-Z]|__del__|ResourceWarning|\bdel \w+\s*[,;#\n]")
# `@cached_property` above `def size`, and `size = property(...)`
_DECORATED_PROPERTY = re.compile(r"@[\w.]*property\b.*\n(?:\s*@.*\n)*\s*(?:async\s+)?def\s+(\w+)")
_ASSIGNED_PROPERTY = re.compile(r"\b(\w+)\s*=\s*[\w.]*property\(")


class FileContext:
    def __init__(self, source: Source, context: Context) -> None:
        self.source = source
        self.context = context
        self.names = context.names
        self.project = context.project
        self.options = context.options
        self.is_idiomatic: bool = context.options["idiomatic"]
        self.hierarchies = Hierarchies(source, context)
        self.pytest = PytestConfig(source, context.project)
        self.once = Memo()
        """Like `Source.once`, for answers that rest on other files too."""

    def problem(self, message: Message, place: Place, name: str) -> Problem:
        assert isinstance(place.node, ast.expr | ast.stmt)
        return Problem(message, self.source.span(place.node), place.scope.symbol, name)

    def search_function(self, pattern: str | re.Pattern[str], place: Place) -> str:
        """The first match in the outermost function around a place, or nothing."""
        if not (function := place.outermost_function):
            return ""

        def search() -> str:
            start, end = self.source.line_starts[first_line(function) - 1], self.source.span(function)[1] + 1
            match = re.compile(pattern).search(self.source.text, start, end)
            return match[0] if match else ""

        return self.once((pattern, function), search)

    def require_no_introspection(self, place: Place) -> None:
        if word := self.search_function(_INTROSPECTION, place):
            raise Declined(f"the function uses `{word}`, which can see how an assertion is written")

    def require_no_lifetime_test(self, place: Place) -> None:
        if self.search_function(_LIFETIMES, place):
            raise Declined("the test may depend on when an object is freed, and the new code would keep one alive")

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
