"""Put the entries of a section in the order of the signature."""

from __future__ import annotations

import re
from collections.abc import Mapping
from itertools import pairwise

from trueup.docstrings.fixing.readback import confirm
from trueup.docstrings.parsing.argument_list import ArgumentList
from trueup.docstrings.parsing.entries import DocEntry, DocSection
from trueup.docstrings.parsing.literal import DocstringLiteral
from trueup.editing.edits import Declined, Repair

REFERS_BY_PLACE = re.compile(  # "Same as above", "like the previous argument"
    r"\b(?:(?:as|see|like) (?:the )?(?:above|below|before)|ditto|likewise|"
    r"(?:above|previous|preceding|next|following|last) (?:two )?(?:arg|param|option|one\b))",
    re.IGNORECASE,
)


def reorder(literal: DocstringLiteral, listed: ArgumentList, section: DocSection, ranks: Mapping[str, int]) -> Repair:
    """Sort the entries of real arguments by `ranks`. Other entries stay where they are."""
    movable = [group for group in argument_groups(section) if group[0].names[0].text in ranks]
    ordered = sorted(movable, key=lambda group: ranks[group[0].names[0].text])
    moves = [(old, new) for old, new in zip(movable, ordered, strict=True) if old is not new]
    start, end = moves[0][0][0].start, moves[-1][0][-1].end
    for above, entry in pairwise(section.entries):
        is_attached = above.end == end and literal.value.count("\n", end, entry.start) == 1
        if entry.kind == "prose" and (start < entry.start < end or is_attached):
            raise Declined("there is text between the entries that may belong to one of them")
    if any(start <= entry.start < end and REFERS_BY_PLACE.search(entry.description) for entry in section.entries):
        raise Declined("a description refers to another entry by its place")
    edits = [literal.edit(old[0].start, old[-1].end, literal.written(new[0].start, new[-1].end)) for old, new in moves]

    # A blank line after an entry often ends a list or directive in it, so it moves along where there is room.
    gap_below = {above: (above.end, below.start) for above, below in pairwise(section.entries) if below.names}
    spare = [gap_below[new[-1]] for old, new in moves if new[-1] in gap_below and old[-1] not in gap_below]
    for old, new in moves:
        if old[-1] in gap_below:
            edits.append(literal.edit(*gap_below[old[-1]], literal.written(*(gap_below.get(new[-1]) or spare.pop()))))
    confirm(literal, listed, edits, {})
    return Repair("reorder the entries", tuple(edits))


def argument_groups(section: DocSection) -> list[list[DocEntry]]:
    """Each argument's entry, together with its `:type:` field if that is next to it."""
    groups: list[list[DocEntry]] = []
    for entry in section.entries:
        last = groups[-1] if groups else []
        is_pair = len(last) == 1 and {last[0].kind, entry.kind} == {"argument", "type"}
        if is_pair and last[0].names[0].text == entry.names[0].text:
            last.append(entry)
        else:
            groups.append([entry])
    return [group for group in groups if any(entry.kind == "argument" for entry in group)]
