"""Find the argument sections of a docstring, whatever its style, passing over examples and quoted blocks."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Iterator
from functools import cached_property
from itertools import pairwise

from trueup.docstrings import fields, google, numpydoc
from trueup.docstrings.entries import Entry, Line, Section
from trueup.docstrings.trigger import TITLE, last_argument_list

_HEADER = re.compile(rf"({TITLE})\s*(:{{0,2}})", re.IGNORECASE)
_ARGUMENT_FIELD = re.compile(r"[:@]param")
_SPEAKS_OF_ARGUMENTS = re.compile(r"\b(?:arg|param)", re.IGNORECASE)
_SPEAKS_OF_ANOTHER = re.compile(r"\b(?:(?:an?|returned) (?:function|callable)|callback)\b", re.IGNORECASE)
_INTRODUCES_A_SAMPLE = re.compile(r"\b(?:format|form|like|like this|such as|for example|e\.g\.):$", re.IGNORECASE)
_OPENS_BLOCK = re.compile(rf"\.\. |def |class |{google.OTHER_HEADER.pattern}|{fields.FIELD.pattern}")
_NEXT_SECTION = re.compile(rf"Return|Yield|Raise|Example|Attr|Shape|Output|{fields.FIELD.pattern}")
_ATTRIBUTES = re.compile(r"(?:Attributes|Fields|Attrs)\s*:?", re.IGNORECASE)
_OPTIONS = re.compile(r"(?:\w+ ){0,2}(?:options|keywords|inputs|args|arguments|parameters)\s*:?", re.IGNORECASE)
_ATTRIBUTE_FIELD = re.compile(r"[:@][ic]?var\s+(?:\S+\s+)?(\w+)\s*:")
_PLACEHOLDER = re.compile(r"%\(\w+\)s|%s|\$\{?\w+\}?|\{+\w*\}+")
_LEADING_NAME = re.compile(r"[-*`\\\s]*(\w+)`*\**\s*(?:[:(,]|--?\s|$)|[:@](?:param|arg)\w*:?\s+(\w+)")
_YAML_KEY = re.compile(r"""#|["']?[\w$/-]+["']?:(?:\s|$)""")  # `responses:`, or a comment
_OPENAPI_PARAMETER = re.compile(r"(?:- +)?(?:in: (?:path|query|header|cookie|body|formData)$|\$ref:)")
# "For the other parameters, see `f`", "See `f` for the arguments", "Takes the same options as `f`"
_ARGUMENTS = r"(?:arg(?:ument)?s|param(?:eter)?s|options|keywords|kwargs)"
_POINTS = r"(?:see|refer to|same as|as (?:in|for)|identical to|(?:documented|described|explained) (?:in|at|on|under))"
_GAP = r"\b(?:[^.]|\.(?! )){0,80}?\b"  # more of the same sentence
_REFERS_ELSEWHERE = re.compile(
    rf"\b(?:other|remaining|rest of|further|additional|all){_GAP}{_ARGUMENTS}{_GAP}{_POINTS}\b"
    rf"|\b(?:see|refer to){_GAP}for{_GAP}{_ARGUMENTS}\b|\bsame (?:\w+ )?{_ARGUMENTS} as\b",
    re.IGNORECASE,
)


