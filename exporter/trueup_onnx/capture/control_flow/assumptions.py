"""What holds on the path that is being traced, and sizes at which a model would take that path."""

from __future__ import annotations

import contextlib
from collections.abc import Callable

import sympy

from trueup_onnx.capture.sizes.formulas import formulas_of
from trueup_onnx.torch_internals.calls import unwatched
from trueup_onnx.torch_internals.facts import Facts
from trueup_onnx.torch_internals.shapes import Expression


class Assumptions:
    """PyTorch's operators check sizes against hints, so on a side that the example does not take those must move."""

    def __init__(self, facts: Facts) -> None:
        self.facts = facts
        self._taken: list[Expression] = []
        self.off_example = False
        """Whether the example may not take this path. Its sizes then need not pass the checks there."""

    def known(self, test: Expression) -> bool | None:
        found = self.facts.value(test)
        return None if found is None else bool(found)

    def hinted(self, test: Expression) -> bool | None:
        """The test's answer at the hints, if they give one whatever the numbers from data are."""
        hints = dict(self.facts.hints)
        if test.free_symbols <= hints.keys() or test.free_symbols.isdisjoint(hints):
            return _holds(test, hints)
        with contextlib.suppress(ZeroDivisionError, TypeError):
            return self.known(test.xreplace(hints))
        return None

    @unwatched
    def assume(self, test: Expression, answer: bool = True) -> None:
        if not all(symbol.is_integer for symbol in test.free_symbols):
            self.facts.add(test, narrow=False) if answer else self.facts.deny(test)
            return
        fact = test if answer else sympy.Not(test)
        fact = fact.to_nnf(simplify=False) if isinstance(fact, sympy.Not) else fact
        self._taken.append(fact)
        for part in sympy.And.make_args(fact):
            if self.known(part) is None:
                narrow = self.hinted(part) is not False or self.move_hints(part)
                self.facts.add(self._as_bound(part), narrow=narrow and part.is_Relational)
        if self.known(test) is None:
            self.facts.add(test, narrow=False) if answer else self.facts.deny(test)

    def save(self) -> Callable[[], None]:
        restore_facts, count, off_example = self.facts.save(), len(self._taken), self.off_example

        def restore() -> None:
            restore_facts()
            del self._taken[count:]
            self.off_example = off_example

        return restore

    def _as_bound(self, fact: Expression) -> Expression:
        """`n != 0` as `n > 0`, from which PyTorch concludes more."""
        if isinstance(fact, sympy.Ne) and fact.rhs.is_number and fact.lhs.is_Symbol:
            lower, upper = self.facts.bounds(fact.lhs)
            if upper - lower == 1:
                return sympy.Eq(fact.lhs, lower + upper - fact.rhs)
            if fact.rhs == lower:
                return sympy.Gt(fact.lhs, fact.rhs)
        return fact

    def move_hints(self, fact: Expression) -> bool:
        """Look for sizes that take this path and at which a relation holds, and say whether some were found."""
        self.off_example = True
        hints = dict(self.facts.hints)
        taken = [test for test in self._taken if _holds(test, hints)]
        for point in formulas_of(self.facts.environment).search(fact, True, lambda point: tuple(point.changes.items())):
            if all(point.holds(test) for test in taken) and all(point.holds(symbol) is not None for symbol in hints):
                self.facts.move({symbol: point.value(symbol) for symbol in hints})
                return True
        return False


def _holds(test: Expression, sizes: dict[Expression, Expression]) -> bool | None:
    with contextlib.suppress(ZeroDivisionError, TypeError):
        return bool(test.xreplace(sizes)) if test.free_symbols <= sizes.keys() else None
    return None
