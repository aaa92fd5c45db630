"""Special functions, for which ONNX has only `Erf`.

Where no series serves, a smooth part of the function is interpolated from PyTorch's own float64 values.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
from numpy.polynomial import chebyshev

from trueup_onnx.symbolics.helpers import axes, portable
from trueup_onnx.symbolics.helpers.terms import Term, formula
from trueup_onnx.translate.builder import Builder
from trueup_onnx.translate.dtypes import float_type
from trueup_onnx.translate.registry import symbolic
from trueup_onnx.translate.values import Value

Curve = Callable[[torch.Tensor], torch.Tensor]

_BERNOULLI = (1 / 6, -1 / 30, 1 / 42, -1 / 30, 5 / 66, -691 / 2730, 7 / 6)  # B2, B4, ...
_SHIFT = 12
"""From here on, the asymptotic series of the gamma family are exact in float64."""


def _interpolated(x: Term, curve: Curve, low: float, high: float) -> Term:
    """A function that is smooth between two bounds, by a Chebyshev series as long as the type's precision needs."""
    centre, radius = (high + low) / 2, (high - low) / 2

    def on_unit_interval(t: Any) -> Any:
        return curve(torch.from_numpy(t * radius + centre)).numpy()

    series: Any = chebyshev.chebinterpolate(on_unit_interval, 48)
    series = chebyshev.chebtrim(series, max(torch.finfo(x.dtype).eps / 8, 1e-14) * abs(series).max())
    t = (x - centre) / radius
    twice, current, previous = t * 2, t.like(0), t.like(0)
    for coefficient in series[:0:-1]:
        current, previous = twice * current - previous + float(coefficient), current
    return t * current - previous + float(series[0])


def _polynomial(x: Term, coefficients: Sequence[float]) -> Term:
    """The constant term comes first."""
    result = x.like(coefficients[-1])
    for coefficient in coefficients[-2::-1]:
        result = result * x + coefficient
    return result


def _scaled_tail(x: Term) -> Term:
    """erfcx(|x|)."""
    t = 2 / (2 + abs(x))
    return t * _interpolated(t, lambda t: torch.special.erfcx(2 / t - 2) / t, 0, 1)


def _tail(x: Term) -> Term:
    """erfc(|x|)."""
    return (-x * x).exp() * _scaled_tail(x)


@symbolic("aten::erf", "prims::erf")
def erf(g: Builder, x: Value) -> Value:
    term = Term(g, x, float_type(x))
    if term.dtype != torch.float64:
        return term.op("Erf").value
    small = term * _interpolated(term * term, lambda u: u.sqrt().erf() / u.sqrt(), 0, 1)
    return (abs(term) < 1).choose(small, term.op("Sign") * (1 - _tail(term))).value


@symbolic("aten::erfc", "prims::erfc")
@formula()
def erfc(x: Term) -> Term:
    tail = _tail(x)
    return (x < 0).choose(2 - tail, tail)


@symbolic("aten::special_erfcx")
@formula()
def erfcx(x: Term) -> Term:
    tail = _scaled_tail(x)
    return (x < 0).choose(2 * (x * x).exp() - tail, tail)


@symbolic("aten::special_log_ndtr")
@formula()
def log_ndtr(x: Term) -> Term:
    half, exponent = _scaled_tail(x / math.sqrt(2)) * 0.5, x * x * -0.5
    return (x < 0).choose(half.log() + exponent, (-half * exponent.exp()).log1p())


def _normal_quantile(centred: Term, tail: Term) -> Term:
    """For a probability p, given as both 2p - 1 and min(p, 1 - p), since each loses what the other keeps."""

    def far(log_radius: torch.Tensor) -> torch.Tensor:
        radius = log_radius.exp()
        return -torch.special.ndtri((radius * radius / -2).exp()) / radius  # type: ignore[no-any-return]

    middle = centred * _interpolated(centred * centred, lambda u: (2 / u).sqrt() * u.sqrt().erfinv(), 0, 0.64)
    radius = (tail.log() * -2).sqrt()
    outer = tail.equals(0).choose(math.inf, radius * _interpolated(radius.log(), far, 0.75, 3.62))
    return (abs(centred) < 0.8).choose(middle, outer * centred.op("Sign"))


@symbolic("aten::erfinv")
@formula()
def erfinv(x: Term) -> Term:
    return _normal_quantile(x, (1 - abs(x)) * 0.5) / math.sqrt(2)


@symbolic("aten::special_ndtri")
@formula()
def ndtri(p: Term) -> Term:
    return _normal_quantile(2 * p - 1, p.minimum(1 - p))


def _run_up(x: Term) -> Term:
    """x, x + 1, ... along a new last dimension: the steps that carry x to where the series hold."""
    return Term(x.g, portable.unsqueeze(x.g, x.value, x.value.rank)) + x.g.const(range(_SHIFT), x.dtype)


def _angle(x: Term) -> Term:
    """Pi times the distance to the nearest whole number, for the reflection formulas."""
    return (x - (x + 0.5).floor()) * math.pi


@symbolic("aten::lgamma")
@formula()
def lgamma(x: Term) -> Term:
    x = x.to(torch.float64)
    positive = (x < 0).choose(1 - x, abs(x))
    z = positive + _SHIFT
    series = _polynomial(1 / (z * z), [b / (2 * k * (2 * k - 1)) for k, b in enumerate(_BERNOULLI, 1)]) / z
    stirling = (z - 0.5) * z.log() - z + math.log(2 * math.pi) / 2 + series
    result = stirling - axes.total(_run_up(positive).log(), [x.value.rank])
    result = (x < 0).choose((math.pi / abs(_angle(x).op("Sin"))).log() - result, result)
    return x.isinf().choose(math.inf, (x.equals(1) | x.equals(2)).choose(0, result))


@symbolic("aten::digamma")
@formula()
def digamma(x: Term) -> Term:
    x = x.to(torch.float64)
    positive = (x < 0).choose(1 - x, x)
    z, angle = positive + _SHIFT, _angle(x)
    series = _polynomial(1 / (z * z), [0, *(b / (2 * k) for k, b in enumerate(_BERNOULLI, 1))])
    result = z.log() - 0.5 / z - series - axes.total(1 / _run_up(positive), [x.value.rank])
    reflected = angle.equals(0).choose(math.nan, result - math.pi * angle.op("Cos") / angle.op("Sin"))
    return x.equals(0).choose(-1 / x, (x < 0).choose(reflected, result))


def _scaled_bessel(x: Term, curve: Curve, order: int) -> Term:
    size = abs(x)
    near = _interpolated(size, lambda t: curve(t) / t**order, 0, 8)
    far = _interpolated(8 / size, lambda t: curve(8 / t) * (8 / t).sqrt(), 0, 1) / size.sqrt()
    return (size < 8).choose(near * x, far * x.op("Sign")) if order else (size < 8).choose(near, far)


@symbolic("aten::special_i0e")
@formula()
def i0e(x: Term) -> Term:
    return _scaled_bessel(x, torch.special.i0e, 0)


@symbolic("aten::special_i1e")
@formula()
def i1e(x: Term) -> Term:
    return _scaled_bessel(x, torch.special.i1e, 1)


@symbolic("aten::i0", "aten::special_modified_bessel_i0")
@formula()
def i0(x: Term) -> Term:
    return abs(x).exp() * _scaled_bessel(x, torch.special.i0e, 0)


@symbolic("aten::special_i1", "aten::special_modified_bessel_i1")
@formula()
def i1(x: Term) -> Term:
    return abs(x).exp() * _scaled_bessel(x, torch.special.i1e, 1)
