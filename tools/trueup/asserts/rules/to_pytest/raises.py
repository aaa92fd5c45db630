"""`assertRaises[Regex]` and `assertWarns[Regex]` to `pytest.raises` and `pytest.warns`."""

from __future__ import annotations

import ast
import re
import warnings

from trueup.analysis.references import Place
from trueup.analysis.scopes import Scope
from trueup.asserts.assertions import Assertion, arguments_of
from trueup.asserts.methods import EXPECTATIONS
from trueup.asserts.rewriting.rewrite import Rewrite
from trueup.asserts.rules.to_pytest.registry import converts
from trueup.asserts.safety.context_objects import convert_with_variable
from trueup.asserts.safety.expectations import (
    for_warnings,
    message_may_differ,
    require_plain_types,
    require_same_outcome,
)
from trueup.asserts.safety.handlers import may_catch
from trueup.asserts.safety.side_effects import is_inert, only_reads, require_same_order
from trueup.editing.edits import Declined, Repair
from trueup.editing.lines import indentation
from trueup.syntax.documents import Edit
from trueup.syntax.nodes import contains, identifier, is_literal, parameters, position

_SEARCHES_NOTES = "`match=` would also search the exception's notes"
_END_ANCHOR = re.compile(r"(?<!\\)\$|\\[Zz]")  # `$` or `\Z`, but not `\$`


@converts(*EXPECTATIONS)
def _expectation(assertion: Assertion) -> Repair:
    if not isinstance(assertion.place.path[-2], ast.withitem):
        return _Expectation(assertion).repair()
    raises = "Raises" in assertion.method

    def convert(place: Place) -> Repair:
        match place.node:
            case assertion.call:
                return _Expectation(assertion).repair()
            case ast.Call(ast.Attribute(_, method) as attribute) if (
                method in EXPECTATIONS and ("Raises" in method) == raises
            ):
                other = Assertion(assertion.file, place, attribute)
                other.require_standard()
                return _Expectation(other).repair()
        raise Declined("its variable is also bound to another kind of context object")

    return convert_with_variable(assertion.file, assertion.place, ("exception", "value") if raises else None, convert)


