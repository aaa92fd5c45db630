"""Batches of sequences of different lengths. Packed, they are laid out step by step, the longest sequence first."""

from __future__ import annotations

import functools
from collections.abc import Sequence

import torch

from trueup_onnx.aten.graph import Type
from trueup_onnx.symbolics.helpers import axes, portable
from trueup_onnx.symbolics.helpers.terms import Term
from trueup_onnx.translate.builder import Builder
from trueup_onnx.translate.registry import symbolic
from trueup_onnx.translate.values import Int, Operand, Value


def _below(g: Builder, count: Int, limits: Value) -> Term:
    """For each limit, a row that says which of 0, 1, ... `count - 1` are below it."""
    return axes.counting(g, count) < portable.unsqueeze(g, limits, 1)


def packed(g: Builder, x: Value, counts: Value) -> Value:
    """The rows of a padded batch, which has the steps first. `counts` has the number of sequences in each step."""
    present = axes.flat(g, _below(g, g.size(x, 1), counts).value)
    places = portable.reshape(g, g.op("NonZero", present), [-1])
    rows = g.op("Gather", g.call("aten::flatten.using_ints", x, 0, 1), places, axis=0)
    return rows.typed(Type(x.dtype, (None, *x.shape[2:])))


@symbolic("aten::_pack_padded_sequence")
def pack_padded_sequence(g: Builder, x: Value, lengths: Value, batch_first: bool) -> tuple[Value, Value]:
    present = _below(g, Term(g, lengths).call("aten::max").value, lengths)
    counts = axes.total(present.to(torch.int64), [0]).value.typed(Type(torch.int64, (None,)))
    return packed(g, portable.transpose(g, x, 0, 1) if batch_first else x, counts), counts


@symbolic("aten::_pad_packed_sequence", "trueup_onnx::pad_packed_sequence")
def pad_packed_sequence(
    g: Builder, data: Value, counts: Value, batch_first: bool, fill: Operand, steps: Int, batch: Int | None = None
) -> tuple[Value, Value]:
    if batch is None:
        batch = g.op("Gather", counts, 0)
    missing = (Term(g, steps, torch.int64) - g.size(counts, 0)).maximum(0).value
    counts = portable.concat(g, [counts, portable.full(g, [missing], 0, torch.int64)], 0)
    counts = counts.typed(Type(torch.int64, (None,)))
    present = _below(g, batch, counts)
    starts = portable.unsqueeze(g, g.op("CumSum", counts, 0, exclusive=1), 1)
    places = present.choose(axes.counting(g, batch) + starts, g.size(data, 0))
    filler = portable.full(g, [1, *g.shape(data)[1:]], fill, data.dtype)
    padded = g.op("Gather", portable.concat(g, [data, filler], 0), places.value, axis=0)
    padded = padded.typed(Type(data.dtype, (None, None, *data.shape[1:])))
    lengths = axes.total(present.to(torch.int64), [0]).value.typed(Type(torch.int64, (None,)))
    return portable.transpose(g, padded, 0, 1) if batch_first else padded, lengths


@symbolic("aten::pad_sequence")
def pad_sequence(g: Builder, parts: Sequence[Value], batch_first: bool, fill: Operand, side: str = "right") -> Value:
    steps = functools.reduce(Term.maximum, [Term(g, g.size(part, 0), torch.int64) for part in parts])
    rows = []
    for part in parts:
        missing, rest = (steps - g.size(part, 0)).value, [0] * (part.rank - 1)
        before, after = (missing, 0) if side == "left" else (0, missing)
        row = portable.pad(g, g.cast(part, parts[0].dtype), [before, *rest], [after, *rest], fill)
        rows.append(portable.unsqueeze(g, row.typed(Type(row.dtype, (None, *part.shape[1:]))), int(not batch_first)))
    return portable.concat(g, rows, int(not batch_first))
