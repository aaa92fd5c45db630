"""The words that head a section, and the quick search for them. Most files and docstrings go no further."""

from __future__ import annotations

import re
from functools import lru_cache

from trueup.engine.checker import Context, Trigger

ARGUMENTS = (  # `Args`, `Other Parameters`, `Keyword-only arguments`
    r"(?:(?:keyword|other|optional|required|positional)[ -](?:only )?)?(?:args?|arguments?|parameters?|params)|kwargs"
)
UNDERLINE = r"\n\s*[-=~^]{3}"
# The Sphinx and Epydoc fields for what other styles have a section for.
KIND_OF_TAG = {
    **dict.fromkeys(["returns", "return", "rtype"], "returns"),
    **dict.fromkeys(["yields", "yield", "ytype"], "yields"),
    **dict.fromkeys(["raises", "raise", "exception", "except"], "raises"),
    **dict.fromkeys(["ivar", "cvar", "var"], "attributes"),
}

_INDENT = r"(?=([ \t]*))\1"  # all of it, without backtracking
_OPENING_QUOTES = r"""\(?[rRuU]?["']{1,3}[ \t]*"""
# A few words and their colon (with the character after it) or underline, or a field's tag. Of the words in lower case,
# only those that may start `ARGUMENTS` count, or most lines of code would.
_HEADING = rf"((?:[A-Z]|arg|param|k[ew]|o[tp]|req|pos)[A-Za-z -]{{0,28}}\t*(?::+[ \t]*.?|{UNDERLINE})|[:@]\w+\W)"
_HEADING_PATTERNS = (
    rf"""\n{_INDENT}(?=[A-Zakopru:@"'(])(?:{_OPENING_QUOTES})?{_HEADING}""",
    rf":( ?){_OPENING_QUOTES}{_HEADING}",  # `def f(): "Returns: ..."`
    rf"\\n{_INDENT}{_HEADING}",
)
_OPENS_ARGUMENTS = rf"(?:{ARGUMENTS})[ \t]*(?::+[ \t]*\\?$|{UNDERLINE})|[:@](?:param|arg|key|kw|type)\w*[ \t]"
_QUOTES = re.compile("'''|\"\"\"")


@lru_cache(maxsize=1)  # the rules ask about one text in turn
def headings_in(text: str) -> str:
    """What may be the headings and fields in a file or a docstring, each once and on a line of its own."""
    text = f"\n{text}"
    return "\n".join({heading for pattern in _HEADING_PATTERNS for _, heading in re.findall(pattern, text)})


def on_heading(pattern: str) -> Trigger:
    """A trigger that fires on a heading or field which starts with a match."""
    at_line_start = f"(?m)^(?:{pattern})"
    return lambda text, _: bool(re.search(at_line_start, headings_in(text)))


LISTS_ARGUMENTS = on_heading(f"(?i:{_OPENS_ARGUMENTS})")


def documented_without(kind: str, statement: str) -> Trigger:
    """A trigger that fires on a section of this kind, unless the code below its docstring plainly has the statement.

    Nearly every `Returns:` is followed by a `return x`, and then there is no need to parse the function.
    """
    tags = "|".join(tag for tag, its_kind in KIND_OF_TAG.items() if its_kind == kind)
    openings = [rf"{kind.capitalize()}?[ \t]*(?::|{UNDERLINE})", rf":(?:{tags})\b", rf"@(?:{tags})\b"]

    def trigger(text: str, _: Context) -> bool:
        used = (opening for opening in openings if re.search(opening, headings_in(text)))
        return any(
            _may_lack(statement, text, heading.start()) for opening in used for heading in re.finditer(opening, text)
        )

    return trigger


def _may_lack(statement: str, text: str, heading: int) -> bool:
    """Whether the function whose docstring has a heading at this offset may lack a statement."""
    indent = text[text.rfind("\n", 0, heading) + 1 : heading]
    if indent.strip():  # on the docstring's first line, or else no heading
        return indent.rstrip().endswith(('"', "'", "\\n"))
    closing = _QUOTES.search(text, heading)
    # The function's code is plain up to a line that is less indented, a definition or a long string.
    end = rf"\n(?!{indent})[ \t]*\S|\n[ \t]*(?:async def|def|class) |{_QUOTES.pattern}"
    first = closing and re.compile(rf"\n{indent}[ \t]*({statement})|{end}").search(text, closing.end())
    return not (first and first[1])
