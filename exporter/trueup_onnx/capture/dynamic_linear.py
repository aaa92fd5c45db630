"""Stand-ins for dynamically quantized linear layers, whose packed weights `torch.export` cannot see.

They take and give floats. So a model that has no other quantized layer, such as a transformer after
`quantize_dynamic`, is captured like any eager one, with all its branches.
"""

from __future__ import annotations

import contextlib
import functools
import itertools
from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor, nn

from trueup_onnx.model_code import is_model_code
from trueup_onnx.torch_internals import frames
from trueup_onnx.torch_internals.torchscript import forward_hooks, is_torchscript

_LINEAR = "torch.ao.nn.quantized.dynamic.modules.linear"
_LINEAR_RELU = "torch.ao.nn.intrinsic.quantized.dynamic.modules.linear_relu"
_FIRST_VERSION_WITH_SEVEN_BITS = 4
_LOOKING_UP = ("_model_asks", "__getattr__", "__getattribute__", "read_attribute", "__instancecheck__", "__class__")

_library = torch.library.Library("trueup_onnx", "FRAGMENT")  # type: ignore[no-untyped-call]
_library.define(  # type: ignore[no-untyped-call]
    "dynamic_linear(Tensor x, Tensor weight, Tensor? bias, float[] scales, int[] zero_points, bool reduce_range)"
    " -> Tensor"
)


@torch.library.register_fake("trueup_onnx::dynamic_linear", lib=_library)  # type: ignore[untyped-decorator]
def _result(x: Tensor, weight: Tensor, *rest: Any) -> Tensor:
    return x.new_empty(*x.shape[:-1], weight.shape[0])


class _StandIn(nn.Module):
    """To the model's own code it looks like the layer, whose `weight` and `bias` are methods."""

    weight: Tensor
    bias: Tensor | None

    def __init__(self, layer: Any) -> None:
        super().__init__()
        self.of_layer = functools.partial(getattr, layer)
        self.has_relu = type(layer).__module__ == _LINEAR_RELU
        self.reduce_range = self.has_relu or (layer.version or 0) >= _FIRST_VERSION_WITH_SEVEN_BITS
        weight, bias = layer.weight(), layer.bias()
        self.register_buffer("weight", weight.int_repr() if weight.is_quantized else weight)
        self.register_buffer("bias", None if bias is None else bias.detach())
        if weight.is_quantized and weight.qscheme() == torch.per_tensor_affine:
            self.grid = [weight.q_scale()], [weight.q_zero_point()]
        elif weight.is_quantized:
            self.grid = weight.q_per_channel_scales().tolist(), weight.q_per_channel_zero_points().tolist()

    def __getattr__(self, name: str) -> Any:
        return self.of_layer(name) if _model_asks() else super().__getattr__(name)

    @property  # type: ignore[misc]
    def __class__(self) -> Any:
        return self.of_layer("__class__") if _model_asks() else _StandIn

    def forward(self, x: Tensor) -> Tensor:
        if self.weight.is_floating_point():  # float16 weights, which were unpacked to float32
            y = nn.functional.linear(x, self.weight, self.bias)
        else:
            y = torch.ops.trueup_onnx.dynamic_linear(x, self.weight, self.bias, *self.grid, self.reduce_range)
        return y.relu() if self.has_relu else y


def _model_asks() -> bool:
    callers = itertools.dropwhile(lambda frame: frame.f_code.co_name in _LOOKING_UP, frames.stack())
    return is_model_code(next(callers))


@contextlib.contextmanager
def unpacked(model: Any) -> Iterator[None]:
    """Put the stand-ins in place of a model's layers. One with hooks of its own stays."""
    parents = [x for x in model.modules() if not is_torchscript(x)] if isinstance(model, nn.Module) else []
    places = [
        (parent, name, layer)
        for parent in parents
        for name, layer in parent.named_children()
        if type(layer).__module__ in (_LINEAR, _LINEAR_RELU) and not any(forward_hooks(layer))
    ]
    if places:
        import trueup_onnx.symbolics.quantized  # noqa: F401 (it translates the operator)
    stand_ins = {layer: _StandIn(layer) for _, _, layer in places}
    try:
        for parent, name, layer in places:
            parent.add_module(name, stand_ins[layer])
        yield
    finally:
        for parent, name, layer in places:
            parent.add_module(name, layer)
