"""A docstring's lines and headings, whatever its style, without its examples, quoted blocks and OpenAPI text."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import pairwise

from trueup.docstrings.parsing import google, numpydoc, sphinx, titles
from trueup.docstrings.parsing.entries import DocLine

_ARGUMENT_TITLE = re.compile(rf"({titles.ARGUMENTS})\s*(:{{0,2}})", re.IGNORECASE)
_ATTRIBUTE_TITLE = re.compile(r"(?:Attributes|Fields|Attrs)\s*:?", re.IGNORECASE)
_ATTRIBUTE_FIELD = re.compile(r"[:@][ic]?var\s+(?:\S+\s+)?(\w+)\s*:")  # `:ivar int size:`
# The `x` of `:param x`, `x: ...`, `- x (int)`, `x -- ...` and `:x: ...`.
_LEADING_NAME = re.compile(r"[:@](?:param|arg)\w*:?\s+(\w+)|[-*`:\\\s]*(\w+)`*\**\s*(?:[:(,]|--?\s|$)")
_FILLED_IN_SECTION = re.compile(r"%\(\w*(?:attributes|returns)\w*\)s")  # `%(fit_attributes)s`
_OPENS_BLOCK = re.compile(rf"\.\. |def |class |{google.OTHER_HEADING.pattern}|{sphinx.FIELD.pattern}")
_OUTPUT_FOLLOWS = re.compile(r"<BLANKLINE>|>>> (?:print|help)\(")
_SPEAKS_OF_ARGUMENTS = re.compile(r"\b(?:arg|param)", re.IGNORECASE)
_SPEAKS_OF_ANOTHER = re.compile(r"\b(?:(?:an?|returned) (?:function|callable)|callback)\b", re.IGNORECASE)
_YAML_KEY = re.compile(r"""#|["']?[\w$/-]+["']?:(?:\s|$)""")  # `responses:`, or a comment
_OPENAPI_PARAMETER = re.compile(r"(?:- +)?(?:in: (?:path|query|header|cookie|body|formData)$|\$ref:)")  # `- in: path`


class Outline:
    """The structure of a docstring. `indent` is that of its opening quotes, which its first line lacks.

    Attributes:
        lines: Those that are not blank. The other attributes hold indexes into them.
        underlined: The NumPy-style headings.
        argument_titles: The headings of argument sections.
        headings: Both kinds, and placeholders for whole sections. Each ends the section above it.
    """

    def __init__(self, value: str, indent: int) -> None:
        self.value = value
        self.lines = _before_openapi(_split_lines(value, indent))
        self.underlined: set[int] = set()
        for index, line in enumerate(self.lines[1:]):
            if line.text[0] in "-=~^" and numpydoc.UNDERLINE.fullmatch(line.text):
                self.underlined.add(index)
        self.argument_titles: dict[int, str] = {}
        for index, line in enumerate(self.lines):
            if (title := _ARGUMENT_TITLE.fullmatch(line.text)) and (title[2] or index in self.underlined):
                self.argument_titles[index] = title[1]
        self.headings = self.underlined | self.argument_titles.keys()
        if "%(" in value:
            self.headings |= {index for index, line in enumerate(self.lines) if _FILLED_IN_SECTION.fullmatch(line.text)}

    @cached_property
    def margin(self) -> int:
        """The indentation of the docstring's own text."""
        return min((line.indent for line in self.lines[1:]), default=0)

    def own_lines(self) -> Iterator[tuple[int, DocLine]]:
        """The lines that speak of this definition, and are not quoted, an example or nested, with their indexes."""
        nested_below: int | None = None
        in_fence = in_doctest = False
        for index, line in enumerate(self.lines):
            if nested_below is not None and line.indent > nested_below:
                continue
            nested_below = None
            if (line.text.startswith("```") and line.text.count("```") == 1) or index in self._quote_lines:
                in_fence = not in_fence
            in_doctest = line.text.startswith(">>>") or (in_doctest and not line.follows_blank)
            ends_doctest = index in self.headings and not _OUTPUT_FOLLOWS.match(self.lines[index - 1].text)
            if in_fence or (in_doctest and not ends_doctest):
                continue
            yield index, line
            if index not in self.headings and _opens_block(line.text, is_summary=index == 0):
                nested_below = line.indent

    @cached_property
    def _quote_lines(self) -> set[int]:
        """The lines that open and close a sample docstring, if they pair up."""
        found = {index for index, line in enumerate(self.lines) if line.text in ("'''", '"""')}
        return set() if len(found) % 2 else found

    @cached_property
    def attributes(self) -> set[str]:
        """Names listed as attributes."""
        as_fields = {match[1] for line in self.lines if (match := _ATTRIBUTE_FIELD.match(line.text))}
        return as_fields | self.names_under(_ATTRIBUTE_TITLE)

    def names_under(self, title: re.Pattern[str]) -> set[str]:
        """The names that open a line in the sections with such a title."""
        names: set[str] = set()
        end = 0
        for index, line in enumerate(self.lines):
            if index >= end and title.fullmatch(line.text):
                end = self.section_end(index)
                names |= leading_names(self.lines[index + 1 : end])
        return names

    def section_end(self, heading: int) -> int:
        """The index of the first line after a section: the next underlined heading, or else where the indent ends."""
        for index in range(heading + 1, len(self.lines)):
            is_inside = heading in self.underlined or self.lines[index].indent > self.lines[heading].indent
            if index in self.underlined or not is_inside:
                return index
        return len(self.lines)


