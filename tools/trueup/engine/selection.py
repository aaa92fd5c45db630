"""Turn the names and codes that people write into rules."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence

from trueup.diagnostics import AnyRule
from trueup.engine.checker import UsageError


def did_you_mean(word: str, known: Collection[str]) -> str:
    from difflib import get_close_matches

    by_lower = {name.lower(): name for name in known}
    return "".join(f"; did you mean `{by_lower[near]}`?" for near in get_close_matches(word.lower(), by_lower, 1, 0.5))


def matches(selector: str, rule: AnyRule) -> bool:
    """Whether a name, a code, a checker's prefix (`TD`) or `ALL` covers a rule, in any letter case."""
    selector = selector.strip().upper().replace("_", "-")
    return selector in ("ALL", rule.name.upper(), rule.code, rule.code.rstrip("0123456789"))


def unknown_rule(selector: str, rules: Sequence[AnyRule]) -> str:
    names = [name for rule in rules for name in (rule.name, rule.code)]
    return f"unknown rule `{selector}`{did_you_mean(selector, names) or '; `trueup rule` lists them'}"


def codes(selectors: Iterable[str], rules: Sequence[AnyRule], where: str) -> frozenset[str]:
    """The codes of the rules that the selectors cover. `where` names their origin in an error."""
    found: set[str] = set()
    for selector in selectors:
        covered = {rule.code for rule in rules if matches(selector, rule)}
        if not covered:
            raise UsageError(f"{where}: {unknown_rule(selector, rules)}")
        found |= covered
    return frozenset(found)
