"""Captures an eager model that holds scripted or quantized layers, which cannot run on fake tensors.

The ordinary capture follows the model's Python code. A call of a scripted method or a quantized operator becomes an
operator of its graph (`calls`), which the TorchScript interpreter translates.
"""

from __future__ import annotations

import contextlib
from collections.abc import Iterator

import torch

from trueup_onnx.aten.graph import Var, all_nodes
from trueup_onnx.capture import exported
from trueup_onnx.capture.hidden_inputs.randomness import capture_without_draws
from trueup_onnx.inputs import isolation
from trueup_onnx.inputs.example import Example
from trueup_onnx.torch_internals.embedded import exporting
from trueup_onnx.torch_internals.tensors import storage_id
from trueup_onnx.torchscript.embedded import calls, quantized, scripted
from trueup_onnx.torchscript.embedded.state import State
from trueup_onnx.translate.program import AtenProgram


def capture(model: torch.nn.Module, example: Example) -> AtenProgram:
    """State is taken to be constant. If the model turns out to change some that was read, it is captured again."""
    state = State(model)
    while True:
        program = capture_without_draws(model, lambda: _capture(model, example, state))
        changed = state.changed | (state.read & {storage_id(program.weights[var]) for var in program.written})
        if changed <= state.changing:
            break
        state.changing |= changed
    for node in all_nodes(program.graph):
        if node.operator == calls.RESULT:
            node.args = (state.calls[node.args[0]], *node.args[1:])
    _add_packed_weights(program, state)
    return program


def _capture(model: torch.nn.Module, example: Example, state: State) -> AtenProgram:
    @contextlib.contextmanager
    def running() -> Iterator[None]:
        state.pair_weights(model)
        with scripted.intercepted(state), quantized.Operators(state):
            yield
        state.note_changes()

    with isolation.attributes_kept(model), state.capturing(), exporting(model, running):
        quantized.hide_weights(model)
        quantized.keep_batch_sizes_dynamic(model)
        quantized.settle_switches(model)
        return exported.capture(model, example)


def _add_packed_weights(program: AtenProgram, state: State) -> None:
    """They take their places among the others, in the order of the model's modules."""
    variables: dict[int, list[Var]] = {}
    for var, tensor in program.weights.items():
        variables.setdefault(id(tensor), []).append(var)
    weights: dict[Var, torch.Tensor] = {}
    for name, tensor in state.weights.tensors.items():
        own = variables.get(id(tensor), [Var(name)])
        state.variables[name] = own[0]
        weights |= dict.fromkeys(own, tensor.int_repr() if tensor.is_quantized else tensor)
    program.weights = weights | program.weights
