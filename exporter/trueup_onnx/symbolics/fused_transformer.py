"""The fused kernels of PyTorch's transformer layers, which scripted and traced models call in evaluation mode."""

from __future__ import annotations

import math

import torch

from trueup_onnx.symbolics.helpers import portable
from trueup_onnx.translate.builder import Builder
from trueup_onnx.translate.registry import symbolic
from trueup_onnx.translate.values import Value

_KEY_PADDING = 1


@symbolic("aten::_native_multi_head_attention")
def multi_head_attention(
    g: Builder,
    query: Value,
    key: Value,
    value: Value,
    width: int,
    heads: int,
    qkv_weight: Value,
    qkv_bias: Value,
    out_weight: Value,
    out_bias: Value,
    mask: Value | None,
    need_weights: bool,
    average_weights: bool,
    mask_type: int | None,
) -> tuple[Value, Value | None]:
    packed = g.call("aten::linear", query, qkv_weight, qkv_bias) if query.ir is key.ir is value.ir else None

    def project(x: Value, part: int) -> Value:
        span = part * width, (part + 1) * width
        if packed is None:
            result = g.call("aten::linear", x, *(portable.slice_axis(g, y, 0, *span) for y in (qkv_weight, qkv_bias)))
        else:  # the weight stays whole, so that quantizers find it
            result = portable.slice_axis(g, packed, 2, *span)
        split = g.op("Reshape", result, [0, 0, heads, width // heads])
        return g.op("Transpose", split, perm=[0, 2, 3, 1] if part == 1 else [0, 2, 1, 3])

    scores = g.op("MatMul", g.op("Mul", project(query, 0), (width // heads) ** -0.5), project(key, 1))
    if mask is not None:  # the kernel hides every key whose entry is not zero, whatever the mask's type
        hidden = g.cast(mask, torch.bool)
        if mask_type == _KEY_PADDING and mask.rank == 2:
            hidden = portable.unsqueeze(g, hidden, 1, 2)
        scores = g.op("Where", hidden, g.const(-math.inf, query.dtype), scores)
    weights = g.op("Softmax", scores, axis=3)
    mixed = g.op("Transpose", g.op("MatMul", weights, project(value, 2)), perm=[0, 2, 1, 3])
    result = g.call("aten::linear", g.op("Reshape", mixed, [0, 0, width]), out_weight, out_bias)
    if not need_weights:
        return result, None
    return result, portable.reduce(g, "ReduceMean", weights, [1]) if average_weights else weights


@symbolic("aten::_transformer_encoder_layer_fwd")
def encoder_layer(
    g: Builder,
    x: Value,
    width: int,
    heads: int,
    qkv_weight: Value,
    qkv_bias: Value,
    out_weight: Value,
    out_bias: Value,
    use_gelu: bool,
    norm_first: bool,
    eps: float,
    first_gain: Value,
    first_shift: Value,
    second_gain: Value,
    second_shift: Value,
    up_weight: Value,
    up_bias: Value,
    down_weight: Value,
    down_bias: Value,
    mask: Value | None,
    mask_type: int | None,
) -> Value:
    def attend(x: Value) -> Value:
        projections = qkv_weight, qkv_bias, out_weight, out_bias
        return multi_head_attention(g, x, x, x, width, heads, *projections, mask, False, False, mask_type)[0]

    def feed_forward(x: Value) -> Value:
        inner = g.call("aten::gelu" if use_gelu else "aten::relu", g.call("aten::linear", x, up_weight, up_bias))
        result: Value = g.call("aten::linear", inner, down_weight, down_bias)
        return result

    type = x.type._replace(example=None)
    for block, gain, shift in ((attend, first_gain, first_shift), (feed_forward, second_gain, second_shift)):
        given = g.call("aten::layer_norm", x, [width], gain, shift, eps) if norm_first else x
        x = g.op("Add", x, block(given.typed(type))).typed(type)
        x = x if norm_first else g.call("aten::layer_norm", x, [width], gain, shift, eps).typed(type)
    return x
