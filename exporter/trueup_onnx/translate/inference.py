"""The types of an ONNX node's outputs, by ONNX's own inference."""

from __future__ import annotations

from collections.abc import Sequence

import onnx
import onnx_ir as ir

from trueup_onnx.aten.graph import Dim, Type
from trueup_onnx.translate.values import Value, onnx_dtype, torch_dtype

_LARGEST_SHAPE_INPUT = 64


def infer(schema: onnx.defs.OpSchema, node: ir.Node, inputs: Sequence[Value | None], index: int) -> Type:
    """The type of one output, as far as it follows from what is known of the inputs."""
    names, types, data = [], {}, {}
    for position, value in enumerate(inputs):
        names.append("" if value is None else f"input{position}")
        if value is None:
            continue
        dtype, shape, kind, _ = value.type
        if dtype is None:
            return Type()
        proto = onnx.helper.make_tensor_type_proto(onnx_dtype(dtype), shape)
        if kind == "sequence":
            proto = onnx.helper.make_sequence_type_proto(proto)
        elif kind == "optional":
            proto = onnx.helper.make_optional_type_proto(proto)
        types[names[-1]] = proto
        if value.const is not None and value.const.size <= _LARGEST_SHAPE_INPUT:
            data[names[-1]] = onnx.numpy_helper.from_array(value.const)
    if any(attribute.type == ir.AttributeType.GRAPH for attribute in node.attributes.values()):
        return Type()
    outputs = [f"output{position}" for position in range(len(node.outputs))]
    call = onnx.NodeProto(op_type=node.op_type, input=names, output=outputs)
    call.attribute.extend(ir.serde.serialize_attribute(attribute) for attribute in node.attributes.values())
    opsets = [onnx.helper.make_opsetid("", schema.since_version)]
    try:
        found = onnx.shape_inference.infer_node_outputs(schema, call, types, data, opset_imports=opsets)
    except (onnx.shape_inference.InferenceError, onnx.checker.ValidationError):
        return Type()
    return _read(found.get(outputs[index], onnx.TypeProto()))


def _read(proto: onnx.TypeProto) -> Type:
    if proto.HasField("sequence_type"):
        return _read(proto.sequence_type.elem_type)._replace(kind="sequence")
    if proto.HasField("optional_type"):
        return _read(proto.optional_type.elem_type)._replace(kind="optional")
    tensor = proto.tensor_type
    shape = tuple(_dimension(dim) for dim in tensor.shape.dim) if tensor.HasField("shape") else None
    return Type(torch_dtype(tensor.elem_type), shape)


def _dimension(dim: onnx.TensorShapeProto.Dimension) -> Dim:
    return dim.dim_value if dim.HasField("dim_value") else dim.dim_param or None
