from __future__ import annotations

import re
from collections.abc import Iterator
from typing import TYPE_CHECKING

from trueup.diagnostics import Example, rule
from trueup.engine.checker import Problem, check, on_words

if TYPE_CHECKING:
    from trueup.docstrings.definition import DocumentedDefinition


_EMPTY = r"(?i)(?:_type_: )?\W*(?:_description_|description|todo|tbd|fixme|xxx)?\W*"


@rule(
    "TD015",
    "empty-description",
    summary="An entry or section has no description",
    description="""
        Covers arguments, and the sections on results and exceptions. What an editor's template leaves behind, such as
        `_description_` or `TODO`, counts as empty.
        """,
    message="`{name}` has no description",
    help="describe it",
    default=False,
    examples=[
        Example(
            bad='''
                def wait(seconds):
                    """Sleep.

                    :param seconds:
                    """
                ''',
            good='''
                def wait(seconds):
                    """Sleep.

                    :param seconds: For how long.
                    """
                ''',
        ),
    ],
)
def empty_description(*, name: str) -> None: ...


@check(empty_description, trigger=on_words("def ", "class "))
def find(definition: DocumentedDefinition) -> Iterator[Problem]:
    empty = []
    if arguments := definition.arguments:
        listed = arguments.listed
        for entry in listed.entries():
            # In NumPy style, `x : the left end of it` has its description where the type belongs.
            is_described_as_type = len(entry.type.split()) > 3 and not re.search(r"[][{(,]| or ", entry.type)
            if re.fullmatch(_EMPTY, entry.description) and not listed.runs_on(entry) and not is_described_as_type:
                empty.append(entry.names[0])
    for kind in ("returns", "yields", "raises"):
        sections = definition.sections(kind)
        if not any(re.match(r"\W*None\W*$", section.text) for section in sections):
            empty += [
                section.title
                for section in sections
                if re.fullmatch(_EMPTY, section.text) and "type" not in section.title.text
            ]
    for name in empty:
        yield from definition.report(empty_description(name=name.starred), name)
