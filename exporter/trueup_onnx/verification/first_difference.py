"""After a mismatch, finds the first operator that ONNX Runtime and PyTorch compute differently."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torch

from trueup.diagnostics import Finding
from trueup.diagnostics import exporter_rules as rules
from trueup_onnx import passes, saving
from trueup_onnx.aten import graph as graph_module
from trueup_onnx.aten.graph import Graph, Node, Var, find_overload, live_nodes
from trueup_onnx.errors import ExportError, diagnose, located
from trueup_onnx.torch_internals import pytree
from trueup_onnx.torch_internals.operators import OpOverload
from trueup_onnx.translate.assembly import Assembly
from trueup_onnx.translate.program import AtenProgram
from trueup_onnx.translate.values import Value
from trueup_onnx.verification import provenance
from trueup_onnx.verification.comparison import Tolerance, compare
from trueup_onnx.verification.runtime import CannotRun, Session, as_tensor


def first_difference(assembly: Assembly, values: Sequence[Any], tolerance: Tolerance) -> Finding | None:
    """Give each operator, in PyTorch, the operands that it had in ONNX Runtime, so that errors do not add up.

    Args:
        assembly: A fresh translation of the program.
        values: The inputs on which the outputs differ.
        tolerance: As for the outputs.
    """
    program = assembly.program
    if not isinstance(program, AtenProgram):
        return None
    nodes = live_nodes(program.graph)
    translated = assembly.translator.values
    wanted = {
        leaf.ir: leaf
        for node in nodes
        for leaf in pytree.tree_leaves([translated[var] for var in node.outputs])
        if isinstance(leaf, Value) and leaf.kind in ("tensor", "scalar") and leaf.known_dtype
    }
    model = assembly.model(list(wanted.values()))
    passes.clean_up(model, optimize=False, fold=False)
    passes.finish(model, weights_as_inputs=False)
    feed = {slot.name: value for slot, value in zip(assembly.example.slots, values, strict=True)}
    try:
        with saving.stored(model) as stored:
            results = dict(zip(wanted, Session(model, stored).run(feed), strict=True))
    except (CannotRun, ExportError):
        return None

    def computed(leaf: Any) -> Any:
        result = results.get(leaf.ir, leaf) if isinstance(leaf, Value) else leaf
        return result.item() if isinstance(result, torch.Tensor) and leaf.kind == "scalar" else result

    known = {var: pytree.tree_map(computed, translated[var]) for node in nodes for var in node.outputs}
    known |= {**program.weights, **dict(zip(program.inputs, values, strict=True))}
    return _search(nodes, known, tolerance._replace(precision=provenance.precision(model.graph)))


def _search(nodes: Sequence[Node], known: dict[Var, Any], tolerance: Tolerance) -> Finding | None:
    for node in nodes:
        try:
            want = _evaluate(node, known)
        except Exception:  # it has no counterpart that can be called here
            continue
        got = pytree.tree_leaves([known[var] for var in node.outputs])
        for ours, theirs in zip(got, pytree.tree_leaves(want), strict=False):
            if isinstance(ours, torch.Tensor) and isinstance(theirs, torch.Tensor | int | float):
                difference = compare(ours, as_tensor(theirs), tolerance).difference
                if difference:
                    finding = diagnose(rules.first_difference, operator=node.operator, difference=difference)
                    return located(finding, node.source)
    return None


def _evaluate(node: Node, known: dict[Var, Any]) -> Any:
    def read(leaf: Any) -> Any:
        found = known[leaf] if isinstance(leaf, Var) else leaf
        return pytree.tree_map_only(torch.Tensor, lambda x: x.detach().to("cpu", copy=True), found)

    args, kwargs = pytree.tree_map(read, (node.args, node.kwargs))
    match node.operator:
        case graph_module.IF:
            return _interpret(args[1] if args[0] else args[2], [], known)
        case "higher_order::cond":
            return _interpret(args[1] if args[0] else args[2], args[3], known)
        case "higher_order::while_loop":
            test, body, state, captured = args
            while _interpret(test, [*state, *captured], known)[0]:
                state = _interpret(body, [*state, *captured], known)
            return state
        case "python::getitem":
            return args[0][args[1]]
    overload = find_overload(node.operator)
    if (
        overload is None
        or "empty" in node.operator
        or (torch.Tag.nondeterministic_seeded in overload.tags and _draws(overload, args, kwargs))
    ):
        raise NotImplementedError(node.operator)
    return overload(*args, **kwargs)


def _draws(overload: OpOverload, args: Sequence[Any], kwargs: dict[str, Any]) -> bool:
    """Attention and recurrent layers count as random, but are so only with dropout."""
    before = torch.get_rng_state()
    overload(*args, **kwargs)
    return not torch.equal(before, torch.get_rng_state())


def _interpret(graph: Graph, args: Sequence[Any], outer: dict[Var, Any]) -> list[Any]:
    known = outer | dict(zip(graph.inputs, args, strict=True))
    for node in live_nodes(graph):
        result = _evaluate(node, known)
        known.update(zip(node.outputs, result if node.operator == graph_module.IF else [result], strict=True))
    return [known[output] if isinstance(output, Var) else output for output in graph.outputs]
