"""The symbols of the inputs' dynamic sizes, and what the user has said about them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import torch

from trueup_onnx.inputs.example import Example
from trueup_onnx.torch_internals import shapes
from trueup_onnx.torch_internals.shapes import Expression


class InputSizes:
    def __init__(self, example: Example, is_conditional: Callable[[], bool]) -> None:
        self._example, self._is_conditional = example, is_conditional
        self._labels: dict[Expression, str | None] = {}

    def declare(self, leaves: Sequence[Any]) -> None:
        """Tell PyTorch the range of each `Dim`, and that a `Dim` is one size wherever it is used."""
        first: dict[Any, torch.SymInt] = {}
        for slot in self._example.slots:
            leaf = leaves[slot.position]
            if isinstance(leaf, torch.SymInt):
                self._labels[shapes.expression(leaf)] = None
            self._labels.update((shapes.expression(leaf.shape[axis]), label) for axis, label in slot.axes.items())
            # A plain name ties nothing, since people also give one name to sizes that differ.
            for axis, limits in slot.limits.items():
                size = leaf.shape[axis]
                shapes.assume(size >= limits.low)
                if limits.high is not None:
                    shapes.assume(size <= limits.high)
                shapes.assume((size - limits.offset) % limits.step == 0)
                if limits.root is not None:
                    key = limits.root, limits.root_size(slot.value.shape[axis])
                    shapes.assume(size == first.setdefault(key, limits.root_size(size)) * limits.step + limits.offset)

    def is_input(self, symbol: Expression) -> bool:
        return symbol in self._labels

    def can_state(self, equation: Expression) -> bool:
        """Whether the file's signature can say this: that a size is static, or that two sizes have one name."""
        sides = [side for side in equation.args if side.free_symbols]
        if not all(side in self._labels for side in sides):
            return False
        labels = {self._labels[side] for side in sides}
        if self._is_conditional():  # the signature holds on all paths, so it must say this already
            return len(sides) == 2 and len(labels) == 1 and None not in labels
        return len(labels - {None}) < 2
