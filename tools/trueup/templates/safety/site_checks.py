"""Whether a site as a whole can give way to definitions."""

from __future__ import annotations

import ast
import builtins
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import TypeAlias

from trueup.analysis.scopes import Binding, Scope, Source
from trueup.editing.edits import Declined
from trueup.editing.lines import has_own_lines
from trueup.syntax.nodes import brief, last_line
from trueup.templates.interpreter import decorators, mutations
from trueup.templates.interpreter.machine import AbstractMachine
from trueup.templates.interpreter.resolver import names_in
from trueup.templates.safety import class_body, loop_variables
from trueup.templates.safety.bound_names import Stores
from trueup.templates.safety.moved_code import is_name
from trueup.templates.values import Decorated, Install, Made, Opaque, Ref

Neighbours: TypeAlias = Mapping[ast.stmt, AbstractMachine]
"""The traced sites of a file."""

_FOLDED_IN_TEMPLATES = {"getattr", "len", "repr", "str"}
_CATCHES_A_MISSING_NAME = re.compile(r"\b(?:AttributeError|NameError|(?:Base)?Exception)\b")


def hidden_stores(neighbours: Neighbours) -> Iterator[tuple[ast.stmt, Install]]:
    """What the sites of a file store without a binding to show for it."""
    for site, machine in neighbours.items():
        for install in machine.trace.installs:
            bindings = install.owner.bindings.get(install.name or "", ()) if install.owner else ()
            if not any(binding.statement is site for binding in bindings):
                yield site, install


def before_writing(machine: AbstractMachine, neighbours: Neighbours) -> Iterator[str]:
    """The doubts that the trace alone shows. Declines a site that no code could replace."""
    trace, scope = machine.trace, machine.scope
    if trace.obstacles:
        raise Declined(trace.obstacles[0])
    if not has_own_lines(scope.source, machine.site):
        raise Declined("it shares a line with other code")
    for install in trace.installs:
        if not is_name(install.name):
            raise Declined(f"{install.name!r} cannot be the name of a `def`")
        if install.owner is scope and install.name in machine.frame.variables:
            raise Declined(f"`{install.name}` is also a variable of the loop")
    for home in dict.fromkeys(install.owner for install in trace.installs):
        if not home or home.source is not scope.source:
            raise Declined("it installs into another file's module or class")
        if home is not scope:
            yield from _doubts_about_class(machine, home, neighbours)
    _require_unshared_tables(machine)
    if any(_catches_missing_names(outer, machine.site) for outer in scope.source.ancestors(machine.site)):
        for ref in trace.references:
            if not _is_sure_to_exist(machine, ref):
                raise Declined(f"`{ref.dotted}` may be missing, which the code around it would no longer notice")


def _require_unshared_tables(machine: AbstractMachine) -> None:
    calls = (event for event in machine.trace.events if isinstance(event, Opaque))
    handed_on = {part.name for call in calls for part in call.parts.values() if isinstance(part, Ref)}
    for table in machine.trace.tables:
        if table.name in handed_on:
            raise Declined(f"the table `{table.name}` may be mutated while the loop runs")


def _doubts_about_class(machine: AbstractMachine, cls: Scope, neighbours: Neighbours) -> Iterator[str]:
    if not cls.parent or machine.scope.parent:
        raise Declined("it runs in a class body, and installs outside that class")
    for effect in (step for step in machine.trace.steps if isinstance(step, Opaque)):
        yield from class_body.doubts_about_effect(machine, cls, effect)
    ours = {install.name for install in machine.trace.installs}
    if class_body.loses_hash(machine, cls):
        others = {install.name for _, install in hidden_stores(neighbours) if install.owner is cls}
        if others & {"__hash__", None}:
            raise Declined("`__eq__` in a class body would set `__hash__`, which another loop or installer may set")

    def only_sets_other_methods(other: AbstractMachine) -> bool:
        if other.trace.obstacles or not other.trace.steps or _with_effects(other, other.trace.events):
            return False
        read = {name for _, name in other.trace.probed}.union(*(ref.attributes for ref in other.trace.references))
        if read & ours:
            return False
        return all(isinstance(install.value, Made) and install.name not in ours for install in other.trace.installs)

    independent = {site for site, other in neighbours.items() if only_sets_other_methods(other)}
    yield from class_body.doubts_about_moving(machine, cls, independent)


