"""Sums of products over named dimensions, and bags of embeddings."""

from __future__ import annotations

import string
from collections.abc import Sequence
from typing import Any

import torch

from trueup_onnx.aten.graph import Type
from trueup_onnx.errors import Unsupported
from trueup_onnx.symbolics.helpers import axes, portable
from trueup_onnx.symbolics.helpers.terms import Term, formula, widened
from trueup_onnx.translate.builder import Builder, constant
from trueup_onnx.translate.dtypes import promote
from trueup_onnx.translate.registry import symbolic
from trueup_onnx.translate.values import Operand, Value


def _spelt_out(equation: str, operands: Sequence[Value]) -> tuple[list[list[str]], list[str]]:
    """A label for each dimension of the operands and the result. Those of an ellipsis are numbered from its end."""
    left, arrow, right = "".join(equation.split()).partition("->")

    def labels(term: str, hidden: int) -> list[str]:
        before, dots, after = term.partition("...")
        return [*before, *(str(n) for n in range(hidden if dots else 0, 0, -1)), *after]

    terms = left.split(",")
    hidden = [x.rank - len(term.replace("...", "")) for term, x in zip(terms, operands, strict=True)]
    if not arrow:
        right = "..." + "".join(sorted(label for label in left if label.isalpha() and left.count(label) == 1))
    return [labels(term, count) for term, count in zip(terms, hidden, strict=True)], labels(right, max(hidden))


@symbolic("aten::einsum")
def einsum(g: Builder, equation: str, operands: Sequence[Value], *, path: Any = None) -> Value:
    terms, result = _spelt_out(equation, operands)
    order = dict.fromkeys(label for term in terms for label in term)
    if len(order) > len(string.ascii_lowercase):
        raise Unsupported("the equation has more than 26 labels")
    letters = dict(zip(order, string.ascii_lowercase, strict=False))
    spanned = {
        label for term, x in zip(terms, operands, strict=True) for label, n in zip(term, x.shape, strict=True) if n != 1
    }
    inputs, spelt = [], []
    for term, x in zip(terms, promote(g, *operands), strict=True):  # ONNX does not broadcast a labelled dimension
        ones = [dim for dim, label in enumerate(term) if x.shape[dim] == 1 and label in spanned]
        inputs.append(portable.squeeze(g, x, *ones))
        spelt.append("".join(letters[label] for dim, label in enumerate(term) if dim not in ones))
    if not all(spelt) or any(0 in x.shape for x in operands):
        raise Unsupported("an operand is empty or has no dimensions")
    product = g.op("Einsum", *inputs, equation=f"{','.join(spelt)}->{''.join(letters[label] for label in result)}")
    return product.typed(Type(inputs[0].dtype, product.type.shape or (None,) * len(result)))


@symbolic("aten::tensordot.default")
def tensordot(g: Builder, a: Value, b: Value, of_a: Sequence[int], of_b: Sequence[int]) -> Value:
    these, those = [portable.axis(a, dim) for dim in of_a], [portable.axis(b, dim) for dim in of_b]
    for m, n in zip(these, those, strict=True):  # a size of 1 is broadcast
        if a.shape[m] == 1 != b.shape[n]:
            b = g.call("aten::sum.dim_IntList", b, [n], True, dtype=b.dtype)
        elif b.shape[n] == 1 != a.shape[m]:
            a = g.call("aten::sum.dim_IntList", a, [m], True, dtype=a.dtype)
    rows, columns = [x for x in range(a.rank) if x not in these], [x for x in range(b.rank) if x not in those]

    def matrix(x: Value, first: list[int], second: list[int]) -> Value:
        sizes = [portable.product(g, [g.size(x, dim) for dim in dims]) for dims in (first, second)]
        return portable.reshape(g, portable.permute(g, x, first + second), sizes)

    shape = [*(g.size(a, dim) for dim in rows), *(g.size(b, dim) for dim in columns)]
    if 0 in (*a.shape, *b.shape):
        return portable.full(g, shape, 0, a.dtype)
    return portable.reshape(g, g.op("MatMul", matrix(a, rows, these), matrix(b, those, columns)), shape)


@symbolic("aten::inner.default")
def inner(g: Builder, a: Value, b: Value) -> Value:
    return tensordot(g, a, b, [-1], [-1]) if a.rank and b.rank else Term(g, a).call("aten::mul.Tensor", b).value


@symbolic("aten::outer", "aten::ger")
def outer(g: Builder, x: Value, y: Value) -> Value:
    return Term(g, portable.unsqueeze(g, x, 1)).call("aten::mul.Tensor", y).value


@symbolic("aten::addbmm")
def addbmm(g: Builder, bias: Value, a: Value, b: Value, *, beta: Operand = 1, alpha: Operand = 1) -> Value:
    product = widened(g, a).call("aten::bmm", widened(g, b))
    result = product.call("aten::sum.dim_IntList", [0]) * alpha
    return (result if beta == 0 else result + widened(g, bias) * beta).to(a.dtype).value


@symbolic("aten::bilinear")
@formula(3)
def bilinear(x: Term, y: Term, weight: Term, bias: Value | None = None) -> Term:
    g = x.g
    outputs, first, second = g.shape(weight.value)
    matrix = portable.reshape(g, axes.moved(g, weight.value, 1, 0), [first, portable.product(g, [outputs, second])])
    halfway = portable.reshape(g, x.op("MatMul", matrix).value, [*g.shape(x.value)[:-1], outputs, second])
    result = axes.total(Term(g, halfway) * portable.unsqueeze(g, y.value, -2), [-1])
    return result if bias is None else result + bias


@symbolic("aten::embedding_bag", "aten::_embedding_bag", "aten::_embedding_bag_forward_only")
def embedding_bag(
    g: Builder,
    weight: Value,
    indices: Value,
    offsets: Value,
    scale_grad_by_freq: bool = False,
    mode: int = 0,
    sparse: bool = False,
    factors: Value | None = None,
    include_last_offset: bool = False,
    padding: int | None = None,
) -> tuple[Value | Unsupported, ...]:
    if indices.rank != 1:
        raise Unsupported("the indices must have one dimension")
    count = portable.add(g, g.size(offsets, 0), -1 if include_last_offset else 0)
    places = axes.counting(g, g.size(indices, 0))
    bags = Term(g, offsets, torch.int64).call("aten::searchsorted.Tensor", places, right=True) - 1
    if padding is not None and constant(padding, "the padding index") >= 0:  # into a spare bag, which is then dropped
        bags = Term(g, indices).equals(padding).choose(count, bags)
    rows = widened(g, g.op("Gather", weight, indices))
    if factors is not None:
        rows = rows * portable.unsqueeze(g, factors, 1)
    empty = portable.full(g, [portable.add(g, count, 1), g.size(weight, 1)], 0, rows.dtype)
    reduce = ("sum", "mean", "amax")[mode]
    pooled = g.call("aten::index_reduce", empty, 0, bags.value, rows.value, reduce, include_self=reduce == "sum")
    unused = Unsupported("only the first result of embedding_bag serves the forward pass")
    return g.cast(portable.slice_axis(g, pooled, 0, 0, count), weight.dtype), unused, unused, unused
