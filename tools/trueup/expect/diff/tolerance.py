"""Compare stored text with a value, allowing its floats to differ within a tolerance.

The value is written with a slot for each float. The stored text must equal that everywhere else, and have a close
number in each slot. So a date, a Decimal or a number in a string is never taken for a float.
"""

from __future__ import annotations

import cmath
import math
import re
from collections.abc import Iterator, Sequence
from itertools import repeat
from typing import NamedTuple

from trueup.diagnostics.text import printable
from trueup.expect.files.fileformat import Rendering, decode_appendix
from trueup.expect.serialize.floats import SLOT, Floats, narrowed, short_digest, shortest

_REAL = r"(?:inf|nan|\d+(?:\.\d+)?(?:e[-+]\d+)?)"
_FLOAT = re.compile(r"-?(?:inf|nan|\d+(?:\.\d+(?:e[-+]\d+)?|e[-+]\d+))")  # 0.5 or 1e-07, but not the integer 1
_COMPLEX = re.compile(rf"-?{_REAL}j|\(-?{_REAL}[-+]{_REAL}j\)")  # 2j or (1-2.5j)
_DIGEST = re.compile(r"sha256:[0-9a-f]+")
_QUOTED = re.compile(r"""("(?:[^"\\\n]|\\.)*"|'(?:[^'\\\n]|\\.)*')""")
_FLOATS_AT_ONCE = 1 << 18  # bounds the memory for NumPy's intermediate results


class Tolerance(NamedTuple):
    rtol: float
    atol: float


class _Miss(NamedTuple):
    """A float that is too far off. The greatest is the worst."""

    times_allowed: float
    error: float
    allowed: float
    position: int
    stored: complex


def compare(stored: Rendering, template: str, groups: Sequence[Floats], tolerance: Tolerance) -> tuple[bool, str]:
    """Tell whether a value is close to the stored one and, if only its floats are not, which is the worst.

    Args:
        stored: What the file or literal holds.
        template: The value's text, with slots.
        groups: The floats that the slots stand for.
        tolerance: How far off each may be.
    """
    text = stored.text
    if stored.kind != "onnx":
        (text, old_strings), (template, new_strings) = _without_layout(text), _without_layout(template)
        if old_strings != new_strings:
            return False, ""
    filled = _fill_slots(text, template, groups)
    if filled is None:
        return False, ""
    arrays = decode_appendix(stored.appendix)
    failed, worst = 0, []
    for group, words in zip(groups, filled, strict=True):
        if not _is_packed(group):
            count, miss = _compare_words(words, group, tolerance)
        elif not stored.appendix:
            return False, "only a digest of an array is stored, and a tolerance needs its values"
        elif len(data := arrays.get(words[0], b"")) == group.values.nbytes and short_digest(data) == words[0]:
            count, miss = _compare_data(data, group, tolerance)
        else:  # after an edit or a merge, the data may be a mixture that nobody accepted
            return False, f"the stored data of the array {words[0]} is damaged or missing"
        failed += count
        if miss:
            worst.append((miss, group))
    if not worst:
        return True, ""
    miss, group = max(worst, key=lambda pair: pair[0][:2])
    total, place = sum(len(group.values) for group in groups), printable(group.place(miss.position))
    actual = group.values.item(miss.position) if _is_packed(group) else group.values[miss.position]
    return False, (
        f"{failed:,} of {total:,} floats out of tolerance; the worst{f', at {place},' if place else ''} "
        f"was {shortest(miss.stored, group.bits)} and is {shortest(actual, group.bits)} "
        f"(off by {miss.error:.3g}, up to {miss.allowed:.3g} allowed)"
    )


def _is_packed(group: Floats) -> bool:
    return not isinstance(group.values, list)


def _without_layout(text: str) -> tuple[str, list[str]]:
    """Undo the line breaks and the alignment, which depend on the floats' digits. Quoted strings are given apart."""
    pieces = _QUOTED.split(text)
    line = " ".join('""'.join(pieces[::2]).split())
    for opening, closing in ("()", "[]", "{}"):
        line = line.replace(f"{opening} ", opening).replace(f", {closing}", closing)
    return line, pieces[1::2]


