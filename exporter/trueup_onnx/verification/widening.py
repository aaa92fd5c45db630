"""ONNX Runtime has few bfloat16 kernels for the CPU, so a copy of such a model that computes in float32 is run."""

from __future__ import annotations

import numpy as np
import onnx_ir as ir

from trueup_onnx.translate.reachability import subgraphs

WIDENED = "trueup_onnx.widened"
"""In a value's `meta`: it is a float32 in the copy, and a bfloat16 in the file."""

_NARROW, _WIDE = ir.DataType.BFLOAT16, ir.DataType.FLOAT


def in_float32(model: ir.Model) -> ir.Model:
    """The copy takes the same inputs. It rounds each value that the file declares a bfloat16, as PyTorch does."""
    copy, casts = model.clone(), []
    for value in dict.fromkeys([*copy.graph.inputs, *copy.graph.initializers.values()]):
        if value.dtype == _NARROW:
            casts += _read_through(value, _WIDE)
    for node in list(copy.graph.all_nodes()):
        _widen(node)
    copy.graph[0].prepend(casts)
    ir.external_data.load_to_model(copy)
    return copy


def _widen(node: ir.Node) -> None:
    is_rounded = False
    for name, attribute in list(node.attributes.items()):
        if name in ("to", "dtype") and attribute.value == _NARROW:
            node.attributes[name], is_rounded = ir.AttrInt64(name, _WIDE), True
        elif attribute.type == ir.AttributeType.TENSOR and attribute.value.dtype == _NARROW:
            node.attributes[name] = ir.AttrTensor(name, ir.tensor(attribute.value.numpy().astype(np.float32)))
    for value in (*node.outputs, *(x for body in subgraphs(node) for x in body.inputs)):
        if value.dtype == _NARROW and value.type is not None:
            is_tensor = isinstance(value.type, ir.TensorType)
            value.type = ir.TensorType(_WIDE) if is_tensor else type(value.type)(ir.TensorType(_WIDE))  # type: ignore[call-arg]
            value.meta[WIDENED], value.const_value = True, None
            if is_tensor and value in node.outputs:
                node.append(_read_through(value, _NARROW, _WIDE))
        elif is_rounded:
            node.append(_read_through(value, _NARROW, _WIDE))


def _read_through(value: ir.Value, *dtypes: ir.DataType) -> list[ir.Node]:
    """Casts to each type in turn, the last of which the value's readers are given instead."""
    readers, casts = tuple(value.uses()), []
    for dtype in dtypes:
        result = ir.Value(name=f"{value.name}/{dtype.name}", type=ir.TensorType(dtype))
        casts.append(ir.node("Cast", [value], {"to": dtype}, outputs=[result], name=result.name))
        value = result
    for reader, index in readers:
        reader.replace_input_with(index, value)
    return casts
