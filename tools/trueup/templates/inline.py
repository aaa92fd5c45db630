"""`--inline`: put the expression of a single-expression function in place of its calls."""

from __future__ import annotations

import ast
import builtins
import re
from collections.abc import Iterable, Iterator, Sequence
from fnmatch import fnmatchcase
from functools import partial
from itertools import groupby

from trueup.analysis.names import External
from trueup.analysis.scopes import Binding, Scope, Source
from trueup.editing.edits import Repair
from trueup.engine.checker import Problem
from trueup.syntax.nodes import Function as Def
from trueup.syntax.nodes import parameters
from trueup.syntax.source import Edit
from trueup.templates import definitions, order
from trueup.templates.calls import Matched, defaults_of
from trueup.templates.copier import Copier, is_unpacking
from trueup.templates.destination import Destination
from trueup.templates.rules import INLINABLE_CALL
from trueup.templates.text import (
    ATOM,
    LAMBDA,
    at_least,
    brief,
    first_line,
    has_own_lines,
    in_place_of,
    indentation,
    is_template_string,
    last_line,
    reindent,
    standalone,
)
from trueup.templates.tracer import Tracer
from trueup.templates.uses import Uses
from trueup.templates.values import Code, Const, Container, Function, Refusal, Text, Value, is_immutable
from trueup.templates.writer import COUNTS_FRAMES, READ_THE_FRAME, Spot, Writer


def problems(source: Source, uses: Uses, globs: Sequence[str]) -> Iterator[Problem]:
    def matches(name: str) -> bool:
        return any(fnmatchcase(name, glob) for glob in globs)

    words = set(filter(matches, set(re.findall(r"\w+", source.text))))
    words |= {alias for name, alias in re.findall(r"(\w+)\s+as\s+(\w+)", source.text) if name in words}
    for node in (node for word in sorted(words) for node in uses.occurrences(source, word)):
        call = next(source.ancestors(node))
        if not isinstance(call, ast.Call) or call.func is not node:
            continue
        target = uses.names.resolve_one(node, source.scope_of(node))
        if not isinstance(target, Binding) or target.scope.parent or not matches(target.name):
            continue
        if not (body := _single_expression(target.node)):
            continue
        repair, advice = None, ""
        try:
            inlining = _Inlining(uses, source, call, target, body)
            if inlining.is_recursive():
                raise Refusal("the function is recursive")
            edits = inlining.edits()
            repair = Repair(f"Inline {target.name}", tuple(edits), safe=not inlining.doubts)
            advice = f"the fix is unsafe: {inlining.doubts[0]}" if inlining.doubts else ""
        except Refusal as refusal:
            advice = f"it stays: {refusal}"
        strings = [outer for outer in source.ancestors(call) if isinstance(outer, ast.JoinedStr)]
        span = source.span([call, *strings][-1])
        yield Problem(
            INLINABLE_CALL(function=target.name), span, source.scope_of(call).symbol, target.name, repair, advice
        )


def _single_expression(node: ast.AST) -> ast.expr | None:
    if not isinstance(node, ast.FunctionDef):
        return None
    match node.body[ast.get_docstring(node) is not None :]:
        case [ast.Return(value)]:
            return value
    return None


