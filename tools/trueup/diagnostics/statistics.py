"""How many findings each rule has."""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Iterable

from trueup.diagnostics.finding import Finding


def render(findings: Iterable[Finding], fixable: Iterable[Finding], as_json: bool) -> str:
    """A line or an object for each rule, the most frequent first."""
    counts, fixes = (Counter(finding.rule for finding in some) for some in (findings, fixable))
    rules = sorted(counts, key=lambda rule: (-counts[rule], rule.code))
    if as_json:
        rows = [{"code": rule.code, "rule": rule.name, "count": counts[rule], "fixable": fixes[rule]} for rule in rules]
        return json.dumps(rows, indent=2) + "\n"
    width = len(str(max(counts.values(), default=0)))
    return "".join(
        f"{counts[rule]:{width}}  {rule.code} {rule.name}" + (f" ({fixes[rule]} fixable)\n" if fixes[rule] else "\n")
        for rule in rules
    )
