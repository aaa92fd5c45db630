"""The example inputs, flattened into the slots that become the ONNX graph's inputs."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, TypeAlias

from trueup_onnx.torch_internals import pytree

Sizes: TypeAlias = Mapping[tuple[int, int], int]
"""A size for each of some axes, given by the number of the slot and of the axis."""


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
    ranges: dict[int, tuple[int | None, int | None]] = field(default_factory=dict)
    """The smallest and largest sizes, where the user gave them."""


@dataclass
class Example:
    """Copies of the caller's arguments. Leaves that have no slot are constants of the export."""

    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    slots: list[Slot]

    def leaves(self) -> list[Any]:
        return pytree.tree_leaves((self.args, self.kwargs))

    def allows(self, sizes: Sizes) -> bool:
        """Whether the sizes are within the ranges that the user gave."""
        for (index, axis), size in sizes.items():
            low, high = self.slots[index].ranges.get(axis, (None, None))
            if size < (low or 0) or (high is not None and size > high):
                return False
        return True

    def with_static(self, places: Collection[tuple[int, int]]) -> Example:
        """The same example, in which these axes are not dynamic."""
        slots = [
            replace(slot, axes={axis: name for axis, name in slot.axes.items() if (index, axis) not in places})
            for index, slot in enumerate(self.slots)
        ]
        return Example(self.args, self.kwargs, slots)

    def with_values(self, values: list[Any]) -> tuple[tuple[Any, ...], dict[str, Any]]:
        """The arguments with other objects in the slots."""
        leaves, structure = pytree.tree_flatten((self.args, self.kwargs))
        for slot, value in zip(self.slots, values, strict=True):
            leaves[slot.position] = value
        args, kwargs = pytree.tree_unflatten(leaves, structure)
        return args, kwargs
