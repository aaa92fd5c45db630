"""Clean-ups of the ONNX graph. Each takes time in proportion to the graph and never reads a weight.

onnx-ir has passes of the same names. These are our own because its versions do something else:

- Unused nodes: it keeps whatever has a reader, even one in a subgraph that was built and thrown away.
- Common subexpressions: it skips subgraphs, and merges operators of other domains, which may not be pure.
- Identities: it copies the shape that a value has in one branch to the value outside.
- Duplicate initializers: it reads every weight, and merges those that only happen to be equal.
- Names: it only makes them unique, where ours tell the module.
"""

from __future__ import annotations

import onnx_ir as ir
from onnx_ir.passes.common import LiftConstantsToInitializersPass

from trueup_onnx.passes import fusion
from trueup_onnx.passes.common_subexpressions import merge_common_subexpressions
from trueup_onnx.passes.dead_code import remove_dead_code
from trueup_onnx.passes.folding import fold_constants
from trueup_onnx.passes.identities import remove_identities
from trueup_onnx.passes.naming import name_everything
from trueup_onnx.passes.quantization_barriers import add_quantization_barriers
from trueup_onnx.passes.shared_weights import merge_shared_weights

_SMALLEST_LIFTED = 1 << 14


def clean_up(model: ir.Model, *, optimize: bool, fold: bool) -> None:
    """Unused nodes go even without `optimize`: symbolic functions rely on that."""
    graph = model.graph
    merge_shared_weights(graph)
    remove_dead_code(graph)
    if optimize:
        if fold:
            fold_constants(graph)
        _simplify(graph)
        if model.opset_imports[""] >= fusion.FIRST_OPSET:
            fusion.fuse(graph)
            _simplify(graph)


def _simplify(graph: ir.Graph) -> None:
    remove_identities(graph)
    merge_common_subexpressions(graph)
    remove_dead_code(graph)


def finish(model: ir.Model, *, weights_as_inputs: bool) -> None:
    """The last steps, after which no node may be added."""
    graph = model.graph
    add_quantization_barriers(graph, model.opset_imports[""])
    bodies: list[ir.Graph | ir.Function] = [graph, *model.functions.values()]
    called = {node.domain for each in bodies for node in each.all_nodes()}
    for domain in set(graph.opset_imports) - called - {""}:
        del graph.opset_imports[domain]
    if weights_as_inputs:
        graph.inputs.extend(graph.initializers.values())
    name_everything(graph)
    if not weights_as_inputs:
        LiftConstantsToInitializersPass(size_limit=_SMALLEST_LIFTED)(model)  # only they can be external data
