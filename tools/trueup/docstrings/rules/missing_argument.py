from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from trueup.diagnostics import Example, rule
from trueup.docstrings.parsing.titles import LISTS_ARGUMENTS
from trueup.docstrings.rules.stale_argument import stale_argument
from trueup.engine.checker import Problem, check

if TYPE_CHECKING:
    from trueup.docstrings.definition import DocumentedDefinition


@rule(
    "TD003",
    "missing-argument",
    summary="A docstring lists some arguments and leaves one out",
    description="""
        A list of arguments reads as complete. A docstring that lists none is not reported. Nor are `self`, `*args`,
        `**kwargs`, names that start with an underscore, inherited dataclass fields, fields that are described where
        they are declared, arguments that a decorator fills in, or a docstring that refers elsewhere for the rest.
        """,
    message="`{name}` is an argument of `{owner}`, but is not documented",
    help="add an entry for it",
    examples=[
        Example(
            bad='''
                def fetch(url, timeout=10):
                    """Download a page.

                    Args:
                        url: Its address.
                    """
                ''',
            good='''
                def fetch(url, timeout=10):
                    """Download a page.

                    Args:
                        url: Its address.
                        timeout: Seconds to wait.
                    """
                ''',
        ),
    ],
)
def missing_argument(*, name: str, owner: str) -> None: ...


@check(missing_argument, trigger=LISTS_ARGUMENTS)
def find(definition: DocumentedDefinition) -> Iterator[Problem]:
    arguments = definition.arguments
    if not arguments or not arguments.documented or not arguments.undocumented:
        return
    from trueup.docstrings.signatures.dataclass_fields import is_described_in_place

    listed = arguments.listed
    if listed.is_template or listed.refers_elsewhere:
        return
    # A typo is reported once, as a stale entry.
    renames = arguments.renames.values() if definition.context.enabled(stale_argument) else ()
    misspelt = {renaming.new for renaming in renames if renaming.is_certain}
    section = next(section for section in listed.sections if any(entry.names for entry in section.entries))
    start = section.start if section.title else listed.entries()[0].start
    end = start + len(section.title or listed.outline.value[start:].split(None, 1)[0])
    for parameter in arguments.undocumented:
        if not (parameter.name.startswith("_") or parameter.name in misspelt or is_described_in_place(parameter)):
            at = listed.names()[0]._replace(text=parameter.name, start=start, end=end)
            yield from definition.report(missing_argument(name=parameter.name, owner=definition.name), at)
