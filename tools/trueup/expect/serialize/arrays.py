"""NumPy arrays, tensors, and whatever else has `shape`, `dtype` and `tolist`."""

from __future__ import annotations

import hashlib
import math
import sys
from collections.abc import Callable, Mapping
from typing import Any

from trueup.expect.serialize.floats import Floats, FloatWriter, Location, index_of, is_float

MOST_ELEMENTS = 4096
_PER_LINE = 8
_PACKED_TYPES = ("float16", "bfloat16", "float32", "float64", "complex64", "complex128")

Cell = Callable[[object, Location], str]
"""Writes any value on one line."""


def is_array(value: object) -> bool:
    # A mapping may answer for any attribute, as `mock.call` does, which is a tuple. A Series would lose its index.
    if isinstance(value, type | Mapping | tuple) or hasattr(value, "iloc"):
        return False
    return all(hasattr(value, name) for name in ("shape", "dtype", "tolist"))


def dtype_name(array: Any) -> str:
    return str(array.dtype).removeprefix("torch.")


def float_bits(array: Any) -> int:
    return {"float16": 16, "bfloat16": 32, "float32": 32}.get(dtype_name(array), 64)


def array_type(array: Any) -> str:
    return f"{dtype_name(array)}[{','.join(map(str, array.shape))}]"


def array_lines(array: Any, location: Location, floats: FloatWriter, cell: Cell) -> list[str]:
    title, shape, bits = array_type(array), tuple(array.shape), float_bits(array)
    holds_objects = dtype_name(array) == "object"
    if getattr(array, "is_quantized", False):
        array = array.dequantize()
    if (layout := str(getattr(array, "layout", ""))).startswith("torch.sparse"):
        title, array = f"{title} {layout.removeprefix('torch.')}", array.to_dense()
    if floats.approximate and math.prod(shape) > MOST_ELEMENTS and (flat := _flat_floats(array)) is not None:
        return [f"{title} {floats.pack(Floats(flat, float_bits(flat), location, shape))}"]
    elements = [array.tolist()]
    for _ in shape:
        elements = [element for row in elements for element in row]
    # The elements of a structured array are tuples.
    needs_values = floats.approximate and any(is_float(each) or isinstance(each, tuple) for each in elements)
    if len(elements) > MOST_ELEMENTS and not holds_objects and not needs_values:
        return [f"{title} sha256:{hashlib.sha256(ascii(elements).encode()).hexdigest()}"]

    if not holds_objects and all(map(is_float, elements)):
        cells = floats.write(Floats(elements, bits, location, shape))
    else:
        cells = []
        for position, element in enumerate(elements):
            inner = (*location, *index_of(position, shape))
            is_number = is_float(element) and not isinstance(element, complex)
            cells += floats.write(Floats([element], bits, inner)) if is_number else [cell(element, inner)]
    if len(shape) < 2 and len(cells) <= _PER_LINE:
        return [" ".join([title, *cells])]
    lines, width = [title], shape[-1]
    for row, start in enumerate(range(0, len(cells), width or 1)):
        index = index_of(row, shape[:-1])
        for column in range(0, width, _PER_LINE):
            label = ",".join([*index, f"{column}:" if width > _PER_LINE else ":"])
            lines.append(f"  [{label}] " + " ".join(cells[start + column : start + min(column + _PER_LINE, width)]))
    return lines


def _flat_floats(array: Any) -> Any:
    """Give a float array as a flat NumPy array. None for any other, and for a masked one, which would lose its mask."""
    numpy, dtype = sys.modules.get("numpy"), dtype_name(array)
    if numpy is None or dtype not in _PACKED_TYPES or not hasattr(array, "__array__") or hasattr(array, "mask"):
        return None
    if str(array.dtype).startswith("torch."):
        array = (array.float() if dtype == "bfloat16" else array).numpy(force=True)
    return numpy.asarray(array, "float32" if dtype == "bfloat16" else dtype).ravel()
