from __future__ import annotations

import re
from collections.abc import Iterator
from typing import TYPE_CHECKING

from trueup.diagnostics import Example, rule
from trueup.engine.checker import Problem, check, on_words
from trueup.syntax.nodes import last_name

if TYPE_CHECKING:
    from trueup.docstrings.definition import DocumentedDefinition


@rule(
    "TD013",
    "missing-raise",
    summary="A function raises an exception that its docstring does not name",
    description="""
        Only a `raise` in the function itself counts, and only if nothing around it catches the exception. The docstring
        may name a base class instead, in its section on exceptions. `NotImplementedError` and private functions are not
        reported.
        """,
    message="`{owner}` raises `{name}`, but does not document it",
    help="add it to the section on exceptions",
    default=False,
    examples=[
        Example(
            bad='''
                def check(age):
                    """Validate an age."""
                    if age < 0:
                        raise ValueError(age)
                ''',
            good='''
                def check(age):
                    """Validate an age.

                    Raises:
                        ValueError: If it is negative.
                    """
                    if age < 0:
                        raise ValueError(age)
                ''',
        ),
    ],
)
def missing_raise(*, owner: str, name: str) -> None: ...


@check(missing_raise, trigger=on_words("raise"))
def find(definition: DocumentedDefinition) -> Iterator[Problem]:
    if definition.is_skipped or not (function := definition.function):
        return
    from trueup.docstrings.signatures.results import uncaught_exceptions

    docstrings = [each for each in (definition, definition.partner) if each]
    anywhere = {word for each in docstrings for word in re.findall(r"\w+", each.literal.value)}
    listed = {word for each in docstrings for part in each.sections("raises") for word in re.findall(r"\w+", part.text)}
    at = next((section.title for section in definition.sections("raises")), definition.summary)
    raised = {last_name(cls): bases for cls, bases in uncaught_exceptions(function, definition.context)}
    for name, bases in raised.items():
        if name != "NotImplementedError" and name not in anywhere and bases.isdisjoint(listed):
            yield from definition.report(missing_raise(owner=definition.name, name=name), at._replace(text=name))