def _fill_slots(stored: str, template: str, groups: Sequence[Floats]) -> list[list[str]] | None:
    """Give what the stored text has in the slots of each group, or None if the texts differ in anything else."""
    filled: list[list[str]] = [[] for _ in groups]
    patterns = list(map(_patterns, groups))
    pieces = template.split(SLOT)
    done = 0
    for between, slot in zip(pieces[::2], map(int, pieces[1::2]), strict=False):
        word = next(patterns[slot]).match(stored, done + len(between))
        if not word or not stored.startswith(between, done):
            return None
        filled[slot].append(word[0])
        done = word.end()
    return filled if stored[done:] == pieces[-1] else None


def _patterns(group: Floats) -> Iterator[re.Pattern[str]]:
    """Give what may stand in each of a group's slots."""
    if _is_packed(group):
        return repeat(_DIGEST)
    if set(map(type, group.values)) == {float}:
        return repeat(_FLOAT)
    return (_COMPLEX if type(value).__name__ in ("complex", "clongdouble") else _FLOAT for value in group.values)


def _compare_words(words: list[str], group: Floats, tolerance: Tolerance) -> tuple[int, _Miss | None]:
    """Count the floats that are too far off, and give the worst."""
    rtol, atol = tolerance
    misses = []
    for position, (word, new) in enumerate(zip(words, group.values, strict=True)):
        old: complex
        if "j" in word:
            old = complex(word)
        else:
            old = float(word) if group.bits == 64 else narrowed(float(word), group.bits)
            if old == new or abs(new - old) <= atol + rtol * abs(old) < math.inf:  # the usual case, without a call
                continue
        if old != new and (miss := _miss(old, new, position, tolerance)):
            misses.append(miss)
    return len(misses), max(misses, default=None)


def _compare_data(data: bytes, group: Floats, tolerance: Tolerance) -> tuple[int, _Miss | None]:
    """Do the same for a packed array."""
    import numpy as np

    stored = np.frombuffer(data, group.values.dtype.newbyteorder("<"))
    wide = np.promote_types(stored.dtype, np.float64)
    count, misses = 0, []
    with np.errstate(all="ignore"):
        for start in range(0, stored.size, _FLOATS_AT_ONCE):
            old, new = (each[start : start + _FLOATS_AT_ONCE].astype(wide) for each in (stored, group.values))
            # Not `np.isclose`, which allows anything once the size of a complex number overflows.
            limits = tolerance.atol + abs(tolerance.rtol * old)
            close = (abs(new - old) <= limits) & np.isfinite(old) & np.isfinite(new)
            far = np.flatnonzero(~(close | (new == old) | (np.isnan(new) & np.isnan(old))))
            if not far.size:
                continue
            count += far.size
            error = np.nan_to_num(abs(new[far] - old[far]), nan=np.inf, posinf=np.inf)
            allowed = limits[far]
            times = np.nan_to_num(error / allowed, nan=np.inf, posinf=np.inf)
            at = np.argmax(np.where(times == times.max(), error, -1))
            position = start + int(far[at])
            limit = allowed[at] if np.isfinite(allowed[at]) else tolerance.atol
            misses.append(_Miss(times[at], error[at], limit, position, stored.item(position)))
    return count, max(misses, default=None)


def _miss(old: complex, new: complex, position: int, tolerance: Tolerance) -> _Miss | None:
    if not cmath.isfinite(old) or not cmath.isfinite(new):
        return None if str(old) == str(new) else _Miss(math.inf, math.inf, tolerance.atol, position, old)
    difference = complex(new) - old
    error = math.hypot(difference.real, difference.imag)  # `abs` would raise on overflow
    allowed = tolerance.atol + math.hypot(tolerance.rtol * old.real, tolerance.rtol * old.imag)
    return _Miss(error / allowed if allowed else math.inf, error, allowed, position, old) if error > allowed else None
