"""Makes inputs of other sizes from the example."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import onnx_ir as ir
import torch

from trueup_onnx.inputs.example import Example, Sizes

_MOST_GROUPS_ALONE = 4


def other_sizes(example: Example, inputs: Sequence[ir.Value]) -> Iterator[Sizes]:
    """Sizes worth trying, best first. PyTorch is the judge of which ones the model takes."""
    dynamic = {
        (index, axis): (slot.value.shape[axis], slot.axes.get(axis, size.value) or axis)
        for index, (slot, value) in enumerate(zip(example.slots, inputs, strict=True))
        for axis, size in enumerate(value.shape or ())
        if isinstance(size, ir.SymbolicDim) and isinstance(slot.value, torch.Tensor) and slot.value.numel()
    }
    if not dynamic:
        return
    groups = list(dict.fromkeys(dynamic.values()))
    lengths = sorted({size for size, _ in groups})
    # Sizes that are equal by chance come apart first. Doubling keeps sums and multiples, which some models need.
    changes = [
        {group: group[0] + 1 + number for number, group in enumerate(groups)},
        {group: group[0] + 1 + lengths.index(group[0]) for group in groups},
        {group: group[0] * 2 for group in groups},
        {group: max(1, group[0] - 1) for group in groups},
        {group: max(1, group[0] // 2) for group in groups},
    ]
    for length in lengths[:_MOST_GROUPS_ALONE]:
        changes += [{group: new for group in groups if group[0] == length} for new in (length + 1, length * 2)]
    tried = [{place: group[0] for place, group in dynamic.items()}]
    for change in changes:
        sizes = {place: change.get(group, group[0]) for place, group in dynamic.items()}
        if sizes not in tried and example.allows(sizes):
            tried.append(sizes)
            yield sizes


def resized_example(example: Example, sizes: Sizes) -> Example:
    values = resized([slot.value for slot in example.slots], sizes)
    slots = [replace(slot, value=value) for slot, value in zip(example.slots, values, strict=True)]
    return Example(*example.with_values(values), slots)


def resized(values: Sequence[Any], sizes: Sizes) -> list[Any]:
    """Cut or repeat the example, which keeps indices and masks valid. Repeated floats shrink, to avoid ties."""
    ends = {
        index: size
        for index, x in enumerate(values)
        if _are_offsets(x)
        for (other, _), size in sizes.items()
        if other != index and values[other].shape == (int(x[-1]),)
    }
    values, generator = list(values), torch.Generator().manual_seed(0)
    for (index, axis), size in sizes.items():
        x, length = values[index], values[index].shape[axis]
        if length == 0:
            values[index] = x.new_zeros(*x.shape[:axis], size, *x.shape[axis + 1 :])
            continue
        places = torch.arange(size, device=x.device) % length
        if x.ndim == 1 and not x.is_floating_point() and ((x[1:] >= x[:-1]).all() or (x[1:] <= x[:-1]).all()):
            places = places.sort().values  # offsets and lengths must stay in order
        values[index] = x = x.index_select(axis, places)
        if x.is_floating_point() and size > length:
            added = x.narrow(axis, length, size - length)
            whole = added == added.round()  # these may be counts or a mask
            added.mul_((1 - torch.rand(added.shape, generator=generator) / 10).to(x).masked_fill(whole, 1))
    for index, end in ends.items():  # offsets that closed another input still do
        values[index] = torch.cat([values[index][:-1].clamp(max=end), values[index].new_tensor([end])])
    return values


def _are_offsets(x: Any) -> bool:
    if not isinstance(x, torch.Tensor) or x.ndim != 1 or x.dtype not in (torch.int32, torch.int64) or len(x) < 2:
        return False
    return bool(x[0] == 0 and (x.diff() >= 0).all())
