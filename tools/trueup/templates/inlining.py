"""Put the expression of a single-expression function in place of one of its calls."""

from __future__ import annotations

import ast
import builtins
import re
from itertools import groupby

from trueup.analysis.arguments import BoundArguments, bind_call
from trueup.analysis.references import Place, uses_of
from trueup.analysis.scopes import Binding, Scope
from trueup.editing.edits import Declined
from trueup.editing.lines import comments_in, has_own_lines, indentation, reindent
from trueup.syntax.documents import Edit
from trueup.syntax.nodes import Function, contains, docstring_of, first_line, is_literal, last_line
from trueup.templates.codegen.copier import Copier, is_unpacking, write_lambda
from trueup.templates.codegen.destination import CodeDestination
from trueup.templates.codegen.fragments import at_least, copy_of, in_place_of
from trueup.templates.codegen.writer import Spot, ValueWriter
from trueup.templates.interpreter.calls import is_template_string, values_of_parameters
from trueup.templates.interpreter.mutations import rebinding
from trueup.templates.interpreter.resolver import Resolver, names_in
from trueup.templates.interpreter.tracer import SiteTracer
from trueup.templates.safety import moved_code
from trueup.templates.safety.argument_order import evaluated_first, is_steady
from trueup.templates.values import Abstract, Const, Def, Fragment, Opaque


def single_expression(node: ast.AST) -> ast.expr | None:
    if isinstance(node, ast.FunctionDef):
        match node.body[1 if docstring_of(node) else 0 :]:
            case [ast.Return(value)]:
                return value
    return None


