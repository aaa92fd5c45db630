"""Runs the PyTorch model for the results that the file must give. Each call finds the model as it was."""

from __future__ import annotations

import contextlib
import functools
import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import torch

from trueup_onnx.inputs import isolation
from trueup_onnx.inputs.example import Example
from trueup_onnx.inputs.objects import flat_results
from trueup_onnx.torch_internals import pytree
from trueup_onnx.torch_internals.dispatch import Intercepting
from trueup_onnx.torch_internals.operators import schema
from trueup_onnx.verification.budget import Meter, OverBudget
from trueup_onnx.verification.runtime import as_tensor

_NUDGES_IN_ULPS = (8, 8, 64, 256)
"""A deep network's kernels differ by more than a few units in the last place."""
_LARGEST_NUDGE_OF_16_BITS = 8


class Outputs(NamedTuple):
    tensors: list[torch.Tensor]
    changed: list[str]
    """The attributes and buffers that the call changed."""


class Reference:
    """The model, called with other values in the example's slots.

    Args:
        model: Anything that `export` takes.
        example: The arguments.
        written: The parameters that a call changes.
    """

    def __init__(self, model: Any, example: Example, written: Sequence[torch.Tensor]) -> None:
        if isinstance(model, torch.export.ExportedProgram):
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                model = model.module()
        self.model, self.example, self.written = model, example, written

    def run(self, values: list[Any], handler: Callable[..., Any] | None = None) -> Outputs:
        with isolation.running(self.model, self.written) as changes:
            return Outputs(self._call(values, handler), changes())

    def try_run(self, values: list[Any], handler: Callable[..., Any] | None = None) -> Outputs | None:
        """For made-up values: `None` if the model does not take them. Its warnings about them would only confuse."""
        with contextlib.suppress(Exception, OverBudget), warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return self.run(values, handler)
        return None

    def second_call(self, earlier: list[Any], values: list[Any]) -> list[torch.Tensor] | None:
        """The results of a call that follows one with the `earlier` values."""
        with contextlib.suppress(Exception), isolation.running(self.model, self.written):
            self._call(earlier)
            return self._call(values)
        return None

    def with_stable_ties(self, values: list[Any]) -> Outputs | None:
        """PyTorch leaves the order of equal values open, as in `topk`. ONNX puts the earlier one first."""
        return self.try_run(values, lambda operator, args, kwargs: _with_stable_ties(operator)(*args, **kwargs))

    def nudged(self, values: list[Any], meter: Callable[[], Meter | None]) -> Iterator[Outputs | None]:
        """The results with other rounding errors: in the inputs, and in each result of 16 bits."""
        generator = torch.Generator().manual_seed(0)

        def nudge(x: Any, ulps: float) -> Any:
            if not isinstance(x, torch.Tensor) or not x.is_floating_point():
                return x
            ulps = ulps if x.element_size() > 2 else min(ulps, _LARGEST_NUDGE_OF_16_BITS)
            noise = torch.randn(x.shape, generator=generator).to(x) * ulps * torch.finfo(x.dtype).eps
            return torch.where(x == x.round(), x, x + x * noise)  # whole numbers may be counts or a mask

        def rounding_otherwise(counted: Meter | None, operator: Any, args: Any, kwargs: dict[str, Any]) -> Any:
            stable = _with_stable_ties(operator)
            result = counted(stable, args, kwargs) if counted else stable(*args, **kwargs)
            is_new = isinstance(result, torch.Tensor) and not operator.is_view and not schema(operator).is_mutable
            return nudge(result, 0.5) if is_new and result.element_size() == 2 and not result.is_nested else result

        for ulps in _NUDGES_IN_ULPS:
            yield self.try_run([nudge(x, ulps) for x in values], functools.partial(rounding_otherwise, meter()))

    def _call(self, values: list[Any], handler: Callable[..., Any] | None = None) -> list[torch.Tensor]:
        args, kwargs = pytree.tree_map_only(torch.Tensor, torch.clone, self.example.with_values(values))
        with Intercepting(handler) if handler else contextlib.nullcontext():
            results = self.model(*args, **kwargs)
        leaves = flat_results(results)
        return [as_tensor(x).clone() for x in leaves if isinstance(x, torch.Tensor | int | float)]


def _sort(x: torch.Tensor, dim: int = -1, descending: bool = False, stable: Any = None) -> Any:
    return tuple(x.sort(dim=dim, descending=descending, stable=True))


def _topk(x: torch.Tensor, k: int, dim: int = -1, largest: bool = True, sorted: bool = True) -> Any:
    return tuple(each.narrow(dim, 0, k).contiguous() if x.ndim else each for each in _sort(x, dim, largest))


def _kthvalue(x: torch.Tensor, k: int, dim: int = -1, keepdim: bool = False) -> Any:
    picked = (each.narrow(dim, k - 1, 1) if x.ndim else each for each in _sort(x, dim))
    return tuple((each if keepdim else each.squeeze(dim)).contiguous() for each in picked)


def _mode(x: torch.Tensor, dim: int = -1, keepdim: bool = False) -> Any:
    values = x.mode(dim, keepdim=True).values
    last = (x == values).cumsum(dim).argmax(dim, keepdim=True)
    return (values, last) if keepdim else (values.squeeze(dim), last.squeeze(dim))


_aten = torch.ops.aten
_WITH_STABLE_TIES: dict[Any, Callable[..., Any]] = {
    _aten.sort.default: _sort,
    _aten.sort.stable: _sort,
    _aten.topk.default: _topk,
    _aten.kthvalue.default: _kthvalue,
    _aten.mode.default: _mode,
}


def _with_stable_ties(operator: Any) -> Any:
    """The operator, or a function like it that breaks ties as the file does."""
    return _WITH_STABLE_TIES.get(operator, operator)
