"""Limits what verification spends on inputs that it makes up.

Work is counted as PyTorch does it, in operators and elements, so the same inputs are tried on every machine.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import torch

from trueup_onnx.torch_internals import pytree

_ELEMENTS_PER_OPERATOR = 1 << 14  # about as many as take the time of one call from Python
_SEARCH_WORK = 1 << 29
_SEARCH_RUNS = 12
_LARGEST_TENSOR = 1 << 24
_MOST_OPERATORS = 4000
_LONGEST_AXIS_OF_A_LOOP = 4096


class OverBudget(BaseException):
    """Stops a run. It is no `Exception`, so that the model's own handlers let it pass."""


@dataclass
class Meter:
    """Runs and counts the operators of one call. Made-up values may keep a loop from ever ending."""

    most_operators: float = torch.inf
    most_elements: float = torch.inf
    most_empty: float = torch.inf
    operators: int = 0
    empty: int = 0
    """How many results had no elements."""
    largest: int = 0
    """The elements of the largest tensor."""
    work: int = 0

    def count_inputs(self, values: list[Any]) -> None:
        self.largest = max((x.numel() for x in values if isinstance(x, torch.Tensor)), default=0)
        self.work += self.largest + 16 * _ELEMENTS_PER_OPERATOR  # making them up, and the runtime's turn

    def __call__(self, operator: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        if self.operators > self.most_operators or self.largest > self.most_elements:
            raise OverBudget
        result = operator(*args, **kwargs)
        sizes = [x.numel() for x in pytree.tree_leaves(result) if isinstance(x, torch.Tensor)]
        size = sum(sizes)
        self.empty += bool(sizes) and not size
        if self.empty > self.most_empty:
            raise OverBudget
        if any(word in str(operator) for word in ("attention", "transformer")) and not args[0].is_nested:
            size = max(size, args[0].shape[:-1].numel() * args[0].shape[-2])  # the scores, which a fused kernel hides
        if type(result) in (int, float) and self.most_elements < abs(result) < torch.inf:
            raise OverBudget  # a number that is read from a tensor may be the size of the next one
        self.operators += 1
        self.largest = max(self.largest, size)
        self.work += size + _ELEMENTS_PER_OPERATOR
        return result


class Budget:
    """A fixed allowance, which is ample for a small model, or a multiple of what the example takes."""

    def __init__(self, example: Meter, *, allows_empty: bool, has_loops: bool) -> None:
        self.example = example
        # A loop over `tolist()` runs no operator of PyTorch's, and takes ONNX Runtime quadratic time.
        self.longest_axis = _LONGEST_AXIS_OF_A_LOOP if has_loops else torch.inf
        self.most_empty = torch.inf if allows_empty else example.empty
        self.left = max(_SEARCH_WORK, _SEARCH_RUNS * example.work)
        self.largest = max(_LARGEST_TENSOR, 4 * example.largest)

    def meter(self) -> Meter:
        return Meter(max(_MOST_OPERATORS, 16 * self.example.operators), 4 * self.largest, self.most_empty)

    def allows_growth(self, run: Meter, factor: float) -> bool:
        """Whether the inputs of a run may grow by a factor. Attention grows with its square."""
        return max(run.largest, 1) * factor**2 <= self.largest
