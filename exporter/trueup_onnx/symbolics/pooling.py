"""Average and max pooling.

`ceil_mode` is never passed on: runtimes and opsets disagree about its last window. The same windows come from
rounding down with more padding at the end, and that amount does not depend on the input's size.
"""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import torch

from trueup_onnx.errors import Unsupported
from trueup_onnx.symbolics.helpers import portable
from trueup_onnx.symbolics.helpers.terms import Term
from trueup_onnx.symbolics.rearranging import windows
from trueup_onnx.translate.builder import Builder, as_constant, constant
from trueup_onnx.translate.dtypes import compute_type
from trueup_onnx.translate.registry import symbolic
from trueup_onnx.translate.values import Int, Ints, Value


class Window(NamedTuple):
    kernel: list[int]
    strides: list[int]
    dilations: list[int]
    before: list[int]
    after: list[int]

    @property
    def attributes(self) -> dict[str, Any]:
        dilations = self.dilations if any(step > 1 for step in self.dilations) else None
        pads = self.before + self.after
        return {"kernel_shape": self.kernel, "strides": self.strides, "dilations": dilations, "pads": pads}


def _window(x: Value, kernel: Ints, stride: Ints, padding: Ints, dilation: Ints | None, ceil_mode: bool) -> Window:
    sizes = constant(kernel, "the kernel size")
    strides = constant(stride, "the stride") or sizes
    dilations = constant(dilation, "the dilation") or [1] * len(sizes)
    before = constant(padding, "the padding")
    after = list(before)
    for dim, length in enumerate(x.shape[-len(sizes) :] if ceil_mode else ()):
        reach = dilations[dim] * (sizes[dim] - 1) + 1
        after[dim] = min(before[dim] + strides[dim] - 1, reach - 1)  # the last window must start before the padding
        if isinstance(length, int):
            after[dim] = max(before[dim], after[dim] - (length + before[dim] + after[dim] - reach) % strides[dim])
    return Window(sizes, strides, dilations, before, after)


def _batched(g: Builder, x: Value, window: Window) -> Value:
    return portable.unsqueeze(g, x, 0) if x.rank == len(window.kernel) + 1 else x


def _as_given(g: Builder, result: Value, x: Value, window: Window) -> Value:
    return portable.squeeze(g, result, 0) if x.rank == len(window.kernel) + 1 else result


def _is_plain(padding: Ints, dilation: Ints, ceil_mode: bool) -> bool:
    return not ceil_mode and not any(constant(padding, "the padding")) and max(constant(dilation, "the dilation")) == 1


@symbolic("trueup_onnx::pool")
def with_dynamic_window(g: Builder, x: Value, kernel: Ints, stride: Ints, reduction: str) -> Value:
    """As for `avg_pool2d(x, x.shape[2:])`. ONNX's pooling takes only constants, so the windows are gathered."""
    if isinstance(kernel, Value) or isinstance(stride, Value):
        raise Unsupported("the number of pooled dimensions is known only at run time")
    dims, whole = range(x.rank - len(kernel), x.rank), []
    for dim, size, step in zip(dims, kernel, stride or kernel, strict=True):
        if isinstance(size, Value) and size.ir is getattr(g.size(x, dim), "ir", None):
            whole.append(dim)
        else:
            x = g.op("Gather", x, windows(g, g.size(x, dim), size, step), axis=dim)
            x = g.call(reduction, x, [dim + 1])
    return g.call(reduction, x, whole, True) if whole else x


@symbolic("aten::avg_pool1d", "aten::avg_pool2d", "aten::avg_pool3d")
def avg_pool(
    g: Builder,
    x: Value,
    kernel: Ints,
    stride: Ints,
    padding: Ints,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor: Int | None = None,
) -> Value:
    if as_constant([kernel, stride]) is None and _is_plain(padding, [1], ceil_mode) and divisor is None:
        return with_dynamic_window(g, x, kernel, stride, "aten::mean.dim")
    window = _window(x, kernel, stride, padding, None, ceil_mode)
    batch = _batched(g, x, window)
    if divisor is not None:
        dtype = compute_type(x.dtype)
        mean = g.op("AveragePool", g.cast(batch, dtype), count_include_pad=1, **window.attributes)
        total = g.op("Mul", mean, math.prod(window.kernel))
        return _as_given(g, g.cast(g.op("Div", total, g.cast(divisor, dtype)), x.dtype), x, window)
    if count_include_pad and window.before != window.after:  # the user's padding counts, and ours does not
        batch = portable.pad(g, batch, window.before, window.before)
        extra = [after - before for before, after in zip(window.before, window.after, strict=True)]
        window, count_include_pad = window._replace(before=[0] * len(extra), after=extra), False
    result = g.op("AveragePool", batch, count_include_pad=count_include_pad, **window.attributes)
    return _as_given(g, result, x, window)


