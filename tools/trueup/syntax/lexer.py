"""Find the comments and string literals of Python 3.14 source, on any interpreter and far faster than `tokenize`."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import NamedTuple

_OPENING = r"""(?P<comment>\#[^\n]*)|(?P<quote>'''|\"\"\"|'|")"""
_NEXT = re.compile(_OPENING)
_NEXT_IN_FIELD = re.compile(_OPENING + r"|[=!<>]=|[][(){}:!=]")
_NEXT_IN_LINE = re.compile(_OPENING + r"|[][(){}]|\\\n|\n")
_PREFIX = re.compile(r"(?<!\w)(?:[bft]r?|r[bft]?|u)\Z", re.IGNORECASE)  # the `rb` of `rb"..."`
# For each kind of quote: the next escape, or the end of a string without fields.
_PLAIN_BODY = {
    quote: re.compile(rf"\\.|(?P<end>{quote}|\Z)" if len(quote) == 3 else rf"\\.|(?P<end>{quote}|\n|\Z)", re.DOTALL)
    for quote in ("'", '"', "'''", '"""')
}


class Literal(NamedTuple):
    """A comment, or a string from its prefix to its closing quote."""

    start: int
    end: int
    is_comment: bool = False
    fields: tuple[tuple[int, int], ...] | None = None
    """Where the expressions of an f-string or t-string are. None for anything else."""


def literals(text: str, start: int = 0, end: int | None = None) -> Iterator[Literal]:
    """The outermost comments and strings in a stretch of code. Malformed code gives some answer, never an error."""
    while match := _NEXT.search(text, start, len(text) if end is None else end):
        literal = _literal(text, match)
        yield literal
        start = literal.end


def logical_line_end(text: str, position: int) -> int:
    """The offset of the next line feed that is in no string or bracket, and follows no backslash."""
    depth = 0
    while match := _NEXT_IN_LINE.search(text, position):
        if match[0] == "\n" and depth <= 0:
            return match.start()
        position = _literal(text, match).end if match.lastgroup else match.end()
        depth += (match[0] in ("(", "[", "{")) - (match[0] in (")", "]", "}"))
    return len(text)


def _literal(text: str, opening: re.Match[str]) -> Literal:
    if opening["comment"]:
        return Literal(*opening.span(), is_comment=True)
    found = _PREFIX.search(text, max(0, opening.start() - 2), opening.start())
    prefix = found[0].lower() if found else ""
    start, quote = opening.start() - len(prefix), opening["quote"]
    if "f" not in prefix and "t" not in prefix:
        return Literal(
            start, next(m for m in _PLAIN_BODY[quote].finditer(text, opening.end()) if m["end"] is not None).end()
        )
    fields: list[tuple[int, int]] = []
    return Literal(start, _skip_template(text, opening.end(), quote, "r" in prefix, fields), fields=tuple(fields))


def _skip_template(text: str, position: int, quote: str, raw: bool, fields: list[tuple[int, int]]) -> int:
    escape = r"\\[^{}]" if raw else r"\\N\{[^}\n]*\}|\\[^{}]"
    marks = re.compile(rf"{escape}|{quote}|[{{}}]")
    open_fields = 0  # above zero, this is a format specification, where braces are never doubled
    while match := marks.search(text, position):
        position = match.end()
        if match[0] == quote:
            return position
        if match[0] == "}":
            open_fields = max(0, open_fields - 1)
        elif match[0] == "{" and not open_fields and text.startswith("{", position):
            position += 1
        elif match[0] == "{":
            fields.append((position, position := _skip_expression(text, position)))
            open_fields += 1
    return len(text)


def _skip_expression(text: str, position: int) -> int:
    depth = 0
    while match := _NEXT_IN_FIELD.search(text, position):
        position = _literal(text, match).end if match.lastgroup else match.end()
        if not depth and match[0] in ("}", ":", "!", "="):
            return match.start()
        depth += (match[0] in ("(", "[", "{")) - (match[0] in (")", "]", "}"))
    return len(text)
