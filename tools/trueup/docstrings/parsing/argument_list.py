"""The arguments that a docstring lists, in all its sections."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator, Sequence
from functools import cached_property
from itertools import pairwise

from trueup.docstrings.parsing import google, numpydoc, sphinx
from trueup.docstrings.parsing.entries import DocEntry, DocLine, DocName, DocSection
from trueup.docstrings.parsing.outline import Outline, leading_names

_INTRODUCES_A_SAMPLE = re.compile(r"\b(?:format|form|like|like this|such as|for example|e\.g\.):$", re.IGNORECASE)
_NEXT_SECTION = re.compile(rf"Return|Yield|Raise|Example|Attr|Shape|Output|{sphinx.FIELD.pattern}")
# Titles that no renderer knows, such as `Solver options:`.
_OPTIONS_TITLE = re.compile(r"(?:\w+ ){0,2}(?:options|keywords|inputs|args|arguments|parameters)\s*:?", re.IGNORECASE)
_PLACEHOLDER = re.compile(r"%\(\w+\)s|%s|\$\{?\w+\}?|\{+\w*\}+")  # `%(common)s`, `$common`, `{common}`
_WRAPPED_NAMES = re.compile(r"(?:\w+,\s+)+\w+:")  # `a, b,` on one line and `c: ...` on the next
_ARGUMENTS = r"(?:arg(?:ument)?s|param(?:eter)?s|options|keywords|kwargs)"
_SEE = r"(?:see|refer to|same as|as (?:in|for)|identical to|(?:documented|described|explained) (?:in|at|on|under))"
_GAP = r"\b(?:[^.]|\.(?! )){0,80}?\b"  # more of the same sentence
_OTHERS = r"(?:other|remaining|rest of|further|additional)"
_REFERENCES = (
    rf"(?:{_OTHERS}|all|for){_GAP}{_ARGUMENTS}{_GAP}{_SEE}",  # For the parameters, see `f`
    rf"(?:see|refer to){_GAP}for{_GAP}{_ARGUMENTS}",  # See `f` for the arguments
    rf"same (?:\w+ )?{_ARGUMENTS} as",  # Takes the same options as `f`
    # Has all the arguments of `Base`
    rf"(?:(?:has|takes|accepts|supports) all|inherits(?: all)?|in addition to|besides) (?:of )?(?:the |its )?"
    rf"{_ARGUMENTS} (?:of|from)",
)
_REFERS_ELSEWHERE = re.compile(rf"\b(?:{'|'.join(_REFERENCES)})\b", re.IGNORECASE)
# In place of an entry: "Additional arguments for the convolution", or `* : *` above "See `f`"
_SUMS_UP_THE_REST = re.compile(
    rf"(?:all |the )*{_OTHERS} (?:\w+ )?{_ARGUMENTS} \w|(?:\*|\.\.\.) *:[*.\s]*{_SEE}\b", re.IGNORECASE
)


class ArgumentList:
    """`known` are the real arguments. A doubtful line is an entry if it names one of them, and prose otherwise."""

    def __init__(self, outline: Outline, known: Collection[str]) -> None:
        self.outline = outline
        self.known = known
        self.sections: list[DocSection] = []
        self._line_ranges: list[range] = []
        end = 0
        for index, line in outline.own_lines():
            if index < end or not (index in outline.argument_titles or line.text[0] in ":@"):
                continue
            if not (found := self._read_section(index)):
                continue
            section, end = found
            if not self._is_doubtful(index) or any(entry.names_any(known) for entry in section.entries):
                self.sections.append(section)
                self._line_ranges.append(range(index, end))
        self.entry_of = {name: entry for section in self.sections for entry in section.entries for name in entry.names}

    def _is_doubtful(self, index: int) -> bool:
        """Whether the section on a line may be a sample, or its title only the last word of a wrapped sentence."""
        line, above = self.outline.lines[index], self.outline.lines[index - 1].text if index else ""
        continues_sentence = line.text[0].islower() and not line.follows_blank and above[-1:].isalpha()
        return continues_sentence or bool(_INTRODUCES_A_SAMPLE.search(above))

    def _read_section(self, index: int) -> tuple[DocSection, int] | None:
        """The section that starts on a line, and the index of the line after it."""
        outline, line = self.outline, self.outline.lines[index]
        value, lines, headings = outline.value, outline.lines, outline.headings
        title = outline.argument_titles.get(index)
        if title and index in outline.underlined:
            end = numpydoc.section_end(lines, index, self.known, headings)
            entries = numpydoc.read_entries(value, lines[index + 2 : end], self.known)
            return DocSection("numpy", title, line.start, entries), end
        if title and not any(below.text.startswith((":param", "@param")) for below in lines[index + 1 : index + 2]):
            end = google.section_end(value, lines, index, self.known, headings)
            entries = google.read_entries(value, lines[index + 1 : end], self.known)
            return DocSection("google", title, line.start, entries), end
        if sphinx.FIELD.match(line.text):
            end = sphinx.section_end(lines, index, headings)
            entries = sphinx.read_entries(value, lines[index:end], self.known)
            return DocSection("sphinx" if line.text[0] == ":" else "epydoc", "", line.start, entries), end
        return None

    def entries(self, kind: str = "argument") -> list[DocEntry]:
        return [entry for section in self.sections for entry in section.entries if entry.kind == kind]

    def names(self, kind: str = "argument") -> list[DocName]:
        return [name for name, entry in self.entry_of.items() if entry.kind == kind]

    @cached_property
    def type_fields(self) -> dict[str, list[DocName]]:
        """The `x` of each `:type x:`."""
        fields: dict[str, list[DocName]] = {}
        for name in self.names("type"):
            fields.setdefault(name.text, []).append(name)
        return fields

    def with_type_fields(self, name: DocName) -> list[DocName]:
        return list(dict.fromkeys([name, *self.type_fields.get(name.text, ())]))

    def runs_on(self, entry: DocEntry) -> bool:
        """Whether prose follows an entry directly, which may be the rest of its description."""
        return entry in self._run_on

    @cached_property
    def _run_on(self) -> set[DocEntry]:
        pairs = (pair for section in self.sections for pair in pairwise(section.entries))
        value = self.outline.value
        return {
            above for above, below in pairs if below.kind == "prose" and value.count("\n", above.end, below.start) == 1
        }

    def type_of(self, name: DocName) -> str:
        return self.entry_of[name].type or self.entry_of[self.with_type_fields(name)[-1]].type

    @cached_property
    def mentioned(self) -> set[str]:
        """Names that are documented after a fashion: in an entry that is malformed or misplaced, or in prose."""
        value = self.outline.value
        prose = (value[entry.start : entry.end] for entry in self.entries("prose"))
        openings = ((_WRAPPED_NAMES.match(text) or [text.partition("\n")[0]])[0] for text in prose)
        in_prose = {word for text in openings for word in re.findall(r"\w+", text.lstrip(":").partition(":")[0])}
        return in_prose | leading_names(self._lines_nearby()) | self.outline.names_under(_OPTIONS_TITLE)

    @cached_property
    def is_template(self) -> bool:
        """Whether more entries are filled in at run time, or implied by `a1, ..., a9`."""
        if any("..." in self.outline.value[entry.start : entry.names[-1].start] for entry in self.entries()):
            return True
        return any(_PLACEHOLDER.match(line.text) for line in self._lines_nearby())

    @cached_property
    def catch_all(self) -> Sequence[DocName]:
        """The names in `args, kwargs: See the base class`, which stand for all the arguments."""
        for entry in self.entries():
            is_pair = [name.text for name in entry.names] == ["args", "kwargs"] and not entry.names_any(self.known)
            if is_pair and re.search(rf"(?i)\b{_SEE}\b", f"{entry.type} {entry.description}"):
                return entry.names
        return ()

    @cached_property
    def refers_elsewhere(self) -> bool:
        """Whether the text outside the entries sends the reader elsewhere for the other arguments, or sums them up."""
        value = self.outline.value
        if self.catch_all or any(_SUMS_UP_THE_REST.match(value, entry.start) for entry in self.entries("prose")):
            return True
        edges = [0, *(edge for entry in self.entries() for edge in (entry.start, entry.end)), len(value)]
        outside = (value[start:end] for start, end in zip(edges[::2], edges[1::2], strict=True))
        return any(_REFERS_ELSEWHERE.search(" ".join(text.split())) for text in outside)

    def _lines_nearby(self) -> Iterator[DocLine]:
        """The lines of the sections, and those between each and the next section of any kind."""
        lines, titled = self.outline.lines, self.outline.underlined | self.outline.argument_titles.keys()
        for inside in self._line_ranges:
            yield from lines[inside.start : inside.stop]
            for index in range(inside.stop, len(lines)):
                if index in titled or _NEXT_SECTION.match(lines[index].text):
                    break
                yield lines[index]
