"""Make pytest collect the tests that it found through TestCase, and no others.

Of a TestCase, it collects each method whose name starts with `test`. A plain class must match `python_classes`, its
methods must match `python_functions`, and the classes inside it are collected too.
"""

from __future__ import annotations

import ast
import re
from fnmatch import fnmatch

from trueup.analysis.references import offsets_of
from trueup.analysis.scopes import Binding, Scope, Source
from trueup.asserts.project_settings import PytestConfig
from trueup.asserts.rules.drop_testcase.class_name import may_read_name
from trueup.asserts.rules.drop_testcase.draft import Drafts
from trueup.asserts.rules.drop_testcase.hierarchy import WholeHierarchy
from trueup.asserts.rules.drop_testcase.members import Member
from trueup.syntax.nodes import Definition, Function, defaults_of, identifier

_DEFAULTS = {"python_classes": ["Test"], "python_functions": ["test"], "python_files": ["test_*.py", "*_test.py"]}
# `testCart`, `CartTests`, `CartTestCase`, `CartCase` and `CartTestEmpty`
_AFFIXES = re.compile(r"^tests?_?(?![a-z])|_?(?:Test_?Cases?|Tests?)(?![a-z])|_?(?:Cases?|tests)$")


def matches(config: PytestConfig, setting: str, name: str) -> bool:
    """Whether a name starts with one of the words of a setting, or matches one as a pattern."""
    words = config.words(setting) or _DEFAULTS[setting]
    return name.startswith(tuple(words)) or any(fnmatch(name, word) for word in words if not word.isidentifier())


def tests_of(hierarchy: WholeHierarchy, case: Member) -> dict[str, tuple[Member, Function]]:
    """A class's tests, in the order in which pytest runs those of a plain class."""
    found: dict[str, tuple[Member, Function]] = {}
    for member in reversed(hierarchy.order(case)):
        for name, bindings in member.scope.bindings.items():
            if name.startswith("test"):
                found.pop(name, None)
                if isinstance(bindings[-1].node, Function):
                    found[name] = member, bindings[-1].node
    return found


def is_collected_as_plain(hierarchy: WholeHierarchy, member: Member) -> bool:
    """Whether pytest finds tests in a class by its name or its `__test__`."""
    switch = _switch(hierarchy, member)
    is_named = matches(hierarchy.config(member.source), "python_classes", member.name)
    return (is_named if switch is None else switch) and bool(tests_of(hierarchy, member))


def _switch(hierarchy: WholeHierarchy, member: Member) -> bool | None:
    """The value of a class's `__test__`."""
    if not (definer := hierarchy.definer(member, "__test__")):
        return None
    match definer.scope.bindings["__test__"]:
        case [Binding(value=ast.Constant(bool(value)))]:
            return value
    raise definer.declined("has a `__test__` that is not simply true or false")


def keep_collected(hierarchy: WholeHierarchy, drafts: Drafts) -> dict[Member, str]:
    """Choose the new names. A class that needs one and cannot have it gets `__test__ = True`."""
    renames: dict[Member, str] = {}
    taken: set[str] = set()
    switched_on: set[Member] = set()
    for case in hierarchy.test_cases:
        _require_same_tests(hierarchy, case)
        config = hierarchy.config(case.source)
        if not tests_of(hierarchy, case) or _switch(hierarchy, case) is not None or not _is_found(hierarchy, case):
            continue
        imports = [place.node for place in hierarchy.mentions[case] if isinstance(place.node, ast.alias)]
        aliases = [alias.asname for alias in imports if alias.asname and alias.asname != alias.name]
        are_aliases_found = all(matches(config, "python_classes", alias) for alias in aliases)
        if are_aliases_found and matches(config, "python_classes", case.name):
            continue
        if are_aliases_found and (name := _new_name(hierarchy, case, taken)):
            taken.add(name)
            renames[case] = name
        elif switched_on.isdisjoint(hierarchy.order(case)):
            if any(member.defines("__test__") for member in hierarchy.relatives(case)):
                raise case.declined("needs `__test__ = True` to be collected, and a related class has its own")
            switched_on.add(case)
            drafts[case.source].insert_at_top(case.node, "__test__ = True")
    return renames


def _is_found(hierarchy: WholeHierarchy, case: Member) -> bool:
    """Whether pytest can find the class itself. A base is often hidden inside another class, or deleted."""
    has_subclasses = len(hierarchy.cases_with(case)) > 1
    if case.scope.parent is not case.source.scope:
        outer = case.scope.symbol.partition(".")[0]
        if not has_subclasses or matches(hierarchy.config(case.source), "python_classes", outer):
            raise case.declined("is inside another class, where pytest looks for tests by other rules")
        return False
    path, config = case.source.path, hierarchy.config(case.source)
    patterns = config.words("python_files") or _DEFAULTS["python_files"]
    is_imported = any(isinstance(place.node, ast.alias) for place in hierarchy.mentions[case])
    if (
        not any(fnmatch(path.as_posix(), f"*/{pattern}") for pattern in patterns)
        and not has_subclasses
        and not is_imported
    ):
        raise case.declined("is in a file that pytest does not collect; add it to pytest's `python_files`")
    return True


