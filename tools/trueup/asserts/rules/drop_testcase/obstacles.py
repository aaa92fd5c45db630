"""What a hierarchy may need TestCase for, besides the things that have a counterpart in pytest."""

from __future__ import annotations

import ast
import re
import sys
from itertools import pairwise

from trueup.analysis.arguments import bind_call
from trueup.analysis.names import External
from trueup.analysis.references import Place, has_match, references
from trueup.analysis.scopes import Binding, Scope
from trueup.analysis.tool_settings import folders_around
from trueup.asserts.methods import PARAMETERS
from trueup.asserts.rules.drop_testcase.hierarchy import TEST_CASES, WholeHierarchy, subclass_at
from trueup.asserts.rules.drop_testcase.members import (
    ASSERTIONS,
    HOOKS,
    MACHINERY,
    MESSAGE_SETTINGS,
    TEST_CASE_NAMES,
    Member,
    nodes_seeing,
    words,
)
from trueup.editing.edits import Declined
from trueup.syntax.nodes import Definition, Function, brief, identifier, last_name

_CONVERTED = {*HOOKS, *MESSAGE_SETTINGS, *PARAMETERS} | words(
    "addCleanup enterContext doCleanups addClassCleanup enterClassContext doClassCleanups skipTest subTest "
    "assertLogs assertNoLogs id _testMethodName"
)
_SPECIAL_METHODS = words("__init__ __new__ __del__ __init_subclass__ __getattr__ __getattribute__ __slots__")
# `self.assertEqual(`, `case.addCleanup(`, or `self` handed on
_ASSERTS_ON_SELF = re.compile(
    r"\.(?:assert[A-Z]|fail\b|skipTest|subTest|addCleanup|enterContext|id\(|_test)|[(,] ?self[,)](?!.*:)"
)
# `TestCase.name =`, and what follows `setattr(` in `setattr(TestCase, "name"` and `setattr(TestCase, variable`
_PATCHES_TEST_CASE = re.compile(r"""TestCase(?<!\wTestCase)(?:\.(\w+) *=(?!=)|, *(?:["'](\w+)["'])?)""")
_LOOKS_FOR_TEST_CASES = re.compile(r"\bis(?:instance|subclass)\(.*\bTestCase\b")
_SETTERS = ("setattr(", "setattr(unittest.")
_BY_NAME = ("getattr", "hasattr", "setattr", "delattr", "object")  # the last is `patch.object`
# `"assertEqual"`, `"assert" + kind`, `f"assert{kind}"`
_NAMES_AN_ASSERTION = re.compile(r"""["'](?:assert|fail)\w*["'{%]""")


def require_no_need_of_test_case(hierarchy: WholeHierarchy) -> None:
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
        if None in hierarchy.definers(use) and not (use.name == "debug" and hierarchy.is_own_data("debug")):
            raise use.declined(f"uses TestCase's `{use.name}`")
    _require_unpatched_test_case(hierarchy)
    for case in hierarchy.test_cases:
        _require_nothing_behind_test_case(hierarchy, case)


def _require_unpatched_test_case(hierarchy: WholeHierarchy) -> None:
    """Other code may add to TestCase itself, as in `TestCase.assertClose = close`, or replace its hooks."""
    project = hierarchy.project
    run_first = [folder / name for folder in folders_around(project) for name in ("conftest.py", "__init__.py")]
    for path in dict.fromkeys([*run_first, *(member.source.path for member in hierarchy.members)]):
        text = project.text(path) or ""
        if not _set_on_test_case(text).isdisjoint([*HOOKS, *MACHINERY, ""]):
            raise Declined(f"{path.name} changes how each TestCase runs")
        if _LOOKS_FOR_TEST_CASES.search(text):
            raise Declined(f"{path.name} asks whether a class is a TestCase, and would get another answer")
        if "def pytest_generate_tests" in text and "fixturenames" not in text:
            raise Declined(f"{path.name} has a `pytest_generate_tests`, which pytest would start to apply")
    for name in hierarchy.undefined_names():
        paths = [project.path, *project.mentions(name)]
        if name.startswith("assert") or any(name in _set_on_test_case(project.text(path) or "") for path in paths):
            raise hierarchy.uses_of(name)[0].declined(f"uses `{name}`, which other code adds to TestCase")


