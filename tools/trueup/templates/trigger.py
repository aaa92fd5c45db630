"""The quick tests that spare most files a parse."""

from __future__ import annotations

import re

from trueup.engine.checker import Context

# Each opens with a literal, which `re` finds many times faster than a choice.
_STORES = [
    re.compile(pattern)
    for pattern in (r"setattr\b(?!\(self\b)", r"globals\(", r"locals\(", r"vars\(\)", r"exec\(", r"modules\[__name__")
]
# A loop or call, which may reach an installer in another module: `for x in y:`, `lib.install(A)`, `[f(x) for ...]`.
_LOOP_OR_CALL = r"(?:for\b|[(\[]|\w+(?:[ \t]*\.[ \t]*\w+)*[ \t]*[(\\])"
OPENS_A_LOOP_OR_CALL = re.compile(rf"\n[ \t\f]*{_LOOP_OR_CALL}")
_BLOCK = r"(?:if|try|with|match)\b"
_LINES_OF_BLOCK = rf"{_BLOCK}(?:.*\n(?!{_BLOCK}|def |class ))*?"  # up to the next block or definition at the margin
_LONG_STRING = ".*(?:\"\"\"|''')"  # its lines can look like the end of the block
_MAY_RUN_ONE = re.compile(rf"\n\f*(?:{_LOOP_OR_CALL}|{_LINES_OF_BLOCK}(?:[ \t\f]*{_LOOP_OR_CALL}|{_LONG_STRING}))")


def has_store(text: str) -> bool:
    """Whether code names a way to store something under a computed name."""
    return any(pattern.search(text) for pattern in _STORES)


def may_have_site(text: str, _: Context) -> bool:
    return bool(_MAY_RUN_ONE.search(f"\n{text}")) or has_store(text)
