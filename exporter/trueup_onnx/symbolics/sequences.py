"""Python lists whose length is known only at run time, as ONNX sequences. A number is a 0-d tensor in them."""

from __future__ import annotations

from collections.abc import Sequence

import torch

from trueup_onnx.aten.graph import Type
from trueup_onnx.symbolics.helpers import portable
from trueup_onnx.translate.builder import Builder
from trueup_onnx.translate.registry import symbolic
from trueup_onnx.translate.values import Int, Operand, Value

_FIRST = 11


@symbolic("sequence::construct", since=_FIRST)
def construct(g: Builder, items: Sequence[Operand], dtype: torch.dtype) -> Value:
    if not items:
        return g.op("SequenceEmpty", dtype=dtype)
    return g.op("SequenceConstruct", *(g.cast(item, dtype) for item in items))


@symbolic("sequence::insert", since=_FIRST)
def insert(g: Builder, items: Value, item: Operand, index: Int | None = None) -> Value:
    return g.op(
        "SequenceInsert", items, g.cast(item, items.dtype), None if index is None else g.cast(index, torch.int64)
    )


@symbolic("sequence::extend", since=_FIRST)
def extend(g: Builder, items: Value, more: Value) -> Value:
    kind = Type(items.dtype, None, "sequence")

    def iteration(inner: Builder, index: Value, state: list[Value]) -> tuple[Operand, list[Value]]:
        return True, [inner.op("SequenceInsert", state[0], at(inner, more, index)).typed(kind)]

    return portable.loop(g, length(g, more), True, [items], iteration, [kind])[0]


@symbolic("sequence::erase", since=_FIRST)
def erase(g: Builder, items: Value, index: Int) -> Value:
    return g.op("SequenceErase", items, g.cast(index, torch.int64))


@symbolic("sequence::at", since=_FIRST)
def at(g: Builder, items: Value, index: Int) -> Value:
    return Value(g.op("SequenceAt", items, g.cast(index, torch.int64)).ir, Type(items.dtype))


@symbolic("sequence::length", since=_FIRST)
def length(g: Builder, items: Value) -> Value:
    return g.op("SequenceLength", items)


@symbolic("sequence::concat", since=_FIRST)
def concat(g: Builder, items: Value, dim: int, new_axis: bool) -> Value:
    return Value(g.op("ConcatFromSequence", items, axis=dim, new_axis=new_axis).ir, Type(items.dtype))
