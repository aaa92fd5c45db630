"""Windows and frequency tables whose length is known only at run time. Those of a fixed length are constants."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import torch

from trueup_onnx.errors import Unsupported
from trueup_onnx.symbolics.helpers import axes, portable
from trueup_onnx.symbolics.helpers.terms import Term
from trueup_onnx.translate import registry
from trueup_onnx.translate.builder import Builder, as_constant
from trueup_onnx.translate.registry import symbolic
from trueup_onnx.translate.values import Int, Operand, Value


def _window(g: Builder, length: Int, periodic: bool, dtype: torch.dtype | None, shape: Callable[[Term], Term]) -> Value:
    """A window from its shape over the range from 0 to 1. One of a single element is 1."""
    if as_constant(length) is not None:
        raise Unsupported("PyTorch computes a window of a fixed length exactly")
    working = torch.float64 if dtype == torch.float64 else torch.float32
    count = Term(g, length, working)
    places = axes.counting(g, length).to(working) / (count if periodic else count - 1)
    return count.equals(1).choose(1, shape(places)).to(dtype or torch.get_default_dtype()).value


def _cosine(places: Term, turns: int = 1) -> Term:
    return (places * (2 * math.pi * turns)).call("aten::cos")


@symbolic("aten::hamming_window")
def hamming(
    g: Builder, length: Int, periodic: bool = True, alpha: float = 0.54, beta: float = 0.46, *, dtype: Any = None
) -> Value:
    return _window(g, length, periodic, dtype, lambda places: alpha - beta * _cosine(places))


@symbolic("aten::hann_window")
def hann(g: Builder, length: Int, periodic: bool = True, *, dtype: torch.dtype | None = None) -> Value:
    return hamming(g, length, periodic, 0.5, 0.5, dtype=dtype)


@symbolic("aten::blackman_window")
def blackman(g: Builder, length: Int, periodic: bool = True, *, dtype: torch.dtype | None = None) -> Value:
    return _window(g, length, periodic, dtype, lambda x: 0.42 - 0.5 * _cosine(x) + 0.08 * _cosine(x, 2))


@symbolic("aten::bartlett_window")
def bartlett(g: Builder, length: Int, periodic: bool = True, *, dtype: torch.dtype | None = None) -> Value:
    return _window(g, length, periodic, dtype, lambda places: 1 - abs(places * 2 - 1))


@symbolic("aten::kaiser_window")
def kaiser(g: Builder, length: Int, periodic: bool = True, beta: float = 12, *, dtype: Any = None) -> Value:
    def shape(places: Term) -> Term:
        argument = (4 * places * (1 - places)).maximum(0).sqrt() * beta
        return argument.call("aten::i0") / float(torch.i0(torch.tensor(beta, dtype=torch.float64)))

    return _window(g, length, periodic, dtype, shape)


@symbolic("trueup_onnx::table")
def table(g: Builder, name: str, length: Int, options: Sequence[Any], dtype: torch.dtype | None) -> Value:
    """The stand-in for any function of this module, whose own schema takes only a constant length."""
    if (known := as_constant(length)) is not None:
        return g.const(getattr(torch.ops.aten, name)(known, *options, dtype=dtype))
    return registry.built_in()[f"aten::{name}"][0].function(g, length, *options, dtype=dtype)  # type: ignore[no-any-return]


@symbolic("aten::fft_fftfreq")
def frequencies(g: Builder, length: Int, spacing: Operand = 1.0, *, dtype: torch.dtype | None = None) -> Value:
    numbers = axes.counting(g, length)
    return _per_period((numbers * 2 < length).choose(numbers, numbers - length), length, spacing, dtype)


@symbolic("aten::fft_rfftfreq")
def real_frequencies(g: Builder, length: Int, spacing: Operand = 1.0, *, dtype: torch.dtype | None = None) -> Value:
    return _per_period(axes.counting(g, portable.add(g, portable.divide(g, length, 2), 1)), length, spacing, dtype)


def _per_period(numbers: Term, length: Int, spacing: Operand, dtype: torch.dtype | None) -> Value:
    return (numbers.to(torch.float64) / length / spacing).to(dtype or torch.get_default_dtype()).value
