"""The example inputs, flattened into the slots that become the ONNX graph's inputs."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import torch

from trueup_onnx.torch_internals import pytree

Sizes: TypeAlias = Mapping[tuple[int, int], int]
"""A size for each of some axes, given by the number of the slot and of the axis."""


@dataclass(frozen=True)
class Limits:
    """What a `Dim` says of a size: its range, and that it is `step * root + offset`."""

    low: int = 0
    high: int | None = None
    root: str | None = None
    step: int = 1
    offset: int = 0

    def allow(self, size: int) -> bool:
        return self.low <= size and (self.high is None or size <= self.high) and (size - self.offset) % self.step == 0

    def root_size(self, size: Any) -> Any:
        return (size - self.offset) // self.step


@dataclass
class Slot:
    """One input of the ONNX graph."""

    position: int
    """The index among the leaves of the example."""
    name: str
    value: Any
    axes: dict[int, str | None] = field(default_factory=dict)
    """The dimensions that are to be dynamic, with the names that the user gave them."""
    optional: set[int] = field(default_factory=set)
    """Those of them that may turn out static, as with `Dim.AUTO`."""
    limits: dict[int, Limits] = field(default_factory=dict)
    """For those that were given as a `Dim`."""
    is_complex: bool = False
    """Whether the model takes a complex tensor, of which `value` has the two parts in a last dimension."""

    @property
    def rank(self) -> int:
        """As the model sees it."""
        return getattr(self.value, "ndim", 0) - self.is_complex

    def for_model(self, value: Any) -> Any:
        """A value for this input, as the model takes it."""
        return torch.view_as_complex(value.contiguous()) if self.is_complex and not value.is_complex() else value


@dataclass
class Example:
    """Copies of the caller's arguments. Leaves that have no slot are constants of the export."""

    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    slots: list[Slot]

    def leaves(self) -> list[Any]:
        return pytree.tree_leaves((self.args, self.kwargs))

    def allows(self, sizes: Sizes) -> bool:
        """Whether the `Dim`s that the user gave allow these changes to the example's sizes."""
        roots: dict[Any, int] = {}
        for index, slot in enumerate(self.slots):
            for axis, limits in slot.limits.items():
                before = slot.value.shape[axis]
                root = limits.root_size(size := sizes.get((index, axis), before))
                if (
                    not limits.allow(size)
                    or roots.setdefault((limits.root or (index, axis), limits.root_size(before)), root) != root
                ):
                    return False
        return True

    def with_values(self, values: list[Any]) -> tuple[tuple[Any, ...], dict[str, Any]]:
        """The arguments with other objects in the slots."""
        leaves, structure = pytree.tree_flatten((self.args, self.kwargs))
        for slot, value in zip(self.slots, values, strict=True):
            leaves[slot.position] = slot.for_model(value)
        args, kwargs = pytree.tree_unflatten(leaves, structure)
        return args, kwargs
