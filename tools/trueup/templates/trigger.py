"""The quick tests that spare most files a parse."""

from __future__ import annotations

import re

from trueup.engine.checker import Context

# Each opens with a literal, which `re` finds many times faster than a choice.
_STORES = [
    re.compile(pattern)
    for pattern in (r"setattr\b(?!\(self\b)", r"globals\(", r"locals\(", r"vars\(\)", r"exec\(", r"modules\[__name__")
]
TOP_LEVEL_CALL = re.compile(r"\n\f*(?:for\b|[(\[]|\w+(?:[ \t]*\.[ \t]*\w+)*[ \t]*[(\\])")
"""A loop or call at the margin, which may reach an installer in another module: `for x in y:`, `lib.install(A)`."""


def has_store(text: str) -> bool:
    """Whether code names a way to store something under a computed name."""
    return any(pattern.search(text) for pattern in _STORES)


def may_have_site(text: str, _: Context) -> bool:
    return has_store(text) or bool(TOP_LEVEL_CALL.search(text))
