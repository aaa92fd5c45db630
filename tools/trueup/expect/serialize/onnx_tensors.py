"""The tensors of an ONNX model as text: their values, a digest of many, or a placeholder for masked weights."""

from __future__ import annotations

import json
from collections.abc import Iterable, Sequence
from typing import Any

from onnx import NodeProto, SparseTensorProto, TensorProto, numpy_helper

from trueup.expect.serialize.floats import Floats, FloatWriter, Location, is_float, short_digest
from trueup.expect.serialize.masks import Masks
from trueup.expect.serialize.onnx_weights import Weights

MOST_ELEMENTS = 16
_FLOAT_BITS: dict[int, int] = {TensorProto.DOUBLE: 64, TensorProto.FLOAT16: 16}
_NUMPY_FLOATS = ("float16", "float32", "float64", "complex64", "complex128")


def element_type(code: int) -> str:
    return TensorProto.DataType.Name(code).lower() if code in TensorProto.DataType.values() else f"type{code}"


class TensorWriter:
    def __init__(self, nodes: Iterable[NodeProto], location: Location, floats: FloatWriter, masks: Masks) -> None:
        self._weights = Weights(nodes)
        self._location = location
        self._floats = floats
        self._masks = masks

    def dense(self, tensor: TensorProto, place: str = "", output: str = "") -> str:
        """Write a tensor the same whichever field of the message holds its data.

        Args:
            tensor: An initializer or an attribute.
            place: The label of the attribute.
            output: The name of its node's first output.
        """
        title = f"{element_type(tensor.data_type)}[{','.join(map(str, tensor.dims))}]"
        is_weight = self._weights.include(tensor, output if place else tensor.name, is_initializer=not place)
        if is_weight and self._masks.hide((*self._location, "weights")):
            return f"<{title}>"
        if tensor.data_location == TensorProto.EXTERNAL:
            raise ValueError(
                f"the data of {tensor.name!r} is in another file, so a change to it would go unnoticed; "
                "load the model with onnx.load(path)"
            )
        if tensor.data_type == TensorProto.STRING:
            text = ",".join(self.elements(tensor.string_data, 0, place))
            return f"{title}{{{text if len(tensor.string_data) <= MOST_ELEMENTS else short_digest(text.encode())}}}"
        flat = numpy_helper.to_array(tensor).ravel()
        bits, place = _FLOAT_BITS.get(tensor.data_type, 32), place or tensor.name
        if flat.size <= MOST_ELEMENTS:
            return f"{title}{{{','.join(self.elements(flat.tolist(), bits, place, tensor.dims))}}}"
        if not self._floats.approximate or not is_float(flat[:1].tolist()[0]):
            return f"{title}{{{short_digest(flat.tobytes())}}}"
        if flat.dtype.name not in _NUMPY_FLOATS:  # bfloat16, float8 and the like
            flat = flat.astype("float32")
        return f"{title}{{{self._floats.pack(Floats(flat, bits, (*self._location, place), list(tensor.dims)))}}}"

    def sparse(self, sparse: SparseTensorProto) -> str:
        return f"sparse([{','.join(map(str, sparse.dims))}],{self.dense(sparse.indices)},{self.dense(sparse.values)})"

    def elements(self, values: Sequence[Any], bits: int, place: str, shape: Sequence[int] = ()) -> list[str]:
        if values and is_float(values[0]):
            return self._floats.write(Floats(list(values), bits, (*self._location, place), list(shape)))
        return [json.dumps(v.decode(errors="surrogateescape")) if isinstance(v, bytes) else repr(v) for v in values]
