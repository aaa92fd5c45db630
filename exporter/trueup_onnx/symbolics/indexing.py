"""Reading elements by index or by mask."""

from __future__ import annotations

from collections.abc import Sequence

import torch

from trueup_onnx.aten.graph import Type
from trueup_onnx.errors import Unsupported
from trueup_onnx.symbolics.helpers import axes, portable
from trueup_onnx.symbolics.helpers.terms import Term
from trueup_onnx.translate.builder import Builder
from trueup_onnx.translate.registry import symbolic
from trueup_onnx.translate.values import Int, Value


@symbolic("aten::nonzero")
def nonzero(g: Builder, x: Value) -> Value:
    found = g.op("Transpose", g.op("NonZero", axes.at_least_1d(g, g.cast(x, torch.bool))), perm=[1, 0])
    return (found if x.rank else portable.slice_axis(g, found, 1, 0, 0)).typed(Type(torch.int64, (None, x.rank)))


@symbolic("aten::nonzero_numpy", "aten::where.default")
def coordinates(g: Builder, x: Value) -> list[Value]:
    mask = axes.at_least_1d(g, g.cast(x, torch.bool))
    found = g.op("NonZero", mask)
    return [g.op("Gather", found, dim).typed(Type(torch.int64, (None,))) for dim in range(mask.rank)]


@symbolic("aten::nonzero_static")
def nonzero_static(g: Builder, x: Value, *, size: Int, fill_value: Int = -1) -> Value:
    padded = portable.concat(g, [nonzero(g, x), portable.full(g, [size, x.rank], fill_value, torch.int64)], 0)
    return portable.slice_axis(g, padded, 0, 0, size)


def is_mask(index: Value) -> bool:
    return index.dtype in (torch.bool, torch.uint8)


class Selection:
    """An advanced index, with its masks turned into coordinates."""

    def __init__(self, g: Builder, x: Value, indices: Sequence[Value | None]) -> None:
        self.g = g
        self.indices: dict[int, Value] = {}
        dim = 0
        for index in indices:
            if index is not None and is_mask(index) and index.rank == 0:
                raise Unsupported("an index is a mask with no dimensions")
            for each in [index] if index is None or not is_mask(index) else coordinates(g, index):
                if each is not None:
                    self.indices[dim] = g.cast(each, torch.int64)
                dim += 1
        dims = list(self.indices)
        self.order = dims + [each for each in range(x.rank) if each not in dims]
        self.source = portable.permute(g, x, self.order)
        """The tensor with its indexed dimensions first."""
        self.rank = max(index.rank for index in self.indices.values())
        # The dimensions of the indices stay in place if the indexed ones are neighbours, and otherwise go first.
        place = dims[0] if dims[-1] - dims[0] < len(dims) else 0
        rest = list(range(self.rank, self.rank + x.rank - len(dims)))
        self.layout = [*rest[:place], *range(self.rank), *rest[place:]]
        """The order in which PyTorch gives the dimensions that indexing `source` yields."""

    def stacked(self) -> Value:
        """The coordinates along a last dimension, as `GatherND` and `ScatterND` take them."""
        g, indices = self.g, list(self.indices.values())
        if len({index.shape for index in indices}) > 1 or (len(indices) > 1 and None in indices[0].shape):
            indices = g.call("aten::broadcast_tensors", indices)
        return portable.concat(g, [portable.unsqueeze(g, index, self.rank) for index in indices], self.rank)

    def rows(self) -> tuple[Value, Value]:
        """`source` with its indexed dimensions merged into one, and the index into that."""
        g, count = self.g, len(self.indices)
        sizes = g.shape(self.source)
        offsets = [axes.from_front(g, index, size) for index, size in zip(self.indices.values(), sizes, strict=False)]
        linear = offsets[0]
        for offset, size in zip(offsets[1:], sizes[1:], strict=False):
            linear = linear * size + offset
        return portable.reshape(g, self.source, [portable.product(g, sizes[:count]), *sizes[count:]]), linear.value


@symbolic("aten::index.Tensor", "aten::index.Tensor_hacked_twin", "aten::_unsafe_index")
def index(g: Builder, x: Value, indices: Sequence[Value | None]) -> Value:
    given = {dim: each for dim, each in enumerate(indices) if each is not None}
    if len(given) == 1:
        ((dim, only),) = given.items()
        if not is_mask(only):
            return g.op(
                "Gather", x, only if g.opset >= 11 else axes.from_front(g, only, g.size(x, dim)).value, axis=dim
            )
    selection = Selection(g, x, indices)
    if g.opset >= 11:
        return portable.permute(g, g.op("GatherND", selection.source, selection.stacked()), selection.layout)
    return portable.permute(g, g.op("Gather", *selection.rows()), selection.layout)


@symbolic("aten::index_select.default")
def index_select(g: Builder, x: Value, dim: Int, indices: Value) -> Value:
    return g.op("Gather", x, axes.at_least_1d(g, indices), axis=portable.axis(x, dim)) if x.rank else x


@symbolic("aten::gather.default")
def gather(g: Builder, x: Value, dim: Int, indices: Value, *, sparse_grad: bool = False) -> Value:
    if 0 in indices.shape:
        return portable.full_like(g, indices, 0, x.dtype)
    if x.rank == 0 or indices.rank == 0:
        return take(g, x, indices)
    dim = portable.axis(x, dim)
    if g.opset >= 11:
        return g.op("GatherElements", x, indices, axis=dim)
    return index(g, x, [indices if each == dim else axes.positions(g, indices, each).value for each in range(x.rank)])


@symbolic("aten::take")
def take(g: Builder, x: Value, indices: Value) -> Value:
    return index(g, axes.flat(g, x), [indices])


@symbolic("aten::take_along_dim")
def take_along_dim(g: Builder, x: Value, indices: Value, dim: Int | None = None) -> Value:
    if dim is None:
        return take(g, x, axes.flat(g, indices))
    dim = portable.axis(x, dim)
    # PyTorch wraps an index that is out of range.
    indices = (
        Term(g, indices).call("aten::remainder.Tensor", Term(g, g.size(x, dim)).maximum(1)).value.typed(indices.type)
    )
    wide, spread = (
        portable.expand(g, a, [1 if each == dim else g.size(b, each) for each in range(b.rank)])
        for a, b in ((x, indices), (indices, x))
    )
    unknown = Type(None, (None,) * x.rank)
    return gather(g, wide.typed(unknown), dim, spread.typed(unknown))


@symbolic("aten::masked_select")
def masked_select(g: Builder, x: Value, mask: Value) -> Value:
    x, mask = g.call("aten::broadcast_tensors", [x, mask])
    return g.op("Gather", axes.flat(g, x), coordinates(g, axes.flat(g, mask))[0])
