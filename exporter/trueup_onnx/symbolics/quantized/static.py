"""The operators of statically quantized models. Each leaves its output's scale and zero point to the front end."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from trueup_onnx.errors import Unsupported
from trueup_onnx.symbolics.helpers import portable
from trueup_onnx.symbolics.quantized.grids import Layer
from trueup_onnx.translate.builder import Builder
from trueup_onnx.translate.dtypes import is_number
from trueup_onnx.translate.registry import symbolic
from trueup_onnx.translate.values import Operand, Value


@symbolic("aten::quantize_per_tensor", "aten::quantize_per_channel", "aten::dequantize")
def convert(g: Builder, x: Value, *grid: Any) -> Value:
    return x


def weight_of(layer: Layer, name: str = "weight") -> Value:
    if name not in layer.tensors:
        raise Unsupported("its weights are packed in a form that is not exported")
    return layer.tensors[name]


@symbolic("quantized::linear")
def linear(g: Builder, x: Value, layer: Layer, *grid: Any) -> Any:
    return g.call("aten::linear", x, weight_of(layer), layer.tensors.get("bias"))


@symbolic("quantized::linear_relu")
def linear_relu(g: Builder, x: Value, layer: Layer, *grid: Any) -> Value:
    return g.op("Relu", linear(g, x, layer))


@symbolic("quantized::linear_leaky_relu")
def linear_leaky_relu(g: Builder, x: Value, layer: Layer, scale: float, zero_point: int, slope: float) -> Any:
    return g.call("aten::leaky_relu", linear(g, x, layer), slope)


@symbolic("quantized::linear_tanh")
def linear_tanh(g: Builder, x: Value, layer: Layer, *grid: Any) -> Value:
    return g.op("Tanh", linear(g, x, layer))


@symbolic(
    "quantized::conv1d",
    "quantized::conv2d",
    "quantized::conv3d",
    "quantized::conv_transpose1d",
    "quantized::conv_transpose2d",
    "quantized::conv_transpose3d",
)
def convolution(g: Builder, x: Value, layer: Layer, *grid: Any) -> Any:
    weight, packed = weight_of(layer), layer.packed
    settings = [packed.stride(), packed.padding(), packed.dilation(), packed.output_padding()]
    if "1d" in g.translator.operator:  # its weights and settings are packed as those of a 2-D one of height 1
        weight, settings = _without_height(g, weight), [each[1:] for each in settings]
    stride, padding, dilation, extra = settings
    bias = layer.tensors.get("bias")
    return g.call(
        "aten::convolution", x, weight, bias, stride, padding, dilation, packed.transpose(), extra, packed.groups()
    )


def _without_height(g: Builder, weight: Value) -> Value:
    return portable.squeeze(g, weight, 2) if weight.rank == 4 else weight


@symbolic("quantized::conv1d_relu", "quantized::conv2d_relu", "quantized::conv3d_relu")
def convolution_relu(g: Builder, x: Value, layer: Layer, *grid: Any) -> Value:
    return g.op("Relu", convolution(g, x, layer))


@symbolic("quantized::conv2d_add")
def convolution_add(g: Builder, x: Value, other: Value, layer: Layer, *grid: Any) -> Value:
    return g.op("Add", convolution(g, x, layer), other)


@symbolic("quantized::conv2d_add_relu")
def convolution_add_relu(g: Builder, x: Value, other: Value, layer: Layer, *grid: Any) -> Value:
    return g.op("Relu", convolution_add(g, x, other, layer))


@symbolic("quantized::add", "quantized::add_scalar")
def add(g: Builder, a: Operand, b: Operand, *grid: Any) -> Any:
    return g.call("aten::add.Tensor", *((b, a) if is_number(a) else (a, b)))


@symbolic("quantized::add_relu", "quantized::add_scalar_relu")
def add_relu(g: Builder, a: Operand, b: Operand, *grid: Any) -> Value:
    return g.op("Relu", add(g, a, b))


@symbolic("quantized::mul", "quantized::mul_scalar")
def mul(g: Builder, a: Operand, b: Operand, *grid: Any) -> Any:
    return g.call("aten::mul.Tensor", *((b, a) if is_number(a) else (a, b)))


@symbolic("quantized::mul_relu", "quantized::mul_scalar_relu")
def mul_relu(g: Builder, a: Operand, b: Operand, *grid: Any) -> Value:
    return g.op("Relu", mul(g, a, b))


@symbolic("quantized::matmul")
def matmul(g: Builder, a: Value, b: Value, *grid: Any) -> Any:
    return g.call("aten::matmul", a, b)


@symbolic("quantized::cat")
def cat(g: Builder, tensors: Sequence[Value], dim: int, *grid: Any) -> Any:
    return g.call("aten::cat", tensors, dim)


@symbolic("quantized::cat_relu")
def cat_relu(g: Builder, tensors: Sequence[Value], dim: int, *grid: Any) -> Value:
    return g.op("Relu", cat(g, tensors, dim))


@symbolic("quantized::batch_norm", "quantized::batch_norm1d", "quantized::batch_norm2d", "quantized::batch_norm3d")
def batch_norm(
    g: Builder, x: Value, weight: Value, bias: Value, mean: Value, variance: Value, eps: float, *grid: Any
) -> Any:
    return g.call("aten::batch_norm", x, weight, bias, mean, variance, False, 0.0, eps, False)


@symbolic(
    "quantized::batch_norm_relu",
    "quantized::batch_norm1d_relu",
    "quantized::batch_norm2d_relu",
    "quantized::batch_norm3d_relu",
)
def batch_norm_relu(g: Builder, x: Value, *args: Any) -> Value:
    return g.op("Relu", batch_norm(g, x, *args))


@symbolic("quantized::layer_norm")
def layer_norm(
    g: Builder, x: Value, shape: Sequence[int], weight: Value | None, bias: Value | None, eps: float, *grid: Any
) -> Any:
    return g.call("aten::layer_norm", x, shape, weight, bias, eps)


@symbolic("quantized::group_norm")
def group_norm(
    g: Builder, x: Value, groups: int, weight: Value | None, bias: Value | None, eps: float, *grid: Any
) -> Any:
    return g.call("aten::group_norm", x, groups, weight, bias, eps)


@symbolic("quantized::instance_norm")
def instance_norm(g: Builder, x: Value, weight: Value | None, bias: Value | None, eps: float, *grid: Any) -> Any:
    return g.call("aten::instance_norm", x, weight, bias, None, None, True, 0.0, eps, False)


@symbolic("quantized::relu6")
def relu6(g: Builder, x: Value, in_place: bool) -> Any:
    return g.call("aten::hardtanh", x, 0.0, 6.0)


@symbolic("quantized::clamp")
def clamp(g: Builder, x: Value, low: Operand | None, high: Operand | None) -> Any:
    return g.call("aten::clamp", x, low, high)


@symbolic("quantized::threshold")
def threshold(g: Builder, x: Value, limit: Operand, value: Operand) -> Any:
    return g.call("aten::threshold", x, limit, value)


@symbolic("quantized::leaky_relu")
def leaky_relu(g: Builder, x: Value, slope: Operand, *grid: Any) -> Any:
    return g.call("aten::leaky_relu", x, slope)


@symbolic("quantized::prelu")
def prelu(g: Builder, x: Value, weight: Value, *grid: Any) -> Any:
    return g.call("aten::prelu", x, weight)


@symbolic("quantized::elu")
def elu(g: Builder, x: Value, scale: float, zero_point: int, alpha: Operand, factor: Operand, inner: Operand) -> Any:
    return g.call("aten::elu", x, alpha, factor, inner)


@symbolic("quantized::celu")
def celu(g: Builder, x: Value, scale: float, zero_point: int, alpha: Operand) -> Any:
    return g.call("aten::celu", x, alpha)


@symbolic("quantized::hardswish")
def hardswish(g: Builder, x: Value, *grid: Any) -> Any:
    return g.call("aten::hardswish", x)


@symbolic("quantized::sigmoid")
def sigmoid(g: Builder, x: Value, *grid: Any) -> Value:
    return g.op("Sigmoid", x)


@symbolic("quantized::softmax")
def softmax(g: Builder, x: Value, dim: int, *grid: Any) -> Any:
    return g.call("aten::softmax.int", x, dim)


@symbolic("quantized::dropout")
def dropout(g: Builder, x: Value, scale: float, zero_point: int, p: Operand, training: bool) -> Value:
    if training:
        raise Unsupported("quantized dropout is exported only in evaluation mode")
    return x


@symbolic("quantized::max_pool1d")
def max_pool1d(g: Builder, x: Value, *settings: Any) -> Any:
    return g.call("aten::max_pool1d", x, *settings)


@symbolic("quantized::max_pool2d")
def max_pool2d(g: Builder, x: Value, *settings: Any) -> Any:
    return g.call("aten::max_pool2d", x, *settings)


@symbolic("quantized::embedding_byte")
def embedding(g: Builder, layer: Layer, indices: Value, pruned: bool) -> Any:
    if pruned:
        raise Unsupported("its weights are pruned")
    return g.call("aten::embedding", weight_of(layer), indices)


@symbolic("quantized::embedding_bag_byte")
def embedding_bag(
    g: Builder,
    layer: Layer,
    indices: Value,
    offsets: Value | None,
    by_frequency: bool,
    mode: int,
    pruned: bool,
    weights: Value | None,
    mapping: Value | None,
    has_last_offset: bool,
) -> Any:
    """PyTorch's quantized kernel sums, whatever the mode."""
    if pruned or mapping is not None:
        raise Unsupported("its weights are pruned")
    if offsets is None:
        rows = g.call("aten::embedding", weight_of(layer), indices)
        return g.call(
            "aten::sum.dim_IntList",
            rows if weights is None else g.op("Mul", rows, portable.unsqueeze(g, weights, -1)),
            [1],
        )
    return g.call("aten::embedding_bag", weight_of(layer), indices, offsets, False, 0, False, weights, has_last_offset)[
        0
    ]
