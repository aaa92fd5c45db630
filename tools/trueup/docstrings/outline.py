"""Find the argument sections of a docstring, whatever its style, passing over examples and quoted blocks."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

from trueup.docstrings import fields, google, numpydoc
from trueup.docstrings.entries import Entry, Line, Section
from trueup.docstrings.trigger import TITLE

_HEADER = re.compile(rf"({TITLE})\s*(:{{0,2}})", re.IGNORECASE)
_LINE = re.compile(r"^([^\S\n]*)(\S(?:[^\n]*\S)?)", re.MULTILINE)
_ATTRIBUTES = re.compile(r"(?:Attributes|Fields|Attrs)\s*:?", re.IGNORECASE)
_PLACEHOLDER = re.compile(r"%\(\w+\)s|%s|\$\{?\w+\}?|\{+\w*\}+")
_LEADING_NAME = re.compile(r"(?:[:@]\w+:?\s+)?[-*`\\\s]*(\w+)`*\**\s*(?:[:(,]|--?\s|$)|[:@](?:param|arg)\w*:?\s+(\w+)")


class Outline(NamedTuple):
    sections: Sequence[Section]
    mentioned: Collection[str]
    """Names that are documented after a fashion: in an entry that is malformed or misplaced, or in prose."""
    attributes: Collection[str]
    """Names listed as attributes."""
    is_template: bool
    """Whether more entries are filled in at run time."""

    def entries(self, kind: str = "argument") -> list[Entry]:
        return [entry for section in self.sections for entry in section.entries if entry.kind == kind]


def read_outline(value: str, indent: int, known: Collection[str]) -> Outline:
    """Read a docstring.

    Args:
        value: The docstring.
        indent: The indentation of its opening quotes, which its first line lacks.
        known: The real arguments. A doubtful line is an entry if it names one, and prose otherwise.
    """
    lines = _lines(value, indent)
    own = _own_lines(value, lines)
    underlined = {
        index - 1
        for index, line in enumerate(lines)
        if index and numpydoc.UNDERLINE.fullmatch(line.text) and len(lines[index - 1].text.split()) <= 5
    }
    headers = {
        index: match
        for index in own
        if (match := _HEADER.fullmatch(lines[index].text)) and (match[2] or index in underlined)
    }
    stops = underlined | headers.keys()
    sections: list[Section] = []
    loose: list[Line] = []
    done = 0
    for index in own:
        line = lines[index]
        if index < done:
            continue
        if index in headers and index in underlined:
            done = numpydoc.body_end(lines, index, known, stops)
            section = Section(
                "numpy", headers[index][1], line.start, numpydoc.read_entries(value, lines[index + 2 : done], known)
            )
        elif index in headers and not (index + 1 < len(lines) and re.match(r"[:@]param", lines[index + 1].text)):
            done = google.body_end(value, lines, index, known, stops)
            section = Section(
                "google", headers[index][1], line.start, google.read_entries(value, lines[index + 1 : done], known)
            )
        elif fields.FIELD.match(line.text):
            done = fields.body_end(value, lines, index, stops)
            entries = fields.read_entries(value, lines[index:done], known)
            section = Section("sphinx" if line.text[0] == ":" else "epydoc", "", line.start, entries)
        else:
            continue
        sections.append(section)
        loose += _up_to_next_section(lines, index, done, stops)

    prose = [
        value[entry.start : entry.end] for section in sections for entry in section.entries if entry.kind == "prose"
    ]
    mentioned = {word for text in prose for word in re.findall(r"\w+", text.partition("\n")[0].partition(":")[0])}
    is_template = any(_PLACEHOLDER.match(line.text) and not line.text.startswith("{'") for line in loose)
    return Outline(sections, mentioned | _leading_names(loose), _attributes(lines, own, underlined), is_template)


def _lines(value: str, indent: int) -> list[Line]:
    """The lines that are not blank."""
    lines = [Line(match.start(2), len(match[1].expandtabs()), match[2]) for match in _LINE.finditer(value)]
    if lines and "\n" not in value[: lines[0].start]:
        margin = min((line.indent for line in lines[1:]), default=indent)
        # Text that is lined up under the first letter, or a field's sibling, is level with the first line.
        is_level = fields.FIELD.match(lines[0].text) and any(
            line.indent == margin and fields.FIELD.match(line.text) for line in lines[1:]
        )
        lines[0] = lines[0]._replace(
            indent=margin if is_level or not lines[0].text.endswith(":") else min(indent, margin)
        )
    return lines


def _own_lines(value: str, lines: Sequence[Line]) -> list[int]:
    """The indexes of the lines that speak of this definition, and are not quoted, shown as an example or nested."""
    own: list[int] = []
    nested_below: int | None = None
    fence = ""
    in_doctest = False
    for index, line in enumerate(lines):
        text = line.text
        if nested_below is not None and line.indent > nested_below:
            continue
        nested_below = None
        if fence:
            fence = "" if text.startswith(fence) else fence
            continue
        if text.startswith("```") and text.count("```") == 1:
            fence = "```"
            continue
        in_doctest = text.startswith(">>>") or (in_doctest and value.count("\n", lines[index - 1].end, line.start) == 1)
        if in_doctest and not _HEADER.fullmatch(text):
            continue
        own.append(index)
        opens_block = (
            text.endswith("::") or text.startswith((".. ", "def ", "class ")) or google.OTHER_HEADER.match(text)
        )
        is_titled_block = text.endswith(":") and index and not re.search(r"(?i)\b(?:arg|param)", text)
        if (opens_block or is_titled_block or fields.FIELD.match(text)) and not _HEADER.fullmatch(text):
            nested_below = line.indent
    return own


def _up_to_next_section(lines: Sequence[Line], start: int, end: int, stops: Collection[int]) -> Iterator[Line]:
    yield from lines[start:end]
    for index in range(end, len(lines)):
        text = lines[index].text
        if (
            index in stops
            or fields.FIELD.match(text)
            or re.match(r"(?:Return|Yield|Raise|Example|Attr|Shape|Output)", text)
        ):
            break
        yield lines[index]


def _leading_names(lines: Sequence[Line]) -> set[str]:
    found = (
        match
        for line in lines
        if not re.match(r"[:@](?:r|type|[ic]?var)", line.text) and (match := _LEADING_NAME.match(line.text))
    )
    return {match[1] or match[2] for match in found}


def _attributes(lines: Sequence[Line], own: Sequence[int], underlined: Collection[int]) -> set[str]:
    names = {match[1] for line in lines if (match := re.match(r"[:@][ic]?var\s+(?:\S+\s+)?(\w+)\s*:", line.text))}
    for index in own:
        if _ATTRIBUTES.fullmatch(lines[index].text):
            end = index + 1
            while (
                end < len(lines)
                and end not in underlined
                and (index in underlined or lines[end].indent > lines[index].indent)
            ):
                end += 1
            names |= _leading_names(lines[index + 1 : end])
    return names
