"""`setUp`, `tearDown` and cleanups, for a test and for its class.

unittest runs `tearDown` only if `setUp` succeeded, and then the cleanups in any case, last first. Three forms keep
that order, and each class gets the simplest one that fits:

- Without cleanups, the hooks become `setup_method` and `teardown_method`.
- Without `tearDown`, a test's cleanups become `request.addfinalizer`, and a lone `setUp` that ends in its one
  cleanup becomes a fixture that yields.
- Otherwise the cleanups go on an `ExitStack`, and an added fixture calls the hooks and closes the stack.
"""

from __future__ import annotations

import ast
import re
from typing import NamedTuple

from trueup.analysis.references import has_match
from trueup.asserts.rules.drop_testcase.collection import is_collected_as_plain
from trueup.asserts.rules.drop_testcase.decorators import can_take_fixture
from trueup.asserts.rules.drop_testcase.draft import Draft, Drafts
from trueup.asserts.rules.drop_testcase.hierarchy import WholeHierarchy
from trueup.asserts.rules.drop_testcase.members import MESSAGE_SETTINGS, Member, Use
from trueup.editing.lines import comments_in, has_own_lines
from trueup.syntax.nodes import (
    Function,
    contains,
    first_line,
    has_decorator,
    identifier,
    is_literal,
    last_line,
    parameters,
)


class _Hooks(NamedTuple):
    hooks: tuple[str, str]
    pytest_hooks: tuple[str, str]
    plain_hooks: tuple[str, str]
    cleanups: dict[str, str]
    """TestCase's methods, each with that of ExitStack."""
    stack: str
    helper: str
    fixture: str
    receiver: str
    decorators: str


_TEST = _Hooks(
    ("setUp", "tearDown"),
    ("setup_method", "teardown_method"),
    ("set_up", "tear_down"),
    {"addCleanup": "callback", "enterContext": "enter_context", "doCleanups": "close"},
    "cleanups",
    "enter_context",
    "_around_each_test",
    "self",
    "fixture(autouse=True)",
)
_CLASS = _Hooks(
    ("setUpClass", "tearDownClass"),
    ("setup_class", "teardown_class"),
    ("set_up_class", "tear_down_class"),
    {"addClassCleanup": "callback", "enterClassContext": "enter_context", "doClassCleanups": "close"},
    "class_cleanups",
    "enter_class_context",
    "_around_the_class",
    "cls",
    'fixture(scope="class", autouse=True)\n@classmethod',
)
# Context managers that do the same whether or not their block fails, such as `mock.patch.dict` and `TemporaryDirectory`
_IGNORES_FAILURES = re.compile(
    r"(?:\w+\.)*(?:patch(?:\.\w+)?|\w*Temporary(?:Directory|File)|catch_warnings|open|closing|chdir|freeze_time)"
)


def remove_message_settings(hierarchy: WholeHierarchy, drafts: Drafts) -> None:
    """`maxDiff` and `longMessage` only shape the messages of TestCase's assertions."""
    for name in MESSAGE_SETTINGS:
        uses = hierarchy.uses_of(name)
        targets: list[tuple[Member, ast.AST]] = [(use.member, use.node) for use in uses]
        targets += [(member, one.node) for member in hierarchy.members for one in member.scope.bindings.get(name, ())]
        for member, target in targets:
            match statement := next(member.source.ancestors(target)):
                case ast.Assign([only], ast.Constant()) | ast.AnnAssign(only, _, ast.Constant()) if only is target:
                    drafts[member.source].remove(statement)
                case _:
                    raise member.declined(f"does more with `{name}` than set it", target)


def convert_lifecycle(hierarchy: WholeHierarchy, drafts: Drafts, with_request: set[Member]) -> None:
    """The hooks of the classes `with_request` read pytest's `request` from `self`."""
    _Lifecycle(hierarchy, drafts, _TEST, with_request).convert()
    _Lifecycle(hierarchy, drafts, _CLASS, set()).convert()


