"""Copy the code of a template with its bound values put in, and fold what they make constant."""

from __future__ import annotations

import ast
import contextlib
from collections.abc import Iterator, Mapping, Sequence

from trueup.editing.edits import Declined, splice
from trueup.editing.lines import comments_in, indentation, reindent
from trueup.syntax.documents import Edit
from trueup.syntax.nodes import Comprehension, defaults_of, last_line, parameters
from trueup.syntax.precedence import Precedence, precedence
from trueup.templates.codegen import fstrings
from trueup.templates.codegen.folding import BoundValues
from trueup.templates.codegen.fragments import at_least, colon_after, copy_of, in_place_of, literal
from trueup.templates.codegen.writer import Spot, ValueWriter
from trueup.templates.interpreter.calls import is_template_string
from trueup.templates.interpreter.constants import NotStatic
from trueup.templates.interpreter.mutations import only_reads, rebinding
from trueup.templates.interpreter.resolver import parent_of
from trueup.templates.safety.moved_code import is_mangled, is_name
from trueup.templates.values import Abstract, Container, Def, Fragment, Made, Ref, is_immutable

_MARKS = {True: "__trueup_always__", False: "__trueup_never__"}
VERDICTS = {mark: verdict for verdict, mark in _MARKS.items()}
"""The names that stand for the decided tests of `if` statements, until `branches.prune` removes them."""


