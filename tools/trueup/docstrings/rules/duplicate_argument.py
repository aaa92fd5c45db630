from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING

from trueup.diagnostics import Example, rule
from trueup.docstrings.parsing.titles import LISTS_ARGUMENTS
from trueup.engine.checker import Problem, check

if TYPE_CHECKING:
    from trueup.docstrings.arguments import ArgumentComparison
    from trueup.docstrings.definition import DocumentedDefinition
    from trueup.docstrings.parsing.entries import DocName


@rule(
    "TD002",
    "duplicate-argument",
    summary="A docstring lists an argument twice",
    description="""
        One of the two is usually a copied line that was meant for another argument. `--unsafe-fixes` deletes an exact
        copy if every argument is documented.
        """,
    message="`{name}` is documented more than once",
    help="merge the entries, or rename one of them",
    examples=[
        Example(
            bad='''
                def move(x, y):
                    """Move the pen.

                    :param x: Distance across.
                    :param x: Distance down.
                    """
                ''',
            good='''
                def move(x, y):
                    """Move the pen.

                    :param x: Distance across.
                    :param y: Distance down.
                    """
                ''',
        ),
    ],
)
def duplicate_argument(*, name: str) -> None: ...


@check(duplicate_argument, trigger=LISTS_ARGUMENTS)
def find(definition: DocumentedDefinition) -> Iterator[Problem]:
    arguments = definition.arguments
    if not arguments or len(arguments.documented) == len(arguments.listed.names()):
        return
    from trueup.docstrings.fixing.deletion import EntryDeletions

    repeated = dict(_repeated_names(arguments))
    # An exact copy may have been meant for an argument that has no entry.
    copies = {name: [name] for name, is_copy in repeated.items() if is_copy and not arguments.undocumented}
    deletions = EntryDeletions(definition.literal, arguments.listed, copies)
    advice = ""
    if len(arguments.undocumented) == 1:
        advice = f"merge the two entries, or rename one if it means `{arguments.undocumented[0].name}`"
    for name in repeated:
        fix = partial(deletions.repair, name) if name in copies else None
        yield from definition.report(duplicate_argument(name=name.starred), name, fix, advice)


def _repeated_names(arguments: ArgumentComparison) -> Iterator[tuple[DocName, bool]]:
    """Each name that has an entry further up, and whether its own entry is an exact copy of that."""
    first_entries: dict[str, str] = {}
    titles: set[str] = set()
    for section in arguments.listed.sections:
        if section.title and section.title in titles:  # a second `Args` describes another way to call the function
            first_entries, titles = {}, set()
        titles.add(section.title)
        for entry in (entry for entry in section.entries if entry.kind == "argument"):
            text = arguments.listed.outline.value[entry.start : entry.end]
            if not entry.description and len(entry.names) > 1:  # a sentence that ends in a list of names
                continue
            for name in (name for name in entry.names if not name.is_part):
                parameter = arguments.signature.parameters.get(name.text)
                key = name.text if parameter and parameter.stars else name.starred  # `args` may stand for `*args`
                is_copy = first_entries.get(key) == text and len(entry.names) == 1
                if key in first_entries and (is_copy or name.stars != 2):  # `**kwargs` may head several groups of keys
                    yield name, is_copy
                first_entries.setdefault(key, text)
