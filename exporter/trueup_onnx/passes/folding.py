"""Works out small constant expressions and shape arithmetic ahead of time.

Only exact operations are folded, and never on weights, which so keep their names and are not copied.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import onnx_ir as ir

from trueup_onnx.passes.editing import constant_before, redirect
from trueup_onnx.translate.reachability import subgraphs
from trueup_onnx.translate.values import Array

_LARGEST = 1024
_ELEMENTWISE: dict[str, Callable[..., Any]] = {
    "Abs": np.abs,
    "Add": np.add,
    "And": np.logical_and,
    "Equal": np.equal,
    "Greater": np.greater,
    "GreaterOrEqual": np.greater_equal,
    "Less": np.less,
    "LessOrEqual": np.less_equal,
    "Mul": np.multiply,
    "Neg": np.negative,
    "Not": np.logical_not,
    "Or": np.logical_or,
    "Sub": np.subtract,
    "Where": np.where,
}


def fold_constants(graph: ir.Graph) -> None:
    for node in graph:
        for inner in subgraphs(node):
            fold_constants(inner)
        if node.domain or len(node.outputs) != 1 or not node.inputs or node.outputs[0].is_graph_output():
            continue
        try:
            with np.errstate(all="ignore"):
                found = _from_shape(node)
                found = _from_constants(node) if found is None else found
        except (IndexError, ValueError):  # it would fail at run time too, but may sit in a branch that is never taken
            continue
        if found is not None and np.size(found) <= _LARGEST:
            redirect(node.outputs[0], constant_before(node, found))


def _known(value: ir.Value | None) -> Array | None:
    if value is None or value.const_value is None or value.is_initializer() or value.const_value.size > _LARGEST:
        return None
    array = value.const_value.numpy()
    return array if array.dtype.kind in "biuf" and array.dtype.isbuiltin == 1 else None


def _from_shape(node: ir.Node) -> Any:
    """`Shape` and `Size` of a static tensor, and the static entries of a partly dynamic shape."""
    measuring = node.inputs[0].producer() if node.op_type == "Gather" and node.inputs[0] is not None else node
    if measuring is None or measuring.op_type not in ("Shape", "Size") or measuring.attributes or measuring.domain:
        return None
    shape = measuring.inputs[0].shape if measuring.inputs[0] is not None else None
    if shape is None:
        return None
    sizes = np.array([size if isinstance(size, int) else -1 for size in shape], np.int64)
    if measuring is not node:
        picked = _known(node.inputs[1])
        if picked is None:
            return None
        sizes = sizes[picked]
    return None if (sizes < 0).any() else sizes.prod() if node.op_type == "Size" else sizes


def _from_constants(node: ir.Node) -> Any:
    operands = []
    for value in node.inputs:
        known = _known(value)
        if known is None:
            return None
        operands.append(known)
    x, *rest = operands
    attributes = {name: attribute.value for name, attribute in node.attributes.items()}
    match node.op_type:
        case name if name in _ELEMENTWISE:
            return _ELEMENTWISE[name](*operands)
        case "Div" if x.dtype.kind == "f":
            return x / rest[0]
        case "Div" if rest[0].all():
            return (x - np.fmod(x, rest[0])) // rest[0]  # ONNX rounds towards zero
        case "Cast" if (dtype := ir.DataType(attributes["to"]).numpy()).kind in "biuf" and dtype.isbuiltin == 1:
            return x.astype(dtype)
        case "Concat":
            return np.concatenate(operands, attributes["axis"])
        case "Gather":
            return np.take(x, rest[0], attributes.get("axis", 0))
        case "Transpose":
            return x.transpose(attributes.get("perm"))
        case "Unsqueeze":
            return np.expand_dims(x, tuple(rest[0] if rest else attributes["axes"]))
        case "Squeeze" if rest or attributes:
            return x.squeeze(tuple(rest[0] if rest else attributes["axes"]))
        case "Reshape" if rest[0].all():
            return x.reshape(rest[0])
        case "Expand" if math.prod(rest[0].tolist()) <= _LARGEST:
            return np.broadcast_to(x, np.broadcast_shapes(x.shape, tuple(rest[0])))
        case "ConstantOfShape" if attributes and math.prod(x.tolist()) <= _LARGEST:
            return np.full(x, attributes["value"].numpy().reshape(()))
        case "Range" if x.dtype.kind == "i" and len(span := range(*map(int, operands))[: _LARGEST + 1]) <= _LARGEST:
            return np.array(span, x.dtype)
    return None
