from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from trueup.diagnostics import Example, rule
from trueup.engine.checker import Problem, check, on_words
from trueup.syntax.nodes import is_none

if TYPE_CHECKING:
    from trueup.docstrings.definition import DocumentedDefinition


@rule(
    "TD012",
    "missing-yield",
    summary="A generator yields values that its docstring does not describe",
    description="""
        A section on what it returns, or a summary that opens with "Yield" or "Return", counts as the description. A
        bare `yield`, properties, special methods and private functions are not reported.
        """,
    message="`{owner}` yields values, but does not document them",
    help="add a section on what it yields",
    default=False,
    examples=[
        Example(
            bad='''
                def lines(text):
                    """Split a text."""
                    yield from text.splitlines()
                ''',
            good='''
                def lines(text):
                    """Split a text.

                    Yields:
                        Each line.
                    """
                    yield from text.splitlines()
                ''',
        ),
    ],
)
def missing_yield(*, owner: str) -> None: ...


@check(missing_yield, trigger=on_words("yield"))
def find(definition: DocumentedDefinition) -> Iterator[Problem]:
    if not definition.is_public_function or definition.is_special or definition.speaks_of_result():
        return
    from trueup.docstrings.signatures.results import yields

    if any(node.value and not is_none(node.value) for node in yields(definition.scope)):
        yield from definition.report(missing_yield(owner=definition.name), definition.summary)
