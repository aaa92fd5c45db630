"""Comments with which people have already silenced the same finding in another linter."""

from __future__ import annotations

import ast
import re
from bisect import bisect_left
from collections.abc import Iterator

from trueup.analysis.scopes import Scope, Source
from trueup.diagnostics import AnyRule
from trueup.docstrings.signatures.signature import own_method
from trueup.editing.lines import header_lines
from trueup.syntax.nodes import Definition, docstring_of, last_line

# Ruff and pydoclint (D, DOC), darglint (DAR), numpydoc (GL, PR, RT, YD), docsig (SIG) and pylint (W).
_EQUIVALENTS = {
    "stale-argument": "DOC102 DOC103 DAR102 PR02 SIG202 SIG403 SIG404 W9017 W9018 params-do-not-exist spelling-error "
    "param-not-equal-to-arg differing-param-doc differing-type-doc",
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
# In a docstring: `noqa`, `noqa: *`, `noqa: DAR101,DAR201`, and for one name `noqa: DAR101 size`
_DARGLINT = re.compile(r"# *noqa(?: *$|: *\*|: *(DAR\d+(?: *, *DAR\d+)*)(?: +([\w*, ]+))?)", re.MULTILINE)
# Finding a file's comments takes long, and most are like `noqa: E501`.
_WORTH_READING = (r"noqa\b(?!\s*:)", r"noqa\s*:.*\b(?:d|sig|pr|rt|yd|gl|w9)", "numpydoc", "docsig", "pylint")


def is_silenced(rule: AnyRule, definition: Scope, name: str) -> bool:
    """Whether a comment switches off an equivalent of the rule for a definition, or for one name in its docstring."""
    source = definition.source
    off = set(_darglint_codes(definition, name))
    if source.once(_has_directives, lambda: _has_directives(source)):
        off |= source.once(_file_wide, lambda: _file_wide(source))
        # The others report on `__init__` even if its class has the docstring.
        init = own_method(definition, "__init__") if isinstance(definition.node, ast.ClassDef) else None
        for scope in filter(None, [definition, init]):
            off.update(_noqa_codes(scope), _docsig_codes(scope), _listed_codes(scope))
    return _ALL in off or any(_covers(code, ours) for ours in _EQUIVALENTS.get(rule.name, "").split() for code in off)


def _has_directives(source: Source) -> bool:
    text = source.text.lower()
    return any(re.search(pattern, text) for pattern in _WORTH_READING)


def _covers(code: str, equivalent: str) -> bool:
    """As in flake8, `DOC` and `DOC2` cover `DOC202`."""
    equivalent = equivalent.upper()
    return code == equivalent or (equivalent.startswith(code) and equivalent[len(code) :].isdigit())


def _codes(listed: str | None) -> set[str]:
    return set(re.findall(r"[\w-]+", listed.upper())) if listed else {_ALL}


def _darglint_codes(definition: Scope, name: str) -> Iterator[str]:
    assert isinstance(definition.node, Definition)
    for match in _DARGLINT.finditer(str(getattr(docstring_of(definition.node), "value", ""))):
        if not match[2] or name in re.findall(r"\w+", match[2]):
            yield from _codes(match[1] or "DAR")


def _noqa_codes(definition: Scope) -> Iterator[str]:
    header, closing_line = _header_and_closing_line(definition)
    for line in [*header, closing_line]:
        for match in _NOQA.finditer(definition.source.comments.get(line, "")):
            # A bare `noqa` silences what is reported on its line: ruff puts D417 on the header, DOC102 at the end.
            yield from _codes(match[2]) if match[2] or line not in header else ["D417"]


def _listed_codes(definition: Scope) -> Iterator[str]:
    """numpydoc's and pylint's: on a header, above it, or below it and its docstring. pylint's cover all inside."""
    source = definition.source
    for scope in _with_enclosing(definition):
        header, closing_line = _header_and_closing_line(scope)
        above = [line for line in _comments_from(source, header.start - 1, -1) if "-next" in source.comments[line]]
        for line in [*above, *range(header.start, closing_line + 1), *_comments_from(source, closing_line + 1, 1)]:
            for match in _LISTED.finditer(source.comments.get(line, "")):
                if scope is definition or ("pylint" in match[0] and "-next" not in match[0]):
                    yield from _codes(match[1])


def _docsig_codes(definition: Scope) -> set[str]:
    """A directive in the first column holds until the next one. Any other holds for one statement and all inside it."""
    source = definition.source
    ranges = source.once(_docsig_ranges, lambda: _docsig_ranges(source))
    off = ranges[bisect_left(ranges, getattr(definition.node, "lineno", 0), key=lambda switch: switch[0]) - 1][1]
    for scope in reversed(list(_with_enclosing(definition))):
        header, _ = _header_and_closing_line(scope)
        for line in sorted([*_comments_from(source, header.start - 1, -1), *header]):
            match = _DOCSIG.search(source.comments.get(line, ""))
            if match and (match[2] or not source.lines[line - 1].startswith("#")):
                off = _switched(off, match)
    return off


def _docsig_ranges(source: Source) -> list[tuple[int, set[str]]]:
    """What is switched off from each directive in the first column on."""
    switches: list[tuple[int, set[str]]] = [(0, set())]
    for line in source.comments:
        if (match := _DOCSIG.match(source.lines[line - 1])) and not match[2]:
            switches.append((line, _switched(switches[-1][1], match)))
    return switches


def _switched(off: set[str], directive: re.Match[str]) -> set[str]:
    if directive[1].lower() == "disable":
        return off | _codes(directive[3])
    return off - _codes(directive[3]) if directive[3] else set()


def _file_wide(source: Source) -> set[str]:
    off: set[str] = set()
    for text in (source.lines[line - 1] for line in source.comments):
        if (noqa := _NOQA.match(text.lstrip())) and noqa[1]:
            off |= _codes(noqa[2])
        if re.match(r"#\s*pylint\s*:\s*disable\s*=", text) and (listed := _LISTED.search(text)):
            off |= _codes(listed[1])
    return off


def _with_enclosing(scope: Scope | None) -> Iterator[Scope]:
    while scope and isinstance(scope.node, Definition):
        yield scope
        scope = scope.parent


def _header_and_closing_line(definition: Scope) -> tuple[range, int]:
    """The lines of a header, and the last line of the docstring or else of the header."""
    assert isinstance(definition.node, Definition)
    header, docstring = header_lines(definition.source, definition.node), docstring_of(definition.node)
    return header, last_line(docstring) if docstring else header[-1]


def _comments_from(source: Source, line: int, step: int) -> Iterator[int]:
    """The lines that are only a comment, going up or down from one line until there is code."""
    while 0 < line <= len(source.lines) and source.lines[line - 1].lstrip()[:1] in ("", "#"):
        if line in source.comments:
            yield line
        line += step
