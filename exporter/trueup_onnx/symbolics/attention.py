"""Scaled dot-product attention."""

from __future__ import annotations

import math

import torch

from trueup_onnx.errors import Unsupported
from trueup_onnx.symbolics.helpers import portable
from trueup_onnx.translate import opsets
from trueup_onnx.translate.builder import Builder
from trueup_onnx.translate.dtypes import compute_type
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
    bias, attends = None, None
    is_fused = _fits_attention(g, query, key, value, enable_gqa) and dropout == 0
    is_fused = is_fused and (scale is None or (not isinstance(scale, Value) and scale > 0))
    if mask is not None:
        bias = _bias(g, mask, query.dtype)
    if is_causal and (mask is not None or not is_fused):
        rows, columns = portable.indices(g, g.size(query, -2)), portable.indices(g, g.size(key, -2))
        causal = _bias(g, g.op("Not", g.op("Less", portable.unsqueeze(g, rows, 1), columns)), query.dtype)
        bias = causal if bias is None else g.op("Add", bias, causal)
    if bias is not None and mask is not None:
        # PyTorch gives zeros, not NaN, where every key is masked. This looks only at the mask, which layers share.
        # It does not take the maximum of the bias: for a row of -inf, OpenVINO gives the lowest finite number.
        seen = mask if mask.dtype == torch.bool and not is_causal else g.op("Less", -math.inf, bias)
        attends = portable.reduce(g, "ReduceMax", g.cast(seen, query.dtype), [-1], keepdim=True)
        bias = g.op("Where", g.cast(attends, torch.bool), bias, 0)
    if is_fused:
        if bias is not None and mask is not None and mask.dtype != torch.bool:
            # ONNX Runtime takes the lowest number for -inf, and PyTorch averages a row that holds nothing else.
            lowest = torch.tensor(torch.finfo(query.dtype).min, dtype=query.dtype)
            bias = g.op("Where", g.op("Equal", bias, lowest), lowest.nextafter(-lowest), bias)
        if bias is not None:  # ONNX Runtime broadcasts only the batch and the heads
            bias = g.op("Expand", bias, [1, 1, g.size(query, 2), g.size(key, 2)])
        result = g.op("Attention", query, key, value, bias, is_causal=is_causal and bias is None, scale=scale)
    else:
        if enable_gqa:
            key, value = _repeat_heads(g, key, query), _repeat_heads(g, value, query)
        result = g.op("MatMul", g.call("aten::dropout", _weights(g, query, key, bias, scale), dropout, True), value)
    return result if attends is None else g.op("Mul", result, attends)


def _fits_attention(g: Builder, query: Value, key: Value, value: Value, enable_gqa: bool) -> bool:
    """ONNX's operator takes four dimensions, and does not broadcast the batch."""
    shapes = [x.shape for x in (query, key, value)]
    if not opsets.has_kernel("Attention", g.opset, compute_type(query.dtype)) or any(
        len(x) != 4 or 0 in x for x in shapes
    ):
        return False
    batches, heads = [x[0] for x in shapes], [x[1] for x in shapes]
    same_heads = heads[1] == heads[2] and (enable_gqa or heads[1] in (1, heads[0]))
    return len(set(batches)) == 1 and same_heads and None not in (*batches, *heads)


def _weights(g: Builder, query: Value, key: Value, bias: Value | None, scale: Operand | None) -> Value:
    if scale is None:
        width = g.size(query, -1)
        scale = max(width, 1) ** -0.5 if isinstance(width, int) else g.op("Pow", g.cast(width, torch.float64), -0.5)
    keys = portable.transpose(g, key, -1, -2)
    scores = g.op("MatMul", query if scale == 1 else g.op("Mul", query, g.cast(scale, query.dtype)), keys)
    if bias is not None:
        scores = g.op("Add", scores, bias)
    return g.op("Softmax", scores, axis=-1 if g.opset >= 11 else scores.rank - 1)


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
