"""Add entries to a docstring, laid out like the ones that it has, in the order of the signature."""

from __future__ import annotations

import ast
import inspect
import re
import textwrap
from collections.abc import Mapping, Sequence
from itertools import pairwise

from trueup.docstrings.definition import DocumentedDefinition
from trueup.docstrings.fixing.entry_sources import CopiedEntry
from trueup.docstrings.fixing.readback import confirm
from trueup.docstrings.fixing.reordering import argument_groups
from trueup.docstrings.parsing.argument_list import ArgumentList
from trueup.docstrings.parsing.entries import DocEntry, DocSection
from trueup.editing.edits import Declined
from trueup.syntax.documents import Edit

_NARROWEST = 79
# Line breaks that mean something: around a blank line, or before a bullet, a deeper line or a `Default:`.
_HAS_LAYOUT = re.compile(r"\n(?:\s|[-*+|] |\d+[.)] |\w+:)")


def insert_entries(definition: DocumentedDefinition, entries: Mapping[str, CopiedEntry]) -> dict[str, Edit]:
    """The edit that adds each argument's entry. Arguments that go to one place share an edit."""
    assert definition.arguments
    literal, listed = definition.literal, definition.arguments.listed
    parameters = definition.arguments.signature.parameters
    groups: dict[str, tuple[DocSection, list[DocEntry]]] = {}
    for section in listed.sections:
        for group in argument_groups(section):
            groups |= {name.text: (section, group) for name in group[0].names}
    if any(re.search("[%{]", entry.description) for entry in entries.values()) and _may_be_formatted(definition):
        raise Declined("the docstring may be used as a format string")
    # Each goes below the documented argument before it, or else above the first one.
    neighbour, is_below = next(name for name in [*parameters, *groups] if name in groups), False
    places: dict[tuple[str, bool], list[str]] = {}
    for name in parameters:
        if name in groups:
            neighbour, is_below = name, True
        elif name in entries:
            places.setdefault((neighbour, is_below), []).append(name)

    edits: dict[str, Edit] = {}
    for (neighbour, is_below), names in places.items():
        section, group = groups[neighbour]
        if is_below and listed.runs_on(group[-1]):
            raise Declined(f"it is not clear where the entry of `{neighbour}` ends")
        layout = _EntryLayout(listed, section, group, literal.indent)
        texts = [layout.write(name, entries[name], parameters[name].annotation) for name in names]
        text = layout.separator.join(["", *texts] if is_below else [*texts, ""])
        at = group[-1].end if is_below else group[0].start
        edits |= dict.fromkeys(names, literal.edit(at, at, literal.escaped(text)))
    confirm(literal, listed, edits.values(), {}, added={name: entry.description for name, entry in entries.items()})
    return edits


def _may_be_formatted(definition: DocumentedDefinition) -> bool:
    return f"{definition.name}.__doc__" in definition.scope.source.text or bool(definition.node.decorator_list)


class _EntryLayout:
    """How the entries of a section are written, going by one argument's entries (`group`) and its neighbours."""

    def __init__(self, listed: ArgumentList, section: DocSection, group: Sequence[DocEntry], quote_column: int) -> None:
        self._style = section.style
        self._value = value = listed.outline.value
        self._model = next(entry for entry in group if entry.kind == "argument")
        self._type_fields = listed.type_fields
        self._has_types = any(listed.type_of(name) for name in self._model.names)
        line_start = value.rfind("\n", 0, self._model.start) + 1
        self._indent = value[line_start : self._model.start] if line_start else " " * quote_column
        self._width = max(_NARROWEST, *(line.indent + len(line.text) for line in listed.outline.lines))

        groups = argument_groups(section)
        gaps = [value.count("\n", above[-1].end, below[0].start) for above, below in pairwise(groups)]
        self.separator = "\n" * (2 if gaps and min(gaps) > 1 else 1) + self._indent
        hanging = re.search(rf"\n({self._indent}[ \t]+)\S", value[section.entries[0].start : section.entries[-1].end])
        step = self._indent[section.start - value.rfind("\n", 0, section.start) - 1 :] if section.start else ""
        self._hanging = hanging[1] if hanging else self._indent + (step or ("\t" if "\t" in self._indent else "    "))

    def write(self, name: str, entry: CopiedEntry, annotation: ast.expr | None) -> str:
        """An entry, without the indentation of its first line. It has a type if its neighbour has."""
        has_type = self._has_types and name not in self._type_fields
        documented_type = (entry.type or (ast.unparse(annotation) if annotation else "")) if has_type else ""
        first, last = self._model.names[0], self._model.names[-1]
        if self._style in ("sphinx", "epydoc"):
            tag = self._value[self._model.start : first.start].split()[0]  # `:param` or `@keyword`
            inline_type = f"{documented_type} " if documented_type and self._model.type else ""
            text = self._fill(f"{tag} {inline_type}{name}: ", entry.description)
            type_field = f"\n{self._indent}{tag[0]}type {name}: {documented_type}"
            return text + type_field if documented_type and not inline_type else text
        # With the neighbour's bullet and markup, as in "- `name`".
        before = self._value[self._model.start : first.start]
        after = "" if last.is_part else self._value[last.end : last.outer[1]]
        head = (before.rstrip("*\\") if first.stars else before) + name + after
        if self._style == "numpy":
            head += f" : {documented_type}" if documented_type else ""
            return f"{head}\n{self._hanging}{self._fill('', entry.description)}"
        return self._fill(f"{head} ({documented_type}): " if documented_type else f"{head}: ", entry.description)

    def _fill(self, head: str, description: str) -> str:
        text = inspect.cleandoc(description)
        if _HAS_LAYOUT.search(text):
            first, _, rest = text.partition("\n")
            return f"{head}{first}\n{textwrap.indent(rest, self._hanging)}"
        margin = self._indent if head else self._hanging
        lines = textwrap.wrap(
            " ".join(text.split()),
            self._width,
            initial_indent=margin + head,
            subsequent_indent=self._hanging,
            break_long_words=False,
            break_on_hyphens=False,
        )
        return "\n".join(lines).removeprefix(margin)
