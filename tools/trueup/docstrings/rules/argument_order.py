from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING

from trueup.diagnostics import Example, rule
from trueup.docstrings.parsing.titles import LISTS_ARGUMENTS
from trueup.engine.checker import Problem, check

if TYPE_CHECKING:
    from trueup.docstrings.definition import DocumentedDefinition


@rule(
    "TD004",
    "argument-order",
    summary="A docstring lists arguments in another order than the signature",
    description="""
        Readers take the order of the list for the order of a positional call. Each section is compared on its own.
        `--fix` moves whole entries, with their type fields, unless one refers to another by its place.
        """,
    message="`{name}` is documented before `{other}`, but comes after it in the signature",
    help="reorder the entries",
    default=False,
    examples=[
        Example(
            bad='''
                def clip(low, high):
                    """Limit the values.

                    Parameters
                    ----------
                    high : float
                        The largest value.
                    low : float
                        The smallest value.
                    """
                ''',
            good='''
                def clip(low, high):
                    """Limit the values.

                    Parameters
                    ----------
                    low : float
                        The smallest value.
                    high : float
                        The largest value.
                    """
                ''',
            fixed=True,
        ),
    ],
)
def argument_order(*, name: str, other: str) -> None: ...


@check(argument_order, trigger=LISTS_ARGUMENTS)
def find(definition: DocumentedDefinition) -> Iterator[Problem]:
    if not (arguments := definition.arguments):
        return
    expected = [name for name, parameter in arguments.signature.parameters.items() if parameter.expected]
    ranks = {name: rank for rank, name in enumerate(expected)}
    for section in arguments.listed.sections:
        first_names = [entry.names[0] for entry in section.entries if entry.kind == "argument"]
        names = [name for name in first_names if name.text in ranks]
        for name, due in zip(names, sorted(names, key=lambda name: ranks[name.text]), strict=True):
            if name is not due:
                from trueup.docstrings.fixing.reordering import reorder

                fix = partial(reorder, definition.literal, arguments.listed, section, ranks)
                yield from definition.report(argument_order(name=name.text, other=due.text), name, fix)
                break
