"""Turn a value into the text of its expect file."""

from __future__ import annotations

import array
import datetime
import enum
import hashlib
import json
import re
from collections import OrderedDict, UserString
from collections.abc import Callable, Iterable, Mapping, Sequence, Set, ValuesView
from dataclasses import is_dataclass
from functools import cached_property, partial
from itertools import starmap
from pathlib import PurePath
from typing import Any, TypeVar

from trueup.expect.files.fileformat import Rendering, encode_appendix
from trueup.expect.serialize import records
from trueup.expect.serialize.arrays import array_lines, array_type, is_array
from trueup.expect.serialize.floats import Floats, FloatSlots, FloatWriter, Location
from trueup.expect.serialize.masks import NO_MASKS, Masks
from trueup.expect.serialize.tables import pandas_details, table_lines

T = TypeVar("T")

DEEPEST = 100
MOST_BYTES = 16384
_WIDTH = 80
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


def serialize(value: object, floats: FloatWriter | None = None, masks: Masks = NO_MASKS) -> Rendering:
    """Render a value.

    Raises:
        TypeError: There is no serializer for the value, or for a part of it.
        ValueError: The value is cyclic or too deeply nested, or is a model that cannot be shown in full.
    """
    value = _converted(value)
    if isinstance(value, str) and not isinstance(value, enum.Enum):
        return Rendering("text", masks.in_text(str.__str__(value)))
    if isinstance(value, bytes | bytearray | memoryview):
        return _bytes(bytes(value))
    floats = floats or FloatWriter()
    writer = _DataWriter(floats, masks)
    kind, text = "onnx", writer.onnx(value, ())
    if text is None:
        kind, text = "array" if is_array(value) else "data", "\n".join(writer.built_in(value, (), 0)) + "\n"
    return Rendering(kind, text, encode_appendix(floats.packed))


def _converted(value: object) -> object:
    serializer = next((_registered[base] for base in type(value).__mro__ if base in _registered), None)
    return serializer(value) if serializer else value


def _bytes(data: bytes) -> Rendering:
    if len(data) > MOST_BYTES:
        return Rendering("bytes", f"{len(data)} bytes, sha256:{hashlib.sha256(data).hexdigest()}\n")
    # Rows restart after each newline, so that an insertion into text-like bytes moves one line only.
    rows = re.findall(rb"[^\n]{1,48}\n?|\n", data) or [b""]
    return Rendering("bytes", "".join(f"{row!r}\n" for row in rows))


