"""Loss functions and distances."""

from __future__ import annotations

import torch

from trueup_onnx.aten.graph import Type
from trueup_onnx.symbolics.helpers import axes, portable
from trueup_onnx.symbolics.helpers.terms import Like, Term, formula
from trueup_onnx.translate.builder import Builder, constant
from trueup_onnx.translate.registry import symbolic
from trueup_onnx.translate.values import Int, Operand, Value

_NONE, _MEAN, _SUM = range(3)
_NO_PRODUCTS = 2  # the `compute_mode` "donot_use_mm_for_euclid_dist"
_FEW_ROWS = 25
"""Past this, PyTorch's `cdist` goes by matrix products."""


def _reduce(loss: Term, reduction: int) -> Term:
    if constant(reduction, "the reduction") == _NONE:
        return loss
    return (axes.average if reduction == _MEAN else axes.total)(loss, range(loss.value.rank))


@symbolic("aten::mse_loss")
@formula(2)
def mse_loss(x: Term, target: Term, reduction: int = _MEAN) -> Term:
    error = x - target
    return _reduce(error * error, reduction)


@symbolic("aten::l1_loss")
@formula(2)
def l1_loss(x: Term, target: Term, reduction: int = _MEAN) -> Term:
    return _reduce(abs(x - target), reduction)


@symbolic("aten::smooth_l1_loss")
@formula(2)
def smooth_l1_loss(x: Term, target: Term, reduction: int = _MEAN, beta: Operand = 1.0) -> Term:
    error = abs(x - target)
    return _reduce((error < beta).choose(0.5 * error * error / beta, error - x.like(beta) * 0.5), reduction)


@symbolic("aten::huber_loss")
@formula(2)
def huber_loss(x: Term, target: Term, reduction: int = _MEAN, delta: Operand = 1.0) -> Term:
    error = abs(x - target)
    return _reduce((error < delta).choose(0.5 * error * error, (error - x.like(delta) * 0.5) * delta), reduction)


@symbolic("aten::binary_cross_entropy")
@formula(2)
def binary_cross_entropy(x: Term, target: Term, weight: Value | None = None, reduction: int = _MEAN) -> Term:
    loss = (target - 1) * (-x).log1p().maximum(-100) - target * x.log().maximum(-100)
    return _reduce(loss if weight is None else loss * weight, reduction)


@symbolic("aten::binary_cross_entropy_with_logits")
@formula(2)
def binary_cross_entropy_with_logits(
    x: Term, target: Term, weight: Value | None = None, positive: Value | None = None, reduction: int = _MEAN
) -> Term:
    likelihood = x.call("aten::log_sigmoid")
    if positive is not None:
        likelihood = likelihood * ((x.like(positive) - 1) * target + 1)
    loss = (1 - target) * x - likelihood
    return _reduce(loss if weight is None else loss * weight, reduction)


def _class_dim(x: Term) -> int:
    return min(1, x.value.rank - 1)


def _class_weights(x: Term, weight: Value | None) -> Like:
    return 1 if weight is None else axes.along(x.g, weight, _class_dim(x), x.value.rank)


def _likelihood_loss(
    x: Term, target: Value, weight: Value | None, reduction: int, ignored: Int, smoothing: float = 0.0
) -> tuple[Term, Term]:
    """The loss for class indices, and the weight of the targets that count."""
    g, dim = x.g, _class_dim(x)
    labels = Term(g, portable.reshape(g, target, []) if dim == 0 else target, torch.int64)
    skipped = labels.equals(ignored)
    labels = skipped.choose(0, labels)
    picked = x.call("aten::gather", dim, portable.unsqueeze(g, labels.value, dim))
    weights = skipped.choose(0, x.like(1 if weight is None else g.op("Gather", weight, labels.value)))
    loss = -Term(g, portable.squeeze(g, picked.value, dim)) * weights
    if smoothing:
        loss = loss * (1 - smoothing) - axes.average(x * _class_weights(x, weight), [dim]) * smoothing
    loss, weights = skipped.choose(0, loss), _reduce(weights, _SUM)
    return _reduce(loss, _SUM) / weights if reduction == _MEAN else _reduce(loss, reduction), weights


@symbolic("aten::nll_loss", "aten::nll_loss2d", "aten::nll_loss_nd")
@formula()
def nll_loss(x: Term, target: Value, weight: Value | None = None, reduction: int = _MEAN, ignored: Int = -100) -> Term:
    return _likelihood_loss(x, target, weight, reduction, ignored)[0]


