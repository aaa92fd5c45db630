"""Disguise the syntax of Python 3.11 to 3.15 as older syntax, so that any interpreter's `ast` can read it.

Every character stays where it was, so positions in the tree are positions in the real text.

| written | parsed as |
|---|---|
| `def f[T](x)`, `class C[T]:` | `def f(   x)`, `class C( ):` |
| `type X[T] = v` | `(X      ) = v` |
| `except* E`, `except A, B:` | `except  E`, `except A| B:` |
| `x[*a]`, `*args: *Ts` | `x[+a]`, `*args: +Ts` |
| `lazy import a`, `lazy from a import b` | `import      a`, `from      a import b` |
| `[*a for a in b]`, `{**a for a in b}` | `[+a for a in b]`, `{++a for a in b}` |
| a t-string, or an f-string that the interpreter rejects | `_( a, b,)`, a call with the string's fields |
"""

from __future__ import annotations

import ast
import keyword
import re

from trueup.syntax.lexer import Literal, literals

# What may stand between the two halves of `"a" "b"`.
_BETWEEN_STRINGS = re.compile(r"(?:[ \t\f]|\\\n)*")
_BETWEEN_STRINGS_IN_BRACKETS = re.compile(r"(?:\s|\\\n|#[^\n]*\n)*")
_GENERIC = re.compile(r"\b(?:def|class)[ \t]+\w+[ \t]*\[")  # `def first[`
_ALIAS = re.compile(r"(?<![\w.])type[ \t]+(\w+)(?:[ \t]*(\[)|(?=[ \t]*=))")  # `type Pair[` or `type Point =`
_HANDLER = re.compile(r"^[ \t\f]*except\b[ \t]*(\*)?", re.MULTILINE)  # `except` or `except*`
_LAZY = re.compile(r"(?<![\w.])lazy[ \t]+(import|from)\b")  # `lazy import`
_STATEMENT_START = re.compile(r"(?:^|[;:])[ \t\f]*$")
_LEADING_STARS = re.compile(r"[(\[{]\s*(\*\*?)")  # `[*` or `{**`
_END_OF_ELEMENT = re.compile(r"[][(){},]|\bfor\b")
_PUNCTUATION = re.compile(r"[][(){},:]")
# An opening bracket with what it may follow (`x[`, `f()[`), a closing bracket, or a star that is not part of `**`.
_BRACKET_OR_STAR = re.compile(r"""(?:(\b\w+|[])"])[ \t]*)?([(\[{])|[])}]|(?<!\*)\*(?!\*)""")


def disguise(text: str) -> str:
    masked = list(text)
    _mask_templates(text, masked, 0, len(text), depth=0)
    code = _without_literals("".join(masked))
    _mask_stars(code, masked)
    _mask_unpacking_comprehensions(code, masked)
    _mask_lazy_imports(code, masked)
    _mask_type_parameters(code, masked)
    _mask_handlers(code, masked)
    return "".join(masked)


def _blank(masked: list[str], start: int, end: int) -> None:
    masked[start:end] = [c if c == "\n" else " " for c in masked[start:end]]


def _without_literals(text: str) -> str:
    code = list(text)
    for start, end, is_comment, _ in literals(text):
        code[start:end] = (" " if is_comment else '"') * (end - start)
    return "".join(code)


def _mask_templates(text: str, masked: list[str], start: int, end: int, depth: int) -> None:
    groups: list[list[Literal]] = []  # strings that follow each other are one expression
    for literal in literals(text, start, end):
        gap = text[start : literal.start]
        depth += sum(map(gap.count, "([{")) - sum(map(gap.count, ")]}"))
        start = literal.end
        if literal.is_comment:
            continue
        between = _BETWEEN_STRINGS_IN_BRACKETS if depth else _BETWEEN_STRINGS
        if groups and between.fullmatch(text, groups[-1][-1].end, literal.start):
            groups[-1].append(literal)
        else:
            groups.append([literal])
    for group in groups:
        first, last = group[0].start, group[-1].end
        if all(part.fields is None for part in group) or text[last - 1] not in "'\"" or _parses(text[first:last]):
            continue
        _blank(masked, first, last)
        masked[first : first + 2], masked[last - 1] = "_(", ")"
        for field_start, field_end in (field for part in group for field in part.fields or ()):
            if field_end < last:
                masked[field_start : field_end + 1] = text[field_start:field_end] + ","
                _mask_templates(text, masked, field_start, field_end, depth=1)


