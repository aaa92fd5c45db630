"""With `--inline`, the direct calls of a matching function."""

from __future__ import annotations

import re
from collections.abc import Iterator
from fnmatch import fnmatchcase
from typing import TYPE_CHECKING

from trueup.analysis.references import references
from trueup.analysis.scopes import Binding
from trueup.diagnostics import Example, rule
from trueup.engine.checker import Need, Problem, check, on_words

if TYPE_CHECKING:
    from trueup.templates.sites import Sites


@rule(
    "TT003",
    "inlinable-call",
    summary="A direct call of a single-expression function that `--inline` names.",
    description="""
        The fix puts the function's expression in place of the call and adds the imports that it needs. Each argument
        is still evaluated once and in order. Inlining a decorated function skips its wrapper, so that fix is unsafe.
        Without `--inline` this rule reports nothing.
    """,
    message="call of `{function}`, which `--inline` names",
    examples=[
        Example(
            bad="""
                def _half(value):
                    return value / 2


                def middle(low, high):
                    return _half(low + high)
            """,
            good="""
                def _half(value):
                    return value / 2


                def middle(low, high):
                    return (low + high) / 2
            """,
            fixed=True,
            flags="--inline _half",
        )
    ],
)
def inlinable_call(*, function: str) -> None: ...


@check(inlinable_call, trigger=on_words("("), needs=Need("inline"))
def find(sites: Sites) -> Iterator[Problem]:
    from trueup.templates.inlining import Inlining, single_expression
    from trueup.templates.reports import expression_problem, with_fix

    def matches(name: str) -> bool:
        return any(fnmatchcase(name, glob) for glob in sites.context.options["inline"])

    source = sites.source
    words = set(filter(matches, set(re.findall(r"\w+", source.text))))
    words |= {alias for name, alias in re.findall(r"(\w+)\s+as\s+(\w+)", source.text) if name in words}
    for place in (place for word in sorted(words) for place in references(source, word)):
        if not place.call:
            continue
        target = sites.resolver.names.resolve_one(place.call.func, place.scope)
        if not isinstance(target, Binding) or target.scope.parent or not matches(target.name):
            continue
        if body := single_expression(target.node):
            problem = expression_problem(source, place.call, inlinable_call(function=target.name), target.name)
            yield with_fix(problem, f"Inline {target.name}", Inlining(sites.resolver, place, target, body).rewrite)
