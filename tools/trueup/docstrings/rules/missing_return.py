from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from trueup.diagnostics import Example, rule
from trueup.engine.checker import Problem, check, on_words

if TYPE_CHECKING:
    from trueup.docstrings.definition import DocumentedDefinition


@rule(
    "TD011",
    "missing-return",
    summary="A function returns a result that its docstring does not describe",
    description="""
        A summary that opens with "Return" counts as the description. Properties, special methods, generators and
        private functions are not reported.
        """,
    message="`{owner}` returns a result, but does not document it",
    help="add a section on what it returns",
    default=False,
    examples=[
        Example(
            bad='''
                def area(side):
                    """Measure a square."""
                    return side * side
                ''',
            good='''
                def area(side):
                    """Measure a square.

                    Returns:
                        Its area.
                    """
                    return side * side
                ''',
        ),
    ],
)
def missing_return(*, owner: str) -> None: ...


@check(missing_return, trigger=on_words("return"))
def find(definition: DocumentedDefinition) -> Iterator[Problem]:
    if not definition.is_public_function or definition.is_special or definition.speaks_of_result():
        return
    from trueup.docstrings.signatures.results import is_stub, returned_values, yields

    if returned_values(definition.scope) and not yields(definition.scope) and not is_stub(definition.scope):
        yield from definition.report(missing_return(owner=definition.name), definition.summary)
