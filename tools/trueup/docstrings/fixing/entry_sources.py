"""Find the entry that another docstring has for an argument, and make sure that it holds here too."""

from __future__ import annotations

import ast
import re
from collections.abc import Mapping
from functools import cache
from typing import NamedTuple

from trueup.analysis.scopes import Scope
from trueup.docstrings.definition import DocumentedDefinition
from trueup.docstrings.fixing.reordering import REFERS_BY_PLACE
from trueup.docstrings.fixing.spelling import same_letters, share_a_word
from trueup.docstrings.parsing.entries import DocEntry
from trueup.docstrings.signatures.callees import constructor_of
from trueup.docstrings.signatures.classes import class_signature
from trueup.docstrings.signatures.forwarding import ignores, receivers, refuses, stores
from trueup.docstrings.signatures.members import overridden_methods
from trueup.docstrings.signatures.signature import CallParameter, own_method
from trueup.docstrings.signatures.types import contradicts
from trueup.editing.edits import Declined
from trueup.engine.checker import Context

_MOST_CALLS = 6
"""Through how many functions that do not document an argument it is followed."""
# `.. versionadded:: 2.0` with the lines indented below it, which is the other function's history.
_VERSION_NOTE = re.compile(r"\n\s*?^([ \t]*)\.\. version(?:added|changed)::.*(?:\n\s*?^\1[ \t]+\S.*)*", re.MULTILINE)
# What only makes sense in its own docstring: "see Notes", `[1]_`, a named link, a directive, a doctest, `%(common)s`.
_BOUND_TO_ITS_PLACE = re.compile(
    r"\b(?:above|below|Notes?\b(?!:| that)|Examples?\b(?!:)|[Tt]his (?:function|method|class))"
    r"|(?i:\bsee (?:the )?(?:notes?|examples?|references?)\b)"
    r"|\]_|\w`_|\.\. \w|>>>|%\(|\{\w*\}|# noqa"
)
_MISPLACED_TYPE = re.compile(r"\((.+?)\):\s+(\S.*)", re.DOTALL)  # in `stream: (TextIO, optional): Where.`
_SPEAKS_OF_DEFAULT = re.compile(r"default|optional|\bNone\b|\bnot (?:given|provided|specified|set)|omitted", re.I)
_PLACEHOLDER = re.compile(r"\b(?:todo|tbd|fixme|xxx|_description_)\b", re.IGNORECASE)
_IS_NOT_USED = re.compile(r"\b(?:ignored|unused|not used|deprecated|no effect|compatibility)\b", re.IGNORECASE)


class CopiedEntry(NamedTuple):
    type: str
    description: str
    origin: str
    """The definition that it comes from."""
    name: str
    """What the argument is called there."""
    parameters: Mapping[str, CallParameter]
    """All the parameters there."""
    is_only_use: bool = True
    """Whether the argument is passed on to there, and nothing else is done with it."""


def entry_for(parameter: CallParameter, definition: DocumentedDefinition) -> CopiedEntry | None:
    """The entry of the method that is overridden, or else of the functions to which the argument is passed on."""
    _require_no_namesake(parameter, definition)
    entry = _Search(definition.context).behind(definition.scope, parameter.name, _MOST_CALLS)
    if not entry or not (text := _VERSION_NOTE.sub("", entry.description).strip()):
        return None
    entry = entry._replace(description=text)
    _require_true(entry, parameter, definition)
    return entry


def _require_no_namesake(parameter: CallParameter, definition: DocumentedDefinition) -> None:
    """With `**kwargs`, the entry `instruments` is not stale, and yet it may be the one for `instrument`."""
    assert definition.arguments
    for name in definition.arguments.listed.names():
        is_extra = name.text not in definition.arguments.signature.parameters
        if is_extra and (same_letters(name.text, parameter.name) or share_a_word(name.text, parameter.name)):
            raise Declined(f"the entry for `{name.text}` may describe it")


