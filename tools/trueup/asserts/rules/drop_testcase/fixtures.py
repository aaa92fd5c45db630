"""Give a method one of pytest's fixtures."""

from __future__ import annotations

from trueup.asserts.rules.drop_testcase.decorators import can_take_fixture
from trueup.asserts.rules.drop_testcase.draft import Drafts
from trueup.asserts.rules.drop_testcase.hierarchy import WholeHierarchy
from trueup.asserts.rules.drop_testcase.members import HOOKS, Member, Use, receiver_of


class Fixture:
    """A test gets it as a parameter. A helper reads it from `self`, where an added fixture of the class puts it."""

    def __init__(self, hierarchy: WholeHierarchy, drafts: Drafts, name: str) -> None:
        self._hierarchy = hierarchy
        self._drafts = drafts
        self._name = name
        self._keepers: set[Member] = set()

    def at(self, use: Use) -> str:
        """The code for the fixture, in the method that holds a use."""
        hierarchy, member, name = self._hierarchy, use.member, self._name
        draft = self._drafts[member.source]
        for other in hierarchy.relatives(member):
            if name in other.source.scope.functions or name in other.scope.functions:
                raise other.declined(f"may have a fixture of its own named `{name}`")
        if can_take_fixture(hierarchy, member, use.method, name):
            draft.add_parameter(use.method, name)
            return name
        callers = hierarchy.callers(use.method, hierarchy.relatives(member))
        if use.through != "self" or any(caller.name in HOOKS for caller in callers):
            raise use.declined(f"uses `{use.name}` outside a test, where the fixture `{name}` does not reach")
        attribute = hierarchy.free_name(name)
        if self._keepers.isdisjoint(hierarchy.order(member)):
            self._keepers.add(member)
            draft.add_method(
                member.node,
                f"@{draft.module('pytest', member.node)}.fixture(autouse=True)\n"
                f"def {hierarchy.free_name(f'_keep_{name}')}(self, {name}):\n"
                f"    self.{attribute} = {name}",
            )
        return f"{receiver_of(use.method)}.{attribute}"
