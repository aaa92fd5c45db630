"""`RotaryEmbedding`, which turns pairs of numbers by angles that all heads share."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Any

import onnx_ir as ir

from trueup_onnx.passes.fusion.matching import AddNode, attribute, either_order, is_last, made_by, number_of, sizes_of


def rotary_embedding(result: ir.Value, op: AddNode) -> ir.Value | None:
    """`x * cos + rotated * sin`, where the tables hold each angle twice.

    A pair is `x[..., i]` and `x[..., half + i]`, as in Llama, or two neighbours, as in Cohere and GLM.
    """
    sizes = sizes_of(result)
    if len(sizes) != 4 or not isinstance(width := sizes[3], int) or width % 2:
        return None
    for straight, crossed in either_order(result, "Add"):
        for (x, cos), (rotated, sin) in itertools.product(either_order(straight, "Mul"), either_order(crossed, "Mul")):
            if not sizes_of(x) == sizes_of(rotated) == sizes or not _serves_all_heads(sizes, cos, sin):
                continue
            if _swaps_halves(rotated, x) and _repeats_half(cos) and _repeats_half(sin):
                return _fused(op, x, *(op("Slice", y, [0], [width // 2], [-1]) for y in (cos, sin)))
            if _swaps_neighbours(rotated, x) and _repeats_each(cos) and _repeats_each(sin):
                return _fused(op, x, *(op("Slice", y, [0], [width], [-1], [2]) for y in (cos, sin)), interleaved=1)
    return None


def rotary_embedding_of_halves(result: ir.Value, op: AddNode) -> ir.Value | None:
    """`cat([a * cos - b * sin, b * cos + a * sin], -1)`, as in gpt-oss."""
    parts = _joined(result)
    if len(parts) != 2 or not (terms := made_by(parts[0], "Sub")):
        return None
    sizes, products = sizes_of(parts[0]), [set(made_by(term, "Mul")) for term in made_by(parts[1], "Add")]
    if len(sizes) != 4 or not isinstance(half := sizes[3], int):
        return None
    for (a, cos), (b, sin) in itertools.product(*(either_order(term, "Mul") for term in terms)):
        is_rotation = products in ([{b, cos}, {a, sin}], [{a, sin}, {b, cos}])
        if is_rotation and sizes_of(a) == sizes_of(b) == sizes and _serves_all_heads(sizes, cos, sin):
            x = (*made_by(a, "Split"), *made_by(a, "Slice"), a)[0]
            is_whole = sizes_of(x)[-1:] == [2 * half] and [_span(a, x), _span(b, x)] == [
                range(half),
                range(half, 2 * half),
            ]
            return _fused(op, x if is_whole else op("Concat", a, b, axis=-1), cos, sin)
    return None


def _fused(op: AddNode, x: ir.Value, *tables: ir.Value, **options: int) -> ir.Value:
    batch = op("Concat", op("Shape", x, end=1), [1, 1, 1], axis=0)
    return op("RotaryEmbedding", x, *(op("Squeeze", op("Expand", y, batch), [1]) for y in tables), **options)


def _serves_all_heads(sizes: list[Any], *tables: ir.Value) -> bool:
    return all(sizes_of(y)[-2:] == sizes[2:] and sizes_of(y)[-3:-2] in ([], [1]) for y in tables)


def _joined(value: ir.Value) -> Sequence[Any]:
    """The parts of a concatenation along the last axis."""
    return made_by(value, "Concat") if is_last(attribute(value, "axis"), value) else ()


def _without_last_axis(value: ir.Value) -> Any:
    """The `x` of `x[..., None]`, or `None`."""
    x, axes = made_by(value, "Unsqueeze") or (None, None)
    return x if x is not None and x.shape is not None and number_of(axes) in (-1, len(x.shape)) else None


def _span(part: ir.Value | None, x: ir.Value) -> range | None:
    """The places along the last axis of `x` from which a slice or a half is taken."""
    width = sizes_of(x)[-1]
    if part is not None and (operands := made_by(part, "Split")):
        half, index = width // 2, part.index() or 0
        is_half = operands[0] is x and is_last(attribute(part, "axis"), x) and sizes_of(part)[-1:] == [half]
        is_pair = len(getattr(part.producer(), "outputs", ())) == 2
        return range(index * half, (index + 1) * half) if is_half and is_pair else None
    source, *bounds = made_by(part, "Slice") or [None]
    numbers = list(map(number_of, bounds))
    if source is not x or len(numbers) < 3 or None in numbers or not is_last(numbers[2], x):
        return None
    start, end, _, step = (*numbers, 1)[:4]
    return range(width)[start:end:step]


def _swaps_halves(value: ir.Value, x: ir.Value) -> bool:
    """`cat([-x[..., half:], x[..., :half]], -1)`."""
    places, parts = range(sizes_of(x)[-1]), _joined(value)
    return _swaps(parts, x, places[: len(places) // 2], places[len(places) // 2 :])


def _swaps_neighbours(value: ir.Value, x: ir.Value) -> bool:
    """`stack([-x[..., 1::2], x[..., ::2]], -1).flatten(-2)`."""
    places = range(sizes_of(x)[-1])
    parts = [_without_last_axis(part) for pairs in made_by(value, "Reshape")[:1] for part in _joined(pairs)]
    return _swaps(parts, x, places[::2], places[1::2])


def _swaps(parts: Sequence[Any], x: ir.Value, first: range, second: range) -> bool:
    return len(parts) == 2 and [_span(y, x) for y in (*made_by(parts[0], "Neg"), parts[1])] == [second, first]


def _repeats_half(table: ir.Value) -> bool:
    """`cat([angles, angles], -1)`."""
    parts = _joined(_angles(table))
    return len(parts) == 2 and parts[0] is parts[1]


def _repeats_each(table: ir.Value) -> bool:
    """`angles.repeat_interleave(2, -1)`."""
    return any(
        sizes_of(pairs)[-1:] == [2] and _without_last_axis(column) is not None
        for pairs in made_by(_angles(table), "Reshape")[:1]
        for column in made_by(pairs, "Expand")[:1]
    )


def _angles(table: ir.Value) -> ir.Value:
    """The earliest value from which a table is made element by element."""
    while (node := table.producer()) is not None and not node.domain:
        operands = [x for x in node.inputs if x is not None]
        is_scaled = node.op_type == "Mul" and (number_of(operands[1]) is not None or operands[1].shape == ir.Shape([]))
        if not is_scaled and node.op_type not in ("Cast", "Cos", "Sin", "Unsqueeze"):
            break
        if sizes_of(operands[0])[-1:] != sizes_of(table)[-1:]:
            break
        table = operands[0]
    return table
