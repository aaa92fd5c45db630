"""Complex tensors between the operators that make them and those that turn them back into real ones."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import torch

from trueup_onnx.aten.graph import Type, Types
from trueup_onnx.errors import Unsupported
from trueup_onnx.symbolics.helpers import portable
from trueup_onnx.symbolics.helpers.terms import Term
from trueup_onnx.translate.builder import Builder
from trueup_onnx.translate.dtypes import float_type
from trueup_onnx.translate.registry import symbolic
from trueup_onnx.translate.values import Complex, Ints, Operand, Value

_REAL_TYPES = {torch.complex32: torch.float16, torch.complex64: torch.float32, torch.complex128: torch.float64}


def as_complex(g: Builder, x: Complex | Operand | complex, dtype: torch.dtype) -> Complex:
    """Any operand as a complex tensor whose parts have the given type."""
    if isinstance(x, Complex):
        return Complex(g.cast(x.real, dtype), g.cast(x.imaginary, dtype))
    if not isinstance(x, Value):
        return Complex(g.const(complex(x).real, dtype), g.const(complex(x).imag, dtype))
    if not x.dtype.is_complex:
        return Complex(g.cast(x, dtype), portable.full_like(g, x, 0, dtype))
    if x.const is None:
        raise Unsupported("an input or a weight is complex; store its parts, as torch.view_as_real gives them")
    return Complex(g.const(x.const.real.copy(), dtype), g.const(x.const.imag.copy(), dtype))


def _type_of(x: Complex | Value) -> torch.dtype:
    return x.real.dtype.to_complex() if isinstance(x, Complex) else x.dtype


def _parts(g: Builder, *operands: Any) -> list[Term]:
    """The real and imaginary part of each operand, all of one type."""
    reals = [x.real if isinstance(x, Complex | complex) else x for x in operands]
    dtype = float_type(*reals)
    pairs = [as_complex(g, x, _REAL_TYPES.get(dtype, dtype)) for x in operands]
    return [Term(g, part) for pair in pairs for part in (pair.real, pair.imaginary)]


@symbolic("aten::complex")
def from_parts(g: Builder, real: Value, imaginary: Value) -> Complex:
    return Complex(*g.call("aten::broadcast_tensors", [real, imaginary]))


@symbolic("aten::polar")
def polar(g: Builder, radius: Value, angle: Value) -> Complex:
    return Complex(g.op("Mul", radius, g.op("Cos", angle)), g.op("Mul", radius, g.op("Sin", angle)))


@symbolic("aten::view_as_complex", "aten::view_as_complex_copy")
def from_last_dimension(g: Builder, x: Value) -> Complex:
    return Complex(g.op("Gather", x, 0, axis=x.rank - 1), g.op("Gather", x, 1, axis=x.rank - 1))


@symbolic("complex::view_as_real", "complex::view_as_real_copy")
def to_last_dimension(g: Builder, z: Complex) -> Value:
    return portable.concat(g, [portable.unsqueeze(g, part, -1) for part in (z.real, z.imaginary)], -1)


@symbolic("complex::real")
def real_part(g: Builder, z: Complex) -> Value:
    return z.real


@symbolic("complex::imag")
def imaginary_part(g: Builder, z: Complex) -> Value:
    return z.imaginary


@symbolic("complex::abs", "complex::absolute")
def magnitude(g: Builder, z: Complex) -> Value:
    return Term(g, z.real).call("aten::hypot", z.imaginary).value


@symbolic("complex::angle")
def phase(g: Builder, z: Complex) -> Value:
    return Term(g, z.imaginary).call("aten::atan2", z.real).value


@symbolic("complex::conj", "complex::_conj", "complex::conj_physical")
def conjugate(g: Builder, z: Complex) -> Complex:
    return Complex(z.real, g.op("Neg", z.imaginary))


@symbolic("complex::exp")
def exponential(g: Builder, z: Complex) -> Complex:
    return polar(g, g.op("Exp", z.real), z.imaginary)


@symbolic("complex::log")
def logarithm(g: Builder, z: Complex) -> Complex:
    return Complex(g.op("Log", magnitude(g, z)), phase(g, z))


@symbolic("complex::sqrt")
def square_root(g: Builder, z: Complex) -> Complex:
    return polar(g, g.op("Sqrt", magnitude(g, z)), g.op("Mul", phase(g, z), 0.5))


@symbolic("complex::sin")
def sine(g: Builder, z: Complex) -> Complex:
    a, b = _parts(g, z)
    return Complex(
        (a.call("aten::sin") * b.call("aten::cosh")).value, (a.call("aten::cos") * b.call("aten::sinh")).value
    )


@symbolic("complex::cos")
def cosine(g: Builder, z: Complex) -> Complex:
    a, b = _parts(g, z)
    return Complex(
        (a.call("aten::cos") * b.call("aten::cosh")).value, (-a.call("aten::sin") * b.call("aten::sinh")).value
    )


@symbolic("complex::isnan")
def is_nan(g: Builder, z: Complex) -> Value:
    return g.op("Or", g.call("aten::isnan", z.real), g.call("aten::isnan", z.imaginary))


@symbolic("complex::sgn")
def direction(g: Builder, z: Complex) -> Complex:
    size = Term(g, magnitude(g, z))
    return Complex(*((Term(g, part) / size.equals(0).choose(1, size)).value for part in (z.real, z.imaginary)))


@symbolic("complex::mH", "complex::adjoint")
def adjoint(g: Builder, z: Complex) -> Complex:
    return conjugate(g, Complex(*(portable.transpose(g, part, -1, -2) for part in (z.real, z.imaginary))))


@symbolic("complex::eq.Tensor", "complex::eq.Scalar")
def equal(g: Builder, x: Any, other: Any) -> Value:
    a, b, c, d = _parts(g, x, other)
    return (a.equals(c) & b.equals(d)).value


@symbolic("complex::ne.Tensor", "complex::ne.Scalar")
def unequal(g: Builder, x: Any, other: Any) -> Value:
    return g.op("Not", equal(g, x, other))


@symbolic("complex::where")
def where(g: Builder, condition: Value, x: Any, other: Any) -> Complex:
    a, b, c, d = _parts(g, x, other)
    holds = Term(g, condition, torch.bool)
    return Complex(holds.choose(a, c).value, holds.choose(b, d).value)


@symbolic("complex::masked_fill")
def masked_fill(g: Builder, z: Complex, mask: Value, fill: Any) -> Complex:
    return where(g, mask, as_complex(g, fill, z.real.dtype), z)


@symbolic("complex::add")
def add(g: Builder, x: Any, other: Any, alpha: Any = 1) -> Complex:
    a, b, c, d = _parts(g, x, other if alpha == 1 else mul(g, other, alpha))
    return Complex((a + c).value, (b + d).value)


@symbolic("complex::sub")
def sub(g: Builder, x: Any, other: Any, alpha: Any = 1) -> Complex:
    a, b, c, d = _parts(g, x, other if alpha == 1 else mul(g, other, alpha))
    return Complex((a - c).value, (b - d).value)


@symbolic("complex::rsub")
def rsub(g: Builder, x: Any, other: Any, alpha: Any = 1) -> Complex:
    return sub(g, other, x, alpha)


@symbolic("complex::mul")
def mul(g: Builder, x: Any, other: Any) -> Complex:
    a, b, c, d = _parts(g, x, other)
    return Complex((a * c - b * d).value, (a * d + b * c).value)


@symbolic("complex::div.Tensor", "complex::div.Scalar")
def div(g: Builder, x: Any, other: Any) -> Complex:
    a, b, c, d = _parts(g, x, other)
    size = c.call("aten::hypot", d)
    c, d = c / size, d / size
    return Complex(((a * c + b * d) / size).value, ((b * c - a * d) / size).value)


@symbolic("complex::reciprocal")
def reciprocal(g: Builder, z: Complex) -> Complex:
    return div(g, 1, z)


@symbolic("complex::square")
def square(g: Builder, z: Complex) -> Complex:
    return mul(g, z, z)


@symbolic(
    "complex::alias",
    "complex::broadcast_to",
    "complex::chunk",
    "complex::clone",
    "complex::contiguous",
    "complex::cumsum",
    "complex::detach",
    "complex::diagonal",
    "complex::empty_like",
    "complex::expand",
    "complex::fft_fftshift",
    "complex::fft_ifftshift",
    "complex::flatten",
    "complex::flip",
    "complex::gather",
    "complex::index",
    "complex::index_select",
    "complex::mT",
    "complex::mean",
    "complex::movedim",
    "complex::narrow",
    "complex::neg",
    "complex::new_zeros",
    "complex::numpy_T",
    "complex::permute",
    "complex::reshape",
    "complex::resolve_conj",
    "complex::repeat",
    "complex::repeat_interleave",
    "complex::roll",
    "complex::select",
    "complex::slice",
    "complex::split",
    "complex::split_with_sizes",
    "complex::squeeze",
    "complex::sum",
    "complex::swapaxes",
    "complex::swapdims",
    "complex::t",
    "complex::tile",
    "complex::transpose",
    "complex::tril",
    "complex::triu",
    "complex::unbind",
    "complex::unflatten",
    "complex::unfold",
    "complex::unsqueeze",
    "complex::view.default",
    "complex::zeros_like",
)
def each_part(g: Builder, z: Complex, *args: Any, **kwargs: Any) -> Complex | list[Complex]:
    """These do the same to both parts."""
    if kwargs.get("dtype") is not None:
        raise Unsupported("it changes the type of a complex tensor")
    operator, expected = g.translator.operator, _as_parts(g.expected, z.real.dtype)
    real, imaginary = (
        g.translator.apply(g, operator, (part, *args), kwargs, expected) for part in (z.real, z.imaginary)
    )
    if isinstance(real, Value) and real.kind == "sequence":
        raise Unsupported("it gives a list of complex tensors whose length is known only at run time")
    return Complex(real, imaginary) if isinstance(real, Value) else list(map(Complex, real, imaginary))


@symbolic("complex::expand_as", "complex::reshape_as", "complex::view_as")
def shaped_like(g: Builder, x: Complex | Value, other: Complex | Value) -> Any:
    like = other.real if isinstance(other, Complex) else other
    return each_part(g, x, like) if isinstance(x, Complex) else g.call(g.translator.operator, x, like)


def _as_parts(types: Types, dtype: torch.dtype) -> Types:
    if isinstance(types, Type):
        return Type(dtype, types.shape, types.kind)
    return types and tuple(_as_parts(each, dtype) for each in types)


@symbolic("complex::cat", "complex::stack")
def join(g: Builder, tensors: Sequence[Any], dim: int = 0) -> Complex:
    operator = g.translator.operator
    parts = [part.value for part in _parts(g, *tensors)]
    return Complex(g.call(operator, parts[::2], dim), g.call(operator, parts[1::2], dim))


@symbolic("complex::zeros.default", "complex::empty.memory_format")
def zeros(g: Builder, sizes: Ints, *, dtype: torch.dtype) -> Complex:
    part = portable.full(g, sizes, 0, _REAL_TYPES[dtype]).typed(Type(_REAL_TYPES[dtype], g.expected_shape))
    return Complex(part, part)


@symbolic("complex::full_like")
def full_like(g: Builder, x: Complex | Value, fill: Any, *, dtype: torch.dtype | None = None) -> Complex | Value:
    like = x.real if isinstance(x, Complex) else x
    dtype = dtype or _type_of(x)
    if not dtype.is_complex:
        return portable.full_like(g, like, fill, dtype)
    number = as_complex(g, fill, _REAL_TYPES[dtype])
    return Complex(*(g.op("Expand", part, g.op("Shape", like)) for part in (number.real, number.imaginary)))


@symbolic("complex::ones_like")
def ones_like(g: Builder, x: Complex | Value, *, dtype: torch.dtype | None = None) -> Complex | Value:
    return full_like(g, x, 1, dtype=dtype)


@symbolic("complex::fill")
def fill(g: Builder, z: Complex, number: Any) -> Complex | Value:
    return full_like(g, z, number)


@symbolic("complex::copy.default", "complex::select_scatter", "complex::slice_scatter")
def assign(g: Builder, target: Any, source: Any, *args: Any) -> Complex:
    if not isinstance(target, Complex):
        raise Unsupported("it drops the imaginary part; take `.real` instead")
    operator, expected = g.translator.operator, Type(target.real.dtype, g.expected_shape)
    new = as_complex(g, source, target.real.dtype)
    pairs = (target.real, new.real), (target.imaginary, new.imaginary)
    return Complex(*(g.translator.call(g, operator, (*pair, *args), {}, expected).typed(expected) for pair in pairs))


@symbolic("complex::index_put")
def index_put(g: Builder, z: Complex, indices: Any, source: Any, accumulate: bool = False) -> Complex:
    new = as_complex(g, source, z.real.dtype)
    pairs = (z.real, new.real), (z.imaginary, new.imaginary)
    return Complex(*(g.call("aten::index_put", old, indices, part, accumulate).typed(old.type) for old, part in pairs))


@symbolic("complex::pad")
def pad(g: Builder, z: Complex, amounts: Any, mode: str = "constant", fill: Any = None) -> Complex:
    return Complex(g.call("aten::pad", z.real, amounts, mode, fill), g.call("aten::pad", z.imaginary, amounts, mode))


@symbolic("complex::to.dtype")
def convert(g: Builder, z: Complex, dtype: torch.dtype, *storage: Any) -> Complex:
    if not dtype.is_complex:
        raise Unsupported("it drops the imaginary part; take `.real` instead")
    return as_complex(g, z, _REAL_TYPES[dtype])


@symbolic("complex::to.device")
def move(g: Builder, z: Complex, device: Any, dtype: torch.dtype, *storage: Any) -> Complex:
    return convert(g, z, dtype)


@symbolic("complex::to.other", "complex::type_as")
def convert_like(g: Builder, z: Complex, other: Complex | Value, *storage: Any) -> Complex:
    return convert(g, z, _type_of(other))


@symbolic("complex::_to_copy", "complex::to.dtype_layout")
def converted_copy(g: Builder, z: Complex, *, dtype: torch.dtype | None = None, copy: bool = False) -> Complex:
    return z if dtype is None else convert(g, z, dtype)


@symbolic("complex::pow.Tensor_Scalar", "complex::pow.Tensor_Tensor")
def power(g: Builder, z: Complex, exponent: Any) -> Complex:
    if isinstance(exponent, Complex | complex):
        raise Unsupported("the exponent is complex; write it with exp and log")
    if isinstance(exponent, int | float) and exponent in range(1, 9):
        return functools.reduce(lambda x, y: mul(g, x, y), [z] * int(exponent))
    a, b, times, _ = _parts(g, z, exponent)
    return polar(
        g,
        a.call("aten::hypot", b).call("aten::pow.Tensor_Tensor", times).value,
        (b.call("aten::atan2", a) * times).value,
    )


def _bilinear(g: Builder, product: Callable[[Value, Value], Value], x: Any, other: Any) -> Complex:
    a, b, c, d = (part.value for part in _parts(g, x, other))
    return Complex(g.op("Sub", product(a, c), product(b, d)), g.op("Add", product(a, d), product(b, c)))


@symbolic("complex::matmul", "complex::mm.default", "complex::bmm.default")
def matmul(g: Builder, x: Any, other: Any) -> Complex:
    return _bilinear(g, lambda a, b: g.call("aten::matmul", a, b), x, other)


@symbolic("complex::outer")
def outer(g: Builder, x: Any, other: Any) -> Complex:
    return _bilinear(g, lambda a, b: g.call("aten::outer", a, b), x, other)


@symbolic("complex::linear.default")
def linear(g: Builder, x: Any, weight: Any, bias: Any = None) -> Complex:
    product = _bilinear(g, lambda a, b: g.call("aten::linear", a, b), x, weight)
    return product if bias is None else add(g, product, bias)


@symbolic("complex::conv1d", "complex::conv2d", "complex::conv3d")
def convolution(g: Builder, x: Complex, weight: Any, bias: Any, *args: Any) -> Complex:
    operator = g.translator.operator
    product = _bilinear(g, lambda a, b: g.call(operator, a, b, None, *args), x, weight)
    if bias is None:
        return product
    filters, _, *offsets = (part.value for part in _parts(g, weight, bias))
    return add(g, product, Complex(*(g.op("Reshape", part, [-1] + [1] * (filters.rank - 2)) for part in offsets)))


@symbolic("complex::linalg_vector_norm", "complex::linalg_norm.default")
def norm(g: Builder, z: Complex, *args: Any) -> Any:
    """The norms that have a translation depend only on the magnitudes."""
    operator = g.translator.operator
    return g.call(operator, magnitude(g, z).typed(z.real.type), *args)


@symbolic("complex::einsum")
def einsum(g: Builder, equation: str, operands: Sequence[Any], *, path: Any = None) -> Complex:
    if len(operands) != 2:
        raise Unsupported("complex tensors are contracted only in pairs")
    return _bilinear(g, lambda a, b: g.call("aten::einsum", equation, [a, b]), *operands)


@symbolic("complex::sym_size.int")
def size(g: Builder, x: Complex, dim: int) -> Value | int:
    return g.size(x.real, dim)
