"""Where Python's arithmetic differs from that of PyTorch's symbolic numbers, or from ONNX's, which raises no errors."""

from __future__ import annotations

import builtins
import contextlib
import functools
import operator
from collections.abc import Callable, Iterator
from typing import Any

import torch

from trueup_onnx.capture.control_flow import definitions, iterables, raising
from trueup_onnx.capture.control_flow.session import Session, call_definition, current
from trueup_onnx.torch_internals import shapes
from trueup_onnx.torch_internals.patches import patched
from trueup_onnx.torch_internals.shapes import Symbolic

_min, _max = min, max  # `torch.export` replaces these while it runs


@contextlib.contextmanager
def following_python(session: Session) -> Iterator[None]:
    def checked(divide: Callable[[Any, Any], Any], *, is_reflected: bool) -> Callable[[Any, Any], Any]:
        """Under a handler, whether a symbolic divisor is 0 is a decision."""

        def dividing(number: Any, other: Any) -> Any:
            divisor = number if is_reflected else other
            is_open = isinstance(divisor, Symbolic) and not isinstance(other, torch.Tensor)
            is_handled = is_open and session.tape.is_recording() and raising.is_handled(session, ZeroDivisionError)
            if is_handled and session.decide(divisor == 0):
                session.models_own.append(error := ZeroDivisionError("division by zero"))
                raise error
            return divide(number, other)

        return dividing

    with contextlib.ExitStack() as stack:
        for kind in (torch.SymInt, torch.SymFloat):
            for name in (f"__{side}{each}__" for side in ("", "r") for each in ("truediv", "floordiv", "mod")):
                if name in vars(kind):
                    stack.enter_context(patched(kind, name, checked(vars(kind)[name], is_reflected=name[2] == "r")))
            stack.enter_context(patched(kind, "__divmod__", lambda a, b: (a // b, a % b)))
            stack.enter_context(patched(kind, "__rdivmod__", lambda b, a: (a // b, a % b)))
        for name in ("__trunc__", "__floor__", "__ceil__", "__round__"):
            stack.enter_context(patched(torch.SymFloat, name, _rounding(session, vars(torch.SymFloat)[name])))
        for name in ("eq", "ne", "lt", "le", "gt", "ge", "add", "sub", "mul"):
            for special in {f"__{name}__", f"__r{name}__"} & vars(torch.SymFloat).keys():
                stack.enter_context(patched(torch.SymFloat, special, _minding_nan(special)))
        stack.enter_context(
            patched(torch.SymFloat, "is_integer", lambda x: (_as_tensor(x, torch.float64).frac() == 0).item())
        )
        for name in ("__eq__", "__ne__", "__xor__"):
            stack.enter_context(patched(torch.SymBool, name, _comparing_tests(name)))
        for name, method in _OF_INTEGERS.items():
            stack.enter_context(patched(torch.SymInt, name, method))
        for name in ("__mul__", "__rmul__"):
            stack.enter_context(patched(torch.SymInt, name, _repeating(vars(torch.SymInt)[name])))
        stack.enter_context(patched(builtins, "min", _extreme(_min, shapes.minimum, operator.lt)))
        stack.enter_context(patched(builtins, "max", _extreme(_max, shapes.maximum, operator.gt)))
        yield


def _minding_nan(name: str) -> Callable[[Any, Any], Any]:
    """To sympy, `x != x` is false and `x - x` is 0. Where it drops a float from data so, tensors do the arithmetic."""
    calculate = vars(torch.SymFloat)[name]

    def calculating(number: Any, other: Any) -> Any:
        result = calculate(number, other)
        if result is NotImplemented or isinstance(result, torch.Tensor) or not current().tape.is_recording():
            return result
        if (
            shapes.hint(number) is None
            and shapes.expression(number).free_symbols - shapes.expression(result).free_symbols
        ):
            return getattr(_as_tensor(number, torch.float64), name)(_as_tensor(other, torch.float64)).item()
        return result

    return calculating


def _comparing_tests(name: str) -> Callable[[Any, Any], Any]:
    """sympy cannot reason about an equation of two tests."""
    compare = getattr(torch.SymBool, name, lambda first, second: NotImplemented)
    negated: Callable[[Any], Any] = torch.sym_not

    def comparing(first: Any, second: Any) -> Any:
        if type(second) not in (torch.SymBool, bool):
            return compare(first, second)
        same = (first & second) | negated(first | second)
        return same if name == "__eq__" else negated(same)

    return comparing


def _power_of_two(exponent: Any) -> Any:
    if not isinstance(exponent, torch.SymInt):
        return 1 << exponent
    power = (2 ** _as_tensor(exponent, torch.int64)).item()
    shapes.assume(power >= 1)
    return power


def _bit_length(number: Any) -> Any:
    return (torch.tensor([1 << bit for bit in range(63)]) <= abs(number)).sum().item()


_OF_INTEGERS: dict[str, Callable[..., Any]] = {
    "__lshift__": lambda a, b: a * _power_of_two(b),
    "__rlshift__": lambda b, a: a * _power_of_two(b),
    "__rshift__": lambda a, b: a // _power_of_two(b),
    "__rrshift__": lambda b, a: a // _power_of_two(b),
    "bit_length": _bit_length,
}


def _repeating(multiply: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
    """`[x] * n` is a list of dynamic length, unless each of a few values of n can have a path."""

    def multiplying(number: Any, other: Any) -> Any:
        if type(other) is list and other and not iterables.has_few_values(number):
            return call_definition(definitions.repeated, other, number)
        return multiply(number, other)

    return multiplying


def _rounding(session: Session, method: Callable[..., Any]) -> Callable[..., Any]:
    def rounded(number: torch.SymFloat, *args: Any) -> Any:
        if shapes.hint(number) is None and session.tape.is_recording() and _handles_domain_errors(session):
            session.refuse_path("the model handles the error that rounding NaN or inf raises, and ONNX cannot")
        return method(number, *args)

    return rounded


def _handles_domain_errors(session: Session) -> bool:
    return any(raising.is_handled(session, kind) for kind in (ValueError, OverflowError))


def _extreme(
    plain: Callable[..., Any], of_sizes: Callable[[Any, Any], Any], beats: Callable[[Any, Any], Any]
) -> Callable[..., Any]:
    """`min` or `max`, which keep the first of two values unless the second beats it, as it cannot if one is NaN."""

    def of_two(first: Any, second: Any) -> Any:
        kinds = type(first), type(second)
        if torch.SymInt in kinds and {*kinds} <= {int, torch.SymInt}:
            return of_sizes(first, second)
        tensors = [each for each in (first, second) if isinstance(each, torch.Tensor)]
        if len(tensors) == 1:  # as a decision, each `max(x.std(), 1e-6)` would double the number of paths
            dtype = torch.result_type(first, second)
            first, second = (_as_tensor(each, dtype) for each in (first, second))
            return torch.where(beats(second, first), second, first)
        return plain(first, second)

    def extreme(*args: Any, **options: Any) -> Any:
        items = args if len(args) != 1 or options else [*args[0]]
        if not options and any(isinstance(each, torch.SymInt | torch.Tensor) for each in items):
            return functools.reduce(of_two, items)
        return plain(*args, **options) if options else plain(items)

    return extreme


def _as_tensor(value: Any, dtype: torch.dtype) -> torch.Tensor:
    return value.to(dtype) if isinstance(value, torch.Tensor) else torch.scalar_tensor(value, dtype=dtype)


def with_domain(function: Callable[..., Any]) -> Callable[..., Any]:
    """For `math.sqrt` and its like."""

    def checked(*args: Any) -> Any:
        session = current()
        is_symbolic = any(isinstance(each, Symbolic | torch.Tensor) for each in args)
        if is_symbolic and _handles_domain_errors(session):
            session.refuse_path("the model handles the error that `math` raises for some numbers, and ONNX cannot")
        return function(*args)

    return checked
