"""Finds the tests that the model's own code made on dynamic sizes, and inputs that take their other side."""

from __future__ import annotations

import re
from typing import Any

import sympy
import torch

from trueup.diagnostics import exporter_rules as rules
from trueup_onnx.capture.fx import is_library
from trueup_onnx.errors import Source, diagnose, located
from trueup_onnx.example import Example
from trueup_onnx.graph import Condition, Graph, Type

_LARGEST_PROBE = 4096


def size_conditions(graph: Graph, example: Example) -> list[Condition]:
    """Tests inside PyTorch's operators are left out: the translations hold for every size."""
    sizes: dict[tuple[int, int], Any] = {}
    names, environment = {}, None
    for index, (slot, var) in enumerate(zip(example.slots, graph.inputs, strict=True)):
        fake = var.type.example if isinstance(var.type, Type) else None
        for axis, size in enumerate(fake.shape if isinstance(fake, torch.Tensor) else ()):
            if isinstance(size, torch.SymInt) and not size.node.expr.is_number:
                sizes[index, axis], environment = size.node.expr, size.node.shape_env
                names.setdefault(str(size.node.expr), f"{slot.name}.shape[{axis}]")
    if environment is None:
        return []
    actual = {size: example.slots[index].value.shape[axis] for (index, axis), size in sizes.items() if size.is_Symbol}
    found = {}
    for guard in environment.guards:
        frame = guard.sloc.framework_loc
        if not hasattr(frame, "filename") or is_library(frame.filename):
            continue
        test = environment.replace(guard.expr)
        if test in found or not test.free_symbols or not test.free_symbols <= actual.keys():
            continue
        text = re.sub(r"\bs\d+\b", lambda match: names.get(match[0], match[0]), _spell(test))
        finding = located(diagnose(rules.restricted_dimension, condition=text), Source(frame.filename, frame.lineno))
        other = _other_side(test, actual)
        changed = other and {place: int(size.xreplace(other)) for place, size in sizes.items()}
        found[test] = Condition(finding, changed or None)
    return list(found.values())


def why_static(example: Any, size: int) -> Source:
    """The line whose test fixed a size of a fake tensor, if it is known."""
    environment = getattr(getattr(example, "fake_mode", None), "shape_env", None)
    for guard in environment.guards if environment else ():
        frame = guard.sloc.framework_loc
        fixes = isinstance(guard.expr, sympy.Eq) and size in guard.expr.args
        if fixes and hasattr(frame, "filename") and not is_library(frame.filename):
            return Source(frame.filename, frame.lineno)
    return Source()


def _spell(test: Any) -> str:
    return f"{test.lhs} {test.rel_op} {test.rhs}" if test.is_Relational else str(test)


def _other_side(test: Any, actual: dict[Any, int]) -> dict[Any, Any] | None:
    marks = {abs(int(number)) for number in test.atoms(sympy.Integer)} | set(actual.values())
    candidates = {mark + step for mark in marks for step in (-1, 0, 1)} | {1, 2, *(2**power for power in range(13))}
    for symbol in sorted(test.free_symbols, key=str):
        for size in sorted(x for x in candidates if 1 <= x <= _LARGEST_PROBE):
            sizes = {key: sympy.Integer(value) for key, value in (actual | {symbol: size}).items()}
            try:
                if not test.xreplace(sizes):
                    return sizes
            except ZeroDivisionError:
                continue
    return None
