"""The edits to one file."""

from __future__ import annotations

import ast
import textwrap
from bisect import bisect_left
from collections.abc import Iterator
from functools import cached_property
from itertools import filterfalse, groupby

from trueup.analysis.names import Names
from trueup.analysis.references import Place
from trueup.analysis.scopes import Binding, Scope, Source
from trueup.asserts.project_settings import line_length
from trueup.asserts.rewriting.layout import line_breaks_in
from trueup.asserts.rewriting.needed_names import imported_name, new_import, require_builtin
from trueup.editing.edits import Declined, splice
from trueup.editing.lines import (
    blank_lines,
    comments_in,
    has_own_lines,
    header_lines,
    indent_unit,
    indentation,
    line_end,
    remove_lines,
    top_of_comments,
)
from trueup.syntax.documents import Edit
from trueup.syntax.lexer import literals
from trueup.syntax.nodes import (
    Definition,
    Function,
    block_around,
    docstring_of,
    first_line,
    last_line,
    position,
)


class Draft:
    def __init__(self, source: Source, names: Names) -> None:
        self.source = source
        self.names = names
        self.is_safe = True
        self._edits: list[Edit] = []
        self._removed: set[ast.stmt] = set()
        self._new_methods: dict[ast.ClassDef, list[str]] = {}
        self._new_parameters: dict[Function, set[str]] = {}

    @cached_property
    def line_length(self) -> int:
        return line_length(self.source, self.names.project)

    def module(self, name: str, at: ast.AST) -> str:
        """The name by which a module is known at a node. It is imported if need be."""
        if known := imported_name(self.names, place := self._place_of(at), name):
            return known
        self._edits.append(new_import(self.names, place, name))
        return name

    def builtin(self, name: str, at: ast.AST) -> str:
        require_builtin(self.names, self._place_of(at), name)
        return name

    def _place_of(self, node: ast.AST) -> Place:
        return Place(self.source, [node, *self.source.ancestors(node)][::-1])

    def replace(self, node: ast.expr | ast.stmt, text: str) -> None:
        self.replace_span(*self.source.span(node), text)

    def replace_span(self, start: int, end: int, text: str) -> None:
        self._edits.append(Edit(start, end, text))

    def replace_callee(self, call: ast.Call, text: str, statement: ast.stmt | None = None) -> None:
        """Replace a call's function, or its statement up to there. Arguments aligned with the bracket move with it."""
        source = self.source
        start, end = source.span(statement or call.func)[0], source.span(call.func)[1]
        self.replace_span(start, end, text)
        if call.lineno == call.end_lineno or source.text.startswith("(\n", end):
            return
        column = end + 1 - source.line_starts[source.line_number(end) - 1]
        for _, offset in line_breaks_in(source, call):
            line_start = source.line_starts[source.line_number(offset) - 1]
            if source.text.startswith(" " * column, line_start):
                self.replace_span(line_start, line_start + column, " " * (column + len(text) - (end - start)))

    def is_text(self, node: ast.expr) -> bool:
        return _is_text(self.names, node, self.source.scope_of(node))

    def make_text(self, node: ast.expr) -> None:
        """unittest takes any object for a message, and pytest only a string."""
        if not self.is_text(node):
            start, end = self.source.span(node)
            opening, closing = ("((", "))") if isinstance(node, ast.Tuple) and self.source.text[start] != "(" else "()"
            self._edits += [_insertion(start, self.builtin("str", node) + opening), _insertion(end, closing)]

    def rename(self, node: ast.Name | ast.Attribute | ast.alias | Definition, old: str, new: str) -> None:
        start, end = self.source.span(node)
        if isinstance(node, Definition):
            start = self.source.text.index(old, start + len("class" if isinstance(node, ast.ClassDef) else "def"))
        elif isinstance(node, ast.Attribute):
            start = end - len(old)
        if not self.source.text.startswith(old, start):
            raise Declined(f"`{old}` cannot be found where the parser puts it in {self.source.path.name}")
        self._edits.append(Edit(start, start + len(old), new))

    def insert_above(self, statement: ast.stmt, lines: list[str]) -> None:
        start, margin = self.source.line_starts[first_line(statement) - 1], indentation(self.source, statement.lineno)
        self._edits.append(Edit(start, start, "".join(f"{margin}{line}\n" for line in lines)))

    def insert_below(self, statement: ast.stmt, lines: list[str]) -> None:
        end, margin = line_end(self.source, last_line(statement)), indentation(self.source, statement.lineno)
        self._edits.append(Edit(end, end, "".join(f"\n{margin}{line}" for line in lines)))

    def remove(self, statement: ast.stmt) -> None:
        """Its comments stay, and a block that is left empty gets a `pass`."""
        self._removed.add(statement)

    def remove_decorator(self, decorator: ast.expr) -> None:
        """A comment on its line stays."""
        source, line = self.source, decorator.lineno
        comment = source.comments.get(line, "")
        if source.lines[line - 1].removesuffix(comment).strip() != f"@{source.segment(decorator)}":
            raise Declined(f"a decorator that has to go spans lines ({source.path.name}:{line})")
        rest = f"{indentation(source, line)}{comment}\n" if comment else ""
        self._edits.append(Edit(source.line_starts[line - 1], source.line_starts[line], rest))

    def is_removed(self, statement: ast.stmt) -> bool:
        return statement in self._removed

    def remove_whole(self, function: Function) -> None:
        """Remove a function, some of whose statements were to go."""
        self._removed = self._removed.difference(function.body) | {function}

    def add_method(self, cls: ast.ClassDef, code: str) -> None:
        """Put code, indented with four spaces, above a class's methods."""
        self._new_methods.setdefault(cls, []).append(code)

    def insert_at_top(self, node: Definition, line: str) -> None:
        """Put a statement at the top of a class or function, below its docstring."""
        source, opening, is_class = self.source, node.body[0], isinstance(node, ast.ClassDef)
        margin, header_end = indentation(source, opening.lineno), header_lines(source, node)[-1]
        if opening.lineno == header_end:
            self._edits.append(_insertion(source.span(opening)[0], f"{line}; "))
        elif docstring_of(node):
            gap = "\n" if is_class else ""
            self._edits.append(_insertion(line_end(source, last_line(opening)), f"{gap}\n{margin}{line}"))
        else:
            gap = "\n" if isinstance(opening, Definition) and source.lines[header_end].strip() else ""
            self._edits.append(_insertion(line_end(source, header_end), f"\n{margin}{line}{gap}"))

    def add_parameter(self, function: Function, name: str) -> None:
        self._new_parameters.setdefault(function, set()).add(name)

    def patch(self, start: int, old: str, new: str) -> None:
        """Change the code at an offset. The edit holds only what differs, so that others do not overlap it."""
        if sum(one.is_comment for one in literals(new)) < sum(one.is_comment for one in literals(old)):
            raise Declined(f"a comment would be lost ({self.source.path.name}:{self.source.line_number(start)})")
        head = _shared_length(old, new)
        tail = _shared_length(old[head:][::-1], new[head:][::-1])
        self._edits.append(Edit(start + head, start + len(old) - tail, new[head : len(new) - tail]))

    def finish(self) -> tuple[Edit, ...]:
        for function, names in self._new_parameters.items():
            from trueup.asserts.rules.drop_testcase.parameters import header_with_parameters

            self.patch(self.source.span(function)[0], *header_with_parameters(self.source, function, sorted(names)))
        additions = [self._addition(cls, codes) for cls, codes in self._new_methods.items()]
        gone = sorted(map(self.source.span, self._removed))

        def is_in_removed_code(edit: Edit) -> bool:
            index = bisect_left(gone, (edit.start,))
            return index > 0 and edit.start < gone[index - 1][1]

        edits = tuple(dict.fromkeys([*additions, *filterfalse(is_in_removed_code, self._edits), *self._removals()]))
        splice(self.source, 0, len(self.source.text), edits)  # declines if they overlap
        return edits

    def _addition(self, cls: ast.ClassDef, codes: list[str]) -> Edit:
        source = self.source
        if not has_own_lines(source, cls.body[-1]) and not isinstance(cls.body[-1], Definition):
            raise Declined(f"the body of `{cls.name}` shares a line, and needs more ({source.path.name}:{cls.lineno})")
        margin = indentation(source, cls.body[-1].lineno)
        code = textwrap.indent("\n\n".join(codes).replace("    ", indent_unit(source)), margin)
        kept = [statement for statement in cls.body if statement not in self._removed]
        if method := next((statement for statement in kept if isinstance(statement, Function)), None):
            start = source.line_starts[top_of_comments(source, first_line(method)) - 1]
            return Edit(start, start, f"{code}\n\n")
        if isinstance(only := cls.body[0], ast.Pass) and len(cls.body) == 1 and not _comments(source, only):
            return Edit(source.line_starts[only.lineno - 1], source.span(only)[1], code)
        end = line_end(source, last_line(cls))
        return Edit(end, end, f"\n\n{code}")

    def _removals(self) -> Iterator[Edit]:
        source, removed = self.source, self._removed
        blocks = (block_around(one, next(source.ancestors(one))) for one in sorted(removed, key=position))
        for block in {id(block): block for block in blocks}.values():
            filler = block[0] if removed.issuperset(block) else None

            def can_go_with_its_lines(statement: ast.stmt, filler: ast.stmt | None = filler) -> bool:
                is_plain = has_own_lines(source, statement) and statement is not filler
                return statement in removed and is_plain and not _comments(source, statement)

            for goes, group in groupby(block, can_go_with_its_lines):
                run = list(group)
                if goes:
                    yield from self._remove_run(run, opens_block=run[0] is block[0])
                else:
                    yield from (self._blank_out(one, one is filler) for one in run if one in removed)

    def _remove_run(self, run: list[ast.stmt], opens_block: bool) -> Iterator[Edit]:
        source, first, last = self.source, first_line(run[0]), last_line(run[-1])
        if comments_in(source, first, last):  # between the statements
            for statement in run:
                yield Edit(line_end(source, first_line(statement) - 1), line_end(source, last_line(statement)), "")
        elif opens_block:
            last += blank_lines(source, last + 1, 1)
            yield Edit(line_end(source, first - 1), line_end(source, last), "")
        else:
            yield remove_lines(source, first, last)

    def _blank_out(self, statement: ast.stmt, needs_pass: bool) -> Edit:
        """Leave a statement's comments in its place."""
        source = self.source
        start = source.span(statement)[0]
        if not has_own_lines(source, statement):
            return Edit(start, source.span(statement)[1], "pass")
        start = source.line_starts[first_line(statement) - 1]
        margin = indentation(source, statement.lineno)
        lines = [*_comments(source, statement), *(["pass"] if needs_pass else [])]
        return Edit(start, line_end(source, last_line(statement)), "\n".join(margin + line for line in lines))


