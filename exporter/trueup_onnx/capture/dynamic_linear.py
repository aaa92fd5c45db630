"""Unpacks the weights of dynamically quantized linear layers, which `torch.export` could not see.

The layers take and give floats. So a model that has no other quantized layer, such as a transformer after
`quantize_dynamic`, is captured like any eager one, which is faster than `torchscript/embedded` and follows autocast.
"""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor, nn

from trueup_onnx.aten import autocast
from trueup_onnx.inputs import isolation
from trueup_onnx.torch_internals.torchscript import buffers_for_packed_weights

_LINEAR = "torch.ao.nn.quantized.dynamic.modules.linear"
_LINEAR_RELU = "torch.ao.nn.intrinsic.quantized.dynamic.modules.linear_relu"
_FIRST_VERSION_WITH_SEVEN_BITS = 4

_library = torch.library.Library("trueup_onnx", "FRAGMENT")  # type: ignore[no-untyped-call]
_library.define(  # type: ignore[no-untyped-call]
    "dynamic_linear(Tensor x, Tensor weight, Tensor? bias, float[] scales, int[] zero_points, bool reduce_range)"
    " -> Tensor"
)


@torch.library.register_fake("trueup_onnx::dynamic_linear", lib=_library)  # type: ignore[untyped-decorator]
def _result(x: Tensor, weight: Tensor, *rest: Any) -> Tensor:
    return x.new_empty(*x.shape[:-1], weight.shape[0])


def layers(model: Any) -> list[Any]:
    """One that has been given a `forward` of its own is left to the general capture."""
    modules = model.modules() if isinstance(model, nn.Module) else ()
    return [x for x in modules if type(x).__module__ in (_LINEAR, _LINEAR_RELU) and "forward" not in vars(x)]


@contextlib.contextmanager
def unpacked(model: Any) -> Iterator[None]:
    found = layers(model)
    if found:
        import trueup_onnx.symbolics.quantized  # noqa: F401 (it translates the operator)
    with isolation.attributes_kept(nn.ModuleList(found)):
        for layer in found:
            _unpack(layer)
        yield


def _unpack(layer: Any) -> None:
    has_relu = type(layer).__module__ == _LINEAR_RELU
    reduce_range = has_relu or (layer.version or 0) >= _FIRST_VERSION_WITH_SEVEN_BITS
    weight, bias, grid = layer.weight(), layer.bias(), None
    if weight.is_quantized and weight.qscheme() == torch.per_tensor_affine:
        grid = [weight.q_scale()], [weight.q_zero_point()]
    elif weight.is_quantized:
        grid = weight.q_per_channel_scales().tolist(), weight.q_per_channel_zero_points().tolist()
    buffers = buffers_for_packed_weights(layer)
    buffers.update(weight=weight.int_repr() if grid else weight, bias=None if bias is None else bias.detach())

    def forward(x: Tensor) -> Any:
        with autocast.suspended():
            if grid:
                y = torch.ops.trueup_onnx.dynamic_linear(x, buffers["weight"], buffers["bias"], *grid, reduce_range)
            else:  # float16 weights, which were unpacked to float32
                y = nn.functional.linear(x, buffers["weight"], buffers["bias"])
        return y.relu() if has_relu else y

    layer.forward = forward