class Inlining:
    """The call at a place, of the function `target` whose one expression is `body`."""

    def __init__(self, resolver: Resolver, place: Place, target: Binding, body: ast.expr) -> None:
        assert place.call
        statements = [outer for outer in place.path if isinstance(outer, ast.stmt)]
        self._resolver = resolver
        self._source, self._scope, self._call, self._statement = place.source, place.scope, place.call, statements[-1]
        self._target, self._body = target, body
        self._function = Def(target.scope.child(target.node), None, {})
        self._destination = CodeDestination(resolver, self._source, first_line(statements[0]))
        machine = SiteTracer(resolver, statements[0], self._source.scope)
        self._writer = ValueWriter(self._destination, machine, self._source.scope, write_lambda)

    def rewrite(self) -> tuple[list[Edit], list[str]]:
        """The edits, and the doubts about them."""
        call, signature = self._call, self._function.node.args
        receivers = self._receivers(self._check())
        given = {node: self._value(node) for node in receivers}
        active = {node: name for node, name in receivers.items() if not self._is_passive(name, node)}
        edits = self._keep_in_order(active, given)
        keywords = {str(keyword.arg): given[keyword.value] for keyword in call.keywords}
        bound = BoundArguments(signature, [given[node] for node in call.args], keywords)
        values = values_of_parameters(self._writer.machine, self._function, bound)
        outside = Spot(True, lambda name: self._scope.owner(name).parent is not None)
        copier = Copier(self._writer, self._function, values, outside=outside, renames=self._renames())
        copy = copier.fragment(self._body)

        moved_code.check_written(f"async def _():\n _ = ({copy.code})", changes_class=False)
        in_class = self._scope.enclosing_class is not None
        moved_code.check_written(f"({ast.unparse(self._body)})", changes_class=in_class)
        if isinstance(self._statement, ast.Expr) and self._statement.value is call and copy.code[-1] in "'\"":
            raise Declined("its result would be a bare string, which may be read as a docstring")
        edits = [*dict.fromkeys(self._destination.imports), *edits, in_place_of(self._source, call, copy)]
        return edits, self._destination.doubts

    def _check(self) -> BoundArguments[ast.expr]:
        call, source, target = self._call, self._source, self._target
        if self._is_recursive(target, {target}, set()):
            raise Declined("the function is recursive")
        if any(
            isinstance(outer, ast.JoinedStr) or is_template_string(source, outer) for outer in source.ancestors(call)
        ):
            raise Declined("the call is inside an f-string or t-string")
        if not (bound := bind_call(self._function.node.args, call)):
            raise Declined("the call unpacks its arguments")
        if comments_in(source, call.lineno, last_line(call) - 1):
            raise Declined("the comments inside the call would be lost")
        if contains(self._body, ast.NamedExpr, ast.Yield, ast.YieldFrom):
            raise Declined("its expression binds a name or yields")
        place = rebinding(self._resolver, target.scope, target.name, last_line(target.node) + 1)
        if place or len(target.scope.bindings[target.name]) > 1:
            raise Declined(f"`{target.name}` is rebound {place or 'in its module'}")
        if moved_code.COUNTS_FRAMES.search(ast.unparse(self._body)):
            raise Declined("its expression depends on the depth of the stack")
        moved_code.check_template(self._function.scope, source.scope, has_bound_values=True)
        if getattr(target.node, "decorator_list", None):
            self._destination.doubts.append(f"it skips the decorators of `{target.name}`")
        if not bound.fits:
            raise Declined("the arguments do not fit the function's parameters")
        return bound

    def _is_recursive(self, function: Binding, callers: set[Binding], finished: set[Binding]) -> bool:
        """Whether inlining the calls in its expression, and then those in theirs, would never end."""
        body = single_expression(function.node)
        for call in (part for part in ast.walk(body) if isinstance(part, ast.Call)) if body else ():
            callee = self._resolver.names.resolve_one(call.func, function.scope.child(function.node))
            if isinstance(callee, Binding) and callee not in finished:
                if callee in callers or self._is_recursive(callee, callers | {callee}, finished):
                    return True
                finished.add(callee)
        return False

    def _receivers(self, bound: BoundArguments[ast.expr]) -> dict[ast.expr, str]:
        """The parameter that each argument goes to, in the order of evaluation."""
        signature, named = self._function.node.args, {node: name for name, node in bound.named.items()}
        receivers = {node: named.get(node) or getattr(signature.vararg, "arg", "") for node in self._call.args}
        keywords = [keyword.value for keyword in self._call.keywords]
        return receivers | {node: named.get(node) or getattr(signature.kwarg, "arg", "") for node in keywords}

    def _value(self, node: ast.expr) -> Abstract:
        if isinstance(node, ast.Constant):
            return Const(node.value, Opaque(node, self._scope))
        return copy_of(self._source, node, [])

    def _uses(self, parameter: str) -> list[Place]:
        return uses_of(self._function.scope, parameter)

    def _is_passive(self, parameter: str, node: ast.expr) -> bool:
        """Whether an argument can be evaluated any number of times, wherever the expression uses it."""
        if is_literal(node):
            return True
        if not is_steady(self._resolver.names, node, self._scope) or contains(self._call, ast.NamedExpr):
            return False
        bindings = self._scope.lookup(node.id) if isinstance(node, ast.Name) else []
        is_bound_once = len(bindings) == 1 and isinstance(bindings[0].node, ast.arg | ast.alias | Function)
        return is_bound_once or not self._is_captured(parameter)

    def _is_captured(self, parameter: str) -> bool:
        """Whether a parameter is read in a scope that runs later, or that cannot see a class body's variables."""
        for place in self._uses(parameter):
            scope: Scope | None = place.scope
            while scope and scope is not self._function.scope:
                if isinstance(scope.node, ast.Lambda | ast.GeneratorExp) or isinstance(self._scope.node, ast.ClassDef):
                    return True
                scope = scope.parent
        return False

    def _keep_in_order(self, active: dict[ast.expr, str], given: dict[ast.expr, Abstract]) -> list[Edit]:
        """What it takes to evaluate the arguments once and in order."""
        parameters = [name for name, _ in groupby(active.values())]
        for trusts_methods in (False, True):
            if trusts_methods:
                self._destination.doubts.append(
                    "a method would be looked up at another time, and an argument may replace it"
                )
            if self._starts_with(parameters, trusts_methods):
                return []
            if self._can_hoist(parameters, trusts_methods):
                return [self._hoist(active, given)]
        raise Declined("its arguments could not be evaluated once and in order")

    def _starts_with(self, parameters: list[str], trusts_methods: bool) -> bool:
        """Whether the expression evaluates these parameters once each, in this order, before it does anything else."""
        signature = self._function.node.args
        variadic = {part.arg for part in (signature.vararg, signature.kwarg) if part}
        uses: dict[ast.AST, str] = {}
        for name in parameters:
            for place in self._uses(name):
                if any(isinstance(outer, ast.JoinedStr) for outer in place.path):
                    return False
                uses[place.path[-2] if name in variadic and is_unpacking(place.path[-2]) else place.node] = name
        first = evaluated_first(self._resolver.names, self._function.scope, self._body, uses, trusts_methods)
        return len(uses) == len(parameters) and [uses[node] for node in first] == parameters

    def _can_hoist(self, parameters: list[str], trusts_methods: bool) -> bool:
        """Whether the call is the first thing that its statement evaluates, in a function that can hold variables."""
        statement, source, scope = self._statement, self._source, self._scope
        first = None
        if isinstance(statement, ast.Assign | ast.AnnAssign | ast.Return | ast.Expr):
            first = statement.value
        elif isinstance(statement, ast.If) and source.segment(statement).startswith("if"):  # not `elif`
            first = statement.test
        if not first or not isinstance(scope.node, Function) or not has_own_lines(source, statement):
            return False
        if any(map(self._is_captured, parameters)) or contains(self._call, ast.NamedExpr):
            return False
        if moved_code.READ_THE_FRAME & names_in(source, scope.node):
            return False
        return bool(evaluated_first(self._resolver.names, scope, first, [self._call], trusts_methods))

    def _hoist(self, active: dict[ast.expr, str], given: dict[ast.expr, Abstract]) -> Edit:
        """Evaluate arguments into variables just before the statement."""
        source, function = self._source, self._scope.node
        assert isinstance(function, Function)
        taken = set(re.findall(r"\w+", source.segment(function)))
        taken |= names_in(self._target.scope.source, self._body) - set(active.values())
        # Another call that is inlined in the same function may bring any of these with it.
        taken |= {*source.scope.bindings, *self._target.scope.bindings, *dir(builtins)}
        lines = []
        for node, parameter in active.items():
            variable, code = _unused(parameter, taken), at_least(copy_of(source, node, []))
            taken.add(variable)
            lines.append(f"{variable} = {code}" if self._uses(parameter) else code)
            given[node] = Fragment(variable)
        margin, start = indentation(source, self._statement.lineno), source.span(self._statement)[0]
        return Edit(start, start, reindent("\n".join(lines), "", margin) + f"\n{margin}")

    def _renames(self) -> dict[str, str]:
        """New names for the expression's own variables that would capture a name in an argument."""
        given = names_in(self._source, self._call)
        taken = given | set(re.findall(r"\w+", self._target.scope.source.segment(self._body)))
        renames = {}
        for node in ast.walk(self._body):
            if isinstance(node, ast.arg) and node.arg in given:
                raise Declined(f"a lambda in its expression would capture `{node.arg}`")
            if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store) and node.id in given:
                renames[node.id] = _unused(node.id, taken)
        return renames


def _unused(name: str, taken: set[str]) -> str:
    while name in taken:
        name += "_"
    return name
