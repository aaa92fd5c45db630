"""Spares PyTorch working out the sizes of a result that it has worked out before.

That takes it milliseconds for each operator, and most calls are repeats: layers are alike, and code with decisions is
run several times. PyTorch's own cache is too slow for dynamic sizes, and does not know that facts are taken back.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Hashable
from typing import Any, NamedTuple

import torch

from trueup_onnx.aten.autocast import active_devices
from trueup_onnx.capture.sizes.probing import tensors_in
from trueup_onnx.torch_internals import shapes, tensors
from trueup_onnx.torch_internals.operators import schema
from trueup_onnx.torch_internals.patches import Call
from trueup_onnx.torch_internals.shapes import Expression, ShapeEnv
from trueup_onnx.torch_internals.tensors import Layout, storage_id

_PLAIN = (type(None), bool, int, float, str, torch.dtype, torch.device, torch.layout, torch.memory_format)


class _Result(NamedTuple):
    facts: frozenset[Any]
    """Those that were known after the call. It may have relied on any of them, and may have added some."""
    layout: Layout
    is_view: bool
    """Of the first operand."""


class _NotRepeatable(Exception):
    pass


class Repeats:
    """Remembers the calls that give one tensor, whose sizes follow from those of the operands."""

    def __init__(self, make_call: Callable[[Call], Any]) -> None:
        self._make_call = make_call
        self._results: dict[Hashable, list[_Result]] = defaultdict(list)
        self._latest: tuple[Hashable, frozenset[Any]] = None, frozenset()

    def call(self, call: Call) -> Any:
        first: Any = next(iter(tensors_in(call.args[:1])), None)
        environment = shapes.environment(first)
        if environment is None or call.operator.namespace != "aten" or schema(call.operator).is_mutable:
            return self._make_call(call)
        numbers: set[Expression] = set()
        try:
            arguments = _described((call.args, tuple(call.kwargs.items())), numbers)
        except _NotRepeatable:
            return self._make_call(call)
        modes = torch.get_default_dtype(), torch.is_grad_enabled(), *map(torch.get_autocast_dtype, active_devices())
        earlier, facts = self._results[environment, call.operator, arguments, modes], self._facts(environment)
        if found := next((each for each in reversed(earlier) if each.facts is facts or each.facts <= facts), None):
            return call.record_as(tensors.with_layout(first.fake_mode, found.layout, first if found.is_view else None))
        result = self._make_call(call)
        if _follows_from(result, numbers):
            shared = [x for x in tensors_in((call.args, call.kwargs)) if storage_id(x) == storage_id(result)]
            is_view = bool(shared) and shared[0] is first and first is not result and first.dtype == result.dtype
            if is_view or not shared:
                earlier.append(_Result(self._facts(environment), Layout.of(result), is_view))
        return result

    def _facts(self, environment: ShapeEnv) -> frozenset[Any]:
        version = environment, shapes.knowledge(environment)
        if self._latest[0] != version:
            self._latest = version, shapes.axioms(environment)
        return self._latest[1]


def _described(argument: Any, numbers: set[Expression]) -> Hashable:
    """All of an argument that a result can depend on. `numbers` gets the symbolic numbers in it."""
    kind = type(argument)
    if kind in _PLAIN:
        return kind.__name__, argument
    if isinstance(argument, list | tuple):
        return tuple(_described(each, numbers) for each in argument)
    if kind is torch.SymInt:
        numbers.add(formula := shapes.expression(argument))
        return formula  # type: ignore[no-any-return]
    if kind is not tensors.FakeTensor or not tensors.is_plain(argument):
        raise _NotRepeatable
    return _described(Layout.of(argument), numbers)


def _follows_from(result: Any, given: set[Expression]) -> bool:
    """A new symbol belongs to one call. A `min` or `max`, as of a slice, may be simpler when more is known."""
    numbers: set[Expression] = set()
    try:
        _described(result, numbers)
    except _NotRepeatable:
        return False
    symbols = {symbol for number in given for symbol in number.free_symbols}
    is_settled = all(x.free_symbols <= symbols and not shapes.has_extreme(x) for x in numbers - given)
    return is_settled and isinstance(result, torch.Tensor) and not result.requires_grad
