from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from trueup.diagnostics import Example, rule
from trueup.docstrings.parsing.titles import on_heading
from trueup.engine.checker import Problem, check

if TYPE_CHECKING:
    from trueup.docstrings.definition import DocumentedDefinition

_LONG_LIST = 5


@rule(
    "TD009",
    "stale-attribute",
    summary="A class's docstring lists an attribute that is never defined",
    description="""
        Readers who follow the docstring get an AttributeError. An attribute counts as defined if the class, a base or a
        subclass has it, or if any code in the project assigns an attribute of that name. A class is passed over if it
        may make attributes up: by `__getattr__` or `setattr`, or through a base, metaclass or decorator that trueup
        cannot see into. So is a list that seems to describe keys: the class has `__setitem__`, or the list is long and
        most of its names are unknown.
        """,
    message="`{name}` is documented, but `{owner}` has no such attribute",
    help="rename or delete the entry",
    examples=[
        Example(
            bad='''
                class Square:
                    """A square.

                    Attributes:
                        length: Of each side.
                    """

                    def __init__(self, side):
                        self.side = side
                ''',
            good='''
                class Square:
                    """A square.

                    Attributes:
                        side: The length of each.
                    """

                    def __init__(self, side):
                        self.side = side
                ''',
        ),
    ],
)
def stale_attribute(*, name: str, owner: str) -> None: ...


@check(stale_attribute, trigger=on_heading(r"Attributes|[:@][ic]?var\b"))
def find(definition: DocumentedDefinition) -> Iterator[Problem]:
    if not definition.is_class:
        return
    from trueup.docstrings.signatures.members import may_have_attribute

    for section in definition.sections("attributes"):
        listed = (name for entry in section.attributes for name in entry.names)
        names = [name for name in listed if not name.stars and not name.text.endswith("__")]
        unknown = [name for name in names if not may_have_attribute(definition.scope, name.text, definition.context)]
        if len(unknown) < _LONG_LIST or len(unknown) <= len(names) / 2:
            for name in unknown:
                yield from definition.report(stale_attribute(name=name.text, owner=definition.name), name)
