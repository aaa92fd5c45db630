"""The symbols of the inputs' dynamic sizes, and what the user has said about them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torch

from trueup_onnx.inputs.example import Example
from trueup_onnx.torch_internals import shapes
from trueup_onnx.torch_internals.shapes import Expression


class InputSizes:
    def __init__(self, example: Example) -> None:
        self._example = example
        self._labels: dict[Expression, str | None] = {}

    def declare(self, leaves: Sequence[Any]) -> None:
        """Tell PyTorch the range of each `Dim`, and that a `Dim` is one size wherever it is used."""
        first: dict[tuple[str, int], torch.SymInt] = {}
        for slot in self._example.slots:
            for axis, label in slot.axes.items():
                size = leaves[slot.position].shape[axis]
                self._labels[shapes.expression(size)] = label
                if axis not in slot.ranges:  # a plain name, which people also give to sizes that differ
                    continue
                low, high = slot.ranges[axis]
                shapes.assume(size >= (low or 0))
                if high is not None:
                    shapes.assume(size <= high)
                if label:
                    shapes.assume(size == first.setdefault((label, shapes.hint(size)), size))

    def can_state(self, equation: Expression) -> bool:
        """Whether the file's signature can say this: that a size is static, or that two sizes have one name."""
        sides = [side for side in equation.args if side.free_symbols]
        return all(side in self._labels for side in sides) and len({self._labels[x] for x in sides} - {None}) < 2
