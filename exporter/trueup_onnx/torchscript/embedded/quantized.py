"""What eager code does with quantized tensors and packed weights.

A quantized operator is left to the interpreter. An ordinary function is recorded on the floats that its operands stand
for, and its result is put on the grid that PyTorch gives it, which a run on made-up operands shows.
"""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch.ao.nn.quantized import dynamic
from torch.ao.quantization import FakeQuantize
from torch.nn.utils.rnn import PackedSequence
from torch.overrides import TorchFunctionMode

from trueup_onnx.capture import control_flow, stand_ins
from trueup_onnx.capture.control_flow.lists import DynamicList
from trueup_onnx.capture.grids import Grid, grid_of, on_grid
from trueup_onnx.errors import Unsupported
from trueup_onnx.torch_internals import operators, pytree, shapes, tensors
from trueup_onnx.torch_internals import torchscript as jit
from trueup_onnx.torch_internals.embedded import with_real_kernels
from trueup_onnx.torchscript import scalars
from trueup_onnx.torchscript.code import schema_of
from trueup_onnx.torchscript.data import Box, Cell, Refusal, Tensor
from trueup_onnx.torchscript.embedded import calls
from trueup_onnx.torchscript.embedded.arguments import Hidden, leaves, mapped, sample
from trueup_onnx.torchscript.embedded.state import State
from trueup_onnx.torchscript.interpreter import Machine
from trueup_onnx.translate.translator import bind

_QUANTIZING = (torch.quantize_per_tensor, torch.quantize_per_channel, torch.quantize_per_tensor_dynamic)
_FAKE_QUANTIZING = (torch.fake_quantize_per_tensor_affine, torch.fake_quantize_per_channel_affine)
_FROM_GRID: dict[str, Callable[[Grid], Any]] = {
    "dtype": lambda grid: grid.dtype,
    "is_quantized": lambda grid: True,
    "q_scale": lambda grid: grid.scale,
    "q_zero_point": lambda grid: grid.zero_point,
    "qscheme": lambda grid: torch.per_tensor_affine,
}
# They only measure or move the elements, so the integers will do. The same goes for properties, and for other views.
_ON_INTEGERS = frozenset(
    {"size", "dim", "ndimension", "numel", "nelement", "__len__", "stride", "is_contiguous", "is_floating_point"}
    | {"view", "view_as", "reshape", "reshape_as", "flatten", "unflatten", "contiguous", "clone", "detach"}
    | {"__getitem__", "select", "narrow", "split", "chunk", "unbind", "squeeze", "unsqueeze", "squeeze_", "unsqueeze_"}
)
_WRITING = frozenset({"__setitem__", "__iadd__", "__isub__", "__imul__"})
_RECURRENT = ("aten::quantized_lstm", "aten::quantized_gru")
_OBSERVING = (
    "an observer is on, so each call changes its scale",
    "call model.apply(torch.ao.quantization.disable_observer), or convert the model",
)
_NUMBERS = {"float": float, "int": int}


def hide_weights(model: torch.nn.Module) -> None:
    """Keep from `torch.export` what it cannot make fake. This sets attributes, which the caller must undo."""
    for module in (each for each in model.modules() if not jit.is_torchscript(each)):
        for name, tensor in (*module.named_parameters(recurse=False), *module.named_buffers(recurse=False)):
            if tensor.is_quantized:
                delattr(module, name)
                vars(module)[name] = tensor
        vars(module).update({name: Hidden(x) for name, x in vars(module).items() if isinstance(x, torch.ScriptObject)})


def settle_switches(model: torch.nn.Module) -> None:
    """A `FakeQuantize` tests two buffers, which would each be a branch. As lists they are decided at once."""
    for module in model.modules():
        if isinstance(module, FakeQuantize) and type(module).forward is FakeQuantize.forward:
            if module.observer_enabled[0]:
                vars(module)["forward"] = lambda _: control_flow.refuse(*_OBSERVING)
            for name in ("observer_enabled", "fake_quant_enabled"):
                switch = getattr(module, name).tolist()
                delattr(module, name)
                setattr(module, name, switch)


def keep_batch_sizes_dynamic(model: torch.nn.Module) -> None:
    """A recurrent layer would make an `int` of the size of a packed batch. This sets attributes too."""

    def forward_packed(layer: Any, batch: PackedSequence, state: Any = None) -> tuple[PackedSequence, Any]:
        size = stand_ins.batch_size(batch.batch_sizes)
        output, state = layer.forward_impl(batch.data, state, batch.batch_sizes, size, batch.sorted_indices)
        return batch._replace(data=output), layer.permute_hidden(state, batch.unsorted_indices)

    for layer in model.modules():
        if getattr(type(layer), "forward_packed", None) in (dynamic.LSTM.forward_packed, dynamic.GRU.forward_packed):
            vars(layer)["forward_packed"] = functools.partial(forward_packed, layer)
            vars(layer)["get_expected_hidden_size"] = functools.partial(_hidden_size, layer)