@symbolic("aten::cross_entropy_loss")
@formula()
def cross_entropy(
    x: Term,
    target: Value,
    weight: Value | None = None,
    reduction: int = _MEAN,
    ignored: Int = -100,
    smoothing: float = 0.0,
) -> Term:
    dim, smoothing = _class_dim(x), constant(smoothing, "the label smoothing")
    scores = x.call("aten::log_softmax.int", dim)
    if not target.dtype.is_floating_point:
        return _likelihood_loss(scores, target, weight, reduction, ignored, smoothing)[0]
    shares = x.like(target)
    if smoothing:
        shares = shares * (1 - smoothing) + smoothing / x.like(x.g.size(x.value, dim))
    return _reduce(-axes.total(scores * shares * _class_weights(x, weight), [dim]), reduction)


@symbolic("aten::multilabel_margin_loss_forward")
def multilabel_margin_loss(g: Builder, x: Value, target: Value, reduction: int) -> tuple[Value, Value]:
    """A row of targets ends at its first -1. PyTorch's decomposition adds a loss for each place after that too."""
    scores, labels = (axes.at_least_1d(g, each) for each in (x, target))
    last, classes = scores.rank - 1, g.size(scores, -1)
    listed = (Term(g, labels) < 0).to(torch.int64).call("aten::cumsum", last).equals(0)

    def down(each: Term) -> Term:
        return Term(g, portable.unsqueeze(g, each.value, last + 1))

    def across(each: Term) -> Term:
        return Term(g, portable.unsqueeze(g, each.value, last))

    is_target = axes.anywhere(down(listed) & down(Term(g, labels)).equals(axes.counting(g, classes)), [last])
    own = Term(g, scores).call("aten::gather", last, Term(g, labels).maximum(0))
    margins = (1 - down(own) + across(Term(g, scores))).maximum(0)
    losses = axes.total((down(listed) & ~across(is_target)).choose(margins, 0), [last, last + 1]) / classes
    return _reduce(losses, reduction).value, axes.shaped_like(g, is_target.to(x.dtype).value, target)


@symbolic("aten::cosine_similarity")
@formula(2)
def cosine_similarity(x: Term, y: Term, dim: int = 1, eps: Operand = 1e-8) -> Term:
    a, b = (Term(x.g, each) for each in x.g.call("aten::broadcast_tensors", [x.value, y.value]))
    a, b = (each / each.call("aten::linalg_vector_norm", 2, [dim], True).maximum(eps) for each in (a, b))
    return axes.total(a * b, axes.chosen(a.value, dim))


@symbolic("aten::pairwise_distance")
@formula(2)
def pairwise_distance(x: Term, y: Term, order: float = 2, eps: Operand = 1e-6, keepdim: bool = False) -> Term:
    return (x - y + eps).call("aten::linalg_vector_norm", order, [-1], keepdim)


@symbolic("aten::cdist", "aten::_cdist_forward")
@formula(2)
def cdist(x: Term, y: Term, order: float = 2, compute_mode: int | None = None) -> Term:
    def by_differences(g: Builder) -> Value:
        differences = Term(g, portable.unsqueeze(g, x.value, -2)) - portable.unsqueeze(g, y.value, -3)
        return differences.call("aten::linalg_vector_norm", order, [-1]).value

    def by_products(g: Builder) -> Value:
        """It needs no tensor of all differences, but makes NaN of an infinity. In float64, little cancels."""
        a, b = Term(g, x.value, torch.float64), Term(g, portable.transpose(g, y.value, -1, -2), torch.float64)
        squares = axes.total(a * a, [-1], keepdim=True) + axes.total(b * b, [-2], keepdim=True)
        return (squares - a.call("aten::matmul", b) * 2).maximum(0).sqrt().to(x.dtype).value

    g, rows = x.g, [each.value.shape[-2] for each in (x, y)]
    known = [count for count in rows if isinstance(count, int)]
    has_many = any(count > _FEW_ROWS for count in known)
    if order != 2 or compute_mode == _NO_PRODUCTS or (not compute_mode and len(known) == 2 and not has_many):
        return x.like(by_differences(g))
    if compute_mode or has_many or not x.may_be_nan:
        return x.like(by_products(g))
    many = Term(g, g.size(x.value, -2)).maximum(g.size(y.value, -2)) > _FEW_ROWS
    type = Type(x.dtype, (None,) * max(x.value.rank, y.value.rank))
    return x.like(portable.either_form(g, many.value, by_products, by_differences, type))


@symbolic("aten::pdist", "aten::_pdist_forward")
def pdist(g: Builder, x: Value, order: float = 2) -> Value:
    rows = axes.counting(g, g.size(x, 0))
    first, second = g.call("aten::nonzero_numpy", (rows > portable.unsqueeze(g, rows.value, 1)).value)
    differences = Term(g, g.op("Gather", x, first)) - g.op("Gather", x, second)
    return differences.call("aten::linalg_vector_norm", order, [1]).value
