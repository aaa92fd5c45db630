"""What a hierarchy may need TestCase for, besides the things that have a counterpart in pytest."""

from __future__ import annotations

import ast
import re
from itertools import pairwise

from trueup.analysis.arguments import bind_call
from trueup.analysis.names import External
from trueup.analysis.references import Place
from trueup.analysis.scopes import Binding, Scope
from trueup.asserts.rules.drop_testcase.hierarchy import TEST_CASES, Hierarchy, heir_at
from trueup.asserts.rules.drop_testcase.members import (
    HOOKS,
    MACHINERY,
    MESSAGE_SETTINGS,
    TEST_CASE_NAMES,
    Member,
    own_nodes,
    words,
)
from trueup.editing.edits import Declined
from trueup.syntax.nodes import Function, brief, identifier, last_name, parameters

_CONVERTED = {*HOOKS, *MESSAGE_SETTINGS} | words(
    "addCleanup enterContext doCleanups addClassCleanup enterClassContext doClassCleanups skipTest subTest "
    "assertLogs assertNoLogs"
)
_SPECIAL_METHODS = ("__init__", "__new__", "__init_subclass__", "__getattr__", "__getattribute__", "__slots__")
_BY_NAME = ("getattr", "hasattr", "setattr", "delattr", "object")  # the last is `patch.object`
# `"assertEqual"`, `"assert" + kind`, `f"assert{kind}"`
_NAMES_AN_ASSERTION = re.compile(r"""["'](?:assert|fail)\w*["'{%]""")


def require_no_need_of_test_case(hierarchy: Hierarchy) -> None:
    for member in hierarchy.members:
        _require_plain_class(hierarchy, member)
        for node in member.escapes:
            _require_harmless_escape(hierarchy, member, node)
        for use in member.uses:
            if use.through == "name" and not hierarchy.named_base(use):
                if not use.call or not use.call.args:
                    raise use.declined(f"uses {brief(use.node)}, which is outside its hierarchy")
                _require_harmless_escape(hierarchy, member, use.call.args[0])
        for place in hierarchy.mentions.get(member, ()):
            _require_harmless_mention(hierarchy, member, place)
    for use in hierarchy.uses_of(*sorted(TEST_CASE_NAMES - _CONVERTED)):
        if None in hierarchy.definers(use) and not _is_own_data(hierarchy, use.name):
            raise use.declined(f"uses TestCase's `{use.name}`")
    for case in hierarchy.test_cases:
        _require_nothing_behind_test_case(hierarchy, case)


def _is_own_data(hierarchy: Hierarchy, name: str) -> bool:
    """Whether `setUp` gives `self.id` or the like a meaning of its own."""
    uses = hierarchy.uses_of(name) if name in ("id", "debug") else []
    return any(isinstance(use.node.ctx, ast.Store) for use in uses) and not any(use.call for use in uses)


def _require_plain_class(hierarchy: Hierarchy, member: Member) -> None:
    for name, bindings in member.scope.bindings.items():
        if name in _SPECIAL_METHODS:
            why = ", so pytest would not collect it" if name in ("__init__", "__new__") else ""
            raise member.declined(f"has its own `{name}`{why}", bindings[0].node)
        if name in MACHINERY and (name != "debug" or isinstance(bindings[0].node, Function)):
            raise member.declined(f"overrides `{name}`, which is part of how unittest runs a test", bindings[0].node)
        for binding in bindings:
            if binding.value and _may_be_a_method(hierarchy, binding.value, member, name):
                raise member.declined(f"gets `{name}` from code that may need TestCase", binding.node)
    for keyword in member.node.keywords:
        if hierarchy.dotted(keyword.value, member) != "abc.ABCMeta":
            raise member.declined("has a metaclass, which may add tests or need TestCase")
    for statement in member.scope.statements:
        is_simple = isinstance(statement, ast.Assign | ast.Expr)
        if is_simple and re.match(r"(?:locals|vars)\(\)", member.source.segment(statement)):
            raise member.declined("makes methods at run time, which may need TestCase", statement)
    if "addModuleCleanup" in member.source.text or "enterModuleContext" in member.source.text:
        raise member.declined("is in a module with cleanups, which pytest never runs; turn them into a fixture first")


