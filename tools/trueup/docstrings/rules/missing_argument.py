from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache, partial
from typing import TYPE_CHECKING

from trueup.diagnostics import Example, rule
from trueup.docstrings.parsing.titles import LISTS_ARGUMENTS
from trueup.docstrings.rules.stale_argument import stale_argument
from trueup.editing.edits import Declined, Repair
from trueup.engine.checker import Problem, check

if TYPE_CHECKING:
    from trueup.docstrings.definition import DocumentedDefinition
    from trueup.docstrings.signatures.signature import CallParameter
    from trueup.syntax.documents import Edit


@rule(
    "TD003",
    "missing-argument",
    summary="A docstring lists some arguments and leaves one out",
    description="""
        A list of arguments reads as complete. A docstring that lists none is not reported, nor one that refers
        elsewhere for the rest. Nor are `self`, `*args`, `**kwargs`, private functions and arguments, inherited fields,
        fields that are described where they are declared, arguments that a decorator fills in, or those whose default
        is a marker such as `DEPRECATED`.

        `--fix --unsafe-fixes` copies the entry from the method that this one overrides, from the function or base
        constructor to which the argument is passed on unchanged, or from the attribute that keeps it. It never writes
        a placeholder.
        """,
    message="`{name}` is an argument of `{owner}`, but is not documented",
    group_message="{names} are arguments of `{symbol}`, but are not documented",
    help="add an entry; `--fix --unsafe-fixes` tries to copy one from another docstring",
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
    arguments = None if definition.is_skipped else definition.arguments
    if not arguments or not arguments.documented or not arguments.undocumented:
        return
    from trueup.docstrings.parsing.entries import DocName
    from trueup.docstrings.signatures.dataclass_fields import is_described_in_place

    listed = arguments.listed
    if listed.is_template or listed.refers_elsewhere:
        return
    # A typo is reported once, as a stale entry.
    renames = arguments.renames.values() if definition.context.enabled(stale_argument) else ()
    misspelt = {renaming.new for renaming in renames if renaming.is_certain}
    missing = [
        parameter
        for parameter in arguments.undocumented
        if not (definition.skips(parameter.name) or parameter.name in misspelt or is_described_in_place(parameter))
    ]
    section = next(section for section in listed.sections if any(entry.names for entry in section.entries))
    start = section.start if section.title else listed.entries()[0].start
    heading = DocName.at(section.title or listed.outline.value[start:].split(None, 1)[0], start)
    # Following each argument takes time. And while an entry is stale, it may be the one that seems to be missing.
    fixes = _fixes(definition, missing) if definition.context.unsafe_fixes and not arguments.stale else {}
    for parameter in missing:
        message = missing_argument(name=parameter.name, owner=definition.name)
        for problem in definition.report(message, heading._replace(text=parameter.name), fixes.get(parameter.name)):
            yield problem._replace(group=problem.span[0])


def _fixes(definition: DocumentedDefinition, missing: list[CallParameter]) -> dict[str, Callable[[], Repair | None]]:
    from trueup.docstrings.fixing.entry_sources import entry_for
    from trueup.docstrings.fixing.insertion import insert_entries

    find_entry = cache(partial(entry_for, definition=definition))

    @cache
    def edits() -> dict[str, Edit]:
        entries = {}
        for parameter in missing:
            with suppress(Declined):
                if entry := find_entry(parameter):
                    entries[parameter.name] = entry
        return insert_entries(definition, entries)

    def fix(parameter: CallParameter) -> Repair | None:
        entry = find_entry(parameter)
        return entry and Repair(f"copy the entry from `{entry.origin}`", (edits()[parameter.name],), safe=False)

    return {parameter.name: partial(fix, parameter) for parameter in missing}
