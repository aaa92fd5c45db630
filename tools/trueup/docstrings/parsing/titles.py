"""The words that head a section, and the quick search for them. Most files and docstrings go no further."""

from __future__ import annotations

import re

from trueup.engine.checker import on_patterns

ARGUMENTS = (  # `Args`, `Other Parameters`, `Keyword-only arguments`
    r"(?:(?:keyword|other|optional|required|positional)[ -](?:only )?)?(?:args?|arguments?|parameters?|params)|kwargs"
)
# A title with its colon or underline, or a field such as `:param `, at the start of a line.
_ARGUMENT_HEADING = rf"(?:{ARGUMENTS})[ \t]*(?::+[ \t]*(?=\n|\\n)|\n\s*[-=~^]{{3}})"
_INDENT = r"(?=([ \t]*))\1"  # all of it, without backtracking
_OPENS_ARGUMENTS = rf"{_INDENT}(?=[aAkKoOpPrR:@])(?i:{_ARGUMENT_HEADING}|[:@](?:param|arg|key|kw|type)\w*[ \t])"
_IN_DOCSTRING = re.compile(f"\n{_OPENS_ARGUMENTS}")

LISTS_ARGUMENTS = on_patterns(
    *(line_start + _OPENS_ARGUMENTS for line_start in ("\n", '"""', "'''", r"\\n")),
    r"""param(?<=["'][:@]param) """,  # `":param x: ..."`, in single quotes
)


def lists_arguments(docstring: str) -> bool:
    return bool(_IN_DOCSTRING.search(f"\n{docstring}"))