@symbolic("aten::max_pool1d", "aten::max_pool2d", "aten::max_pool3d")
def max_pool(g: Builder, x: Value, kernel: Ints, stride: Ints, padding: Ints, dilation: Ints, ceil_mode: bool) -> Value:
    if as_constant([kernel, stride]) is None and _is_plain(padding, dilation, ceil_mode):
        return with_dynamic_window(g, x, kernel, stride, "aten::amax")
    batch, window, _ = _for_max_pool(g, x, _window(x, kernel, stride, padding, dilation, ceil_mode))
    pooled = _with_nan(_max_pool(Term(g, batch), window, 1)[0], batch, window)
    return _as_given(g, pooled.to(x.dtype).value, x, window)


@symbolic("aten::max_pool1d_with_indices", "aten::max_pool2d_with_indices", "aten::max_pool3d_with_indices")
def max_pool_with_indices(
    g: Builder, x: Value, kernel: Ints, stride: Ints, padding: Ints, dilation: Ints, ceil_mode: bool
) -> tuple[Value, Value]:
    batch, window, extra = _for_max_pool(g, x, _window(x, kernel, stride, padding, dilation, ceil_mode))
    pooled, found = _max_pool(Term(g, batch), window, 2)
    values, flat = _with_nan(pooled, batch, window).value, found.value
    # ONNX counts through the whole padded batch, and PyTorch within one plane.
    sizes = g.shape(x)[-len(extra) :]
    spans = [(size, portable.add(g, size, more)) for size, more in zip(sizes, extra, strict=True)]
    if not any(extra):
        spans = [(plane := portable.product(g, sizes), plane)]
    index: Int = 0
    step: Int = 1
    for size, padded in reversed(spans):
        rest = g.op("Div", flat, padded)
        coordinate = g.op("Sub", flat, g.op("Mul", rest, padded))
        index = portable.add(g, index, portable.product(g, [coordinate, step]))
        flat, step = rest, portable.product(g, [step, size])
    if pooled.may_be_nan:
        index = Term(g, values).isnan().choose(_last_nan(g, x, extra, window), index).value
    return _as_given(g, g.cast(values, x.dtype), x, window), _as_given(g, g.cast(index, torch.int64), x, window)


def _max_pool(batch: Term, window: Window, outputs: int) -> list[Term]:
    """Runtimes start each window from the lowest finite number, which then stands for -inf and has no index.

    So the values are halved, and doubled afterwards: only what was -inf overflows.
    """
    g, may_be_lowest = batch.g, batch.may_be_nan and not _is_rectified(batch.value)
    if may_be_lowest:
        batch = batch * 0.5 if outputs == 1 else (batch * 0.5).maximum(0.75 * torch.finfo(batch.dtype).min)
    pooled, *rest = (Term(g, x) for x in g.multi("MaxPool", outputs, batch.value, **window.attributes))
    return [pooled * 2 if may_be_lowest else pooled, *rest]


def _with_nan(pooled: Term, batch: Value, window: Window) -> Term:
    """ONNX's `MaxPool` may skip a NaN, where PyTorch's returns it."""
    g, term = pooled.g, Term(pooled.g, batch)
    if not term.may_be_nan:
        return pooled
    if term.runs("AveragePool") and not window.attributes["dilations"]:  # the quickest way, as it keeps the layout
        magnitudes = term if _is_rectified(batch) else abs(term)
        spoilt = magnitudes.op("AveragePool", **window.attributes).isnan()
    else:
        spoilt = term.isnan().to(torch.float32).op("MaxPool", **window.attributes) > 0
    return spoilt.choose(g.const(math.nan, pooled.dtype), pooled)


def _last_nan(g: Builder, x: Value, extra: list[int], window: Window) -> Term:
    """The index, within its plane, of each window's last NaN."""
    sizes = g.shape(x)[-len(extra) :]
    places = Term(g, portable.reshape(g, portable.indices(g, portable.product(g, sizes)), sizes), torch.float32)
    marked = Term(g, _batched(g, x, window)).isnan().choose(places, 0).value
    padded = Term(g, portable.pad(g, marked, [0] * len(extra), extra))
    return padded.op("MaxPool", **window.attributes).to(torch.int64)


def _is_rectified(x: Value) -> bool:
    producer = x.ir.producer()
    return producer is not None and producer.op_type == "Relu"


def _for_max_pool(g: Builder, x: Value, window: Window) -> tuple[Value, Window, list[int]]:
    """ONNX Runtime wants less padding than the kernel has elements, so any more is added to the tensor itself."""
    batch = _batched(g, x, window)
    extra = [max(0, after - size + 1) for after, size in zip(window.after, window.kernel, strict=True)]
    if any(extra):
        lowest = -math.inf if x.dtype.is_floating_point else torch.iinfo(x.dtype).min
        batch = portable.pad(g, batch, [0] * len(extra), extra, lowest)
    return batch, window._replace(after=[after - more for after, more in zip(window.after, extra, strict=True)]), extra