def _set_on_test_case(text: str) -> set[str]:
    """The attributes that some code sets on TestCase. An empty name stands for one that is computed."""
    patches = _PATCHES_TEST_CASE.finditer(text)
    return {one[1] or one[2] or "" for one in patches if one[1] or text.endswith(_SETTERS, 0, one.start())}


def _require_plain_class(hierarchy: WholeHierarchy, member: Member) -> None:
    for name, bindings in member.scope.bindings.items():
        if name in _SPECIAL_METHODS:
            why = ", so pytest would not collect it" if name in ("__init__", "__new__") else ""
            raise member.declined(f"has its own `{name}`{why}", bindings[0].node)
        if name in MACHINERY and (name != "debug" or isinstance(bindings[0].node, Function)):
            raise member.declined(f"overrides `{name}`, which is part of how unittest runs a test", bindings[0].node)
        for binding in bindings:
            is_imported_test = name.startswith("test") and isinstance(binding.node, ast.alias)
            if is_imported_test or (binding.value and _may_be_a_method(hierarchy, binding.value, member, name)):
                raise member.declined(f"gets `{name}` from code that may need TestCase", binding.node)
    for keyword in member.node.keywords:
        if hierarchy.dotted(keyword.value, member) != "abc.ABCMeta":
            raise member.declined("has a metaclass, which may add tests or need TestCase")
    for statement in member.scope.statements:
        is_simple = isinstance(statement, ast.Assign | ast.Expr)
        if is_simple and re.match(r"(?:locals|vars)\(\)", member.source.segment(statement)):
            raise member.declined("makes methods at run time, which may need TestCase", statement)
    runs_strings = any(references(member.source, "exec", member.span))
    if runs_strings and not ASSERTIONS.isdisjoint(re.findall(r"self\.(\w+)", member.text)):
        raise member.declined("runs code from a string, which may need TestCase")
    if has_match(member.source, "addModuleCleanup") or has_match(member.source, "enterModuleContext"):
        raise member.declined("is in a module with cleanups, which pytest never runs; turn them into a fixture first")


def _may_be_a_method(hierarchy: WholeHierarchy, value: ast.expr, member: Member, name: str) -> bool:
    """Whether a class attribute may be a function that is given the test object, and that has not been read."""
    if name in HOOKS or identifier(value) in ASSERTIONS or last_name(value) == "partialmethod":
        return True
    if name.startswith("test"):
        return not _is_data(hierarchy, value, member, name)
    if isinstance(value, ast.Lambda):
        return bool(_ASSERTS_ON_SELF.search(member.source.segment(value)))
    targets = hierarchy.names.resolve(value.func if isinstance(value, ast.Call) else value, member.scope)
    for target in targets:
        if isinstance(target, Binding) and isinstance(target.node, Function) and target.scope is not member.scope:
            if _ASSERTS_ON_SELF.search(target.scope.source.segment(target.node)):
                return True
        elif isinstance(target, External) and not isinstance(value, ast.Call) and _may_assert(target.name):
            return bool(hierarchy.uses_of(name))
    return False


def _may_assert(dotted: str) -> bool:
    """Whether something of another package may be a helper for tests, such as `test.support.check_sizeof`."""
    package, _, name = dotted.rpartition(".")
    top = package.partition(".")[0]
    return bool(top) and name.islower() and (top == "unittest" or top not in sys.stdlib_module_names)


def _is_data(hierarchy: WholeHierarchy, value: ast.expr, member: Member, name: str) -> bool:
    """Whether an attribute such as `test_folder` is no test. unittest takes anything callable for one."""
    if not isinstance(value, ast.Call | ast.Name | ast.Attribute | ast.Lambda | ast.IfExp | ast.Subscript):
        return True
    target = hierarchy.names.resolve_one(value, member.scope)
    is_outside_class = isinstance(target, External) and re.search(r"^builtins\.|\.[A-Z]+[a-z]\w*$", target.name)
    if is_outside_class or isinstance(value, ast.Lambda):
        return False
    if isinstance(target, Binding) and isinstance(target.node, Definition):
        return False
    uses = hierarchy.uses_of(name)
    is_read_in_class = len(re.findall(rf"\b{name}\b", member.text)) > 1
    return (bool(uses) or is_read_in_class) and not any(use.call for use in uses)


