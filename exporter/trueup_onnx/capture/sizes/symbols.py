"""The sizes at which to capture a model, and the tests that its code made on them."""

from __future__ import annotations

import contextlib
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import sympy
import torch
from torch.utils._sympy.functions import FloorDiv

from trueup.diagnostics import exporter_rules as rules
from trueup_onnx.aten.graph import Condition, Graph, Node, Type, Var
from trueup_onnx.capture import checks, in_place
from trueup_onnx.capture.fx import is_library
from trueup_onnx.errors import Source, diagnose, located
from trueup_onnx.inputs.example import Example, Sizes

_LARGEST_PROBE = 4096
_MOST_PROBES = 6
_LAYERS = (os.path.dirname(torch.nn.__file__) + os.sep, torch.functional.__file__)
_SPLITS = ("aten::split.Tensor", "aten::unsafe_split.Tensor", "aten::split_copy.Tensor")
_CHUNKS = ("aten::chunk", "aten::unsafe_chunk")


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

    def _tests(self, graph: Graph) -> Iterator[tuple[Any, Source]]:
        """The tests that shaped the graph. Those inside operators did not, unless they set a number of results."""
        for guard in self.guards:
            if (source := _python_source(guard)) and not _is_layers_check(source):
                yield guard.expr, source
        for reshape, original in in_place.telling_copies(graph):
            yield from ((sympy.Ne(_expression(each), 1), reshape.source) for each in original.shape)
        for node in graph.nodes:
            if node.operator in _SPLITS or node.operator in _CHUNKS:
                x, given, dim = map(_seen, (*node.args, 0)[:3])
                size, count = _expression(x.shape[node.kwargs.get("dim", dim)]), len(node.outputs[0].type or ())
                given = _expression(given)
                if node.operator in _SPLITS or count != given:
                    length = given if node.operator in _SPLITS else FloorDiv(size + given - 1, given)
                    yield sympy.Le(size, length * count), node.source
                    yield sympy.Gt(size, length * (count - 1)) if count > 1 else sympy.true, node.source

    def fixing_lines(self) -> list[Source]:
        """Where a size was equated with a number."""
        fixing = (x for x in self.guards if isinstance(x.expr, sympy.Eq) and x.expr.rhs.is_number)
        return [source for source in map(_python_source, fixing) if source]

    def conditions(self, graph: Graph) -> list[Condition]:
        if not self.environment:
            return []
        slots = self.example.slots
        names = {str(size): f"{slots[index].name}.shape[{axis}]" for (index, axis), size in reversed(self.own.items())}
        found: dict[Any, Condition] = {}
        tests = [(*each, False) for each in self._tests(graph)] + [(*each, True) for each in _kept_by_squeeze(graph)]
        for asked, source, lenient in tests:
            test, sizes = self._in_free_symbols(asked)
            if not test.free_symbols or not test.free_symbols <= self.real.keys() or (test, lenient) in found:
                continue
            ways = [
                [{place: int(x.xreplace(other)) for place, x in sizes.items()} for other in way]
                for way in self._violations(test)
            ]
            allowed = [
                [x for x in way if self.example.allows(x) and min(x.values()) >= 0][:_MOST_PROBES] for way in ways
            ]
            if any(ways) and not any(allowed):  # the user's ranges rule out the other side
                continue
            text = re.sub(r"\bs\d+\b", lambda match: names.get(match[0], match[0]), _spell(test))
            finding = located(diagnose(rules.restricted_dimension, condition=text), source)
            if lenient:
                finding = finding._replace(help="name the dimensions to squeeze")
            is_check = checks.passing_answer(source.path, source.line) is not None
            found[test, lenient] = Condition(finding, [way for way in allowed if way], is_check, lenient)
        return [x for x in found.values() if x.other_sides or not x.lenient]

    def _in_free_symbols(self, test: Any) -> tuple[Any, dict[tuple[int, int], Any]]:
        """A test and the inputs' sizes, in symbols that can each be changed alone."""
        replaced = self.environment.replace(test)
        # PyTorch answers `if height == width` by making them one symbol, and the test is then always true.
        equates = not replaced.free_symbols and len(test.free_symbols) > 1
        test, sizes = (test, self.own) if equates else (replaced, self.sizes)
        first: dict[tuple[str, int], Any] = {}
        same = {  # sizes that the user gave one name change together
            size: first.setdefault((label, self.real[size]), size)
            for (index, axis), size in sizes.items()
            if size in self.real and (label := self.example.slots[index].axes.get(axis))
        }
        return test.xreplace(same), {place: size.xreplace(same) for place, size in sizes.items()}

    def _violations(self, test: Any) -> Iterator[list[dict[Any, Any]]]:
        """For each symbol and direction, the values that fail the test, from the nearest on."""
        marks = {abs(int(number)) for number in (*test.atoms(sympy.Integer), *self.real.values())}
        candidates = {mark + step for mark in marks for step in (-1, 0, 1)} | {2**power for power in range(13)}
        candidates = {size for size in candidates if 1 <= size <= _LARGEST_PROBE}

        def failing(changes: Iterable[dict[Any, int]]) -> Iterator[dict[Any, Any]]:
            for change in changes:
                values = self.real | {symbol: sympy.Integer(size) for symbol, size in change.items()}
                with contextlib.suppress(ZeroDivisionError):
                    if not test.xreplace(values):
                        yield values

        ways = []
        for symbol in sorted(test.free_symbols, key=str):
            ways.append(list(failing({symbol: x} for x in sorted(candidates) if x > self.real[symbol])))
            ways.append(list(failing({symbol: x} for x in sorted(candidates, reverse=True) if x < self.real[symbol])))
        if not any(ways):  # such as a product that must be 1
            ways.append(list(failing(dict.fromkeys(test.free_symbols, x) for x in sorted(candidates, reverse=True))))
        yield from ways


def _kept_by_squeeze(graph: Graph) -> Iterator[tuple[Any, Source]]:
    """The dynamic sizes that `squeeze` would remove if they were 1."""
    for node in graph.nodes:
        for size in _given_to_squeeze(node):
            yield sympy.Ne(size, 1), node.source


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


def _is_layers_check(source: Source) -> bool:
    """Whether one of PyTorch's layers only rejects the sizes on the other side of its test."""
    return source.path.startswith(_LAYERS) and checks.passing_answer(source.path, source.line) is not None


def _seen(argument: Any) -> Any:
    return argument.type.example if isinstance(argument, Var) and isinstance(argument.type, Type) else argument


def _expression(size: int | torch.SymInt) -> Any:
    return sympy.Integer(size) if isinstance(size, int) else size.node.expr


def _spell(test: Any) -> str:
    return f"{test.lhs} {test.rel_op} {test.rhs}" if test.is_Relational else str(test)
