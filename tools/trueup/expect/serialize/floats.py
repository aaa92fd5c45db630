"""Floats as text that is exact, short and the same with every version of NumPy."""

from __future__ import annotations

import math
import struct


def shortest(value: float, bits: int) -> str:
    """Write `value` with the fewest digits that tell it from its neighbours in a float of that many bits."""
    if bits in (16, 32) and math.isfinite(value):
        layout = "<e" if bits == 16 else "<f"
        for digits in range(1, 10):
            candidate = float(f"{value:.{digits}g}")
            try:
                if struct.unpack(layout, struct.pack(layout, candidate))[0] == value:
                    return repr(candidate)
            except OverflowError:  # rounded up past the largest float
                continue
    return repr(value)