class Drafts(dict[Source, Draft]):
    """A draft for each file that is asked for."""

    def __init__(self, names: Names) -> None:
        self._names = names

    def __missing__(self, source: Source) -> Draft:
        return self.setdefault(source, Draft(source, self._names))


def _shared_length(one: str, other: str) -> int:
    pairs = enumerate(zip(one, other, strict=False))
    return next((index for index, (left, right) in pairs if left != right), min(len(one), len(other)))


def _insertion(offset: int, text: str) -> Edit:
    return Edit(offset, offset, text)


def _comments(source: Source, statement: ast.stmt) -> list[str]:
    return comments_in(source, first_line(statement), last_line(statement))


def _is_text(names: Names, node: ast.expr, scope: Scope, depth: int = 3) -> bool:
    """Whether an expression is plainly a string."""
    match node:
        case ast.Constant(str()) | ast.JoinedStr() | ast.Call(ast.Name("str" | "repr")):
            return True
        case ast.BinOp(left, ast.Mod() | ast.Add()) | ast.Call(ast.Attribute(left, "format" | "join")):
            return _is_text(names, left, scope, depth)
        case ast.Name() | ast.Attribute() if depth:
            return all(
                isinstance(one, Binding) and one.value and _is_text(names, one.value, one.scope, depth - 1)
                for one in names.resolve(node, scope)
            )
    return False
