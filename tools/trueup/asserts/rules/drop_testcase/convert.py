"""Plan the conversion of a hierarchy, and give each of its classes its share."""

from __future__ import annotations

import ast
import os
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple, TypeAlias

from trueup.analysis.names import Names
from trueup.analysis.references import offsets_of
from trueup.analysis.scopes import Scope
from trueup.asserts.file_context import FileContext
from trueup.asserts.rules.drop_testcase.borrowed_assertions import borrow_assertions
from trueup.asserts.rules.drop_testcase.collection import keep_collected, rename_classes
from trueup.asserts.rules.drop_testcase.decorators import require_known_decorators
from trueup.asserts.rules.drop_testcase.draft import Drafts
from trueup.asserts.rules.drop_testcase.expected_failures import convert_expected_failures
from trueup.asserts.rules.drop_testcase.headers import drop_bases
from trueup.asserts.rules.drop_testcase.hierarchy import WholeHierarchy, is_local
from trueup.asserts.rules.drop_testcase.instances import require_unnoticed_instances
from trueup.asserts.rules.drop_testcase.lifecycle import convert_lifecycle, remove_message_settings
from trueup.asserts.rules.drop_testcase.logs import convert_logs
from trueup.asserts.rules.drop_testcase.members import Member
from trueup.asserts.rules.drop_testcase.obstacles import require_no_need_of_test_case
from trueup.asserts.rules.drop_testcase.own_name import convert_own_names
from trueup.asserts.rules.drop_testcase.phases import require_lasting_state
from trueup.asserts.rules.drop_testcase.shared_state import require_no_order_dependence
from trueup.asserts.rules.drop_testcase.skips import convert_skips
from trueup.asserts.rules.drop_testcase.subtests import convert_subtests
from trueup.editing.edits import Declined, Joint, Part, Rename, Repair
from trueup.syntax.documents import is_notebook

Candidate: TypeAlias = tuple[str, tuple[int, int], str, Callable[[], Repair]]
"""The name, span and symbol of a problem, and what makes its repair."""


class _Conversion(NamedTuple):
    """What becomes of a hierarchy. It holds no tree, so that it can be kept for the hierarchy's other files."""

    repairs: dict[Part, Repair]
    reason: str
    versions: dict[Path, int]
    """A hash of the text of each file that it rests on."""


def class_repairs(file: FileContext) -> Iterator[Candidate]:
    source = file.source
    for scope in source.scope.definitions():
        if not isinstance(scope.node, ast.ClassDef) or is_local(scope):
            continue
        member, is_test_case = Member.of(scope), file.hierarchies.of_class(scope).looks_like_test_case
        if is_test_case or (member.is_for_unittest and _may_be_a_mixin(file, member)):
            plan, part = _plan_for(file, member), _part(member)
            if is_test_case or part in plan.repairs:  # a mixin is reported only where it changes with its TestCases
                span = part[1], source.text.index(member.name, part[1] + len("class")) + len(member.name)
                yield member.name, span, scope.symbol, partial(_repair, plan, part)


def _may_be_a_mixin(file: FileContext, member: Member) -> bool:
    """A quick test, which spares most plain classes the search for their subclasses."""
    others = (file.project.text(path) or "" for path in file.project.mentions(member.name))
    is_named_here = len(offsets_of(file.source, member.name)) > 1
    return is_named_here or any(text.count(member.name) > text.count(f"class {member.name}") for text in others)


def _part(member: Member) -> Part:
    return member.source.once(_part, lambda: os.path.realpath(member.source.path)), member.source.span(member.node)[0]


def _repair(plan: _Conversion, part: Part) -> Repair:
    if part not in plan.repairs:
        raise Declined(plan.reason)
    return plan.repairs[part]


def _plan_for(file: FileContext, start: Member) -> _Conversion:
    """One plan serves all the files of a hierarchy, for as long as none of them changes."""
    # What keeps a base as it is keeps its subclasses too, even those that the search had not come to.
    for member in (Member.of(base) for base in file.names.mro(start.scope) if isinstance(base, Scope)):
        plan = _known_plan(file, member)
        if plan and (member is start or plan.reason or _part(start) in plan.repairs):
            return plan
    hierarchy = WholeHierarchy(Names(file.project.seen_from(file.source)))
    try:
        hierarchy.gather(start)
        repairs, reason = _convert(hierarchy) if hierarchy.test_cases else {}, ""
    except Declined as declined:
        repairs, reason = {}, str(declined)
    plan = _Conversion(repairs, reason, _versions(file, hierarchy.files_read))
    # The plan is stored once, with the long record of what it rests on, and each class only points to it.
    plan_key, pointers = object(), file.project.seen_from(file.source)
    hierarchy.project.remember(plan_key, plan)
    for member in [start, *filter(hierarchy.is_part, hierarchy.members)]:
        pointers.remember(_key(member), plan_key)
    return _known_plan(file, start) or plan


def _known_plan(file: FileContext, member: Member) -> _Conversion | None:
    def if_current() -> _Conversion | None:
        plan: _Conversion = file.project.recall(plan_key)
        return plan if _versions(file, plan.versions) == plan.versions else None

    plan_key = file.project.recall(_key(member))
    return file.once(plan_key, if_current) if plan_key else None


def _key(member: Member) -> object:
    return _Conversion, _part(member), member.source.digest


def _versions(file: FileContext, paths: Iterable[Path]) -> dict[Path, int]:
    return {path: hash(file.project.text(path)) for path in paths}


def _convert(hierarchy: WholeHierarchy) -> dict[Part, Repair]:
    for member in hierarchy.members:
        if is_notebook(member.source.path):
            raise member.declined("is in a notebook, which pytest does not collect")
    drafts = Drafts(hierarchy.names)
    require_no_need_of_test_case(hierarchy)
    borrow_assertions(hierarchy, drafts)
    require_known_decorators(hierarchy)
    require_lasting_state(hierarchy)
    require_unnoticed_instances(hierarchy)
    with_request = convert_own_names(hierarchy, drafts)
    renames = keep_collected(hierarchy, drafts)
    require_no_order_dependence(hierarchy)
    remove_message_settings(hierarchy, drafts)
    convert_lifecycle(hierarchy, drafts, with_request)
    convert_skips(hierarchy, drafts)
    convert_expected_failures(hierarchy, drafts)
    convert_subtests(hierarchy, drafts)
    convert_logs(hierarchy, drafts)
    rename_classes(hierarchy, drafts, renames)
    drop_bases(hierarchy, drafts)

    parts = sorted(filter(hierarchy.is_part, hierarchy.members), key=_part)
    joint = Joint(
        frozenset(map(_part, parts)),
        frozenset(Rename(_part(member)[0], member.name, name) for member, name in renames.items()),
    )
    is_safe = all(draft.is_safe for draft in drafts.values())
    edits = {source: draft.finish() for source, draft in drafts.items()}
    repairs = {}
    for member in parts:
        title = f"Make it the plain class `{renames[member]}`" if member in renames else "Make it a plain pytest class"
        repairs[_part(member)] = Repair(title, edits.pop(member.source, ()), is_safe, joint)
    if unplaced := next((source for source in edits if edits[source]), None):
        raise Declined(f"a class in {unplaced.path.name} would have to change too")
    return repairs
