from __future__ import annotations

import ast
import re
from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING

from trueup.diagnostics import Example, rule
from trueup.docstrings.parsing.titles import LISTS_ARGUMENTS
from trueup.editing.edits import Declined, Repair
from trueup.engine.checker import Problem, check

if TYPE_CHECKING:
    from trueup.docstrings.arguments import ArgumentComparison
    from trueup.docstrings.definition import DocumentedDefinition
    from trueup.docstrings.parsing.entries import DocName
    from trueup.docstrings.signatures.signature import CallParameter


@rule(
    "TD001",
    "stale-argument",
    summary="A docstring lists an argument that no caller can pass",
    description="""
        Readers who follow the docstring get a TypeError. Nothing is reported where the name may be accepted: by
        `**kwargs`, by `*args`, or by a base class or decorator that trueup cannot see into.

        `--fix` renames an entry that differs from an undocumented argument only in spelling: a typo, letter case, a
        plural or separators. `--unsafe-fixes` also makes renames that are only likely. It deletes a stale entry if
        every argument is documented, the code does not use the name as a key, and no wrapper in the project may
        take it.
        """,
    message="`{name}` is documented, but `{owner}` takes no such argument",
    help="rename or delete the entry",
    examples=[
        Example(
            bad='''
                def fill(shape, color):
                    """Paint a shape.

                    Args:
                        shape: What to paint.
                        colour: The ink to use.
                    """
                ''',
            good='''
                def fill(shape, color):
                    """Paint a shape.

                    Args:
                        shape: What to paint.
                        color: The ink to use.
                    """
                ''',
            fixed=True,
        ),
    ],
)
def stale_argument(*, name: str, owner: str) -> None: ...


@check(stale_argument, trigger=LISTS_ARGUMENTS)
def find(definition: DocumentedDefinition) -> Iterator[Problem]:
    if not (arguments := definition.arguments) or not arguments.stale:
        return
    from trueup.docstrings.fixing.deletion import EntryDeletions

    listed, renames = arguments.listed, arguments.renames
    # While any parameter has no entry, a stale one may be its entry, and must not be deleted.
    taken = {"self", "cls", *arguments.documented, *(renaming.new for renaming in renames.values())}
    candidates = [each for name, each in arguments.signature.parameters.items() if name not in taken]
    may_delete = definition.context.unsafe_fixes and not candidates
    guesses = [name for name in arguments.stale if (not renames[name].is_certain if name in renames else may_delete)]
    wrappers = _wrappers(definition, guesses) if definition.context.unsafe_fixes else {}
    keys = _strings_in_code(definition).intersection(name.text for name in arguments.stale)
    unmatched = (name for name in guesses if name not in renames and name not in wrappers and name.text not in keys)
    doomed = {name: listed.with_type_fields(name) for name in unmatched}
    deletions = EntryDeletions(definition.literal, listed, doomed)

    for name in arguments.stale:
        report = partial(definition.report, stale_argument(name=name.starred, owner=definition.name), name)
        if name in wrappers:
            yield from report(help=f"not fixed: {wrappers[name]} may wrap `{definition.name}` in code that takes it")
        elif name in renames:
            yield from report(partial(_rename, definition, arguments, name))
        elif name in doomed:
            yield from report(partial(deletions.repair, name))
        elif candidates:
            yield from report(help=_suggestion(candidates))
        elif name.text in keys:
            yield from report(help="the code uses it as a key; describe it outside the list of arguments")
        else:
            yield from report(
                help="delete the entry; `--fix --unsafe-fixes` does so unless a wrapper may take the argument"
            )


def _strings_in_code(definition: DocumentedDefinition) -> set[object]:
    """An entry may describe a key, as `page` does for `request.args["page"]`."""
    return {node.value for node in ast.walk(definition.node) if isinstance(node, ast.Constant)}


def _suggestion(candidates: list[CallParameter]) -> str:
    """Name the undocumented arguments, but not those that are only tolerated, such as a method's in its class."""
    names = [f"`{parameter.name}`" for parameter in candidates if parameter.expected]
    if not names:
        return ""
    which = names[0] if len(names) == 1 else f"one of {', '.join(names[:6])}"
    return f"rename it if it means {which}, or else delete it"


def _wrappers(definition: DocumentedDefinition, names: list[DocName]) -> dict[DocName, str]:
    """The file that may give each name a meaning. This reads the whole project."""
    from trueup.docstrings.signatures.wrapper_search import file_that_may_take

    found = {name: file_that_may_take(name.text, definition.scope, definition.context) for name in names}
    return {name: path.name for name, path in found.items() if path}


def _rename(definition: DocumentedDefinition, arguments: ArgumentComparison, old: DocName) -> Repair:
    from trueup.docstrings.fixing.readback import confirm

    literal, listed = definition.literal, arguments.listed
    new, is_certain = arguments.renames[old]
    if new in listed.type_fields and old.text in listed.type_fields:
        raise Declined(f"`{new}` has a type field of its own")
    names, edits = listed.with_type_fields(old), []
    for name in names:
        # In reStructuredText a final underscore makes a link, so it is escaped where the old name's was.
        escape = re.search(r"\\+(?=_$)", literal.written(name.start, name.end))
        text = f"{new[:-1]}{escape[0]}_" if escape and new.endswith("_") else new
        edits.append(literal.edit(name.start, name.end, text))
    confirm(literal, listed, edits, dict.fromkeys(names, new))
    return Repair(
        f"rename the entry to `{new}`{'' if is_certain else ', if it describes that'}", tuple(edits), is_certain
    )