def _require_harmless_escape(hierarchy: WholeHierarchy, member: Member, node: ast.expr) -> None:
    parent = member.parents[node]
    if isinstance(parent, ast.Call) and last_name(parent) in ("addCleanup", "addClassCleanup") and parent.args[1:]:
        parent = ast.Call(parent.args[0], parent.args[1:], parent.keywords)  # the call that is made later
    match parent:
        case ast.Call(function, [first, name, *_]) if first is node and identifier(function) in _BY_NAME:
            if isinstance(name, ast.Constant):
                if name.value not in TEST_CASE_NAMES:
                    return
            elif not any(_NAMES_AN_ASSERTION.search(other.text) for other in hierarchy.relatives(member)):
                return
        case ast.Compare():  # `cls is Base`
            return
        case ast.Call() if _leaves_test_case_alone(hierarchy, parent, node, member.source.scope_of(node)):
            return
    where = (
        f"passes {brief(node)} to {brief(parent.func)}" if isinstance(parent, ast.Call) else f"hands on {brief(node)}"
    )
    raise member.declined(f"{where}, where it may have to be a TestCase", node)


def _leaves_test_case_alone(hierarchy: WholeHierarchy, call: ast.Call, argument: ast.expr, scope: Scope) -> bool:
    """Whether a function of the project only takes attributes of an argument, and none of them TestCase's."""
    callee = hierarchy.names.resolve_one(call.func, scope)
    if not isinstance(callee, Binding) or not isinstance(function := callee.node, Function) or function.decorator_list:
        return False
    bound = bind_call(function.args, call)
    if not (name := next((name for name, value in bound.named.items() if value is argument), "") if bound else ""):
        return False
    nodes = list(nodes_seeing(function, name))
    harmless = {node.value for node in nodes if isinstance(node, ast.Attribute) and node.attr not in TEST_CASE_NAMES}
    if any(isinstance(node, ast.Attribute) and node.attr.startswith("__") and node.value in harmless for node in nodes):
        return False
    return all(node in harmless for node in nodes if isinstance(node, ast.Name) and node.id == name)


def _require_harmless_mention(hierarchy: WholeHierarchy, member: Member, place: Place) -> None:
    """Other code may derive from a class, import it and read its data. A suite, a loader or `setattr` needs more."""
    match place.path[-2]:
        case ast.ImportFrom() | ast.Delete() | ast.Compare() | ast.Call(ast.Name("super")):
            return
        case ast.Attribute(attr=name, ctx=context) as attribute:
            definer = hierarchy.definer(member, name)
            is_method = name in TEST_CASE_NAMES or (definer is not None and name in definer.scope.functions)
            is_inside = attribute in hierarchy.inner_attributes
            if is_inside or (is_method and name not in TEST_CASE_NAMES and _takes_no_instance(definer, name)):
                return
            is_special = name.startswith("__") and name not in ("__name__", "__qualname__", "__module__")
            is_set = not isinstance(context, ast.Load) and (name.startswith("test") or not place.outermost_function)
            if not (is_method or is_special or is_set):
                return
    if not subclass_at(place):
        where = f"{place.source.path.name}:{getattr(place.node, 'lineno', 0)}"
        if (function := place.outermost_function) and function.name == "load_tests":
            raise Declined(
                f"`{member.name}` is loaded by `load_tests`, which pytest ignores; remove that first ({where})"
            )
        raise Declined(f"`{member.name}` is used by code that may need a TestCase ({where})")


def _takes_no_instance(definer: Member | None, name: str) -> bool:
    functions = definer.scope.functions[name] if definer else []
    return all({"staticmethod", "classmethod"} & set(map(identifier, one.decorator_list)) for one in functions)


def _require_nothing_behind_test_case(hierarchy: WholeHierarchy, case: Member) -> None:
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
