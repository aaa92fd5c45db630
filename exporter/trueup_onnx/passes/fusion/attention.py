"""`Attention`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx_ir as ir

from trueup_onnx.passes.fusion.matching import AddNode, attribute, either_order, is_last, made_by, number_of, sizes_of


def spelt_out_attention(result: ir.Value, op: AddNode) -> ir.Value | None:
    """`softmax(query @ key.mT * scale + mask, -1) @ value`, with or without the scale and the mask."""
    weights, value = made_by(result, "MatMul") or (None, None)
    if weights is None or value is None or len(weights.uses()) > 1 or weights.is_graph_output():
        return None
    for masked in _softmax_operands(weights):
        for scaled, mask in [*either_order(masked, "Add"), (masked, None)]:
            product, scale = _without_scale(scaled)
            query, keys = made_by(product, "MatMul") or (None, None)
            if query is None or keys is None or not scale > 0 or sizes_of(product) != sizes_of(weights):
                continue
            sizes = [sizes_of(x) for x in (query, keys, value)]
            if all(len(x) == 4 and x[:2] == sizes[0][:2] and 0 not in x for x in sizes):
                return _fused_attention(op, query, op("Transpose", keys, perm=[0, 1, 3, 2]), value, mask, scale)
    return None


def _softmax_operands(weights: ir.Value) -> Sequence[Any]:
    """What is normalized along its last axis. A model of 16 bits does that in float32, between two casts."""
    (wide,) = made_by(weights, "Cast") or (weights,)
    operands = made_by(wide, "Softmax") if is_last(attribute(wide, "axis"), weights) else ()
    if wide is weights or not operands:
        return operands
    is_widened = attribute(operands[0], "to") == ir.DataType.FLOAT
    return [x for x in made_by(operands[0], "Cast") if is_widened and x.dtype == weights.dtype]


def _without_scale(scores: ir.Value) -> tuple[ir.Value, float]:
    for product, factor in either_order(scores, "Mul"):
        if (number := number_of(factor)) is not None:
            return product, number
    operands = made_by(scores, "Div")
    return (operands[0], 1 / number_of(operands[1])) if operands and number_of(operands[1]) else (scores, 1.0)


def _fused_attention(
    op: AddNode, query: ir.Value, key: ir.Value, value: ir.Value, mask: ir.Value | None, scale: float
) -> ir.Value:
    assert query.dtype is not None
    options = (
        {"scale": scale}
        if query.dtype == ir.DataType.FLOAT
        else {"scale": scale, "softmax_precision": ir.DataType.FLOAT}
    )
    if mask is None:
        return op("Attention", query, key, value, **options)
    # The operator gives zeros for a row that is all -inf, and ONNX Runtime also for one that is all the lowest number.
    # The formula gives NaN for the first and an average for the second.
    lowest = np.array(query.dtype.min, query.dtype.numpy())
    lengths = op("Concat", [1, 1], *(op("Shape", x, start=2, end=3) for x in (query, key)), axis=0)
    mask = op("Where", op("Equal", mask, lowest), np.nextafter(lowest, -lowest), mask)
    mask = op("Expand", mask, lengths)
    top = op("ReduceMax", mask, [-1])
    return op("Add", op("Attention", query, key, value, mask, **options), op("Sub", top, top))
