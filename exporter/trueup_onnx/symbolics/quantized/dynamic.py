"""The operators of dynamically quantized models, which choose a grid for each activation from its range."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torch

from trueup_onnx.aten.graph import Type
from trueup_onnx.errors import Unsupported
from trueup_onnx.symbolics import packing
from trueup_onnx.symbolics.helpers import axes, portable
from trueup_onnx.symbolics.quantization import from_integers
from trueup_onnx.symbolics.quantized.grids import Layer
from trueup_onnx.symbolics.quantized.static import weight_of
from trueup_onnx.symbolics.recurrent import GRU, LSTM, Cell, advance
from trueup_onnx.translate.builder import Builder
from trueup_onnx.translate.registry import symbolic
from trueup_onnx.translate.values import Value

_SMALLEST_SCALE = 6.1e-5


def _rounded(g: Builder, x: Value, reduce_range: bool) -> Value:
    """`x` after quantization to the uint8 grid that PyTorch chooses for it. `reduce_range` uses only 7 bits."""
    g.require(11, "an activation is quantized dynamically")
    top = 127.0 if reduce_range and torch.backends.quantized.engine != "qnnpack" else 255.0
    low = g.cast(g.op("Min", portable.reduce(g, "ReduceMin", x, None), 0.0), torch.float64)
    high = g.cast(g.op("Max", portable.reduce(g, "ReduceMax", x, None), 0.0), torch.float64)
    step = g.op("Div", g.op("Sub", high, low), top)
    zero_point = g.op("Round", g.op("Div", g.op("Neg", low), g.op("Add", step, 1e-300)))
    scale = g.cast(step, torch.float32)
    scale = g.op("Where", g.op("Greater", scale, 0.0), g.op("Max", scale, _SMALLEST_SCALE), 0.1)
    grid = scale, g.cast(zero_point, torch.uint8)
    return g.op("DequantizeLinear", g.op("QuantizeLinear", x, *grid), *grid).typed(Type(torch.float32, x.type.shape))


def _project(g: Builder, x: Value, layer: Layer, reduce_range: bool | None, suffix: str = "") -> Any:
    """A linear layer. `reduce_range` is `None` for float16 weights, whose activations stay as they are."""
    x = x if reduce_range is None else _rounded(g, x, reduce_range)
    return g.call("aten::linear", x, weight_of(layer, f"weight{suffix}"), layer.tensors.get(f"bias{suffix}"))


@symbolic("quantized::linear_dynamic", "quantized::linear_dynamic_fp16")
def linear(g: Builder, x: Value, layer: Layer, reduce_range: bool | None = None) -> Any:
    return _project(g, x, layer, reduce_range)


@symbolic("trueup_onnx::dynamic_linear")
def unpacked_linear(
    g: Builder,
    x: Value,
    weight: Value,
    bias: Value | None,
    scales: list[float],
    zero_points: list[int],
    reduce_range: bool,
) -> Any:
    """The grid comes as numbers. ONNX Runtime fails to load a branch that takes a weight's scale from outside."""
    scale, zero_point = torch.tensor(scales, dtype=torch.float32).squeeze(), torch.tensor(zero_points).squeeze()
    floats = from_integers(g, weight, g.const(scale), g.const(zero_point), 0 if scale.ndim else None)
    return g.call("aten::linear", _rounded(g, x, reduce_range), floats, bias)


@symbolic("quantized::linear_relu_dynamic", "quantized::linear_relu_dynamic_fp16")
def linear_relu(g: Builder, x: Value, layer: Layer, reduce_range: bool | None = None) -> Value:
    return g.op("Relu", _project(g, x, layer, reduce_range))


def _projections(g: Builder, x: Value, hidden: Value, inner: Layer, outer: Layer) -> tuple[Value, Value]:
    return _project(g, x, inner, True), _project(g, hidden, outer, True)


@symbolic("quantized::quantized_lstm_cell_dynamic")
def lstm_cell(g: Builder, x: Value, state: list[Value], inner: Layer, outer: Layer, *biases: Value) -> list[Value]:
    return advance(g, LSTM, *_projections(g, x, state[0], inner, outer), state)


@symbolic("quantized::quantized_gru_cell_dynamic")
def gru_cell(g: Builder, x: Value, hidden: Value, inner: Layer, outer: Layer, *biases: Value) -> Value:
    return advance(g, GRU, *_projections(g, x, hidden, inner, outer), [hidden])[0]


@symbolic("quantized::quantized_rnn_tanh_cell_dynamic")
def tanh_cell(g: Builder, x: Value, hidden: Value, inner: Layer, outer: Layer, *biases: Value) -> Value:
    return g.op("Tanh", g.op("Add", *_projections(g, x, hidden, inner, outer)))


