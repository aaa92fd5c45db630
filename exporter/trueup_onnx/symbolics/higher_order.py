"""`torch.cond` and `torch.while_loop` as ONNX's `If` and `Loop`. `torch.export` has already flattened their tuples."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from trueup_onnx.aten.graph import Graph
from trueup_onnx.errors import Unsupported
from trueup_onnx.symbolics.helpers import portable
from trueup_onnx.translate.builder import Builder
from trueup_onnx.translate.registry import symbolic
from trueup_onnx.translate.values import Operand, Value


@symbolic("higher_order::cond")
def cond(g: Builder, condition: Operand, then: Graph, otherwise: Graph, operands: Sequence[Any]) -> list[Any]:
    if not isinstance(condition, Value):
        return g.inline(then if condition else otherwise, *operands)
    return portable.if_else(
        g, condition, lambda inner: inner.inline(then, *operands), lambda inner: inner.inline(otherwise, *operands)
    )


@symbolic("higher_order::wrap_with_autocast")
def autocast(g: Builder, *args: Any) -> None:
    raise Unsupported("autocast picks types operator by operator; convert the tensors yourself")


@symbolic("higher_order::while_loop")
def while_loop(g: Builder, test: Graph, body: Graph, state: Sequence[Operand], captured: Sequence[Any]) -> list[Value]:
    def iteration(inner: Builder, index: Value, current: list[Value]) -> tuple[Operand, list[Operand]]:
        following = inner.inline(body, *current, *captured)
        return inner.inline(test, *following, *captured)[0], following

    (first,) = g.inline(test, *state, *captured)
    return portable.loop(g, None, first, state, iteration)
