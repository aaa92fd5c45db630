"""From opset 23, puts ONNX's own operators in place of the formulas that libraries such as transformers spell out."""

from __future__ import annotations

import functools

import onnx_ir as ir

from trueup_onnx.passes.editing import insert_before, replace
from trueup_onnx.passes.fusion.attention import spelt_out_attention
from trueup_onnx.passes.fusion.normalization import rms_normalization
from trueup_onnx.passes.fusion.rotary import rotary_embedding, rotary_embedding_of_halves

FIRST_OPSET = 23
_FLOATS = (ir.DataType.FLOAT, ir.DataType.FLOAT16, ir.DataType.BFLOAT16)
_REWRITES = (rms_normalization, rotary_embedding, rotary_embedding_of_halves, spelt_out_attention)


def fuse(graph: ir.Graph) -> None:
    """The nodes that are replaced become dead code."""
    for node in list(graph.all_nodes()):
        old = node.outputs[0]
        for rewrite in _REWRITES if old.dtype in _FLOATS else ():
            if (new := rewrite(old, functools.partial(insert_before, node))) is not None:
                replace(old, new)
                break
