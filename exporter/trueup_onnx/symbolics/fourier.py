"""Fourier transforms, by ONNX's `DFT`."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Any

import torch

from trueup_onnx.aten.graph import Type
from trueup_onnx.errors import Unsupported
from trueup_onnx.symbolics.complex_numbers import as_complex, conjugate, from_last_dimension, to_last_dimension
from trueup_onnx.symbolics.helpers import axes, portable
from trueup_onnx.symbolics.helpers.axes import Dims
from trueup_onnx.symbolics.helpers.terms import Term
from trueup_onnx.translate.builder import Builder, constant
from trueup_onnx.translate.dtypes import float_type
from trueup_onnx.translate.registry import symbolic
from trueup_onnx.translate.values import Complex, Int, Value

Sizes = Sequence[Int] | Value | int | None


def _plan(g: Builder, x: Complex | Value, sizes: Sizes, dims: Dims) -> tuple[Complex, dict[int, Int | None]]:
    """The signal, and the length that was asked for in each transformed dimension."""
    real = x.real if isinstance(x, Complex) else x
    lengths = None if sizes is None else list(sizes) if isinstance(sizes, list | tuple) else [sizes]
    listed = (
        range(real.rank - len(lengths or real.shape), real.rank) if dims is None else constant([dims], "the dimensions")
    )
    plan: dict[int, Any] = {}
    for dim, length in itertools.zip_longest(listed, lengths or ()):
        plan[portable.axis(real, dim)] = None if length == -1 else length
    return as_complex(g, x, float_type(real)), plan


def _fitted(g: Builder, z: Complex, dim: int, length: Int | None) -> Complex:
    """Cut, or padded with zeros."""
    if length is None:
        return z
    missing = [*[0, 0] * (z.real.rank - 1 - dim), 0, portable.subtract(g, length, g.size(z.real, dim))]
    type = Type(None, (*z.real.shape[:dim], length if isinstance(length, int) else None, *z.real.shape[dim + 1 :]))
    return Complex(*(g.call("aten::constant_pad_nd", part, missing).typed(type) for part in (z.real, z.imaginary)))


def _transform(g: Builder, z: Complex, dim: int, length: Int | None, norm: str | None, inverse: bool) -> Complex:
    g.require(17, "this needs ONNX's DFT")
    z = _fitted(g, z, dim, length)
    dtype, size = z.real.dtype, g.size(z.real, dim)
    if 0 in z.real.shape:
        return z
    # ONNX Runtime's float32 kernel is less precise than PyTorch's by orders of magnitude.
    signal = portable.unsqueeze(g, g.cast(to_last_dimension(g, z), torch.float64), 0)
    spectrum = Term(g, portable.squeeze(g, g.op("DFT", signal, axis=dim + 1, inverse=inverse).typed(signal.type), 0))
    if norm in ("ortho", "forward"):
        divisor = spectrum.like(size).sqrt() if norm == "ortho" else spectrum.like(size)
        spectrum = spectrum * divisor if inverse else spectrum / divisor
    return from_last_dimension(g, spectrum.to(dtype).value)


def _transform_all(g: Builder, z: Complex, plan: dict[int, Int | None], norm: str | None, inverse: bool) -> Complex:
    for dim, length in plan.items():
        z = _transform(g, z, dim, length, norm, inverse)
    return z


def _opposite(norm: str | None) -> str:
    return {"forward": "backward", "ortho": "ortho"}.get(norm or "", "forward")


@symbolic(
    "aten::fft_fft", "aten::fft_fft2", "aten::fft_fftn", "complex::fft_fft", "complex::fft_fft2", "complex::fft_fftn"
)
def fft(g: Builder, x: Complex | Value, sizes: Sizes, dims: Dims, norm: str | None = None) -> Complex:
    return _transform_all(g, *_plan(g, x, sizes, dims), norm, inverse=False)


@symbolic(
    "aten::fft_ifft",
    "aten::fft_ifft2",
    "aten::fft_ifftn",
    "complex::fft_ifft",
    "complex::fft_ifft2",
    "complex::fft_ifftn",
)
def ifft(g: Builder, x: Complex | Value, sizes: Sizes, dims: Dims, norm: str | None = None) -> Complex:
    return _transform_all(g, *_plan(g, x, sizes, dims), norm, inverse=True)


@symbolic("aten::fft_rfft", "aten::fft_rfft2", "aten::fft_rfftn")
def rfft(g: Builder, x: Value, sizes: Sizes, dims: Dims, norm: str | None = None) -> Complex:
    z, plan = _plan(g, x, sizes, dims)
    dim, length = plan.popitem()
    z = _transform(g, z, dim, length, norm, inverse=False)
    half = portable.add(g, portable.divide(g, g.size(z.real, dim), 2), 1)
    z = Complex(*(portable.slice_axis(g, part, dim, 0, half) for part in (z.real, z.imaginary)))
    return _transform_all(g, z, plan, norm, inverse=False)


@symbolic(
    "aten::fft_irfft",
    "aten::fft_irfft2",
    "aten::fft_irfftn",
    "complex::fft_irfft",
    "complex::fft_irfft2",
    "complex::fft_irfftn",
)
def irfft(g: Builder, x: Complex | Value, sizes: Sizes, dims: Dims, norm: str | None = None) -> Value:
    z, plan = _plan(g, x, sizes, dims)
    dim, length = plan.popitem()
    if length is None:
        length = portable.product(g, [2, portable.add(g, g.size(z.real, dim), -1)])
    z = _fitted(g, _transform_all(g, z, plan, norm, inverse=True), dim, length)
    # Each frequency below the middle also stands for its mirror image, and those above it are not read.
    twice = axes.positions(g, z.real, dim) * 2
    weights = ((twice > 0) & (twice < length)).to(z.real.dtype) + 1
    halves = [(twice > length).choose(0, weights * part).value.typed(part.type) for part in (z.real, z.imaginary)]
    return _transform(g, Complex(*halves), dim, None, norm, inverse=True).real


@symbolic(
    "aten::fft_hfft",
    "aten::fft_hfft2",
    "aten::fft_hfftn",
    "complex::fft_hfft",
    "complex::fft_hfft2",
    "complex::fft_hfftn",
)
def hfft(g: Builder, x: Complex | Value, sizes: Sizes, dims: Dims, norm: str | None = None) -> Value:
    return irfft(g, conjugate(g, x) if isinstance(x, Complex) else x, sizes, dims, _opposite(norm))


@symbolic("aten::fft_ihfft", "aten::fft_ihfft2", "aten::fft_ihfftn")
def ihfft(g: Builder, x: Value, sizes: Sizes, dims: Dims, norm: str | None = None) -> Complex:
    return conjugate(g, rfft(g, x, sizes, dims, _opposite(norm)))


@symbolic("aten::fft_fftshift")
def fftshift(g: Builder, x: Value, dims: Dims = None) -> Value:
    chosen = axes.chosen(x, dims)
    return (
        Term(g, x).call("aten::roll", [portable.divide(g, g.size(x, dim), 2) for dim in chosen], chosen).value
        if chosen
        else x
    )


@symbolic("aten::fft_ifftshift")
def ifftshift(g: Builder, x: Value, dims: Dims = None) -> Value:
    chosen = axes.chosen(x, dims)
    shifts = [portable.divide(g, portable.add(g, g.size(x, dim), 1), 2) for dim in chosen]
    return Term(g, x).call("aten::roll", shifts, chosen).value if chosen else x


@symbolic("aten::stft.default")
def stft(
    g: Builder,
    x: Value,
    size: int,
    hop: Int | None = None,
    window_size: int | None = None,
    window: Value | None = None,
    normalized: bool = False,
    onesided: bool | None = None,
    return_complex: bool | None = None,
    align_to_window: bool | None = None,
) -> Complex | Value:
    if align_to_window:
        raise Unsupported("the frames are aligned to the window")
    size = constant(size, "the size of a frame")
    width = size if window_size is None else constant(window_size, "the size of the window")
    frames = g.call("aten::unfold", x, -1, size, size // 4 if hop is None else hop)
    if window is not None or width != size:
        window = portable.full(g, [width], 1, x.dtype) if window is None else window
        window = portable.pad(g, window, [(size - width) // 2], [(size - width + 1) // 2])
        frames = g.call("aten::mul.Tensor", frames, window)
    z = (fft if onesided is False else rfft)(g, frames, None, -1, "ortho" if normalized else None)
    z = Complex(*(portable.transpose(g, part, -1, -2) for part in (z.real, z.imaginary)))
    return z if return_complex else to_last_dimension(g, z)


@symbolic("complex::istft", "trueup_onnx::istft")
def istft(
    g: Builder,
    z: Complex,
    size: int,
    hop: int | None = None,
    window_size: int | None = None,
    window: Value | None = None,
    center: bool = True,
    normalized: bool = False,
    onesided: bool | None = None,
    length: Int | None = None,
    return_complex: bool = False,
) -> Value:
    if return_complex or isinstance(window, Complex):
        raise Unsupported("the signal is complex")
    size = constant(size, "the size of a frame")
    width = size if window_size is None else constant(window_size, "the size of the window")
    step = size // 4 if hop is None else constant(hop, "the distance between frames")
    z = as_complex(g, z, z.real.dtype if isinstance(z, Complex) else z.dtype.to_real())
    *batch, _, count = g.shape(z.real)
    z = Complex(*(portable.transpose(g, part, -1, -2) for part in (z.real, z.imaginary)))
    frames = irfft(g, z, size, -1, "ortho" if normalized else None)
    window = portable.full(g, [width], 1, frames.dtype) if window is None else g.cast(window, frames.dtype)
    weights = Term(g, portable.pad(g, window, [(size - width) // 2], [(size - width + 1) // 2]))
    extent = portable.add(g, portable.product(g, [count, step]), size - step)
    places = axes.counting(g, size) + portable.unsqueeze(g, (axes.counting(g, count) * step).value, 1)

    def overlapped(x: Term, leading: Sequence[Int]) -> Term:
        blank = portable.full(g, [*leading, extent], 0, x.dtype)
        samples = portable.reshape(g, x.value, [*leading, portable.product(g, [count, size])])
        return Term(g, blank).call("aten::index_add", -1, axes.flat(g, places.value), samples)

    envelope = Term(g, axes.broadcast(g, (weights * weights).value, [count, size]))
    signal = (overlapped(weights * frames, batch) / overlapped(envelope, [])).value
    start = size // 2 if center else 0
    if length is None:
        return portable.slice_axis(g, signal, -1, start, portable.add(g, extent, -start))
    missing = portable.subtract(g, portable.add(g, length, start), extent)
    result: Value = g.call("aten::constant_pad_nd", signal, [-start, missing])
    return result
