"""PyTorch's decompositions, traced for one call at a time, for operators that have no symbolic function."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from torch._subclasses.fake_tensor import FakeTensor, FakeTensorMode
from torch.fx.experimental import _config
from torch.fx.experimental.proxy_tensor import make_fx
from torch.fx.experimental.symbolic_shapes import ShapeEnv
from torch.utils import _pytree as pytree

from trueup_onnx.capture import in_place
from trueup_onnx.capture.fx import convert
from trueup_onnx.errors import Unsupported, brief
from trueup_onnx.graph import Graph, Type, Types, find_overload
from trueup_onnx.values import Value

_TABLES = frozenset(
    {
        "aten::bartlett_window",
        "aten::blackman_window",
        "aten::fft_fftfreq",
        "aten::fft_rfftfreq",
        "aten::hamming_window",
        "aten::hann_window",
        "aten::kaiser_window",
        "aten::logspace",
        "aten::tril_indices",
        "aten::triu_indices",
    }
)


class Decomposition(NamedTuple):
    graph: Graph
    inputs: list[Value]
    rebuild: Callable[[list[Any]], Any]
    """Turns the graph's flat outputs into the operator's result."""


def _rule(operator: str) -> Callable[..., Any] | None:
    from torch._decomp import decomposition_table

    overload = find_overload(operator)
    if overload is None:
        return None
    if overload.namespace == "prims":
        return getattr(overload, "impl_aten", None)
    return overload.decompose if overload._can_decompose() else decomposition_table.get(overload)


def _evaluated(operator: str, args: Sequence[Any], kwargs: dict[str, Any]) -> Decomposition | None:
    """The result itself, for a call such as `hann_window(400)` that takes no tensor and always gives the same one."""
    overload = find_overload(operator)
    if overload is None or operator.partition(".")[0] not in _TABLES:
        return None
    table = overload(*args, **{**kwargs, "device": torch.device("cpu")})
    return Decomposition(Graph(outputs=[table]), [], lambda outputs: outputs[0])


def _anonymous(types: Types) -> Types:
    """Drop the names of the stand-ins' sizes, which mean something else in the model."""
    if not isinstance(types, Type):
        return types and tuple(map(_anonymous, types))
    shape = types.shape and tuple(size if isinstance(size, int) else None for size in types.shape)
    return Type(types.dtype, shape, types.kind)


class Decomposer:
    """Traces decompositions on the capture's own fake tensors, or on stand-ins made from the values' types."""

    def __init__(self) -> None:
        self._sizes: dict[str, torch.SymInt] = {}

    @functools.cached_property
    def _own_mode(self) -> FakeTensorMode:
        return FakeTensorMode(shape_env=ShapeEnv(), allow_non_fake_inputs=True)

    def decompose(self, operator: str, args: Sequence[Any], kwargs: dict[str, Any]) -> Decomposition | None:
        """The call in terms of other operators, or `None` if PyTorch has no rule for it."""
        leaves, structure = pytree.tree_flatten((tuple(args), kwargs))
        inputs = [leaf for leaf in leaves if isinstance(leaf, Value)]
        if not inputs and (result := _evaluated(operator, args, kwargs)):
            return result
        rule = _rule(operator)
        if rule is None:
            return None
        mode, examples = self._examples(inputs)
        results: list[pytree.TreeSpec] = []

        def call(*traced: Any) -> list[Any]:
            fresh = iter(traced)
            filled = [next(fresh) if isinstance(leaf, Value) else leaf for leaf in leaves]
            positional, keywords = pytree.tree_unflatten(filled, structure)
            result = rule(*positional, **keywords)
            if result is NotImplemented:
                raise NotImplementedError("PyTorch does not decompose this call")
            flat, shape = pytree.tree_flatten(tuple(result) if isinstance(result, tuple) else result)
            results.append(shape)
            return flat

        assert mode.shape_env is not None
        guards = len(mode.shape_env.guards)
        try:
            oblivious = _config.patch(backed_size_oblivious=True)  # type: ignore[attr-defined]  # as in the capture
            with mode, oblivious, torch.no_grad(), torch._dispatch.python.enable_python_dispatcher():  # type: ignore[attr-defined]
                traced = make_fx(call)(*examples)
                graph = convert(traced)
                written = in_place.rewrite(graph)
                if written is None:
                    graph = convert(make_fx(torch.func.functionalize(traced))(*examples))
        except Exception as error:
            raise Unsupported(brief(error)) from error
        if written:
            raise Unsupported("it writes to one of its operands")
        if len(mode.shape_env.guards) > guards:
            raise Unsupported(f"it holds only for some dynamic sizes: {mode.shape_env.guards[guards].expr}")
        if mode is not next((x.example.fake_mode for x in inputs if isinstance(x.example, FakeTensor)), None):
            for var in (var for node in graph.nodes for var in node.outputs):
                var.type = _anonymous(var.type)
        return Decomposition(graph, inputs, lambda outputs: pytree.tree_unflatten(outputs, results[-1]))

    def _examples(self, inputs: list[Value]) -> tuple[FakeTensorMode, list[Any]]:
        modes = {x.example.fake_mode for x in inputs if isinstance(x.example, FakeTensor)}
        if len(modes) == 1 and all(x.example is not None for x in inputs) and (mode := modes.pop()).shape_env:
            with mode:  # a tensor that is passed twice must be traced as two inputs
                return mode, [x.example.detach() if x.kind == "tensor" else x.example for x in inputs]
        with self._own_mode:
            return self._own_mode, [self._stand_in(x) for x in inputs]

    def _stand_in(self, value: Value) -> Any:
        environment = self._own_mode.shape_env
        assert environment is not None
        with environment.ignore_fresh_unbacked_symbols():
            if value.kind == "scalar":
                if value.dtype == torch.bool:
                    return environment.create_unbacked_symbool()
                if value.dtype.is_floating_point:
                    return environment.create_unbacked_symfloat()
                return environment.create_unbacked_symint()
            if value.kind != "tensor":
                raise Unsupported(f"a {value.kind} is passed to it")
            sizes = []
            for dim in value.shape:
                size = dim if isinstance(dim, int) else self._sizes.get(dim or "")
                if size is None:
                    size = environment.create_unbacked_symint()
                    torch._check(size >= 0)  # type: ignore[no-untyped-call]
                    if isinstance(dim, str):
                        self._sizes[dim] = size
                sizes.append(size)
        return torch.empty(sizes, dtype=value.dtype)
