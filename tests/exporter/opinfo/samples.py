"""PyTorch's own operator samples (OpInfo), and harder inputs made from them."""

import itertools
import math
import random
import warnings
from typing import NamedTuple

import torch
from torch.utils import _pytree as pytree

with warnings.catch_warnings():
    warnings.simplefilter("ignore")
    from torch.testing._internal.common_methods_invocations import op_db
    from torch.testing._internal.opinfo.core import BinaryUfuncInfo, ReductionOpInfo, UnaryUfuncInfo

DTYPES = {name: getattr(torch, name) for name in ("float32", "float16", "float64", "int64", "bool")}

# No second run gives the same numbers. test_sampling.py checks the distributions.
UNREPEATABLE = ("rand", "empty", "dropout", "bernoulli", "multinomial", "uniform", "exponential", "geometric", "cauchy")
UNREPEATABLE += ("rrelu", "fractional", "lowrank", "resize", "multi_head_attention", "jiterator")
OPERATORS = {
    op.full_name: op
    for op in sorted(op_db, key=lambda op: op.full_name)
    if op.name not in ("normal", "log_normal") and not any(word in op.name for word in UNREPEATABLE)
}

# PyTorch does not say which of several equal elements these point at.
VALUES_ONLY = {"topk", "kthvalue", "mode"}
# PyTorch rounds their intermediate results to float16, or overflows. Its float32 result, rounded once, counts too.
ROUND_EVERY_STEP = {
    "grid_sampler_2d",
    "grid_sampler_3d",
    "nn.functional.grid_sample",
    "ldexp",
    "nn.functional.soft_margin_loss",
}
# Repeated rows make the matrix singular, and repeated offsets are out of order.
SPOILT_BY_REPEATS = {"linalg.lu", "linalg.lu_factor", "nn.functional.embedding_bag"}
# Besides the elementwise operators and reductions, these take any values in their first operand.
TAKE_ANY_VALUE = {
    *("aminmax", "argsort", "clamp", "cummax", "cummin", "cumsum", "isin", "kthvalue", "log_softmax", "logcumsumexp"),
    *("logsumexp", "masked_fill", "max", "median", "min", "nanmedian", "nonzero", "prod", "softmax", "sort", "topk"),
    *("tril", "triu", "unique_consecutive", "where", "scatter_reduce", "index_reduce", "constant_pad_nd"),
}
FLOATS = (math.nan, math.inf, -math.inf, 0.0, 1.0, -1.0, 0.5, -2.5, 2.0, 1e-3, -30.0, 100.0)
INTEGERS = (0, 1, -1, 2, -7, 2**31, -(2**31) - 5, 2**53 + 1, -(2**55) - 3)


def tensors(tree):
    return [leaf for leaf in pytree.tree_leaves(tree) if isinstance(leaf, torch.Tensor)]


class Call(NamedTuple):
    """One sample: an operator with all its arguments. The tensors among them are the inputs."""

    op: object
    leaves: list
    structure: pytree.TreeSpec

    @property
    def inputs(self):
        return tensors(self.leaves)

    def __call__(self, inputs):
        fresh = iter(inputs)
        leaves = [next(fresh) if isinstance(leaf, torch.Tensor) else leaf for leaf in self.leaves]
        args, kwargs = pytree.tree_unflatten(leaves, self.structure)
        results = tensors(self.op.op(*args, **kwargs))
        return results[:1] if self.op.name in VALUES_ONLY else results

    def accepts(self, inputs):
        try:
            return ordinary(self([x.clone() for x in inputs]))
        except Exception:  # whatever PyTorch rejects is no test of the exporter
            return False

    def is_like(self, inputs):
        """Whether other inputs give as many results. `chunk` gives fewer for some small sizes, where a file fails."""
        counts = (len(self([x.clone() for x in each])) for each in (inputs, self.inputs))
        return self.accepts(inputs) and (self.op.name not in ("chunk", "unsafe_chunk") or len(set(counts)) == 1)

    def __repr__(self):
        shown = [f"{x.dtype}{list(x.shape)}"[6:] if isinstance(x, torch.Tensor) else x for x in self.leaves]
        return f"{self.op.full_name}{pytree.tree_unflatten(shown, self.structure)}"


def ordinary(values):
    """Whether there are tensors, all dense and of a type that numpy holds."""
    plain = (x.layout == torch.strided and not x.is_complex() and x.dtype != torch.bfloat16 for x in values)
    return bool(values) and all(plain)


def calls(op, dtype, count):
    """A seeded choice of samples. Besides `count` others it has an empty and a 0-d one, if the operator has such."""
    torch.manual_seed(0)
    found = []
    for sample in itertools.islice(op.sample_inputs("cpu", dtype), 400):
        leaves, structure = pytree.tree_flatten(((sample.input, *sample.args), sample.kwargs))
        if ordinary(tensors(leaves)) and not sample.kwargs.get("dropout_p"):
            leaves = [x.detach().clone().contiguous() if isinstance(x, torch.Tensor) else x for x in leaves]
            found.append(Call(op, leaves, structure))
    random.Random(f"{op.full_name} {dtype}").shuffle(found)
    groups = {"empty": [], "0-d": [], "other": []}
    for call in found:
        kind = "empty" if any(x.numel() == 0 for x in call.inputs) else "other" if call.inputs[0].ndim else "0-d"
        if len(groups[kind]) < (count if kind == "other" else math.ceil(count / 3)) and call.accepts(call.inputs):
            groups[kind].append(call)
    return [call for group in groups.values() for call in group]


def awkward(call):
    """The inputs with NaN, infinities, ties, zeros and integers too large for a float among them."""
    op, inputs = call.op, call.inputs
    elementwise = isinstance(op, UnaryUfuncInfo | BinaryUfuncInfo)
    if not (elementwise or isinstance(op, ReductionOpInfo) or op.name in TAKE_ANY_VALUE):
        return inputs
    generator = torch.Generator().manual_seed(0)
    exact = not any(result.is_floating_point() for result in call([x.clone() for x in inputs]))

    def spoil(x):
        if x.dtype == torch.bool:
            return x
        # A float has no use for a large integer, and what it becomes as an integer is undefined unless it is finite.
        pool = FLOATS if x.is_floating_point() else INTEGERS if exact else INTEGERS[:5]
        if x.is_floating_point() and op.name in ("byte", "char", "short", "int", "long"):
            return x
        chosen = torch.tensor(pool, dtype=x.dtype)[torch.randint(len(pool), x.shape, generator=generator)]
        return torch.where(torch.rand(x.shape, generator=generator) < (0.7 if elementwise else 0.3), chosen, x)

    return [spoil(x) if elementwise or index == 0 else x for index, x in enumerate(inputs)]


def resized(x, dims, change):
    """The tensor with other sizes in these dimensions, and the same elements over again."""
    for dim in dims:
        if x.shape[dim]:
            x = x.index_select(dim, torch.arange(change(x.shape[dim])) % x.shape[dim])
    return x
