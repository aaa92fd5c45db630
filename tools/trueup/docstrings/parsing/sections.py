"""The sections on results, exceptions and attributes, in any style."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import NamedTuple

from trueup.docstrings.parsing import google, numpydoc, titles
from trueup.docstrings.parsing.entries import DocLine, DocName, blocks, read_names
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
    names: list[DocName]
    """The attributes that it lists."""
    type: str
    """The type of the result, if it describes just one."""


def read_sections(outline: Outline) -> Iterator[TitledText]:
    """Those at the docstring's margin. One that is indented further may be about an argument that is a callback."""
    margin = min((line.indent for line in outline.lines[1:]), default=0)
    for index, line in outline.own_lines():
        if line.indent > margin and index:
            continue
        if match := _FIELD.match(line.text):
            end = outline.lines[outline.section_end(index) - 1].end
            text = match["head"] + outline.value[line.start + match.end() : end]
            last_word = len(line.text[: match.end("head")].rstrip().rpartition(" ")[0]) + 1  # `:ivar int size:`
            names = read_names(line.text, line.start, last_word)[0] if match["head"].strip() else ()
            yield TitledText(
                titles.KIND_OF_TAG[match[1]],
                _title(line, match),
                text.strip(),
                list(names),
                text.strip() if match[1] == "rtype" else "",
            )
        elif (match := _HEADING.match(line.text)) and (":" in match[0] or index in outline.underlined):
            yield _headed_section(outline, index, match)


def _headed_section(outline: Outline, index: int, match: re.Match[str]) -> TitledText:
    line, is_numpy = outline.lines[index], index in outline.underlined
    end = outline.section_end(index)
    if end == index + 1 and match.end() == len(line.text):  # the text is level with its heading
        while end < len(outline.lines) and not outline.lines[end].follows_blank:
            end += 1
    body = outline.lines[index + 1 + is_numpy : end]
    text = "\n".join([line.text[match.end() :], *(each.text for each in body)]).strip()
    names = []
    if match[1] == "Attributes":
        if is_numpy:
            body = outline.lines[index + 2 : numpydoc.section_end(outline.lines, index, (), outline.headings)]
        entries = (numpydoc if is_numpy else google).read_entries(outline.value, body, ())
        names = [name for entry in entries for name in entry.names]
        if is_numpy:  # autosummary lists properties by their bare names
            bare = (block[0] for block in blocks(body) if len(block) == 1 and block[0].text.isidentifier())
            names += [DocName.at(each.text, each.start) for each in bare if each.text.islower()]
    return TitledText(
        match[1].lower().removesuffix("s") + "s", _title(line, match), text, names, _result_type(body, is_numpy)
    )


def _result_type(body: list[DocLine], is_numpy: bool) -> str:
    """The `int` of `int: The sum.`, or of `total : int` above its description."""
    heads = [block[0].text for block in blocks(body)]
    if is_numpy:
        return heads[0].rpartition(" : ")[2] if len(heads) == 1 else ""
    typed = [head.partition(": ")[0] for head in heads if ": " in head]
    return typed[0] if len(typed) == 1 and ": " in heads[0] else ""


def _title(line: DocLine, match: re.Match[str]) -> DocName:
    return DocName.at(match[1], line.start + match.start(1))
