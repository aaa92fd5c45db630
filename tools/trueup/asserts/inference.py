"""What can be told about an expression without running it: its type, and the values of its variables."""

from __future__ import annotations

import ast
import builtins
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import accumulate

from trueup.analysis.names import External
from trueup.analysis.references import Place
from trueup.analysis.scopes import Binding, Scope
from trueup.asserts.file_context import FileContext
from trueup.syntax.nodes import Definition, is_generator, is_literal, statements

_DISPLAYS: dict[type, str] = {
    ast.List: "list",
    ast.ListComp: "list",
    ast.Tuple: "tuple",
    ast.Set: "set",
    ast.SetComp: "set",
    ast.Dict: "dict",
    ast.DictComp: "dict",
    ast.JoinedStr: "str",
}
_RESULTS = {
    **{name: name for name in ("list", "tuple", "set", "frozenset", "dict", "str", "bytes", "int", "float", "range")},
    "sorted": "list",
    "repr": "str",
    "ascii": "str",
    "format": "str",
    "len": "int",
    **dict.fromkeys(["bool", "isinstance", "issubclass", "hasattr", "callable", "all", "any"], "bool"),
}
_BINDS_ONLY_INSIDE = (ast.For, ast.AsyncFor, ast.Match, ast.If, ast.While)  # the last two through `:=`
_NUMBERS = ("int", "float", "complex")  # arithmetic gives the last of its operands' types
_REPEATABLE_LENGTH = 24


class Inference:
    """Answers about the expressions at one place."""

    def __init__(self, file: FileContext, place: Place) -> None:
        self.file = file
        self.place = place
        self.scope = place.scope

    def builtin(self, node: ast.expr) -> str:
        """The name of the builtin that an expression is, or nothing."""
        if isinstance(node, ast.Name) and hasattr(builtins, node.id):
            target = self.file.names.resolve_one(node, self.scope)
            return node.id if target == External(f"builtins.{node.id}") else ""
        return ""

    def origins(self, node: ast.expr) -> list[ast.expr]:
        """What a name is assigned, if plain assignments in this scope are all that bind it. Else the node itself."""
        return (self._variable(node).values if isinstance(node, ast.Name) else []) or [node]

    def _variable(self, name: ast.Name) -> _Variable:
        owner = self.scope.owner(name.id)
        return self.file.once((_Variable, owner, name.id), lambda: _Variable(self.file, owner, name.id))

    def type_of(self, node: ast.expr) -> str:
        """The builtin type that an expression certainly has, or nothing."""
        if not isinstance(node, ast.Name):
            return self._evident_type(node)

        def of_variable() -> str:
            types = {self._evident_type(origin) for origin in self.origins(node)}
            return "int" if self._counts(node) else types.pop() if len(types) == 1 else ""

        return self.file.once(("type", self._variable(node)), of_variable)

    def _evident_type(self, node: ast.expr) -> str:
        match node:
            case ast.Constant(value):
                return type(value).__name__
            case ast.Call(ast.Attribute(ast.Constant(str()), "format" | "join")):
                return "str"
            case ast.Call(function):
                return _RESULTS.get(self.builtin(function)) or self._returned_type(function)
            case ast.BinOp(left, ast.Mod() | ast.Add()) if self._evident_type(left) == "str":
                return "str"
            case ast.UnaryOp(ast.USub() | ast.UAdd(), operand):
                return kind if (kind := self._evident_type(operand)) in _NUMBERS else ""
            case ast.BinOp(left, ast.Add() | ast.Sub() | ast.Mult() | ast.Div() as operator, right):
                kinds = [
                    self._evident_type(right),
                    self._evident_type(left),
                    "float" if isinstance(operator, ast.Div) else "int",
                ]
                return max(kinds, key=_NUMBERS.index) if set(kinds).issubset(_NUMBERS) else ""
        return _DISPLAYS.get(type(node), "")

    def _returned_type(self, callee: ast.expr) -> str:
        """The type of the literal or display in every `return` of a plain function of the project."""
        target = self.file.names.resolve_one(callee, self.scope) if isinstance(callee, ast.Name) else None
        if not (isinstance(target, Binding) and isinstance(function := target.node, ast.FunctionDef)):
            return ""

        def of_returns() -> str:
            if function.decorator_list or is_generator(function) or not isinstance(function.body[-1], ast.Return):
                return ""
            results = [node.value for node in statements(function.body) if isinstance(node, ast.Return)]
            types = {
                type(one.value).__name__ if isinstance(one, ast.Constant) else _DISPLAYS.get(type(one), "")
                for one in results
            }
            return types.pop() if len(types) == 1 else ""

        return self.file.once(("returns", function), of_returns)

    def _counts(self, name: ast.Name) -> bool:
        """Whether a name is only ever the variable of `for name in range(...)`."""
        bindings = self.scope.lookup(name.id)
        return bool(bindings) and all(
            isinstance(loop := binding.statement, ast.For)
            and loop.target is binding.node
            and self._evident_type(loop.iter) == "range"
            for binding in bindings
        )

    def is_repeatable(self, node: ast.expr) -> bool:
        """Whether an expression may be written twice: a short constant, or a name that no call can rebind."""
        if isinstance(node, ast.Name):
            return not self.is_shared(node)
        if node.lineno != node.end_lineno or (node.end_col_offset or 0) - node.col_offset > _REPEATABLE_LENGTH:
            return False
        if isinstance(node, ast.Attribute):
            return (self.file.names.qualified(node, self.scope) or "").startswith(("math.", "cmath."))
        return all(map(is_literal, node.elts)) if isinstance(node, ast.List | ast.Tuple) else is_literal(node)

    def is_shared(self, name: ast.Name) -> bool:
        """Whether another function assigns to a variable, through `global` or `nonlocal`."""
        return self._variable(name).is_shared

    def is_bound(self, name: ast.Name) -> bool:
        """Whether reading a name cannot raise NameError."""
        if not (variable := self._variable(name)).bindings:
            return hasattr(builtins, name.id) or name.id in ("__name__", "__file__")
        return variable.is_bound_at(self.file.source.span(name)[0], self.scope)

    def is_callable(self, node: ast.expr) -> bool:
        """Whether an expression is a function or a class."""
        return isinstance(node, ast.Lambda) or all(
            (isinstance(target, Binding) and isinstance(target.node, Definition))
            or (isinstance(target, External) and callable(getattr(builtins, target.name.removeprefix("builtins."), 0)))
            for target in self.file.names.resolve(node, self.scope)
        )


