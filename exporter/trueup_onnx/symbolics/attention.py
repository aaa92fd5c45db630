"""Scaled dot-product attention."""

from __future__ import annotations

import math

import torch

from trueup_onnx.errors import Unsupported
from trueup_onnx.symbolics.helpers import portable
from trueup_onnx.translate.builder import Builder
from trueup_onnx.translate.registry import symbolic
from trueup_onnx.translate.values import Operand, Value


@symbolic("aten::scaled_dot_product_attention")
def scaled_dot_product_attention(
    g: Builder,
    query: Value,
    key: Value,
    value: Value,
    mask: Value | None = None,
    dropout: Operand = 0.0,
    is_causal: bool = False,
    *,
    scale: Operand | None = None,
    enable_gqa: bool = False,
) -> Value:
    if enable_gqa:
        key, value = _repeat_heads(g, key, query), _repeat_heads(g, value, query)
    if scale is None:
        width = g.size(query, -1)
        scale = max(width, 1) ** -0.5 if isinstance(width, int) else g.op("Pow", g.cast(width, torch.float64), -0.5)
    keys = portable.transpose(g, key, -1, -2)
    scores = g.op("MatMul", query if scale == 1 else g.op("Mul", query, g.cast(scale, query.dtype)), keys)
    bias, attends = None, None
    if mask is not None:
        bias = _bias(g, mask, query.dtype)
    if is_causal:
        rows, columns = portable.indices(g, g.size(query, -2)), portable.indices(g, g.size(key, -2))
        causal = _bias(g, g.op("Not", g.op("Less", portable.unsqueeze(g, rows, 1), columns)), query.dtype)
        bias = causal if bias is None else g.op("Add", bias, causal)
    if bias is not None and mask is not None:
        # PyTorch gives zeros, not NaN, where every key is masked. This looks only at the mask, which layers share.
        attends = g.op("Less", -math.inf, portable.reduce(g, "ReduceMax", bias, [-1], keepdim=True))
        bias = g.op("Where", attends, bias, 0)
    if bias is not None:
        scores = g.op("Add", scores, bias)
    weights = g.op("Softmax", scores, axis=-1 if g.opset >= 11 else scores.rank - 1)
    result = g.op("MatMul", g.call("aten::dropout", weights, dropout, True), value)
    return result if attends is None else g.op("Mul", result, g.cast(attends, query.dtype))


@symbolic("aten::_scaled_dot_product_flash_attention_for_cpu")
def flash_attention(
    g: Builder,
    query: Value,
    key: Value,
    value: Value,
    dropout: Operand,
    is_causal: bool,
    *,
    attn_mask: Value | None = None,
    scale: Operand | None = None,
) -> tuple[Value, Unsupported]:
    result = scaled_dot_product_attention(
        g, query, key, value, attn_mask, dropout, is_causal, scale=scale, enable_gqa=True
    )
    return result, Unsupported("the log-sum-exp of attention scores is not exported")


def _bias(g: Builder, mask: Value, dtype: torch.dtype) -> Value:
    if mask.dtype != torch.bool:
        return g.cast(mask, dtype)
    return g.op("Where", mask, g.const(0, dtype), g.const(-math.inf, dtype))


def _repeat_heads(g: Builder, x: Value, query: Value) -> Value:
    if x.shape[-3] == 1 or (x.shape[-3] is not None and x.shape[-3] == query.shape[-3]):
        return x
    heads = g.size(query, -3)
    each = portable.divide(g, heads, g.size(x, -3))
    return g.op("Gather", x, g.op("Div", portable.indices(g, heads), each), axis=x.rank - 3)
