"""Keeps the formulas of sizes short, and evaluates them at other sizes than the example's.

sympy's time grows exponentially with the nesting of `//`, `%` and `max`, and each padded layer nests them once more.
So a nested term is replaced by a symbol of its own. The graph is unaffected: it records the arithmetic itself.
"""

from __future__ import annotations

import functools
import weakref
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from typing import Any

import sympy

from trueup_onnx.torch_internals import shapes
from trueup_onnx.torch_internals.shapes import Expression, ShapeEnv

_GUESS = 24  # large enough for most kernels, and with many divisors
_SMALL = range(18)
_STEPS = (*range(1, 18), 32, 64, 128)
_POWERS = [2**power for power in range(5, 25)]
_instances: weakref.WeakKeyDictionary[ShapeEnv, Formulas] = weakref.WeakKeyDictionary()


def formulas_of(environment: ShapeEnv) -> Formulas:
    if environment not in _instances:
        _instances[environment] = Formulas(weakref.proxy(environment))
    return _instances[environment]


class Point(dict[str, Any]):
    """The value of each symbol, by name, when some free sizes differ from the example's. It is filled on demand."""

    def __init__(self, formulas: Formulas, changes: Mapping[Expression, int]) -> None:
        super().__init__((symbol.name, size) for symbol, size in changes.items())
        self.formulas, self.changes = formulas, changes

    def __missing__(self, name: str) -> Any:
        symbol = self.formulas.symbols[name]
        formula = self.formulas.definition(symbol)
        value = self[name] = self.formulas.example_value(symbol) if formula is None else self.value(formula)
        return value

    def value(self, formula: Expression) -> Any:
        return self.formulas.function(formula)(self)

    def holds(self, test: Expression) -> bool | None:
        """`None` if the test cannot be evaluated here, as after a division by zero."""
        try:
            return bool(self.value(test))
        except (ArithmeticError, ValueError):
            return None


