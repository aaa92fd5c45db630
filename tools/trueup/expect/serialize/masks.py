"""Masks: the parts of a value that vary from run to run, and are written as placeholders."""

from __future__ import annotations

import re
from collections.abc import Iterable
from typing import TypeAlias

from trueup.expect.serialize.floats import Location

Mask: TypeAlias = "str | re.Pattern[str]"

# A location is matched as its parts joined by NUL. A dot matches inside a key too, as in `layer.0.weight`.
_WILDCARDS = {"**.": r"(?:.*[.\0])?", "**": ".*", "*": r"[^\0]*", ".": r"[.\0]"}


class Masks:
    def __init__(self, masks: Mask | Iterable[Mask] = ()) -> None:
        self._unused = dict.fromkeys([masks] if isinstance(masks, str | re.Pattern) else masks)
        for mask in self._unused:
            if not isinstance(getattr(mask, "pattern", mask), str):
                raise TypeError(f"a mask is a dotted path or a compiled pattern for text, not {mask!r}")
        self._paths = {mask: _compile_path(mask) for mask in self._unused if isinstance(mask, str)}
        self._patterns = [mask for mask in self._unused if isinstance(mask, re.Pattern)]

    def __bool__(self) -> bool:
        return bool(self._paths or self._patterns)

    def hide(self, location: Location) -> bool:
        """Tell whether a path covers this part of the value."""
        if not self._paths or not location:
            return False
        joined = "\0".join(location)
        matching = [mask for mask, pattern in self._paths.items() if pattern.fullmatch(joined)]
        for mask in matching:
            self._unused.pop(mask, None)
        return bool(matching)

    def in_text(self, text: str) -> str:
        for pattern in self._patterns:
            text = pattern.sub(self._placeholder, text)
        return text

    def _placeholder(self, match: re.Match[str]) -> str:
        """Replace a match by `<str>`. If the pattern names groups, replace only those: `took <seconds> s`."""
        if not match[0]:
            return ""
        self._unused.pop(match.re, None)
        if not match.re.groupindex:
            return "<str>"
        pieces, done = [], match.start()
        for name in sorted(match.re.groupindex, key=match.start):
            if done <= match.start(name) < match.end(name) <= match.end():
                pieces += [match.string[done : match.start(name)], f"<{name}>"]
                done = match.end(name)
        return "".join(pieces) + match.string[done : match.end()]

    def require_all_used(self) -> None:
        """A mask that matches nothing is misspelt or out of date, and would let its part be stored."""
        for mask in self._unused:
            hint = "; to mask part of a text, pass `re.compile(...)`" if isinstance(mask, str) else ""
            raise ValueError(f"the mask {mask!r} matches nothing in the value{hint}")


def _compile_path(path: str) -> re.Pattern[str]:
    pieces = re.split(r"(\*\*\.|\*\*|\*|\.)", path)
    return re.compile("".join(_WILDCARDS.get(piece) or re.escape(piece) for piece in pieces), re.DOTALL)


NO_MASKS = Masks()
