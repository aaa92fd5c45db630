"""NumPy style: an underlined `Parameters`, then `name : type` above an indented description."""

from __future__ import annotations

import re
from collections.abc import Collection, Sequence

from trueup.docstrings.entries import Entry, Line, blocks, follows_blank, is_remark, read_names
from trueup.docstrings.google import OTHER_HEADER

UNDERLINE = re.compile(r"([-=~^])\1{2,}")
_AFTER_NAMES = re.compile(
    r"(?:\s*=\s*[^\s:]+)?\s*(?:\((?P<inner>[^()]*)\)\s*)?(?:(?P<colon>:)(?!:|//)\s*(?P<type>.*))?"
)
_UNFINISHED_TYPE = re.compile(r"(?:[,\\|=]|\b(?:or|of|and|with|to|shape|default:?))$")  # `x : int or`
_ENDS_A_TYPE = re.compile(r"(?:optional|required|default|or|of)\b")
_FULL_LINE = 60


def body_end(lines: Sequence[Line], header: int, known: Collection[str], stops: Collection[int]) -> int:
    """The index of the first line after the section whose header is `lines[header]`."""
    for index in range(header + 2, len(lines)):
        line = lines[index]
        if line.indent > lines[header + 2].indent or line.text.partition(":")[0].strip() in known:
            continue
        if index in stops or (line.indent < lines[header].indent and header):
            return index
        if OTHER_HEADER.fullmatch(line.text) or re.match(r"[:@](?:returns?|rtype|raises)\b", line.text):
            return index
    return len(lines)


def read_entries(value: str, lines: Sequence[Line], known: Collection[str]) -> list[Entry]:
    joined: list[Line] = []
    for line in lines:
        if (
            joined
            and line.indent == joined[-1].indent == lines[0].indent
            and _continues_type(value, joined[-1], line, known)
        ):
            head = joined.pop()
            line = head._replace(text=value[head.start : line.end].replace("\n", " "))
        joined.append(line)
    return [_entry(value, block, known) for block in blocks(joined, lines[0].indent)] if lines else []


def _continues_type(value: str, head: Line, line: Line, known: Collection[str]) -> bool:
    """Whether a line is the rest of the `name : type` directly above, wrapped without indenting."""
    if ":" not in head.text or follows_blank(value, line.start) or not _entry(value, [head], known).names:
        return False
    first_word = re.split(r"[\s:,]", line.text, maxsplit=1)[0].lstrip("*\\")
    if re.match(r"[\w*\\, ]+ :", line.text) and first_word != "default":
        return False
    is_open = sum(map(head.text.count, "([{")) > sum(map(head.text.count, ")]}"))
    if is_open or _UNFINISHED_TYPE.search(head.text):
        return first_word not in known or ":" not in line.text
    was_full = head.indent + len(head.text) >= _FULL_LINE and ":" not in line.text
    return first_word not in known and (was_full or bool(_ENDS_A_TYPE.match(line.text)))


def _entry(value: str, block: Sequence[Line], known: Collection[str]) -> Entry:
    head, end = block[0], block[-1].end
    prose = Entry(head.start, end)
    names, position = read_names(head.text, head.start)
    rest = _AFTER_NAMES.fullmatch(head.text, position)
    if not names or not rest:
        return prose
    type_text, description = " ".join((rest["inner"] or rest["type"] or "").split()), value[head.end : end].strip()
    if not all(name.text in known for name in names):
        spaced = head.text[position : position + 2] == " :"
        if not (description or type_text) or (not spaced and is_remark(names[0].text, type_text or description)):
            return prose
        is_sentence = not description and not spaced and len(type_text.split()) > 3 and names[0].text[0].isupper()
        if is_sentence or (names[0].is_part and names[0].text not in known):
            return prose
    return Entry(head.start, end, names, type_text, description, "argument")
