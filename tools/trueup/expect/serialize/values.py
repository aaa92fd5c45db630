"""Turn a value into the text of its expect file."""

from __future__ import annotations

import dataclasses
import datetime
import enum
import hashlib
import json
import math
import re
from collections import OrderedDict
from collections.abc import Callable, Iterable, Mapping, Set
from pathlib import PurePath
from typing import Any, TypeVar

from trueup.expect.files.fileformat import Rendering
from trueup.expect.serialize.floats import shortest

T = TypeVar("T")

DEEPEST = 100
MOST_BYTES = 16384
MOST_ELEMENTS = 4096
_WIDTH = 80
_SCALARS: tuple[type, ...] = (int, float, complex, bytes, bytearray)
_PRINTED_EXACTLY = {"decimal.Decimal", "fractions.Fraction", "uuid.UUID"}
_ONNX_MESSAGES = {"onnx.ModelProto", "onnx.GraphProto", "onnx.FunctionProto"}

_registered: dict[type, Callable[[Any], object]] = {}


def register_serializer(cls: type[T], serializer: Callable[[T], object]) -> None:
    """Teach `expect` a type and its subclasses, wherever they occur in a value.

    Args:
        cls: The type. The serializer of the nearest base class is used, ahead of the built-in ones.
        serializer: Returns text, or any other value that `expect` can write.
    """
    if not isinstance(cls, type) or not callable(serializer):
        raise TypeError("register_serializer takes a class and a function")
    _registered[cls] = serializer


def serialize(value: object) -> Rendering:
    """Render a value.

    Raises:
        TypeError: There is no serializer for the value, or for a part of it.
        ValueError: The value is cyclic or too deeply nested, or is a model that cannot be shown in full.
    """
    if serializer := _serializer_of(value):
        return _built_in(serializer(value))
    return _built_in(value)


def _serializer_of(value: object) -> Callable[[Any], object] | None:
    return next((_registered[base] for base in type(value).__mro__ if base in _registered), None)


def _built_in(value: object) -> Rendering:
    if isinstance(value, str) and not isinstance(value, enum.Enum):
        return Rendering("text", str.__str__(value))
    if isinstance(value, bytes | bytearray | memoryview):
        return _bytes(bytes(value))
    if (text := _onnx(value)) is not None:
        return Rendering("onnx", text)
    if _is_array(value):
        return Rendering("array", "\n".join(_array(value, 0)) + "\n")
    return Rendering("data", "\n".join(_plain(value, 0)) + "\n")


def _bytes(data: bytes) -> Rendering:
    if len(data) > MOST_BYTES:
        return Rendering("bytes", f"{len(data)} bytes, sha256:{hashlib.sha256(data).hexdigest()}\n")
    # Rows restart after each newline, so that an insertion into text-like bytes moves one line only.
    rows = re.findall(rb"[^\n]{1,48}\n?|\n", data) or [b""]
    return Rendering("bytes", "".join(f"{row!r}\n" for row in rows))


def _onnx(value: Any) -> str | None:
    """Render ONNX messages, onnx-ir models and the results of exporters, and give None for anything else."""
    cls = type(value)
    if cls.__name__ == "Model" and cls.__module__.startswith("onnx_ir"):
        import onnx_ir

        value = onnx_ir.to_proto(value)
    elif hasattr(cls, "model_proto") or "model_proto" in getattr(value, "__dict__", ()):
        value = value.model_proto
    if getattr(getattr(value, "DESCRIPTOR", None), "full_name", None) not in _ONNX_MESSAGES:
        return None
    from trueup.expect.serialize.onnx_text import onnx_text

    return onnx_text(value)


def _is_array(value: object) -> bool:
    # A pandas Series looks like an array, but its index would be lost.
    if isinstance(value, type) or hasattr(value, "iloc"):
        return False
    return all(hasattr(value, name) for name in ("shape", "dtype", "tolist"))


