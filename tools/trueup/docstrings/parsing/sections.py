"""The sections on results, exceptions and attributes, in any style."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import NamedTuple

from trueup.docstrings.parsing import google, numpydoc, titles
from trueup.docstrings.parsing.entries import DocEntry, DocLine, DocName, blocks, read_names
from trueup.docstrings.parsing.outline import Outline

# Group 1 is the title or tag: `Returns`, `Returns: the sum`, `:raises KeyError: ...`
_HEADING = re.compile(r"(Returns?|Yields?|Raises?|Attributes)(?:\s*:(?!:)|$)")
_FIELD = re.compile(rf"[:@]({'|'.join(titles.KIND_OF_TAG)})\b(?P<head>(?:[^:`]|:[\w:]+`[^`]*`)*):(?!`)")


class TitledText(NamedTuple):
    kind: str
    """`returns`, `yields`, `raises` or `attributes`."""
    title: DocName
    text: str
    """All that it says, with its types."""
    attributes: list[DocEntry]
    type: str
    """The type of the result, if it describes just one."""


def read_sections(outline: Outline) -> Iterator[TitledText]:
    """Those at the docstring's margin. One that is indented further may be about an argument that is a callback."""
    for index, line in outline.own_lines():
        if line.indent > outline.margin and index:
            continue
        if match := _FIELD.match(line.text):
            yield _field(outline, index, match)
        elif (match := _HEADING.match(line.text)) and (":" in match[0] or index in outline.underlined):
            yield _headed_section(outline, index, match)


def _field(outline: Outline, index: int, match: re.Match[str]) -> TitledText:
    line, kind = outline.lines[index], titles.KIND_OF_TAG[match[1]]
    end = outline.lines[outline.section_end(index) - 1].end
    description = outline.value[line.start + match.end() : end]
    attributes = []
    if kind == "attributes" and match["head"].strip():
        last_word = line.text[: match.end("head")].rstrip().rfind(" ") + 1  # `:ivar int size:`
        names, _ = read_names(line.text, line.start, last_word)
        type_text = line.text[match.start("head") : last_word].strip()
        attributes = [DocEntry(line.start, end, names, type_text, description.strip(), "argument")]
    text = (match["head"] + description).strip()
    return TitledText(kind, _title(line, match), text, attributes, text if match[1] == "rtype" else "")


def _headed_section(outline: Outline, index: int, match: re.Match[str]) -> TitledText:
    line, is_numpy = outline.lines[index], index in outline.underlined
    kind = match[1].lower().removesuffix("s") + "s"
    end = outline.section_end(index)
    if end == index + 1 and match.end() == len(line.text):  # the text is level with its heading
        while end < len(outline.lines) and not outline.lines[end].follows_blank:
            end += 1
    body = outline.lines[index + 1 + is_numpy : end]
    text = "\n".join([line.text[match.end() :], *(each.text for each in body)]).strip()
    attributes = []
    if kind == "attributes":
        attributes = _numpy_attributes(outline, index) if is_numpy else google.read_entries(outline.value, body, ())
    return TitledText(kind, _title(line, match), text, attributes, _result_type(body, is_numpy))


def _numpy_attributes(outline: Outline, heading: int) -> list[DocEntry]:
    body = outline.lines[heading + 2 : numpydoc.section_end(outline.lines, heading, (), outline.headings)]
    # autosummary lists properties by their bare names, which otherwise pass for prose
    bare = {line.text for line in body if line.text.isidentifier() and line.text.islower()}
    return numpydoc.read_entries(outline.value, body, bare)


def _result_type(body: list[DocLine], is_numpy: bool) -> str:
    """The `int` of `int: The sum.`, or of `total : int` above its description."""
    heads = [block[0].text for block in blocks(body)]
    if is_numpy:
        return heads[0].rpartition(" : ")[2] if len(heads) == 1 else ""
    typed = [head.partition(": ")[0] for head in heads if ": " in head]
    return typed[0] if len(typed) == 1 and ": " in heads[0] else ""


def _title(line: DocLine, match: re.Match[str]) -> DocName:
    return DocName.at(match[1], line.start + match.start(1))
