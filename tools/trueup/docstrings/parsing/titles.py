"""The words that head a section, and the quick search for them. Most files and docstrings go no further."""

from __future__ import annotations

import re

from trueup.engine.checker import Context, Trigger, on_patterns

ARGUMENTS = (  # `Args`, `Other Parameters`, `Keyword-only arguments`
    r"(?:(?:keyword|other|optional|required|positional)[ -](?:only )?)?(?:args?|arguments?|parameters?|params)|kwargs"
)
# A title with its colon or underline, or a field such as `:param `, at the start of a line.
_ARGUMENT_HEADING = rf"(?:{ARGUMENTS})[ \t]*(?::+[ \t]*(?=\n|\\n)|\n\s*[-=~^]{{3}})"
INDENT = r"(?=([ \t]*))\1"  # all of it, without backtracking
_OPENS_ARGUMENTS = rf"{INDENT}(?=[aAkKoOpPrR:@])(?i:{_ARGUMENT_HEADING}|[:@](?:param|arg|key|kw|type)\w*[ \t])"
_IN_DOCSTRING = re.compile(f"\n{_OPENS_ARGUMENTS}")

LISTS_ARGUMENTS = on_patterns(
    *(line_start + _OPENS_ARGUMENTS for line_start in ("\n", '"""', "'''", r"\\n")),
    r"""param(?<=["'][:@]param) """,  # `":param x: ..."`, in single quotes
)


def lists_arguments(docstring: str) -> bool:
    return bool(_IN_DOCSTRING.search(f"\n{docstring}"))


# The Sphinx and Epydoc fields for what other styles have a section for.
KIND_OF_TAG = {
    **dict.fromkeys(["returns", "return", "rtype"], "returns"),
    **dict.fromkeys(["yields", "yield", "ytype"], "yields"),
    **dict.fromkeys(["raises", "raise", "exception", "except"], "raises"),
    **dict.fromkeys(["ivar", "cvar", "var"], "attributes"),
}
_QUOTES = re.compile("'''|\"\"\"")


def documented_without(kind: str, statement: str) -> Trigger:
    """A trigger that fires on a section of this kind, unless the code below its docstring plainly has the statement.

    Nearly every `Returns:` is followed by a `return x`, and then there is no need to parse the function.
    """
    tags = "|".join(tag[1:] for tag, its_kind in KIND_OF_TAG.items() if its_kind == kind)
    openings = [rf"{kind.capitalize()}?\s*(?::|\n\s*[-=~^]{{3}})", *(rf"{mark}{kind[0]}(?:{tags})\b" for mark in ":@")]

    def trigger(text: str, _: Context) -> bool:
        for heading in (match for opening in openings for match in re.finditer(opening, text)):
            indent = text[text.rfind("\n", 0, heading.start()) + 1 : heading.start()]
            if indent.rstrip().endswith(('"', "'", "\\n")):  # on the docstring's first line
                return True
            if not indent.strip():
                closing = _QUOTES.search(text, heading.end())
                # The function's code is plain up to a line that is less indented, a definition or a long string.
                end = rf"\n(?!{indent})[ \t]*\S|\n[ \t]*(?:async def|def|class) |{_QUOTES.pattern}"
                first = closing and re.compile(rf"\n{indent}[ \t]*({statement})|{end}").search(text, closing.end())
                if not first or not first[1]:
                    return True
        return False

    return trigger
