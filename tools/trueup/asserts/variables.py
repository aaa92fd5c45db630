"""What holds for a variable, worked out once however often a long function binds and reads it."""

from __future__ import annotations

import ast
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import accumulate

from trueup.analysis.scopes import Binding, Scope
from trueup.asserts.file_context import FileContext
from trueup.syntax.nodes import Definition

_BINDS_ONLY_INSIDE = (ast.For, ast.AsyncFor, ast.Match, ast.If, ast.While)  # the last two through `:=`


class Variable:
    def __init__(self, file: FileContext, owner: Scope, name: str) -> None:
        self.owner = owner
        self.bindings = owner.bindings.get(name, [])
        self._file = file

    @staticmethod
    def of(file: FileContext, name: str, scope: Scope) -> Variable:
        owner = scope.owner(name)
        return file.once((Variable, owner, name), lambda: Variable(file, owner, name))

    @cached_property
    def values(self) -> list[ast.expr]:
        """What it is assigned, if plain assignments are all that bind it."""
        values = [binding.value for binding in self.bindings if binding.value]
        return values if len(values) == len(self.bindings) else []

    @cached_property
    def is_shared(self) -> bool:
        """Whether another function assigns to it, through `global` or `nonlocal`."""
        return any(binding.scope is not self.owner for binding in self.bindings)

    def is_bound_at(self, offset: int, scope: Scope) -> bool:
        """Whether reading it cannot raise NameError."""
        starts, furthest_ends, has_handler = self._stretches
        if starts and not has_handler and not self.owner.parent and scope.parent:
            return True  # the module has run by the time its functions do
        index = bisect_right(starts, offset)
        return index > 0 and offset < furthest_ends[index - 1]

    @cached_property
    def _stretches(self) -> tuple[list[int], list[int], bool]:
        """The stretches of text in which it is certainly bound, and whether an `except ... as` binds it."""
        source = self.owner.source
        if any(isinstance(binding.statement, ast.Delete) for binding in self.bindings):
            return [], [], False
        handlers = [binding.node for binding in self.bindings if isinstance(binding.node, ast.ExceptHandler)]
        # The end of a handler deletes its name.
        spans = sorted(map(source.span, handlers) if handlers else filter(None, map(self._stretch_of, self.bindings)))
        return [start for start, _ in spans], list(accumulate((end for _, end in spans), max)), bool(handlers)

    def _stretch_of(self, binding: Binding) -> tuple[int, int] | None:
        statement, scope = binding.statement, binding.scope
        assert isinstance(statement, ast.stmt | ast.expr)
        start, end = scope.source.span(statement)
        if isinstance(statement, ast.AnnAssign) and not statement.value:
            return None
        if statement is scope.node or isinstance(statement, _BINDS_ONLY_INSIDE):
            return start + 1, end
        reach = self._file.once(("reach", scope), lambda: dict(_reach(getattr(scope.node, "body", []))))
        is_compound = isinstance(statement, ast.With | ast.AsyncWith | Definition)
        return start + 1 if is_compound else end, scope.source.span(reach[statement])[1]


def _reach(block: Sequence[ast.stmt], last: ast.stmt | None = None) -> Iterator[tuple[ast.AST, ast.stmt]]:
    """Each statement with the last one that cannot run without it. The body of a `with` runs as if it stood outside."""
    for statement in block:
        yield statement, last or block[-1]
        if isinstance(statement, ast.With | ast.AsyncWith):
            yield from _reach(statement.body, last or block[-1])
        elif not isinstance(statement, Definition):
            for part in [statement, *getattr(statement, "handlers", ()), *getattr(statement, "cases", ())]:
                for field in ("body", "orelse", "finalbody"):
                    yield from _reach(getattr(part, field, ()))