def _hidden_size(layer: Any, x: torch.Tensor, counts: torch.Tensor | None) -> Any:
    if counts is None:
        return type(layer).get_expected_hidden_size(layer, x, counts)
    return layer.num_layers * (1 + layer.bidirectional), stand_ins.batch_size(counts), layer.hidden_size


class Operators(TorchFunctionMode):
    def __init__(self, state: State) -> None:
        super().__init__()
        self._state = state

    def __torch_function__(
        self, function: Callable[..., Any], types: Any, args: Sequence[Any] = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        kwargs = kwargs or {}
        if torch.compiler.is_dynamo_compiling():
            return function(*args, **kwargs)
        self._state.has_assigned_data |= function == torch.Tensor.data.__set__  # type: ignore[attr-defined]
        reads_number = function.__name__ in ("__float__", "__int__", "item")  # as in `float(self.scale)`
        if reads_number and not isinstance(constant := self._state.constant(args[0]), tensors.FakeTensor):
            with with_real_kernels():
                return function(constant)
        if function is torch.Tensor.numpy and isinstance(args[0], tensors.FakeTensor):
            with with_real_kernels():
                if (contents := self._state.constant_view(args[0])) is not None:
                    array = contents.numpy()
                    array.flags.writeable = False
                    return array
        if function.__name__ == "dequantize" and isinstance(args[0], tensors.FakeTensor):
            return self._floats(args[0]) if _is_quantized(args[0]) else args[0].to(torch.float32, copy=True)
        if function is torch.fused_moving_avg_obs_fake_quant and not kwargs:
            return self._fake_quantized(function, *args)
        if function in _FAKE_QUANTIZING:  # they have no kernel for a dynamic size
            return self._operator(f"aten::{function.__name__}", function, args, kwargs)
        name = f"aten::{function.__name__}" if function in _QUANTIZING else operators.qualified_name(function) or ""
        if name.startswith("trueup_onnx::"):  # these take a quantized tensor as its integers
            return function(*args, **kwargs)
        is_quantized_operator = name.startswith(("quantized::", "aten::quantize"))
        if name in ("quantized::cat", "quantized::cat_relu") and isinstance(args[0], DynamicList):
            return self._concatenated(name, *args, **kwargs)
        if not is_quantized_operator and not any(map(_is_quantized, leaves((args, kwargs)))):
            return function(*args, **kwargs)
        if (known := self._from_constants(function, args, kwargs, name)) is not NotImplemented:
            return known
        if is_quantized_operator:
            return self._operator(name.partition(".")[0], function, args, kwargs)
        return self._ordinary(function, args, kwargs)

    def _fake_quantized(self, fused: Callable[..., Any], x: torch.Tensor, *args: Any) -> Any:
        """The fused observer of quantization-aware training. Once it is off, it gives each call the same grid."""
        state, settings = [self._state.constant(each) for each in args[:6]], args[6:]
        observes, rounds, *_ = state
        with with_real_kernels():
            is_frozen = not any(isinstance(each, tensors.FakeTensor) for each in state) and not observes
        if not is_frozen:
            control_flow.refuse(*_OBSERVING)
        with with_real_kernels():
            *_, scale, zero_point = state = [each.clone() for each in state]
            fused(sample(x, 1), *state, *settings)  # it works out the grid anew
            does_round = bool(rounds)
        _, low, high, axis, is_per_channel, _ = settings
        if not does_round:
            return x.clone()
        if is_per_channel:
            return self._apply("aten::fake_quantize_per_channel_affine", x, scale, zero_point, axis, low, high)
        return self._apply("aten::fake_quantize_per_tensor_affine.tensor_qparams", x, scale, zero_point, low, high)

    def _concatenated(self, name: str, qx: Any, dim: int, scale: float | None, zero_point: int | None) -> Any:
        """The items of a list whose length is not known have one grid, so their integers can be joined first."""
        return self._apply(name, [torch.cat(qx, dim)], dim, scale, zero_point)

    def _from_constants(self, function: Callable[..., Any], args: Any, kwargs: Any, name: str) -> Any:
        """Such as `layer.weight()`, or the packing of a weight."""
        if "pack" in name or "per_channel" in name:
            args, kwargs = mapped((args, kwargs), lambda x: self._state.constant(x) if torch.is_tensor(x) else x)
        if any(isinstance(x, tensors.FakeTensor | shapes.Symbolic) for x in leaves((args, kwargs))):
            return NotImplemented
        with with_real_kernels():
            args, kwargs = mapped((args, kwargs), sample)
            return function(*args, **kwargs)

    def _operator(self, name: str, function: Callable[..., Any], args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        if "input" in kwargs and function in _QUANTIZING + _FAKE_QUANTIZING:
            kwargs = {"self" if key == "input" else key: value for key, value in kwargs.items()}
        if name == "quantized::relu6" and (args[1] if len(args) > 1 else kwargs.get("inplace")):
            args[0].copy_(self._apply(name, args[0], False))  # its schema does not say that it writes
            return args[0]
        if name == "quantized::leaky_relu":  # it ignores the flag
            args = (*args[:2], False, *args[3:])

        if name in _RECURRENT and args[1:] and torch.is_tensor(args[1]) and not args[1].is_floating_point():
            return self._apply(f"{name}.data", *args, **kwargs)  # made-up operands would be no packed batch

        def choose(*args: Any, **kwargs: Any) -> str:
            getattr(getattr(torch.ops, namespace), short)(*args, **kwargs)  # for PyTorch's own error
            return jit.chosen_overload(name, args, kwargs)

        namespace, _, short = name.partition("::")
        return self._apply(self._on_samples(choose, args, kwargs)[0], *args, **kwargs)

    def _apply(self, operator: str, /, *args: Any, **kwargs: Any) -> Any:
        schema = schema_of(operator)

        def argument(machine: Machine, value: Any, type: str) -> Any:
            if isinstance(value, Tensor) and type in _NUMBERS:
                return scalars.from_tensor(machine.evaluator, machine.heap.read(value), _NUMBERS[type])
            return Box(Cell(list(value))) if isinstance(value, list | tuple) else value

        def run(machine: Machine, args: Any, kwargs: Any) -> Any:
            positional, keywords = bind(operator, args, kwargs)
            pairs = zip((*positional, *keywords.values()), schema.arguments, strict=True)
            try:
                return machine.heap.call(schema, [argument(machine, value, each.type) for value, each in pairs])
            except Unsupported as error:
                raise Refusal(machine.evaluator.explain(operator, error)) from error

        return calls.record(self._state, operator, run, args, kwargs)

    def _on_samples(self, function: Callable[..., Any], args: Any, kwargs: Any) -> tuple[Any, Any]:
        """The result for made-up operands, and those. Sizes that are read from data may not fit each other at first."""

        def run(size: int | None) -> tuple[Any, Any]:
            given = mapped((args, kwargs), lambda x: sample(self._state.real(x) if torch.is_tensor(x) else x, size))
            return function(*given[0], **given[1]), given

        with with_real_kernels():
            try:
                return run(None)
            except (RuntimeError, IndexError):
                for size in (8, 1):
                    with contextlib.suppress(RuntimeError, IndexError):
                        return run(size)
                raise

    def _ordinary(self, function: Callable[..., Any], args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        name, first = function.__name__, args[0] if args else kwargs.get("input")
        is_property = name == "__get__"
        name = function.__self__.__name__ if is_property else name  # type: ignore[attr-defined]
        grid = grid_of(first) if isinstance(first, tensors.FakeTensor) else None
        if grid and name in _FROM_GRID:
            return _FROM_GRID[name](grid)
        if grid and name == "int_repr":
            return args[0].clone()
        if grid and (is_property or name in _ON_INTEGERS):
            return _on_grid(function(*args, **kwargs), grid)

        found, given = self._on_samples(function, args, kwargs)
        first_sample = given[0][0] if args else given[1].get("input")
        writes = name in _WRITING or (name.endswith("_") and not name.endswith("__")) or kwargs.get("inplace")
        with with_real_kernels():
            grids = [calls.grid_of_sample(x) for x in pytree.tree_leaves(first_sample if writes else found)]
            results = [x for x in pytree.tree_leaves(found) if isinstance(x, torch.Tensor)]
            is_view = grid and not writes and results and jit.share_memory(results[0], first_sample)
        if is_view:
            return first if found is first_sample else _on_grid(function(*args, **kwargs), grid)
        if name == "__setitem__" and isinstance(args[2], torch.Tensor) and grid_of(args[2]) not in (None, grid):
            control_flow.refuse("quantized integers are assigned to a tensor of another scale", "give both one scale")
        if kwargs.get("out") is not None or (writes and grid and grids != [grid]):
            control_flow.refuse(f"{name} gives a quantized tensor another scale", "use the out-of-place form")
        args, kwargs = mapped((args, kwargs), self._floats)
        result = function(*args, **kwargs)
        if writes and grid:
            first.copy_(self._integers(args[0] if args else kwargs["input"], grid))  # type: ignore[union-attr]
            return None if result is None else first
        if writes or not any(grids):
            return result
        parts, structure = pytree.tree_flatten(result)
        return pytree.tree_unflatten(list(map(self._integers, parts, grids)), structure)

    def _floats(self, x: Any) -> Any:
        return self._apply("aten::dequantize.self", x) if _is_quantized(x) else x

    def _integers(self, x: Any, grid: Grid | None) -> Any:
        return self._apply("aten::quantize_per_tensor", x, *grid) if grid else x


def _is_quantized(x: Any) -> bool:
    if isinstance(x, tensors.FakeTensor):
        return grid_of(x) is not None
    return isinstance(x, Hidden) or (isinstance(x, torch.Tensor) and x.is_quantized)


def _on_grid(result: Any, grid: Grid | None) -> Any:
    for tensor in (x for x in leaves(result) if isinstance(x, torch.Tensor)):
        on_grid(tensor, grid)
    return result