class Formulas:
    """The abbreviations of one capture, and a search for sizes."""

    def __init__(self, environment: ShapeEnv) -> None:
        self.environment = environment
        self.symbols: dict[str, Expression] = {}
        self._definitions: dict[Expression, Expression] = {}
        self._guesses: dict[Expression, int] = {}
        self.abbreviations: dict[Expression, Expression] = {}
        """The symbol for each term. One that was made on one side of a branch has that side's range, and must go."""
        self._outcomes: dict[Hashable, bool] = {}
        self._functions: dict[Expression, Callable[[Point], Any]] = {}

    def shortened(self, formula: Expression) -> Expression:
        """The formula with a symbol in place of each nested term. Equal terms get the same symbol."""
        terms = _nested_terms(formula)
        for term in terms:
            if term not in self.abbreviations:
                self.abbreviations[term] = self._define(term, has_its_range=True)
        return formula.xreplace({term: self.abbreviations[term] for term in terms}) if terms else formula

    def alias(self, formula: Expression) -> Expression:
        """A new symbol for a formula, of which PyTorch knows only that it is not negative."""
        return self._define(formula, has_its_range=False)

    def _define(self, formula: Expression, *, has_its_range: bool) -> Expression:
        value = formula.xreplace(shapes.example_values(self.environment))
        symbol = shapes.new_symbol(
            from_data=not value.is_number, nonnegative=formula.is_nonnegative or not has_its_range
        )
        self._definitions[symbol] = formula
        shapes.declare(
            self.environment, symbol, int(value) if value.is_number else None, formula if has_its_range else None
        )
        return symbol

    def _from_data(self, symbols: Iterable[Expression]) -> list[Expression]:
        return [symbol for symbol in symbols if symbol not in shapes.example_values(self.environment)]

    def function(self, formula: Expression) -> Callable[[Point], Any]:
        if formula not in self._functions:
            self.symbols.update((symbol.name, symbol) for symbol in formula.free_symbols)
            self._functions[formula] = shapes.as_function(formula)
        return self._functions[formula]

    def example_value(self, symbol: Expression) -> int:
        """For a size that is read from a tensor's contents, this is a guess."""
        known = shapes.example_values(self.environment).get(symbol)
        if known is not None:
            return int(known)
        low, high = shapes.bounds(self.environment, symbol)
        return int(sorted([low, self._guesses.get(symbol, _GUESS), high])[1])

    def definition(self, symbol: Expression) -> Expression | None:
        """What a symbol follows from, or `None` if it is free."""
        if symbol in self._definitions:
            return self._definitions[symbol]
        equal = shapes.replacements(self.environment).get(symbol)
        # With `width = 4 * n` and n defined by the width, neither could be worked out.
        return equal if equal is not None and equal.free_symbols.isdisjoint(self._definitions) else None

    def ingredients(self, formula: Expression) -> tuple[list[Expression], set[int]]:
        """The free symbols that a formula follows from, and the numbers that occur on the way."""
        free, numbers, pending = [], set(), [formula]
        seen: set[Expression] = set()
        while pending:
            part = pending.pop()
            numbers |= {abs(int(number)) for number in part.atoms(sympy.Number) if number.is_finite}
            for symbol in part.free_symbols - seen:
                seen.add(symbol)
                if (definition := self.definition(symbol)) is None:
                    free.append(symbol)
                else:
                    pending.append(definition)
        return sorted(free, key=str), numbers

    def search(
        self, test: Expression, outcome: bool, kind: Callable[[Point], Hashable] = lambda point: None
    ) -> Iterator[Point]:
        """Sizes near the example's at which a test has this outcome, and the known facts still hold.

        The search is not exhaustive. Of the points of one `kind`, it yields the first.
        """
        free, numbers = self.ingredients(test)
        if not free or not all(symbol.is_integer for symbol in free):
            return
        example = Point(self, {})
        numbers |= {example.value(symbol) for symbol in free}
        if isinstance(test, sympy.Rel):
            numbers |= {int(example.value(side)) for side in test.args if example.holds(side) is not None}
        marks = frozenset(numbers)
        changes = [{symbol: size} for symbol in free for size in _candidates(example.value(symbol), marks)]
        if len(free) > 1:  # as for a product that must be 1
            changes += [dict.fromkeys(free, size) for size in (1, 2, *_POWERS[::3])]
        limits = {symbol: shapes.bounds(self.environment, symbol) for symbol in free}
        facts, seen = shapes.facts(self.environment), set()
        for change in changes:
            point = Point(self, change)
            if (
                all(limits[symbol][0] <= size <= limits[symbol][1] for symbol, size in change.items())
                and point.holds(test) is outcome
                and (its_kind := kind(point)) not in seen
                and not any(point.holds(fact) is False and example.holds(fact) for fact in facts)
            ):
                seen.add(its_kind)
                yield point

    def may_be(self, test: Expression, outcome: bool) -> bool:
        """Whether there are sizes, as far as a search finds, at which a test has this outcome."""
        key = test, outcome, shapes.knowledge(self.environment)
        if key not in self._outcomes:
            self._outcomes[key] = next(self.search(test, outcome), None) is not None
        return self._outcomes[key]

    def suppose(self, test: Expression, outcome: bool) -> bool:
        """Try to guess the sizes that are read from data so that a test has this outcome."""
        if Point(self, {}).holds(test) is outcome:
            return True
        for point in self.search(test, outcome, kind=lambda point: tuple(point.changes)):
            if len(self._from_data(point.changes)) == len(point.changes):
                self._guesses.update(point.changes)
                return True
        return False

    def example_where(self, test: Expression) -> dict[Expression, int] | None:
        """Other example values, for every symbol that has one, at which a test holds."""
        point = next(self.search(test, True), None)
        symbols = shapes.example_values(self.environment)
        if point is None or any(point.holds(symbol) is None for symbol in symbols):
            return None
        return {symbol: point.value(symbol) for symbol in symbols}


@functools.lru_cache(4096)
def _nested_terms(formula: Expression) -> tuple[Expression, ...]:
    """Such as `(h % 4) // 2` and `ceil(h / 2)`, but not `(h - 1) // 2`."""
    if formula.is_Add or formula.is_Mul or formula.is_Pow:
        return tuple(term for part in formula.args for term in _nested_terms(part))
    is_nested = formula.is_integer and any(isinstance(x, sympy.Expr) and not x.is_polynomial() for x in formula.args)
    return (formula,) if is_nested else ()


@functools.lru_cache(1024)
def _candidates(example: int, numbers: frozenset[int]) -> list[int]:
    """Small sizes, those near the example's or near a number of the formula, and large ones. The nearest are first."""
    sizes = {*_SMALL, *_POWERS, 2 * example, *(example + sign * step for step in _STEPS for sign in (1, -1))}
    sizes |= {number + step for number in numbers for step in (-1, 0, 1)}
    return sorted((size for size in sizes if 0 <= size < 2**31), key=lambda size: abs(size - example))
