"""Who can tell a `def` from the closure or partial that it replaces: by its type, its `__name__` or its module."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator
from fnmatch import fnmatchcase

from trueup.analysis.arguments import bind_call
from trueup.analysis.other_files import module_word, possible_users, sources_with
from trueup.analysis.references import Place, references, uses_of
from trueup.analysis.scopes import Binding, Scope, Source
from trueup.editing.edits import Declined
from trueup.syntax.nodes import Definition, Function, brief, first_line, last_name
from trueup.templates.interpreter import decorators
from trueup.templates.interpreter.machine import AbstractMachine
from trueup.templates.interpreter.mutations import is_read
from trueup.templates.interpreter.resolver import Resolver, parent_of
from trueup.templates.safety import lookups
from trueup.templates.values import Decorated, Def, Made, Opaque, layers, parts_of

_PARTIAL_FIELDS = {"func", "args", "keywords"}
_INSPECTS = {"isinstance", "type", "getattr", "hasattr", "vars", "repr", "str", "isfunction", "isroutine"}
_FINDS_FUNCTIONS = ("getmembers", "isfunction", "isroutine", "FunctionType")
_CARRIERS = (ast.Tuple, ast.List, ast.Dict, ast.Subscript, ast.IfExp, ast.BoolOp, ast.keyword)
_READS_OWN_NAME = re.compile(r"\bco_(?:qual)?name\b|\b(?:inspect\.|extract_)stack\b")
_MAX_HOPS = 5


def doubts_about_decorators(machine: AbstractMachine, name: str, value: Made) -> Iterator[str]:
    wrappers, base = layers(value)
    changed = set() if "__name__" in base.attributes else {"__name__", "__qualname__"}
    if isinstance(base, Def) and base.scope.source is not machine.scope.source:
        changed |= {"__module__", "__globals__"} - base.attributes.keys()
    if machine.trace.factories:
        changed |= {"_getframe", "f_back"}
    for wrapper in wrappers:
        if read := decorators.reads(machine.resolver, wrapper.decorator, changed):
            yield f"a decorator reads `{read}`, which would change"
        elif _is_renamed(name, value) and decorators.hands_function_on(machine.resolver, wrapper.decorator):
            yield f"the `__name__` of `{name}` would change, and a decorator may read it"


def _is_renamed(name: str, value: Made) -> bool:
    """Whether a `def` gives the function another `__name__`. One that the site assigns is assigned again."""
    base = layers(value)[1]
    return "__name__" not in base.attributes and not (isinstance(base, Def) and getattr(base.node, "name", "") == name)


def doubts_about_names(machine: AbstractMachine) -> Iterator[str]:
    """Where a function gets another `__name__`, and code that may read such names holds it as an object."""
    resolver, source = machine.resolver, machine.scope.source
    followed = {machine.site, *(factory.node for factory in machine.trace.factories)}
    calls = [step for step in machine.trace.steps if isinstance(step, Opaque) and isinstance(step.node, ast.Call)]
    handed_to = {part: call for call in calls for part in parts_of(call) if isinstance(part, Made)}
    for owner, name, value in machine.trace.functions:
        if not owner or not name or not isinstance(value, Made) or not _is_renamed(name, value):
            continue
        doubt = f"the `__name__` of `{name}` would change, and may be read"
        if value in handed_to:
            yield f"{doubt} by {brief(handed_to[value].node)}"
        if isinstance(base := layers(value)[1], Def) and _READS_OWN_NAME.search(base.scope.source.segment(base.node)):
            yield f"{doubt} from its stack frame"
        if owner.parent:
            places = _uses_of_method(resolver, owner, name, value)
        else:
            places = _uses(resolver, source, name, worth_parsing=rf"\b{module_word(source)}\b")
        for place in places:
            if not place.call and _reads_names(place.source, followed):
                yield f"{doubt} {_where(resolver, place)}"


def _uses_of_method(resolver: Resolver, cls: Scope, name: str, value: Made) -> Iterator[Place]:
    """The attributes of that name, in the files that mention the class. A property does not give its function."""
    if not decorators.is_property(resolver, value):
        word = cls.symbol.rpartition(".")[2]
        for source in [cls.source, *sources_with(resolver.project, word, worth_parsing=rf"\.{name}\b(?!\()")]:
            yield from (p for p in references(source, name) if isinstance(p.node, ast.Attribute) and is_read(p))


def _reads_names(source: Source, apart_from: set[ast.AST]) -> bool:
    reads = (place for word in ("__name__", "__qualname__") for place in references(source, word) if is_read(place))
    return any(isinstance(place.node, ast.Attribute) and apart_from.isdisjoint(place.path) for place in reads)


def check_partial(resolver: Resolver, home: Scope, wrappers: list[Decorated]) -> None:
    if home.parent:
        raise Declined("a partial is used as a class attribute, where a function would bind `self`")
    for wrapper in wrappers:
        if read := decorators.reads(resolver, wrapper.decorator, _PARTIAL_FIELDS):
            raise Declined(f"the partial is introspected: a decorator reads its `{read}`")


def doubts_about_partial(resolver: Resolver, source: Source, name: str) -> list[str]:
    """Who may notice that a module's variable is no longer a partial. Declines if someone is sure to."""
    places = []
    for place in _uses(resolver, source, name, worth_parsing=rf"{name}\b(?!\s*[(=])"):
        _check_use(resolver, place, name, _MAX_HOPS)
        if not place.call:
            places.append(_where(resolver, place))
    for file, node, pattern in lookups.into_module(resolver, source):
        if fnmatchcase(name, pattern) and getattr(parent_of(file, node), "func", None) is not node:
            places.append(resolver.where(file, node.lineno))
    for word in _FINDS_FUNCTIONS:
        if word in source.text:
            places.append("in this file")
        places += [f"in {path.name}" for path, _ in possible_users(resolver.project, source, word)]
    return [f"`{name}` would no longer be a partial, which the code {place} may notice" for place in places]


