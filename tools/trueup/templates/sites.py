"""Find a file's sites: the statements that make functions while the module is imported."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator

from trueup.analysis.scopes import Binding, Scope, Source
from trueup.engine.checker import Context
from trueup.syntax.nodes import Function, last_line, last_name
from trueup.templates.interpreter.resolver import Resolver
from trueup.templates.interpreter.tracer import SiteTracer
from trueup.templates.trigger import OPENS_A_LOOP_OR_CALL, has_store

# `install`, `Box.install` or `namespace.update`
_DOTTED_NAME = re.compile(r"\w+(?:\.\w+)*")
_LEADS_ON = Function | ast.Assign | ast.AnnAssign | ast.ImportFrom


class Sites:
    """What the rules of this checker are shown of one file."""

    def __init__(self, source: Source, context: Context) -> None:
        self.source = source
        self.context = context
        self.resolver = Resolver(context.names)
        self._statements = dict(_import_time_statements(source.scope))
        self._traced: dict[ast.stmt, SiteTracer] = {}

    def installers(self) -> Iterator[SiteTracer]:
        """The loops and calls that may store functions by name, traced."""
        return (self._trace(node) for node in self._statements if not is_assignment(node) and self._may_store(node))

    def assignments(self) -> Iterator[SiteTracer]:
        """Each `name = call(...)`, traced."""
        return (self._trace(node) for node in self._statements if _may_assign_functions(node))

    def neighbours(self) -> dict[ast.stmt, SiteTracer]:
        """All that an expansion has to allow for: what has been traced, and whatever else may store by name."""
        possible = (node for node in self._statements if not is_assignment(node) or _may_assign_functions(node))
        return {node: self._trace(node) for node in possible if node in self._traced or self._may_store(node)}

    def _trace(self, statement: ast.stmt) -> SiteTracer:
        if statement not in self._traced:
            self._traced[statement] = SiteTracer(self.resolver, statement, self._statements[statement])
            self._traced[statement].run()
        return self._traced[statement]

    def _may_store(self, statement: ast.stmt) -> bool:
        """Another module counts only if a loop or call outside a class calls it directly."""
        source, scope = self.source, self._statements[statement]
        if _leads_to_store(self.resolver, scope, statement):
            return True
        line_break = source.line_starts[statement.lineno - 1] - 1
        if isinstance(statement, ast.Assign) or scope.parent or not OPENS_A_LOOP_OR_CALL.match(source.text, line_break):
            return False
        for call in (node for node in ast.walk(statement) if isinstance(node, ast.Call)):
            is_class = last_name(call).lstrip("_")[:1].isupper()
            target = None if is_class else self.resolver.names.resolve_one(call.func, scope)
            if isinstance(target, Binding) and _leads_to_store(self.resolver, target.scope, target.statement):
                return True
        return False


def is_assignment(statement: ast.stmt) -> bool:
    return isinstance(statement, ast.Assign) and not isinstance(statement.targets[0], ast.Subscript)


def _may_assign_functions(statement: ast.stmt) -> bool:
    """`f = make(1)`, `f, g = make(1), make(2)` or `f, g = [make(n) for n in (1, 2)]`."""
    match statement:
        case ast.Assign(value=ast.Call() | ast.Tuple()) | ast.Assign(
            [ast.Tuple()], ast.ListComp() | ast.GeneratorExp()
        ):
            return is_assignment(statement)
    return False


def _import_time_statements(scope: Scope) -> Iterator[tuple[ast.stmt, Scope]]:
    """The loops, calls and assignments that run at most once, in a module and its classes."""
    end_of_loop = 0
    for statement in scope.statements:
        if statement.lineno <= end_of_loop:
            continue
        match statement:
            case ast.ClassDef():
                yield from _import_time_statements(scope.child(statement))
            case ast.For() | ast.Expr(ast.Call() | ast.ListComp()) | ast.Assign():
                yield statement, scope
        if isinstance(statement, ast.For | ast.While):
            end_of_loop = last_line(statement)


def _leads_to_store(resolver: Resolver, scope: Scope, statement: ast.AST) -> bool:
    """Whether `setattr` or its like is in a statement, or in a function or variable of its file that it leads to.

    This only spares the interpreter work, so it goes by words, and parses no function's body.
    """
    source = scope.source
    if not source.once(has_store, lambda: has_store(source.text)):
        return False
    pending, seen = [(scope, statement)], {statement}
    for scope, statement in pending:  # grows
        assert isinstance(statement, ast.stmt)
        if has_store(text := source.segment(statement)):
            return True
        for dotted in set(_DOTTED_NAME.findall(text)):
            for binding in _bindings_of(resolver, scope, dotted):
                if binding.statement not in seen and isinstance(binding.statement, _LEADS_ON):
                    seen.add(binding.statement)
                    pending.append((binding.scope, binding.statement))
    return False


def _bindings_of(resolver: Resolver, scope: Scope, dotted: str) -> list[Binding]:
    """The bindings of `name` in `name.a.b` or, if that is a class, of its method `a`."""
    root, _, rest = dotted.partition(".")
    bindings = scope.lookup(root)
    if rest and bindings and isinstance(bindings[-1].node, ast.ClassDef):
        methods = resolver.names.attribute(bindings[-1], rest.partition(".")[0])
        return [found for found in methods if isinstance(found, Binding) and found.scope.source is scope.source]
    return bindings
