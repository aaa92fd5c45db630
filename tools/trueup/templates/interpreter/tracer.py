"""Follow a site statement by statement, to learn which functions it stores under which names."""

from __future__ import annotations

import ast
from collections.abc import Sequence

from trueup.editing.edits import Declined
from trueup.syntax.nodes import brief
from trueup.templates.interpreter import calls, constants, expressions
from trueup.templates.interpreter.attributes import assign
from trueup.templates.interpreter.machine import AbstractMachine, Exhausted, Jump
from trueup.templates.values import Abstract, Const, Container, Environment, Made, Opaque, Ref, holds_function


class SiteTracer(AbstractMachine):
    def run(self) -> None:
        """Fill in the trace."""
        try:
            self.execute([self.site], self.frame)
        except Exhausted as limit:
            self.trace.obstacles.insert(0, str(limit))

    def evaluate(self, node: ast.expr, frame: Environment) -> Abstract:
        self.count_step()
        self.depth += 1
        try:
            value = expressions.evaluate(self, node, frame)
        except Declined as reason:
            return self.obstacle(reason)
        finally:
            self.depth -= 1
        if isinstance(value, Ref):
            self.trace.references.append(value)
        return value

    def execute(self, block: Sequence[ast.stmt], frame: Environment) -> Jump | None:
        for statement in block:
            self.count_step()
            self.depth += 1
            try:
                if jump := self._statement(statement, frame):
                    return jump
            except Declined as reason:
                self.obstacle(reason)
            finally:
                self.depth -= 1
        return None

    def _statement(self, statement: ast.stmt, frame: Environment) -> Jump | None:
        match statement:
            case ast.Assign():
                value = self.evaluate(statement.value, frame)
                for target in statement.targets:
                    assign(self, target, value, frame)
            case ast.AnnAssign(value=ast.expr() as expression):
                assign(self, statement.target, self.evaluate(expression, frame), frame)
            case ast.AugAssign():
                self._augmented_assignment(statement, frame)
            case ast.Expr():
                if isinstance(value := self.evaluate(statement.value, frame), Opaque):
                    self.trace.steps.append(value)
            case ast.FunctionDef() | ast.AsyncFunctionDef():
                decorators = [calls.evaluate_decorator(self, node, frame) for node in statement.decorator_list]
                function: Made = calls.make_function(self, statement, frame)
                for decorator in reversed(decorators):
                    function = calls.decorate(self, function, decorator)
                frame.variables[statement.name] = function
            case ast.If():
                return self._branch(statement, frame)
            case ast.For():
                return self._loop(statement, frame)
            case ast.Return():
                return Jump(statement, self.evaluate(statement.value, frame) if statement.value else Const(None))
            case ast.Break() | ast.Continue():
                return Jump(statement)
            case ast.Assert():
                if not self.holds(statement.test, frame):
                    raise Declined("an assertion in it fails")
            case ast.Delete() if all(getattr(target, "id", "") in frame.variables for target in statement.targets):
                for target in statement.targets:
                    del frame.variables[getattr(target, "id", "")]
            case ast.Pass() | ast.AnnAssign():
                pass
            case _:
                self.obstacle(f"{brief(statement)} cannot be followed")
                if not isinstance(statement, ast.ClassDef):  # the body of a `with` or `try` may make functions
                    self.execute(getattr(statement, "body", ()), frame)
        return None

    def _branch(self, statement: ast.If, frame: Environment) -> Jump | None:
        try:
            chosen = statement.body if self.holds(statement.test, frame) else statement.orelse
        except Declined as reason:  # the site cannot be expanded, but either branch may show that it is one
            self.obstacle(reason)
            jumps = [self.execute(block, frame) for block in (statement.body, statement.orelse)]
            return next((jump for jump in jumps if jump and jump.value and holds_function(jump.value)), None)
        return self.execute(chosen, frame)

    def _loop(self, statement: ast.For, frame: Environment) -> Jump | None:
        for item in self.iterate(statement.iter, frame, any_order=True):
            if statement is self.site:
                self.trace.rounds.append(len(self.trace.steps))
            assign(self, statement.target, item, frame)
            jump = self.execute(statement.body, frame)
            if jump and not isinstance(jump.statement, ast.Continue):
                return jump if isinstance(jump.statement, ast.Return) else None
        return self.execute(statement.orelse, frame)

    def _augmented_assignment(self, statement: ast.AugAssign, frame: Environment) -> None:
        target = statement.target
        old, change = self.evaluate(target, frame), self.evaluate(statement.value, frame)
        if isinstance(self.force(old), Const) and isinstance(target, ast.Name | ast.Attribute):
            result = constants.binary(statement.op, self.plain(old), self.plain(change))
            assign(self, target, constants.lift(result), frame)
        elif isinstance(old, Ref) and isinstance(change, Container) and ast.unparse(statement).startswith("__all__ +="):
            self.trace.steps.append(self.opaque(statement, frame, {statement.value: change}))
        else:
            raise Declined(f"{brief(statement)} changes something that is known only at run time")