class _Expectation:
    def __init__(self, assertion: Assertion) -> None:
        self._file = assertion.file
        self._assertion = assertion
        self._place = assertion.place
        self._raises = "Raises" in assertion.method
        self._function = "raises" if self._raises else "warns"
        self._title = f"Use `pytest.{self._function}`"
        first = "expected_exception" if self._raises else "expected_warning"
        self._parameters = (first, "expected_regex") if "Regex" in assertion.method else (first,)

    def repair(self) -> Repair:
        repair = self._of_block() if isinstance(self._place.path[-2], ast.withitem) else self._of_call()
        if self._raises:
            return repair
        return for_warnings(self._file, self._place, repair, has_pattern=len(self._parameters) == 2)

    def _checked(
        self, rewrite: Rewrite, kinds: ast.expr, pattern: ast.expr | None, body: list[ast.AST]
    ) -> ast.expr | None:
        """Refuse what pytest would judge differently, and give the pattern unless it matches everything."""
        searches = self._needs_own_search(rewrite, kinds, pattern)
        require_same_outcome(self._file, self._place, self._function, body, keeps_exception=searches)
        require_plain_types(rewrite.values, kinds)
        if isinstance(pattern, ast.Constant) and not pattern.value:
            return None
        for origin in rewrite.values.origins(pattern) if pattern else ():
            if isinstance(origin, ast.Constant) and origin.value and not _compiles(origin.value):
                raise Declined("its pattern is not a valid regular expression")
        return pattern

    def _needs_own_search(self, rewrite: Rewrite, kinds: ast.expr, pattern: ast.expr | None) -> bool:
        """`match=` searches the notes too, and a note that any library adds would defeat a final `$`."""
        if not (self._raises and pattern):
            return False
        parts = (node for origin in rewrite.values.origins(pattern) for node in ast.walk(origin))
        anchored = any(isinstance(part, ast.Constant) and _END_ANCHOR.search(str(part.value)) for part in parts)
        return anchored or message_may_differ(self._file, self._place, kinds)

    def _manager(self, rewrite: Rewrite, kinds: ast.expr, pattern: ast.expr | None) -> str:
        match = f", match={rewrite.keep(pattern)}" if pattern else ""
        return f"{rewrite.module('pytest')}.{self._function}({rewrite.keep(kinds)}{match})"

    def _search(self, rewrite: Rewrite, pattern: ast.expr, variable: str) -> str:
        message = f"{rewrite.builtin('str')}({variable}.value)"
        return f"assert {rewrite.module('re')}.search({rewrite.keep(pattern)}, {message})"

    def _of_block(self) -> Repair:
        call, (statement, item) = self._assertion.call, self._place.path[-3:-1]
        assert isinstance(item, ast.withitem)
        if not isinstance(statement, ast.With):
            raise Declined("it is no asynchronous context manager")
        if any(keyword.arg == "msg" for keyword in call.keywords):
            raise Declined(f"`pytest.{self._function}` has no place for its `msg`")
        arguments = list(arguments_of(call, self._parameters, len(self._parameters)).values())
        rewrite = Rewrite(self._file, self._place, call)
        require_same_order(rewrite.values, arguments)
        kinds = arguments[0]
        pattern = self._checked(rewrite, kinds, arguments[1] if arguments[1:] else None, [*statement.body])
        if pattern and self._needs_own_search(rewrite, kinds, pattern):
            return self._with_search_after(rewrite, statement, item, kinds, pattern)
        return rewrite.repair(self._title, self._manager(rewrite, kinds, pattern))

    def _with_search_after(
        self, rewrite: Rewrite, statement: ast.With, item: ast.withitem, kinds: ast.expr, pattern: ast.expr
    ) -> Repair:
        source = self._file.source
        read = {node.id for node in ast.walk(pattern) if isinstance(node, ast.Name)}
        stored = (n.id for n in ast.walk(statement) if isinstance(n, ast.Name) and not isinstance(n.ctx, ast.Load))
        is_movable = (
            is_inert(rewrite.values, pattern) and read.isdisjoint(stored) and not contains(pattern, ast.Attribute)
        )
        end = source.line_starts[statement.end_lineno or 0] - 1
        # An inner block that ends on the same line would put its own check at the same offset.
        ends_together = any(
            isinstance(n, ast.With)
            and n.end_lineno == statement.end_lineno
            and "Regex" in source.segment(n.items[0].context_expr)
            for n in self._place.path[:-3]
        )
        if not is_movable or item is not statement.items[0] or ends_together:
            raise Declined(_SEARCHES_NOTES)
        if isinstance(item.optional_vars, ast.Name):
            variable = item.optional_vars.id
        else:
            variable = rewrite.variable("caught")
            call_end = source.span(item.context_expr)[1]
            if not re.compile(r"\s*[:,]").match(source.text, call_end):
                raise Declined(_SEARCHES_NOTES)
            rewrite.edits.append(Edit(call_end, call_end, f" as {variable}"))
        indent = indentation(source, statement.lineno)
        search = rewrite.statement_at(indent, self._search(rewrite, pattern, variable))
        rewrite.edits.append(Edit(end, end, f"\n{search}"))
        return rewrite.repair(self._title, self._manager(rewrite, kinds, None))

    def _of_call(self) -> Repair:
        call, count = self._assertion.call, len(self._parameters)
        if len(call.args) <= count and not any(isinstance(argument, ast.Starred) for argument in call.args):
            raise Declined("its context object is not entered here, and other code may rely on its attributes")
        if any(isinstance(argument, ast.Starred) for argument in call.args[: count + 1]):
            raise Declined("its arguments are unpacked with `*` or `**`")
        rewrite = Rewrite(self._file, self._place, self._assertion.statement)
        kinds, callee = call.args[0], call.args[count]
        passed: list[ast.expr | ast.keyword] = sorted([*call.args[count + 1 :], *call.keywords], key=position)
        pattern = self._checked(rewrite, kinds, call.args[1] if count == 2 else None, [callee, *passed])
        if any(keyword.arg in self._parameters for keyword in call.keywords):
            raise Declined("a keyword argument has the name of one of the method's own parameters")

        # What is evaluated inside the block may raise the very exception that the block expects.
        overlooked = self._raises and not any(
            may_catch(self._file, kinds, self._place.scope, name) for name in ("AttributeError", "UnboundLocalError")
        )
        early = [
            node
            for node in [callee, *passed]
            if not is_inert(rewrite.values, node, may_be_missing=overlooked)
            and not (node is callee and rewrite.values.is_callable(callee) and isinstance(callee, ast.Name))
        ]
        if (
            (early or not rewrite.has_own_lines)
            and not pattern
            and self._keeps_call_form(rewrite, kinds, callee, passed)
        ):
            holes = ", ".join(map(rewrite.keep, [kinds, callee, *passed]))
            return rewrite.repair(self._title, f"{rewrite.module('pytest')}.{self._function}({holes})")
        return self._as_block(rewrite, kinds, pattern, [callee, *passed], early)

    def _keeps_call_form(
        self, rewrite: Rewrite, kinds: ast.expr, callee: ast.expr, passed: list[ast.expr | ast.keyword]
    ) -> bool:
        """pytest's own call form rejects what is not callable, where unittest calls it and may expect the TypeError."""
        if any(isinstance(node, ast.keyword) and node.arg in ("func", "match") for node in passed):
            return False
        if rewrite.values.is_callable(callee):
            return True
        if not any(isinstance(node, ast.expr) and not isinstance(node, ast.Starred) for node in passed):
            return False  # given None and no arguments, pytest would check nothing
        return not may_catch(self._file, kinds, self._place.scope, "TypeError")

    def _as_block(
        self,
        rewrite: Rewrite,
        kinds: ast.expr,
        pattern: ast.expr | None,
        parts: list[ast.expr | ast.keyword],
        early: list[ast.expr | ast.keyword],
    ) -> Repair:
        values = rewrite.values
        if early and not all(only_reads(values, node) or _is_escape(node) for node in (kinds, pattern) if node):
            raise Declined("its arguments would be evaluated in another order")
        body = f"\t{self._call_in_block(rewrite, parts, early)}"
        if not (pattern and self._needs_own_search(rewrite, kinds, pattern)):
            return rewrite.repair(self._title, f"with {self._manager(rewrite, kinds, pattern)}:", body)
        if not is_inert(values, pattern):
            raise Declined(_SEARCHES_NOTES)
        variable = rewrite.variable("caught")
        header = f"with {self._manager(rewrite, kinds, None)} as {variable}:"
        return rewrite.repair(self._title, header, body, self._search(rewrite, pattern, variable))

    def _call_in_block(
        self, rewrite: Rewrite, parts: list[ast.expr | ast.keyword], early: list[ast.expr | ast.keyword]
    ) -> str:
        """The call that is expected to raise. The parts that must be evaluated early get variables above the block."""
        callee, *arguments = parts
        if is_literal(callee) or isinstance(callee, ast.List | ast.Tuple | ast.Dict):
            raise Declined("calling a literal is a SyntaxWarning")
        is_thunk = isinstance(callee, ast.Lambda) and not arguments and not parameters(callee.args)
        if isinstance(callee, ast.Lambda) and is_thunk and _can_inline(callee, self._place.scope):
            return rewrite.keep(callee.body)
        holes = []
        for index, node in enumerate(parts):
            reads_attribute = node is not callee and not isinstance(node, ast.Lambda) and contains(node, ast.Attribute)
            may_be_changed_later = reads_attribute and any(later in early for later in parts[index:])
            if node not in early and not may_be_changed_later:
                holes.append(rewrite.keep(node))
            elif isinstance(node, ast.keyword) and node.arg:
                holes.append(f"{node.arg}={rewrite.hoist(node.value, node.arg)}")
            elif isinstance(node, ast.keyword | ast.Starred):
                holes.append(self._unpacked(rewrite, node))
            else:
                holes.append(rewrite.hoist(node, "argument" if index else "function"))
        return f"{holes[0]}({', '.join(holes[1:])})"

    def _unpacked(self, rewrite: Rewrite, node: ast.keyword | ast.Starred) -> str:
        """`*args` or `**kwargs` may move into the block if unpacking it cannot raise."""
        value, function = node.value, self._place.scope.node
        own = getattr(getattr(function, "args", None), "kwarg" if isinstance(node, ast.keyword) else "vararg", None)
        is_own = isinstance(value, ast.Name) and own and own.arg == value.id
        if is_own or (is_inert(rewrite.values, value) and rewrite.values.type_of(value) in ("list", "tuple", "dict")):
            return rewrite.keep(node)
        raise Declined("unpacking its arguments inside the block could raise what the block expects")


def _can_inline(function: ast.Lambda, scope: Scope) -> bool:
    """Whether a lambda's body means the same in the scope around it."""
    return not isinstance(scope.node, ast.ClassDef) and not any(
        isinstance(node, ast.NamedExpr | ast.Yield | ast.YieldFrom | ast.Await)
        or (isinstance(node, ast.Call) and identifier(node.func) == "super" and not node.args)
        or (isinstance(node, ast.Name) and node.id in ("eval", "exec"))
        for node in ast.walk(function)
    )


def _is_escape(node: ast.expr) -> bool:
    return isinstance(node, ast.Call) and ast.unparse(node.func) == "re.escape" and all(map(is_literal, node.args))


def _compiles(pattern: object) -> bool:
    if not isinstance(pattern, str):
        return False
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            re.compile(pattern)
        except (re.error, OverflowError):
            return False
    return True
