"""The sizes at which to capture a model, and the tests that its code made on them."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from typing import Any

import sympy
import torch

from trueup_onnx.aten.graph import Graph, Node, Type, Var
from trueup_onnx.capture.fx import is_library
from trueup_onnx.errors import Source
from trueup_onnx.inputs.example import Example, Sizes

_LAYERS = (os.path.dirname(torch.nn.__file__) + os.sep, torch.functional.__file__)


def enlargements(example: Example) -> Iterator[Sizes]:
    """Sizes to try in place of an example with a dynamic size of 0 or 1, which PyTorch treats as special."""
    real = {(index, axis): slot.value.shape[axis] for index, slot in enumerate(example.slots) for axis in slot.axes}
    if all(size > 1 for size in real.values()):
        return
    raised = {place: max(size, 2) for place, size in real.items()}
    doubled = {place: 2 * size for place, size in real.items()}  # keeps sums, such as that of a cache and a query
    yield from filter(example.allows, [raised] if raised == doubled or 0 in real.values() else [raised, doubled])


class Symbols:
    """The dynamic sizes of a capture's inputs."""

    def __init__(self, inputs: Sequence[Var], example: Example) -> None:
        self.inputs, self.example = inputs, example
        self.sizes: dict[tuple[int, int], Any] = {}
        """Each as an expression in the symbols that remain after PyTorch has equated some."""
        self.own: dict[tuple[int, int], Any] = {}
        """Each as the symbol that it started with."""
        self.real: dict[Any, Any] = {}
        """Each input's own symbols, with their values in the user's example."""
        self.environment: Any = None
        for index, (slot, var) in enumerate(zip(example.slots, inputs, strict=True)):
            fake = var.type.example if isinstance(var.type, Type) else None
            for axis, size in enumerate(fake.shape if isinstance(fake, torch.Tensor) else ()):
                if isinstance(size, torch.SymInt):
                    self.sizes[index, axis], self.environment = size.node.expr, size.node.shape_env
                    self.own[index, axis] = size.node._expr
                    self.real[size.node._expr] = sympy.Integer(slot.value.shape[axis])
        self.guards: list[Any] = list(self.environment.guards) if self.environment else []

    def is_fixed(self, place: tuple[int, int]) -> bool:
        size = self.sizes.get(place)
        if size is None or self.environment.bound_sympy(size).is_singleton():
            return True
        tests = (guard.expr for guard in self.guards if isinstance(guard.expr, sympy.Eq))
        return any(test.lhs == size and test.rhs.is_number for test in tests)  # PyTorch does not narrow a size to 1

    def covers_example(self, graph: Graph, enlarged: Sizes) -> bool:
        """Whether a capture at other sizes took the example's path, tests against 0 and 1 aside."""
        if any(self.is_fixed(place) for place in enlarged):
            return False
        small = {symbol for symbol, size in self.real.items() if size <= 1}
        for guard in self.guards:
            about_small = len(guard.expr.free_symbols) == 1 and guard.expr.free_symbols <= small
            if not about_small and self._at_example(guard.expr) is sympy.false and not _excludes_one(guard.expr):
                return False
        return not self.squeezed(graph)

    def squeezed(self, graph: Graph) -> list[tuple[int, int]]:
        """The dynamic axes whose size of 1 lets `squeeze` remove a dimension. That leaves no test behind."""
        sizes = [size for node in graph.nodes for size in _given_to_squeeze(node) if self._at_example(size) == 1]
        symbols = {symbol for size in sizes for symbol in size.free_symbols}
        return [place for place, size in self.sizes.items() if size.free_symbols & symbols]

    def _at_example(self, expression: Any) -> Any:
        try:
            return expression.xreplace(self.real)
        except ZeroDivisionError:
            return None

    def mark_fixed(self) -> None:
        """PyTorch keeps the symbol of a size that it has found to be 1. Put the number in its place."""
        for index, axis in filter(self.is_fixed, self.sizes):
            var = self.inputs[index]
            assert isinstance(var.type, Type) and var.type.shape is not None
            size = self.example.slots[index].value.shape[axis]
            var.type = var.type._replace(shape=(*var.type.shape[:axis], size, *var.type.shape[axis + 1 :]))

    def fixing_lines(self) -> list[Source]:
        """Where a size was equated with a number."""
        fixing = (x for x in self.guards if isinstance(x.expr, sympy.Eq) and x.expr.rhs.is_number)
        return [source for source in map(_python_source, fixing) if source]


def _given_to_squeeze(node: Node) -> list[Any]:
    if not node.operator.startswith("aten::squeeze"):
        return []
    shape = node.args[0].type.example.shape
    dims = node.args[1] if len(node.args) > 1 else range(len(shape))
    sizes = [shape[dim] for dim in ([dims] if isinstance(dims, int) else dims) if shape]
    return [size.node.expr for size in sizes if isinstance(size, torch.SymInt)]


def why_static(example: Any, size: int) -> Source:
    """The line whose test fixed a size of a fake tensor, if it is known."""
    environment = getattr(getattr(example, "fake_mode", None), "shape_env", None)
    for guard in environment.guards if environment else ():
        if isinstance(guard.expr, sympy.Eq) and size in guard.expr.args and (source := _python_source(guard)):
            return source
    return Source()


def _excludes_one(test: Any) -> bool:
    """Whether a test only tells a size from 0 or 1, as the rules for strides and broadcasting do all the time."""
    return isinstance(test, sympy.Ne | sympy.Gt | sympy.Ge) and test.rhs in (0, 1, 2)


def _python_source(guard: Any) -> Source | None:
    """Where a test was made, if that is in the model's code or in the Python code of PyTorch's layers."""
    frame = guard.sloc.framework_loc
    if hasattr(frame, "filename") and (not is_library(frame.filename) or frame.filename.startswith(_LAYERS)):
        return Source(frame.filename, frame.lineno)
    return None
