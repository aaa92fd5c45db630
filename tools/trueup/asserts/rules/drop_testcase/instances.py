"""pytest frees the instance of a TestCase after its test, and keeps that of a plain class until the run ends."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator

from trueup.analysis.references import has_match
from trueup.analysis.scopes import Binding
from trueup.asserts.rules.drop_testcase.hierarchy import WholeHierarchy
from trueup.asserts.rules.drop_testcase.members import Use
from trueup.syntax.nodes import is_literal, last_name

_MAY_WATCH = re.compile(r"weakref|__del__")
_WATCHES = re.compile(r"def __del__|\bweakref\.|\bWeak[A-Z]|\b(?:ref|proxy|finalize)\(")
_COUNTS_OBJECTS = re.compile(r"get_objects\(")
# What holds a file, a lock or a port until it is closed or freed
_RESOURCE = re.compile(r"open|\w*Temporary(?:File|Directory)|connect|socket|create_server|mmap")
_CLOSERS = ("close", "cleanup", "__exit__")


def require_unnoticed_instances(hierarchy: WholeHierarchy) -> None:
    for member in hierarchy.members:
        for use in member.uses:
            if use.through == "self" and _may_be_missed(hierarchy, use):
                raise use.declined(f"may need `{use.name}` to be freed after each test, and pytest would keep it")


def _may_be_missed(hierarchy: WholeHierarchy, use: Use) -> bool:
    """Whether a use puts something on the instance, or hands on a part of it, whose end can be noticed."""
    member, parent = use.member, use.member.parents[use.node]
    if isinstance(use.node.ctx, ast.Store):
        value = getattr(parent, "value", None)
        if is_literal(value):
            return False
        is_open = _RESOURCE.fullmatch(last_name(value)) and not any(map(_closes, _alike(hierarchy, use)))
        is_noticed = is_open or has_match(member.source, _COUNTS_OBJECTS) or _watches(hierarchy, use, use.method)
    elif use.call or isinstance(parent, ast.Attribute | ast.Subscript | ast.Compare):
        return False
    else:  # `ref(self.cart)` and `signal.connect(self.on_change)`
        statement = next(node for node in member.ancestors(use.node) if isinstance(node, ast.stmt))
        is_noticed = _watches(hierarchy, use, statement) and _is_of_the_instance(hierarchy, use)
    return is_noticed and not any(map(_lets_go, _alike(hierarchy, use)))


def _alike(hierarchy: WholeHierarchy, use: Use) -> Iterator[Use]:
    return (other for other in hierarchy.uses_of(use.name) if other.member in hierarchy.relatives(use.member))


def _is_of_the_instance(hierarchy: WholeHierarchy, use: Use) -> bool:
    """Whether it is a bound method, or is stored on `self`. What the class holds was never freed."""
    is_method = any(use.name in member.scope.functions for member in hierarchy.relatives(use.member))
    return is_method or any(
        isinstance(one.node.ctx, ast.Store) and one.through == "self" for one in _alike(hierarchy, use)
    )


def _lets_go(use: Use) -> bool:
    """`del self.cart` or `self.cart = None` in `tearDown`."""
    return use.method.name == "tearDown" and not isinstance(use.node.ctx, ast.Load)


def _closes(use: Use) -> bool:
    parent = use.member.parents[use.node]
    is_cleaned_up = use.method.name == "tearDown" or last_name(parent) in ("addCleanup", "enterContext", *_CLOSERS)
    return is_cleaned_up or isinstance(parent, ast.withitem)


def _watches(hierarchy: WholeHierarchy, use: Use, code: ast.stmt) -> bool:
    """Whether some code of a method, or what it names, has a weak reference or a finalizer."""
    return hierarchy.once((_watches, code), lambda: any(map(_WATCHES.search, _texts(hierarchy, use, code))))


def _texts(hierarchy: WholeHierarchy, use: Use, code: ast.stmt) -> Iterator[str]:
    member = use.member
    if has_match(member.source, _MAY_WATCH):
        yield member.source.segment(code)
    scope = member.scope.child(use.method)
    for node in member.nodes[use.method] if code is use.method else ast.walk(code):
        target = hierarchy.names.resolve_one(node, scope) if isinstance(node, ast.Name | ast.Attribute) else None
        if isinstance(target, Binding) and not target.scope.parent and has_match(target.scope.source, _MAY_WATCH):
            is_own_class = any(target.node is base.node for base in hierarchy.order(member))  # `super(Case, self)`
            yield "" if is_own_class else hierarchy.code_reached_from(target)
