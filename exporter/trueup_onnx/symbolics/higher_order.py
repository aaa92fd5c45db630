"""Branches and loops as ONNX's `If` and `Loop`: those of Python, `torch.cond` and `torch.while_loop`."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

import torch

from trueup_onnx.aten.graph import IF, LOOP, Graph, Shape, Type
from trueup_onnx.symbolics.helpers import portable
from trueup_onnx.translate.builder import Builder
from trueup_onnx.translate.registry import symbolic
from trueup_onnx.translate.values import Complex, Int, Operand, Value


@symbolic(IF, "higher_order::cond")
def cond(g: Builder, condition: Operand, then: Graph, otherwise: Graph, operands: Sequence[Any] = ()) -> list[Any]:
    if not isinstance(condition, Value):
        return g.inline(then if condition else otherwise, *operands)
    shapes = [[getattr(getattr(x, "type", x), "shape", None) for x in side.outputs] for side in (then, otherwise)]
    if any(a != b and None not in (a, b) for a, b in zip(*shapes, strict=True)):
        g.require(11, "the two sides of a branch give tensors of different shapes")
    kinds: list[list[bool]] = []

    def side(graph: Graph, inner: Builder) -> list[Operand]:
        results = inner.inline(graph, *operands)
        kinds.append([isinstance(x, Complex) for x in results])
        return [part for x in results for part in ((x.real, x.imaginary) if isinstance(x, Complex) else (x,))]

    parts = iter(portable.if_else(g, condition, functools.partial(side, then), functools.partial(side, otherwise)))
    return [Complex(next(parts), next(parts)) if is_complex else next(parts) for is_complex in kinds[0]]


@symbolic("higher_order::while_loop")
def while_loop(g: Builder, test: Graph, body: Graph, state: Sequence[Operand], captured: Sequence[Any]) -> list[Value]:
    def iteration(inner: Builder, index: Value, current: list[Value]) -> tuple[Operand, list[Operand]]:
        following = inner.inline(body, *current, *captured)
        return inner.inline(test, *following, *captured)[0], following

    (first,) = g.inline(test, *state, *captured)
    return portable.loop(g, None, first, state, iteration)


@symbolic(LOOP)
def loop(g: Builder, trips: Int | None, go: Operand, body: Graph, state: Sequence[Operand]) -> list[Value]:
    def iteration(inner: Builder, index: Value, current: list[Value]) -> tuple[Operand, list[Operand]]:
        typed = [
            x.typed(var.type)
            for x, var in zip((index, *current), body.inputs, strict=True)
            if isinstance(var.type, Type)
        ]
        again, *following = inner.inline(body, *typed)
        return again, following

    types = [var.type._replace(example=None) for var in body.inputs[1:] if isinstance(var.type, Type)]
    return portable.loop(g, trips, go, state, iteration, types)


@symbolic("python::unset")
def unset(g: Builder, shape: Shape, dtype: torch.dtype) -> Value:
    """A result of a branch on the side on which nothing reads it."""
    sizes = [size if isinstance(size, int) else g.sizes.get(size or "", 0) for size in shape]
    return portable.full(g, sizes, 0, dtype)


@symbolic("python::number")
def number(g: Builder, value: Operand, dtype: torch.dtype) -> Value:
    return g.cast(value, dtype)


@symbolic("python::write_through")
def write_through(g: Builder, x: Value, values: Value, view: Graph) -> Value:
    """`x` with other values in a view of it."""
    positions = portable.reshape(g, portable.indices(g, portable.product(g, g.shape(x))), g.shape(x))
    (shown,) = g.inline(view, positions.typed(Type(torch.int64, x.shape)))
    flat = [portable.reshape(g, each, [-1]) for each in (x, shown, values)]
    return portable.reshape(g, g.op("ScatterElements" if g.opset >= 11 else "Scatter", *flat), g.shape(x))
