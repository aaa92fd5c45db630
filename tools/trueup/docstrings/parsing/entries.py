"""What a docstring says about arguments, in any style. Positions are indexes into the docstring's value."""

from __future__ import annotations

import re
from collections.abc import Collection, Sequence
from typing import Literal, NamedTuple

DocStyle = Literal["google", "numpy", "sphinx", "epydoc"]


class DocLine(NamedTuple):
    start: int
    """Where `text` starts."""
    indent: int
    text: str
    """Without the white space around it."""
    follows_blank: bool

    @property
    def end(self) -> int:
        return self.start + len(self.text)


class DocName(NamedTuple):
    text: str
    stars: int
    start: int
    end: int
    outer: tuple[int, int]
    """With its stars and markup."""
    is_part: bool = False
    """As in `options.depth` or `sizes[0]`, which document a part of an argument."""

    @staticmethod
    def at(text: str, start: int) -> DocName:
        """A word without stars or markup."""
        return DocName(text, 0, start, start + len(text), (start, start + len(text)))

    @property
    def starred(self) -> str:
        return "*" * self.stars + self.text


class DocEntry(NamedTuple):
    """One item of a section. It has no names if it is prose, or a field such as `:returns:`."""

    start: int
    end: int
    names: Sequence[DocName] = ()
    type: str = ""
    description: str = ""
    kind: Literal["argument", "type", "field", "prose"] = "prose"

    def names_any(self, known: Collection[str]) -> bool:
        return any(name.text in known for name in self.names)


class DocSection(NamedTuple):
    style: DocStyle
    title: str
    start: int
    entries: Sequence[DocEntry]


_IDENTIFIER = r"[^\W\d]\w*(?:\\+_\w*)*|\\+_\w*"  # `size`, or `type\_` as reStructuredText escapes it
# `.depth`, `[0]` or `['key']`
_PART = r"(?:\.\w+|\[(?:\d+|'[^']*'|\"[^\"]*\")\])*"
# A name with its markup: `x`, **x**, :attr:`x`, \*\*kwargs, options.depth
_NAME = re.compile(
    rf"""(?P<open>(?::(?:py:)?\w+:)?`{{1,2}}|\*\*(?=\w+\*\*)|\*(?=\w+\*)|["'])?
    (?P<stars>(?:\\*\*){{0,2}})(?P<name>{_IDENTIFIER})(?P<part>{_PART})
    (?(open)(?:`{{1,2}}|\*{{1,2}}|["']))""",
    re.VERBOSE,
)
# What joins the names in `a, b and c`, `a/b` and `a1, ..., a9`.
_SEPARATOR = re.compile(
    r"(?:\s*,\s*(?:\.{3}|…)|\s+\.{3})*(?:\s*[,/](?!\s*optional\b)\s*(?:(?:and|or)\s+)?|\s+(?:and|or|&)\s+)"
)
_PLAIN_NAME = re.compile(r"[^\W\d]\w*(?= ?[:(]|$)")
_TRAILER = re.compile(r"(?:\s*,?\s*(?:\.{3}|…))?")  # as in `a1, a2, ...`

# Words that head a remark or another section, and so name no argument unless there is one of that name.
_REMARKS = re.compile(
    r"(?:notes?|nb|n/a|todo|fixme|xxx|warnings?|warns?|caution|attention|important|hint|tip|examples?|usage|see|"
    r"returns?|yields?|raises?|throws|defaults?|optional|required|references?|deprecated|eg|ie|none|nothing|"
    r"shape|attributes|methods|outputs?|inputs?|args|arguments|parameters|options|where|format)",
    re.IGNORECASE,
)


def read_names(text: str, offset: int, position: int = 0) -> tuple[Sequence[DocName], int]:
    """The list of names at a position in `text`, and where it ends. `offset` is where `text` itself starts."""
    if plain := _PLAIN_NAME.match(text, position):  # nearly always
        return (DocName.at(plain[0], offset + position),), plain.end()
    names: list[DocName] = []
    end = position
    while match := _NAME.match(text, position):
        start, stop = (offset + index for index in match.span("name"))
        outer = (offset + match.start(), offset + match.end())
        names.append(
            DocName(match["name"].replace("\\", ""), match["stars"].count("*"), start, stop, outer, bool(match["part"]))
        )
        end = match.end()
        if not (separator := _SEPARATOR.match(text, end)):
            break
        position = separator.end()
    trailer = _TRAILER.match(text, end)
    return tuple(names), trailer.end() if names and trailer else end


def is_remark(word: str, description: str) -> bool:
    """Whether `word: description` is something like `Note: ...` or `default: 1`, rather than an argument."""
    if not _REMARKS.fullmatch(word):
        return False
    if word in ("default", "defaults"):
        return len(description.split()) <= 1
    return not word.islower() or word in ("note", "todo", "example", "returns", "return", "raises", "see", "none")


def blocks(lines: Sequence[DocLine]) -> list[Sequence[DocLine]]:
    """Cut lines that are not blank into blocks: one line no deeper than the first, and the deeper ones below it."""
    starts = [index for index, line in enumerate(lines) if line.indent <= lines[0].indent]
    return [lines[start:end] for start, end in zip(starts, [*starts[1:], len(lines)], strict=False)]
