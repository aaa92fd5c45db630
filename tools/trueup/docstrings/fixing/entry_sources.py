"""Find the entry that another docstring has for an argument, and make sure that it holds here too."""

from __future__ import annotations

import ast
import re
from collections.abc import Mapping
from typing import NamedTuple

from trueup.analysis.scopes import Scope
from trueup.docstrings.definition import DocumentedDefinition
from trueup.docstrings.fixing.reordering import REFERS_BY_PLACE
from trueup.docstrings.signatures.forwarding import constructor_of, receivers, refuses
from trueup.docstrings.signatures.members import overridden_methods
from trueup.docstrings.signatures.signature import CallParameter, own_method
from trueup.docstrings.signatures.types import contradicts
from trueup.editing.edits import Declined
from trueup.engine.checker import Context

_MOST_CALLS = 3
"""Through how many functions that do not document an argument it is followed."""
# What only makes sense in its own docstring: "see Notes", `[1]_`, `.. versionadded::`, `%(common)s`, a doctest.
_BOUND_TO_ITS_PLACE = re.compile(
    r"\b(?:above|below|Notes?\b(?!:| that)|Examples?\b(?!:)|[Tt]his (?:function|method|class))"
    r"|\]_|\.\. \w|>>>|%\(|\{\w*\}"
)
_MISPLACED_TYPE = re.compile(r"\((.+?)\):\s+(\S.*)", re.DOTALL)  # in `stream: (TextIO, optional): Where.`
_SPEAKS_OF_DEFAULT = re.compile(r"default|optional|\bNone\b|\bnot (?:given|provided|specified|set)|omitted", re.I)
_IS_NOT_USED = re.compile(
    r"\b(?:ignored|unused|not used|deprecated|no effect|compatibility|todo|fixme|_description_)\b", re.IGNORECASE
)


class CopiedEntry(NamedTuple):
    type: str
    description: str
    origin: str
    """The definition that it comes from."""
    name: str
    """What the argument is called there."""
    parameters: Mapping[str, CallParameter]
    """All the parameters there."""


def entry_for(parameter: CallParameter, definition: DocumentedDefinition) -> CopiedEntry | None:
    """The entry of the method that is overridden, or else of the functions to which the argument is passed on."""
    entry = _entry_behind(definition.scope, parameter.name, definition.context, _MOST_CALLS)
    if entry:
        _require_true(entry, parameter, definition)
    return entry


def _entry_behind(definition: Scope, name: str, context: Context, calls_left: int) -> CopiedEntry | None:
    function = constructor_of(definition, context)
    if function and refuses(function, name):
        raise Declined("the argument is refused here, so another function's entry would not hold")
    if isinstance(definition.node, ast.ClassDef):
        owners = [] if own_method(definition, "__init__") else context.names.mro(definition)[1:]
    else:  # a constructor is free to give a name another meaning than its base does
        owners = (
            [] if definition.symbol.endswith((".__init__", ".__new__")) else [*overridden_methods(definition, context)]
        )
    for owner in owners:
        if isinstance(owner, Scope) and (entry := _own_entry(owner, name, context)):
            return entry

    uses = receivers(function, name, context) if function else []
    # A helper's entry says what that helper does, which is the whole truth only if nothing else uses the argument.
    followed = [use for use in uses if use and use.takes_over and (use.name == name or len(uses) == 1)]
    if all(use and use.name == name for use in uses):
        followed = [use for use in uses if use]
    entries = []
    for use in followed:
        entry = _own_entry(use.definition, use.name, context)
        if not entry and calls_left:
            entry = _entry_behind(use.definition, use.name, context, calls_left - 1)
        if entry:
            entries.append(entry)
    if len({tuple(entry.description.split()) for entry in entries}) > 1:
        raise Declined("it is passed to functions that describe it differently")
    return entries[0] if entries else None


def _own_entry(owner: Scope, name: str, context: Context) -> CopiedEntry | None:
    """The entry that a definition has for an argument. For a class or a constructor, either docstring may have it."""
    partner = owner.parent if owner.symbol.endswith(".__init__") else None
    if isinstance(owner.node, ast.ClassDef):
        partner = own_method(owner, "__init__")
    for scope in (owner, partner):
        source = DocumentedDefinition.of(scope, context)
        if not source or not source.arguments:
            continue
        listed, parameters = source.arguments.listed, source.arguments.signature.parameters
        for found in listed.names():
            entry = listed.entry_of[found]
            is_its_own = len(entry.names) == 1 and not found.is_part and not found.stars
            if found.text == name and is_its_own and entry.description and not listed.runs_on(entry):
                misplaced = _MISPLACED_TYPE.fullmatch(entry.description)
                documented_type, text = misplaced.groups() if misplaced else (listed.type_of(found), entry.description)
                return CopiedEntry(documented_type, text, source.scope.symbol, name, parameters)
    return None


def _require_true(entry: CopiedEntry, parameter: CallParameter, target: DocumentedDefinition) -> None:
    assert target.arguments
    where, text = f"the entry in `{entry.origin}`", entry.description
    if _BOUND_TO_ITS_PLACE.search(text) or REFERS_BY_PLACE.search(text) or _IS_NOT_USED.search(text):
        raise Declined(f"{where} may hold only there")
    for other in entry.parameters.keys() - target.arguments.signature.parameters.keys():
        is_no_word = "_" in other or (len(other) == 1 and other not in "aAI")
        if re.search(rf"\b{other}\b" if is_no_word else rf"[`'\"*{{]{other}\b|\b{other} ?=", text):
            raise Declined(f"{where} speaks of `{other}`, which is no argument here")
    defaults = {
        each and each.default and ast.dump(each.default) for each in (entry.parameters.get(entry.name), parameter)
    }
    if len(defaults) > 1 and _SPEAKS_OF_DEFAULT.search(f"{entry.type} {text}"):
        raise Declined(f"{where} speaks of a default, which differs here")
    if contradicts(entry.type, parameter, target.context):
        raise Declined(f"{where} has another type")
