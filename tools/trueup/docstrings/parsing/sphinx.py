"""Sphinx and Epydoc styles: `:param type name: description`, or the same with `@`."""

from __future__ import annotations

import re
from collections.abc import Collection, Sequence

from trueup.docstrings.parsing.entries import DocEntry, DocLine, DocName, blocks, read_names

FIELD = re.compile(r":\w+(?::(?!`|\w+:`)|\s)|@\w+[\s:]")  # `:returns:` or `@param `, but not the role :class:`C`
# `:param int x:` and `:type x:`. The head is what stands between the tag and the colon, roles included.
_ARGUMENT_FIELD = re.compile(
    r"""[:@](?:(?P<type>type|kwtype|paramtype)|param|parameter|arg|argument|key|keyword|kwarg|kwparam)\s+
    (?P<head>(?::(?:\w+:)+`[^`]*`|[^:\n])+):""",
    re.VERBOSE | re.IGNORECASE,
)
_LAST_NAMES = re.compile(r"(?<=[^,]\s)(?:\w+, +)*[^\s=]+(?=(?:\s*=\s*\S+)?$)")  # the `a, b` of `float a, b=1`
_TYPES = ("type", "str", "int", "list", "dict", "set", "tuple", "bytes", "object")


def section_end(lines: Sequence[DocLine], first: int, headings: Collection[int]) -> int:
    """The index of the first line after a run of fields, with whatever prose stands between them."""
    indent, end = lines[first].indent, first + 1
    for index in range(first + 1, len(lines)):
        line = lines[index]
        if index in headings:
            break
        is_field = FIELD.match(line.text) and line.indent <= indent + 1
        continues_field = index == end and (line.indent > indent or not line.follows_blank)
        if is_field or continues_field:
            end = index + 1
    return end


def read_entries(value: str, lines: Sequence[DocLine], known: Collection[str]) -> list[DocEntry]:
    indent = lines[0].indent
    # One stray space before a field does not make it part of the field above.
    evened = [
        line._replace(indent=indent) if line.indent == indent + 1 and FIELD.match(line.text) else line for line in lines
    ]
    return [_entry(value, block, known) for block in blocks(evened)]


def _entry(value: str, block: Sequence[DocLine], known: Collection[str]) -> DocEntry:
    start, end = block[0].start, block[-1].end
    match = _ARGUMENT_FIELD.match(block[0].text)
    if not match:
        is_other = FIELD.match(block[0].text) and not re.match(r".(?:param|arg|key)", block[0].text)
        return DocEntry(start, end, kind="field" if is_other else "prose")
    names, type_text = _read_head(match["head"].rstrip(), start + match.start("head"), known)
    description = value[start + match.end() : end].strip()
    if not names or (names[0].is_part and names[0].text not in known):
        return DocEntry(start, end)
    if match["type"]:
        return DocEntry(start, end, names, " ".join(description.split()), description, "type")
    return DocEntry(start, end, names, type_text, description, "argument")


def _read_head(head: str, offset: int, known: Collection[str]) -> tuple[Sequence[DocName], str]:
    """The names and the type in `name`, `a, b`, `name=default`, `name (type)` or `type name`."""
    names, position = read_names(head, offset)
    rest = head[position:].strip()
    if names and (not rest or rest.startswith("=")):
        return names, ""
    if names and rest.startswith("(") and rest.endswith(")"):
        return names, rest[1:-1]
    if head.replace(" ", "_") in known:  # a space has been typed for an underscore
        return (DocName.at(head, offset),), ""
    last = _LAST_NAMES.search(head)
    if last:
        trailing, end = read_names(head, offset, last.start())
        if trailing and end == last.end():
            # `name type` is a common slip, but `type name` must win where an argument is named like a type.
            first = names[0].text if names else "type"
            is_slip = first not in _TYPES and (first in known or trailing[0].text in _TYPES[1:])
            if is_slip and trailing[0].text not in known:
                return names, ""
            return trailing, head[: last.start()].strip()
    return (names if names and names[0].text in known else ()), ""
