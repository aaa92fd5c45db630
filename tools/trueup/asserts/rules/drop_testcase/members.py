"""One class of a hierarchy, and what its methods do with `self`. Nothing here looks beyond the class's own text."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator
from functools import cached_property
from typing import Literal, NamedTuple

from trueup.analysis.scopes import Scope
from trueup.asserts.methods import ALIASES, EXPECTATIONS, PARAMETERS
from trueup.editing.edits import Declined
from trueup.syntax.nodes import (
    Function,
    first_line,
    has_decorator,
    identifier,
    is_generator,
    last_name,
    parameters,
    position,
)


def words(text: str) -> frozenset[str]:
    return frozenset(text.split())


ASSERTIONS = frozenset({*PARAMETERS, *EXPECTATIONS, *ALIASES, "assertDictContainsSubset"})
HOOKS = ("setUp", "tearDown", "setUpClass", "tearDownClass")
MESSAGE_SETTINGS = ("maxDiff", "longMessage")
# What TestCase calls while it runs a test. An override would no longer be called.
MACHINERY = words(
    "run debug __call__ doCleanups doClassCleanups defaultTestResult countTestCases failureException subTest "
    "skipTest addCleanup addClassCleanup _callSetUp _callTestMethod _callTearDown _callCleanup __unittest_skip__ "
    "__unittest_expecting_failure__"
)
TEST_CASE_NAMES = MACHINERY.union(ASSERTIONS, HOOKS, MESSAGE_SETTINGS) | words(
    "assertLogs assertNoLogs enterContext enterClassContext addTypeEqualityFunc id shortDescription "
    "_testMethodName _testMethodDoc _outcome _cleanups _class_cleanups _subtest _formatMessage _truncateMessage "
    "_baseAssertEqual _getAssertEqualityFunc _type_equality_funcs _diffThreshold"
)
# A class without any of these needs no change, and can be a base of anything.
_FOR_UNITTEST = re.compile(
    r"def test|setUp|tearDown|Cleanup|enter(?:Class)?Context|subTest|skip(?:Test|If|Unless)|@[\w.]*skip|SkipTest"
    r"|expectedFailure|maxDiff|longMessage|assert(?:No)?Logs|self\.(?:assert[A-Z]|fail\b)|\.id\(|_testMethodName"
)
# For the commonest nodes, a walk need not look at the other fields.
_FIELDS_WITH_NODES: dict[type, tuple[str, ...]] = {ast.Name: (), ast.Constant: (), ast.Attribute: ("value",)}


class Use(NamedTuple):
    """An attribute of the test object or its class."""

    member: Member
    method: Function
    node: ast.Attribute
    through: Literal["self", "class", "super", "name"]
    """As in `self.a`; `cls.a` or `type(self).a`; `super().a`; and `Base.a(self)`."""

    @property
    def name(self) -> str:
        return self.node.attr

    @property
    def call(self) -> ast.Call | None:
        parent = self.member.parents[self.node]
        return parent if isinstance(parent, ast.Call) and parent.func is self.node else None

    @property
    def statement(self) -> ast.Expr | None:
        """The statement, if it does nothing but call the attribute."""
        parent = self.member.parents[self.call] if self.call else None
        return parent if isinstance(parent, ast.Expr) else None

    def declined(self, reason: str) -> Declined:
        return self.member.declined(reason, self.node)


class Member:
    def __init__(self, scope: Scope) -> None:
        assert isinstance(scope.node, ast.ClassDef)
        self.scope = scope
        self.node = scope.node
        self.source = scope.source
        self.name = scope.node.name
        self.methods = [statement for statement in scope.statements if isinstance(statement, Function)]
        self.parents: dict[ast.AST, ast.AST] = {}
        """For each of `nodes`."""

    @staticmethod
    def of(scope: Scope) -> Member:
        return scope.source.once((Member, scope.node), lambda: Member(scope))

    @cached_property
    def span(self) -> tuple[int, int]:
        return self.source.line_starts[first_line(self.node) - 1], self.source.span(self.node)[1]

    @cached_property
    def text(self) -> str:
        return self.source.text[slice(*self.span)]

    @cached_property
    def is_for_unittest(self) -> bool:
        return bool(_FOR_UNITTEST.search(self.text))

    @cached_property
    def generators(self) -> set[Function]:
        return set(filter(is_generator, self.methods if "yield" in self.text else ()))

    def defines(self, name: str) -> bool:
        return name in self.scope.bindings

    def declined(self, reason: str, node: ast.AST | None = None) -> Declined:
        """The reason follows the class's name, as in "has an `__init__`"."""
        line = getattr(node or self.node, "lineno", 0)
        return Declined(f"`{self.name}` {reason} ({self.source.path.name}:{line})")

    @cached_property
    def nodes(self) -> dict[Function, list[ast.AST]]:
        """Those of each method, as `nodes_seeing` gives them."""
        return {method: nodes_seeing(method, receiver_of(method), self.parents) for method in self.methods}

    def ancestors(self, node: ast.AST) -> Iterator[ast.AST]:
        """From a node's parent to its method."""
        while node in self.parents:
            yield (node := self.parents[node])

    @property
    def uses(self) -> list[Use]:
        return self._receivers[0]

    @property
    def escapes(self) -> list[ast.expr]:
        """Where the test object or its class is used as a value, as in `check(self)`."""
        return self._receivers[1]

    @cached_property
    def _receivers(self) -> tuple[list[Use], list[ast.expr]]:
        uses: list[Use] = []
        escapes: list[ast.expr] = []
        for method, nodes in self.nodes.items():
            receiver = receiver_of(method)
            for node in nodes:
                if isinstance(node, ast.Name) and node.id == receiver:
                    found = self._use_of(node, method)
                    uses += [found] if isinstance(found, Use) else []
                    escapes += [found] if isinstance(found, ast.expr) else []
                elif isinstance(node, ast.Attribute) and isinstance(node.value, ast.Call):
                    if last_name(node.value) == "super" and self._is_own_super(node.value, method):
                        uses.append(Use(self, method, node, "super"))
                elif isinstance(node, ast.Attribute) and node.attr in ("setUpClass", "tearDownClass"):
                    owner = identifier(node.value)  # `Base.setUpClass()`
                    if owner not in ("", "__class__", receiver):
                        uses.append(Use(self, method, node, "name"))
        return sorted(uses, key=lambda use: position(use.node)), escapes

    def _is_own_super(self, call: ast.Call, method: Function) -> bool:
        if call.args:
            return identifier(call.args[-1]) == receiver_of(method)
        return next(node for node in self.ancestors(call) if isinstance(node, Function)) is method

    def _use_of(self, node: ast.expr, method: Function) -> Use | ast.expr | None:
        """The attribute that is taken of `self`, or else the expression if it is used as a value."""
        through: Literal["self", "class"] = "class" if has_decorator(method, "classmethod") else "self"
        while True:
            match parent := self.parents[node]:
                case ast.Attribute(attr="__class__") | ast.Call(ast.Name("type"), [_]):
                    node, through = parent, "class"
                case ast.Attribute():
                    return Use(self, method, parent, through)
                case ast.Call(ast.Name("super")):
                    return None
                case ast.Call(ast.Attribute() as function, [first, *_]) if first is node:
                    # `Base.setUp(self)`. Whether the owner is a base is for the hierarchy to say.
                    return Use(self, method, function, "name")
                case _:
                    return node


