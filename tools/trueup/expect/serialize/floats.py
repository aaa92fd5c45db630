"""Floats as text that is exact, short and the same with every version of NumPy."""

from __future__ import annotations

import hashlib
import math
import struct
from collections.abc import Sequence
from typing import Any, NamedTuple

Location = tuple[str, ...]
"""The keys, indexes and field names that lead to a part of a value."""

MOST_PACKED_BYTES = 1 << 30
SLOT = "\0"
_LAYOUTS = {16: struct.Struct("<e"), 32: struct.Struct("<f")}


def is_float(value: object) -> bool:
    """Complex numbers count, and so does NumPy's `longdouble`, which `tolist` leaves as it is."""
    return isinstance(value, float | complex) or type(value).__name__ in ("longdouble", "clongdouble")


def narrowed(value: float, bits: int) -> float:
    """Round to the nearest float of that many bits."""
    try:
        return float(_LAYOUTS[bits].unpack(_LAYOUTS[bits].pack(value))[0]) if bits in _LAYOUTS else value
    except OverflowError:
        return math.copysign(math.inf, value)


def shortest(value: Any, bits: int) -> str:
    """Write a number with the fewest digits that tell it from its neighbours in a float of that many bits."""
    if bits in _LAYOUTS and isinstance(value, float) and math.isfinite(value):
        # A normal float32 has at least six digits, and those that it does not need come out as zeros.
        for digits in range(6 if bits == 32 and abs(value) > 1e-37 else 1, 10):
            candidate = float(f"{value:.{digits}g}")
            if narrowed(candidate, bits) == value:
                return repr(candidate)
    return str(value)


def short_digest(data: bytes) -> str:
    return f"sha256:{hashlib.sha256(data).hexdigest()[:16]}"


class Floats(NamedTuple):
    """A single float, or the elements of an array, list or column."""

    values: Any
    """A list. For `FloatWriter.pack`, a flat NumPy array."""
    bits: int
    location: Location
    shape: Sequence[int] = ()
    """That of an array."""
    labels: Sequence[object] = ()
    """The indexes of a list, or the row labels of a column."""

    def place(self, position: int) -> str:
        """Name one of the floats, as in `layers.0[69,7]`."""
        path = ".".join([*self.location, *map(str, self.labels[position : position + 1])])
        return f"{path}[{','.join(index_of(position, self.shape))}]" if self.shape else path


class FloatWriter:
    """Every float of a value passes through here on its way into the text.

    Args:
        approximate: Whether the value has a tolerance, for which the digest of a large array is not enough.
    """

    def __init__(self, *, approximate: bool = False) -> None:
        self.approximate = approximate
        self.packed: dict[str, bytes] = {}
        """The data of the large arrays, by digest."""
        self._packed_bytes = 0

    def write(self, floats: Floats) -> list[str]:
        """Give the text of each float."""
        if floats.bits == 64:
            return list(map(str, floats.values))
        return [shortest(value, floats.bits) for value in floats.values]

    def pack(self, floats: Floats) -> str:
        """Keep a large array's data, and give the digest that stands for it in the text."""
        self._packed_bytes += floats.values.nbytes
        if self._packed_bytes > MOST_PACKED_BYTES:
            raise ValueError(
                f"a tolerance needs every float stored, and the value has over {MOST_PACKED_BYTES >> 30} GiB of them; "
                "mask the large arrays, or pass a sample of them"
            )
        data = floats.values.astype(floats.values.dtype.newbyteorder("<"), copy=False).tobytes()
        self.packed[digest := short_digest(data)] = data
        return digest


class FloatSlots(FloatWriter):
    """Keeps the floats, and leaves slots in the text: an index into `groups`, between two `SLOT` marks."""

    def __init__(self) -> None:
        super().__init__(approximate=True)
        self.groups: list[Floats] = []

    def write(self, floats: Floats) -> list[str]:
        return [self.pack(floats)] * len(floats.values)

    def pack(self, floats: Floats) -> str:
        self.groups.append(floats)
        return f"{SLOT}{len(self.groups) - 1}{SLOT}"

    def sort_key(self, text: str) -> tuple[str, list[str], float]:
        """Order the items of a set by their slotted text, so that a slight change to a float moves none of them.

        The floats count as one weighted sum. Taken in turn, they would swap (0.0, 1.0) and (1e-17, -1.0).
        """
        numbers = [complex(value) for group in self.groups for value in group.values]
        parts = [part for number in numbers for part in (number.real, number.imag)]
        total = sum(part / (index + math.pi) for index, part in enumerate(parts) if math.isfinite(part))
        words = SLOT.join(text.split(SLOT)[::2])
        return words, ["" if math.isfinite(part) else str(part) for part in parts], total


def index_of(position: int, shape: Sequence[int]) -> list[str]:
    """Give the index of an array's n-th element."""
    return [str(position // math.prod(shape[axis + 1 :]) % size) for axis, size in enumerate(shape)]