class _DataWriter:
    """Writes data much as Python would, with an item to a line and in an order that does not depend on hashing."""

    def __init__(self, floats: FloatWriter, masks: Masks) -> None:
        self._floats = floats
        self._masks = masks

    @cached_property
    def _exact(self) -> _DataWriter:
        """For keys and labels, where a float must be written as itself."""
        return _DataWriter(FloatWriter(), self._masks) if self._floats.approximate else self

    def lines(self, value: object, location: Location, depth: int) -> list[str]:
        if depth > DEEPEST:
            raise ValueError(f"the value contains itself, or is nested more than {DEEPEST} levels deep")
        if self._masks.hide(location):
            kind = "Path" if isinstance(value, PurePath) else type(value).__name__
            return [f"<{array_type(value) if is_array(value) else kind}>"]
        return self.built_in(_converted(value), location, depth)

    def _cell(self, value: object, location: Location = (), *, depth: int) -> str:
        return " ".join(line.strip() for line in self.lines(value, location, depth + 1))

    def built_in(self, value: Any, location: Location, depth: int) -> list[str]:
        name = type(value).__name__
        if isinstance(value, enum.Enum):
            # A combination of flags has a name only from Python 3.11 on.
            return [f"{name}.{value.name}" if value.name in type(value).__members__ else f"{name}({value.value!r})"]
        if isinstance(value, str | UserString):
            text = self._masks.in_text(str.__str__(value) if isinstance(value, str) else value.data)
            return [_quoted(line) for line in re.findall(r"[^\n]*\n|[^\n]+", text) or [""]]
        if is_array(value):
            details = pandas_details(value, partial(self._exact._cell, depth=depth))
            return array_lines(value, location, self._floats, partial(self._cell, depth=depth)) + details
        if isinstance(value, float | complex):
            number = float(value) if isinstance(value, float) else complex(value)
            return self._floats.write(Floats([number], 64, location))
        if (atom := self._atom(value)) is not None:
            return [atom]
        if {"pandas.DataFrame", "pandas.Series"} & records.lineage(value):
            cell, label = partial(self._cell, depth=depth), partial(self._exact._cell, depth=depth)
            return table_lines(value, location, self._floats, self._masks, cell, label)
        if (model := self.onnx(value, location)) is not None:
            return ["onnx(", *(f"  {line}" for line in model.split("\n")[:-1]), ")"]
        return self._container(value, location, depth + 1)

    def _atom(self, value: Any) -> str | None:
        """Write a value that has no parts, or give None."""
        name = type(value).__name__
        if value is None or value is ... or isinstance(value, bool | range):
            return repr(value)
        for scalar in (int, bytes, bytearray):
            if isinstance(value, scalar):
                return repr(scalar(value))
        if isinstance(value, PurePath):
            return f"Path({_quoted(self._masks.in_text(value.as_posix()))})"
        if isinstance(value, datetime.date | datetime.time | datetime.timedelta) or records.is_printed_exactly(value):
            return f"{name}({value})"
        if isinstance(value, re.Pattern):
            return f"Pattern({value.pattern!r}, flags={value.flags})"
        if isinstance(value, type):
            return f"class({value.__qualname__})"
        return "NA" if "pandas.NAType" in records.lineage(value) else None

    def onnx(self, value: Any, location: Location) -> str | None:
        """Render ONNX messages, onnx-ir models and the results of exporters, and give None for anything else."""
        cls = type(value)
        if cls.__name__ == "Model" and cls.__module__.startswith("onnx_ir"):
            import onnx_ir

            value = onnx_ir.to_proto(value)
        elif hasattr(cls, "model_proto") or "model_proto" in getattr(value, "__dict__", ()):
            value = value.model_proto
        if getattr(getattr(type(value), "DESCRIPTOR", None), "full_name", None) not in _ONNX_MESSAGES:
            return None
        from trueup.expect.serialize.onnx_text import onnx_text

        return onnx_text(value, location, self._floats, self._masks)

    def _container(self, value: Any, location: Location, depth: int) -> list[str]:
        name = type(value).__name__
        entry = partial(self._entry, location, depth)
        if (fields := records.fields_of(value)) is not None:
            if isinstance(value, BaseException) and list(fields) == ["message"] and not is_dataclass(value):
                return _sequence(f"{name}(", [entry("", "message", fields["message"])], ")")
            return _block(f"{name}(", [entry(f"{field}=", field, item) for field, item in fields.items()], ")")
        if isinstance(value, Mapping):
            items = records.items_of(value)
            entries = [(" ".join(self._exact.lines(key, (), depth)) + ": ", key, item) for key, item in items]
            if isinstance(value, OrderedDict):
                return _block("ordered{", starmap(entry, entries), "}")
            return _block("{", self._sorted(entries, location, depth), "}")
        if isinstance(value, Set):
            return _sequence("set(", self._sorted([("", "*", item) for item in value], location, depth), ")")
        if isinstance(value, Sequence | ValuesView | array.array):
            opening = "[" if isinstance(value, list) else "(" if isinstance(value, tuple) else f"{name}("
            closing = "]" if isinstance(value, list) else ")"
            if set(map(type, value)) == {float} and not self._masks and _registered.keys().isdisjoint(float.__mro__):
                floats = Floats(list(value), 64, location, labels=range(len(value)))  # all at once, for speed
                return _flat_sequence(opening, self._floats.write(floats), closing)
            return _sequence(opening, [entry("", index, item) for index, item in enumerate(value)], closing)
        where = f" (at {'.'.join(location)})" if location else ""
        raise TypeError(
            f"cannot write a {type(value).__module__}.{type(value).__qualname__}{where}; pass text or data, "
            f"mask it, or call trueup.expect.register_serializer({name}, function)"
        )

    def _entry(self, location: Location, depth: int, label: str, key: object, item: object) -> list[str]:
        first, *rest = self.lines(item, (*location, _as_part_of_path(key)), depth)
        return [label + first, *rest]

    def _sorted(self, entries: list[tuple[str, object, object]], location: Location, depth: int) -> list[list[str]]:
        """Write the entries of a mapping or set, each given as its label, key and item."""
        write = partial(self._entry, location, depth)
        if not self._floats.approximate or len({label for label, _, _ in entries}) == len(entries):
            return sorted(starmap(write, entries))

        def sort_key(entry: tuple[str, object, object]) -> tuple[str, list[str], float]:
            slots = FloatSlots()
            return slots.sort_key(" ".join(_DataWriter(slots, self._masks)._entry(location, depth, *entry)))

        return list(starmap(write, sorted(entries, key=sort_key)))


def _as_part_of_path(key: object) -> str:
    return str(key.name if isinstance(key, enum.Enum) else key)


def _quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)


def _sequence(opening: str, items: list[list[str]], closing: str) -> list[str]:
    if all(len(item) == 1 for item in items):
        return _flat_sequence(opening, [item[0] for item in items], closing)
    return _block(opening, items, closing)


def _flat_sequence(opening: str, items: list[str], closing: str) -> list[str]:
    """Write items that take one line each."""
    line = opening + ", ".join(items) + closing
    return [line] if len(line) <= _WIDTH or not items else [opening, *[f"  {item}," for item in items], closing]


def _block(opening: str, items: Iterable[list[str]], closing: str) -> list[str]:
    lines = [f"  {line}" for item in items for line in (*item[:-1], item[-1] + ",")]
    return [opening, *lines, closing] if lines else [opening + closing]
