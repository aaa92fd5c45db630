"""Comments with which people have already silenced the same finding in another linter."""

from __future__ import annotations

import re
from bisect import bisect_left
from collections.abc import Iterable, Iterator
from functools import cached_property

from trueup.analysis.scopes import Source
from trueup.diagnostics import AnyRule

# Ruff and pydoclint (D, DOC), darglint (DAR), numpydoc (PR), docsig (SIG) and pylint (W), by code and by name.
_EQUIVALENTS = {
    "stale-argument": "DOC102 DOC103 DAR102 PR02 SIG202 SIG403 SIG404 W9017 params-do-not-exist spelling-error "
    "param-not-equal-to-arg differing-param-doc",
    "duplicate-argument": "SIG201 duplicate-params-found",
    "missing-argument": "D417 DOC101 DOC103 DAR101 PR01 SIG203 SIG403 SIG404 W9015 params-missing spelling-error "
    "param-not-equal-to-arg missing-param-doc",
    "argument-order": "DOC104 PR03 SIG402 params-out-of-order",
    "type-mismatch": "DOC105 DAR103",
}
_ALL = "*"
_LIST = r"([\w-]+(?:\s*,\s*[\w-]+)*)"
_NOQA = re.compile(r"#\s*(?:(ruff|flake8)\s*:\s*)?noqa\b(?:\s*:\s*([a-z]+\d*(?:[\s,]+[a-z]+\d+)*))?", re.IGNORECASE)
_LISTED = re.compile(rf"(?:numpydoc\s+ignore\s*[=:]|pylint\s*:\s*disable\s*=)\s*{_LIST}", re.IGNORECASE)
_DOCSIG = re.compile(rf"#\s*docsig\s*:\s*(disable|enable)(-next)?(?:\s*=\s*{_LIST})?", re.IGNORECASE)

_WORTH_READING = re.compile(r"#[^\n#]*?(?i:noqa\b(?!\s*:)|noqa\s*:[^\n]*\b(?:D|SIG)|numpydoc|docsig|param-doc|W901)")


def _codes(listed: str | None) -> set[str]:
    return set(re.findall(r"[\w-]+", listed.upper())) if listed else {_ALL}


class ForeignSuppressions:
    def __init__(self, source: Source) -> None:
        self._source = source

    @cached_property
    def _comments(self) -> dict[int, str]:
        return self._source.comments if _WORTH_READING.search(self._source.text) else {}

    @cached_property
    def _standing_alone(self) -> dict[int, str]:
        lines = self._source.lines
        return {line: text for line, text in self._comments.items() if lines[line - 1].lstrip().startswith("#")}

    @cached_property
    def _file_wide(self) -> set[str]:
        found = (match for comment in self._standing_alone.values() for match in _NOQA.finditer(comment) if match[1])
        pylint = (
            match[1]
            for line, comment in self._standing_alone.items()
            if self._source.lines[line - 1].startswith("#")
            and "pylint" in comment
            and (match := _LISTED.search(comment))
        )
        return {code for listed in [*(match[2] for match in found), *pylint] for code in _codes(listed)}

    @cached_property
    def _docsig_states(self) -> list[tuple[int, frozenset[str]]]:
        """What `docsig: disable` and `enable` on lines of their own have switched off, from each such line on."""
        states: list[tuple[int, frozenset[str]]] = [(0, frozenset())]
        for line, comment in self._standing_alone.items():
            if (match := _DOCSIG.search(comment)) and not match[2]:
                off, codes = states[-1][1], _codes(match[3])
                states.append(
                    (line, off | codes if match[1].lower() == "disable" else off - codes if match[3] else frozenset())
                )
        return states

    def silences(self, rule: AnyRule, header: range, closing_line: int, enclosing: Iterable[range]) -> bool:
        """Whether a rule is off for a docstring.

        Args:
            rule: One of ours.
            header: The lines of the definition's header.
            closing_line: The line of the docstring's closing quotes.
            enclosing: The headers of the classes around it.
        """
        if not self._comments:
            return False
        off = set(self._file_wide)
        off |= self._docsig_states[bisect_left(self._docsig_states, header.start, key=lambda state: state[0]) - 1][1]
        for line in [*header, closing_line]:
            comment = self._comments.get(line, "")
            for match in _NOQA.finditer(comment):
                # A bare `noqa` silences what is reported on its line: ruff puts D417 on the header, DOC102 at the end.
                off |= _codes(match[2]) if match[2] or line == closing_line else {"D417"}
            off.update(code for match in _LISTED.finditer(comment) for code in _codes(match[1]))
        for lines in [header, *enclosing]:
            off.update(self._docsig_inline(lines))
        return _ALL in off or not off.isdisjoint(_EQUIVALENTS.get(rule.name, "").upper().split())

    def _docsig_inline(self, header: range) -> Iterator[str]:
        for line in range(header.start - 1, header.stop):
            match = _DOCSIG.search(self._comments.get(line, ""))
            if match and match[1].lower() == "disable" and (line in header or match[2]):
                yield from _codes(match[3])
