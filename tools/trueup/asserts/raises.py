"""`assertRaises[Regex]` and `assertWarns[Regex]` to `pytest.raises` and `pytest.warns`."""

from __future__ import annotations

import ast
import re
import warnings

from trueup.asserts.catchers import may_catch
from trueup.asserts.draft import Draft
from trueup.asserts.expectations import (
    convert_with_variable,
    for_warnings,
    message_may_differ,
    require_plain_types,
    require_same_warnings,
    require_uncaught,
)
from trueup.asserts.frames import require_unobserved_frames
from trueup.asserts.methods import EXPECTATIONS
from trueup.asserts.pieces import indentation
from trueup.asserts.places import Place, Stays, arguments_of, identifier, position
from trueup.asserts.suite import Assertion, Suite
from trueup.asserts.values import contains, is_literal
from trueup.editing.edits import Repair
from trueup.syntax.nodes import parameters
from trueup.syntax.source import Edit

_END_ANCHOR = re.compile(r"(?<!\\)\$|\\[Zz]")


def to_pytest_expectation(suite: Suite, assertion: Assertion) -> Repair:
    parent = assertion.place.path[-2]
    if not isinstance(parent, ast.withitem):
        return _Expectation(suite, assertion).repair()
    raises = "Raises" in assertion.method

    def convert(place: Place) -> Repair:
        match place.node:
            case ast.Call(ast.Attribute(receiver, method)) as call if (
                method in EXPECTATIONS or place.node is assertion.call
            ):
                other = Assertion(place, call, receiver, method, suite.classes.of_receiver(receiver, place.scope))
                if ("Raises" in other.method) == raises:
                    other.trusted()
                    return _Expectation(suite, other).repair()
        if place.node is assertion.call:
            return _Expectation(suite, assertion).repair()
        raise Stays("its variable is also bound to another kind of context object")

    return convert_with_variable(suite, assertion.place, ("exception", "value") if raises else None, convert)