class Outline:
    """What a docstring lists.

    Args:
        value: The docstring.
        indent: The indentation of its opening quotes, which its first line lacks.
        known: The real arguments. A doubtful line is an entry if it names one, and prose otherwise.
    """

    def __init__(self, value: str, indent: int, known: Collection[str]) -> None:
        self._value = value
        self._lines = lines = _before_openapi(_lines(value, indent))
        self._underlined = {
            index - 1
            for index, line in enumerate(lines)
            if line.text[0] in "-=~^" and index and numpydoc.UNDERLINE.fullmatch(line.text)
        }
        titles = {
            index: title
            for index, line in enumerate(lines)
            if len(line.text) < 40 and (title := _HEADER.fullmatch(line.text))
        }
        headers = {index: title[1] for index, title in titles.items() if title[2] or index in self._underlined}
        self._stops = stops = self._underlined | headers.keys()
        self.sections: list[Section] = []
        self._ranges: list[range] = []
        done, last = 0, last_argument_list(value)
        for index in self._own_lines():
            line = lines[index]
            if index < done:
                continue
            if line.start > last:
                break
            if index in headers and index in self._underlined:
                done = numpydoc.body_end(lines, index, known, stops)
                entries = numpydoc.read_entries(value, lines[index + 2 : done], known)
                self.sections.append(Section("numpy", headers[index], line.start, entries))
            elif index in headers and not any(
                _ARGUMENT_FIELD.match(below.text) for below in lines[index + 1 : index + 2]
            ):
                done = google.body_end(value, lines, index, known, stops)
                entries = google.read_entries(value, lines[index + 1 : done], known)
                self.sections.append(Section("google", headers[index], line.start, entries))
            elif fields.FIELD.match(line.text):
                done = fields.body_end(value, lines, index, stops)
                entries = fields.read_entries(value, lines[index:done], known)
                self.sections.append(Section("sphinx" if line.text[0] == ":" else "epydoc", "", line.start, entries))
            else:
                continue
            is_sample = index and _INTRODUCES_A_SAMPLE.search(lines[index - 1].text)
            if is_sample and not any(name.text in known for entry in entries for name in entry.names):
                self.sections.pop()
            else:
                self._ranges.append(range(index, done))

    def entries(self, kind: str = "argument") -> list[Entry]:
        return [entry for section in self.sections for entry in section.entries if entry.kind == kind]

    @cached_property
    def mentioned(self) -> set[str]:
        """Names that are documented after a fashion: in an entry that is malformed or misplaced, or in prose."""
        openings = (self._value[entry.start : entry.end].partition("\n")[0] for entry in self.entries("prose"))
        in_prose = {word for text in openings for word in re.findall(r"\w+", text.partition(":")[0])}
        return in_prose | _leading_names(self._loose_lines()) | self._names_under(_OPTIONS)

    @cached_property
    def is_template(self) -> bool:
        """Whether more entries are filled in at run time, or implied by `a1, ..., a9`."""
        if any("..." in self._value[entry.start : entry.names[-1].start] for entry in self.entries()):
            return True
        return any(_PLACEHOLDER.match(line.text) for line in self._loose_lines())

    @cached_property
    def refers_elsewhere(self) -> bool:
        """Whether the text outside the entries sends the reader elsewhere for the other arguments."""
        edges = [0, *(edge for entry in self.entries() for edge in (entry.start, entry.end)), len(self._value)]
        outside = (self._value[start:end] for start, end in zip(edges[::2], edges[1::2], strict=True))
        return any(_REFERS_ELSEWHERE.search(" ".join(text.split())) for text in outside)

    @cached_property
    def attributes(self) -> set[str]:
        """Names listed as attributes."""
        as_fields = {match[1] for line in self._lines if (match := _ATTRIBUTE_FIELD.match(line.text))}
        return as_fields | self._names_under(_ATTRIBUTES)

    def _names_under(self, title: re.Pattern[str]) -> set[str]:
        lines, underlined = self._lines, self._underlined
        names: set[str] = set()
        end = 0
        for index, header in enumerate(lines):
            if index >= end and title.fullmatch(header.text):
                end = index + 1
                while (
                    end < len(lines)
                    and end not in underlined
                    and (index in underlined or lines[end].indent > header.indent)
                ):
                    end += 1
                names |= _leading_names(lines[index + 1 : end])
        return names

    def _loose_lines(self) -> Iterator[Line]:
        """The lines of the sections, and those between each and the next section of any kind."""
        for inside in self._ranges:
            yield from self._lines[inside.start : inside.stop]
            for index in range(inside.stop, len(self._lines)):
                if index in self._stops or _NEXT_SECTION.match(self._lines[index].text):
                    break
                yield self._lines[index]

    def _own_lines(self) -> Iterator[int]:
        """The indexes of the lines that speak of this definition, and are not quoted, an example or nested."""
        nested_below: int | None = None
        in_fence = in_doctest = False
        for index, (start, indent, text) in enumerate(self._lines):
            if nested_below is not None and indent > nested_below:
                continue
            nested_below = None
            if text.startswith("```") and text.count("```") == 1:
                in_fence = not in_fence
            in_doctest = text.startswith(">>>") or (
                in_doctest and self._value.count("\n", self._lines[index - 1].end, start) == 1
            )
            if in_fence or (in_doctest and index not in self._stops):
                continue
            yield index
            is_titled_block = text[-1] == ":" and (
                text.endswith("::")
                or (index and (not _SPEAKS_OF_ARGUMENTS.search(text) or _SPEAKS_OF_ANOTHER.search(text)))
            )
            if (is_titled_block or _OPENS_BLOCK.match(text)) and index not in self._stops:
                nested_below = indent


def _lines(value: str, indent: int) -> list[Line]:
    """The lines that are not blank."""
    lines, start = [], 0
    for raw in value.split("\n"):
        if text := raw.lstrip():
            width = len(raw) - len(text)
            lines.append(Line(start + width, len(raw[:width].expandtabs()) if "\t" in raw else width, text.rstrip()))
        start += len(raw) + 1
    if lines and "\n" not in value[: lines[0].start]:
        # The first line is level with the least indented of the others, unless they are all its block.
        margin = min([line.indent for line in lines[1:]], default=indent)
        first = lines[0].text
        is_field = fields.FIELD.match(first)
        has_sibling = is_field and any(line.indent == margin and fields.FIELD.match(line.text) for line in lines[1:])
        heads_block = (is_field or first.endswith(":")) and not has_sibling
        lines[0] = Line(lines[0].start, min(indent, margin) if heads_block else margin, first)
    return lines


def _before_openapi(lines: list[Line]) -> list[Line]:
    """Without the YAML that web frameworks read from a view's docstring, mostly after a `---` line."""
    for index, (line, below) in enumerate(pairwise(lines)):
        if line.text == "---" and _YAML_KEY.match(below.text):
            is_underline = index and _is_heading(lines[index - 1].text) and not lines[index - 1].text.endswith(":")
            if not is_underline and not _is_heading(below.text):
                return lines[:index]
        opens_list = line.text == "parameters:" and below.text.startswith("- ")
        if opens_list and any(_OPENAPI_PARAMETER.match(item.text) for item in lines[index + 1 : index + 8]):
            return lines[:index]
    return lines


def _is_heading(text: str) -> bool:
    return text[0].isupper() and bool(_HEADER.fullmatch(text) or google.OTHER_HEADER.fullmatch(text))


def _leading_names(lines: Iterable[Line]) -> set[str]:
    return {match[1] or match[2] for line in lines if (match := _LEADING_NAME.match(line.text))}
