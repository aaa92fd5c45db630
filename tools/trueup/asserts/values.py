"""What can be told about an expression without running it: its type, and whether evaluating it can be noticed."""

from __future__ import annotations

import ast
import builtins
import re
import string
from collections.abc import Iterable, Iterator, Sequence

from trueup.analysis.names import External
from trueup.analysis.scopes import Binding
from trueup.asserts.classes import class_of_self
from trueup.asserts.places import Place, identifier, place_at
from trueup.asserts.searches import has_match
from trueup.asserts.suite import Suite
from trueup.asserts.variables import Variable
from trueup.syntax.nodes import Comprehension, Definition, Function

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
_CONVERSION = re.compile(r"%(?:[-#0 +]*\d*(?:\.\d+)?)(.?)")
_PURE_FUNCTIONS = frozenset({"str", "repr", "ascii", "len", "type", "format", "id", "hex", "abs", "round"})
_PURE_METHODS = frozenset({"format", "decode", "keys", "values", "items", "strip", "item", "max", "min", "size"})


def is_literal(node: ast.expr) -> bool:
    """Whether an expression is a constant, possibly signed."""
    if isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.USub | ast.UAdd):
        return isinstance(node.operand, ast.Constant) and isinstance(node.operand.value, int | float | complex)
    return isinstance(node, ast.Constant)


def is_none(node: ast.expr | None) -> bool:
    return isinstance(node, ast.Constant) and node.value is None


def contains(node: ast.AST, *kinds: type[ast.AST]) -> bool:
    return any(isinstance(inner, kinds) for inner in ast.walk(node))


