"""The value that a test gives, with the tolerance and masks that go with it."""

from __future__ import annotations

import math
from collections.abc import Iterable
from numbers import Real

from trueup.expect.files.fileformat import Rendering
from trueup.expect.serialize.floats import FloatSlots, FloatWriter
from trueup.expect.serialize.masks import NO_MASKS, Mask, Masks
from trueup.expect.serialize.values import serialize


class Actual:
    """A value, and its text.

    Raises:
        TypeError: There is no serializer for a part of the value, or an option has the wrong type.
        ValueError: The value cannot be written in full, a mask matches nothing, or a tolerance is negative.
    """

    def __init__(self, value: object, rtol: float | None, atol: float | None, mask: Mask | Iterable[Mask]) -> None:
        for name, limit in (("rtol", rtol), ("atol", atol)):
            if limit is not None and not (isinstance(limit, Real) and 0 <= float(limit) < math.inf):
                raise ValueError(f"{name} must be a finite number that is not negative, not {limit!r}")
        self._value = value
        self._masks = Masks(mask) if mask else NO_MASKS
        self._tolerance = None if rtol is None and atol is None else (float(rtol or 0), float(atol or 0))
        self.rendering = serialize(value, FloatWriter(approximate=self._tolerance is not None), self._masks)
        self._masks.require_all_used()

    @property
    def type_name(self) -> str:
        return type(self._value).__name__

    def is_close_to(self, stored: Rendering) -> tuple[bool, str]:
        """For stored text that is not equal: tell whether it is within tolerance, and if not, what is furthest off."""
        if self._tolerance is None or stored.kind != self.rendering.kind or stored.kind in ("text", "bytes"):
            return False, ""
        from trueup.expect.diff import tolerance

        slots = FloatSlots()
        slotted = serialize(self._value, slots, self._masks)
        return tolerance.compare(stored, slotted.text, slots.groups, tolerance.Tolerance(*self._tolerance))
