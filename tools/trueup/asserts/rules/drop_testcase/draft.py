"""The edits to one file. libcst gets each header or call that changes, so that the comments in it stay."""

from __future__ import annotations

import ast
import textwrap
from bisect import bisect_left
from collections.abc import Callable, Iterator
from functools import cached_property
from itertools import filterfalse, groupby

import libcst as cst

from trueup.analysis.names import Names
from trueup.analysis.scopes import Scope, Source
from trueup.asserts.project_settings import line_length
from trueup.editing.edits import Declined, splice
from trueup.editing.imports import add_import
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
from trueup.editing.rewrites import code_of, parse_concrete
from trueup.syntax.documents import Edit
from trueup.syntax.lexer import literals
from trueup.syntax.nodes import (
    Definition,
    Function,
    block_around,
    docstring_of,
    first_line,
    header_parts,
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
        scope, top = self.source.scope_of(at), [at, *self.source.ancestors(at)][-2]
        assert isinstance(top, ast.stmt)
        bindings = scope.lookup(name)
        if bindings and self.names.qualified(ast.Name(name), scope) != name:
            raise Declined(
                f"it would need the module `{name}`, and {self.source.path.name} has another use for that name"
            )
        above = self.source.tree.body[: self.source.tree.body.index(top)]
        if not any(binding.statement in above for binding in bindings):
            self._edits.append(add_import(self.source, name, before=top.lineno, project=self.names.project))
        return name

    def builtin(self, name: str, at: ast.AST) -> str:
        if self.source.scope_of(at).lookup(name):
            raise Declined(f"it would need the builtin `{name}`, which is shadowed in {self.source.path.name}")
        return name

    def replace(self, node: ast.expr | ast.stmt, text: str) -> None:
        self.replace_span(*self.source.span(node), text)

    def replace_span(self, start: int, end: int, text: str) -> None:
        self._edits.append(Edit(start, end, text))

    def wrap(self, node: ast.expr, opening: str, closing: str) -> None:
        start, end = self.source.span(node)
        self._edits += [Edit(start, start, opening), Edit(end, end, closing)]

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
        line = decorator.lineno
        if self.source.lines[line - 1].strip() == f"@{self.source.segment(decorator)}":
            self._edits.append(Edit(self.source.line_starts[line - 1], self.source.line_starts[line], ""))

    def is_removed(self, statement: ast.stmt) -> bool:
        return statement in self._removed

    def remove_whole(self, function: Function) -> None:
        """Remove a function, some of whose statements were to go."""
        self._removed = self._removed.difference(function.body) | {function}

    def add_method(self, cls: ast.ClassDef, code: str) -> None:
        """Put code, indented with four spaces, above a class's methods."""
        self._new_methods.setdefault(cls, []).append(code)

    def add_attribute(self, cls: ast.ClassDef, line: str) -> None:
        """Put a line at the top of a class, below its docstring."""
        source, opening = self.source, cls.body[0]
        margin, header_end = indentation(source, opening.lineno), header_lines(source, cls)[-1]
        if opening.lineno == header_end:
            self._edits.append(_insertion(source.span(opening)[0], f"{line}; "))
        elif docstring_of(cls):
            self._edits.append(_insertion(line_end(source, last_line(opening)), f"\n\n{margin}{line}"))
        else:
            gap = "\n" if isinstance(opening, Definition) and source.lines[header_end].strip() else ""
            self._edits.append(_insertion(line_end(source, header_end), f"\n{margin}{line}{gap}"))

    def add_parameter(self, function: Function, name: str) -> None:
        self._new_parameters.setdefault(function, set()).add(name)

    def rewrite_call(self, call: ast.Call, change: Callable[[cst.Call], cst.Call]) -> None:
        text = self.source.segment(call)
        line = parse_concrete(call, text).body[0]
        old = cst.ensure_type(cst.ensure_type(line, cst.SimpleStatementLine).body[0], cst.Expr).value
        self._patch(self.source.span(call)[0], text, code_of(change(cst.ensure_type(old, cst.Call))))

    def rewrite_header(self, node: Definition, change: Callable[[cst.CSTNode], cst.CSTNode]) -> None:
        """Change a definition between its keyword and its colon."""
        start, body = self.source.span(node)[0], self.source.span(node.body[0])[0]
        end = line_end(self.source, header_lines(self.source, node)[-1])
        text = self.source.text[start:body] + "pass" if body < end else self.source.text[start:end] + "\n pass"
        module = parse_concrete(ast.Module([*header_parts(node)], []), text)  # type: ignore[list-item]
        self._patch(start, text, module.with_changes(body=[change(module.body[0])]).code)

    def _patch(self, start: int, old: str, new: str) -> None:
        """Make an edit of only what differs, so that other edits to the same code do not overlap it."""
        if sum(one.is_comment for one in literals(new)) < sum(one.is_comment for one in literals(old)):
            raise Declined(f"a comment would be lost ({self.source.path.name}:{self.source.line_number(start)})")
        head = _shared_length(old, new)
        tail = _shared_length(old[head:][::-1], new[head:][::-1])
        self._edits.append(Edit(start + head, start + len(old) - tail, new[head : len(new) - tail]))

    def finish(self) -> tuple[Edit, ...]:
        for function, names in self._new_parameters.items():
            self.rewrite_header(function, lambda node, names=names: _with_parameters(node, sorted(names)))  # type: ignore[misc]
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


def _with_parameters(node: cst.CSTNode, names: list[str]) -> cst.CSTNode:
    """The new ones come after those without a default, among which are the mocks that `patch` passes."""
    function = cst.ensure_type(node, cst.FunctionDef)
    old = list(function.params.params)
    index = sum(parameter.default is None for parameter in old)
    new = [cst.Param(cst.Name(name)) for name in names]
    if index == len(old) > 0 and isinstance(comma := old[-1].comma, cst.Comma) and len(old) > 1:
        between = old[-2].comma  # one parameter on each line
        if "#" not in code_of(comma) + code_of(cst.ensure_type(between, cst.Comma)):
            old[-1] = old[-1].with_changes(comma=between)
            new = [parameter.with_changes(comma=between) for parameter in new]
            new[-1] = new[-1].with_changes(comma=comma)
    return function.with_changes(params=function.params.with_changes(params=[*old[:index], *new, *old[index:]]))


def is_text(node: ast.expr, scope: Scope) -> bool:
    """Whether an expression is plainly a string."""
    match node:
        case ast.Constant(str()) | ast.JoinedStr() | ast.Call(ast.Name("str" | "repr")):
            return True
        case ast.BinOp(left, ast.Mod() | ast.Add()) | ast.Call(ast.Attribute(left, "format" | "join")):
            return is_text(left, scope)
        case ast.Name(name) if bindings := scope.lookup(name):
            return all(
                isinstance(one.value, ast.Constant | ast.JoinedStr) and is_text(one.value, scope) for one in bindings
            )
    return False