class Copier:
    """Copies parts of one function.

    Args:
        writer: Writes the values.
        function: The template.
        arguments: Values for those of its parameters that the copy no longer has.
        outside: The surroundings of the copy, if they can hide a global name.
        renames: New names for local variables that would hide a global one.
        itself: The name of the copy, and the value that this name stands for.
        prune: Whether to drop the branches that cannot run.
    """

    def __init__(
        self,
        writer: ValueWriter,
        function: Def,
        arguments: Mapping[str, Abstract] | None = None,
        *,
        outside: Spot | None = None,
        renames: Mapping[str, str] | None = None,
        itself: tuple[str, Made] | None = None,
        prune: bool = True,
    ) -> None:
        self.writer = writer
        self.function = function
        self.source = function.scope.source
        self.has_decided_a_branch = False
        self._bound = BoundValues(writer.machine, function, arguments or {}, prune)
        self._outside = outside
        self._renames = renames or {}
        self._itself = itself

    def fragment(self, node: ast.expr) -> Fragment:
        """The copy of an expression, with no margin."""
        return self._replacement(node) or copy_of(self.source, node, list(self._inner_edits(node)))

    def edits(self, node: ast.AST) -> Iterator[Edit]:
        if isinstance(node, ast.expr) and (replacement := self._replacement(node)):
            yield in_place_of(self.source, node, replacement)
        elif isinstance(node, ast.If) and (verdict := self._bound.verdict(node.test)) is not None:
            self.has_decided_a_branch = True
            yield in_place_of(self.source, node.test, Fragment(_MARKS[verdict]))
            yield from self.block_edits(node.body if verdict else node.orelse)
        else:
            yield from self._inner_edits(node)

    def block_edits(self, block: Sequence[ast.AST]) -> Iterator[Edit]:
        """Code that cannot be reached is left as it is, to be pruned."""
        for node in block:
            yield from self.edits(node)
            if isinstance(node, ast.If) and self._bound.always_jumps(node):
                break

    def _inner_edits(self, node: ast.AST) -> Iterator[Edit]:
        if isinstance(node, ast.JoinedStr):
            yield from fstrings.edits(self.source, node, self._bound.constant, self._in_field)
        elif is_template_string(self.source, node):  # its fields keep their text, as `Interpolation.expression`
            fields = [part for part in ast.walk(node) if part is not getattr(node, "func", None)]
            if any(isinstance(part, ast.Name) and self._name(part) for part in fields):
                raise Declined("a t-string would show other expressions in its fields")
        else:
            for _, child in ast.iter_fields(node):
                children = child if isinstance(child, list) else [child]
                yield from self.block_edits([part for part in children if isinstance(part, ast.AST)])

    def _spot(self, node: ast.AST) -> Spot:
        scope, outside = self.source.scope_of(node), self._outside
        if not self._bound.is_inside(scope):  # a default or annotation
            return outside or self.writer.at_definition

        def hides(name: str) -> bool:
            owner = scope.owner(name)
            is_gone = name in self._renames or (name in self._bound.arguments and owner is self.function.scope)
            is_local = self._bound.is_inside(owner) and not is_gone
            return is_local or bool(outside and outside.at_call and outside.hides(name))

        return Spot(True, hides)

    def _in_field(self, node: ast.expr) -> Fragment | None:
        """Like `_replacement`, but without use of positions."""
        return self._name(node) if isinstance(node, ast.Name) else self._folded(node)

    def _replacement(self, node: ast.expr) -> Fragment | None:
        """New code for the whole of an expression, if it is not just to have its parts changed."""
        if node in self.function.defaults:
            return self.writer.fragment(self.function.defaults[node], self._spot(node))
        if isinstance(node, ast.Name):
            return self._name(node)
        if node not in self._bound.affected or isinstance(node, ast.JoinedStr):
            return None
        if node.lineno == node.end_lineno and (folded := self._folded(node)):
            return folded
        if isinstance(node, ast.IfExp) and (verdict := self._bound.verdict(node.test)) is not None:
            return self.fragment(node.body if verdict else node.orelse)
        has_comments = comments_in(self.source, node.lineno, last_line(node) - 1)
        if isinstance(node, ast.BoolOp) and not has_comments:
            return self._shortened(node)
        if isinstance(node, ast.Call):
            return self._applied(node) or (None if has_comments else self._attribute(node) or self._spread(node))
        return None

    def _name(self, node: ast.Name) -> Fragment | None:
        if node in self._bound.values:
            return self._value(node, self._bound.values[node])
        scope, machine = self.source.scope_of(node), self.writer.machine
        owner = scope.owner(node.id)
        if self._bound.is_inside(owner):
            code = self._renames.get(node.id, node.id)
        elif self._bound.is_inside(scope):
            code = self.writer.global_name(owner, node.id, self._spot(node))
        else:
            ref = Ref(node.id, owner, machine.resolver.line_reached(self.source, machine.site))
            code = self.writer.fragment(ref, self._spot(node)).code
        return None if code == node.id else Fragment(code)

    def _value(self, node: ast.Name, value: Abstract) -> Fragment:
        spot, machine, home = self._spot(node), self.writer.machine, self.writer.home
        if not isinstance(node.ctx, ast.Load):
            raise Declined(f"it assigns to the bound variable `{node.id}`")
        if self._itself and value is self._itself[1]:
            name = self._itself[0]
            if home.parent or rebinding(machine.resolver, home, name, last_line(machine.site) + 1):
                raise Declined(f"it refers to itself as `{node.id}`, and `{name}` may mean something else")
            self.writer.destination.doubts.append(
                f"it refers to itself, and `{name}` would be looked up at each call, where a test may patch it"
            )
            return Fragment(self.writer.global_name(home, name, spot))
        if isinstance(value, Container) and not is_immutable(value) and not value.lazy:
            has_mutable_item = any(isinstance(item, Container) and not is_immutable(item) for item in value.items)
            if has_mutable_item or not (value.kind is tuple or only_reads(self.source, node)):
                raise Declined(f"shared state: every call sees the same {value.kind.__name__} in `{node.id}`")
        call = parent_of(self.source, node)
        if isinstance(value, Def) and _is_plain_lambda(value) and isinstance(call, ast.Call) and call.func is node:
            if isinstance(machine.site, ast.Assign) and any(map(is_unpacking, call.args)):
                raise Declined("its `def` would only unpack its arguments into a lambda")
            return write_lambda(self.writer, value, spot)
        return self.writer.fragment(value, spot)

    def _folded(self, node: ast.expr) -> Fragment | None:
        """A string or truth value that only depends on constants, or an item of a constant table."""
        with contextlib.suppress(Declined):
            value = self._bound.constant(node)
            if isinstance(value, str | bytes | bool) or (isinstance(node, ast.Subscript) and type(value) is int):
                return literal(value, self.writer.home.source)
        return None

    def _shortened(self, node: ast.BoolOp) -> Fragment | None:
        """`a and b` without the operands that make no difference."""
        is_or, is_test = isinstance(node.op, ast.Or), getattr(parent_of(self.source, node), "test", None) is node
        kept: list[ast.expr] = []
        for operand in node.values:
            verdict = self._bound.verdict(operand)
            is_result = operand is node.values[-1] and not (is_test and kept)
            if verdict is None or verdict == is_or or is_result:
                kept.append(operand)
            if verdict == is_or:
                break
        if len(kept) == len(node.values):
            return None
        if len(kept) == 1:
            return self.fragment(kept[0])
        operands = [at_least(self.fragment(part), precedence(node).tighter()) for part in kept]
        return Fragment((" or " if is_or else " and ").join(operands), precedence(node))

    def _attribute(self, node: ast.Call) -> Fragment | None:
        """`getattr(x, "name")` as `x.name`."""
        match node:
            case ast.Call(ast.Name("getattr"), [owner, key], []) if not isinstance(owner, ast.Starred):
                with contextlib.suppress(NotStatic):
                    name = self._bound.constant(key)
                    if is_name(name) and not is_mangled(name) and self._bound.is_builtin("getattr", node):
                        return Fragment(f"{at_least(self.fragment(owner), Precedence.ATOM)}.{name}")
        return None

    def _applied(self, node: ast.Call) -> Fragment | None:
        """The body of a bound lambda in place of a call whose arguments are local variables."""
        value = self._bound.values.get(node.func)
        if not isinstance(value, Def) or not isinstance(value.node, ast.Lambda) or not _is_plain_lambda(value):
            return None
        signature, body = value.node.args, value.node.body
        if node.keywords or not len(parameters(signature)) == len(signature.args) == len(node.args):
            return None
        binds_or_suspends = ast.Lambda | Comprehension | ast.NamedExpr | ast.Yield | ast.YieldFrom | ast.Await
        if any(isinstance(part, binds_or_suspends) for part in ast.walk(body)) or not all(
            map(self._is_local, node.args)
        ):
            return None
        arguments = {
            parameter.arg: self.fragment(part) for parameter, part in zip(signature.args, node.args, strict=True)
        }
        return Copier(self.writer, value, arguments, outside=self._spot(node)).fragment(body)

    def _is_local(self, node: ast.expr) -> bool:
        """Whether an expression is a local variable that no inner function assigns."""
        if not isinstance(node, ast.Name):
            return False
        owner = self.source.scope_of(node).owner(node.id)
        return self._bound.is_inside(owner) and all(found.scope is owner for found in owner.bindings[node.id])

    def _spread(self, node: ast.Call) -> Fragment | None:
        """`f(*bound, **bound)` with the items written out."""
        arguments: list[ast.expr | ast.keyword] = [*node.args, *node.keywords]
        tables = {part: table for part in arguments if (table := self._unpacked_table(part))}
        if not tables:
            return None
        spot, items = self._spot(node), []
        for part in arguments:
            if table := tables.get(part):
                labels = [f"{self.writer.machine.plain(key)}=" for key in table.keys] or [""] * len(table.items)
                items += [label + self.writer.code(item, spot) for label, item in zip(labels, table.items, strict=True)]
            elif isinstance(part, ast.keyword):
                items.append((f"{part.arg}=" if part.arg else "**") + at_least(self.fragment(part.value)))
            else:
                items.append(at_least(self.fragment(part)))
        return Fragment(f"{at_least(self.fragment(node.func), Precedence.ATOM)}({', '.join(items)})")

    def _unpacked_table(self, argument: ast.expr | ast.keyword) -> Container | None:
        """The bound tuple of `*args`, or the bound dict of `**kwargs`, if its items can be written as arguments."""
        table = self._bound.values.get(getattr(argument, "value", argument)) if is_unpacking(argument) else None
        if not isinstance(table, Container) or table.lazy or table.escaped or not all(map(is_immutable, table.items)):
            return None
        if isinstance(argument, ast.Starred):
            return table if table.kind is tuple else None
        has_names = all(is_name(getattr(key, "value", None)) for key in table.keys)
        return table if table.kind is dict and not table.preexisting and has_names else None

    def lambda_parameters(self) -> str:
        node, source = self.function.node, self.source
        start = source.span(node)[0] + len("lambda")
        ends = [source.span(part)[1] for part in defaults_of(node.args).values()]
        code = splice(source, start, colon_after(source, max([start, *ends])) - 1, self.edits(node.args)).lstrip()
        return reindent(code if "#" in code else code.rstrip(), indentation(source, node.lineno), "")


def write_lambda(writer: ValueWriter, function: Def, spot: Spot) -> Fragment:
    assert isinstance(function.node, ast.Lambda)
    copier = Copier(writer, function, outside=spot, prune=False)
    header = f"lambda {copier.lambda_parameters()}".rstrip(" ")
    return Fragment(f"{header}: {at_least(copier.fragment(function.node.body))}", Precedence.LAMBDA)


def is_unpacking(argument: ast.AST) -> bool:
    return isinstance(argument, ast.Starred) or (isinstance(argument, ast.keyword) and not argument.arg)


def _is_plain_lambda(function: Def) -> bool:
    return isinstance(function.node, ast.Lambda) and all(map(is_immutable, function.defaults.values()))
