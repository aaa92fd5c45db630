"""Copy the code of a template with its bound values put in, and fold what they make constant."""

from __future__ import annotations

import ast
import contextlib
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from trueup.analysis.scopes import Scope
from trueup.syntax.nodes import Comprehension, parameters
from trueup.syntax.source import Edit
from trueup.templates import branches, constants, fstrings
from trueup.templates.constants import NotConstant
from trueup.templates.text import (
    AND,
    ATOM,
    LAMBDA,
    OR,
    at_least,
    colon_after,
    in_place_of,
    indentation,
    is_mangled,
    is_name,
    is_template_string,
    literal,
    reindent,
    splice,
    standalone,
)
from trueup.templates.uses import only_reads
from trueup.templates.values import Const, Container, Function, Ref, Refusal, Stamped, Text, Value, is_immutable
from trueup.templates.writer import Spot, Writer


class Copier:
    """Copies parts of one function.

    Args:
        writer: Writes the values.
        function: The template.
        bound: Values for those of its parameters that the copy no longer has.
        outside: The surroundings of the copy, if they can hide a global name.
        renames: New names for local variables that would hide a global one.
        itself: The name of the copy, and the value that this name stands for.
        prune: Whether to drop the branches that cannot run.
    """

    def __init__(
        self,
        writer: Writer,
        function: Function,
        bound: Mapping[str, Value] | None = None,
        *,
        outside: Spot | None = None,
        renames: Mapping[str, str] | None = None,
        itself: tuple[str, Stamped] | None = None,
        prune: bool = True,
    ) -> None:
        self.writer = writer
        self.function = function
        self.source = function.scope.source
        self.bound = bound or {}
        self.outside = outside
        self.renames = renames or {}
        self.itself = itself
        self.prune = prune
        self._values: dict[ast.AST, Value] = {}
        self._affected: set[ast.AST] = set()
        for node in ast.walk(function.node):
            if isinstance(node, ast.Name) and (value := self._bound_value(node)) is not None:
                self._values[node] = value
                self._affected.update([node, *self.source.ancestors(node)])

    def _is_inside(self, scope: Scope | None) -> bool:
        while scope and scope is not self.function.scope:
            scope = scope.parent
        return scope is not None

    def _bound_value(self, node: ast.Name) -> Value | None:
        scope, function = self.source.scope_of(node), self.function
        owner = scope.owner(node.id)
        if self._is_inside(owner):
            return self.bound.get(node.id) if owner is function.scope else None
        if not self._is_inside(scope):
            return function.captured.get(node.id)
        site = self.writer.evaluator.frame
        holder = function.frame.holder(owner) if function.frame else None
        if owner is site.scope and node.id in site.variables:
            raise Refusal(f"late binding: it reads the loop's variable `{node.id}` when it is called")
        if isinstance(owner.node, ast.Module):
            return None
        if any(binding.scope is not owner for binding in owner.bindings.get(node.id, ())):
            raise Refusal(f"shared state: calls change the variable `{node.id}`")
        if not holder or node.id not in holder.variables:
            raise Refusal(f"`{node.id}` has no known value")
        value = holder.variables[node.id]
        if function.captured.get(node.id, value) is not value:
            raise Refusal(f"late binding: `{node.id}` changes after the function is made")
        return value

    def _spot(self, node: ast.AST) -> Spot:
        scope = self.source.scope_of(node)
        if not self._is_inside(scope):
            return self.outside or self.writer.early

        def hides(name: str) -> bool:
            owner = scope.owner(name)
            gone = name in self.renames or (name in self.bound and owner is self.function.scope)
            return (self._is_inside(owner) and not gone) or bool(
                self.outside and self.outside.late and self.outside.hides(name)
            )

        return Spot(True, hides)

    def text(self, node: ast.expr) -> Text:
        """The copy of an expression, with no margin."""
        if replacement := self._replacement(node):
            return replacement
        code = splice(self.source, *self.source.span(node), self._inner_edits(node))
        return standalone(node, reindent(code, indentation(self.source, node.lineno), ""))

    def edits(self, node: ast.AST) -> Iterator[Edit]:
        if isinstance(node, ast.expr) and (replacement := self._replacement(node)):
            yield in_place_of(self.source, node, replacement)
        else:
            yield from self._inner_edits(node)

    def _inner_edits(self, node: ast.AST) -> Iterator[Edit]:
        if isinstance(node, ast.JoinedStr):
            yield from fstrings.edits(self.source, node, self._affected_constant, self._in_field)
            return
        if is_template_string(self.source, node):
            # Its fields keep their own source text, which `Interpolation.expression` shows.
            if any(
                isinstance(part, ast.Name) and part is not getattr(node, "func", None) and self._name(part)
                for part in ast.walk(node)
            ):
                raise Refusal("a t-string would show other expressions in its fields")
            return
        for _, child in ast.iter_fields(node):
            children = child if isinstance(child, list) else [child]
            if children and isinstance(children[0], ast.stmt) and not self._is_elif(children[0]):
                yield from branches.block_edits(self, children)
            else:
                yield from (edit for part in children if isinstance(part, ast.AST) for edit in self.edits(part))

    def _is_elif(self, statement: ast.stmt) -> bool:
        return isinstance(statement, ast.If) and self.source.text.startswith("elif", self.source.span(statement)[0])

    def _in_field(self, node: ast.expr) -> Text | None:
        """Like `_replacement`, but without use of positions."""
        return self._name(node) if isinstance(node, ast.Name) else self._folded(node)

    def _replacement(self, node: ast.expr) -> Text | None:
        """New code for the whole of an expression, if it is not just to have its parts changed."""
        if isinstance(node, ast.Name):
            return self._name(node)
        if node in self.function.defaults:
            return self.writer.text(self.function.defaults[node], self._spot(node))
        if node not in self._affected or isinstance(node, ast.JoinedStr):
            return None
        if node.lineno == node.end_lineno and (folded := self._folded(node)):
            return folded
        match node:
            case ast.IfExp() if (verdict := self.verdict(node.test)) is not None:
                return self.text(node.body if verdict else node.orelse)
            case ast.BoolOp() if self.prune:
                return self._shortened(node)
            case ast.Call():
                return self._attribute(node) or self._applied(node) or self._spread(node)
        return None

    def _name(self, node: ast.Name) -> Text | None:
        if node in self._values:
            return self._value(node, self._values[node])
        scope = self.source.scope_of(node)
        owner = scope.owner(node.id)
        if self._is_inside(owner):
            return Text(self.renames[node.id], ATOM) if node.id in self.renames else None
        if self._is_inside(scope):
            code = self.writer.global_name(owner, node.id, self._spot(node))
        else:
            site = self.writer.evaluator.site
            ref = Ref(node.id, owner, self.writer.evaluator.uses.time_in(self.source, site))
            code = self.writer.text(ref, self._spot(node)).code
        return None if code == node.id else Text(code, ATOM)

    def _value(self, node: ast.Name, value: Value) -> Text:
        spot = self._spot(node)
        if not isinstance(node.ctx, ast.Load):
            raise Refusal(f"it assigns to the bound variable `{node.id}`")
        if self.itself and value is self.itself[1]:
            site, name = self.writer.evaluator.site, self.itself[0]
            home = self.writer.home
            if home.parent or self.writer.evaluator.uses.rebinding(home, name, (site.end_lineno or 0) + 1):
                raise Refusal(f"it refers to itself as `{node.id}`, and `{name}` may mean something else")
            return Text(self.writer.global_name(home, name, spot), ATOM)
        if isinstance(value, Container) and not is_immutable(value) and not value.lazy:
            mutable = [item for item in value.items if isinstance(item, Container) and not is_immutable(item)]
            if mutable or not (value.kind is tuple or only_reads(self.source, node)):
                raise Refusal(f"shared state: every call sees the same {value.kind.__name__} in `{node.id}`")
        parent = next(self.source.ancestors(node))
        if _is_plain_lambda(value) and isinstance(parent, ast.Call) and parent.func is node:
            assert isinstance(value, Function)
            if isinstance(self.writer.evaluator.site, ast.Assign) and any(map(is_unpacking, parent.args)):
                raise Refusal("its `def` would only unpack its arguments into a lambda")
            return write_lambda(self.writer, value, spot)
        return self.writer.text(value, spot)

    def _folded(self, node: ast.expr) -> Text | None:
        """A string or truth value that only depends on constants, or an item of a constant table."""
        with contextlib.suppress(Refusal):
            value = self._affected_constant(node)
            is_item = isinstance(node, ast.Subscript) and isinstance(node.ctx, ast.Load) and type(value) is int
            if isinstance(value, str | bytes | bool) or is_item:
                return literal(value, self.writer.quote)
        return None

    def _affected_constant(self, node: ast.expr) -> Any:
        if node not in self._affected or not isinstance(getattr(node, "ctx", ast.Load()), ast.Load):
            raise NotConstant("it holds no bound value")
        try:
            return self._constant(node)
        except constants.TooLarge:
            raise NotConstant("it is too large to write out") from None

    def _constant(self, node: ast.expr) -> Any:
        match node:
            case ast.Name() if _is_literal(value := self._values.get(node)):
                assert value
                return self.writer.evaluator.plain(value)
            case ast.Tuple() | ast.List() | ast.Set():
                kind = {ast.Tuple: tuple, ast.List: list, ast.Set: set}[type(node)]
                return constants.call(kind, [list(map(self._constant, node.elts))])
            case ast.Call(func=ast.Attribute(attr=name) as method) if name in constants.STRING_METHODS:
                if isinstance(text := self._constant(method.value), str) and all(part.arg for part in node.keywords):
                    keywords = {str(part.arg): self._constant(part.value) for part in node.keywords}
                    return constants.string_method(text, name, list(map(self._constant, node.args)), keywords)
            case ast.Call(ast.Name("len" | "repr" | "str" as name), [argument], []):
                if not self.source.scope_of(node).lookup(name):
                    return constants.call(constants.BUILTINS[f"builtins.{name}"], [self._constant(argument)])
        return constants.compute(node, self._constant)

    def verdict(self, test: ast.expr) -> bool | None:
        """Whether a condition holds, if the bound values decide that and it has no effect."""
        if test not in self._affected or not self.prune:
            return None
        with contextlib.suppress(NotConstant):
            return bool(self._affected_constant(test))
        match test:
            case ast.Name() if self._is_object(test):
                return True
            case ast.Compare(ops=[ast.Is() | ast.IsNot()], comparators=[ast.Constant(None)]) if self._is_object(
                test.left
            ):
                return isinstance(test.ops[0], ast.IsNot)
            case ast.UnaryOp(op=ast.Not()) if (verdict := self.verdict(test.operand)) is not None:
                return not verdict
            case ast.BoolOp():
                for operand in test.values:
                    if (verdict := self.verdict(operand)) is None or verdict == isinstance(test.op, ast.Or):
                        return verdict
                return isinstance(test.op, ast.And)
        return None

    def _is_object(self, node: ast.expr) -> bool:
        return node in self._values and self.writer.evaluator.is_object(self._values[node])

    def _shortened(self, node: ast.BoolOp) -> Text | None:
        """`a and b` without the operands that make no difference."""
        is_or = isinstance(node.op, ast.Or)
        is_test = getattr(next(self.source.ancestors(node)), "test", None) is node
        kept: list[ast.expr] = []
        for operand in node.values:
            verdict = self.verdict(operand)
            if verdict is None or verdict == is_or or (operand is node.values[-1] and not (is_test and kept)):
                kept.append(operand)
            if verdict == is_or:
                break
        if len(kept) == len(node.values) or self._has_comments(node):
            return None
        if len(kept) == 1:
            return self.text(kept[0])
        level = OR if is_or else AND
        return Text((" or " if is_or else " and ").join(at_least(self.text(part), level + 1) for part in kept), level)

    def _has_comments(self, node: ast.expr) -> bool:
        return any(line in self.source.comments for line in range(node.lineno, node.end_lineno or 0))

    def _attribute(self, node: ast.Call) -> Text | None:
        """`getattr(x, "name")` as `x.name`."""
        match node:
            case ast.Call(ast.Name("getattr"), [owner, key], []) if not isinstance(owner, ast.Starred):
                with contextlib.suppress(NotConstant):
                    name = self._affected_constant(key)
                    is_builtin = not self.source.scope_of(node).lookup("getattr")
                    if is_name(name) and not is_mangled(name) and is_builtin and not self._has_comments(node):
                        return Text(f"{at_least(self.text(owner), ATOM)}.{name}", ATOM)
        return None

    def _applied(self, node: ast.Call) -> Text | None:
        """The body of a bound lambda in place of a call whose arguments are local variables."""
        value = self._values.get(node.func)
        if not isinstance(value, Function) or not isinstance(value.node, ast.Lambda) or not _is_plain_lambda(value):
            return None
        signature, body = value.node.args, value.node.body
        if node.keywords or len(parameters(signature)) != len(signature.args) or len(signature.args) != len(node.args):
            return None
        if opens_scope_or_binds(body) or not all(map(self._is_steady, node.args)):
            return None
        bound = {parameter.arg: self.text(part) for parameter, part in zip(signature.args, node.args, strict=True)}
        return Copier(self.writer, value, bound, outside=self._spot(node)).text(body)

    def _spread(self, node: ast.Call) -> Text | None:
        """`f(*bound, **bound)` with the items written out."""
        arguments: list[ast.expr | ast.keyword] = [*node.args, *node.keywords]
        holders = [part for part in arguments if isinstance(part, ast.Starred | ast.keyword) and is_unpacking(part)]
        tables: dict[ast.AST, Value | None] = {part: self._values.get(part.value) for part in holders}
        if not any(map(_can_spread, tables, tables.values())) or self._has_comments(node):
            return None
        spot, items = self._spot(node), []
        for part in arguments:
            table = tables.get(part)
            if isinstance(table, Container) and _can_spread(part, table):
                labels = [f"{self.writer.evaluator.plain(key)}=" for key in table.keys] or [""] * len(table.items)
                items += [label + self.writer.code(item, spot) for label, item in zip(labels, table.items, strict=True)]
            elif isinstance(part, ast.keyword):
                items.append((f"{part.arg}=" if part.arg else "**") + at_least(self.text(part.value), LAMBDA))
            else:
                items.append(at_least(self.text(part), LAMBDA))
        return Text(f"{at_least(self.text(node.func), ATOM)}({', '.join(items)})", ATOM)

    def _is_steady(self, node: ast.expr) -> bool:
        if not isinstance(node, ast.Name):
            return False
        owner = self.source.scope_of(node).owner(node.id)
        return self._is_inside(owner) and all(found.scope is owner for found in owner.bindings[node.id])

    def lambda_parameters(self) -> str:
        node = self.function.node
        start = self.source.span(node)[0] + len("lambda")
        parts: Sequence[ast.arg | ast.expr] = [*parameters(node.args), *self.function.defaults]  # type: ignore[list-item]
        colon = colon_after(self.source, max([start, *(self.source.span(part)[1] for part in parts)]))
        code = splice(self.source, start, colon - 1, self.edits(node.args)).lstrip()
        return reindent(code if "#" in code else code.rstrip(), indentation(self.source, node.lineno), "")