class _Search:
    def __init__(self, context: Context) -> None:
        self._context = context
        self.behind = cache(self._behind)  # many paths may lead to one function

    def _behind(self, definition: Scope, name: str, calls_left: int) -> CopiedEntry | None:
        """The entry for an argument of a definition that has none itself."""
        function = constructor_of(definition, self._context)
        if function and refuses(function, name):
            raise Declined("the argument is refused here, so another function's entry would not hold")
        if function and ignores(function, name):
            return None
        entry = self._inherited(definition, name)
        return self._passed_on(function, name, calls_left) if function and not entry else entry

    def _inherited(self, definition: Scope, name: str) -> CopiedEntry | None:
        if isinstance(definition.node, ast.ClassDef):
            bases = [] if own_method(definition, "__init__") else self._context.names.mro(definition)[1:]
            entries = (self._own(base, name) for base in bases if isinstance(base, Scope))
            return next(filter(None, entries), None)
        if definition.symbol.endswith((".__init__", ".__new__")):  # may give a name another meaning than its base does
            return self._of_attribute(definition.parent, name)
        entries = (self._own(method, name) for method in overridden_methods(definition, self._context))
        entry = next(filter(None, entries), None)
        return entry and entry._replace(is_only_use=False)

    def _passed_on(self, function: Scope, name: str, calls_left: int) -> CopiedEntry | None:
        uses = receivers(function, name, self._context)
        # A helper's entry says what that helper does, which is the whole truth only if nothing else uses the argument.
        followed = [use for use in uses if use and use.takes_over and (use.name == name or len(uses) == 1)]
        if all(use and use.name == name for use in uses):
            followed = [use for use in uses if use]
        entries = []
        for use in followed:
            entry = self._own(use.definition, use.name)
            if not entry and calls_left:
                entry = self.behind(use.definition, use.name, calls_left - 1)
            if entry:
                entries.append(entry)
        if len({tuple(entry.description.split()) for entry in entries}) > 1:
            raise Declined("it is passed to functions that describe it differently")
        is_only_use = len(entries) == len(uses) and all(entry.is_only_use for entry in entries)
        return entries[0]._replace(is_only_use=is_only_use) if entries else None

    def _own(self, owner: Scope, name: str) -> CopiedEntry | None:
        """The entry that a definition has. For a class or a constructor, either docstring may have it."""
        scopes: list[Scope | None] = [owner]
        cls = None
        if isinstance(owner.node, ast.ClassDef):
            cls, scopes = owner, [owner, own_method(owner, "__init__")]
        elif owner.symbol.endswith(".__init__"):
            cls, scopes = owner.parent, [owner, owner.parent]
        for scope in scopes:
            source = DocumentedDefinition.of(scope, self._context)
            if not source or not source.arguments:
                continue
            listed, parameters = source.arguments.listed, source.arguments.signature.parameters
            for entry in listed.entries():
                if _describes(entry, name) and not listed.runs_on(entry):
                    misplaced = _MISPLACED_TYPE.fullmatch(entry.description)
                    its_type, text = (
                        misplaced.groups() if misplaced else (listed.type_of(entry.names[0]), entry.description)
                    )
                    return CopiedEntry(its_type, text, source.scope.symbol, name, parameters)
        return self._of_attribute(cls, name)

    def _of_attribute(self, cls: Scope | None, name: str) -> CopiedEntry | None:
        """A class's entry for the attribute in which its constructor, written or generated, keeps an argument."""
        source = DocumentedDefinition.of(cls, self._context)
        if not source or not source.is_class:
            return None
        for section in source.sections("attributes"):
            for entry in (entry for entry in section.attributes if _describes(entry, name)):
                init, signature = own_method(source.scope, "__init__"), class_signature(source.scope, self._context)
                if signature and name in signature.expected and (not init or stores(init, name)):
                    return CopiedEntry(entry.type, entry.description, source.scope.symbol, name, signature.parameters)
        return None


def _describes(entry: DocEntry, name: str) -> bool:
    """Whether an entry has a description of this argument, whole and alone."""
    return [(each.starred, each.is_part) for each in entry.names] == [(name, False)] and bool(entry.description)


def _require_true(entry: CopiedEntry, parameter: CallParameter, target: DocumentedDefinition) -> None:
    assert target.arguments
    where, text = f"the entry in `{entry.origin}`", entry.description
    if _BOUND_TO_ITS_PLACE.search(text) or REFERS_BY_PLACE.search(text) or _PLACEHOLDER.search(text):
        raise Declined(f"{where} may hold only there")
    if not entry.is_only_use and _IS_NOT_USED.search(text):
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
    if entry.name != parameter.name and parameter.name in entry.parameters:  # it may be passed in the wrong position
        raise Declined(f"{where} is for `{entry.name}`, although `{parameter.name}` is an argument there too")
    if contradicts(entry.type, parameter, target.context):
        raise Declined(f"{where} has another type")
