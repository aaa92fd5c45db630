"""Interpolation to another size, and sampling on a grid.

ONNX's `Resize` is used where it is sure to pick PyTorch's source positions. Elsewhere they are worked out in the graph,
which is several times slower. If that depends on dynamic sizes, an `If` picks between the two.
"""

from __future__ import annotations

import functools
import itertools
import operator
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch

from trueup_onnx.aten.graph import Type
from trueup_onnx.errors import Unsupported
from trueup_onnx.symbolics.helpers import axes, portable
from trueup_onnx.symbolics.helpers.terms import Term, widened
from trueup_onnx.translate.builder import Builder, constant
from trueup_onnx.translate.registry import symbolic
from trueup_onnx.translate.values import Int, Ints, Value


class _Axis(NamedTuple):
    dim: int
    source: Int
    target: Int
    factor: float | None
    """The scale factor, if the caller gave one. It then sets the positions, in place of the ratio of the sizes."""

    def step(self, g: Builder, dtype: torch.dtype, align_corners: bool = False) -> Term:
        """The distance in the input between neighbours in the output."""
        source, target = Term(g, self.source, dtype), Term(g, self.target, dtype)
        if align_corners:
            return (target > 1).choose((source - 1) / (target - 1), 0)
        return Term(g, 1 / self.factor, dtype) if self.factor else source / target

    @property
    def ratio(self) -> float | None:
        if self.factor or isinstance(self.source, Value) or isinstance(self.target, Value):
            return self.factor
        return self.target / self.source


def _axes(g: Builder, x: Value, size: Ints | None, factors: Sequence[Any]) -> list[_Axis]:
    """The `vec` overloads take a list of factors, and the others one argument for each."""
    listed = factors[0] if factors and isinstance(factors[0], list | tuple) else factors
    known = [constant(factor, "a scale factor") for factor in listed]
    found = []
    for dim, factor in itertools.zip_longest(range(2, x.rank), known):
        source = g.size(x, dim)
        if size is not None:
            target = g.op("Gather", size, dim - 2) if isinstance(size, Value) else size[dim - 2]
        elif isinstance(source, int):
            target = int(source * factor)
        else:
            target = (Term(g, source, torch.float64) * factor).to(torch.int64).value
        found.append(_Axis(dim, source, target, factor))
    return found


def _resize(g: Builder, x: Value, sizes: Sequence[_Axis], by_ratio: bool, **options: Any) -> Value:
    unused = g.const([], torch.float32) if g.opset < 13 else None
    shape = (*x.shape[:2], *(axis.target if isinstance(axis.target, int) else None for axis in sizes))
    if by_ratio:
        result = g.op("Resize", x, unused, [1.0, 1.0, *(axis.ratio for axis in sizes)], **options)
    else:
        target = [g.size(x, 0), g.size(x, 1), *(axis.target for axis in sizes)]
        result = g.op("Resize", x, unused, unused, g.ints(target), **options)
    return result.typed(Type(x.dtype, shape))


def _can_resize(g: Builder, x: Value, sizes: Sequence[_Axis], given: Ints | None) -> bool:
    """A size and a factor together may disagree, which `Resize` cannot express."""
    both = given is not None and any(axis.factor for axis in sizes)
    return g.opset >= 11 and Term(g, x).runs("Resize") and 0 not in x.shape and not both


def _either(
    g: Builder, x: Value, agrees: Term | bool, resize: Callable[[Builder], Value], otherwise: Callable[[Builder], Value]
) -> Value:
    if not isinstance(agrees, Term):
        return resize(g) if agrees else otherwise(g)
    type = Type(x.dtype, (*x.shape[:2], *[None] * (x.rank - 2)))
    return portable.either_form(g, agrees.value, resize, otherwise, type)


def _all(tests: Iterable[Term | bool]) -> Term | bool:
    found = list(tests)
    open_ones = [test for test in found if isinstance(test, Term)]
    if not all(test for test in found if not isinstance(test, Term)):
        return False
    return functools.reduce(operator.and_, open_ones) if open_ones else True


