"""From opset 23, puts ONNX's own operators in place of the formulas that libraries such as transformers spell out."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import onnx_ir as ir

from trueup_onnx.passes.editing import insert_before, replace

FIRST_OPSET = 23
_FLOATS = (ir.DataType.FLOAT, ir.DataType.FLOAT16, ir.DataType.BFLOAT16)
_AddNode = Callable[..., ir.Value]


def fuse(graph: ir.Graph) -> None:
    """The nodes that are replaced become dead code."""
    for node in list(graph.all_nodes()):
        old = node.outputs[0]
        for rewrite in (_rms_normalization, _rotary_embedding, _attention) if old.dtype in _FLOATS else ():
            if (new := rewrite(old, functools.partial(insert_before, node))) is not None:
                replace(old, new)
                break


def _made_by(value: ir.Value | None, op_type: str) -> Sequence[Any]:
    """The operands of the node behind a value, or none if it is another operator."""
    node = None if value is None else value.producer()
    return node.inputs if node is not None and node.op_type == op_type and not node.domain else ()


def _either_order(value: ir.Value, op_type: str) -> Iterator[tuple[Any, Any]]:
    return itertools.permutations(_made_by(value, op_type), 2)


def _attribute(value: ir.Value, name: str) -> Any:
    node = value.producer()
    return node.attributes[name].value if node is not None and name in node.attributes else None


def _number(value: ir.Value | None) -> Any:
    """The contents of a constant with one element, or `None`."""
    if value is None or value.const_value is None or value.is_initializer():
        return None
    return value.const_value.numpy().item() if value.const_value.size == 1 >= len(value.const_value.shape) else None


def _sizes(value: ir.Value) -> list[Any]:
    """Unknown sizes are unequal to all others."""
    return [size if isinstance(size, int) else size.value or object() for size in value.shape or ()]


def _is_last(axis: Any, x: ir.Value) -> bool:
    return x.shape is not None and axis in (-1, len(x.shape) - 1)


def _rms_normalization(result: ir.Value, op: _AddNode) -> ir.Value | None:
    """`x * rsqrt(x.pow(2).mean(-1, keepdim=True) + eps)`, and then its product with a weight."""
    for normalized, weight in _either_order(result, "Mul"):
        x, ones = _made_by(normalized, "RMSNormalization") or (None, None)
        if (
            ones is not None
            and (filled := _made_by(ones, "Expand"))
            and _number(filled[0]) == 1
            and _sizes(weight) == _sizes(ones)
        ):
            return op("RMSNormalization", x, weight, axis=-1, epsilon=_attribute(normalized, "epsilon"))
    quotients = [(x, *_made_by(factor, "Reciprocal")) for x, factor in _either_order(result, "Mul")]
    for x, root in (pair for pair in (*quotients, _made_by(result, "Div")) if len(pair) == 2):
        for mean, eps in (pair for total in _made_by(root, "Sqrt") for pair in _either_order(total, "Add")):
            squares, axes = (*_made_by(mean, "ReduceMean"), None, None)[:2]
            base, exponent = _made_by(squares, "Pow") or (None, None)
            is_square = (base is x and _number(exponent) == 2) or tuple(_made_by(squares, "Mul")) == (x, x)
            if not is_square or not _is_last(_number(axes), x) or _attribute(mean, "keepdims") == 0:
                continue
            if x.dtype == ir.DataType.FLOAT and isinstance(width := _sizes(x)[-1], int) and _number(eps) is not None:
                ones = op("Expand", np.float32(1), [width])
                ones.type, ones.shape = x.type, ir.Shape([width])
                return op("RMSNormalization", x, ones, axis=-1, epsilon=_number(eps))
    return None


def _rotary_embedding(result: ir.Value, op: _AddNode) -> ir.Value | None:
    """`x * cos + cat([-x[..., half:], x[..., :half]], -1) * sin`, where all heads and both halves share the angles."""
    sizes = _sizes(result)
    if len(sizes) != 4 or not isinstance(sizes[3], int) or sizes[3] % 2:
        return None
    for straight, crossed in _either_order(result, "Add"):
        for (x, cos), (rotated, sin) in itertools.product(
            _either_order(straight, "Mul"), _either_order(crossed, "Mul")
        ):
            fits = all(_sizes(y)[-2:] == sizes[2:] and _sizes(y)[-3:-2] in ([], [1]) for y in (cos, sin))
            if fits and _sizes(x) == sizes and _is_rotated(rotated, x) and _repeats_half(cos) and _repeats_half(sin):
                batch = op("Concat", op("Shape", x, end=1), [1, 1, 1], axis=0)
                halves = (op("Slice", y, [0], [sizes[3] // 2], [-1]) for y in (cos, sin))
                return op("RotaryEmbedding", x, *(op("Squeeze", op("Expand", y, batch), [1]) for y in halves))
    return None


def _is_rotated(value: ir.Value, x: ir.Value) -> bool:
    def span(part: ir.Value) -> range | None:
        if parts := _made_by(part, "Split"):
            index = part.index() or 0
            halves = parts[0] is x and _is_last(_attribute(part, "axis"), x) and _sizes(part)[-1:] == [half]
            is_pair = len(getattr(part.producer(), "outputs", ())) == 2
            return range(index * half, (index + 1) * half) if halves and is_pair else None
        source, *bounds = _made_by(part, "Slice") or [None]
        numbers = list(map(_number, bounds))
        if source is not x or len(numbers) != 3 or None in numbers or not _is_last(numbers[2], x):
            return None
        return range(2 * half)[numbers[0] : numbers[1]]

    half, parts = _sizes(x)[-1] // 2, _made_by(value, "Concat")
    if len(parts) != 2 or not _is_last(_attribute(value, "axis"), x):
        return False
    return [span(y) for y in (*_made_by(parts[0], "Neg"), parts[1])] == [range(half, 2 * half), range(half)]


def _repeats_half(table: ir.Value) -> bool:
    """Whether a table is made, element by element, from `cat([angles, angles], -1)`."""
    width = _sizes(table)[-1:]
    while (node := table.producer()) is not None and _sizes(table)[-1:] == width:
        operands = [x for x in node.inputs if x is not None]
        if node.op_type == "Concat":
            return len(operands) == 2 and operands[0] is operands[1] and _is_last(_attribute(table, "axis"), table)
        is_scaled = node.op_type == "Mul" and (_number(operands[1]) is not None or operands[1].shape == ir.Shape([]))
        if not is_scaled and node.op_type not in ("Cast", "Cos", "Sin", "Unsqueeze"):
            break
        table = operands[0]
    return False


def _attention(result: ir.Value, op: _AddNode) -> ir.Value | None:
    """`softmax(query @ key.mT * scale + mask, -1) @ value`, with or without the scale and the mask."""
    weights, value = _made_by(result, "MatMul") or (None, None)
    if weights is None or value is None or len(weights.uses()) > 1 or weights.is_graph_output():
        return None
    for masked in _softmax_operands(weights):
        for scaled, mask in [*_either_order(masked, "Add"), (masked, None)]:
            product, scale = _without_scale(scaled)
            query, keys = _made_by(product, "MatMul") or (None, None)
            if query is None or keys is None or not scale > 0 or _sizes(product) != _sizes(weights):
                continue
            sizes = [_sizes(x) for x in (query, keys, value)]
            if all(len(x) == 4 and x[:2] == sizes[0][:2] and 0 not in x for x in sizes):
                return _fused_attention(op, query, op("Transpose", keys, perm=[0, 1, 3, 2]), value, mask, scale)
    return None


def _softmax_operands(weights: ir.Value) -> Sequence[Any]:
    """What is normalized along its last axis. A model of 16 bits does that in float32, between two casts."""
    (wide,) = _made_by(weights, "Cast") or (weights,)
    operands = _made_by(wide, "Softmax") if _is_last(_attribute(wide, "axis"), weights) else ()
    if wide is weights or not operands:
        return operands
    is_widened = _attribute(operands[0], "to") == ir.DataType.FLOAT
    return [x for x in _made_by(operands[0], "Cast") if is_widened and x.dtype == weights.dtype]


def _without_scale(scores: ir.Value) -> tuple[ir.Value, float]:
    for product, factor in _either_order(scores, "Mul"):
        if (number := _number(factor)) is not None:
            return product, number
    operands = _made_by(scores, "Div")
    return (operands[0], 1 / _number(operands[1])) if operands and _number(operands[1]) else (scores, 1.0)


def _fused_attention(
    op: _AddNode, query: ir.Value, key: ir.Value, value: ir.Value, mask: ir.Value | None, scale: float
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
