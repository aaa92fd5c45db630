"""Small steps that several passes share."""

from __future__ import annotations

import onnx_ir as ir


def redirect(old: ir.Value, new: ir.Value) -> None:
    """Make the readers of one value read another that is always equal to it."""
    if new.shape is None and not new.is_graph_input() and new.graph is old.graph:  # a branch's sizes hold only there
        new.shape = old.shape
    new.type = new.type or old.type
    for reader, index in tuple(old.uses()):
        reader.replace_input_with(index, new)