class _Variable:
    """What holds for a variable, worked out once however often a long function binds and reads it."""

    def __init__(self, file: FileContext, owner: Scope, name: str) -> None:
        self.owner = owner
        self.bindings = owner.bindings.get(name, [])
        self._file = file

    @cached_property
    def values(self) -> list[ast.expr]:
        """What it is assigned, if plain assignments are all that bind it."""
        values = [binding.value for binding in self.bindings if binding.value]
        return values if len(values) == len(self.bindings) else []

    @cached_property
    def is_shared(self) -> bool:
        """Whether another function assigns to it, through `global` or `nonlocal`."""
        return any(binding.scope is not self.owner for binding in self.bindings)

    def is_bound_at(self, offset: int, scope: Scope) -> bool:
        """Whether reading it cannot raise NameError."""
        starts, furthest_ends, has_handler = self._stretches
        if starts and not has_handler and not self.owner.parent and scope.parent:
            return True  # the module has run by the time its functions do
        index = bisect_right(starts, offset)
        return index > 0 and offset < furthest_ends[index - 1]

    @cached_property
    def _stretches(self) -> tuple[list[int], list[int], bool]:
        """The stretches of text in which it is certainly bound, and whether an `except ... as` binds it."""
        source = self.owner.source
        if any(isinstance(binding.statement, ast.Delete) for binding in self.bindings):
            return [], [], False
        handlers = [binding.node for binding in self.bindings if isinstance(binding.node, ast.ExceptHandler)]
        # The end of a handler deletes its name.
        spans = sorted(map(source.span, handlers) if handlers else filter(None, map(self._stretch_of, self.bindings)))
        return [start for start, _ in spans], list(accumulate((end for _, end in spans), max)), bool(handlers)

    def _stretch_of(self, binding: Binding) -> tuple[int, int] | None:
        statement, scope = binding.statement, binding.scope
        assert isinstance(statement, ast.stmt | ast.expr)
        start, end = scope.source.span(statement)
        if isinstance(statement, ast.AnnAssign) and not statement.value:
            return None
        if statement is scope.node or isinstance(statement, _BINDS_ONLY_INSIDE):
            return start + 1, end
        reach = self._file.once(("reach", scope), lambda: dict(_reach(getattr(scope.node, "body", []))))
        is_compound = isinstance(statement, ast.With | ast.AsyncWith | Definition)
        return start + 1 if is_compound else end, scope.source.span(reach[statement])[1]


def _reach(block: Sequence[ast.stmt], last: ast.stmt | None = None) -> Iterator[tuple[ast.AST, ast.stmt]]:
    """Each statement with the last one that cannot run without it. The body of a `with` runs as if it stood outside."""
    for statement in block:
        yield statement, last or block[-1]
        if isinstance(statement, ast.With | ast.AsyncWith):
            yield from _reach(statement.body, last or block[-1])
        elif not isinstance(statement, Definition):
            for part in [statement, *getattr(statement, "handlers", ()), *getattr(statement, "cases", ())]:
                for field in ("body", "orelse", "finalbody"):
                    yield from _reach(getattr(part, field, ()))
