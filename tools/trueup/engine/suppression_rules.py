"""The rules about `trueup: ignore` comments, which run with any checker."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence

from trueup.analysis.scopes import Source
from trueup.diagnostics import AnyRule, Example, rule
from trueup.editing.edits import Declined, Repair
from trueup.editing.lines import line_end
from trueup.engine.checker import AnyChecker, Problem
from trueup.engine.selection import unknown_rule
from trueup.engine.suppressions import Suppression, Suppressions
from trueup.syntax.documents import Edit


@rule(
    "TU001",
    "unknown-suppression",
    summary="A `trueup: ignore` comment names a rule that does not exist",
    description="The comment silences nothing. While it stands, the findings that it may be meant for are not fixed.",
    message="this comment names an {unknown}",
    help="correct the name, or remove it",
    examples=[
        Example(
            bad="def paint(color): ...  # trueup: ignore[stale-argumnet]\n",
            good="def paint(color): ...\n",
        )
    ],
)
def unknown_suppression(*, unknown: str) -> None: ...


@rule(
    "TU002",
    "unused-suppression",
    summary="A `trueup: ignore` comment silences nothing",
    description=(
        "The rules that the comment names are run for it, selected or not. Each command judges the comments about its "
        "own rules, so only `trueup check` judges one without brackets. A comment for a rule that needs an option, "
        "such as `--to pytest`, is judged only when that option is given."
    ),
    message="`{selector}` has nothing to silence here",
    default=False,
    examples=[
        Example(
            bad="def paint(color): ...  # trueup: ignore[stale-argument]\n",
            good="def paint(color): ...\n",
            fixed=True,
            flags="--unsafe-fixes",
        )
    ],
)
def unused_suppression(*, selector: str) -> None: ...


RULES: tuple[AnyRule, ...] = (unknown_suppression, unused_suppression)


def source_rules(checkers: Iterable[AnyChecker]) -> list[AnyRule]:
    """The rules of some checkers, and these."""
    return [*(rule for checker in checkers for rule in checker.rules), *RULES]


def find_unknown(suppressions: Suppressions, rules: Sequence[AnyRule]) -> Iterator[Problem]:
    for selector, covered, span, _ in suppressions.written:
        if not covered:
            yield Problem(unknown_suppression(unknown=unknown_rule(selector, rules)), span, "", selector)


def report_unused(source: Source, suppression: Suppression) -> Problem:
    selector, _, span, directive = suppression
    message = unused_suppression(selector="trueup: ignore" if span == directive else selector)
    return Problem(message, span, "", selector).with_repair(lambda: _removal(source, suppression))


def _removal(source: Source, suppression: Suppression) -> Repair:
    """Unsafe, since it takes words out of a comment."""
    (start, end), (opening, closing) = suppression.span, suppression.directive
    before, after = source.text[opening:start].partition("[")[2], source.text[end:closing].removesuffix("]")
    line = source.line_number(start)
    if after.strip(", "):  # `[this, other]`
        end += len(after) - len(after.lstrip(", "))
    elif before.strip(", "):  # `[other, this]`
        start -= len(before) - len(before.rstrip(", "))
    else:
        code, rest = source.text[source.line_starts[line - 1] : opening], source.text[closing : line_end(source, line)]
        if rest.lstrip().startswith("#"):  # `# trueup: ignore  # another comment`
            start, end = opening, closing + len(rest) - len(rest.lstrip())
        elif rest.strip():
            raise Declined("the comment goes on with an explanation")
        elif code.strip():
            start, end = opening - len(code) + len(code.rstrip()), closing + len(rest)
        else:
            start, end = opening - len(code), min(source.line_starts[line], len(source.text))
    return Repair("remove it", (Edit(start, end, ""),), safe=False)
