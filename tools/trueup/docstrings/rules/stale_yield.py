from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from trueup.diagnostics import Example, rule
from trueup.docstrings.parsing.titles import documented_without
from trueup.engine.checker import Problem, check

if TYPE_CHECKING:
    from trueup.docstrings.definition import DocumentedDefinition


@rule(
    "TD008",
    "stale-yield",
    summary="A docstring describes what is yielded, but the function is no generator",
    description="""
        Not reported if the function may return a generator, iterator or context manager, or in the cases that
        `stale-return` passes over.
        """,
    message="`{owner}` documents what it yields, but has no `yield`",
    help="describe what it returns instead",
    examples=[
        Example(
            bad='''
                def count(items):
                    """Count the items.

                    Yields:
                        Their number.
                    """
                    return len(items)
                ''',
            good='''
                def count(items):
                    """Count the items.

                    Returns:
                        Their number.
                    """
                    return len(items)
                ''',
        ),
    ],
)
def stale_yield(*, owner: str) -> None: ...


@check(stale_yield, trigger=documented_without("yields", r"yield\b"))
def find(definition: DocumentedDefinition) -> Iterator[Problem]:
    if definition.is_class or not (sections := definition.sections("yields")):
        return
    from trueup.docstrings.signatures.results import may_be_iterator, returned_values, yields

    scope = definition.scope
    if yields(scope) or any(may_be_iterator(value, scope) for value in returned_values(scope)):
        return
    if definition.body_has_the_last_word:
        yield from definition.report(stale_yield(owner=definition.name), sections[0].title)
