"""Read a fixed docstring back, to make sure that only the intended names have changed."""

from __future__ import annotations

import ast
import re
from collections import Counter
from collections.abc import Iterable, Mapping
from typing import TypeAlias

from trueup.analysis.scopes import Source
from trueup.docstrings.parsing.argument_list import ArgumentList
from trueup.docstrings.parsing.entries import DocName
from trueup.docstrings.parsing.literal import DocstringLiteral
from trueup.docstrings.parsing.outline import Outline
from trueup.editing.edits import Declined, splice
from trueup.syntax.documents import Edit, SourceError
from trueup.syntax.nodes import Definition, docstring_of
from trueup.syntax.parser import parse_quietly

try:  # from docstring-parser, or from pydoclint's fork of it, which installs into the same folder
    from docstring_parser import DocstringParam, DocstringStyle, ParseError, parse
except ImportError:
    raise SourceError(
        "docstring-parser is missing, as happens when pydoclint's fork of it is uninstalled; "
        "run `pip install --force-reinstall docstring-parser`"
    ) from None

_DIALECTS = {"google": "GOOGLE", "numpy": "NUMPYDOC", "sphinx": "REST", "epydoc": "EPYDOC"}

NewNames: TypeAlias = Mapping[DocName, str | None]
"""The new text of each name that a fix changes, or None if it deletes the name."""


def confirm(
    literal: DocstringLiteral,
    listed: ArgumentList,
    edits: Iterable[Edit],
    new_names: NewNames,
    added: Mapping[str, str] = {},
) -> None:
    """Raise `Declined` unless the edits keep every type and description, and the text around the entries.

    `added` has the description of each argument that gets a new entry.
    """
    known = {*listed.known, *(name.text for name in listed.names()), *filter(None, new_names.values())}
    before = ArgumentList(listed.outline, known)
    after = ArgumentList(Outline(_fixed_value(literal, edits), literal.indent), known)
    new = [name for name in after.names() if name.text in added]
    if {name.text: after.entry_of[name].description.split() for name in new} != {
        name: text.split() for name, text in added.items()
    }:
        raise Declined("the new entry would not be read back as it was written")
    new_fields = [field for name in new for field in after.with_type_fields(name)]
    old_fields = [field for name in added for field in before.type_fields.get(name, ())]
    if _entries(before, {**new_names, **dict.fromkeys(old_fields)}) != _entries(after, dict.fromkeys(new_fields)):
        raise Declined("the other entries would be read differently")
    if _other_words(before) != _other_words(after):
        raise Declined("the text around the entries would change")
    dialect = DocstringStyle[_DIALECTS[next(section.style for section in listed.sections if section.entries)]]
    original = _second_opinion(before, dialect)
    if original is not None and _second_opinion(after, dialect) != original:
        raise Declined("docstring-parser would read the docstring differently")


def _fixed_value(literal: DocstringLiteral, edits: Iterable[Edit]) -> str:
    match parse_quietly(f"({splice(literal.source, *literal.source.span(literal.node), set(edits))})"):
        case ast.Module(body=[ast.Expr(value=ast.Constant(value=str(value)))]):
            return value
    raise Declined("the fixed text would run into the closing quotes")


def _entries(listed: ArgumentList, new_names: NewNames) -> Counter[tuple[str, ...]]:
    return Counter(
        (text, entry.kind, entry.type, entry.description)
        for name, entry in listed.entry_of.items()
        if (text := new_names.get(name, name.text))
    )


def _other_words(listed: ArgumentList) -> list[str]:
    """The text outside the entries and the headings of their sections."""
    value, words, done = listed.outline.value, [], 0
    for section in listed.sections:
        heading = [(section.start, section.entries[0].start)] if section.entries else []
        for start, end in [*heading, *((entry.start, entry.end) for entry in section.entries if entry.names)]:
            words += value[done:start].split()
            done = end
    return words + value[done:].split()


def _second_opinion(listed: ArgumentList, dialect: DocstringStyle) -> list[tuple[list[str], str | None]] | None:
    """The other sections as docstring-parser reads them. None unless it finds the same arguments as we do."""
    try:
        items = parse(listed.outline.value, dialect).meta
    except ParseError:
        return None
    arguments = [item for item in items if isinstance(item, DocstringParam) and item.args[0] != "attribute"]
    theirs = [(re.findall(r"\w+", item.arg_name), (item.description or "").split()) for item in arguments]
    ours = [([name.text for name in entry.names], entry.description.split()) for entry in listed.entries()]
    return [(item.args, item.description) for item in items if item not in arguments] if theirs == ours else None


def code_between_docstrings(source: Source) -> list[str]:
    nodes = (scope.node for scope in source.scope.definitions())
    spans = [source.span(found) for node in nodes if isinstance(node, Definition) and (found := docstring_of(node))]
    edges = [0, *(edge for span in spans for edge in span), len(source.text)]
    return [source.text[start:end] for start, end in zip(edges[::2], edges[1::2], strict=True)]
