"""NumPy style: an underlined `Parameters`, then `name : type` above an indented description."""

from __future__ import annotations

import re
from collections.abc import Collection, Sequence

from trueup.docstrings.parsing.entries import DocEntry, DocLine, blocks, is_remark, read_names
from trueup.docstrings.parsing.google import OTHER_HEADING

UNDERLINE = re.compile(r"([-=~^])\1{2,}")
# What may follow the names: ` : int`, ` (int)`, `=3 : int`, or nothing.
_AFTER_NAMES = re.compile(r"(?:\s*=\s*[^\s:]+)?\s*(?:\((?P<inner>[^()]*)\)\s*)?(?::(?!:|//)\s*(?P<type>.*))?")
_RESULT_FIELD = re.compile(r"[:@](?:returns?|rtype|raises)\b")
_UNFINISHED_TYPE = re.compile(r"(?:[,\\|=]|\b(?:or|of|and|with|to|shape|default:?))$")  # `x : int or`


def section_end(lines: Sequence[DocLine], heading: int, known: Collection[str], headings: Collection[int]) -> int:
    """The index of the first line after the section that `lines[heading]` heads."""
    for index in range(heading + 2, len(lines)):
        line = lines[index]
        if line.indent > lines[heading + 2].indent or line.text.partition(":")[0].strip() in known:
            continue
        is_outdented = heading and line.indent < lines[heading].indent
        if index in headings or is_outdented or OTHER_HEADING.fullmatch(line.text) or _RESULT_FIELD.match(line.text):
            return index
    return len(lines)


def read_entries(value: str, lines: Sequence[DocLine], known: Collection[str]) -> list[DocEntry]:
    joined = list(lines[:1])
    for line in lines[1:]:
        head = joined[-1]
        if line.indent == head.indent == lines[0].indent and _continues_type(value, head, line, known):
            joined[-1] = head._replace(text=value[head.start : line.end].replace("\n", " "))
        else:
            joined.append(line)
    return [_entry(value, block, known) for block in blocks(joined)]


def _continues_type(value: str, head: DocLine, line: DocLine, known: Collection[str]) -> bool:
    """Whether a line is the rest of the `name : type` directly above, wrapped without indenting."""
    if ":" not in head.text or line.follows_blank or not _entry(value, [head], known).names:
        return False
    first_word = re.split(r"[\s:,]", line.text, maxsplit=1)[0].lstrip("*\\")
    if ":" not in line.text and first_word not in known:
        return True
    is_default = first_word == "default" and first_word not in known
    if not is_default and (" :" in line.text or (first_word in known and ":" in line.text)):
        return False  # an entry, below one that has no description
    has_open_bracket = sum(map(head.text.count, "([{")) > sum(map(head.text.count, ")]}"))
    return has_open_bracket or bool(_UNFINISHED_TYPE.search(head.text)) or is_default


def _entry(value: str, block: Sequence[DocLine], known: Collection[str]) -> DocEntry:
    head, end = block[0], block[-1].end
    prose = DocEntry(head.start, end)
    names, position = read_names(head.text, head.start)
    rest = _AFTER_NAMES.fullmatch(head.text, position)
    if not names or not rest:
        return prose
    type_text, description = " ".join((rest["inner"] or rest["type"] or "").split()), value[head.end : end].strip()
    if rest["inner"] and rest["type"]:  # Google's `name (type): description` under a NumPy heading
        description = value[head.start + rest.start("type") : end]
    if not all(name.text in known for name in names):
        if not (description or type_text) or (names[0].is_part and names[0].text not in known):
            return prose
        # Only an entry has a space before its colon. Without one, this may be `Beware: it is very slow`.
        is_sentence = not description and len(type_text.split()) > 3 and names[0].text[0].isupper()
        if not head.text.startswith(" :", position) and (
            is_sentence or is_remark(names[0].text, type_text or description)
        ):
            return prose
    return DocEntry(head.start, end, names, type_text, description, "argument")
