"""The rules explained: for `trueup rule`, and as the page `docs/rules.md`."""

from __future__ import annotations

from textwrap import dedent, fill, indent

from trueup.diagnostics import AnyRule, Example
from trueup.engine.checker import UsageError
from trueup.engine.selection import matches, unknown_rule
from trueup.registry import rules_by_tool


def index() -> str:
    groups = rules_by_tool()
    width = max(len(rule.name) for rules in groups.values() for rule in rules)
    return "\n".join(
        f"{tool}\n" + "".join(f"  {rule.code}  {rule.name:{width}}  {_summary(rule)}\n" for rule in rules)
        for tool, rules in groups.items()
    )


def explain(selector: str) -> str:
    rules = [rule for group in rules_by_tool().values() for rule in group]
    chosen = [rule for rule in rules if matches(selector, rule)]
    if not chosen:
        raise UsageError(unknown_rule(selector, rules))
    parts = []
    for rule in chosen:
        parts += [f"{rule.code} {rule.name}: {_summary(rule)}", *_paragraphs(rule.description, 100)]
        for example in rule.examples:
            for caption, code in _captioned(example):
                parts += [caption, indent(code, "    ")]
    return "\n\n".join(parts) + "\n"


def markdown() -> str:
    parts = ["# Rules", "This page is the output of `trueup rule --markdown`. Opt-in rules run only when selected."]
    for tool, rules in rules_by_tool().items():
        rows = [f"| {rule.code} | [{rule.name}](#{rule.name}) | {_summary(rule)} |" for rule in rules]
        parts += [f"## {tool}", "\n".join(["| code | name | finds |", "|---|---|---|", *rows])]
        for rule in rules:
            parts += [f"### {rule.name}", *([rule.markdown] if rule.markdown else _paragraphs(rule.description, 120))]
            for example in rule.examples:
                for caption, code in _captioned(example):
                    parts += [caption, f"```python\n{code}\n```"]
    return "\n\n".join(parts) + "\n"


def _summary(rule: AnyRule) -> str:
    return rule.summary + ("" if rule.default else " (opt-in)")


def _paragraphs(text: str, width: int) -> list[str]:
    """Wrap the prose, and leave lists and indented blocks as they are."""
    return [
        block if "\n-" in f"\n{block}" or block.startswith(" ") else fill(block, width, break_on_hyphens=False)
        for block in dedent(text).strip().split("\n\n")
    ]


def _captioned(example: Example) -> list[tuple[str, str]]:
    reported = f"Reported with `{example.flags}`:" if example.flags else "Reported:"
    repaired = "After `--fix`:" if example.fixed else "Write instead:"
    return [(reported, dedent(example.bad).strip("\n")), (repaired, dedent(example.good).strip("\n"))]
