"""Whether a name that a factory read once still gives the same object when the new function reads it later."""

from __future__ import annotations

import ast
from collections.abc import Collection, Iterator
from itertools import pairwise
from typing import TypeAlias

from trueup.analysis.names import External, Target
from trueup.analysis.scopes import Binding, Scope, Source
from trueup.editing.edits import Declined
from trueup.templates.interpreter.mutations import attribute_store, patch, rebinding
from trueup.templates.interpreter.resolver import Resolver, scope_behind
from trueup.templates.values import AFTER_IMPORT, Ref

Stores: TypeAlias = Collection[tuple[Scope | None, str | None]]
"""The modules or classes, and the names, under which loops and installers store. Either may be unknown."""

_NEVER_PATCHED = {"builtins", "operator", "math"}
_OFTEN_PATCHED = {"builtins.open", "builtins.input", "builtins.print"}


def may_be_patched(resolver: Resolver, ref: Ref) -> bool:
    """Whether a test may replace what a name stands for, which a function that holds the old value ignores."""
    target, project = resolver.resolve(ref), resolver.project
    if not isinstance(target, External):
        return True
    if target.name in _OFTEN_PATCHED:
        paths = [project.path, *project.mentions(target.name.removeprefix("builtins."))]
        return any("builtins" in (project.text(path) or "") for path in paths)
    return target.name.partition(".")[0] not in _NEVER_PATCHED


def doubts_about_rebinding(resolver: Resolver, ref: Ref, source: Source, later: Stores) -> Iterator[str]:
    """Declines if `source`, the reference's own file or a site that runs later assigns any part of `a.b.c` again."""
    if place := rebinding(resolver, ref.scope, ref.name, ref.at):
        raise Declined(f"the bound global `{ref.name}` is rebound {place}")
    yield from _stored_later(later, ref.scope, ref.name, f"global `{ref.name}`")
    for index, attribute in enumerate(ref.attributes):
        owner, label = ref.shortened(index), f"value `{ref.shortened(index + 1).dotted}`"
        target = resolver.resolve(owner)
        places = (attribute_store(resolver, file, owner.last_name, attribute) for file in (source, ref.scope.source))
        if place := next(filter(None, places), None) or _rebinding_in(resolver, target, attribute):
            raise Declined(f"the bound {label} is rebound {place}")
        for holder in _holders(resolver, scope_behind(target), attribute):
            yield from _stored_later(later, holder, attribute, label)
        if not scope_behind(target) and may_be_patched(resolver, ref):
            yield f"`{ref.dotted}` would be read at another time, and may have changed"


def _holders(resolver: Resolver, owner: Scope | None, attribute: str) -> Iterator[Scope | None]:
    """Where a lookup may find an attribute: in its owner, and in the base classes up to the one that defines it."""
    yield owner
    if owner and isinstance(owner.node, ast.ClassDef):
        for nearer, base in pairwise(scope for scope in resolver.names.mro(owner) if isinstance(scope, Scope)):
            if attribute in nearer.bindings:
                return
            yield base


def _stored_later(later: Stores, owner: Scope | None, name: str, label: str) -> Iterator[str]:
    if (owner, name) in later:
        raise Declined(f"the bound {label} is rebound by a loop or installer")
    if owner and (owner, None) in later:
        yield f"the bound {label} may be rebound under a name that is known only at run time"


def _rebinding_in(resolver: Resolver, owner: Target, attribute: str) -> str | None:
    if isinstance(owner, Source):
        bindings = owner.scope.bindings.get(attribute, ())
        if any(binding.value or binding.scope is not owner.scope for binding in bindings):
            return rebinding(resolver, owner.scope, attribute, AFTER_IMPORT)
    if isinstance(owner, Binding) and isinstance(owner.node, ast.ClassDef):
        source = owner.scope.source
        place = attribute_store(resolver, source, owner.name, attribute, any_alias=True)
        return place or patch(resolver, source, owner.name, attribute)
    return None