class Values:
    """Answers about the expressions at one place."""

    def __init__(self, suite: Suite, place: Place) -> None:
        self._suite = suite
        self._place = place
        self._scope = place.scope

    def builtin(self, node: ast.expr) -> str:
        """The name of the builtin that an expression is, or nothing."""
        if isinstance(node, ast.Name) and hasattr(builtins, node.id):
            target = self._suite.names.resolve_one(node, self._scope)
            return node.id if target == External(f"builtins.{node.id}") else ""
        return ""

    def origins(self, node: ast.expr) -> list[ast.expr]:
        """What a name is assigned, if plain assignments in this scope are all that bind it. Else the node itself."""
        return (self._variable(node).values if isinstance(node, ast.Name) else []) or [node]

    def _variable(self, name: ast.Name) -> Variable:
        return Variable.of(self._suite, name.id, self._scope)

    def type_of(self, node: ast.expr) -> str:
        """The builtin type that an expression certainly has, or nothing."""
        if not isinstance(node, ast.Name):
            return self._evident_type(node)

        def of_variable() -> str:
            types = {self._evident_type(origin) for origin in self.origins(node)}
            return "int" if self._counts(node) else types.pop() if len(types) == 1 else ""

        return self._suite.once(("type", self._variable(node)), of_variable)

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
        bindings = self._scope.lookup(name.id)
        return bool(bindings) and all(
            isinstance(loop := binding.statement, ast.For)
            and loop.target is binding.node
            and self._evident_type(loop.iter) == "range"
            for binding in bindings
        )

    def is_stable(self, node: ast.expr) -> bool:
        """Whether an expression may be written twice: a short constant, or a name that no call can rebind."""
        if isinstance(node, ast.Name):
            return not self.is_shared(node)
        if node.lineno != node.end_lineno or (node.end_col_offset or 0) - node.col_offset > _REPEATABLE_LENGTH:
            return False
        if isinstance(node, ast.Attribute):
            return (self._suite.names.qualified(node, self._scope) or "").startswith(("math.", "cmath."))
        return all(map(is_literal, node.elts)) if isinstance(node, ast.List | ast.Tuple) else is_literal(node)

    def is_shared(self, name: ast.Name) -> bool:
        """Whether another function assigns to a variable, through `global` or `nonlocal`."""
        return self._variable(name).is_shared

    def is_bound(self, name: ast.Name) -> bool:
        """Whether reading a name cannot raise NameError."""
        if not (variable := self._variable(name)).bindings:
            return hasattr(builtins, name.id) or name.id in ("__name__", "__file__")
        return variable.is_bound_at(self._suite.source.span(name)[0], self._scope)

    def is_inert(
        self, node: ast.expr | ast.keyword, *, attributes: bool = False, evaluated: Sequence[ast.expr] = ()
    ) -> bool:
        """Whether evaluating an expression neither raises nor does anything, so that it may be moved or skipped.

        Args:
            node: The expression.
            attributes: Whether an AttributeError or NameError would go unnoticed.
            evaluated: Code that runs anyway, so that an attribute, item or length which it reads is known to exist.
        """

        def inert(*nodes: ast.expr | None) -> bool:
            return all(n is None or self.is_inert(n, attributes=attributes, evaluated=evaluated) for n in nodes)

        def printable(nodes: Iterable[ast.expr]) -> bool:
            return inert(*nodes) and not self._raises_in("__(?:repr|str|format)__")

        match node:
            case ast.keyword(arg, value):
                return bool(arg) and inert(value)
            case ast.Name():
                return (attributes or self.is_bound(node)) and not self.is_shared(node)
            case ast.Attribute(value, attr):
                if not inert(value) or attr in self._suite.properties or self._raises_in("__get(?:attr|attribute)?__"):
                    return False
                return attributes or self._exists(node) or _always_reads(evaluated, node)
            case ast.Subscript(value, ast.Constant() | ast.Name()) | ast.Call(ast.Name("len"), [value], []):
                is_plain = isinstance(node, ast.Subscript) or self.builtin(node.func) == "len"
                is_again = _always_reads(evaluated, node) and all(map(self.changes_nothing, evaluated))
                return is_plain and is_again and inert(value) and not self._defines("__(?:getitem|missing|len)__")
            case ast.List(elements) | ast.Tuple(elements):
                return inert(*elements)
            case ast.Set(elements):
                return all(map(is_literal, elements))
            case ast.Dict(keys, values):
                return all(key and is_literal(key) for key in keys) and inert(*values)
            case ast.Lambda(arguments):
                return inert(*arguments.defaults, *arguments.kw_defaults)
            case ast.JoinedStr(parts):
                fields = [part for part in parts if isinstance(part, ast.FormattedValue)]
                return not any(field.format_spec for field in fields) and printable(field.value for field in fields)
            case ast.BinOp(ast.Constant(str(template)), ast.Mod(), right):
                values = right.elts if isinstance(right, ast.Tuple) else [right]
                return self._fits_percent(template, right, values) and printable(values)
            case ast.BinOp(left, ast.Add(), right) if self.type_of(left) == self.type_of(right) == "str":
                return inert(left, right)
            case ast.BinOp(left, ast.Add() | ast.Sub() | ast.Mult(), right):
                return self._is_small_number(left) and self._is_small_number(right)
            case ast.Call(ast.Attribute(ast.Constant(str(template)), "format"), values, keywords):
                return _fits_format(template, node) and printable([*values, *(k.value for k in keywords)])
            case ast.Call(function, [], []):
                return self.builtin(function) in ("object", "list", "tuple", "set", "frozenset", "dict", "str", "bytes")
            case ast.Call(function, [value], []):
                return self.builtin(function) in ("repr", "str", "ascii", "type") and printable([value])
        return isinstance(node, ast.expr) and is_literal(node)

    def _is_small_number(self, node: ast.expr) -> bool:
        return (
            is_literal(node)
            and isinstance(value := ast.literal_eval(node), int | float | complex)
            and abs(value) < 1e99
        )

    def _fits_percent(self, template: str, right: ast.expr, values: list[ast.expr]) -> bool:
        kinds = [kind for kind in _CONVERSION.findall(template) if kind != "%"]
        if not isinstance(right, ast.Tuple) and self.type_of(right) in ("", "tuple"):
            return False  # a tuple would be taken apart
        return len(kinds) == len(values) and all(
            kind in ("s", "r", "a") or (kind in ("d", "i") and self.type_of(value) == "int")
            for kind, value in zip(kinds, values, strict=True)
        )

    def _exists(self, node: ast.Attribute) -> bool:
        """Whether an attribute is one that the class of `self` defines, or that its `setUp` assigns."""
        cls = class_of_self(node.value.id, self._scope) if isinstance(node.value, ast.Name) else None
        if not cls:
            return node.attr == "__class__"
        set_up = (binding.node for binding in cls.bindings.get("setUp", ()) if isinstance(binding.node, Function))
        assignments = (statement for method in set_up for statement in method.body if isinstance(statement, ast.Assign))
        return node.attr in cls.bindings or any(ast.unparse(a.targets[0]) == f"self.{node.attr}" for a in assignments)

    def _defines(self, methods: str) -> bool:
        return has_match(self._suite.source, rf"def {methods}\(")

    def _raises_in(self, methods: str) -> bool:
        """Whether this file has such a special method that raises, other than AttributeError for a missing name."""
        source = self._suite.source

        def search() -> bool:
            definitions = (
                place_at(source, found.start()).node for found in re.finditer(rf"def {methods}\(", source.text)
            )
            return any(
                name != "AttributeError" or "get" not in definition.name
                for definition in definitions
                if isinstance(definition, Function)
                for name in raised_in(definition)
            )

        return self._suite.once(methods, search)

    def changes_nothing(self, node: ast.expr) -> bool:
        """Whether an expression only reads, though it may raise."""
        for inner in ast.walk(node):
            if isinstance(
                inner, ast.NamedExpr | ast.Await | ast.Yield | ast.YieldFrom | ast.Starred | ast.comprehension
            ):
                return False
            if isinstance(inner, ast.Attribute) and inner.attr in self._suite.properties:
                return False
            if isinstance(inner, ast.Call):
                is_method = isinstance(inner.func, ast.Attribute) and inner.func.attr in _PURE_METHODS
                if not is_method and self.builtin(inner.func) not in _PURE_FUNCTIONS:
                    return False
        return True

    def is_callable(self, node: ast.expr) -> bool:
        """Whether an expression is a function or a class."""
        return isinstance(node, ast.Lambda) or all(
            (isinstance(target, Binding) and isinstance(target.node, Definition))
            or (isinstance(target, External) and callable(getattr(builtins, target.name.removeprefix("builtins."), 0)))
            for target in self._suite.names.resolve(node, self._scope)
        )