def _keeps_factor(g: Builder, axis: _Axis, special: Sequence[int]) -> Term | bool:
    """Whether `Resize`, which multiplies in float32, finds PyTorch's size, and no kernel takes a shortcut for it.

    The shortcuts are for a size that comes out as one of the `special` multiples, although the factor is another.
    """
    factor = axis.factor
    if not factor or factor % 1 == 0 or factor in (0.5, 0.25, 0.125):
        return True
    rounded = float(np.float32(factor))  # runtimes multiply it in float32, and ONNX's shape inference in float64
    shortcuts = [multiple for multiple in special if factor > multiple]
    if isinstance(axis.source, int) and isinstance(axis.target, int):
        found = {int(np.float32(rounded * axis.source)), int(rounded * axis.source)}
        return found == {axis.target} and all(axis.target > axis.source * multiple for multiple in shortcuts)
    if factor * 8 % 1 == 0 and all(factor >= multiple + 0.5 for multiple in shortcuts):
        return True  # the product is exact, and a shortcut is taken only for a single pixel
    source, target = Term(g, axis.source), Term(g, axis.target)
    tests = [(source.to(dtype) * rounded).to(torch.int64).equals(target) for dtype in (torch.float32, torch.float64)]
    return _all([*tests, *(target > source * multiple for multiple in shortcuts)])


def _picks_alike(g: Builder, axis: _Axis, offset: float) -> Term | bool:
    """PyTorch multiplies each position by a step, and `Resize` divides it by a scale. They may round apart."""
    if isinstance(axis.source, int) and isinstance(axis.target, int):
        source, target = np.float32(axis.source), np.float32(axis.target)
        places = np.arange(axis.target, dtype=np.float32) + np.float32(offset)
        step, scale = (1 / axis.factor, axis.factor) if axis.factor else (source / target, target / source)
        return np.array_equal(np.floor(places * np.float32(step)), np.floor(places / np.float32(scale)))
    size = Term(g, axis.target, torch.float32)
    ratio = size.like(axis.factor) if axis.factor else size / Term(g, axis.source, torch.float32)
    counter = size.like(axes.counting(g, axis.target)) + offset
    apart = abs((counter * axis.step(g, torch.float32)).floor() - (counter / ratio).floor())
    return axes.total(apart, [0]) < 0.5


def _nearest(g: Builder, x: Value, size: Ints | None, factors: Sequence[Any], *, exact: bool) -> Value:
    sizes = _axes(g, x, size, factors)
    ratios = [axis.ratio for axis in sizes]
    # PyTorch multiplies by the inverse in float32. If that is rounded down, a whole multiple falls short.
    whole = all(ratio and ratio % 1 == 0 and float(np.float32(1 / ratio)) >= 1 / ratio for ratio in ratios)
    agrees: Term | bool = _can_resize(g, x, sizes, size)
    if agrees and not whole:
        tests = ((_picks_alike(g, axis, 0.5 if exact else 0), _keeps_factor(g, axis, (1, 2))) for axis in sizes)
        agrees = _all(itertools.chain(*tests))
    rounding, positions = ("round_prefer_ceil", "half_pixel") if exact and not whole else ("floor", "asymmetric")
    options = {"mode": "nearest", "nearest_mode": rounding, "coordinate_transformation_mode": positions}
    return _either(
        g,
        x,
        agrees,
        lambda inner: _resize(inner, x, sizes, whole or size is None, **options),
        lambda inner: _gather_nearest(inner, x, sizes, exact),
    )


def _gather_nearest(g: Builder, x: Value, sizes: Sequence[_Axis], exact: bool) -> Value:
    # On small images, PyTorch's kernel ignores the factor along a dimension that keeps its size or doubles it.
    small = Term(g, sizes[0].target) + sizes[1].target < 129 if len(sizes) == 2 else None
    for axis in sizes:
        step = axis.step(g, torch.float32)
        if small is not None and axis.factor and not exact:
            ratio = axis._replace(factor=None).step(g, torch.float32)
            step = (small & (ratio.equals(1) | ratio.equals(0.5))).choose(ratio, step)
        places = (step.like(axes.counting(g, axis.target)) + (0.5 if exact else 0)) * step
        x = g.op("Gather", x, places.to(torch.int64).minimum(portable.add(g, axis.source, -1)).value, axis=axis.dim)
    return x


