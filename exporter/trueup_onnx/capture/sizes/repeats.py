"""Spares PyTorch working out the sizes of a result that it has worked out before.

That takes it milliseconds for each operator, and most calls are repeats: layers are alike, and code with decisions is
run several times. PyTorch's own cache is too slow for dynamic sizes, and does not know that facts are taken back.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable
from typing import Any, NamedTuple

import torch

from trueup_onnx.aten.autocast import active_devices
from trueup_onnx.capture.sizes.probing import tensors_in
from trueup_onnx.torch_internals import pytree, shapes, tensors
from trueup_onnx.torch_internals.operators import schema
from trueup_onnx.torch_internals.patches import Call
from trueup_onnx.torch_internals.shapes import ShapeEnv

_PLAIN = (type(None), bool, int, float, str, torch.dtype, torch.device, torch.layout, torch.memory_format)


class _Layout(NamedTuple):
    sizes: tuple[Any, ...]
    strides: tuple[Any, ...]
    dtype: torch.dtype
    device: torch.device


class _NotRepeatable(Exception):
    pass


class Repeats:
    """Remembers the calls that give one new tensor, whose sizes follow from those of the operands."""

    def __init__(self, make_call: Callable[[Call], Any]) -> None:
        self._make_call = make_call
        self._results: dict[Hashable, _Layout] = {}
        self._facts: dict[Hashable, int] = {}
        self._facts_by_version: dict[Hashable, int] = {}

    def call(self, call: Call) -> Any:
        operands = tensors_in((call.args, call.kwargs))
        environment = shapes.environment(operands[0]) if operands else None
        if environment is None or (key := _key(call)) is None:
            return self._make_call(call)
        if layout := self._results.get((self._known(environment), key)):
            return call.record_as(tensors.empty(*layout))
        result = self._make_call(call)
        if _is_new_tensor(result, operands) and _symbols(result) <= _symbols((call.args, call.kwargs)):
            # The call may have added facts. Where they are not known, it must be made again.
            layout = _Layout(tuple(result.shape), result.stride(), result.dtype, result.device)
            self._results[self._known(environment), key] = layout
        return result

    def _known(self, environment: ShapeEnv) -> int:
        """A number for what is known of the sizes. It is the same again when a run has learnt the same again."""
        version = environment, shapes.knowledge(environment)
        if version not in self._facts_by_version:
            facts = environment, shapes.axioms(environment)
            self._facts_by_version[version] = self._facts.setdefault(facts, len(self._facts))
        return self._facts_by_version[version]


def _key(call: Call) -> Hashable | None:
    """All that the result depends on, besides the facts."""
    if call.operator.namespace != "aten" or schema(call.operator).is_mutable or active_devices():
        return None
    try:
        arguments = _described((call.args, tuple(call.kwargs.items())))
    except _NotRepeatable:
        return None
    return call.operator, arguments, torch.get_default_dtype(), torch.is_grad_enabled()


def _described(argument: Any) -> Hashable:
    kind = type(argument)
    if kind in _PLAIN:
        return kind, argument
    if isinstance(argument, list | tuple):
        return tuple(map(_described, argument))
    if kind is torch.SymInt:
        return shapes.expression(argument)  # type: ignore[no-any-return]
    if kind is not tensors.FakeTensor or not tensors.is_plain(argument):
        raise _NotRepeatable
    return _described((argument.shape, argument.stride())), argument.dtype, argument.device


def _is_new_tensor(result: Any, operands: list[torch.Tensor]) -> bool:
    if type(result) is not tensors.FakeTensor or not tensors.is_plain(result) or result.requires_grad:
        return False
    is_view = tensors.storage_id(result) in map(tensors.storage_id, operands)
    return not is_view and shapes.expression(result.storage_offset()) == 0


def _symbols(tree: Any) -> set[Any]:
    leaves = pytree.tree_leaves(tree)
    numbers = [n for x in leaves for n in ((*x.shape, *x.stride()) if isinstance(x, torch.Tensor) else [x])]
    return {symbol for x in numbers if isinstance(x, torch.SymInt) for symbol in shapes.expression(x).free_symbols}