def _array(array: Any, depth: int) -> list[str]:
    dtype, shape = str(array.dtype).removeprefix("torch."), tuple(array.shape)
    title = f"{dtype}[{','.join(map(str, shape))}]"
    if getattr(array, "is_quantized", False):
        array = array.dequantize()
    if (layout := str(getattr(array, "layout", ""))).startswith("torch.sparse"):
        title, array = f"{title} {layout.removeprefix('torch.')}", array.to_dense()
    elements = [array.tolist()]
    for _ in shape:
        elements = [element for row in elements for element in row]
    if len(elements) > MOST_ELEMENTS and dtype != "object":
        return [f"{title} sha256:{hashlib.sha256(ascii(elements).encode()).hexdigest()}"]

    bits = {"float16": 16, "bfloat16": 32, "float32": 32}.get(dtype, 64)
    cells = [_cell(element, bits, depth) for element in elements]
    if len(shape) < 2 and len(cells) <= 8:
        return [" ".join([title, *cells])]
    lines = [title]
    for row, start in enumerate(range(0, len(cells), shape[-1] or 1)):
        index = [str(row // math.prod(shape[axis + 1 : -1]) % size) for axis, size in enumerate(shape[:-1])]
        for column in range(0, shape[-1], 8):
            position = ",".join([*index, f"{column}:" if shape[-1] > 8 else ":"])
            lines.append(f"  [{position}] " + " ".join(cells[start + column : start + min(column + 8, shape[-1])]))
    return lines


def _cell(element: object, bits: int, depth: int) -> str:
    if isinstance(element, float):
        return shortest(float(element), bits)
    if type(element).__module__ == "numpy" and type(element).__name__.endswith("longdouble"):
        return str(element)  # Python has no such number, so `tolist` leaves it as it is
    return " ".join(line.strip() for line in _data(element, depth + 1))


def _data(value: object, depth: int) -> list[str]:
    if depth > DEEPEST:
        raise ValueError(f"the value contains itself, or is nested more than {DEEPEST} levels deep")
    serializer = _serializer_of(value)
    return _plain(serializer(value) if serializer else value, depth)


def _plain(value: Any, depth: int) -> list[str]:
    """Write data much as Python would, with an item to a line and in an order that does not depend on hashing."""
    name = type(value).__name__
    if isinstance(value, enum.Enum):
        # A combination of flags has a name only from Python 3.11 on.
        return [f"{name}.{value.name}" if value.name in type(value).__members__ else f"{name}({value.value!r})"]
    if isinstance(value, str):
        return [json.dumps(line, ensure_ascii=False) for line in re.findall(r"[^\n]*\n|[^\n]+", value) or [""]]
    if value is None or isinstance(value, bool):
        return [repr(value)]
    if _is_array(value):
        return _array(value, depth)
    for scalar in _SCALARS:
        if isinstance(value, scalar):
            return [repr(scalar(value))]
    if isinstance(value, PurePath):
        return [f"Path({json.dumps(value.as_posix(), ensure_ascii=False)})"]
    if isinstance(value, datetime.date | datetime.time | datetime.timedelta):
        return [f"{name}({value})"]
    if f"{type(value).__module__}.{name}" in _PRINTED_EXACTLY:
        return [f"{name}({value})"]
    if (text := _onnx(value)) is not None:
        return ["onnx(", *(f"  {line}" for line in text.split("\n")[:-1]), ")"]
    return _container(value, depth + 1)


def _container(value: Any, depth: int) -> list[str]:
    name = type(value).__name__
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        fields = [field.name for field in dataclasses.fields(value) if field.compare]
        return _block(f"{name}(", [_labelled(f"{field}=", getattr(value, field), depth) for field in fields], ")")
    if isinstance(value, tuple) and hasattr(value, "_fields"):
        pairs = zip(value._fields, value, strict=True)
        return _block(f"{name}(", [_labelled(f"{field}=", item, depth) for field, item in pairs], ")")
    if isinstance(value, Mapping):
        items = [_labelled(" ".join(_data(key, depth)) + ": ", item, depth) for key, item in value.items()]
        return _block("ordered{", items, "}") if isinstance(value, OrderedDict) else _block("{", sorted(items), "}")
    if isinstance(value, Set):
        return _sequence("set(", sorted(_data(item, depth) for item in value), ")")
    if isinstance(value, list | tuple):
        opening, closing = ("[", "]") if isinstance(value, list) else ("(", ")")
        return _sequence(opening, [_data(item, depth) for item in value], closing)
    raise TypeError(
        f"cannot write a {type(value).__module__}.{type(value).__qualname__} to an expect file; "
        f"pass text or data, or call trueup.expect.register_serializer({name}, function)"
    )


def _labelled(label: str, value: object, depth: int) -> list[str]:
    first, *rest = _data(value, depth)
    return [label + first, *rest]


def _sequence(opening: str, items: list[list[str]], closing: str) -> list[str]:
    if all(len(item) == 1 for item in items):
        line = opening + ", ".join(item[0] for item in items) + closing
        if len(line) <= _WIDTH:
            return [line]
    return _block(opening, items, closing)


def _block(opening: str, items: Iterable[list[str]], closing: str) -> list[str]:
    lines = [f"  {line}" for item in items for line in (*item[:-1], item[-1] + ",")]
    return [opening, *lines, closing] if lines else [opening + closing]