def can_be_borrowed(assertion: ast.Attribute, parent: ast.AST) -> bool:
    """Whether an assertion need not hold its class back. One that is called, or given a name, may yet be converted."""
    is_pending = isinstance(parent, ast.Assign) or getattr(parent, "func", None) is assertion
    is_usable = assertion.attr in PARAMETERS and isinstance(assertion.ctx, ast.Load)
    return is_usable and (assertion.attr == "assertCountEqual" or not is_pending)


def acting_hooks(scope: Scope, *names: str) -> list[Function]:
    """The hooks of a class or module with these names, unless all that they do is call the inherited one."""

    def acts(statement: ast.stmt) -> bool:
        match statement:
            case ast.Pass() | ast.Expr(ast.Constant()):
                return False
        return not (isinstance(statement, ast.Expr) and last_name(statement.value) in HOOKS)

    return [hook for name in names for hook in scope.functions.get(name, ()) if any(map(acts, hook.body))]


def receiver_of(method: Function) -> str:
    """The name of a method's `self` or `cls`, or nothing."""
    positional = [*method.args.posonlyargs, *method.args.args]
    return positional[0].arg if positional and not has_decorator(method, "staticmethod") else ""


def nodes_seeing(function: Function, name: str, parents: dict[ast.AST, ast.AST] | None = None) -> list[ast.AST]:
    """The nodes of a function's body, outer before inner, but none where an inner function has a parameter `name`.

    The parent of each is noted in `parents`. This is the one walk over the tests, so it avoids `ast.iter_child_nodes`.
    """
    parents = {} if parents is None else parents
    parents.update(dict.fromkeys(function.body, function))
    nodes: list[ast.AST] = [*function.body]
    for node in nodes:  # grows
        fields = _FIELDS_WITH_NODES.get(type(node), node._fields)
        if "args" in fields and isinstance(node, Function | ast.Lambda):
            hides = any(one.arg == name for one in parameters(node.args))
            fields = tuple(field for field in fields if field != "body" or not hides)
        for field in fields:
            value = getattr(node, field, None)
            for child in value if isinstance(value, list) else (value,):
                if isinstance(child, ast.AST):
                    parents[child] = node
                    nodes.append(child)
    return nodes
