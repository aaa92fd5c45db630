"""Recurrent layers as ONNX's `LSTM`, `GRU` and `RNN`, for sequences of any length."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch

from trueup_onnx.aten.graph import Type
from trueup_onnx.errors import Unsupported
from trueup_onnx.symbolics import packing
from trueup_onnx.symbolics.helpers import portable
from trueup_onnx.translate.builder import Builder
from trueup_onnx.translate.registry import symbolic
from trueup_onnx.translate.values import Operand, Value


class Cell(NamedTuple):
    op_type: str
    gates: tuple[int, ...]
    """For each of ONNX's gates, its position in PyTorch's weights."""
    activation: str | None = None


LSTM = Cell("LSTM", (0, 3, 1, 2))
GRU = Cell("GRU", (1, 0, 2))
TANH = Cell("RNN", (0,), "Tanh")
RELU = Cell("RNN", (0,), "Relu")


@symbolic("aten::lstm.input")
def lstm(g: Builder, x: Value, state: Sequence[Value], *args: Any) -> list[Value]:
    return _layers(g, LSTM, x, state, *args)


@symbolic("aten::gru.input")
def gru(g: Builder, x: Value, hidden: Value, *args: Any) -> list[Value]:
    return _layers(g, GRU, x, [hidden], *args)


@symbolic("aten::rnn_tanh.input")
def rnn_tanh(g: Builder, x: Value, hidden: Value, *args: Any) -> list[Value]:
    return _layers(g, TANH, x, [hidden], *args)


@symbolic("aten::rnn_relu.input")
def rnn_relu(g: Builder, x: Value, hidden: Value, *args: Any) -> list[Value]:
    return _layers(g, RELU, x, [hidden], *args)


@symbolic("aten::lstm.data")
def packed_lstm(g: Builder, data: Value, counts: Value, state: Sequence[Value], *args: Any) -> list[Value]:
    return _packed_layers(g, LSTM, data, counts, state, *args)


@symbolic("aten::gru.data")
def packed_gru(g: Builder, data: Value, counts: Value, hidden: Value, *args: Any) -> list[Value]:
    return _packed_layers(g, GRU, data, counts, [hidden], *args)


@symbolic("aten::rnn_tanh.data")
def packed_rnn_tanh(g: Builder, data: Value, counts: Value, hidden: Value, *args: Any) -> list[Value]:
    return _packed_layers(g, TANH, data, counts, [hidden], *args)


@symbolic("aten::rnn_relu.data")
def packed_rnn_relu(g: Builder, data: Value, counts: Value, hidden: Value, *args: Any) -> list[Value]:
    return _packed_layers(g, RELU, data, counts, [hidden], *args)


@symbolic("aten::lstm_cell")
def lstm_cell(g: Builder, x: Value, state: Sequence[Value], *weights: Value | None) -> list[Value]:
    return _single_step(g, LSTM, x, list(state), weights)


@symbolic("aten::gru_cell")
def gru_cell(g: Builder, x: Value, hidden: Value, *weights: Value | None) -> Value:
    return _single_step(g, GRU, x, [hidden], weights)[0]


@symbolic("aten::rnn_tanh_cell")
def rnn_tanh_cell(g: Builder, x: Value, hidden: Value, *weights: Value | None) -> Value:
    return _single_step(g, TANH, x, [hidden], weights)[0]


@symbolic("aten::rnn_relu_cell")
def rnn_relu_cell(g: Builder, x: Value, hidden: Value, *weights: Value | None) -> Value:
    return _single_step(g, RELU, x, [hidden], weights)[0]


def _single_step(g: Builder, cell: Cell, x: Value, state: list[Value], weights: Sequence[Value | None]) -> list[Value]:
    driven = g.call("aten::linear", x, weights[0], weights[2])
    return advance(g, cell, driven, g.call("aten::linear", state[0], weights[1], weights[3]), state)


def _packed_layers(
    g: Builder, cell: Cell, data: Value, counts: Value, state: Sequence[Value], *args: Any
) -> list[Value]:
    x, lengths = packing.pad_packed_sequence(g, data, counts, False, 0, 0)
    output, *final = _layers(g, cell, x, state, *args, batch_first=False, lengths=g.cast(lengths, torch.int32))  # type: ignore[misc]
    return [packing.packed(g, output, counts), *final]


def _layers(
    g: Builder,
    cell: Cell,
    x: Value,
    state: Sequence[Value],
    weights: Sequence[Value],
    has_biases: bool,
    layers: int,
    dropout: Operand,
    train: bool,
    bidirectional: bool,
    batch_first: bool,
    lengths: Value | None = None,
) -> list[Value]:
    directions = 2 if bidirectional else 1
    each = len(weights) // (layers * directions)
    # ONNX's LSTM has no projection, and ONNX Runtime has none of these operators in float64.
    native = each % 2 == 0 and x.dtype != torch.float64
    if lengths is not None and not native:
        raise Unsupported("a packed batch is given to a layer with a projection, or in float64")
    run = functools.partial(_native_layer, lengths=lengths) if native else _scanned_layer
    if batch_first:
        x = portable.permute(g, x, [1, 0, 2])
    finals = []
    for layer in range(layers):
        rows = range(layer * directions, (layer + 1) * directions)
        own = [weights[row * each : (row + 1) * each] for row in rows]
        initial = [portable.slice_axis(g, part, 0, rows.start, rows.stop) for part in state]
        if layer:
            x = g.call("aten::dropout", x, dropout, train)
        x, *final = run(g, cell, x, initial, own, has_biases)
        finals.append(final)
    outputs = [g.op("Concat", *parts, axis=0) if layers > 1 else parts[0] for parts in zip(*finals, strict=True)]
    return [portable.permute(g, x, [1, 0, 2]) if batch_first else x, *outputs]


def _native_layer(
    g: Builder,
    cell: Cell,
    x: Value,
    initial: list[Value],
    weights: list[Sequence[Value]],
    has_biases: bool,
    lengths: Value | None,
) -> list[Value]:
    width, directions = portable.static_size(weights[0][1], 1), len(weights)
    order = g.ints([gate * width + unit for gate in cell.gates for unit in range(width)])

    def stacked(position: int) -> Value:
        parts = [portable.unsqueeze(g, own[position], 0) for own in weights]
        joined = portable.concat(g, parts, 0)
        return g.op("Gather", joined, order, axis=1) if len(cell.gates) > 1 else joined

    output, *final = g.multi(
        cell.op_type,
        1 + len(initial),
        x,
        stacked(0),
        stacked(1),
        g.op("Concat", stacked(2), stacked(3), axis=1) if has_biases else None,
        lengths,
        *initial,
        hidden_size=width,
        direction="bidirectional" if directions == 2 else "forward",
        activations=[cell.activation] * directions if cell.activation else None,
        linear_before_reset=1 if cell.op_type == "GRU" else None,
    )
    if directions == 1:
        return [portable.squeeze(g, output, 1), *final]
    return [g.op("Reshape", portable.permute(g, output, [0, 2, 1, 3]), [0, 0, 2 * width]), *final]


def _scanned_layer(
    g: Builder, cell: Cell, x: Value, initial: list[Value], weights: list[Sequence[Value]], has_biases: bool
) -> list[Value]:
    passes = []
    for backward, own in enumerate(weights):
        start = [g.op("Gather", part, backward, axis=0) for part in initial]
        passes.append(_scan(g, cell, x, start, own, has_biases, backward))
    outputs, *finals = zip(*passes, strict=True)
    stacks = [portable.concat(g, [portable.unsqueeze(g, part, 0) for part in parts], 0) for parts in finals]
    return [portable.concat(g, outputs, 2), *stacks]


def _scan(
    g: Builder, cell: Cell, x: Value, start: list[Value], weights: Sequence[Value], has_biases: bool, backward: int
) -> list[Value]:
    input_bias, hidden_bias = weights[2:4] if has_biases else (None, None)
    driven = g.call("aten::linear", x, weights[0], input_bias)

    def step(inner: Builder, *values: Value) -> list[Value]:
        *state, current = values
        recurrent = inner.call("aten::linear", state[0], weights[1], hidden_bias)
        hidden, *rest = advance(inner, cell, current, recurrent, state)
        if len(weights) % 2:
            hidden = inner.call("aten::linear", hidden, weights[-1])
        return [hidden, *rest, hidden]

    types = [Type(x.dtype, part.shape) for part in start]
    body, _ = g.subgraph(step, [*types, Type(x.dtype, (start[0].shape[0], weights[0].shape[0]))])
    directions = {"scan_input_directions": [backward], "scan_output_directions": [backward]}
    *final, output = g.multi("Scan", len(start) + 1, *start, driven, body=body, num_scan_inputs=1, **directions)
    output = output.typed(Type(x.dtype, (x.shape[0], *start[0].shape)))
    return [output, *(part.typed(type) for part, type in zip(final, types, strict=True))]


def advance(g: Builder, cell: Cell, driven: Value, recurrent: Value, state: list[Value]) -> list[Value]:
    """The new state, from the projections of the input and of the hidden state, and the old state."""

    def gates(x: Value) -> list[Value]:
        count = len(cell.gates)
        return g.multi("Split", count, x, axis=1, num_outputs=count if g.opset >= 18 else None)

    if cell.activation:
        return [g.op(cell.activation, g.op("Add", driven, recurrent))]
    if cell.op_type == "LSTM":
        admit, forget, candidate, emit = gates(g.op("Add", driven, recurrent))
        kept = g.op("Mul", g.op("Sigmoid", forget), state[1])
        memory = g.op("Add", kept, g.op("Mul", g.op("Sigmoid", admit), g.op("Tanh", candidate)))
        return [g.op("Mul", g.op("Sigmoid", emit), g.op("Tanh", memory)), memory]
    (reset_x, update_x, new_x), (reset_h, update_h, new_h) = gates(driven), gates(recurrent)
    reset, update = g.op("Sigmoid", g.op("Add", reset_x, reset_h)), g.op("Sigmoid", g.op("Add", update_x, update_h))
    new = g.op("Tanh", g.op("Add", new_x, g.op("Mul", reset, new_h)))
    return [g.op("Add", new, g.op("Mul", update, g.op("Sub", state[0], new)))]
