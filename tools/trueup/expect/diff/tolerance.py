"""Compare stored text with a value, allowing its floats to differ within a tolerance.

The value is written with a slot for each float. The stored text must equal that everywhere else, and have a close
number in each slot. So a date, a Decimal or a number in a string is never taken for a float.
"""

from __future__ import annotations

import cmath
import math
import re
from collections.abc import Iterator, Sequence
from itertools import count
from typing import NamedTuple

from trueup.expect.diff.unified import visible
from trueup.expect.files.fileformat import Rendering
from trueup.expect.serialize.floats import SLOT, FloatGroup, index_of, narrowed, shortest

_REAL = r"(?:inf|nan|\d+(?:\.\d+)?(?:e[-+]\d+)?)"
_FLOAT = re.compile(r"-?(?:inf|nan|\d+(?:\.\d+(?:e[-+]\d+)?|e[-+]\d+))")  # 0.5 or 1e-07, but not the integer 1
_COMPLEX = re.compile(rf"-?{_REAL}j|\(-?{_REAL}[-+]{_REAL}j\)")  # 2j or (1-2.5j)
# What is kept is in a group: a quoted string, nothing after an opening bracket, or a closing bracket.
_LAYOUT = re.compile(r"""("(?:[^"\\\n]|\\.)*"|'(?:[^'\\\n]|\\.)*')|(?<=[(\[{])\s+()|,?\s+([)\]}])|\s{2,}|\n""")


class Tolerance(NamedTuple):
    rtol: float
    atol: float


class _OtherStructureError(Exception):
    """The texts differ in more than their floats."""


def compare(stored: str, slotted: Rendering, groups: Sequence[FloatGroup], tolerance: Tolerance) -> tuple[bool, str]:
    """Tell whether a value is close to the stored text and, if only its floats are not, which is the worst."""
    template = slotted.text
    if slotted.kind != "onnx":
        stored, template = _on_one_line(stored), _on_one_line(template)
    total = failed = 0
    worst = None
    try:
        for text, group, position in _fill_slots(stored, template, groups):
            total += 1
            if miss := _miss(text, group.values[position], group.bits, tolerance):
                failed += 1
                if worst is None or miss > worst[0]:
                    worst = miss, text, group, position
    except _OtherStructureError:
        lacks_values = stored.count("sha256:") > template.count("sha256:")
        return False, "only a digest of an array is stored, and a tolerance needs its values" if lacks_values else ""
    if worst is None:
        return True, ""
    (_, error, allowed), text, group, position = worst
    place = visible(".".join(group.location)) + (
        f"[{','.join(index_of(position, group.shape))}]" if group.shape else ""
    )
    return False, (
        f"{failed:,} of {total:,} floats out of tolerance; the worst{f', at {place},' if place else ''} was {text} and "
        f"is {shortest(group.values[position], group.bits)} (off by {error:.3g}, up to {allowed:.3g} allowed)"
    )


def _on_one_line(text: str) -> str:
    """Undo the line breaks and the alignment, which depend on how many digits the floats have."""
    return _LAYOUT.sub(lambda match: match[match.lastindex] if match.lastindex else " ", text).strip()


def _fill_slots(stored: str, template: str, groups: Sequence[FloatGroup]) -> Iterator[tuple[str, FloatGroup, int]]:
    """Yield the stored number for each slot, with the slot's group and its position there."""
    positions = [count() for _ in groups]
    pieces = template.split(SLOT)
    done = 0
    for between, slot in zip(pieces[::2], pieces[1::2], strict=False):
        group, position = groups[int(slot)], next(positions[int(slot)])
        is_complex = type(group.values[position]).__name__ in ("complex", "clongdouble")
        number = (_COMPLEX if is_complex else _FLOAT).match(stored, done + len(between))
        if not number or not stored.startswith(between, done):
            raise _OtherStructureError
        yield number[0], group, position
        done = number.end()
    if stored[done:] != pieces[-1]:
        raise _OtherStructureError


def _miss(text: str, actual: complex, bits: int, tolerance: Tolerance) -> tuple[float, float, float] | None:
    """For a float that is too far off: how many times the allowed error it has, that error, and the allowed one."""
    expected = complex(text) if "j" in text else narrowed(float(text), bits)
    if not cmath.isfinite(expected) or not cmath.isfinite(actual):
        return None if text == shortest(actual, bits) else (math.inf, math.inf, tolerance.atol)
    difference = complex(actual) - expected
    error = math.hypot(difference.real, difference.imag)  # `abs` would raise on overflow
    allowed = tolerance.atol + tolerance.rtol * math.hypot(expected.real, expected.imag)
    return (error / allowed if allowed else math.inf, error, allowed) if error > allowed else None