class _Expectation:
    def __init__(self, suite: Suite, assertion: Assertion) -> None:
        self._suite = suite
        self._assertion = assertion
        self._place = assertion.place
        self._raises = "Raises" in assertion.method
        self._function = "raises" if self._raises else "warns"
        self._title = f"Use `pytest.{self._function}`"
        first = "expected_exception" if self._raises else "expected_warning"
        self._parameters = (first, "expected_regex") if "Regex" in assertion.method else (first,)

    def repair(self) -> Repair:
        repair = self._of_block() if isinstance(self._place.path[-2], ast.withitem) else self._of_call()
        return (
            repair
            if self._raises
            else for_warnings(self._suite, self._place, repair, has_pattern=len(self._parameters) == 2)
        )

    def _checked(self, draft: Draft, kinds: ast.expr, pattern: ast.expr | None, body: list[ast.AST]) -> ast.expr | None:
        """Refuse what pytest would judge differently, and give the pattern unless it matches everything."""
        require_uncaught(self._suite, self._place)
        require_plain_types(draft.values, kinds)
        if self._raises:
            is_bound = getattr(self._place.path[-2], "optional_vars", None) is not None
            is_bound = is_bound or self._needs_own_search(draft, kinds, pattern)
            require_unobserved_frames(self._suite, self._place, is_bound=is_bound)
        else:
            require_same_warnings(self._suite, self._place, body)
        if isinstance(pattern, ast.Constant) and not pattern.value:
            return None
        for origin in draft.values.origins(pattern) if pattern else ():
            if isinstance(origin, ast.Constant) and origin.value and not _compiles(origin.value):
                raise Stays("its pattern is not a valid regular expression")
        return pattern

    def _needs_own_search(self, draft: Draft, kinds: ast.expr, pattern: ast.expr | None) -> bool:
        """`match=` searches the notes too, and a note that any library adds would defeat a final `$`."""
        if not (self._raises and pattern):
            return False
        texts = (
            node.value
            for origin in draft.values.origins(pattern)
            for node in ast.walk(origin)
            if isinstance(node, ast.Constant)
        )
        anchored = any(isinstance(text, str) and _END_ANCHOR.search(text) for text in texts)
        return anchored or message_may_differ(self._suite, self._place, kinds)

    def _manager(self, draft: Draft, kinds: ast.expr, pattern: str | None) -> str:
        match = f", match={pattern}" if pattern else ""
        return f"{draft.module('pytest')}.{self._function}({draft.keep(kinds)}{match})"

    def _search(self, draft: Draft, pattern: str, variable: str) -> str:
        return f"assert {draft.module('re')}.search({pattern}, {draft.builtin('str')}({variable}.value))"

    def _of_block(self) -> Repair:
        call, (statement, item) = self._assertion.call, self._place.path[-3:-1]
        assert isinstance(item, ast.withitem)
        if not isinstance(statement, ast.With):
            raise Stays("it is no asynchronous context manager")
        if any(keyword.arg == "msg" for keyword in call.keywords):
            raise Stays(f"`pytest.{self._function}` has no place for its `msg`")
        arguments = list(arguments_of(call, self._parameters, len(self._parameters)).values())
        draft = Draft(self._suite, self._place, call)
        if arguments != sorted(arguments, key=position) and not any(map(draft.values.is_inert, arguments)):
            raise Stays("its keyword arguments would be evaluated in another order")
        kinds = arguments[0]
        pattern = self._checked(draft, kinds, arguments[1] if arguments[1:] else None, [*statement.body])
        if pattern and self._needs_own_search(draft, kinds, pattern):
            return self._with_search_after(draft, statement, item, kinds, pattern)
        return draft.repair(self._title, self._manager(draft, kinds, draft.keep(pattern) if pattern else None))

    def _with_search_after(
        self, draft: Draft, statement: ast.With, item: ast.withitem, kinds: ast.expr, pattern: ast.expr
    ) -> Repair:
        source = self._suite.source
        read = {node.id for node in ast.walk(pattern) if isinstance(node, ast.Name)}
        stored = (n.id for n in ast.walk(statement) if isinstance(n, ast.Name) and not isinstance(n.ctx, ast.Load))
        is_movable = draft.values.is_inert(pattern) and read.isdisjoint(stored) and not contains(pattern, ast.Attribute)
        end = source.line_starts[statement.end_lineno or 0] - 1
        # An inner block that ends on the same line would put its own check at the same offset.
        ends_together = any(
            isinstance(n, ast.With)
            and n.end_lineno == statement.end_lineno
            and "Regex" in source.segment(n.items[0].context_expr)
            for n in self._place.path[:-3]
        )
        if not is_movable or item is not statement.items[0] or ends_together:
            raise Stays("`match=` would also search the exception's notes")
        if isinstance(item.optional_vars, ast.Name):
            variable = item.optional_vars.id
        else:
            variable = draft.variable("caught")
            call_end = source.span(item.context_expr)[1]
            if not re.compile(r"\s*[:,]").match(source.text, call_end):
                raise Stays("`match=` would also search the exception's notes")
            draft.edits.append(Edit(call_end, call_end, f" as {variable}"))
        indent = indentation(source.lines[statement.lineno - 1])
        search = draft.statement_at(indent, self._search(draft, draft.keep(pattern), variable))
        draft.edits.append(Edit(end, end, f"\n{search}"))
        return draft.repair(self._title, self._manager(draft, kinds, None))

    def _of_call(self) -> Repair:
        call, count = self._assertion.call, len(self._parameters)
        if len(call.args) <= count and not any(isinstance(argument, ast.Starred) for argument in call.args):
            raise Stays("its context object is not entered here, and other code may rely on its attributes")
        if any(isinstance(argument, ast.Starred) for argument in call.args[: count + 1]):
            raise Stays("its arguments are unpacked with `*` or `**`")
        draft = Draft(self._suite, self._place, self._assertion.statement)
        kinds, callee = call.args[0], call.args[count]
        passed: list[ast.expr | ast.keyword] = sorted([*call.args[count + 1 :], *call.keywords], key=position)
        pattern = self._checked(draft, kinds, call.args[1] if count == 2 else None, [callee, *passed])
        if any(keyword.arg in self._parameters for keyword in call.keywords):
            raise Stays("a keyword argument has the name of one of the method's own parameters")

        # What is evaluated inside the block may raise the very exception that the block expects.
        overlooked = self._raises and not any(
            may_catch(self._suite, kinds, self._place.scope, name) for name in ("AttributeError", "UnboundLocalError")
        )
        early = [
            node
            for node in [callee, *passed]
            if not draft.values.is_inert(node, attributes=overlooked)
            and not (node is callee and draft.values.is_callable(callee) and isinstance(callee, ast.Name))
        ]
        if (early or not draft.has_own_lines) and not pattern and self._keeps_call_form(draft, kinds, callee, passed):
            holes = ", ".join(map(draft.keep, [kinds, callee, *passed]))
            return draft.repair(self._title, f"{draft.module('pytest')}.{self._function}({holes})")
        return self._as_block(draft, kinds, pattern, [callee, *passed], early)

    def _keeps_call_form(
        self, draft: Draft, kinds: ast.expr, callee: ast.expr, passed: list[ast.expr | ast.keyword]
    ) -> bool:
        """pytest's own call form rejects what is not callable, where unittest calls it and may expect the TypeError."""
        if any(isinstance(node, ast.keyword) and node.arg in ("func", "match") for node in passed):
            return False
        if draft.values.is_callable(callee):
            return True
        if not any(isinstance(node, ast.expr) and not isinstance(node, ast.Starred) for node in passed):
            return False  # given None and no arguments, pytest would check nothing
        return not may_catch(self._suite, kinds, self._place.scope, "TypeError")

    def _as_block(
        self,
        draft: Draft,
        kinds: ast.expr,
        pattern: ast.expr | None,
        parts: list[ast.expr | ast.keyword],
        early: list[ast.expr | ast.keyword],
    ) -> Repair:
        values, callee = draft.values, parts[0]
        if early and not all(values.changes_nothing(node) or _is_escape(node) for node in (kinds, pattern) if node):
            raise Stays("its arguments would be evaluated in another order")
        holes = []
        for index, node in enumerate(parts):
            # An attribute is read before a later argument can change it.
            is_early = node in early or (
                contains(node, ast.Attribute)
                and not isinstance(node, ast.Lambda)
                and any(later in early for later in parts[index:])
                and node is not callee
            )
            if not is_early:
                holes.append(draft.keep(node))
            elif isinstance(node, ast.keyword) and node.arg:
                holes.append(f"{node.arg}={draft.ahead(node.value, node.arg)}")
            elif isinstance(node, ast.keyword | ast.Starred):
                holes.append(self._unpacked(draft, node))
            else:
                holes.append(draft.ahead(node, "argument" if index else "function"))
        body = f"{holes[0]}({', '.join(holes[1:])})"
        if isinstance(callee, ast.Lambda) and len(parts) == 1 and not parameters(callee.args):
            if not _needs_own_frame(callee) and not isinstance(self._place.scope.node, ast.ClassDef):
                body = draft.keep(callee.body)
        elif isinstance(callee, ast.expr) and (
            is_literal(callee) or isinstance(callee, ast.List | ast.Tuple | ast.Dict)
        ):
            raise Stays("calling a literal is a SyntaxWarning")
        if pattern and self._needs_own_search(draft, kinds, pattern):
            if not values.is_inert(pattern):
                raise Stays("`match=` would also search the exception's notes")
            variable = draft.variable("caught")
            header = f"with {self._manager(draft, kinds, None)} as {variable}:"
            return draft.repair(self._title, header, f"\t{body}", self._search(draft, draft.keep(pattern), variable))
        header = f"with {self._manager(draft, kinds, draft.keep(pattern) if pattern else None)}:"
        return draft.repair(self._title, header, f"\t{body}")

    def _unpacked(self, draft: Draft, node: ast.keyword | ast.Starred) -> str:
        """`*args` or `**kwargs` may move into the block if unpacking it cannot raise."""
        value, function = node.value, self._place.scope.node
        own = getattr(getattr(function, "args", None), "kwarg" if isinstance(node, ast.keyword) else "vararg", None)
        is_own = isinstance(value, ast.Name) and own and own.arg == value.id
        if is_own or (draft.values.is_inert(value) and draft.values.type_of(value) in ("list", "tuple", "dict")):
            return draft.keep(node)
        raise Stays("unpacking its arguments inside the block could raise what the block expects")


def _needs_own_frame(function: ast.Lambda) -> bool:
    """Whether a lambda's body would mean something else in the function around it."""
    return any(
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