class _Inlining:
    def __init__(self, uses: Uses, source: Source, call: ast.Call, target: Binding, body: ast.expr) -> None:
        self._uses = uses
        self._source = source
        self._call = call
        self._target = target
        self._body = body
        self._scope = source.scope_of(call)
        self._function = Function(target.scope.child(target.node), None, {})
        around = [outer for outer in source.ancestors(call) if isinstance(outer, ast.stmt)]
        self._statement = around[0]
        self._tracer = Tracer(uses, around[-1], source.scope)
        self._destination = Destination(uses, source, first_line(around[-1]))
        self._writer = Writer(self._destination, self._tracer, source.scope)
        self.doubts = self._destination.doubts

    def is_recursive(self) -> bool:
        """Whether inlining the calls in the expression, and then those in theirs, would never end."""
        finished: set[Binding] = set()

        def loops(target: Binding, body: ast.expr, path: set[Binding]) -> bool:
            for call in (part for part in ast.walk(body) if isinstance(part, ast.Call)):
                callee = self._uses.names.resolve_one(call.func, target.scope.child(target.node))
                if (
                    isinstance(callee, Binding)
                    and callee not in finished
                    and (inner := _single_expression(callee.node))
                ):
                    if callee in path or loops(callee, inner, path | {callee}):
                        return True
                    finished.add(callee)
            return False

        return loops(self._target, self._body, {self._target})

    def edits(self) -> list[Edit]:
        call = self._call
        self._check()
        signature = self._function.node.args
        matched = Matched(signature, call.args, {str(keyword.arg): keyword.value for keyword in call.keywords})
        receivers = {node: name for name, node in matched.named.items()}
        for parameter, extra in (
            (signature.vararg, matched.extra_arguments),
            (signature.kwarg, matched.extra_keywords.values()),
        ):
            receivers |= dict.fromkeys(extra, parameter.arg) if parameter else {}
        written = [*call.args, *(keyword.value for keyword in call.keywords)]
        given = {node: self._value(node) for node in written}
        active = {node: receivers[node] for node in written if not self._is_passive(receivers[node], node)}
        edits = self._in_order(active, given)

        values = {name: given[node] for name, node in matched.named.items()}
        if signature.vararg:
            values[signature.vararg.arg] = Container(tuple, [given[node] for node in matched.extra_arguments])
        if signature.kwarg:
            extras = matched.extra_keywords
            values[signature.kwarg.arg] = Container(
                dict, [given[node] for node in extras.values()], list(map(Const, extras))
            )
        values |= {part.arg: self._default(part.arg) for part in parameters(signature) if part.arg not in values}
        outside = Spot(True, self._hides)
        text = Copier(self._writer, self._function, values, outside=outside, renames=self._renames()).text(self._body)

        in_class = definitions.enclosing_class(self._scope) is not None
        definitions.check_written(f"async def _():\n _ = ({text.code})", may_mangle=False)
        definitions.check_written(f"({ast.unparse(self._body)})", may_mangle=in_class)
        if isinstance(self._statement, ast.Expr) and self._statement.value is call and text.code[-1] in "'\"":
            raise Refusal("its result would be a bare string, which may be read as a docstring")
        return [*self._destination.imports, *edits, in_place_of(self._source, call, text)]

    def _check(self) -> None:
        call, source, target = self._call, self._source, self._target
        if any(
            isinstance(outer, ast.JoinedStr) or is_template_string(source, outer) for outer in source.ancestors(call)
        ):
            raise Refusal("the call is inside an f-string or t-string")
        if any(isinstance(part, ast.Starred) for part in call.args) or not all(part.arg for part in call.keywords):
            raise Refusal("the call unpacks its arguments")
        if any(line in source.comments for line in range(call.lineno, last_line(call))):
            raise Refusal("the comments inside the call would be lost")
        if any(isinstance(part, ast.NamedExpr | ast.Yield | ast.YieldFrom) for part in ast.walk(self._body)):
            raise Refusal("its expression binds a name or yields")
        place = self._uses.rebinding(target.scope, target.name, last_line(target.node) + 1)
        if place or len(target.scope.bindings[target.name]) > 1:
            raise Refusal(f"`{target.name}` is rebound {place or 'in its module'}")
        if COUNTS_FRAMES.search(ast.unparse(self._body)):
            raise Refusal("its expression depends on the depth of the stack")
        definitions.check_movable(self._writer, self._function, has_values=True)
        if getattr(target.node, "decorator_list", None):
            self.doubts.append(f"it skips the decorators of `{target.name}`")

    def _hides(self, name: str) -> bool:
        return self._scope.owner(name).parent is not None

    def _value(self, node: ast.expr) -> Value:
        if isinstance(node, ast.Constant):
            return Const(node.value, Code(node, self._scope))
        return standalone(node, reindent(self._source.segment(node), indentation(self._source, node.lineno), ""))

    def _default(self, name: str) -> Value:
        node = defaults_of(self._function.node.args).get(name)
        if not node:
            raise Refusal("the arguments do not fit the function's parameters")
        value = self._tracer.default(self._function, node)
        if self._uses_of(name) and not is_immutable(value):
            raise Refusal(f"shared state: the default {brief(node)} belongs to the function")
        return value

    def _uses_of(self, parameter: str) -> list[ast.Name]:
        scope = self._function.scope
        found = (node for node in ast.walk(self._body) if isinstance(node, ast.Name) and node.id == parameter)
        return [node for node in found if scope.source.scope_of(node).owner(parameter) is scope]

    def _is_passive(self, parameter: str, node: ast.expr) -> bool:
        """Whether an argument can be evaluated any number of times, wherever the expression uses it."""
        if isinstance(node, ast.Constant) or (isinstance(node, ast.UnaryOp) and isinstance(node.operand, ast.Constant)):
            return True
        if not self._is_steady(node, self._scope) or any(
            isinstance(part, ast.NamedExpr) for part in ast.walk(self._call)
        ):
            return False
        return not self._is_captured(parameter) or self._is_bound_once(node)

    def _is_captured(self, parameter: str) -> bool:
        """Whether a parameter is read in a scope that runs later, or that cannot see a class body's variables."""
        source = self._function.scope.source
        for node in self._uses_of(parameter):
            scope: Scope | None = source.scope_of(node)
            while scope and scope is not self._function.scope:
                if isinstance(scope.node, ast.Lambda | ast.GeneratorExp) or isinstance(self._scope.node, ast.ClassDef):
                    return True
                scope = scope.parent
        return False

    def _is_bound_once(self, node: ast.expr) -> bool:
        bindings = self._scope.lookup(node.id) if isinstance(node, ast.Name) else []
        return len(bindings) == 1 and isinstance(bindings[0].node, ast.arg | ast.alias | Def)

    def _is_steady(self, node: ast.expr, scope: Scope) -> bool:
        """Whether no call can change what a name, or an attribute of a module, stands for."""
        if isinstance(node, ast.Attribute):
            owner = self._uses.names.resolve_one(node.value, scope)
            if isinstance(owner, Source):
                return all(found.scope is owner.scope for found in owner.scope.bindings.get(node.attr, ()))
            return (
                isinstance(owner, External)
                and isinstance(node.value, ast.Name)
                and owner.name.isidentifier()
                and owner.name != "sys"
            )
        if not isinstance(node, ast.Name):
            return False
        owner_scope = scope.owner(node.id)
        return all(binding.scope is owner_scope for binding in owner_scope.bindings.get(node.id, ()))

    def _in_order(self, active: dict[ast.expr, str], given: dict[ast.expr, Value]) -> list[Edit]:
        """What it takes to evaluate the arguments once and in order."""
        receivers = list(active.values())
        for trusts_methods in (False, True):
            if trusts_methods:
                self.doubts.append("a method would be looked up at another time, and an argument may replace it")
            if self._keeps_order(receivers, trusts_methods):
                return []
            if self._can_hoist(receivers, trusts_methods):
                return [self._hoist(active, given)]
        raise Refusal("its arguments could not be evaluated once and in order")

    def _keeps_order(self, receivers: list[str], trusts_methods: bool) -> bool:
        """Whether the expression evaluates these parameters once each, in this order, before it does anything else."""
        scope, signature = self._function.scope, self._function.node.args
        expected = [name for name, _ in groupby(receivers)]
        occurrences: dict[ast.AST, str] = {}
        for name in expected:
            for node in self._uses_of(name):
                around = list(scope.source.ancestors(node))
                if any(isinstance(outer, ast.JoinedStr) for outer in around):
                    return False
                is_variadic = any(part and part.arg == name for part in (signature.vararg, signature.kwarg))
                occurrences[around[0] if is_variadic and is_unpacking(around[0]) else node] = name

        def is_steady(node: ast.expr) -> bool:
            return not any(part in occurrences for part in ast.walk(node)) and self._is_steady(node, scope)

        first = order.opening(self._body, occurrences.__contains__, is_steady, trusts_methods)
        return len(occurrences) == len(expected) and [occurrences[node] for node in first] == expected

    def _can_hoist(self, receivers: Iterable[str], trusts_methods: bool) -> bool:
        """Whether the call is the first thing that its statement evaluates, in a function that can hold variables."""
        statement, source, scope = self._statement, self._source, self._scope
        match statement:
            case ast.Assign(value=first) | ast.AnnAssign(value=first) | ast.Return(first) | ast.Expr(first):
                pass
            case ast.If(first) if source.text.startswith("if", source.span(statement)[0]):
                pass
            case _:
                return False
        if not first or not isinstance(scope.node, Def) or not has_own_lines(source, statement):
            return False
        if any(map(self._is_captured, receivers)) or any(
            isinstance(part, ast.NamedExpr) for part in ast.walk(self._call)
        ):
            return False
        if READ_THE_FRAME & self._uses.names_in(scope.node):
            return False
        is_steady = partial(self._is_steady, scope=scope)
        return bool(order.opening(first, lambda node: node is self._call, is_steady, trusts_methods))

    def _hoist(self, active: dict[ast.expr, str], given: dict[ast.expr, Value]) -> Edit:
        """Evaluate arguments into variables just before the statement."""
        source = self._source
        taken = set(re.findall(r"\w+", source.segment(self._scope.node)))  # type: ignore[arg-type]
        taken |= {node.id for node in ast.walk(self._body) if isinstance(node, ast.Name)} - set(active.values())
        # Another call that is inlined in the same function may bring any of these with it.
        taken |= {*source.scope.bindings, *self._target.scope.bindings, *dir(builtins)}
        lines = []
        for node, name in active.items():
            text, variable = given[node], name
            assert isinstance(text, Text)
            while variable in taken:
                variable += "_"
            taken.add(variable)
            lines.append(f"{variable} = " * bool(self._uses_of(name)) + at_least(text, LAMBDA))
            given[node] = Text(variable, ATOM)
        margin, start = indentation(source, self._statement.lineno), source.span(self._statement)[0]
        return Edit(start, start, reindent("\n".join(lines), "", margin) + f"\n{margin}")

    def _renames(self) -> dict[str, str]:
        """New names for the expression's own variables that would capture a name in an argument."""
        scope = self._function.scope
        given = {part.id for part in ast.walk(self._call) if isinstance(part, ast.Name)}
        renames = {}
        for node in ast.walk(self._body):
            if isinstance(node, ast.arg) and node.arg in given:
                raise Refusal(f"a lambda in its expression would capture `{node.arg}`")
            if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store) and node.id in given:
                name = f"{node.id}_"
                while name in given or re.search(rf"\b{name}\b", scope.source.segment(self._body)):
                    name += "_"
                renames[node.id] = name
        return renames
