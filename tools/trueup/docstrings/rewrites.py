"""The changes to a docstring that rename, delete or reorder entries. Positions are indexes into its value."""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple

from trueup.docstrings.entries import Entry, Name, Section, follows_blank

_REFERS_BY_PLACE = re.compile(
    r"\b(?:(?:as|see|like) (?:the )?(?:above|below|before)|ditto|likewise|"
    r"(?:above|previous|preceding|next|following|last) (?:two )?(?:arg|param|option|one\b))",
    re.IGNORECASE,
)


class Splice(NamedTuple):
    """Replace a stretch by new text, or by another stretch as it is written in the file."""

    start: int
    end: int
    content: str | tuple[int, int] = ""


class Unfixable(Exception):
    """Why a docstring is left alone."""


def rename(value: str, name: Name, new: str) -> Splice:
    # In reStructuredText a final underscore makes a link, so it is escaped where the old name's was.
    escape = re.search(r"\\+(?=_$)", value[name.start : name.end])
    return Splice(name.start, name.end, f"{new[:-1]}{escape[0]}_" if escape and new.endswith("_") else new)


class Deleter:
    """Deletes names from one section. Each name's splice is independent of the others, so any of them can be made."""

    def __init__(self, value: str, section: Section, doomed: Collection[Name]) -> None:
        self._value = value
        self._section = section
        self._doomed = doomed
        self._places = {name: index for index, entry in enumerate(section.entries) for name in entry.names}
        entries = section.entries
        kept = [index for index in range(len(entries)) if not self._goes(index)]
        self._all_go = not kept
        # Entries that go take the narrower of the two gaps around them along, so that no blank line is lost.
        self._take_gap_above: set[int] = set()
        for above, below in pairwise([*kept, len(entries)]):
            if below == len(entries) or self._gap_above(above + 1) < self._gap_above(below):
                self._take_gap_above.update(range(above + 1, below))

    def _gap_above(self, index: int) -> int:
        entries = self._section.entries
        return self._value.count("\n", entries[index - 1].end, entries[index].start)

    def _goes(self, index: int) -> bool:
        names = self._section.entries[index].names
        return bool(names) and all(name in self._doomed for name in names) and not self._runs_on(index)

    def _runs_on(self, index: int) -> bool:
        following = self._section.entries[index + 1 : index + 2]
        return any(entry.kind == "prose" and not follows_blank(self._value, entry.start) for entry in following)

    def delete(self, name: Name) -> Splice:
        entries, index = self._section.entries, self._places[name]
        entry = entries[index]
        if staying := [other for other in entry.names if other not in self._doomed]:
            place = entry.names.index(name)
            if name.start < staying[-1].start:
                return Splice(name.outer[0], entry.names[place + 1].outer[0])
            return Splice(entry.names[place - 1].outer[1], name.outer[1])
        if self._runs_on(index):
            raise Unfixable("it is not clear where the entry ends")
        if self._all_go:
            return self._whole_section()
        if index in self._take_gap_above:
            return Splice(entries[index - 1].end, entry.end)
        return Splice(entry.start, entries[index + 1].start)

    def _whole_section(self) -> Splice:
        value, start, end = self._value, self._section.start, self._section.end
        previous, following = len(value[:start].rstrip()), len(value) - len(value[end:].lstrip())
        if following == len(value) or (
            previous and value.count("\n", previous, start) <= value.count("\n", end, following)
        ):
            return Splice(previous, end)
        return Splice(start, following)


def groups(section: Section) -> list[Sequence[Entry]]:
    """The entries that move as one: an argument with the type field next to it, and anything else alone."""
    found: list[list[Entry]] = []
    for entry in section.entries:
        last = found[-1] if found else []
        pairs = len(last) == 1 and {last[0].kind, entry.kind} == {"argument", "type"}
        if pairs and last[0].names[0].text == entry.names[0].text:
            last.append(entry)
        else:
            found.append([entry])
    return list(found)


def reorder(value: str, section: Section, ranks: Mapping[str, int]) -> list[Splice]:
    """Put the entries of real arguments in the order of `ranks`. Other entries stay where they are."""
    movable = [
        group
        for group in groups(section)
        if any(entry.kind == "argument" and entry.names[0].text in ranks for entry in group)
    ]
    ordered = sorted(movable, key=lambda group: ranks[group[0].names[0].text])
    moves = [(old, new) for old, new in zip(movable, ordered, strict=True) if old is not new]
    start, end = moves[0][0][0].start, moves[-1][0][-1].end
    for index, entry in enumerate(section.entries):
        is_attached = index and section.entries[index - 1].end == end and not follows_blank(value, entry.start)
        if entry.kind == "prose" and (start < entry.start < end or is_attached):
            raise Unfixable("there is text between the entries that may belong to one of them")
        if start <= entry.start < end and _REFERS_BY_PLACE.search(entry.description):
            raise Unfixable("a description refers to another entry by its place")
    splices = [Splice(old[0].start, old[-1].end, (new[0].start, new[-1].end)) for old, new in moves]

    # A blank line after an entry often ends a list or directive in it, so it moves along where there is room.
    gaps = {a.end: (a.end, b.start) for a, b in pairwise(section.entries) if b.kind in ("argument", "type")}
    spare = [gaps[new[-1].end] for old, new in moves if new[-1].end in gaps and old[-1].end not in gaps]
    for old, new in moves:
        if old[-1].end in gaps:
            splices.append(Splice(*gaps[old[-1].end], gaps.get(new[-1].end) or spare.pop()))
    return splices
