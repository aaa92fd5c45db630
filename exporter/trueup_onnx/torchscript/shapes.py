"""Which facts about a sample's shape hold for every input."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Sequence
from typing import Any

import torch

from trueup_onnx.aten.graph import Dim, Shape
from trueup_onnx.torchscript.code import Schema
from trueup_onnx.torchscript.data import Datum
from trueup_onnx.translate.builder import Builder

_DATA_DEPENDENT = ("nonzero", "unique", "argwhere", "lstsq", "masked_select", "packed", "histogram", "sparse")
# They take integer or bool tensors, whose contents have no say in the shape.
_INDIFFERENT = frozenset(
    f"aten::{name}"
    for name in [
        "add",
        "sub",
        "rsub",
        "mul",
        "div",
        "floor_divide",
        "embedding",
        "gather",
        "index_select",
        "scatter",
        "scatter_add",
        "index_put",
        "masked_fill",
        "to",
        "type_as",
        "view",
        "reshape",
        "flatten",
        "expand",
        "expand_as",
        "permute",
        "transpose",
        "unsqueeze",
        "squeeze",
        "slice",
        "select",
        "contiguous",
        "cat",
        "stack",
        "repeat",
        "sum",
        "cumsum",
        "any",
        "all",
        "copy",
        "slice_scatter",
        "select_scatter",
        "scaled_dot_product_attention",
        "__and__",
        "__or__",
        "zeros_like",
        "ones_like",
        "full_like",
        "new_zeros",
        "new_ones",
        "new_full",
        "unbind",
        "split",
        "chunk",
    ]
)


def follows_from_shapes(schema: Schema, data: Sequence[Datum]) -> bool:
    """Whether the result has the sample's shape for every input.

    PyTorch does not tag composite operators such as `repeat_interleave`, so any that reads integers is suspect.
    """
    if not all(x.static and isinstance(x.sample, torch.Tensor) for x in data):
        return False
    if not schema.name.startswith(("aten::", "quantized::")) or schema.operator == "aten::where":
        return False
    if schema.name in _INDIFFERENT or torch.Tag.pointwise in schema.tags:
        return True
    if any(word in schema.name for word in _DATA_DEPENDENT):
        return False
    unknown = [x.sample for x in data if not x.fixed]
    if schema.name == "aten::index":
        return all(x.fixed or x.sample.dtype not in (torch.bool, torch.uint8) for x in data[1:])
    if torch.Tag.dynamic_output_shape in schema.tags:
        return False
    return all(x.is_floating_point() or x.is_quantized for x in unknown)


def predict(g: Builder, schema: Schema, args: Sequence[Any], data: Sequence[Datum]) -> Shape | None:
    """The result's shape, where ONNX's inference would lose sizes or is not worth its time."""
    if schema.operator in ("aten::view", "aten::reshape") and isinstance(args[1], list):
        return _reshaped(g, args[0].type.shape, args[1])
    return _broadcast([x.type.shape for x in data]) if torch.Tag.pointwise in schema.tags else None


def _broadcast(shapes: list[Shape | None]) -> Shape | None:
    known = [shape for shape in shapes if shape is not None]
    if not known or len(known) < len(shapes):
        return None
    result: list[Dim] = []
    for dim in range(-max(map(len, known)), 0):
        sizes = {shape[dim] for shape in known if -dim <= len(shape)} - {1}
        static = [size for size in sizes if isinstance(size, int)]
        result.append(static[0] if static else None if len(sizes) > 1 else next(iter(sizes), 1))
    return tuple(result)


def _reshaped(g: Builder, source: Shape | None, sizes: list[Any]) -> Shape:
    names = {value.ir: name for name, value in g.sizes.items()}
    target: list[Dim] = [names.get(x.value.ir) if isinstance(x, Datum) and x.value is not None else x for x in sizes]
    unknown = [dim for dim, size in enumerate(target) if size in (None, -1)]
    for dim in unknown:
        target[dim] = None
    if source is not None and None not in source and len(unknown) == 1:
        left = Counter(size for size in source if isinstance(size, str))
        left.subtract(size for size in target if isinstance(size, str))
        factors = [name for name, count in left.items() if count]
        total = math.prod(size for size in source if isinstance(size, int))
        given = math.prod(size for size in target if isinstance(size, int))
        if not factors and given and total % given == 0:
            target[unknown[0]] = total // given
        elif len(factors) == 1 and left[factors[0]] == 1 and total == given:
            target[unknown[0]] = factors[0]
    return tuple(target)
