from __future__ import annotations

import re
from collections.abc import Iterator
from functools import cache, partial
from typing import TYPE_CHECKING

from trueup.diagnostics import Example, rule
from trueup.docstrings.parsing.titles import headings_in
from trueup.editing.edits import Repair
from trueup.engine.checker import Context, Problem, check

if TYPE_CHECKING:
    from trueup.docstrings.definition import DocumentedDefinition


_TITLES = (
    *("Args", "Arguments", "Attributes", "Examples", "Keyword Args", "Keyword Arguments", "Notes", "Other Parameters"),
    *("Parameters", "Raises", "References", "Returns", "See Also", "Warnings", "Yields"),
)
_TAGS = ("param", "raises", "returns", "return", "rtype", "yields")
# One slip from those above, but known to a renderer or a word of their own.
_OTHER_WORDS = {"example", "note", "raise", "return", "warning", "yield", "raised", "raiser", "reruns", "rises"}
_OTHER_WORDS |= {"attributed", "referenced"}


def _has_misspelling(text: str, _: Context) -> bool:
    found = re.findall(r"(?m)^(?:([A-Z][A-Za-z ]+)\t*:?[ \t]*$|[:@](\w+))", headings_in(text))
    return any(_meant(title.rstrip(), _TITLES) if title else _meant(tag, _TAGS) for title, tag in found)


@cache
def _meant(written: str, known: tuple[str, ...]) -> str | None:
    """The known word from which another is one slip away. Renderers ignore letter case, and so do we."""
    word = written.lower()
    if word in _OTHER_WORDS or word in map(str.lower, known) or not word.replace(" ", "").isalpha():
        return None
    return next((title for title in known if _is_one_slip(word, title.lower())), None)


def _is_one_slip(word: str, title: str) -> bool:
    """Whether one letter after the first is swapped, added, dropped or changed. `Nodes` is no slip for `Notes`."""
    start = next((index for index, letter in enumerate(word) if letter != title[index : index + 1]), len(word))
    a, b = word[start:], title[start:]
    is_swapped = a == b[1::-1] + b[2:]
    if title in ("args", "notes"):  # so short that most slips give another word
        is_doubled = word == title[:start] + title[start - 1 :]
        return start > 0 and (is_swapped or is_doubled or (word, title) == ("arg", "args"))
    return start > 0 and (is_swapped or a[1:] == b or a == b[1:] or (a[1:] == b[1:] and len(title) > 6))


@rule(
    "TD010",
    "misspelt-section",
    summary="A section heading or field is misspelt",
    description="""
        Sphinx, numpydoc and other renderers show the section as plain text or drop it, and trueup cannot check it. A
        heading of your own is not reported unless it is one slip away from a known one. `--fix` corrects the heading
        and its underline.
        """,
    message="`{title}` is not a section that renderers know; did you mean `{meant}`?",
    help="correct the heading",
    examples=[
        Example(
            bad='''
                def now():
                    """Read the clock.

                    Retruns
                    -------
                    float
                        Seconds since the start.
                    """
                ''',
            good='''
                def now():
                    """Read the clock.

                    Returns
                    -------
                    float
                        Seconds since the start.
                    """
                ''',
            fixed=True,
        ),
    ],
)
def misspelt_section(*, title: str, meant: str) -> None: ...


@check(misspelt_section, trigger=_has_misspelling)
def find(definition: DocumentedDefinition) -> Iterator[Problem]:
    if not _has_misspelling(definition.literal.value, definition.context):
        return
    from trueup.docstrings.parsing.entries import DocName

    outline = definition.outline
    for index, line in outline.own_lines():
        below = outline.lines[min(index + 1, len(outline.lines) - 1)]
        is_underlined = index in outline.underlined
        if field := re.match(r"(?!.params:)[:@](\w+)(?: [^:]*)?:(?!`)", line.text):  # `:params:` heads a list
            title, meant = DocName.at(field[1], line.start + 1), _meant(field[1], _TAGS)
        elif is_underlined or (
            line.text.endswith(":") and below.indent > line.indent and line.indent <= outline.margin
        ):
            title = DocName.at(line.text.removesuffix(":").rstrip(), line.start)
            meant = _meant(title.text, _TITLES)
        else:
            continue
        if meant and (is_underlined or title.text != "Reference"):  # `Reference:` is a common label for a link
            changes = [(title.start, title.end, meant)]
            if is_underlined and abs(len(below.text) - len(line.text)) <= 1:
                changes.append(
                    (below.start, below.end, below.text[0] * (len(line.text) + len(meant) - len(title.text)))
                )
            fix = partial(_correct, definition, meant, changes)
            yield from definition.report(misspelt_section(title=title.text, meant=meant), title, fix)


def _correct(definition: DocumentedDefinition, meant: str, changes: list[tuple[int, int, str]]) -> Repair:
    return Repair(f"change it to `{meant}`", tuple(definition.literal.edit(*change) for change in changes))
