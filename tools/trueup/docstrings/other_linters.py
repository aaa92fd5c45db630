"""Comments with which people have already silenced the same finding in another linter."""

from __future__ import annotations

import ast
import re
from bisect import bisect_left
from collections.abc import Iterator
from itertools import repeat

from trueup.analysis.scopes import Scope, Source
from trueup.diagnostics import AnyRule
from trueup.editing.lines import header_lines
from trueup.syntax.nodes import Definition, last_line

# Ruff and pydoclint (D, DOC), darglint (DAR), numpydoc (GL, PR, RT, YD), docsig (SIG) and pylint (W).
_EQUIVALENTS = {
    "stale-argument": "DOC102 DOC103 DAR102 PR02 SIG202 SIG403 SIG404 W9017 params-do-not-exist spelling-error "
    "param-not-equal-to-arg differing-param-doc",
    "duplicate-argument": "SIG201 duplicate-params-found",
    "missing-argument": "D417 DOC101 DOC103 DAR101 PR01 SIG203 SIG403 SIG404 W9015 params-missing spelling-error "
    "param-not-equal-to-arg missing-param-doc",
    "argument-order": "DOC104 PR03 SIG402 params-out-of-order",
    "type-mismatch": "DOC105 DOC203 DAR103 DAR203",
    "stale-return": "DOC202 DAR202 SIG502 W9008 return-documented-for-none redundant-returns-doc",
    "stale-yield": "DOC403 DAR302 W9010 redundant-yields-doc",
    "stale-attribute": "DOC602 DOC603",
    "misspelt-section": "GL06",
    "missing-return": "DOC201 DAR201 RT01 SIG503 W9011 return-missing missing-return-doc",
    "missing-yield": "DOC402 DAR301 YD01 W9013 missing-yield-doc",
    "missing-raise": "DOC501 DOC503 DAR401 W9006 missing-raises-doc",
    "undocumented-arguments": "DOC101 DOC103 DAR101 PR01 SIG203 W9021 params-missing missing-any-param-doc",
    "empty-description": "D414 DAR002 PR07 RT03 SIG301 SIG506 description-missing return-description-missing",
}
_ALL = "*"
_LIST = r"([\w-]+(?:\s*,\s*[\w-]+)*)"
# The comments `noqa` and `noqa: D417, E501`, and for a whole file `ruff: noqa: D417`
_NOQA = re.compile(r"#\s*(?:(ruff|flake8)\s*:\s*)?noqa\b(?:\s*:\s*([a-z]+\d*(?:[\s,]+[a-z]+\d+)*))?", re.IGNORECASE)
# `numpydoc ignore=PR01,PR02` and `pylint: disable=missing-param-doc`
_LISTED = re.compile(rf"(?:numpydoc\s+ignore\s*[=:]|pylint\s*:\s*disable(?:-next)?\s*=)\s*{_LIST}", re.IGNORECASE)
# `docsig: disable`, `docsig: disable-next=SIG203` and `docsig: enable`
_DOCSIG = re.compile(rf"#\s*docsig\s*:\s*(disable|enable)(-next)?(?:\s*=\s*{_LIST})?", re.IGNORECASE)
# Finding a file's comments takes long, and most are like `noqa: E501`.
_WORTH_READING = (r"noqa\b(?!\s*:)", r"noqa\s*:.*\b(?:d|sig|pr|rt|yd|gl|w9)", "numpydoc", "docsig", "pylint")


def is_silenced(rule: AnyRule, definition: Scope, docstring: ast.Constant) -> bool:
    source, closing_line = definition.source, last_line(docstring)
    if not source.once(is_silenced, lambda: any(map(re.search, _WORTH_READING, repeat(source.text.lower())))):
        return False
    header, *enclosing = _headers(definition)
    off = set(source.once(_file_wide, lambda: _file_wide(source)))
    ranges = source.once(_docsig_ranges, lambda: _docsig_ranges(source))
    off |= ranges[bisect_left(ranges, header.start, key=lambda switch: switch[0]) - 1][1]
    for line in [*header, closing_line]:
        comment = source.comments.get(line, "")
        for match in _NOQA.finditer(comment):
            # A bare `noqa` silences what is reported on its line: ruff puts D417 on the header, DOC102 at the end.
            off |= _codes(match[2]) if match[2] or line == closing_line else {"D417"}
    for line in _lines_around(source, header, closing_line):
        off.update(code for match in _LISTED.finditer(source.comments.get(line, "")) for code in _codes(match[1]))
    for match in _NOQA.finditer(str(docstring.value)):  # darglint reads them inside the docstring
        off.update(code for code in _codes(match[2]) if code.startswith("DAR"))
    for lines in [header, *enclosing]:
        for line in range(lines.start - 1, lines.stop):
            found = _DOCSIG.search(source.comments.get(line, ""))
            if found and found[1].lower() == "disable" and (line in lines or found[2]):
                off |= _codes(found[3])
    return _ALL in off or any(_covers(code, ours) for ours in _EQUIVALENTS.get(rule.name, "").split() for code in off)


def _covers(code: str, equivalent: str) -> bool:
    """As in flake8, `DOC` and `DOC2` cover `DOC202`."""
    equivalent = equivalent.upper()
    return code == equivalent or (equivalent.startswith(code) and equivalent[len(code) :].isdigit())


def _lines_around(source: Source, header: range, closing_line: int) -> range:
    """A definition's header and docstring, with a `disable-next` above them and the comment lines below."""
    above = source.comments.get(header.start - 1, "")
    below = closing_line + 1
    while below <= len(source.lines) and re.fullmatch(r"\s*|\s+#.*", source.lines[below - 1]):
        below += 1
    return range(header.start - ("disable-next" in above), below)


def _codes(listed: str | None) -> set[str]:
    return set(re.findall(r"[\w-]+", listed.upper())) if listed else {_ALL}


def _headers(scope: Scope | None) -> Iterator[range]:
    while scope and isinstance(scope.node, Definition):
        yield header_lines(scope.source, scope.node)
        scope = scope.parent


def _comment_lines(source: Source) -> dict[int, str]:
    """The lines that are only a comment, with their indentation."""
    lines = {number: source.lines[number - 1] for number in source.comments}
    return {number: text for number, text in lines.items() if text.lstrip().startswith("#")}


def _file_wide(source: Source) -> set[str]:
    off: set[str] = set()
    for text in _comment_lines(source).values():
        off.update(code for match in _NOQA.finditer(text) if match[1] for code in _codes(match[2]))
        if (
            text.startswith("#")
            and "pylint" in text
            and "disable-next" not in text
            and (listed := _LISTED.search(text))
        ):
            off |= _codes(listed[1])
    return off


def _docsig_ranges(source: Source) -> list[tuple[int, set[str]]]:
    """What `docsig: disable` and `enable` on lines of their own have switched off, from each such line on."""
    switches: list[tuple[int, set[str]]] = [(0, set())]
    for line, text in _comment_lines(source).items():
        if (match := _DOCSIG.search(text)) and not match[2]:
            off, codes = switches[-1][1], _codes(match[3])
            if match[1].lower() == "disable":
                switches.append((line, off | codes))
            else:
                switches.append((line, off - codes if match[3] else set()))
    return switches
