"""The cheap test for text that may list arguments. Most files and docstrings go no further."""

from __future__ import annotations

import re

TITLE = (
    r"(?:(?:keyword|other|optional|required|positional)[ -](?:only )?)?(?:args?|arguments?|parameters?|params)|kwargs"
)

_HEADER = rf"(?:{TITLE})[ \t]*(?::+[ \t]*(?=\n|\\n)|\n\s*[-=~^]{{3}})"
_START = rf"[ \t]*(?=[aAkKoOpPrR:@])(?i:{_HEADER}|[:@](?:param|arg|key|kw|type)\w*[ \t])"
# Each pattern opens with a literal, which `re` finds far faster than a choice of several.
_IN_FILE = [re.compile(opening + _START) for opening in ("\n", '"""', "'''", r"\\n")]
_ONE_LINER = re.compile(r"""param(?<=["'][:@]param) """)


def may_list_arguments(text: str) -> bool:
    return any(pattern.search(text) for pattern in _IN_FILE) or bool(_ONE_LINER.search(text))


def docstring_may_list_arguments(value: str) -> bool:
    return bool(_IN_FILE[0].search(f"\n{value}"))


def last_argument_list(value: str) -> int:
    """An index in a docstring after which no section of arguments starts."""
    return max((match.end() for match in _IN_FILE[0].finditer(f"\n{value}")), default=0)
