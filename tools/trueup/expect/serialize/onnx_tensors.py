"""The tensors of an ONNX model as text: their values, a digest of many, or a placeholder for masked weights."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Sequence
from typing import Any

from onnx import SparseTensorProto, TensorProto, numpy_helper

from trueup.expect.serialize.floats import FloatWriter, Location, is_float
from trueup.expect.serialize.masks import Masks

MOST_ELEMENTS = 16
_FLOAT_BITS: dict[int, int] = {TensorProto.DOUBLE: 64, TensorProto.FLOAT16: 16}
_NEVER_WEIGHTS = (TensorProto.INT64, TensorProto.BOOL, TensorProto.STRING)  # shapes, axes, flags and labels


def element_type(code: int) -> str:
    return TensorProto.DataType.Name(code).lower() if code in TensorProto.DataType.values() else f"type{code}"


class TensorWriter:
    def __init__(self, location: Location, floats: FloatWriter, masks: Masks) -> None:
        self._location = location
        self._floats = floats
        self._masks = masks

    def dense(self, tensor: TensorProto, place: str = "", *, is_initializer: bool = False) -> str:
        """Write a tensor the same whichever field of the message holds its data."""
        title = f"{element_type(tensor.data_type)}[{','.join(map(str, tensor.dims))}]"
        # A node's tensor can be a weight that was folded into a constant. Its scalar, as in `x * 0.5`, is code.
        is_weight = tensor.data_type not in _NEVER_WEIGHTS and (is_initializer or len(tensor.dims) > 0)
        if is_weight and self._masks.hide((*self._location, "weights")):
            return f"<{title}>"
        if tensor.data_location == TensorProto.EXTERNAL:
            raise ValueError(
                f"the data of {tensor.name!r} is in another file, so a change to it would go unnoticed; "
                "load the model with onnx.load(path)"
            )
        if tensor.data_type == TensorProto.STRING:
            text = ",".join(self.elements(tensor.string_data, 0, place))
            return f"{title}{{{text if len(tensor.string_data) <= MOST_ELEMENTS else _digest(text.encode())}}}"
        flat = numpy_helper.to_array(tensor).ravel()
        if flat.size > MOST_ELEMENTS and not (self._floats.in_full and is_float(flat[:1].tolist()[0])):
            return f"{title}{{{_digest(flat.tobytes())}}}"
        bits = _FLOAT_BITS.get(tensor.data_type, 32)
        return f"{title}{{{','.join(self.elements(flat.tolist(), bits, place or tensor.name, tensor.dims))}}}"

    def sparse(self, sparse: SparseTensorProto) -> str:
        return f"sparse([{','.join(map(str, sparse.dims))}],{self.dense(sparse.indices)},{self.dense(sparse.values)})"

    def elements(self, values: Sequence[Any], bits: int, place: str, shape: Sequence[int] = ()) -> list[str]:
        if values and is_float(values[0]):
            return self._floats.write(values, bits, (*self._location, place), list(shape))
        return [json.dumps(v.decode(errors="surrogateescape")) if isinstance(v, bytes) else repr(v) for v in values]


def _digest(data: bytes) -> str:
    return f"sha256:{hashlib.sha256(data).hexdigest()[:16]}"
