"""Make sure that a fixed docstring says what it did before, as docstring-parser reads it."""

from __future__ import annotations

import ast
import inspect
import re
import warnings
from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from textwrap import indent

from trueup.docstrings.entries import Entry, Name, Style
from trueup.docstrings.literal import DocstringLiteral
from trueup.docstrings.outline import Outline
from trueup.docstrings.rewrites import Splice, Unfixable
from trueup.syntax.source import Edit, SourceError

try:  # from docstring-parser, or from pydoclint's fork of it, which installs into the same folder
    from docstring_parser import DocstringStyle, ParseError, parse
except ImportError:
    raise SourceError(
        "docstring-parser is missing, as happens when pydoclint's fork of it is uninstalled; "
        "run `pip install --force-reinstall docstring-parser`"
    ) from None

_Reading = tuple[tuple[str, ...], str, str]


def to_edits(literal: DocstringLiteral, splices: Iterable[Splice]) -> tuple[Edit, ...]:
    text = literal.source.text
    return tuple(
        Edit(*literal.span(start, end), content if isinstance(content, str) else text[slice(*literal.span(*content))])
        for start, end, content in splices
    )


def confirm(
    literal: DocstringLiteral,
    outline: Outline,
    known: Collection[str],
    splices: Iterable[Splice],
    outcomes: Mapping[Name, str | None],
) -> None:
    """Raise `Unfixable` unless the splices change nothing but names.

    Args:
        literal: The docstring before.
        outline: What was read from it.
        known: The real arguments.
        splices: The changes.
        outcomes: The new text of each name that changes, or None if it goes.
    """
    value = _fixed_value(literal, splices)
    after = Outline(
        value, literal.indent, {*known, *(name.text for entry in outline.entries() for name in entry.names)}
    )
    before = Outline(
        literal.value, literal.indent, {*known, *(name.text for entry in outline.entries() for name in entry.names)}
    )
    if _readings(literal.value, before, outcomes) != _readings(value, after, {}):
        raise Unfixable("docstring-parser would read the other entries differently after a fix")
    if _other_words(literal.value, before) != _other_words(value, after):
        raise Unfixable("a fix would change the text around the entries")


def _fixed_value(literal: DocstringLiteral, splices: Iterable[Splice]) -> str:
    text, (done, end) = literal.source.text, literal.source.span(literal.node)
    pieces = []
    for edit in sorted(set(to_edits(literal, splices))):
        if edit.start < done:
            raise Unfixable("the entries are laid out in a way that trueup cannot edit")
        pieces += [text[done : edit.start], edit.text]
        done = edit.end
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return str(ast.literal_eval(f"({''.join(pieces)}{text[done:end]})"))
    except (SyntaxError, ValueError):
        raise Unfixable("the fixed text would run into the closing quotes") from None


def _readings(value: str, outline: Outline, outcomes: Mapping[Name, str | None]) -> Counter[_Reading]:
    readings: Counter[_Reading] = Counter()
    for section in outline.sections:
        for entry in section.entries:
            names = tuple(text for name in entry.names if (text := outcomes.get(name, name.text)))
            if names:
                readings[names, entry.kind, _read(value, entry, section.style)] += 1
    return readings


def _read(value: str, entry: Entry, style: Style) -> str:
    """An entry's type and description. It is read alone, since docstring-parser rejects many whole docstrings."""
    tail = inspect.cleandoc(f"name{value[entry.names[-1].outer[1] : entry.end]}")
    head, _, rest = tail.partition("\n")
    body = f"{head}\n{indent(rest, '    ')}"
    text, dialect = {
        "google": (f"\nArgs:\n{indent(body, '    ')}", DocstringStyle.GOOGLE),
        "numpy": (f"\nParameters\n----------\n{body}", DocstringStyle.NUMPYDOC),
        "sphinx": (f"\n:param {body}", DocstringStyle.REST),
        "epydoc": (f"\n@param {body}", DocstringStyle.EPYDOC),
    }[style]
    try:
        parameters = parse(text, dialect).params
    except ParseError:  # no colon after the name
        parameters = []
    return repr(
        [entry.type, *((p.arg_name, p.type_name, p.description) for p in parameters)]
        if parameters
        else [entry.type, tail]
    )


def _other_words(value: str, outline: Outline) -> list[str]:
    """The text outside the entries and the headers of their sections."""
    pieces, done = [], 0
    for section in outline.sections:
        spans = [(section.start, section.entries[0].start)] if section.entries else []
        for start, end in [*spans, *((entry.start, entry.end) for entry in section.entries if entry.names)]:
            pieces.append(value[done:start])
            done = end
    return re.findall(r"\S+", " ".join([*pieces, value[done:]]))