@symbolic("aten::upsample_nearest1d", "aten::upsample_nearest2d", "aten::upsample_nearest3d")
def nearest(g: Builder, x: Value, size: Ints | None, *factors: Any) -> Value:
    return _nearest(g, x, size, factors, exact=False)


@symbolic("aten::_upsample_nearest_exact1d", "aten::_upsample_nearest_exact2d", "aten::_upsample_nearest_exact3d")
def nearest_exact(g: Builder, x: Value, size: Ints | None, *factors: Any) -> Value:
    return _nearest(g, x, size, factors, exact=True)


def _triangle(distance: Term) -> Term:
    return (1 - distance).maximum(0)


def _cubic(distance: Term, a: float) -> Term:
    near = ((a + 2) * distance - (a + 3)) * distance * distance + 1
    far = (((distance - 5) * distance + 8) * distance - 4) * a
    return (distance < 1).choose(near, (distance < 2).choose(far, 0))


def _blend(x: Term, axis: _Axis, places: Term, weights: Term, read: Term | None = None) -> Term:
    """Places and weights have a row for each element of the output. Places beyond the edges read the edges.

    `read` tells which places count at all. A weight of 0 would not hide a NaN.
    """
    g = x.g
    indices = places.to(torch.int64).maximum(0).minimum(portable.add(g, axis.source, -1))
    taps = Term(g, g.op("Gather", x.value, indices.value, axis=axis.dim))
    later_dims = range(2, x.value.rank + 1 - axis.dim)
    if read is not None and x.may_be_nan:
        taps = Term(g, portable.unsqueeze(g, read.value, *later_dims)).choose(taps, 0)
    return axes.total(taps * portable.unsqueeze(g, weights.value, *later_dims), [axis.dim + 1])


def _column(x: Term, size: Int) -> Term:
    return x.like(portable.unsqueeze(x.g, axes.counting(x.g, size).value, 1))


# This refusal is returned. If it were raised, PyTorch's decomposition would be used, which rounds otherwise.
_FIXED_POINT = "PyTorch interpolates integers in fixed point; convert them to floats first"


def _smooth(
    g: Builder, x: Value, size: Ints | None, align_corners: bool, factors: Sequence[Any], mode: str
) -> Value | Unsupported:
    if not x.dtype.is_floating_point:
        return Unsupported(_FIXED_POINT)
    sizes = _axes(g, x, size, factors)
    by_factor = size is None and not align_corners
    agrees: Term | bool = _can_resize(g, x, sizes, size)
    if agrees and by_factor:
        agrees = _all(_keeps_factor(g, axis, (1,)) for axis in sizes)
    options = {"mode": mode, "coordinate_transformation_mode": "align_corners" if align_corners else "half_pixel"}
    return _either(
        g,
        x,
        agrees,
        lambda inner: _resize(inner, x, sizes, by_factor, **options),
        lambda inner: _gather_smooth(inner, x, sizes, align_corners, mode),
    )


def _gather_smooth(g: Builder, x: Value, sizes: Sequence[_Axis], align_corners: bool, mode: str) -> Value:
    result = widened(g, x)
    for axis in sizes:
        step, counter = axis.step(g, result.dtype, align_corners), _column(result, axis.target)
        if mode == "linear" and axis.factor:
            step = Term(g, axis.source).equals(axis.target).choose(1, step)
        centre = counter * step if align_corners else (counter + 0.5) * step - 0.5
        if mode == "linear":
            centre = centre.maximum(0)
        places = centre.floor() + g.const([0, 1] if mode == "linear" else [-1, 0, 1, 2], result.dtype)
        distance = abs(places - centre)
        result = _blend(result, axis, places, _triangle(distance) if mode == "linear" else _cubic(distance, -0.75))
    return result.to(x.dtype).value


@symbolic("aten::upsample_linear1d", "aten::upsample_bilinear2d", "aten::upsample_trilinear3d")
def linear(g: Builder, x: Value, size: Ints | None, align_corners: bool, *factors: Any) -> Value | Unsupported:
    return _smooth(g, x, size, align_corners, factors, "linear")


@symbolic("aten::upsample_bicubic2d")
def cubic(g: Builder, x: Value, size: Ints | None, align_corners: bool, *factors: Any) -> Value | Unsupported:
    return _smooth(g, x, size, align_corners, factors, "cubic")


