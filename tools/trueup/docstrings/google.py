"""Google style: `Args:`, then `name (type): description`."""

from __future__ import annotations

import re
from collections.abc import Collection, Sequence

from trueup.docstrings.entries import Entry, Line, blocks, closing_bracket, follows_blank, is_remark, read_names

OTHER_HEADER = re.compile(
    r"(?:Returns?|Yields?|Raises?|Examples?|Notes?|Attributes|Warns|Warnings?|Shapes?|See [Aa]lso|References|Todo|"
    r"Methods|Usage|Outputs|Inputs)\s*(?:::?(?:\s|$)|$)"
)
_BULLET = re.compile(r"(?:[-*+•]|\d+[.)])\s+")
_DEFAULT = re.compile(r"\s*=\s*[^\s:(]+")
_BRACKET = re.compile(r"[ \t]*[(\[]")
_COLON = re.compile(r"[ \t]*:(?!:|//|\w+:`)")
_DASH = re.compile(r"[ \t]+(?:--?|\u2013|\u2014)\s")
_WRAPPED_WIDTH = 72


def body_end(value: str, lines: Sequence[Line], header: int, known: Collection[str], stops: Collection[int]) -> int:
    """The index of the first line after the section whose header is `lines[header]`."""
    indent, end = lines[header].indent, header + 1
    flush = end < len(lines) and lines[end].indent <= indent
    while end < len(lines):
        line = lines[end]
        if line.indent <= indent:
            if not flush or end in stops or (line.indent < indent and header):
                break
            entry = _entry(value, [line], known)
            is_known = any(name.text in known for name in entry.names)
            if not is_known and (OTHER_HEADER.match(line.text) or follows_blank(value, line.start)):
                break
        elif line.indent <= lines[header + 1].indent and line.text.partition(":")[0] not in known:
            # The next section is sometimes indented by mistake.
            if line.text.endswith(":") and OTHER_HEADER.match(line.text) and not line.text.startswith(("Note", "Ex")):
                break
            if end in stops and not line.text.islower():
                break
        end += 1
    return end


def read_entries(value: str, lines: Sequence[Line], known: Collection[str]) -> list[Entry]:
    entries: list[Entry] = []
    if not lines:
        return entries
    bulleted = bool(_BULLET.match(lines[0].text))
    previous: Line | None = None
    listing = False  # inside a list of choices that is no deeper than its entry
    for block in blocks(lines, lines[0].indent):
        entry = _entry(value, block, known)
        if any(name.text in known for name in entry.names):
            listing = False
        elif entry.names and previous:
            has_bullet = bool(_BULLET.match(block[0].text))
            listing = listing or _opens_list(previous, entries[-1], lines[0].indent)
            sub_item = has_bullet != bulleted and any(other.names for other in entries[-1:] + entries[:1])
            if sub_item or (not entry.type and (listing or _continues(value, previous, block[0], entries))):
                entry = Entry(entry.start, entry.end)
        entries.append(entry)
        previous = block[-1]
    return entries


def _opens_list(line: Line, entry: Entry, indent: int) -> bool:
    return line.indent <= indent and line.text.endswith(":") and bool(entry.description)


def _continues(value: str, previous: Line, line: Line, entries: Sequence[Entry]) -> bool:
    """Whether a line that looks like an entry is the rest of a sentence that was wrapped without indenting."""
    if follows_blank(value, line.start) or previous.indent > line.indent or previous.text.endswith((".", ")", "`")):
        return False
    was_full = previous.indent + len(previous.text) + len(line.text.split()[0]) >= _WRAPPED_WIDTH
    dangling = re.search(r"(?:,|\b(?:the|an?|of|following|these|two|and|or|with|for|to|is|are|in))$", previous.text)
    return bool(dangling and (was_full or dangling[0] != ",")) or (
        was_full and bool(entries[-1].type or not entries[-1].names)
    )


def _entry(value: str, block: Sequence[Line], known: Collection[str]) -> Entry:
    start, end = block[0].start, block[-1].end
    text, prose = value[start:end], Entry(start, end)
    bullet = _BULLET.match(text)
    names, position = read_names(block[0].text, start, bullet.end() if bullet else 0)
    if not names:
        return prose
    if default := _DEFAULT.match(text, position):
        position = default.end()
    type_text = ""
    while bracket := _BRACKET.match(text, position):
        if (closing := closing_bracket(text, bracket.end() - 1)) is None:
            break
        type_text, position = type_text or text[bracket.end() : closing], closing + 1
    separator = _COLON.match(text, position) or _DASH.match(text, position)
    description = text[separator.end() if separator else position :].strip()
    if not all(name.text in known for name in names):
        stands_alone = type_text and position >= len(block[0].text) and len(block) > 1
        if not (separator or stands_alone) or (not type_text and is_remark(names[0].text, description)):
            return prose
        if names[0].is_part and names[0].text not in known:  # `e.g.: ...` and `torch.float: ...`
            return prose
    elif not separator and not type_text and position < len(block[0].text):
        return prose
    return Entry(start, end, names, " ".join(type_text.split()), description, "argument")
