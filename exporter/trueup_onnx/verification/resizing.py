"""Makes inputs of other sizes from the example."""

from __future__ import annotations

import sys
from collections.abc import Collection, Iterator, Sequence
from typing import Any, NamedTuple

import onnx_ir as ir
import torch

from trueup_onnx.inputs.example import Example, Limits, Sizes

_MOST_GROUPS_ALONE = 4


class Group(NamedTuple):
    """Dynamic axes that have one name and one size, and so change together."""

    places: tuple[tuple[int, int], ...]
    """The number of the slot and of the axis, for each."""
    most: int


class Axes:
    """The dynamic axes of the file's inputs."""

    def __init__(self, example: Example, inputs: Sequence[ir.Value]) -> None:
        self.example, self.inputs = example, inputs
        self.values = [slot.value for slot in example.slots]
        found: dict[Any, list[tuple[int, int]]] = {}
        for index, (slot, value) in enumerate(zip(example.slots, inputs, strict=True)):
            for axis, size in enumerate(value.shape or () if isinstance(slot.value, torch.Tensor) else ()):
                if isinstance(size, ir.SymbolicDim) and axis < slot.value.ndim and slot.value.numel():
                    name = slot.axes.get(axis, size.value) or size.value or axis
                    found.setdefault((slot.value.shape[axis], name), []).append((index, axis))
        self.groups = [Group(tuple(places), min(map(self._most, places))) for places in found.values()]

    def _most(self, place: tuple[int, int]) -> int:
        return self.example.slots[place[0]].limits.get(place[1], Limits()).high or sys.maxsize

    def size(self, values: Sequence[Any], group: Group) -> int:
        index, axis = group.places[0]
        return int(values[index].shape[axis])

    def choices(self, wanted: Collection[tuple[ir.Value, int]]) -> list[tuple[Group, ...]]:
        """Groups to change at once: each alone, those of one size, and all. If any axes are wanted, only theirs."""
        chosen = [x for x in self.groups if any((self.inputs[index], axis) in wanted for index, axis in x.places)]
        chosen = chosen or self.groups
        alike = [tuple(x for x in self.groups if self._length(x) == self._length(group)) for group in chosen]
        return list(dict.fromkeys(filter(None, [*((group,) for group in chosen), *alike, tuple(chosen)])))

    def _length(self, group: Group) -> int:
        return self.size(self.values, group)

    def second_sizes(self) -> Iterator[Sizes]:
        """Sizes near the example's, best first. PyTorch is the judge of which ones the model takes."""
        given = {group: self._length(group) for group in self.groups}
        lengths = sorted(set(given.values()))
        # Sizes that are equal by chance come apart first. Doubling keeps sums and multiples, which some models need.
        changes = [
            {group: size + 1 + number for number, (group, size) in enumerate(given.items())},
            {group: size + 1 + lengths.index(size) for group, size in given.items()},
            {group: size * 2 for group, size in given.items()},
            {group: max(1, size - 1) for group, size in given.items()},
            {group: max(1, size // 2) for group, size in given.items()},
        ]
        for length in lengths[:_MOST_GROUPS_ALONE]:
            alike = [group for group, size in given.items() if size == length]
            changes += [given | dict.fromkeys(alike, new) for new in (length + 1, length * 2)]
        tried = [given]
        for change in changes:
            sizes = {place: size for group, size in change.items() for place in group.places}
            if change not in tried and self.example.allows(sizes):
                tried.append(change)
                yield sizes


def resized(values: Sequence[Any], sizes: Sizes) -> list[Any]:
    """Cut or repeat the example, which keeps indices and masks valid."""
    ends = {
        index: size
        for index, x in enumerate(values)
        if _are_offsets(x)
        for (other, _), size in sizes.items()
        if other != index and values[other].shape == (int(x[-1]),)
    }
    values = list(values)
    for (index, axis), size in sizes.items():
        x, length = values[index], values[index].shape[axis]
        if length == 0:
            values[index] = x.new_zeros(*x.shape[:axis], size, *x.shape[axis + 1 :])
            continue
        places = torch.arange(size, device=x.device) % length
        if x.ndim == 1 and not x.is_floating_point() and ((x[1:] >= x[:-1]).all() or (x[1:] <= x[:-1]).all()):
            places = places.sort().values  # offsets and lengths must stay in order
        values[index] = x.index_select(axis, places)
    for index, end in ends.items():  # offsets that closed another input still do
        values[index] = torch.cat([values[index][:-1].clamp(max=end), values[index].new_tensor([end])])
    return values


def _are_offsets(x: Any) -> bool:
    if not isinstance(x, torch.Tensor) or x.ndim != 1 or x.dtype not in (torch.int32, torch.int64) or len(x) < 2:
        return False
    return bool(x[0] == 0 and (x.diff() >= 0).all())
