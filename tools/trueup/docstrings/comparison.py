"""One docstring against one signature: the findings of all six rules."""

from __future__ import annotations

import ast
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from functools import cached_property

from trueup.analysis.scopes import Scope
from trueup.diagnostics import AnyRule, Message
from trueup.docstrings import rewrites, rules
from trueup.docstrings.entries import Name, Section
from trueup.docstrings.literal import DocstringLiteral
from trueup.docstrings.outline import Outline
from trueup.docstrings.records import is_described_in_place
from trueup.docstrings.renames import Rename, find_renames
from trueup.docstrings.rewrites import Splice, Unfixable
from trueup.docstrings.signature import Parameter, Signature
from trueup.editing.edits import Repair
from trueup.engine.checker import Context, Problem


class Comparison:
    """Compares a docstring with a signature.

    Args:
        scope: The definition.
        literal: Its docstring.
        outline: What that lists.
        signature: What its callers can pass.
        elsewhere: Names that count as documented although they have no entry here.
        context: The run's settings.
    """

    def __init__(
        self,
        scope: Scope,
        literal: DocstringLiteral,
        outline: Outline,
        signature: Signature,
        elsewhere: Collection[str],
        context: Context,
    ) -> None:
        self._scope = scope
        self._literal = literal
        self._outline = outline
        self._signature = signature
        self._context = context
        self._listed = [(entry, name) for entry in outline.entries() for name in entry.names]
        self._type_fields: dict[str, list[Name]] = {}
        for entry in outline.entries("type"):
            for name in entry.names:
                self._type_fields.setdefault(name.text, []).append(name)
        self._documented = {name.text for _, name in self._listed}
        expected = (p for p in signature.parameters.values() if p.expected and not p.stars)
        absent = (p for p in expected if p.name not in self._documented and p.name not in elsewhere)
        self._unlisted = [parameter for parameter in absent if parameter.name not in outline.mentioned]

    def problems(self) -> Iterator[Problem]:
        finders: list[tuple[AnyRule, Callable[[], Iterator[Problem]]]] = [
            (rules.stale_argument, self._stale),
            (rules.duplicate_argument, self._duplicates),
            (rules.missing_argument, self._missing),
            (rules.argument_order, self._order),
            (rules.type_mismatch, self._types),
            (rules.default_mismatch, self._defaults),
        ]
        for rule, find in finders:
            if self._context.enabled(rule):
                yield from find()

    def _problem(self, message: Message, at: Name, repair: Repair | None = None, help: str = "") -> Problem:
        span = self._literal.span(at.start, at.end)
        return Problem(message, span, self._scope.symbol, at.text, repair, help, [self._literal.node.end_lineno or 0])

    @property
    def _owner(self) -> str:
        return str(getattr(self._scope.node, "name", ""))

    @cached_property
    def _documented_types(self) -> dict[Name, str]:
        fields = {name.text: entry.type for entry in self._outline.entries("type") for name in entry.names}
        return {name: entry.type or fields.get(name.text, "") for entry, name in self._listed}

    def _repairs(
        self, splices: Mapping[Name, Sequence[Splice]], outcomes: Mapping[Name, str | None], title: str, safe: bool
    ) -> dict[Name, Repair]:
        """One repair for each name, once all of them together have been read back."""
        from trueup.docstrings import readback

        every = [splice for own in splices.values() for splice in own]
        readback.confirm(self._literal, self._outline, self._signature.parameters, every, outcomes)
        return {
            name: Repair(title.format(new=outcomes.get(name)), readback.to_edits(self._literal, own), safe)
            for name, own in splices.items()
        }

    @cached_property
    def _stale_names(self) -> list[Name]:
        accepts = self._signature.accepts
        stale = [name for _, name in self._listed if not accepts(name.text, name.stars)]
        if self._listed and self._type_fields and not isinstance(self._scope.node, ast.ClassDef):
            described = self._documented | self._outline.attributes
            orphans = (names[0] for text, names in self._type_fields.items() if text not in described)
            stale += [name for name in orphans if not accepts(name.text, name.stars) and name.text != "return"]
        return stale

    def _stale(self) -> Iterator[Problem]:
        if not (stale := self._stale_names):
            return
        reasons: dict[Name, str] = {}
        pairs = self._pairs
        taken = {"self", "cls", *self._documented, *(rename.new for rename in pairs.values())}
        undocumented = [name for name in self._signature.parameters if name not in taken]
        deletable = [] if undocumented else [name for name in stale if name not in pairs]
        if self._context.unsafe_fixes:  # the search reads the whole project
            from trueup.docstrings.wrapped_elsewhere import file_that_may_take

            for name in [*deletable, *(name for name, rename in pairs.items() if not rename.is_certain)]:
                if source := file_that_may_take(name.text, self._scope, self._context):
                    reasons[name] = f"{source.path.name} may wrap `{self._owner}` in something that takes it"
        repairs = self._renames({name: pairs[name] for name in pairs if name not in reasons}, reasons)
        if self._context.unsafe_fixes:
            repairs |= self._deletions([name for name in deletable if name not in reasons], reasons)
        others = ", ".join(f"`{name}`" for name in undocumented[:6])
        for name in stale:
            advice = ""
            if name in reasons:
                advice = f"not fixed, because {reasons[name]}"
            elif name not in pairs and others:
                advice = f"rename it if it means {'one of ' * (len(undocumented) > 1)}{others}, or else delete it"
            elif name not in repairs:
                advice = "delete the entry; `--fix --unsafe-fixes` does so unless a wrapper may take the argument"
            message = rules.stale_argument(name=name.starred, owner=self._owner)
            yield self._problem(message, name, repairs.get(name), advice)

    def _with_type_fields(self, name: Name) -> list[Name]:
        return list(dict.fromkeys([name, *self._type_fields.get(name.text, ())]))

    @cached_property
    def _pairs(self) -> dict[Name, Rename]:
        if not self._unlisted or not self._stale_names or self._outline.is_template:
            return {}
        types = self._documented_types
        stale = [name for name in self._stale_names if name in types]
        return find_renames(self._listed, stale, self._unlisted, self._signature, types, self._context)

    def _renames(self, found: Mapping[Name, Rename], reasons: dict[Name, str]) -> dict[Name, Repair]:
        renames = {
            old: new
            for old, (new, _) in found.items()
            if not (new in self._type_fields and old.text in self._type_fields)
        }
        outcomes = {name: new for old, new in renames.items() for name in self._with_type_fields(old)}
        splices = {
            old: [rewrites.rename(self._literal.value, name, new) for name in self._with_type_fields(old)]
            for old, new in renames.items()
        }
        try:
            repairs = self._repairs(splices, outcomes, "rename the entry to `{new}`", safe=True) if renames else {}
        except Unfixable as error:
            reasons |= dict.fromkeys(renames, str(error))
            return {}
        return {
            old: repair
            if found[old].is_certain
            else Repair(f"{repair.title}, if it describes that", repair.edits, False)
            for old, repair in repairs.items()
        }

    def _deletions(
        self, names: Sequence[Name], reasons: dict[Name, str], with_types: bool = True
    ) -> dict[Name, Repair]:
        parts = {name: self._with_type_fields(name) if with_types else [name] for name in names}
        doomed = {part for own in parts.values() for part in own}
        deleters: dict[Name, rewrites.Deleter] = {}
        for section in self._outline.sections:
            deleter = rewrites.Deleter(self._literal.value, section, doomed)
            deleters |= {name: deleter for entry in section.entries for name in entry.names}
        splices = {}
        for name, own in parts.items():
            try:
                splices[name] = list(dict.fromkeys(deleters[part].delete(part) for part in own))
            except Unfixable as error:
                reasons[name] = str(error)
        try:
            outcomes = {part: None for name in splices for part in parts[name]}
            return self._repairs(splices, outcomes, "delete the entry", safe=False) if splices else {}
        except Unfixable as error:
            reasons |= dict.fromkeys(splices, str(error))
            return {}

    def _duplicates(self) -> Iterator[Problem]:
        if len(self._documented) == len(self._listed):
            return
        value = self._literal.value
        first_texts: dict[str, str] = {}
        titles: set[str] = set()
        repeated, copies = [], []
        for section in self._outline.sections:
            if section.title and section.title in titles:  # another way to call the function
                first_texts, titles = {}, set()
            titles.add(section.title)
            for entry in (entry for entry in section.entries if entry.kind == "argument"):
                for name in (name for name in entry.names if not name.is_part):
                    text, key = (
                        value[entry.start : entry.end],
                        name.text if name.text in self._signature.parameters else name.starred,
                    )
                    if key in first_texts:
                        repeated.append(name)
                        copies += [name] * (first_texts[key] == text and len(entry.names) == 1 and not self._unlisted)
                    first_texts.setdefault(key, text)
        repairs = self._deletions(copies, {}, with_types=False) if copies else {}
        for name in repeated:
            advice = (
                f"merge the two entries, or rename one if it means `{self._unlisted[0].name}`"
                if len(self._unlisted) == 1
                else ""
            )
            yield self._problem(rules.duplicate_argument(name=name.starred), name, repairs.get(name), advice)

    def _missing(self) -> Iterator[Problem]:
        if not self._listed or not self._unlisted or self._outline.is_template or self._outline.refers_elsewhere:
            return
        section = next(section for section in self._outline.sections if any(entry.names for entry in section.entries))
        start = section.start if section.title else self._listed[0][0].start
        end = (
            start + len(section.title)
            if section.title
            else self._listed[0][0].start + len(self._literal.value[start:].split(None, 1)[0])
        )
        # A typo is reported once, as a stale entry.
        pairs = self._pairs if self._context.enabled(rules.stale_argument) else {}
        misspelt = {rename.new for rename in pairs.values() if rename.is_certain}
        for parameter in self._unlisted:
            if not (parameter.name.startswith("_") or parameter.name in misspelt or is_described_in_place(parameter)):
                at = Name(parameter.name, 0, start, end, (start, end))
                yield self._problem(rules.missing_argument(name=parameter.name, owner=self._owner), at)

    def _order(self) -> Iterator[Problem]:
        own = [name for name, parameter in self._signature.parameters.items() if parameter.expected]
        ranks = {name: rank for rank, name in enumerate(own)}
        for section in self._outline.sections:
            names = [
                entry.names[0] for entry in section.entries if entry.kind == "argument" and entry.names[0].text in ranks
            ]
            ordered = sorted(names, key=lambda name: ranks[name.text])
            if wrong := next(((name, due) for name, due in zip(names, ordered, strict=True) if name is not due), None):
                yield self._misplaced(section, ranks, *wrong)

    def _misplaced(self, section: Section, ranks: Mapping[str, int], name: Name, due: Name) -> Problem:
        message = rules.argument_order(name=name.text, other=due.text)
        try:
            splices = {name: rewrites.reorder(self._literal.value, section, ranks)}
            return self._problem(message, name, self._repairs(splices, {}, "reorder the entries", safe=True)[name])
        except Unfixable as error:
            return self._problem(message, name, help=f"not fixed, because {error}")

    def _real(self) -> Iterator[tuple[str, Name, Parameter]]:
        for entry, name in self._listed:
            parameter = self._signature.parameters.get(name.text)
            if parameter and parameter.expected and not name.is_part:
                yield entry.description if len(entry.names) == 1 else "", name, parameter

    def _types(self) -> Iterator[Problem]:
        from trueup.docstrings.type_names import mismatches

        for _, name, parameter in self._real():
            documented = self._documented_types[name].replace("`", "")
            if documented and parameter.annotation and mismatches(documented, parameter, self._context):
                annotation = ast.unparse(parameter.annotation)
                yield self._problem(
                    rules.type_mismatch(name=name.text, documented=documented, annotation=annotation), name
                )

    def _defaults(self) -> Iterator[Problem]:
        from trueup.docstrings.defaults import default_mismatch

        for description, name, parameter in self._real():
            if found := default_mismatch(f"{self._documented_types[name]}; {description}", parameter):
                yield self._problem(
                    rules.default_mismatch(name=name.text, documented=found.documented, actual=found.actual), name
                )
