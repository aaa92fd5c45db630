"""Checks the tests that PyTorch makes on sizes inside an operator.

The graph holds the operator itself, so such a test picks no path. But the formula for the result's shape may hold on
one side only, and PyTorch would from then on take that side for granted, also in answering the model's own tests.

So each test is answered for the example and then forgotten, and the operator is run on meta tensors on its other side:

- If it fails there, the test is a precondition, and becomes a fact.
- If a size of the result differs from its formula, it gets a new symbol, and the file reads it from the result.
- If the number of results or of their dimensions differs, the model is refused. `capture/splitting` keeps
  the usual ways to split and squeeze from getting here.
"""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Hashable
from typing import Any, NamedTuple

import sympy
import torch

from trueup_onnx.capture.sizes.formulas import Point, formulas_of
from trueup_onnx.capture.sizes.inputs import InputSizes
from trueup_onnx.capture.sizes.probing import run_at, tensors_in
from trueup_onnx.torch_internals import pytree, shapes, tensors
from trueup_onnx.torch_internals.operators import schema
from trueup_onnx.torch_internals.patches import Call, Question
from trueup_onnx.torch_internals.shapes import Expression, ShapeEnv

# Their results have the sizes that they are given. Any test that is no check is about strides, and needs no probe.
_GIVEN_SHAPE = frozenset(
    f"aten::{name}"
    for name in [
        "contiguous",
        "layer_norm",
        "linear",
        "permute",
        "reshape",
        "softmax",
        "t",
        "to",
        "transpose",
        "unsqueeze",
        "view",
    ]
)
Place = tuple[int, int]
"""The number of a result and of its dimension."""
Shapes = list[tuple[int, ...]]


class Test(NamedTuple):
    condition: Expression
    """As it holds in the example."""
    is_check: bool


class Audit:
    """Watches the operators of one capture."""

    def __init__(self, inputs: InputSizes, refuse: Callable[[str, str], Any]) -> None:
        self._inputs, self._refuse = inputs, refuse
        self._tests: dict[Test, ShapeEnv] | None = None
        self._has_defaulted = self._follows_example = False
        self._verdicts: dict[Hashable, dict[Place, Expression]] = {}

    @property
    def is_inside_operator(self) -> bool:
        return self._tests is not None

    def answer(self, question: Question) -> Any:
        """The example's answer to an open question inside an operator."""
        environment, asked, hint, is_check = question
        if not asked.free_symbols:
            return None
        if self._tests is None:
            if hint is not None and not isinstance(hint, bool):
                self._fix_ingredients(environment, asked)
            return None
        if hint is None:
            if (known := shapes.known_value(environment, asked)) is not None:
                return known
            if (hint := _guess(question)) is None:
                return None
        condition = (asked if hint else sympy.Not(asked)) if isinstance(hint, bool) else sympy.Eq(asked, hint)
        self._tests[Test(condition, is_check)] = environment
        return hint

    def settle(self, environment: ShapeEnv, test: Expression, hint: Any, default: bool) -> bool | None:
        """The answer to a test that gets a default unless it can be proved, if that is plain without a proof."""
        if isinstance(hint, bool) and hint == default:
            return default
        for asked, _ in self._tests or ():  # an operator must find its own answers again
            for outcome, condition in ((True, test), (False, sympy.Not(test))):
                if condition in (asked, getattr(asked, "reversed", None)):
                    return outcome
        if self._follows_example and hint is not None and test.free_symbols:
            return bool(self.answer(Question(environment, test, hint, is_check=False)))
        self._has_defaulted |= hint is not None
        return default if formulas_of(environment).may_be(test, default) else None

    def _fix_ingredients(self, environment: ShapeEnv, number: Expression) -> None:
        """A number becomes a constant of the graph. Left to PyTorch, `n // 2` would leave n dynamic, at 6 or 7."""
        if shapes.known_value(environment, number) is not None:
            return
        formulas = formulas_of(environment)
        for symbol in formulas.ingredients(number)[0]:
            if not self._inputs.is_input(symbol):
                self._refuse(
                    "a dynamic size must be a constant here", "calculate with tensors, or leave the size static"
                )
            shapes.add_fact(environment, sympy.Eq(symbol, formulas.example_value(symbol)))

    def call(self, call: Call) -> Any:
        outer, self._tests = self._tests, {}
        try:
            result, tests = self._record(call), [*self._tests.items(), *_silent_tests(call).items()]
            if schema(call.operator).name in _GIVEN_SHAPE:
                tests = [(test, environment) for test, environment in tests if test.is_check]
            return self._audited(call, result, tests[0][1], [test for test, _ in tests]) if tests else result
        finally:
            self._tests = outer

    def _record(self, call: Call) -> Any:
        """If the defaults do not fit the example, as when a dynamic size of 1 is broadcast, try its own answers."""
        self._has_defaulted = False
        try:
            return call.record()
        except Exception:
            if not self._has_defaulted or self._follows_example:
                raise
        self._follows_example = True
        try:
            return call.record()
        finally:
            self._follows_example = False

    def _audited(self, call: Call, result: Any, environment: ShapeEnv, tests: list[Test]) -> Any:
        leaves, structure = pytree.tree_flatten(result)
        results = tensors_in(leaves)
        arguments = map(_signature, pytree.tree_leaves((call.args, call.kwargs)))
        key = environment, shapes.knowledge(environment), call.operator, *arguments
        if key not in self._verdicts:
            self._verdicts[key] = {
                place: shapes.new_symbol(from_data=_is_from_data(results[place[0]].shape[place[1]]))
                for place in sorted(self._probe(call, results, environment, tests))
            }
        if not (symbols := self._verdicts[key]):
            return result
        shapes.forget_results(environment)
        numbers = iter(range(len(results)))
        leaves = [_resized(x, next(numbers), symbols) if isinstance(x, torch.Tensor) else x for x in leaves]
        result = pytree.tree_unflatten(leaves, structure)
        call.replace_result(result)
        return result

    def _probe(self, call: Call, results: list[torch.Tensor], environment: ShapeEnv, tests: list[Test]) -> set[Place]:
        """Learn the preconditions, and return the sizes whose formulas do not always hold."""
        wrong: set[Place] = set()
        # Equations come first, so that the sizes which they tie move together in the later probes.
        for asked, is_check in sorted(tests, key=lambda test: not isinstance(test.condition, sympy.Eq)):
            is_equation = isinstance(asked, sympy.Eq)
            points = list(formulas_of(environment).search(asked, False, _kind_of_point(call, asked)))
            runs = [(point, found) for point in points if (found := _shapes_at(call, point)) is not None]
            if is_equation and self._inputs.can_state(asked):
                runs = [(point, found) for point, found in runs if not _is_broadcast(asked, point)]
            if not runs and (is_check or (is_equation and points)):
                _learn(environment, asked)
            for point, found in runs:
                if [len(shape) for shape in found] != [x.ndim for x in results]:
                    reason = f"what {call.operator} returns has another length or rank, depending on a dynamic size"
                    self._refuse(reason, "call the tensor's method of that name, or state the range in a Dim")
                wrong |= _differences(results, found, point)
        return wrong