def raised_in(node: ast.AST) -> Iterator[str]:
    """The names of the exceptions that a piece of code raises by a statement of its own."""
    for inner in ast.walk(node):
        if isinstance(inner, ast.Raise):
            yield identifier(inner.exc.func if isinstance(inner.exc, ast.Call) else inner.exc)


def _always_reads(expressions: Sequence[ast.expr], wanted: ast.expr) -> bool:
    """Whether the same code is a part of some expressions that no `and`, `if`, lambda or loop can skip."""
    nodes: list[ast.AST] = [*expressions]
    for node in nodes:  # grows
        if type(node) is type(wanted) and ast.dump(node) == ast.dump(wanted):
            return True
        match node:
            case ast.BoolOp(_, [first, *_]) | ast.IfExp(first):
                nodes.append(first)
            case ast.Compare(left, _, [right, *_]):
                nodes += [left, right]
            case _ if isinstance(node, Comprehension):
                nodes.append(node.generators[0].iter)
            case _ if not isinstance(node, ast.Lambda):
                nodes += ast.iter_child_nodes(node)
    return False


def _fits_format(template: str, call: ast.Call) -> bool:
    try:
        fields = [(name, spec) for _, name, spec, _ in string.Formatter().parse(template) if name is not None]
    except ValueError:
        return False
    automatic = sum(not name for name, _ in fields)
    known = {"", *(keyword.arg for keyword in call.keywords), *(() if automatic else map(str, range(len(call.args))))}
    given_plainly = all(keyword.arg for keyword in call.keywords)
    return given_plainly and automatic <= len(call.args) and all(name in known and not spec for name, spec in fields)
