"""`reshape` and `contiguous` give a view at some sizes and a copy at others. Only a later write can tell which."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import sympy
import torch

from trueup.diagnostics import exporter_rules as rules
from trueup_onnx.aten.aliases import storages, written_operand
from trueup_onnx.aten.graph import VIEW_OR_COPY, Graph, Node, Type, Var, find_overload, variables
from trueup_onnx.capture.sizes.formulas import Point, formulas_of
from trueup_onnx.capture.sizes.probing import run_at
from trueup_onnx.errors import ExportError, diagnose, located
from trueup_onnx.torch_internals import pytree, shapes
from trueup_onnx.torch_internals.tensors import storage_id


def check_copies(graph: Graph) -> None:
    """Refuse where it would show. The graph must still be flat, and hold its writes."""
    last_write: dict[int, int] = defaultdict(int)
    for index, node in enumerate(graph.nodes):
        if (target := written_operand(node)) is not None:
            last_write.update(dict.fromkeys(storages(target.type), index))
    for index, node in enumerate(graph.nodes if last_write else ()):
        if node.operator.partition(".")[0] not in VIEW_OR_COPY or not isinstance(node.args[0], Var):
            continue
        is_written = any(last_write[x] > index for var in (node.args[0], *node.outputs) for x in storages(var.type))
        if is_written and _can_tell(graph, index) and len(set(_is_view_at_some_sizes(node))) > 1:
            reason = "this is a view for some sizes and a copy for others, and a later write shows which"
            finding = diagnose(rules.unsupported_mutation, reason=reason)
            raise ExportError(
                located(finding._replace(help="clone the result, or give the Dim a min of 2"), node.source)
            )


def _can_tell(graph: Graph, index: int) -> bool:
    """Whether a node's operand or its result is read after the other has been written to."""
    node = graph.nodes[index]
    before, after = set(storages(node.args[0].type)), set(storages(node.outputs[0].type))
    derived = set(node.outputs)
    written: set[str | None] = set()

    def side(var: Var) -> str | None:
        return "result" if var in derived else None if before.isdisjoint(storages(var.type)) else "operand"

    def reads_other_side(uses: Iterator[Var]) -> bool:
        return any(written - {found} for found in map(side, uses) if found)

    for later in graph.nodes[index + 1 :]:
        if reads_other_side(later.uses()):
            return True
        if (target := written_operand(later)) is not None and side(target):
            written.add(side(target))
        if not derived.isdisjoint(later.uses()):
            derived.update(var for var in later.outputs if not after.isdisjoint(storages(var.type)))
    return reads_other_side(variables(graph.outputs))


def _is_view_at_some_sizes(node: Node) -> Iterator[bool]:
    def example(var: Var) -> Any:
        return var.type.example if isinstance(var.type, Type) else None

    operator, (args, kwargs) = (
        find_overload(node.operator),
        pytree.tree_map_only(Var, example, (node.args, node.kwargs)),
    )
    environment = shapes.environment(args[0])
    sizes = [shapes.expression(size) for size in args[0].shape if isinstance(size, torch.SymInt)]
    if operator is None or environment is None or not sizes:
        return
    formulas = formulas_of(environment)
    tests = [relation(size, 1) for size in (*sizes, sympy.Mul(*sizes)) for relation in (sympy.Eq, sympy.Gt)]
    tests.append(sympy.And(*(size > 1 for size in sizes)))
    for point in (Point(formulas, {}), *(point for test in tests for point in formulas.search(test, True))):
        if (run := run_at(point, operator, args, kwargs)) is not None:
            yield storage_id(run.operands[0]) == storage_id(run.results[0])
