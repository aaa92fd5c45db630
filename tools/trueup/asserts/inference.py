"""What can be told about an expression without running it: its type, and the values of its variables."""

from __future__ import annotations

import ast
import builtins

from trueup.analysis.names import External
from trueup.analysis.references import Place
from trueup.analysis.scopes import Binding
from trueup.asserts.file_context import FileContext
from trueup.asserts.variables import Variable
from trueup.syntax.nodes import Definition, is_literal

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
}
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

    def _variable(self, name: ast.Name) -> Variable:
        return Variable.of(self.file, name.id, self.scope)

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
                return _RESULTS.get(self.builtin(function), "")
            case ast.BinOp(left, ast.Mod() | ast.Add()) if self._evident_type(left) == "str":
                return "str"
        return _DISPLAYS.get(type(node), "")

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
