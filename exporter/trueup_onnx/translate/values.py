"""The values that symbolic functions take and return: ONNX values that know their PyTorch type."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import onnx_ir as ir
import torch
from onnx_ir import tensor_adapters

from trueup_onnx.aten.graph import Kind, Shape, Type
from trueup_onnx.errors import Unsupported

Number: TypeAlias = bool | int | float
Operand: TypeAlias = "Value | Number"
Int: TypeAlias = "Value | int"
Ints: TypeAlias = "Value | Sequence[Value | int]"
Array: TypeAlias = np.ndarray[Any, np.dtype[Any]]

NUMBER_TYPES = {bool: torch.bool, int: torch.int64, float: torch.float64, complex: torch.complex128}

FOUR_BITS = "trueup_onnx.four_bits"
"""In an ONNX value's `meta`: its bytes hold integers that were quantized to 4 bits or fewer."""


def onnx_dtype(dtype: torch.dtype) -> ir.DataType:
    try:
        return tensor_adapters.from_torch_dtype(dtype)
    except TypeError:
        raise Unsupported(f"ONNX has no type for {dtype}") from None


def torch_dtype(dtype: int) -> torch.dtype | None:
    try:
        return tensor_adapters.to_torch_dtype(ir.DataType(dtype))
    except TypeError:
        return None


def onnx_type(dtype: torch.dtype, kind: Kind = "tensor") -> ir.TypeProtocol:
    tensor = ir.TensorType(onnx_dtype(dtype))
    return ir.SequenceType(tensor) if kind == "sequence" else ir.OptionalType(tensor) if kind == "optional" else tensor


class Pending(NamedTuple):
    """Shape inference that has not been needed yet."""

    inputs: Sequence[Value | None]
    infer: Callable[[], Type]


class Value:
    """A tensor, a run-time number, a sequence or an optional in the ONNX graph.

    The type comes from the front end where it knows it, and otherwise from ONNX's inference when first asked for.
    """

    __slots__ = ("_dtype", "_pending", "_shape", "const", "example", "ir", "kind")

    def __init__(
        self, value: ir.Value, type: Type, *, const: Array | None = None, pending: Pending | None = None
    ) -> None:
        self.ir = value
        self._dtype, self._shape, self.kind, self.example = type
        self.const = const
        """The contents, if they are known now. Weights are not constants."""
        self._pending = pending

    def __repr__(self) -> str:
        return f"<{self.kind} {self._dtype} {self._shape}>"

    def __bool__(self) -> bool:
        raise Unsupported("an argument that must be constant is computed at run time")

    @property
    def type(self) -> Type:
        """All that is known. Unlike `dtype`, `shape` and `rank`, this never refuses."""
        if self._dtype is None or self._shape is None:
            self._infer()
        return Type(self._dtype, self._shape, self.kind, self.example)

    @property
    def known_dtype(self) -> torch.dtype | None:
        return self._dtype or self.type.dtype

    @property
    def dtype(self) -> torch.dtype:
        dtype = self.known_dtype
        if dtype is None:
            raise Unsupported(f"the element type of a {self.kind} is not known")
        return dtype

    @property
    def shape(self) -> Shape:
        shape = self._shape if self._shape is not None else self.type.shape
        if shape is None:
            raise Unsupported("the number of dimensions of a tensor is not known")
        return shape

    @property
    def rank(self) -> int:
        return len(self.shape)

    def typed(self, type: Type) -> Value:
        """The same value, with whatever `type` adds to what is known. This converts nothing."""
        dtype = type.dtype or self._dtype
        shape = self._shape if type.shape is None else type.shape
        if self.const is not None:
            shape = self.const.shape
        elif shape is not None and self._shape is not None and len(shape) == len(self._shape):
            shape = tuple(old if new is None else new for old, new in zip(self._shape, shape, strict=True))
        if self.ir.shape is None and shape is not None and type.kind in ("tensor", "scalar"):
            self.ir.shape = ir.Shape(shape)
        if self.ir.type is None and dtype is not None:
            self.ir.type = onnx_type(dtype, type.kind)
        return Value(self.ir, Type(dtype, shape, type.kind, type.example), const=self.const, pending=self._pending)

    def _infer(self) -> None:
        stack = [self]  # not recursive: a chain of untyped values may be as long as the model
        while stack:
            value = stack[-1]
            pending = value._pending
            if pending is not None:
                waiting = [x for x in pending.inputs if x is not None and x._pending and None in (x._dtype, x._shape)]
                if waiting:
                    stack += waiting
                    continue
                found = pending.infer()
                value._dtype = value._dtype or found.dtype
                value._shape = found.shape if value._shape is None else value._shape
                value._pending = None
            stack.pop()


class Complex:
    """A complex tensor as two real ones, since ONNX has no complex arithmetic.

    An operator that is given one is looked up as `complex::name` in place of `aten::name`.
    """

    __slots__ = ("imaginary", "real")

    def __init__(self, real: Value, imaginary: Value) -> None:
        self.real, self.imaginary = real, imaginary
