"""New code for one statement or call: its pieces, the names it needs, and the edits that put it in place."""

from __future__ import annotations

import ast
import re
import sys
from collections.abc import Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING

from trueup.analysis.names import External
from trueup.asserts.pieces import Piece, Setting, indentation, on_one_line
from trueup.asserts.places import Place, Stays
from trueup.asserts.suite import Suite
from trueup.asserts.values import Values
from trueup.editing.edits import Repair
from trueup.editing.imports import add_import
from trueup.syntax.lexer import literals
from trueup.syntax.nodes import Function
from trueup.syntax.source import Edit

if TYPE_CHECKING:
    from trueup.asserts.shapes import Shape

_HOLE = re.compile(r"\b_(\d+)_\b")
_COMPARISON = re.compile(r"assert _(\d+)_ (?:[=!<>]=?|in|is|not in|is not) _(\d+)_")
_PRAGMA = re.compile(r"#\s*(?:noqa|type:|pragma|pylint|pyright|trueup|nosec|fmt:)")


class Draft:
    """Collects what a rewrite needs while it writes its templates, which `repair` then lays out.

    A template is a simple statement, or the header of a `with`. One that opens with a tab is the body of the last.
    """

    def __init__(self, suite: Suite, place: Place, old: ast.expr | ast.stmt) -> None:
        self.values = Values(suite, place)
        self.edits: list[Edit] = []
        """Edits elsewhere that belong to the repair."""
        self._suite = suite
        self._source = suite.source
        self._place = place
        self._old = old
        self._start, self._end = suite.source.span(old)
        self._pieces: list[Piece] = []
        self._variables: list[str] = []
        self._assignments: list[str] = []

    def keep(self, node: ast.expr | ast.keyword) -> str:
        """The hole that stands for a piece of the old code."""
        self._pieces.append(Piece(self._source, node))
        return f"_{len(self._pieces) - 1}_"

    def keep_text(self, node: ast.expr) -> str:
        """Like `keep`, for a value that must be a string."""
        return self.keep(node) if self.values.type_of(node) == "str" else f"{self.builtin('str')}({self.keep(node)})"

    def once(self, node: ast.expr, name: str) -> str:
        """Like `keep`, for an operand that is used twice. Unless it is a name or a literal, it gets a variable."""
        return self.keep(node) if self.values.is_stable(node) else self.ahead(node, name)

    def ahead(self, node: ast.expr, name: str) -> str:
        """A new variable that is given the value of an expression before the new statement runs."""
        self._suite.require_no_lifetime_test(self._place)
        variable = self.variable(name)
        self._assignments.append(f"{variable} = {self.keep(node)}")
        return variable

    def variable(self, name: str) -> str:
        """A name that the function does not use yet."""
        function = self._place.outermost_function
        if not function or not isinstance(self._place.scope.node, Function):
            raise Stays("it would need a new variable outside a function")
        taken = self._suite.once(("variables", function), lambda: _names_in(function))
        number, candidate = 1, name
        while candidate in taken or candidate in self._variables:
            candidate = f"{name}_{(number := number + 1)}"
        self._variables.append(candidate)
        return candidate

    def builtin(self, name: str) -> str:
        scope = self._place.scope
        use = ast.Name(name, lineno=self._old.lineno, col_offset=self._old.col_offset)
        if scope.lookup(name) or self._suite.names.resolve_one(use, scope) != External(f"builtins.{name}"):
            raise Stays(f"it would need the builtin `{name}`, which is shadowed here")
        for star in self._source.scope.star_imports if name in ("abs", "round") else ():
            if star.level or (star.module or "").partition(".")[0] not in sys.stdlib_module_names:
                raise Stays(f"it would need the builtin `{name}`, which `import *` may shadow")
        return name

    def module(self, module: str) -> str:
        """The name by which a top-level module is known here. It is imported if need be."""
        scope, line = self._place.scope, self._old.lineno
        aliases = self._suite.once(("aliases", module), lambda: re.findall(rf"{module} +as +(\w+)", self._source.text))
        written = self._source.text[self._start : self._end]
        for name in sorted([module, *aliases], key=lambda name: f"{name}." not in written):
            bindings = scope.lookup(name)
            if bindings and self._suite.names.qualified(ast.Name(name), scope) == module:
                for binding in bindings:
                    is_certain = binding.statement in getattr(binding.scope.node, "body", ())
                    if is_certain and getattr(binding.statement, "lineno", line) < line:
                        return name
        if scope.lookup(module) and (
            scope.owner(module).parent or self._suite.names.qualified(ast.Name(module), scope) != module
        ):
            raise Stays(f"it would need the module `{module}`, and that name means something else here")
        top = self._place.path[1]
        assert isinstance(top, ast.stmt)
        request = partial(add_import, self._source, module, before=top.lineno)
        self.edits.append(self._suite.once(("import", module, top), request))
        return module

    @property
    def has_own_lines(self) -> bool:
        """Whether the old code shares no line with another statement, so that several may take its place."""
        before, after = self._around()
        previous = self._source.lines[self._old.lineno - 2] if self._old.lineno > 1 else ""
        is_continued = previous.endswith("\\") and self._old.lineno - 1 not in self._source.comments
        return not before.strip() and not is_continued and after.strip()[:1] in ("", "#")

    def _around(self) -> tuple[str, str]:
        text = self._source.text
        line_end = self._source.line_starts[self._old.end_lineno or 0] - 1
        return text[self._source.line_starts[self._old.lineno - 1] : self._start], text[self._end : line_end]

    def repair(self, title: str, *templates: str, safe: bool = True) -> Repair:
        templates = (*self._assignments, *templates)
        if len(templates) > 1 and not self.has_own_lines:
            raise Stays("it would take several statements, and it shares its line with another")
        if line := self._on_one_line(templates):
            return Repair(title, (Edit(self._start, self._end, line), *self.edits), safe)
        before, after = self._around()
        code_after = after.partition("#")[0].rstrip()
        indent, step = indentation(before), self._step()
        opening, closing = self._hand_out_comments(templates)
        statements = []
        for number, template in enumerate(templates):
            is_last = number == len(templates) - 1
            lead = (indent if number else before) + step * template.startswith("\t")
            tail = code_after if is_last else ""
            if template.startswith("with "):
                template, _, target = template[5:-1].partition(" as ")
                lead, tail = f"{lead}with ", f" as {target}:" if target else ":"
            setting = Setting(self._pieces, lead, tail, step)
            setting.opening, setting.closing = [] if number else opening, closing if is_last else []
            statements.append(self._best(template.lstrip("\t"), setting, len(templates) == 1, after))
        text = "\n".join(statements)
        edit = Edit(self._start, self._end, text[len(before) : len(text) - len(code_after)])
        return Repair(title, (edit, *self.edits), safe)

    def _on_one_line(self, templates: Sequence[str]) -> str:
        """The usual case, which needs no choice of layout: one line takes the place of another, and is no longer."""
        from trueup.asserts.shapes import shapes

        if len(templates) > 1 or self._old.lineno != self._old.end_lineno or templates[0].startswith("with "):
            return ""
        text = on_one_line(shapes(templates[0])[0], self._pieces)
        return text if len(text) <= self._end - self._start else ""

    def statement_at(self, indent: str, template: str) -> str:
        """A further statement, for an edit elsewhere."""
        return self._best(template, Setting(self._pieces, indent, "", self._step()), False, "")

    def _step(self) -> str:
        """One level of indentation, as the function's body has it."""
        function, lines = self._place.outermost_function, self._source.lines
        if not function:
            return "    "
        outer, inner = indentation(lines[function.lineno - 1]), indentation(lines[function.body[0].lineno - 1])
        return inner[len(outer) :] or "    "

    def _hand_out_comments(self, templates: Sequence[str]) -> tuple[list[str], list[str]]:
        """Give each comment between the pieces to a piece, and return those for the first and for the last line."""
        opening: list[str] = []
        closing: list[str] = []
        text = self._source.text
        if text.find("#", self._start, self._end) < 0:
            return opening, closing
        uses = [int(index) for template in templates for index in _HOLE.findall(template)]
        pieces = sorted((self._pieces[index] for index in set(uses)), key=lambda piece: piece.start)
        holders = [piece for piece in pieces if uses.count(self._pieces.index(piece)) == 1]
        for start, end, is_comment, _ in literals(text, self._start, self._end):
            if not is_comment or any(piece.start <= start < piece.end for piece in pieces):
                continue
            line_start = text.rfind("\n", 0, start) + 1
            earlier = [piece for piece in holders if line_start < piece.end <= start]
            later = [piece for piece in holders if piece.start > start]
            if earlier:
                earlier[-1].after.append(text[start:end])
            elif line_start <= self._start:
                opening.append(text[start:end])
            else:
                (later[0].above if later else closing).append(text[start:end])
        return opening, closing

    def _best(self, template: str, setting: Setting, is_alone: bool, after: str) -> str:
        """The most compact layout that fits, or else the one that sticks out least."""
        from trueup.asserts.shapes import shapes

        old, limit = self._old, self._suite.line_length
        layouts = shapes(template)
        if old.lineno == old.end_lineno:
            # A line that was too long may stay so, and a pragma must stay on the line of the code that it is about.
            was = len(self._source.lines[old.lineno - 1]) - len(after)
            limit = sys.maxsize if _PRAGMA.search(after) else max(limit, was)
        elif is_alone and not template.startswith("assert ") and re.search(r",\s*\n\s*\)\Z", self._source.segment(old)):
            layouts = layouts[-1:]  # a trailing comma asks formatters for one argument per line
        candidates = []
        for variant, shape in self._attempts(template, setting, layouts):
            if (text := variant.fill(shape)) is not None:
                excess = sum(max(0, len(line.expandtabs(4)) - limit) for line in text.split("\n"))
                if not excess:
                    return text
                candidates.append((excess + 2 * len(shape.lines), text))
        if not candidates:
            raise Stays("its comments or line breaks have no place in the new code")
        return min(candidates, key=lambda candidate: candidate[0])[1]

    def _attempts(self, template: str, setting: Setting, layouts: Sequence[Shape]) -> Iterator[tuple[Setting, Shape]]:
        """The layouts in the order in which formatters try them. They break a comparison inside its last operand."""
        flat, *others = layouts
        comparison = _COMPARISON.fullmatch(template)
        if not comparison:
            yield from ((setting, shape) for shape in layouts)
            return
        left, right = (self._pieces[int(index)] for index in comparison.groups())
        if left.is_broken and left.text[0] not in "([{" and not right.ends_in_brackets:
            yield from ((setting, shape) for shape in [others[-1], flat])
            return
        yield setting, flat
        yield from ((variant, flat) for variant in setting.with_opened(int(comparison[2])))
        if right.ends_in_brackets or left.text[0] in "[{":
            yield from ((variant, flat) for variant in setting.with_opened(int(comparison[1])))
        yield from ((setting, shape) for shape in others)


def _names_in(function: Function) -> set[object]:
    return {getattr(node, field, None) for node in ast.walk(function) for field in ("id", "arg", "name", "asname")}
