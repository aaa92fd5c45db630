"""Delete names from a docstring, with the entries and sections that this empties."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from itertools import pairwise

from trueup.docstrings.fixing.readback import confirm
from trueup.docstrings.parsing.argument_list import ArgumentList
from trueup.docstrings.parsing.entries import DocName, DocSection
from trueup.docstrings.parsing.literal import DocstringLiteral
from trueup.editing.edits import Declined, Repair
from trueup.syntax.documents import Edit


class EntryDeletions:
    """Deletions from one docstring, each with the names that go together. Any of them can be made without the rest."""

    def __init__(self, literal: DocstringLiteral, listed: ArgumentList, groups: Mapping[DocName, Sequence[DocName]]):
        self._literal = literal
        self._listed = listed
        self._groups = groups
        doomed = {name for group in groups.values() for name in group}
        sections = [_SectionCuts(listed, section, doomed) for section in listed.sections]
        self._sections = {name: cuts for cuts in sections for name in cuts.places}

    def repair(self, name: DocName) -> Repair:
        repair = self._unconfirmed(name)
        if self._objection:
            raise self._objection
        return repair

    def _unconfirmed(self, name: DocName) -> Repair:
        cuts = dict.fromkeys(self._sections[part].cut(part) for part in self._groups[name])
        return Repair("delete the entry", tuple(self._literal.edit(*cut, "") for cut in cuts), safe=False)

    @cached_property
    def _objection(self) -> Declined | None:
        """Why the docstring does not read back once all the deletions are made."""
        edits: list[Edit] = []
        gone: list[DocName] = []
        for name, group in self._groups.items():
            with suppress(Declined):
                edits += self._unconfirmed(name).edits
                gone += group
        try:
            confirm(self._literal, self._listed, edits, dict.fromkeys(gone))
        except Declined as reason:
            return reason
        return None


class _SectionCuts:
    def __init__(self, listed: ArgumentList, section: DocSection, doomed: Collection[DocName]) -> None:
        self._value = listed.outline.value
        self._runs_on = listed.runs_on
        self._section = section
        self._entries = entries = section.entries
        self._doomed = doomed
        self.places = {name: index for index, entry in enumerate(entries) for name in entry.names}
        self._kept = [index for index in range(len(entries)) if not self._goes(index)]
        # Entries that go take the narrower of the two gaps around them along, so that no blank line is lost.
        self._take_gap_above: set[int] = set()
        for above, below in pairwise([*self._kept, len(entries)]):
            if below == len(entries) or self._gap_above(above + 1) < self._gap_above(below):
                self._take_gap_above.update(range(above + 1, below))

    def _gap_above(self, index: int) -> int:
        return self._value.count("\n", self._entries[index - 1].end, self._entries[index].start)

    def _goes(self, index: int) -> bool:
        names = self._entries[index].names
        return bool(names) and all(name in self._doomed for name in names) and not self._runs_on(self._entries[index])

    def cut(self, name: DocName) -> tuple[int, int]:
        """The stretch of the docstring that goes with a name."""
        index = self.places[name]
        entry = self._entries[index]
        if staying := [other for other in entry.names if other not in self._doomed]:  # as in `x, y: Both.`
            place = entry.names.index(name)
            if name.start < staying[-1].start:
                return name.outer[0], entry.names[place + 1].outer[0]
            return entry.names[place - 1].outer[1], name.outer[1]
        if self._runs_on(entry):
            raise Declined("it is not clear where the entry ends")
        if not self._kept:
            return self._whole_section()
        if index in self._take_gap_above:
            return self._entries[index - 1].end, entry.end
        return entry.start, self._entries[index + 1].start

    def _whole_section(self) -> tuple[int, int]:
        value, start, end = self._value, self._section.start, self._entries[-1].end
        previous, following = len(value[:start].rstrip()), len(value) - len(value[end:].lstrip())
        gap_above_is_narrower = previous and value.count("\n", previous, start) <= value.count("\n", end, following)
        return (previous, end) if following == len(value) or gap_above_is_narrower else (start, following)