class _Lifecycle:
    def __init__(self, hierarchy: WholeHierarchy, drafts: Drafts, level: _Hooks, with_request: set[Member]) -> None:
        self.hierarchy = hierarchy
        self.drafts = drafts
        self.level = level
        self.with_request = with_request
        self.cleanups = hierarchy.inherited_uses_of(*level.cleanups)
        self.with_cleanups = {use.member for use in self.cleanups}
        self.calls: list[Use] = []
        """The uses of hooks that stay, such as `super().setUp()` where a base has one."""
        self.hooks = {
            (member, name): self._definition(member, name)
            for member in hierarchy.members
            for name in level.hooks
            if member.defines(name)
        }

    def _definition(self, member: Member, name: str) -> Function:
        match member.scope.bindings[name]:
            case [binding] if isinstance(binding.node, ast.FunctionDef):
                return binding.node
        raise member.declined(f"has a `{name}` that is not one plain method")

    def convert(self) -> None:
        for name in self.level.hooks:
            self._drop_what_does_nothing(name)
        self._require_same_order_with_fixtures()
        irregular = {member for (member, _), hook in self.hooks.items() if not self._pytest_can_call(hook)}
        for member in self.hierarchy.members:
            if not self.hierarchy.is_test_case(member) and is_collected_as_plain(self.hierarchy, member):
                irregular.update(self._with_hooks(member))  # it has run without them, and must go on so
        stacked = {use.member for use in self.cleanups if not self._needs_no_stack(use)}
        managed = self._joined_with(irregular | stacked | self.with_request)
        on_stack = [use for use in self.cleanups if use.member in managed]
        direct = [use for use in self.cleanups if use.member not in managed]
        for use in direct:
            (self._after_yield if use.method.name == "setUp" else self._as_finalizer)(use)
        self._rename_hooks(managed, {use.method for use in direct})
        stack = self.hierarchy.free_name(self.level.stack)
        self._add_fixtures(managed, {use.member for use in on_stack}, stack)
        self._put_on_stack(on_stack, stack)

    def _drop_what_does_nothing(self, name: str) -> None:
        """Remove the calls of TestCase's own empty hook, and then the hooks that are left with nothing to do."""
        hierarchy, uses = self.hierarchy, self.hierarchy.uses_of(name)
        for use in uses:
            definers = hierarchy.definers(use)
            if None not in definers:
                self.calls.append(use)
            elif len(definers) > 1:
                raise use.declined(f"calls a `{name}` that only some of its subclasses would still have")
            elif use.statement:
                self.drafts[use.member.source].remove(use.statement)
            elif use.call and isinstance(statement := use.member.parents[use.call], ast.Return):
                if statement is not use.method.body[-1]:
                    raise use.declined(f"uses TestCase's `{name}`")
                self.drafts[use.member.source].remove(statement)
            else:
                raise use.declined(f"uses TestCase's `{name}`")
        called = {definer for use in uses for definer in hierarchy.definers(use)}
        for member in [member for member, hook in self.hooks if hook == name]:
            hook, draft = self.hooks[member, name], self.drafts[member.source]
            is_empty = all(draft.is_removed(one) or isinstance(one, ast.Pass) for one in hook.body)
            hides_another = any(hierarchy.definer(case, name, member) for case in hierarchy.cases_with(member))
            is_idle = is_empty and self._pytest_can_call(hook) and not hides_another and member not in called
            if is_idle and not comments_in(member.source, first_line(hook) - 1, last_line(hook)):
                draft.remove_whole(self.hooks.pop((member, name)))

    def _with_hooks(self, case: Member) -> list[Member]:
        order = self.hierarchy.order(case)
        return [member for member in order if any((member, name) in self.hooks for name in self.level.hooks)]

    def _require_same_order_with_fixtures(self) -> None:
        """`setUp` runs after all fixtures. `setup_method` runs before those of the class and those of `usefixtures`."""
        for case in self.hierarchy.test_cases:
            order, config = self.hierarchy.order(case), self.hierarchy.config(case.source)
            if not self._with_hooks(case) and self.with_cleanups.isdisjoint(order):
                continue
            for member in order:
                for name in (*self.level.pytest_hooks, "setup", "teardown"):
                    if name in member.scope.functions:
                        raise member.declined(f"has `{name}` beside unittest's hooks")
                asks = has_match(member.source, "usefixtures") or config.words("usefixtures")
                if any(has_decorator(method, "fixture") for method in member.methods) or (asks and self.level is _TEST):
                    raise member.declined(f"uses fixtures, which may no longer run before `{self.level.hooks[0]}`")

    def _pytest_can_call(self, hook: Function) -> bool:
        """pytest passes the test or the class to a hook whose code has room for it, and miscounts a wrapper's."""
        decorators = [identifier(decorator) for decorator in hook.decorator_list if identifier(decorator) != "override"]
        expected = ["classmethod"] if self.level is _CLASS else []
        return decorators == expected and len(parameters(hook.args)) == len(hook.args.args) == 1

    def _needs_no_stack(self, use: Use) -> bool:
        hierarchy, member, call = self.hierarchy, use.member, use.call
        if use.name != "addCleanup" or not use.statement or not call or not call.args:
            return False
        relatives = hierarchy.relatives(member)
        if any((other, "tearDown") in self.hooks for other in relatives):
            return False
        if use.method.name != "setUp":
            return can_take_fixture(hierarchy, member, use.method, "request")
        is_lone = not any((other, "setUp") in self.hooks for other in relatives if other is not member)
        is_called = is_lone and any(other.member in relatives for other in self.calls)
        is_last = use.statement is use.method.body[-1] and has_own_lines(member.source, use.statement)
        if not (is_lone and is_last) or is_called or contains(use.method, ast.Return):
            return False
        # The call is now made after the test, so it may hold nothing that the test could change.
        function, *arguments = [*call.args, *(keyword.value for keyword in call.keywords)]
        owner = function.value if isinstance(function, ast.Attribute) and not _is_of_self(function) else function
        can_move = not comments_in(member.source, call.lineno, last_line(call) - 1)
        return can_move and not is_literal(owner) and all(self._is_fixed(part, use) for part in (owner, *arguments))

    def _is_fixed(self, node: ast.expr, use: Use) -> bool:
        """Whether it is a constant, a local variable, an import, a definition, or what only `setUp` sets."""
        scope = use.member.scope.child(use.method)
        match node:
            case ast.Attribute(_, name) if _is_of_self(node):
                stores = (one for one in self.hierarchy.uses_of(name) if not isinstance(one.node.ctx, ast.Load))
                relatives = self.hierarchy.relatives(use.member)
                methods = (method for other in relatives for method in other.scope.functions.get(name, ()))
                if any(other.escapes for other in relatives) or any(method.decorator_list for method in methods):
                    return False  # `setattr` may change it, or it is a property
                return all(one.method is use.method for one in stores if one.member in relatives)
            case ast.Name(name):
                kinds = (ast.Name,) if scope.owner(name) is scope else (ast.alias, ast.FunctionDef, ast.ClassDef)
                return all(isinstance(binding.node, kinds) for binding in scope.lookup(name))
        return isinstance(node, ast.Constant) or (isinstance(node, ast.Attribute) and node.attr == "patch")

    def _joined_with(self, managed: set[Member]) -> set[Member]:
        """Classes that share a hook or a stack get the same form."""
        size = -1
        while size < len(managed):
            size = len(managed)
            for case in self.hierarchy.test_cases:
                order = self.hierarchy.order(case)
                if not managed.isdisjoint(order):
                    managed |= {case, *self._with_hooks(case), *self.with_cleanups.intersection(order)}
        return managed

    def _put_on_stack(self, uses: list[Use], stack: str) -> None:
        """ExitStack shows a failed hook or cleanup to its context managers. One that may care gets a helper."""
        receiver, helper = self.level.receiver, self.hierarchy.free_name(self.level.helper)
        with_helper: set[Member] = set()
        for use in sorted(uses, key=lambda use: len(self.hierarchy.order(use.member))):
            draft, method = self.drafts[use.member.source], self.level.cleanups[use.name]
            manager = use.call.args[0] if use.call and use.call.args else None
            is_indifferent = isinstance(manager, ast.Call) and _IGNORES_FAILURES.fullmatch(ast.unparse(manager.func))
            if method != "enter_context" or is_indifferent:
                draft.rename(use.node, use.name, f"{stack}.{method}")
                continue
            draft.rename(use.node, use.name, helper)
            if with_helper.isdisjoint(self.hierarchy.order(use.member)):
                with_helper.add(use.member)
                draft.add_method(
                    use.member.node,
                    ("@classmethod\n" if self.level is _CLASS else "") + f"def {helper}({receiver}, manager):\n"
                    "    value = manager.__enter__()\n"
                    f"    {receiver}.{stack}.callback(manager.__exit__, None, None, None)\n"
                    "    return value",
                )

    def _after_yield(self, use: Use) -> None:
        """`self.addCleanup(f, a)` becomes `yield` and `f(a)`."""
        draft, source, call = self.drafts[use.member.source], use.member.source, use.call
        assert call and use.statement
        function, *arguments = [*map(source.segment, call.args), *map(source.segment, call.keywords)]
        draft.insert_above(use.statement, ["yield"])
        draft.replace(call, f"{function}({', '.join(arguments)})")

    def _as_finalizer(self, use: Use) -> None:
        draft, call = self.drafts[use.member.source], use.call
        assert call
        draft.add_parameter(use.method, "request")
        if len(call.args) == 1 and not call.keywords and not isinstance(call.args[0], ast.Starred):
            draft.replace_callee(call, "request.addfinalizer")
            return
        draft.replace_callee(call, f"request.addfinalizer({draft.module('functools', call)}.partial")
        end = use.member.source.span(call)[1]
        draft.replace_span(end, end, ")")

    def _name(self, hook: str, is_plain: bool) -> str:
        index = self.level.hooks.index(hook)
        return self.hierarchy.free_name(self.level.plain_hooks[index]) if is_plain else self.level.pytest_hooks[index]

    def _rename_hooks(self, managed: set[Member], as_fixtures: set[Function]) -> None:
        for (member, name), hook in self.hooks.items():
            draft = self.drafts[member.source]
            draft.rename(hook, name, self._name(name, member in managed or hook in as_fixtures))
            if hook in as_fixtures:
                draft.insert_above(hook, [f"@{draft.module('pytest', member.node)}.{self.level.decorators}"])
            self._drop_override(draft, member, hook)
        for use in self.calls:
            is_plain = not managed.isdisjoint(self.hierarchy.definers(use))
            self.drafts[use.member.source].rename(use.node, use.name, self._name(use.name, is_plain))

    def _drop_override(self, draft: Draft, member: Member, hook: Function) -> None:
        """A hook that overrode only TestCase's overrides nothing now."""
        if not self.hierarchy.definer(member, hook.name, member):
            for decorator in hook.decorator_list:
                if identifier(decorator) == "override":
                    draft.remove_decorator(decorator)

    def _add_fixtures(self, managed: set[Member], with_stack: set[Member], stack: str) -> None:
        hierarchy, level = self.hierarchy, self.level
        receiver, name = level.receiver, hierarchy.free_name(level.fixture)
        bodies: dict[Member, list[str]] = {}
        for case in (case for case in hierarchy.test_cases if case in managed):
            order, draft = hierarchy.order(case), self.drafts[case.source]
            up, down = (any((member, hook) in self.hooks for member in order) for hook in level.hooks)
            has_stack = not with_stack.isdisjoint(hierarchy.relatives(case))
            body = [f"{receiver}.{self._name(level.hooks[0], True)}()"] if up else []
            body += ["yield"] if down or has_stack else []
            body += [f"{receiver}.{self._name(level.hooks[1], True)}()"] if down else []
            if has_stack:
                opening = f"with {draft.module('contextlib', case.node)}.ExitStack() as {receiver}.{stack}:"
                body = [opening, *(f"    {line}" for line in body)]
            signature = receiver
            if not self.with_request.isdisjoint(hierarchy.relatives(case)):
                signature, body = "self, request", [f"self.{hierarchy.free_name('request')} = request", *body]
            if body != next((bodies[base] for base in order if base in bodies), []):
                bodies[case] = body
                decorators = f"@{draft.module('pytest', case.node)}.{level.decorators}"
                draft.add_method(case.node, "\n    ".join([f"{decorators}\ndef {name}({signature}):", *body]))


def _is_of_self(node: ast.Attribute) -> bool:
    return isinstance(node.value, ast.Name) and node.value.id == "self"