def _may_be_a_method(hierarchy: Hierarchy, value: ast.expr, member: Member, name: str) -> bool:
    """Whether a class attribute may be a function that is given the test object, and that has not been read."""
    if isinstance(value, ast.Lambda):
        return name.startswith("test") or any(one.arg == "self" for one in parameters(value.args))
    if last_name(value) == "partialmethod" or identifier(value) in TEST_CASE_NAMES or name in HOOKS:
        return True
    for target in hierarchy.names.resolve(value.func if isinstance(value, ast.Call) else value, member.scope):
        if isinstance(target, Binding) and target.scope is not member.scope:
            if isinstance(target.node, Function):
                text = target.scope.source.segment(target.node)
                makes_functions = not isinstance(value, ast.Call) or re.search(r"\n\s+def |lambda|partial", text)
                is_method = not isinstance(value, ast.Call) and re.match(r"def \w+\(\s*self\b", text)
                return bool(is_method or (makes_functions and (name.startswith("test") or "self." in text)))
            if isinstance(target.node, ast.ClassDef) and not isinstance(value, ast.Call):
                return name.startswith("test")  # unittest would call it
        elif isinstance(target, Binding) and isinstance(target.node, Function):
            return name.startswith("test") or target.name.startswith("test")
        elif isinstance(value, ast.Attribute) and value.attr.startswith("test") and not isinstance(target, Binding):
            return True
    return False


def _require_harmless_escape(hierarchy: Hierarchy, member: Member, node: ast.expr) -> None:
    parent = member.parents[node]
    match parent:
        case ast.Call(function, [first, name, *_]) if first is node and identifier(function) in _BY_NAME:
            if isinstance(name, ast.Constant):
                if name.value not in TEST_CASE_NAMES:
                    return
            elif not any(_NAMES_AN_ASSERTION.search(other.text) for other in hierarchy.relatives(member)):
                return
        case ast.Call() if _leaves_test_case_alone(hierarchy, parent, node, member.source.scope_of(node)):
            return
    where = (
        f"passes {brief(node)} to {brief(parent.func)}" if isinstance(parent, ast.Call) else f"hands on {brief(node)}"
    )
    raise member.declined(f"{where}, where it may have to be a TestCase", node)


def _leaves_test_case_alone(hierarchy: Hierarchy, call: ast.Call, argument: ast.expr, scope: Scope) -> bool:
    """Whether a function of the project only takes attributes of an argument, and none of them TestCase's."""
    callee = hierarchy.names.resolve_one(call.func, scope)
    if not isinstance(callee, Binding) or not isinstance(function := callee.node, Function) or function.decorator_list:
        return False
    bound = bind_call(function.args, call)
    if not (name := next((name for name, value in bound.named.items() if value is argument), "") if bound else ""):
        return False
    nodes = list(own_nodes(function, name))
    harmless = {node.value for node in nodes if isinstance(node, ast.Attribute) and node.attr not in TEST_CASE_NAMES}
    if any(isinstance(node, ast.Attribute) and node.attr.startswith("__") and node.value in harmless for node in nodes):
        return False
    return all(node in harmless for node in nodes if isinstance(node, ast.Name) and node.id == name)


def _require_harmless_mention(hierarchy: Hierarchy, member: Member, place: Place) -> None:
    """Other code may derive from a class, import it and read its data. A suite, a loader or `setattr` needs more."""
    match place.path[-2]:
        case ast.ImportFrom() | ast.Delete() | ast.Call(ast.Name("super")):
            return
        case ast.Attribute(attr=name, ctx=context) as attribute:
            definer = hierarchy.definer(member, name)
            is_method = name in TEST_CASE_NAMES or (definer is not None and name in definer.scope.functions)
            is_inside = any(use.node is attribute for use in hierarchy.uses_of(name))
            if is_inside or (is_method and name not in TEST_CASE_NAMES and _takes_no_instance(definer, name)):
                return
            adds_a_test = not isinstance(context, ast.Load) and name.startswith(("test", "__"))
            if not is_method and not adds_a_test:
                return
    if not heir_at(place):
        where = f"{place.source.path.name}:{getattr(place.node, 'lineno', 0)}"
        raise Declined(f"`{member.name}` is used by code that may need a TestCase ({where})")


def _takes_no_instance(definer: Member | None, name: str) -> bool:
    functions = definer.scope.functions[name] if definer else []
    return all({"staticmethod", "classmethod"} & set(map(identifier, one.decorator_list)) for one in functions)


def _require_nothing_behind_test_case(hierarchy: Hierarchy, case: Member) -> None:
    """In `class A(TestCase, Mixin)`, TestCase hides the mixin's `setUp`. Without it, that would start to run."""
    bases = hierarchy.names.mro(case.scope)
    index = next(index for index, base in enumerate(bases) if isinstance(base, External) and base in TEST_CASES)
    behind = [Member.of(base) for base in bases[index:] if isinstance(base, Scope)]
    for mixin in behind:
        if hidden := next((name for name in HOOKS if mixin.defines(name)), ""):
            raise case.declined(f"has TestCase before `{mixin.name}`, whose `{hidden}` would start to run")
    line = [member for member in hierarchy.order(case) if hierarchy.is_test_case(member)]
    if behind and any(later not in hierarchy.order(earlier) for earlier, later in pairwise(line)):
        raise case.declined("would search its bases in another order without TestCase")