def _where(resolver: Resolver, place: Place) -> str:
    return resolver.where(place.source, first_line(place.node))


def _uses(resolver: Resolver, source: Source, name: str, worth_parsing: str) -> Iterator[Place]:
    """Where the project may read a module's variable."""
    yield from filter(is_read, uses_of(source.scope, name))
    for other in sources_with(resolver.project, name, worth_parsing):
        for spelling in [name, *re.findall(rf"\b{name}\s+as\s+(\w+)", other.text)]:
            for place in references(other, spelling):
                assert isinstance(place.node, ast.expr)
                targets = resolver.names.resolve(place.node, place.scope)
                is_ours = any(isinstance(target, Binding) and target.scope.source is source for target in targets)
                # A name that a loop stores has no binding to resolve to.
                if is_ours or (name not in source.scope.bindings and targets == [None]):
                    yield place


def _check_use(resolver: Resolver, place: Place, name: str, hops: int) -> None:
    """Follow a partial through variables and parameters, and decline where its type is sure to matter."""
    parent, where = place.path[-2], _where(resolver, place)
    callee = last_name(parent) if isinstance(parent, ast.Call) and not place.call else ""
    if callee in _INSPECTS or (isinstance(parent, ast.Attribute) and parent.attr in _PARTIAL_FIELDS):
        raise Declined(f"the partial `{name}` is introspected {where}")
    if place.call or isinstance(parent, ast.Attribute) or callee == "staticmethod":
        return
    outwards = place.path[-2::-1]
    holder = next(outer for outer in outwards if not isinstance(outer, _CARRIERS))
    statement = next(outer for outer in outwards if isinstance(outer, ast.stmt))
    targets = holder.targets if isinstance(holder, ast.Assign) else [getattr(holder, "target", None)]
    is_in_class_body = isinstance(place.scope.node, ast.ClassDef) and not isinstance(statement, Definition)
    if is_in_class_body or any(isinstance(t, ast.Attribute) and ast.unparse(t.value) != "self" for t in targets):
        raise Declined(f"the partial `{name}` is used as a class attribute {where}, where a function would bind `self`")
    variables = [(place.source.scope_of(t).owner(t.id), t.id) for t in targets if isinstance(t, ast.Name)]
    for owner, variable in [*variables, *_parameter_for(resolver, place, holder)] if hops else ():
        for use in filter(is_read, uses_of(owner, variable)):
            _check_use(resolver, use, name, hops - 1)


def _parameter_for(resolver: Resolver, argument: Place, call: ast.AST) -> list[tuple[Scope, str]]:
    """The parameter that an argument goes to, if the function is in the project."""
    if not isinstance(call, ast.Call):
        return []
    target = resolver.names.resolve_one(call.func, argument.scope)
    if (
        isinstance(target, Binding)
        and isinstance(target.node, Function)
        and (bound := bind_call(target.node.args, call))
    ):
        return [(target.scope.child(target.node), name) for name, node in bound.named.items() if node is argument.node]
    return []
