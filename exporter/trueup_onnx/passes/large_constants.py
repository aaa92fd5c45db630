"""Turns large constants into initializers, which can be stored as external data."""

from __future__ import annotations

import onnx_ir as ir

from trueup_onnx.passes.editing import redirect

_SMALLEST_BYTES = 1 << 16


def lift_large_constants(graph: ir.Graph) -> None:
    for node in graph:
        tensor = node.outputs[0].const_value if node.op_type == "Constant" else None
        if tensor is not None and tensor.nbytes >= _SMALLEST_BYTES and not node.outputs[0].is_graph_output():
            lifted = ir.val(node.outputs[0].name, tensor.dtype, tensor.shape.numpy(), const_value=tensor)
            redirect(node.outputs[0], lifted)
            graph.remove(node)
            graph.register_initializer(lifted)
