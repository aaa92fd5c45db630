"""Gather names from a class and all its bases. Each class is read once, however many subclasses it has."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import TypeAlias

from trueup.analysis.names import External, Names
from trueup.analysis.scopes import Scope, Source
from trueup.engine.checker import Context

NamesOfClass: TypeAlias = Callable[[Scope, Context], Iterable[str]]
"""Gives the names of one class. It is part of the key under which they are kept, so it must be a plain function."""

UNKNOWN_BASE = "?"


def seen_from(source: Source, context: Context) -> Context:
    """A context with a record of its own, in which to work out what `Project.remember` is to keep for all files."""
    project = context.project.seen_from(source)
    return Context(project, Names(project), context.options, (), unsafe_fixes=False)


def gathered(read: NamesOfClass, cls: Scope, context: Context) -> dict[str, None]:
    """What `read` gives for a class's bases and then for the class itself, as an ordered set."""
    decorators = tuple(context.options["signature-keeping-decorators"])

    def key(scope: Scope) -> tuple[object, ...]:
        return read, decorators, scope.source.path, scope.source.digest, getattr(scope.node, "lineno", 0)

    # Depth first, and without recursion: a chain of subclasses may be longer than Python's stack is deep.
    pending = [cls]
    entered: dict[object, tuple[Context, list[Scope]]] = {}
    while pending:
        current = pending[-1]
        if context.project.recall(key(current)) is not None:
            pending.pop()
        elif key(current) not in entered:
            view = seen_from(current.source, context)
            bases = [base for base in view.names.bases(current) if isinstance(base, Scope)]
            entered[key(current)] = view, bases
            pending += [base for base in bases if key(base) not in entered]  # or it is done, or a cycle
        else:
            view, bases = entered[key(current)]
            found: dict[str, None] = {}
            for base in reversed(bases):
                found |= view.project.recall(key(base)) or {}
            view.project.remember(key(current), found | dict.fromkeys(read(current, view)))
    names: dict[str, None] = context.project.recall(key(cls))
    return names


def from_bases(read: NamesOfClass, cls: Scope, context: Context) -> dict[str, None]:
    """Like `gathered`, without the class itself."""
    bases = (base for base in reversed(context.names.bases(cls)) if isinstance(base, Scope))
    found: dict[str, None] = {}
    for base in bases:
        found |= gathered(read, base, context)
    return found


def outside_bases(cls: Scope, context: Context) -> Iterable[str]:
    """The dotted names of the ancestors that are not in the project, with `UNKNOWN_BASE` for any that has none."""
    return gathered(_direct_outside_bases, cls, context)


def _direct_outside_bases(cls: Scope, context: Context) -> list[str]:
    outside = (base for base in context.names.bases(cls) if not isinstance(base, Scope))
    return [base.name if isinstance(base, External) else UNKNOWN_BASE for base in outside]
