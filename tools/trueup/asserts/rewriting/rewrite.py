"""New code for one statement or call: the operands that it keeps, the names that it needs, and its edits."""

from __future__ import annotations

import ast
import builtins
import keyword
import re
import sys
from functools import cached_property
from itertools import chain, count

from trueup.analysis.references import Place
from trueup.asserts.file_context import FileContext
from trueup.asserts.inference import Inference
from trueup.asserts.rewriting.layout import Layout
from trueup.asserts.rewriting.needed_names import imported_name, new_import, require_builtin
from trueup.asserts.rewriting.templates import HOLE, hole, with_parentheses
from trueup.editing.edits import Declined, Repair
from trueup.editing.lines import has_own_lines, indentation, line_end
from trueup.syntax.documents import Edit
from trueup.syntax.nodes import Function, identifier, is_literal, last_line

_MODULES = ("collections", "operator", "pytest", "re")  # that another rewrite may import
_PRAGMA = re.compile(r"#\s*(?:noqa|type:|pragma|pylint|pyright|trueup|nosec|fmt:)")


class Rewrite:
    """Collects what a rule's templates need while they are written. `repair` then puts them in the old code's place.

    Attributes:
        edits: Edits elsewhere that belong to the repair.
    """

    def __init__(self, file: FileContext, place: Place, old: ast.expr | ast.stmt) -> None:
        self.file = file
        self.values = Inference(file, place)
        self.edits: list[Edit] = []
        self._source = file.source
        self._place = place
        self._old = old
        self._start, self._end = file.source.span(old)
        self.old_code = file.source.text[self._start : self._end]
        self._operands: list[ast.expr] = []
        self._variables: list[str] = []
        self._assignments: list[str] = []
        self._stand_ins: list[ast.expr] = []

    def keep(self, node: ast.expr | ast.keyword) -> str:
        """The hole that stands for an operand or argument of the old code."""
        if isinstance(node, ast.keyword | ast.Starred):
            prefix = re.match(r"\*+|\w+ *= *", self._source.segment(node))
            return (prefix[0] if prefix else f"{getattr(node, 'arg', '')}=") + self.keep(node.value)
        if node in self._stand_ins:
            return identifier(node)
        self._operands.append(node)
        return hole(len(self._operands) - 1)

    def keep_as_text(self, node: ast.expr) -> str:
        """Like `keep`, for a value that must be a string."""
        return self.keep(node) if self.values.type_of(node) == "str" else f"{self.builtin('str')}({self.keep(node)})"

    def reuse(self, node: ast.expr, name: str) -> str:
        """Like `keep`, for an operand that is used twice. Unless it is a name or a literal, it gets a variable."""
        return self.keep(node) if self.values.is_repeatable(node) else self.hoist(node, name)

    def reuse_pair(self, first: ast.expr, second: ast.expr) -> tuple[str, str]:
        """`reuse` for the two sides of a comparison."""
        names = ("expected", "actual") if is_literal(first) else ("actual", "expected")
        return self.reuse(first, names[0]), self.reuse(second, names[1])

    def hoist(self, node: ast.expr, role: str) -> str:
        """A new variable, named after an expression or else its role, that gets its value before the new statement."""
        self.file.require_no_lifetime_test(self._place)
        variable = self.variable(role, rather=_name_for(node))
        self._assignments.append(f"{variable} = {self.keep(node)}")
        return variable

    def stand_in(self, node: ast.expr, role: str) -> ast.expr:
        """Like `hoist`, but the variable is given as an operand that can take the expression's place."""
        self._stand_ins.append(ast.copy_location(ast.Name(self.hoist(node, role), ast.Load()), node))
        return self._stand_ins[-1]

    def variable(self, name: str, rather: str = "") -> str:
        """A name that the function does not use yet."""
        function = self._place.outermost_function
        if not function or not isinstance(self._place.scope.node, Function):
            raise Declined("it would need a new variable outside a function")
        taken = self.file.once((_names_in, function), lambda: _names_in(function))
        is_usable = (
            rather and not keyword.iskeyword(rather) and not hasattr(builtins, rather) and rather not in _MODULES
        )
        preferred = [rather] if is_usable and not self._place.scope.lookup(rather) else []
        candidates = chain(preferred, [name], (f"{name}_{number}" for number in count(2)))
        self._variables.append(next(one for one in candidates if one not in taken and one not in self._variables))
        return self._variables[-1]

    def builtin(self, name: str) -> str:
        """The name of a builtin, once it is certain that nothing shadows it."""
        require_builtin(self.file.names, self._place, name)
        return name

    def module(self, module: str) -> str:
        """The name by which a top-level module is known here. It is imported if need be."""
        names, place = self.file.names, self._place
        if name := imported_name(names, place, module, self.old_code):
            return name
        question = new_import, module, place.path[1], place.scope.owner(module)
        self.edits.append(self.file.once(question, lambda: new_import(names, place, module)))
        return module

    @property
    def has_own_lines(self) -> bool:
        return has_own_lines(self._source, self._old)

    def repair(self, title: str, *templates: str, safe: bool = True) -> Repair:
        """Replace the old code by a statement for each template. One that opens with a tab is the body of a `with`."""
        templates = (*self._assignments, *templates)
        if len(templates) > 1 and not self.has_own_lines:
            raise Declined("it would take several statements, and it shares its line with another")
        source = self._source
        before = source.text[source.line_starts[self._old.lineno - 1] : self._start]
        after = source.text[self._end : line_end(source, last_line(self._old))].partition("#")[0].rstrip()
        lines = [before + templates[0], *(self._indented(template) for template in templates[1:])]
        text = self._statements(lines, len(before), after, takes_comments=True)
        return Repair(title, (Edit(self._start, self._end, text[len(before) :]), *self.edits), safe)

    def statement_at(self, indent: str, template: str) -> str:
        """A further statement, for an edit elsewhere."""
        return self._statements([indent + template], len(indent), "", takes_comments=False)

    def _indented(self, template: str) -> str:
        indent = indentation(self._source, self._old.lineno)
        return indent + self._indent_unit + template[1:] if template.startswith("\t") else indent + template

    def _statements(self, lines: list[str], column: int, after: str, *, takes_comments: bool) -> str:
        """Fill the holes. In the first line the template starts at a column; in the others, after the indentation."""
        columns = [column, *(len(line) - len(line.lstrip()) for line in lines[1:])]
        parts = [
            (line[:at], with_parentheses(line[at:], self._operands)) for line, at in zip(lines, columns, strict=True)
        ]
        if self._old.lineno == self._old.end_lineno:  # most assertions, which have no comment or line break to move
            filled = [margin + HOLE.sub(self._operand_text, template) for margin, template in parts]
            longest = max(map(len, filled))
            if longest <= column + self._end - self._start or longest + len(after) <= self._line_length:
                return "\n".join(filled)
        layout = Layout(self._source, self._old, self._operands, self._indent_unit, self._line_length)
        return layout.statements(parts, after, takes_comments=takes_comments)

    def _operand_text(self, found: re.Match[str]) -> str:
        return self._source.segment(self._operands[int(found[1])])

    @cached_property
    def _line_length(self) -> int:
        """A line that was too long may stay so, and a pragma must stay on the line of the code that it is about."""
        if self._old.lineno != self._old.end_lineno:
            return self.file.line_length
        if _PRAGMA.search(self._source.text, self._end, line_end(self._source, self._old.lineno)):
            return sys.maxsize
        return max(self.file.line_length, self._end - self._source.line_starts[self._old.lineno - 1])

    @cached_property
    def _indent_unit(self) -> str:
        """One level of indentation, as the function's body has it."""
        if not (function := self._place.outermost_function):
            return "    "
        outer, inner = (indentation(self._source, node.lineno) for node in (function, function.body[0]))
        return inner[len(outer) :] or "    "


def _name_for(node: ast.expr) -> str:
    """`total` for `order.total`, `row["total"]` and `order.get_total()`, or nothing."""
    match node:
        case ast.Attribute(_, name) | ast.Subscript(_, ast.Constant(str(name))):
            pass
        case ast.Call(function):
            prefix, _, name = identifier(function).partition("_")
            name = name if prefix in ("get", "make", "create", "compute", "calculate", "load", "read") else ""
        case _:
            return ""
    return name if re.fullmatch(r"[a-z][a-z0-9_]{2,}", name) else ""


def _names_in(function: Function) -> set[object]:
    return {getattr(node, field, None) for node in ast.walk(function) for field in ("id", "arg", "name", "asname")}
