"""Convolutions, plain and transposed, in one to three dimensions."""

from __future__ import annotations

import itertools
from typing import Any

from trueup_onnx.aten.graph import Type
from trueup_onnx.symbolics.helpers import portable
from trueup_onnx.translate.builder import Builder, as_constant, constant
from trueup_onnx.translate.registry import symbolic
from trueup_onnx.translate.values import Int, Ints, Value


@symbolic("aten::convolution", "aten::_convolution")
def convolution(
    g: Builder,
    x: Value,
    weight: Value,
    bias: Value | None,
    stride: Ints,
    padding: Ints | str,
    dilation: Ints,
    transposed: bool,
    output_padding: Ints,
    groups: Int,
    *backend_options: Any,
) -> Value:
    count = weight.rank - 2
    dilations = _each(dilation, count)
    if padding == "same":
        totals = [step * (portable.static_size(weight, dim) - 1) for dim, step in enumerate(dilations, 2)]
        pads = [total // 2 for total in totals] + [total - total // 2 for total in totals]
    elif not transposed and isinstance(padding, list | tuple) and as_constant(padding) is None:
        amounts = list(padding) * (count // len(padding))
        x, pads = portable.pad(g, x, amounts, amounts).typed(Type(x.dtype, (None,) * x.rank)), [0] * 2 * count
    else:
        pads = [0] * 2 * count if isinstance(padding, str) else _each(padding, count) * 2
    kernel = weight.shape[2:]
    attributes = {
        "kernel_shape": kernel if all(isinstance(size, int) for size in kernel) else None,
        "strides": _each(stride, count),
        "dilations": dilations,
        "pads": pads,
        "group": groups,
    }
    unbatched = x.type.shape is not None and x.rank == count + 1
    batch = portable.unsqueeze(g, x, 0) if unbatched else x
    if transposed:
        result = _transposed(g, batch, weight, bias, output_padding, attributes)
    else:
        result = g.op("Conv", batch, weight, bias, **attributes)
    return portable.squeeze(g, result, 0) if unbatched else result


def _transposed(
    g: Builder, x: Value, weight: Value, bias: Value | None, output_padding: Ints, attributes: dict[str, Any]
) -> Value:
    if not isinstance(output_padding, Value) and as_constant(output_padding) is None:
        # As for `layer(x, output_size=skip.shape)`: the most that PyTorch allows is added, and the excess cut off.
        most = [max(pair) - 1 for pair in zip(attributes["strides"], attributes["dilations"], strict=True)]
        result = _transposed(g, x, weight, bias, most, attributes).typed(Type(x.dtype, (None,) * weight.rank))
        for dim, (added, wanted) in enumerate(zip(most, itertools.cycle(output_padding)), 2):
            end = portable.add(g, g.size(result, dim), portable.add(g, wanted, -added))
            result = portable.slice_axis(g, result, dim, 0, end)
        return result
    extra = _each(output_padding, weight.rank - 2)
    if all(amount < step for amount, step in zip(extra, attributes["strides"], strict=True)):
        return g.op("ConvTranspose", x, weight, bias, output_padding=extra if any(extra) else None, **attributes)
    # PyTorch also allows output padding below the dilation; ONNX Runtime does not.
    # That is padding left uncut, then zeros.
    before = attributes["pads"][: len(extra)]
    after = [cut - amount for cut, amount in zip(before, extra, strict=True)]
    result = g.op("ConvTranspose", x, weight, **attributes | {"pads": before + [max(cut, 0) for cut in after]})
    result = result.typed(Type(x.dtype, (None,) * (2 + len(extra))))
    result = portable.pad(g, result, [0] * len(extra), [max(-cut, 0) for cut in after])
    return result if bias is None else g.op("Add", result, portable.reshape(g, bias, [-1] + [1] * len(extra)))


@symbolic("aten::conv1d", "aten::conv2d", "aten::conv3d", "aten::_convolution_mode")
def conv(
    g: Builder,
    x: Value,
    weight: Value,
    bias: Value | None,
    stride: Ints,
    padding: Ints | str,
    dilation: Ints,
    groups: Int,
) -> Value:
    return convolution(g, x, weight, bias, stride, padding, dilation, False, [0], groups)


@symbolic("aten::conv_transpose1d", "aten::conv_transpose2d", "aten::conv_transpose3d")
def conv_transpose(
    g: Builder,
    x: Value,
    weight: Value,
    bias: Value | None,
    stride: Ints,
    padding: Ints,
    output_padding: Ints,
    groups: Int,
    dilation: Ints,
) -> Value:
    return convolution(g, x, weight, bias, stride, padding, dilation, True, output_padding, groups)


def _each(setting: Ints, count: int) -> list[int]:
    values: list[int] = constant(setting, "a stride, padding or dilation")
    return values * count if len(values) == 1 else values


@symbolic("aten::conv_tbc")
def conv_tbc(g: Builder, x: Value, weight: Value, bias: Value, padding: Int = 0) -> Value:
    """The input is time by batch by channel, and the weight is kernel by input by output."""
    result = conv(
        g, portable.permute(g, x, [1, 2, 0]), portable.permute(g, weight, [2, 1, 0]), bias, [1], [padding], [1], 1
    )
    return portable.permute(g, result, [2, 0, 1])
