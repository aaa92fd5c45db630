"""PyTorch's decompositions, traced for one call at a time, for operators that have no symbolic function."""

from __future__ import annotations

import functools
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple

import torch

from trueup_onnx.aten import in_place
from trueup_onnx.aten.fx import convert
from trueup_onnx.aten.graph import Graph, Type, Types, find_overload, static_sizes
from trueup_onnx.errors import Unsupported, brief
from trueup_onnx.torch_internals import operators, pytree, shapes
from trueup_onnx.torch_internals.shapes import GuardOnDataDependentSymNode, ShapeEnv, has_free_symbols
from trueup_onnx.torch_internals.tensors import FakeTensor, FakeTensorMode
from trueup_onnx.torch_internals.tracing import enable_python_dispatcher, make_fx
from trueup_onnx.translate.values import Value


class Decomposition(NamedTuple):
    graph: Graph
    inputs: list[Value]
    rebuild: Callable[[list[Any]], Any]
    """Turns the graph's flat outputs into the operator's result."""


def _anonymous(types: Types) -> Types:
    """Drop the names of the stand-ins' sizes, which mean something else in the model."""
    if not isinstance(types, Type):
        return types and tuple(map(_anonymous, types))
    shape = types.shape and static_sizes(types.shape)
    return Type(types.dtype, shape, types.kind)


class Decomposer:
    """Traces decompositions on the capture's own fake tensors if they are static, and otherwise on stand-ins."""

    def __init__(self) -> None:
        self._symbols: dict[Hashable, torch.SymInt] = {}

    @functools.cached_property
    def _environment(self) -> ShapeEnv:
        return ShapeEnv()

    @functools.cached_property
    def _own_mode(self) -> FakeTensorMode:
        return FakeTensorMode(shape_env=self._environment, allow_non_fake_inputs=True)

    def decompose(self, operator: str, args: Sequence[Any], kwargs: dict[str, Any]) -> Decomposition | None:
        """The call in terms of other operators, or `None` if PyTorch has no rule for it."""
        leaves, structure = pytree.tree_flatten((tuple(args), kwargs))
        inputs = [leaf for leaf in leaves if isinstance(leaf, Value)]
        overload = find_overload(operator)
        rule = overload and operators.decomposition(overload)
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

        try:
            with mode, shapes.zero_and_one_not_special(), torch.no_grad(), enable_python_dispatcher():
                traced = make_fx(call)(*examples)
                graph = convert(traced)
                try:
                    written = in_place.rewrite(graph)
                except in_place.UnsupportedWrite:
                    graph, written = convert(make_fx(torch.func.functionalize(traced))(*examples)), {}
        except GuardOnDataDependentSymNode as error:
            raise Unsupported("it depends on a dynamic size or on a tensor's contents") from error
        except Exception as error:
            raise Unsupported(brief(error)) from error
        if written:
            raise Unsupported("it writes to one of its operands")
        if self._own_mode is mode:
            for var in (var for node in graph.nodes for var in node.outputs):
                var.type = _anonymous(var.type)
        return Decomposition(graph, inputs, lambda outputs: pytree.tree_unflatten(outputs, results[-1]))

    def _examples(self, inputs: list[Value]) -> tuple[FakeTensorMode, list[Any]]:
        """Dynamic sizes get fresh symbols. The capture's own would silently answer every test that it has made."""
        static = [x for x in inputs if isinstance(x.example, FakeTensor) and not has_free_symbols(x.example)]
        modes = {x.example.fake_mode for x in static}
        if len(modes) == 1 and len(static) == len(inputs) and shapes.environment(static[0].example):
            with modes.pop() as mode:  # a tensor that is passed twice must be traced as two inputs
                return mode, [x.example.detach() for x in inputs]
        with self._own_mode, self._environment.ignore_fresh_unbacked_symbols():
            return self._own_mode, [self._stand_in(x) for x in inputs]

    def _stand_in(self, value: Value) -> Any:
        if value.kind == "scalar":
            if isinstance(value.example, torch.SymInt):
                return self._renewed(value.example)
            if value.dtype == torch.bool:
                return self._environment.create_unbacked_symbool()
            if value.dtype.is_floating_point:
                return self._environment.create_unbacked_symfloat()
            return self._environment.create_unbacked_symint()
        if value.kind != "tensor":
            raise Unsupported(f"a {value.kind} is passed to it")
        if isinstance(value.example, FakeTensor):
            sizes = [self._renewed(size) for size in value.example.shape]
        else:
            sizes = [dim if isinstance(dim, int) else self._symbol(dim or object()) for dim in value.shape]
        for size in sizes:
            shapes.assume(size >= 0)
        return torch.empty(sizes, dtype=value.dtype)

    def _renewed(self, number: int | torch.SymInt) -> Any:
        """The same expression in fresh symbols."""
        if isinstance(number, int):
            return number
        fresh = {old: shapes.expression(self._symbol(old)) for old in shapes.expression(number).free_symbols}
        return self._environment.create_symintnode(shapes.expression(number).xreplace(fresh), hint=None)

    def _symbol(self, key: Hashable) -> torch.SymInt:
        if key not in self._symbols:
            self._symbols[key] = symbol = self._environment.create_unbacked_symint()
            if getattr(key, "is_nonnegative", False):
                shapes.assume(symbol >= 0)
        return self._symbols[key]