def _antialiased(
    g: Builder, x: Value, size: Ints | None, align_corners: bool, factors: Sequence[Any], mode: str
) -> Value | Unsupported:
    if not x.dtype.is_floating_point:
        return Unsupported(_FIXED_POINT)
    sizes = _axes(g, x, size, factors)
    agrees: Term | bool = g.opset >= 18 and not align_corners and _can_resize(g, x, sizes, size)
    if agrees:
        agrees = _all(_keeps_factor(g, axis, (1,)) for axis in sizes)
    options = {"mode": mode, "antialias": 1, "exclude_outside": 1, "cubic_coeff_a": -0.5 if mode == "cubic" else None}
    return _either(
        g,
        x,
        agrees,
        lambda inner: _resize(inner, x, sizes, size is None, **options),
        lambda inner: _gather_antialiased(inner, x, sizes, align_corners, 1 if mode == "linear" else 2),
    )


def _gather_antialiased(g: Builder, x: Value, sizes: Sequence[_Axis], align_corners: bool, radius: int) -> Value:
    """The filter widens by the factor by which the image shrinks, and what lies outside the image has no weight."""
    result = widened(g, x)
    for axis in sizes:
        step = Term(g, axis.source).equals(axis.target).choose(1, axis.step(g, result.dtype, align_corners))
        width, centre = step.maximum(1), (_column(result, axis.target) + 0.5) * step
        count = (width * radius).op("Ceil").to(torch.int64) * 2 + 1
        places = (centre - width * radius + 0.5).floor() + axes.counting(g, count.value)
        distance = abs(places + 0.5 - centre) / width
        weights = _triangle(distance) if radius == 1 else _cubic(distance, -0.5)
        read = (places > -1) & (places < (centre + width * radius + 0.5).floor().minimum(axis.source))
        read &= distance.equals(0) | ~Term(g, axis.source).equals(axis.target)  # such an axis is copied
        weights = read.choose(weights, 0)
        total = axes.total(weights, [1], keepdim=True)
        result = _blend(result, axis, places, weights / total.equals(0).choose(1, total), read)
    return result.to(x.dtype).value


@symbolic("aten::_upsample_bilinear2d_aa")
def linear_antialiased(
    g: Builder, x: Value, size: Ints | None, align_corners: bool, *factors: Any
) -> Value | Unsupported:
    return _antialiased(g, x, size, align_corners, factors, "linear")


@symbolic("aten::_upsample_bicubic2d_aa")
def cubic_antialiased(
    g: Builder, x: Value, size: Ints | None, align_corners: bool, *factors: Any
) -> Value | Unsupported:
    return _antialiased(g, x, size, align_corners, factors, "cubic")


@symbolic("aten::grid_sampler", "aten::grid_sampler_2d", "aten::grid_sampler_3d")
def grid_sample(g: Builder, x: Value, grid: Value, mode: int, padding: int, align_corners: bool) -> Value:
    g.require(16 if x.rank == 4 and x.dtype != torch.float64 else 20, "this needs ONNX's GridSample")
    modes = ("linear", "nearest", "cubic") if g.opset >= 20 else ("bilinear", "nearest", "bicubic")
    paddings = ("zeros", "border", "reflection")
    return g.op("GridSample", x, grid, mode=modes[mode], padding_mode=paddings[padding], align_corners=align_corners)


@symbolic("aten::affine_grid_generator")
def affine_grid(g: Builder, theta: Value, size: Sequence[Int], align_corners: bool) -> Value:
    matrices, extent = widened(g, theta), size[2:]
    lines = []
    for length in extent:
        count = matrices.like(length)
        offsets = matrices.like(axes.counting(g, length)) * 2 + 1 - count
        lines.append((offsets / ((count - 1).maximum(1) if align_corners else count)).value)
    planes = [*g.call("aten::meshgrid", lines)[::-1], portable.full(g, extent, 1, matrices.dtype)]
    points = portable.reshape(g, g.call("aten::stack", planes, -1), [-1, len(planes)])
    grid = g.op("MatMul", points, portable.transpose(g, matrices.value, 1, 2))
    return g.cast(portable.reshape(g, grid, [size[0], *extent, len(extent)]), theta.dtype)