def _catches_missing_names(outer: ast.AST, site: ast.stmt) -> bool:
    """A `try` or `suppress` may be there to learn whether a name exists, which a `def` would not find out."""
    body = getattr(outer, "body", None)
    if isinstance(outer, ast.With):
        caught = [ast.unparse(item) for item in outer.items]
    elif body and body[0].lineno <= site.lineno <= last_line(body[-1]):
        caught = [ast.unparse(part.type) if part.type else "Exception" for part in getattr(outer, "handlers", ())]
    else:
        return False
    return any(map(_CATCHES_A_MISSING_NAME.search, caught))


def _is_sure_to_exist(machine: AbstractMachine, ref: Ref) -> bool:
    target = machine.resolver.resolve(ref)
    if isinstance(target, Binding):
        return target.statement in getattr(target.scope.node, "body", ())
    if ref.attributes:
        return isinstance(target, Source) or machine.resolver.qualified(ref) == "functools.partial"
    return bool(ref.scope.lookup(ref.name)) or hasattr(builtins, ref.name)


def _with_effects(machine: AbstractMachine, events: Sequence[Opaque | Decorated]) -> list[Opaque | Decorated]:
    resolver = machine.resolver
    return [e for e in events if isinstance(e, Opaque) or not decorators.is_descriptor(resolver, e.decorator)]


def compare_events(
    machine: AbstractMachine, written: Sequence[Opaque | Decorated], deferred: Sequence[Opaque]
) -> Iterator[str]:
    """Whatever the site ran, the new code has to run as often, and in the same order."""
    before, after = _with_effects(machine, machine.trace.events), _with_effects(machine, written)
    counts = Counter(after)
    for owner, name, _ in machine.trace.installs if deferred else ():
        if owner and any(binding.statement is not machine.site for binding in owner.bindings.get(name or "", ())):
            raise Declined(f"{brief(deferred[0].node)} would run at each call, and may then find the new `{name}`")
    for event in before:
        if isinstance(event, Decorated):
            if counts[event] != 1:
                raise Declined("it also decorates a function that it does not install")
        elif counts[event] > 1:
            raise Declined(f"shared state: the result of {brief(event.node)} is used more than once")
        elif not counts[event] and event not in deferred:
            yield f"{brief(event.node)} would no longer be evaluated"
    if before != after:
        yield "its calls would run in another order"
    if before:
        loop_variables.check_unobserved(machine)


def check_assumptions(machine: AbstractMachine, neighbours: Neighbours) -> Iterator[str]:
    """The trace holds only if the variables that it looked into had the values that their bindings show."""
    resolver = machine.resolver
    for table in machine.trace.tables:
        target = resolver.resolve(table)
        if isinstance(target, Binding) and (place := mutations.mutation_elsewhere(resolver, target)):
            raise Declined(f"the table `{table.dotted}` may be mutated {place}")
    earlier = (install for site, install in hidden_stores(neighbours) if site.lineno <= machine.site.lineno)
    stored = {(install.owner, install.name) for install in earlier}
    by_others = (install for site, install in hidden_stores(neighbours) if site.lineno < machine.site.lineno)
    set_by_others = {(install.owner, install.name) for install in by_others}
    for scope, name in machine.trace.probed:
        if set_by_others & {(scope, name), (scope, None)}:
            raise Declined(f"it looks for `{name}`, which a loop or installer above may have set")
        yield f"it looks for `{name}`, which other code may set or delete first"
    _require_real_builtins(machine, stored, {install[:2] for _, install in hidden_stores(neighbours)})
    for binding, ref in machine.trace.assumed.items():
        if (binding.scope, binding.name) in stored:
            raise Declined(f"`{ref.dotted}` is rebound by a loop or installer")
        if binding.value and (binding.scope, None) in stored:
            yield f"`{ref.dotted}` may be rebound under a name that is known only at run time"
        if place := mutations.rebinding_before(resolver, binding, ref):
            raise Declined(f"`{ref.dotted}` may be rebound {place}")


def _require_real_builtins(machine: AbstractMachine, stored_by_now: Stores, ever_stored: Stores) -> None:
    """A loop that defines `len` or `zip` leaves no binding to show that the name is no longer the builtin."""
    source = machine.scope.source
    code = [machine.site, *(factory.node for factory in machine.trace.factories if factory.source is source)]
    read = {ref.name for ref in machine.trace.references if hasattr(builtins, ref.name)}
    folded = _FOLDED_IN_TEMPLATES.intersection(name for node in code for name in names_in(source, node))
    for names, stores in ((read, stored_by_now), (folded, ever_stored)):
        for name in sorted(names):
            if (source.scope, name) in stores:
                raise Declined(f"the builtin `{name}` is rebound by a loop or installer")
