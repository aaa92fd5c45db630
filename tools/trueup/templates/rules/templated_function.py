"""`name = factory(...)` and `name = partial(...)`."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING

from trueup.diagnostics import Example, rule
from trueup.engine.checker import Problem, check, on_words

if TYPE_CHECKING:
    from trueup.templates.sites import Sites


@rule(
    "TT002",
    "templated-function",
    summary="A function is assigned from a factory or `functools.partial`, and a `def` would do the same.",
    description="""
        `name = factory(constants)` hides a function's signature and body from readers and tools. It is also an
        ordinary way to write Python, so the rule is opt-in and its fix is unsafe. It reports an assignment only if it
        can be expanded. `--explain` also reports the ones that have to stay, with the reason.
    """,
    message="{subject} made from a template, with no `def` to find",
    default=False,
    examples=[
        Example(
            bad="""
                def _repeater(count):
                    def repeat(value):
                        return (value,) * count

                    return repeat


                pair = _repeater(2)
            """,
            good="""
                def pair(value):
                    return (value,) * 2
            """,
            fixed=True,
            flags="--unsafe-fixes",
        )
    ],
)
def templated_function(*, subject: str) -> None: ...


@check(templated_function, trigger=on_words("="))
def find(sites: Sites) -> Iterator[Problem]:
    from trueup.templates.assignments import is_templated, rewrite_assignment
    from trueup.templates.reports import site_problem, with_fix

    for tracer in filter(is_templated, list(sites.assignments())):
        rewrite = partial(rewrite_assignment, sites, tracer)
        problem = with_fix(site_problem(tracer, templated_function), "Write plain definitions", rewrite)
        if problem.repair or sites.context.options["explain"]:
            yield problem
