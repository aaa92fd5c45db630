"""Floats as text that is exact, short and the same with every version of NumPy."""

from __future__ import annotations

import math
import struct
from collections.abc import Sequence
from typing import Any, NamedTuple

Location = tuple[str, ...]
"""The keys, indexes and field names that lead to a part of a value."""

MOST_IN_FULL = 5_000_000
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


class FloatWriter:
    """Every float of a value passes through here on its way into the text.

    Args:
        in_full: Whether large arrays are written out. A digest cannot be compared within a tolerance.
    """

    def __init__(self, *, in_full: bool = False) -> None:
        self.in_full = in_full
        self._count = 0

    def write(self, values: Sequence[Any], bits: int, location: Location, shape: Sequence[int] = ()) -> list[str]:
        """Give the text of a single float, or of each element of an array of that shape."""
        self._count += len(values)
        if self.in_full and self._count > MOST_IN_FULL:
            raise ValueError(
                f"a tolerance needs every float stored, and the value has over {MOST_IN_FULL:,}; "
                "mask the large arrays, or pass a sample of them"
            )
        return [shortest(value, bits) for value in values]


class FloatGroup(NamedTuple):
    values: Sequence[Any]
    bits: int
    location: Location
    shape: Sequence[int]


class FloatSlots(FloatWriter):
    """Keeps the floats, and leaves slots in the text: the number of the float's group, between two `SLOT` marks."""

    def __init__(self) -> None:
        super().__init__(in_full=True)
        self.groups: list[FloatGroup] = []

    def write(self, values: Sequence[Any], bits: int, location: Location, shape: Sequence[int] = ()) -> list[str]:
        self.groups.append(FloatGroup(values, bits, location, shape))
        return [f"{SLOT}{len(self.groups) - 1}{SLOT}"] * len(values)


def index_of(position: int, shape: Sequence[int]) -> list[str]:
    """Give the index of an array's n-th element."""
    return [str(position // math.prod(shape[axis + 1 :]) % size) for axis, size in enumerate(shape)]
