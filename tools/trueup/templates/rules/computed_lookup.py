"""With `--inline`, the lookups by a computed name that may reach a matching function."""

from __future__ import annotations

from collections.abc import Iterator
from fnmatch import fnmatchcase
from typing import TYPE_CHECKING

from trueup.diagnostics import Example, rule
from trueup.engine.checker import Need, Problem, check, on_words

if TYPE_CHECKING:
    from trueup.templates.sites import Sites


@rule(
    "TT004",
    "computed-lookup",
    summary="A lookup by a computed name may reach a function that `--inline` names.",
    description="""
        A call through `globals()[...]` or `getattr(module, ...)` cannot be inlined. It keeps working, because
        `--inline` never removes a definition, but it has to be rewritten by hand before the function can go.
        Without `--inline` this rule reports nothing.
    """,
    message="a lookup of `{pattern}` by name cannot be inlined",
    help="it keeps working; rewrite it by hand before removing the functions",
    level="warning",
    examples=[
        Example(
            bad="""
                def _to_int(value):
                    return int(value)


                def convert(kind, value):
                    return globals()[f"_to_{kind}"](value)
            """,
            good="""
                def convert(kind, value):
                    return {"int": int}[kind](value)
            """,
            flags="--inline _to_*",
        )
    ],
)
def computed_lookup(*, pattern: str) -> None: ...


@check(computed_lookup, trigger=on_words("globals", "getattr"), needs=Need("inline"))
def find(sites: Sites) -> Iterator[Problem]:
    from trueup.templates.reports import expression_problem
    from trueup.templates.safety import lookups

    source, globs = sites.source, sites.context.options["inline"]
    on_modules = [(call, pattern) for call, _, pattern in lookups.on_modules(sites.resolver, source)]
    for node, pattern in [*lookups.in_globals(source), *on_modules]:
        stem = pattern.replace("*", "")
        if stem and any(fnmatchcase(stem, glob) or fnmatchcase(glob.replace("*", ""), pattern) for glob in globs):
            yield expression_problem(source, node, computed_lookup(pattern=pattern), pattern)