def _parses(expression: str) -> bool:
    try:
        ast.parse(f"({expression})", mode="eval")
    except SyntaxError:
        return False
    return True


def _mask_stars(code: str, masked: list[str]) -> None:
    may_precede = [""]  # for each open bracket, the characters after which a star is new syntax
    for match in _BRACKET_OR_STAR.finditer(code):
        owner, bracket = match.groups()
        if owner in ("]", ")") and len(may_precede) > 1:
            may_precede.pop()
        if bracket:
            subscript = bracket == "[" and owner and not keyword.iskeyword(owner)
            may_precede.append("[," if subscript else ":" if bracket == "(" else "")
        elif match[0] == "*":
            before = match.start() - 1
            while before > 0 and code[before].isspace():
                before -= 1
            if code[before] in may_precede[-1]:
                masked[match.start()] = "+"
        elif len(may_precede) > 1:
            may_precede.pop()


def _mask_unpacking_comprehensions(code: str, masked: list[str]) -> None:
    for stars in _LEADING_STARS.finditer(code):
        depth = 0
        for match in _END_OF_ELEMENT.finditer(code, stars.end()):
            if not depth and match[0] not in "([{":
                if match[0] == "for":
                    masked[stars.start(1) : stars.end(1)] = "+" * len(stars[1])
                break
            depth += (match[0] in "([{") - (match[0] in ")]}")


def _mask_lazy_imports(code: str, masked: list[str]) -> None:
    for match in _LAZY.finditer(code):
        # Not in `from lazy import a` or `raise lazy from error`
        if _STATEMENT_START.search(code[code.rfind("\n", 0, match.start()) + 1 : match.start()]):
            masked[match.start() : match.end()] = match[1].ljust(len(match[0]))


def _closing(code: str, opening: int) -> int | None:
    depth = 0
    for match in _PUNCTUATION.finditer(code, opening):
        depth += (match[0] in "([{") - (match[0] in ")]}")
        if not depth:
            return match.start()
    return None


def _mask_type_parameters(code: str, masked: list[str]) -> None:
    for match in _GENERIC.finditer(code):
        opening = match.end() - 1
        if (closing := _closing(code, opening)) is None:
            return
        arguments = re.compile(r"[ \t]*\(").match(code, closing + 1)
        _blank(masked, opening, arguments.end() if arguments else closing)
        masked[opening] = "("
        if not arguments:
            masked[closing] = ")"
    for match in _ALIAS.finditer(code):
        if keyword.iskeyword(match[1]):  # as in `type in [int, str]`
            continue
        if (closing := _closing(code, match.start(2)) if match[2] else match.end() - 1) is None:
            return
        _blank(masked, match.start(), closing)
        masked[match.start() : match.start() + 1 + len(match[1])] = f"({match[1]}"
        masked[closing] = ")"


def _mask_handlers(code: str, masked: list[str]) -> None:
    for handler in _HANDLER.finditer(code):
        if handler[1]:
            masked[handler.start(1)] = " "
        depth = 0
        for match in _PUNCTUATION.finditer(code, handler.end()):
            depth += (match[0] in "([{") - (match[0] in ")]}")
            if not depth and match[0] == ":":
                break
            if not depth and match[0] == ",":
                masked[match.start()] = " " if re.compile(r"\s*:").match(code, match.end()) else "|"
