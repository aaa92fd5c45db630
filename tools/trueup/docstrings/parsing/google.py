"""Google style: `Args:`, then `name (type): description`."""

from __future__ import annotations

import re
from collections.abc import Collection, Sequence

from trueup.docstrings.parsing.entries import DocEntry, DocLine, blocks, is_remark, read_names

OTHER_HEADING = re.compile(
    r"(?:Returns?|Yields?|Raises?|Examples?|Notes?|Attributes|Warns|Warnings?|Shapes?|See [Aa]lso|References|Todo|"
    r"Methods|Usage|Outputs|Inputs)\s*(?:::?(?:\s|$)|$)"
)
_BULLET = re.compile(r"(?:[-*+•]|\d+[.)])\s+")
_DEFAULT = re.compile(r"\s*=\s*[^\s:(]+")  # the `=3` of `retries=3: ...`
_OPENING_BRACKET = re.compile(r"[ \t]*[(\[]")
_BRACKET = re.compile(r"[][()]")
# What ends an entry's head: a colon, but not that of `::`, `http://` or `:class:`; or a dash.
_END_OF_HEAD = re.compile(r"[ \t]*:(?!:|//|\w+:`)|[ \t]+(?:--?|\u2013|\u2014)\s")
_UNFINISHED = re.compile(r"\b(?:the|an?|of|following|these|two|and|or|with|for|to|is|are|in)$")
_FULL_LINE = 72


def section_end(
    value: str, lines: Sequence[DocLine], heading: int, known: Collection[str], headings: Collection[int]
) -> int:
    """The index of the first line after the section that `lines[heading]` heads."""
    indent = lines[heading].indent
    for index in range(heading + 1, len(lines)):
        line, entry_indent = lines[index], lines[heading + 1].indent
        if line.indent <= indent:
            if entry_indent > indent or index in headings or (line.indent < indent and heading):
                return index
            # The entries are level with their heading, so a blank line ends them unless an argument follows.
            may_end = line.follows_blank or OTHER_HEADING.match(line.text)
            if may_end and not _entry(value, [line], known).names_any(known):
                return index
        elif line.indent <= entry_indent and line.text.partition(":")[0] not in known:
            # The next section is sometimes indented by mistake. A note or example may belong to the entry above.
            is_heading = line.text.endswith(":") and OTHER_HEADING.match(line.text)
            if is_heading and not line.text.startswith(("Note", "Example")):
                return index
            if index in headings and not line.text.islower():
                return index
    return len(lines)


def read_entries(value: str, lines: Sequence[DocLine], known: Collection[str]) -> list[DocEntry]:
    entries: list[DocEntry] = []
    above: DocLine | None = None
    in_choices = False  # below `mode: One of:`, in a list that is no deeper than that entry
    for block in blocks(lines):
        entry = _entry(value, block, known)
        if entry.names_any(known):
            in_choices = False
        elif entry.names and above:
            if above.indent <= lines[0].indent and above.text.endswith(":") and entries[-1].description:
                in_choices = True
            differs_in_bullet = bool(_BULLET.match(block[0].text)) != bool(_BULLET.match(lines[0].text))
            is_sub_item = differs_in_bullet and (entries[0].names or entries[-1].names)
            if is_sub_item or (not entry.type and (in_choices or _continues(above, block[0], entries[-1]))):
                entry = DocEntry(entry.start, entry.end)
        entries.append(entry)
        above = block[-1]
    return entries


def _continues(above: DocLine, line: DocLine, entry_above: DocEntry) -> bool:
    """Whether a line that looks like an entry is the rest of a sentence that was wrapped without indenting."""
    if line.follows_blank or above.indent > line.indent or above.text.endswith((".", ")", "`")):
        return False
    if _UNFINISHED.search(above.text):
        return True
    was_full = above.indent + len(above.text) + len(line.text.split()[0]) >= _FULL_LINE
    return was_full and (above.text.endswith(",") or bool(entry_above.type) or not entry_above.names)


def _entry(value: str, block: Sequence[DocLine], known: Collection[str]) -> DocEntry:
    start, end = block[0].start, block[-1].end
    text, prose = value[start:end], DocEntry(start, end)
    bullet = _BULLET.match(text)
    names, position = read_names(block[0].text, start, bullet.end() if bullet else 0)
    if not names:
        return prose
    if default := _DEFAULT.match(text, position):
        position = default.end()
    type_text = ""
    while (opening := _OPENING_BRACKET.match(text, position)) and (closing := _closing_bracket(text, position)):
        type_text, position = type_text or text[opening.end() : closing], closing + 1
    separator = _END_OF_HEAD.match(text, position)
    description = text[separator.end() if separator else position :].strip()
    head_fills_line = position >= len(block[0].text)
    if all(name.text in known for name in names):
        is_entry = bool(separator or type_text or head_fills_line)
    elif names[0].is_part and names[0].text not in known:  # `e.g.: ...` and `torch.float: ...`
        is_entry = False
    elif type_text:
        is_entry = bool(separator) or (head_fills_line and len(block) > 1)
    else:
        is_entry = bool(separator) and not is_remark(names[0].text, description)
    return DocEntry(start, end, names, " ".join(type_text.split()), description, "argument") if is_entry else prose


def _closing_bracket(text: str, position: int) -> int | None:
    depth = 0
    for match in _BRACKET.finditer(text, position):
        depth += 1 if match[0] in "([" else -1
        if not depth:
            return match.start()
    return None