def _require_same_tests(hierarchy: WholeHierarchy, case: Member) -> None:
    config, tests = hierarchy.config(case.source), tests_of(hierarchy, case)
    if not tests and hierarchy.definer(case, "runTest"):
        raise case.declined("has its test in `runTest`, which pytest collects only from a TestCase")
    for member in hierarchy.order(case):
        for name, bindings in member.scope.bindings.items():
            node, value = bindings[-1].node, bindings[-1].value
            if isinstance(node, Function) and name.startswith("test") != matches(config, "python_functions", name):
                change = "stop" if name.startswith("test") else "start"
                raise member.declined(f"has `{name}`, which `python_functions` would {change} collecting", node)
            target = hierarchy.names.resolve_one(value, member.scope) if value else bindings[-1]
            if isinstance(target, Binding) and _holds_tests(hierarchy, target, matches(config, "python_classes", name)):
                raise member.declined(f"holds the class `{name}`, which pytest would start to collect", node)
    for member, test in tests.values():
        if isinstance(test, ast.AsyncFunctionDef) or test in member.generators:
            raise member.declined(f"has a coroutine or generator for a test, `{test.name}`, which never runs", test)


def _holds_tests(hierarchy: WholeHierarchy, binding: Binding, is_named_for_pytest: bool) -> bool:
    """Whether something is a class in which pytest finds tests. A base from elsewhere may make it a TestCase."""
    if not isinstance(binding.node, ast.ClassDef):
        return False
    bases = hierarchy.names.mro(binding.scope.child(binding.node))
    names = [name for base in bases if isinstance(base, Scope) for name in base.bindings]
    may_be_found = is_named_for_pytest or "__test__" in names or not all(isinstance(base, Scope) for base in bases)
    return may_be_found and any(name.startswith(("test", "runTest")) for name in names)


def _new_name(hierarchy: WholeHierarchy, case: Member, taken: set[str]) -> str:
    """`TestCart` for `CartTests`, or nothing if the old name matters or not every mention of it can change."""
    sources = {case.source, *(place.source for place in hierarchy.mentions[case])}
    config = hierarchy.config(case.source)
    if case in hierarchy.maybe_named or case.name.startswith("_"):
        return ""
    for source in sources:  # the later of two classes with one name hides the earlier from pytest
        if sum(isinstance(one.node, Definition | ast.alias) for one in source.scope.bindings.get(case.name, ())) > 1:
            return ""
    if not sources <= hierarchy.changing_files:
        return ""
    if any(case.name in word for word in config.words("addopts")):
        return ""
    if any(method.name.startswith("test") and defaults_of(method.args) for method in case.methods):
        return ""  # in a class named `Test...`, linters report a default as a fixture gone wrong
    if may_read_name(hierarchy, case):
        return ""
    is_starred = any(source.scope.star_imports for source in sources)  # which may bring in a class of the new name
    for name in (_short_name(case.name), f"Test{case.name}"):
        if is_starred and hierarchy.project.mentions(name):
            continue
        is_free = name not in taken and not any(_is_claimed(source, name, case.name) for source in sources)
        if is_free and matches(config, "python_classes", name):
            return name
    return ""


def _short_name(name: str) -> str:
    stem = _AFFIXES.sub("", name)
    return f"Test{stem[:1].upper()}{stem[1:]}"


def _is_claimed(source: Source, name: str, claimant: str) -> bool:
    """Whether a file has a name already, or a class with a better right to it, as `CartTest` beside `CartTests`."""

    def claimants() -> dict[str, str]:
        return {
            _short_name(other): other
            for other in sorted(source.scope.bindings, reverse=True)
            if other[0].isupper() and _AFFIXES.search(other)
        }

    if any(re.compile(rf"\b{name}\b").match(source.text, offset) for offset in offsets_of(source, name)):
        return True
    return source.once(_is_claimed, claimants).get(name, claimant) != claimant


def rename_classes(hierarchy: WholeHierarchy, drafts: Drafts, renames: dict[Member, str]) -> None:
    for member, name in renames.items():
        drafts[member.source].rename(member.node, member.name, name)
        for place in hierarchy.mentions[member]:
            node = place.node
            assert isinstance(node, ast.Name | ast.Attribute | ast.alias)
            if member.name == (node.name if isinstance(node, ast.alias) else identifier(node)):  # and not an alias
                drafts[place.source].rename(node, member.name, name)