@symbolic("quantized::quantized_rnn_relu_cell_dynamic")
def relu_cell(g: Builder, x: Value, hidden: Value, inner: Layer, outer: Layer, *biases: Value) -> Value:
    return g.op("Relu", g.op("Add", *_projections(g, x, hidden, inner, outer)))


@symbolic("aten::quantized_lstm.input")
def lstm(
    g: Builder, x: Value, state: Sequence[Value], *args: Any, dtype: Any = None, use_dynamic: bool = True
) -> list[Value]:
    return _layers(g, LSTM, x, state, *args)


@symbolic("aten::quantized_gru.input")
def gru(g: Builder, x: Value, hidden: Value, *args: Any) -> list[Value]:
    return _layers(g, GRU, x, [hidden], *args)


@symbolic("aten::quantized_lstm.data")
def packed_lstm(
    g: Builder,
    data: Value,
    counts: Value,
    state: Sequence[Value],
    *args: Any,
    dtype: Any = None,
    use_dynamic: bool = True,
) -> list[Value]:
    return _packed_layers(g, LSTM, data, counts, state, *args)


@symbolic("aten::quantized_gru.data")
def packed_gru(g: Builder, data: Value, counts: Value, hidden: Value, *args: Any) -> list[Value]:
    return _packed_layers(g, GRU, data, counts, [hidden], *args)


def _packed_layers(
    g: Builder, kind: Cell, data: Value, counts: Value, state: Sequence[Value], *args: Any
) -> list[Value]:
    """The padding is zeros throughout. Every grid holds zero, so it is chosen as it would be without them."""
    x, _ = packing.pad_packed_sequence(g, data, counts, False, 0, 0)
    present = axes.counting(g, g.size(x, 1)) < portable.unsqueeze(g, counts, 1)
    output, *final = _layers(g, kind, x, state, *args, False, portable.unsqueeze(g, present.value, 2))  # type: ignore[call-arg]
    return [packing.packed(g, output, counts).typed(Type(torch.float32, (data.shape[0], output.shape[2]))), *final]


def _layers(
    g: Builder,
    kind: Cell,
    x: Value,
    state: Sequence[Value],
    cells: Sequence[Layer],
    has_biases: bool,
    layers: int,
    dropout: float,
    train: bool,
    bidirectional: bool,
    batch_first: bool,
    present: Value | None = None,
) -> list[Value]:
    if train and dropout:
        raise Unsupported("its dropout is exported only in evaluation mode")
    directions = 2 if bidirectional else 1
    x = portable.transpose(g, x, 0, 1) if batch_first else x
    finals = []
    for layer in range(layers):
        outputs = []
        for row in range(layer * directions, (layer + 1) * directions):
            initial = [g.call("aten::select.int", part, 0, row) for part in state]
            output, *final = _scan(g, kind, x, initial, cells[row], present, backwards=row % directions == 1)
            outputs.append(output)
            finals.append(final)
        x = portable.concat(g, outputs, 2)
    ends = zip(state, zip(*finals, strict=True), strict=True)
    stacked = [g.call("aten::stack", list(parts), 0).typed(Type(torch.float32, old.shape)) for old, parts in ends]
    return [portable.transpose(g, x, 0, 1) if batch_first else x, *stacked]


def _scan(
    g: Builder, kind: Cell, x: Value, state: list[Value], cell: Layer, present: Value | None, backwards: bool
) -> list[Value]:
    """One direction of one layer. PyTorch quantizes the whole input at once, and the hidden state at each step.

    `present` says for each step which sequences of the batch have it.
    """
    form, _, _, flags, _ = cell.packed.__getstate__()[0]
    reduce_range = None if form == "quantized_fp16" else bool(flags and flags[0])
    given = _project(g, x, cell, reduce_range, "_ih")
    width = portable.static_size(weight_of(cell, "weight_hh"), 1)
    hidden, row = Type(torch.float32, (None, width)), Type(torch.float32, (None, given.shape[2]))

    def step(inner: Builder, *values: Value) -> list[Value]:
        old, (now, *mask) = list(values[: len(state)]), values[len(state) :]

        def masked(value: Value, other: Value | float) -> Value:
            return (inner.op("Where", *mask, value, other) if mask else value).typed(hidden)

        new = advance(inner, kind, now, _project(inner, masked(old[0], 0.0), cell, reduce_range, "_hh"), old)
        return [*map(masked, new, old), masked(new[0], 0.0)]

    scanned = {given: row} if present is None else {given: row, present: Type(torch.bool, (None, 1))}
    body, _ = g.subgraph(step, [*[hidden] * len(state), *scanned.values()])
    direction = [int(backwards)]
    *final, output = g.multi(
        "Scan",
        len(state) + 1,
        *state,
        *scanned,
        body=body,
        num_scan_inputs=len(scanned),
        scan_input_directions=direction * len(scanned),
        scan_output_directions=direction,
    )
    return [output.typed(Type(torch.float32, (*x.shape[:2], width))), *(x.typed(hidden) for x in final)]