def _learn(environment: ShapeEnv, precondition: Expression) -> None:
    """From `batch * length != 0` PyTorch would not conclude that `x[:, -1:]` has a size of 1."""
    shapes.add_fact(environment, precondition)
    for symbol in sorted(precondition.free_symbols, key=str):
        with contextlib.suppress(ZeroDivisionError):
            if (
                shapes.bounds(environment, symbol)[0] == 0
                and precondition.xreplace({symbol: sympy.S.Zero}) is sympy.false
            ):
                shapes.add_fact(environment, symbol >= 1)


def _silent_tests(call: Call) -> dict[Test, ShapeEnv]:
    """`squeeze` takes a dynamic size to be other than 1, without asking."""
    if (
        not call.operator.__name__.startswith(("squeeze.", "squeeze_copy."))
        or (environment := shapes.environment(call.args[0])) is None
    ):
        return {}
    sizes = (shapes.expression(size) for size in call.args[0].shape)
    return {Test(sympy.Ne(size, 1), is_check=False): environment for size in sizes if size.free_symbols}


def _guess(question: Question) -> Any:
    """An answer for sizes that are read from data. Any will do that lets the operator go on, since it is audited."""
    asked, formulas = question.expression, formulas_of(question.environment)
    if not all(symbol.is_integer for symbol in asked.free_symbols):
        return None
    if question.is_check:
        return formulas.suppose(asked, True) or None
    if isinstance(asked, sympy.Eq | sympy.Ne) and asked.rhs not in (0, 1):  # most often a check that two sizes match
        formulas.suppose(asked, isinstance(asked, sympy.Eq))
    return Point(formulas, {}).value(asked)


def _is_from_data(size: int | torch.SymInt) -> bool:
    return shapes.hint(size) is None


def _signature(argument: Any) -> Hashable:
    if isinstance(argument, torch.Tensor):
        return tuple(map(shapes.expression, argument.shape)), argument.dtype
    return shapes.expression(argument) if isinstance(argument, shapes.Symbolic) else repr(argument)


def _operand_sizes(call: Call) -> set[Expression]:
    leaves = pytree.tree_leaves((call.args, call.kwargs))
    numbers = [size for x in leaves for size in (x.shape if isinstance(x, torch.Tensor) else [x])]
    return {shapes.expression(x) for x in numbers if isinstance(x, torch.SymInt)}


def _kind_of_point(call: Call, condition: Expression) -> Callable[[Point], Hashable]:
    """Points are alike if they change the same size in the same direction, and make the same operand sizes 0 or 1."""
    sizes = _operand_sizes(call)

    def kind(point: Point) -> Hashable:
        changed = [(symbol, size > point.formulas.example_value(symbol)) for symbol, size in point.changes.items()]
        return *changed, *(min(point.value(size), 2) for size in sizes if point.holds(size) is not None)

    return kind


def _is_broadcast(equation: Expression, point: Point) -> bool:
    return any(point.value(side) == 1 for side in equation.args if side.free_symbols)


def _shapes_at(call: Call, point: Point) -> Shapes | None:
    run = run_at(point, call.operator, call.args, call.kwargs)
    return None if run is None else [tuple(x.shape) for x in run.results]


def _differences(results: list[torch.Tensor], found: Shapes, point: Point) -> set[Place]:
    return {
        (index, dim)
        for index, (x, shape) in enumerate(zip(results, found, strict=True))
        for dim, size in enumerate(map(shapes.expression, x.shape))
        if point.holds(size) is None or point.value(size) != shape[dim]
    }


def _resized(x: torch.Tensor, index: int, symbols: dict[Place, Expression]) -> torch.Tensor:
    """A fake tensor with these symbols among its sizes."""
    environment, sizes = shapes.environment(x), list(x.shape)
    assert environment is not None
    for (number, dim), symbol in symbols.items():
        if number == index:
            value = shapes.hint(sizes[dim])
            if not shapes.is_declared(environment, symbol):
                shapes.declare(environment, symbol, value)
            sizes[dim] = shapes.as_symint(environment, symbol, value)
    return tensors.with_sizes(x, sizes)
