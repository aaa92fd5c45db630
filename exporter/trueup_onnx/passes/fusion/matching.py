"""Questions about the nodes behind a value, from which the patterns are made."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import onnx_ir as ir

AddNode = Callable[..., ir.Value]


def made_by(value: ir.Value | None, op_type: str) -> Sequence[Any]:
    """The operands of the node behind a value, or none if it is another operator."""
    node = None if value is None else value.producer()
    return node.inputs if node is not None and node.op_type == op_type and not node.domain else ()


def either_order(value: ir.Value, op_type: str) -> Iterator[tuple[Any, Any]]:
    return itertools.permutations(made_by(value, op_type), 2)


def attribute(value: ir.Value, name: str) -> Any:
    node = value.producer()
    return node.attributes[name].value if node is not None and name in node.attributes else None


def number_of(value: ir.Value | None) -> Any:
    """The contents of a constant with one element, or `None`."""
    if value is None or value.const_value is None or value.is_initializer():
        return None
    return value.const_value.numpy().item() if value.const_value.size == 1 >= len(value.const_value.shape) else None


def sizes_of(value: ir.Value) -> list[Any]:
    """Unknown sizes are unequal to all others."""
    return [size if isinstance(size, int) else size.value or object() for size in value.shape or ()]


def is_last(axis: Any, x: ir.Value) -> bool:
    return x.shape is not None and axis in (-1, len(x.shape) - 1)