def write_lambda(writer: Writer, function: Function, spot: Spot) -> Text:
    assert isinstance(function.node, ast.Lambda)
    copier = Copier(writer, function, outside=spot, prune=False)
    signature = f"lambda {copier.lambda_parameters()}".rstrip(" ")
    return Text(f"{signature}: {at_least(copier.text(function.node.body), LAMBDA)}", LAMBDA)


def opens_scope_or_binds(node: ast.expr) -> bool:
    kinds = ast.Lambda | Comprehension | ast.NamedExpr | ast.Yield | ast.YieldFrom | ast.Await
    return any(isinstance(part, kinds) for part in ast.walk(node))


def is_unpacking(argument: ast.AST) -> bool:
    return isinstance(argument, ast.Starred) or (isinstance(argument, ast.keyword) and not argument.arg)


def _can_spread(argument: ast.AST, table: Value | None) -> bool:
    if not isinstance(table, Container) or table.lazy or table.escaped or not all(map(is_immutable, table.items)):
        return False
    if isinstance(argument, ast.Starred):
        return table.kind is tuple
    return table.kind is dict and not table.foreign and all(is_name(getattr(key, "value", None)) for key in table.keys)


def _is_plain_lambda(value: Value) -> bool:
    if not isinstance(value, Function) or not isinstance(value.node, ast.Lambda):
        return False
    return all(map(is_immutable, value.defaults.values()))


def _is_literal(value: Value | None) -> bool:
    if isinstance(value, Container):
        is_private = not value.escaped and (value.kind is tuple or not value.foreign)
        return is_private and not value.lazy and all(map(_is_literal, [*value.keys, *value.items]))
    return isinstance(value, Const)
