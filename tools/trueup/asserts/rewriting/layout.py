"""Lay out a statement that spans several lines, or will. Each comment stays with its operand."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator, Sequence

from trueup.asserts.rewriting.templates import HOLE, Shape
from trueup.editing.lines import indentation, reindent
from trueup.syntax.lexer import literals
from trueup.syntax.parser import parse_quietly
from trueup.syntax.source import SourceText

_LINE_BREAK = re.compile(r"(?<![ \t\f])[ \t\f]*(?:\\?\n[ \t\f]*)+")


class _Operand:
    """An expression of the old statement, with the comments that stood above it and after it."""

    def __init__(self, source: SourceText, node: ast.expr, breaks: Sequence[tuple[int, int]]) -> None:
        self.start, self.end = source.span(node)
        self.above: list[str] = []
        self.after: list[str] = []
        self.code = source.segment(node)
        breaks = [(start, end) for start, end in breaks if self.start < start < self.end]
        self.needs_brackets = bool(breaks) and not parse_quietly("_ = " + self.code.replace("\\\n", "\n"))
        # Further lines either hang below the first line's indentation, or are aligned with the operand's own column.
        margins = (source.text[source.text.rfind("\n", 0, end) + 1 : end] for _, end in breaks)
        narrowest, column = min(margins, key=len, default=""), self.start - source.line_starts[node.lineno - 1]
        opens_bracket = bool(breaks) and source.text[min(breaks)[0] - 1] in "([{"
        self._hangs = opens_bracket or (len(narrowest) < column and not self.needs_brackets)
        self._margin = indentation(source, node.lineno) if self._hangs else narrowest[:column]

    @property
    def shape(self) -> Shape:
        return Shape(tuple(self.above), tuple(self.after), self.needs_brackets, "\n" in self.code)

    def after_text(self, line: str, unit: str) -> str:
        """The code for a place after the start of a line."""
        indent = line[: len(line) - len(line.lstrip())]
        if self.needs_brackets and re.search(r"\w=$", line):  # several strings after `match=`
            return f"(\n{indent}{unit}{self.after_text(indent + unit, unit)}\n{indent})"
        return reindent(self.code, self._margin, indent if self._hangs else indent.ljust(len(line)))


class Layout:
    """Puts the operands and comments of an old statement into templates. Finer layout is left to a formatter."""

    def __init__(
        self, source: SourceText, old: ast.stmt | ast.expr, operands: Sequence[ast.expr], unit: str, line_length: int
    ) -> None:
        self._source = source
        self._old = old
        breaks = line_breaks_in(source, old) if any(node.lineno != node.end_lineno for node in operands) else []
        self._operands = [_Operand(source, node, breaks) for node in operands]
        self._unit = unit
        self._line_length = line_length

    def statements(self, lines: Sequence[tuple[str, str]], after: str, *, takes_comments: bool) -> str:
        """The code for some templates, each given with the text before it. `after` will follow on the last line."""
        opening, closing = self._attach_comments([template for _, template in lines]) if takes_comments else ([], [])
        statements = []
        for number, (before, template) in enumerate(lines, 1):
            is_last = number == len(lines)
            indent = before[: len(before) - len(before.lstrip())]
            forms = self._forms(template, indent, opening if number == 1 else [], closing if is_last else [])
            for form in forms:  # the first that fits, or else the last
                code = self._filled(before + form)
                written = (code + after if is_last else code).expandtabs(4).split("\n")
                if "\n" not in form:  # the lines between are an operand's own
                    written = [written[0], written[-1]]
                if all(len(line) <= self._line_length for line in written):
                    break
            statements.append(code)
        return "\n".join(statements)

    def _attach_comments(self, templates: Sequence[str]) -> tuple[list[str], list[str]]:
        """Give each comment between the operands to one of them, and return those for the first and the last line."""
        opening: list[str] = []
        closing: list[str] = []
        if "#" not in self._source.segment(self._old):
            return opening, closing
        import libcst as cst

        from trueup.editing.rewrites import ConcreteStatement

        used = [operand for template in templates for operand in self._operands_in(template)]
        holders = sorted((operand for operand in used if used.count(operand) == 1), key=lambda operand: operand.start)
        for comment, start, _ in ConcreteStatement(self._source, self._old).find(cst.Comment):
            if any(operand.start <= start < operand.end for operand in self._operands):
                continue
            line = self._source.line_number(start)
            earlier = [operand for operand in holders if self._source.line_starts[line - 1] < operand.end <= start]
            later = [operand for operand in holders if operand.start > start]
            if earlier:
                earlier[-1].after.append(comment.value)
            elif line == self._old.lineno:
                opening.append(comment.value)
            else:
                (later[0].above if later else closing).append(comment.value)
        return opening, closing

    def _filled(self, form: str) -> str:
        text, *rest = HOLE.split(form)
        for index, following in zip(rest[::2], rest[1::2], strict=True):
            text += self._operands[int(index)].after_text(text.rpartition("\n")[2], self._unit) + following
        return text

    def _operands_in(self, template: str) -> list[_Operand]:
        return [self._operands[int(index)] for index in HOLE.findall(template)]

    def _forms(self, template: str, indent: str, opening: list[str], closing: list[str]) -> Iterator[str]:
        if not (opening or closing or any(one.shape.needs_own_lines for one in self._operands_in(template))):
            yield template  # most fit as they are
        from trueup.asserts.rewriting.line_breaks import forms_of

        shapes = tuple(operand.shape for operand in self._operands)
        yield from forms_of(template, shapes, indent, self._unit, tuple(opening), tuple(closing))


def line_breaks_in(source: SourceText, node: ast.stmt | ast.expr) -> list[tuple[int, int]]:
    """The stretches of whitespace and comments that hold a line break outside a string."""
    start, end = source.span(node)
    code = list(source.text[start:end])
    for first, last, is_comment, _ in literals(source.text, start, end):
        code[first - start : last - start] = (" " if is_comment else "_") * (last - first)
    return [(start + found.start(), start + found.end()) for found in _LINE_BREAK.finditer("".join(code))]
