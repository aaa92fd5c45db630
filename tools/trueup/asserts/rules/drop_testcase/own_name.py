"""A test that asks for its own name, with `self.id()` or `self._testMethodName`, gets it from the fixture `request`."""

from __future__ import annotations

import ast
import re

from trueup.asserts.rules.drop_testcase.draft import Drafts
from trueup.asserts.rules.drop_testcase.fixtures import Fixture
from trueup.asserts.rules.drop_testcase.hierarchy import WholeHierarchy
from trueup.asserts.rules.drop_testcase.members import HOOKS, Member, Use

_DOT = r"""["']\.["']"""
# After `self.id()`: `.split(".")[-1]`, `.rsplit(".", 1)[1]` or `.rpartition(".")[2]`
_LAST_PART = re.compile(rf"\.(?:r?split\({_DOT}\)\[-1]|rsplit\({_DOT}, ?1\)\[-?1]|rpartition\({_DOT}\)\[(?:2|-1)])")


def convert_own_names(hierarchy: WholeHierarchy, drafts: Drafts) -> set[Member]:
    """Give the classes whose hooks read `self.request`, which must be set before they run."""
    fixture, needed_by_hooks = Fixture(hierarchy, drafts, "request"), set()
    names = ["_testMethodName"] if hierarchy.is_own_data("id") else ["_testMethodName", "id"]
    for use in sorted(hierarchy.inherited_uses_of(*names), key=lambda use: len(hierarchy.order(use.member))):
        if use.through != "self" or not isinstance(use.node.ctx, ast.Load) or (use.name == "id" and not use.call):
            raise use.declined(f"uses TestCase's `{use.name}`")
        source, receiver = use.member.source, ast.unparse(use.node.value)
        if any(caller.name in HOOKS for caller in hierarchy.callers(use.method, hierarchy.relatives(use.member))):
            needed_by_hooks.add(use.member)
            name = f"{receiver}.{hierarchy.free_name('request')}.node.name"
        else:
            name = f"{fixture.at(use)}.node.name"
        start, end = source.span(use.call if use.call and use.name == "id" else use.node)
        if not source.text.startswith(f"{receiver}.{use.name}", start):  # before 3.12, in some f-strings
            raise use.declined(f"has a `{use.name}` that cannot be located")
        if last_part := use.name == "id" and _LAST_PART.match(source.text, end):
            end = last_part.end()
        elif use.name == "id":
            hierarchy.maybe_named.update(hierarchy.cases_with(use.member))  # the id holds the class's name
            cls = f"{drafts[source].builtin('type', use.node)}({receiver})"
            name = f"{{{receiver}.__module__}}.{{{cls}.__qualname__}}.{{{name}}}"
            start, end, name = _as_string(use, start, end, name)
        drafts[source].replace_span(start, end, name)
    return needed_by_hooks


def _as_string(use: Use, start: int, end: int, fields: str) -> tuple[int, int, str]:
    """The edit that puts some fields in an f-string of their own, or in the one that has `{self.id()}`."""
    if not any(isinstance(node, ast.JoinedStr) for node in use.member.ancestors(use.node)):
        return start, end, f'f"{fields}"'
    if use.member.source.text[start - 1 : end + 1] != f"{{{ast.unparse(use.node)}()}}":
        raise use.declined("uses TestCase's `id` inside an f-string")
    return start - 1, end + 1, fields