def leading_names(lines: Iterable[DocLine]) -> set[str]:
    return {match[1] or match[2] for line in lines if (match := _LEADING_NAME.match(line.text))}


def _opens_block(text: str, is_summary: bool) -> bool:
    """Whether the lines indented below this one are a sample, or about something else than the definition."""
    if text.endswith("::") or _OPENS_BLOCK.match(text):
        return True
    if is_summary or not text.endswith(":"):
        return False
    # "It takes these arguments:" leads on to our own, "Returns a function that takes these arguments:" does not.
    return not _SPEAKS_OF_ARGUMENTS.search(text) or bool(_SPEAKS_OF_ANOTHER.search(text))


def _split_lines(value: str, indent: int) -> list[DocLine]:
    lines, start, follows_blank = [], 0, True
    for raw in value.split("\n"):
        if text := raw.lstrip():
            width = len(raw) - len(text)
            column = len(raw[:width].expandtabs()) if "\t" in raw else width
            lines.append(DocLine(start + width, column, text.rstrip(), follows_blank))
        start, follows_blank = start + len(raw) + 1, not text
    if lines and "\n" not in value[: lines[0].start]:
        # The first line is level with the least indented of the others, unless they are all its block.
        first, *others = lines
        margin = min([line.indent for line in others], default=indent)
        heads_block = first.text.endswith(":")
        if sphinx.FIELD.match(first.text):
            heads_block = not any(line.indent == margin and sphinx.FIELD.match(line.text) for line in others)
        lines[0] = first._replace(indent=min(indent, margin) if heads_block else margin)
    return lines


def _before_openapi(lines: list[DocLine]) -> list[DocLine]:
    """Without the YAML that web frameworks read from a view's docstring, mostly after a `---` line."""
    for index, (line, below) in enumerate(pairwise(lines)):
        if line.text == "---" and _YAML_KEY.match(below.text):
            is_underline = index and _is_title(lines[index - 1].text) and not lines[index - 1].text.endswith(":")
            if not is_underline and not _is_title(below.text):
                return lines[:index]
        opens_list = line.text == "parameters:" and below.text.startswith("- ")
        if opens_list and any(_OPENAPI_PARAMETER.match(item.text) for item in lines[index + 1 : index + 8]):
            return lines[:index]
    return lines


def _is_title(text: str) -> bool:
    return text[0].isupper() and bool(_ARGUMENT_TITLE.fullmatch(text) or google.OTHER_HEADING.fullmatch(text))
