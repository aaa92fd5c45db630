"""Whether evaluating an expression can be noticed, which decides whether a rewrite may move or skip it."""

from __future__ import annotations

import ast
import re
import string
from collections.abc import Iterator, Sequence
from itertools import pairwise

from trueup.analysis.evaluation_order import certain_parts
from trueup.analysis.references import has_match, place_at
from trueup.analysis.scopes import Binding
from trueup.asserts.inference import Inference
from trueup.asserts.safety.overrides import class_of_self
from trueup.editing.edits import Declined
from trueup.syntax.nodes import Definition, Function, block_around, contains, is_literal, last_name, position

_PERCENT_FIELD = re.compile(r"%(?:[-#0 +]*\d*(?:\.\d+)?)(.?)")  # `%-8.3f`, with the `f` as its group
_EMPTY_CONSTRUCTORS = ("object", "list", "tuple", "set", "frozenset", "dict", "str", "bytes")
_PURE_FUNCTIONS = frozenset({"str", "repr", "ascii", "len", "type", "format", "id", "hex", "abs", "round"})
_READING_FUNCTIONS = _PURE_FUNCTIONS | {
    *_EMPTY_CONSTRUCTORS,
    "int",
    "float",
    "sorted",
    "min",
    "max",
    "sum",
    "getattr",
    "map",
}
# `get_name`, `asList`, `to_dict`, `isdigit`, `dumps`, `pformat`, and the methods of strings
_GETTER = re.compile(
    r"(?:get|as|to)[_A-Z]\w+|(?:is|has)\w+|dumps?|p?format\w*|getvalue|tolist|join|split\w*|replace|lower|upper|encode|hex|count|[lr]strip"
)
_MUTATORS = (
    "pop",
    "next",
    "read",
    "recv",
    "write",
    "append",
    "add",
    "remove",
    "update",
    "clear",
    "close",
    "get_nowait",
)
_ITERATING = frozenset(
    {"list", "tuple", "set", "frozenset", "dict", "bytes", "bytearray", "sorted", "min", "max", "sum", "any", "all"}
    | {"map", "filter", "zip", "enumerate", "iter", "islice", "chain", "deque", "Counter"}
)
_PURE_METHODS = frozenset({"format", "decode", "keys", "values", "items", "strip", "item", "max", "min", "size"})
_ACTING = (ast.NamedExpr, ast.Await, ast.Yield, ast.YieldFrom, ast.Starred, ast.comprehension)


def only_reads(values: Inference, node: ast.expr) -> bool:
    """Whether an expression has no side effect, though it may raise."""
    for inner in ast.walk(node):
        if isinstance(inner, _ACTING) or (isinstance(inner, ast.Attribute) and inner.attr in values.file.properties):
            return False
        if isinstance(inner, ast.Call):
            is_pure_method = isinstance(inner.func, ast.Attribute) and inner.func.attr in _PURE_METHODS
            if (
                not is_pure_method
                and ast.unparse(inner.func) != "re.escape"
                and values.builtin(inner.func) not in _PURE_FUNCTIONS
            ):
                return False
    return True


def has_visible_effect(values: Inference, node: ast.expr) -> bool:
    """Whether an expression assigns, suspends, may use up an iterator, or calls what is named for a change."""
    if not all(_is_collection(values, one) for inner in ast.walk(node) for one in _iterated_by(inner)):
        return True
    calls = (inner for inner in ast.walk(node) if isinstance(inner, ast.Call))
    suspends = contains(node, ast.NamedExpr, ast.Await, ast.Yield, ast.YieldFrom)
    return suspends or any(last_name(call).startswith(_MUTATORS) for call in calls)


def _iterated_by(node: ast.AST) -> Sequence[ast.expr]:
    match node:
        case ast.comprehension(_, iterable) | ast.Starred(iterable):
            return [iterable]
        case ast.Compare(_, operators, operands):
            return [one for test, one in zip(operators, operands, strict=True) if isinstance(test, ast.In | ast.NotIn)]
        case ast.Call(ast.Attribute(_, "join"), [iterable]):
            return [iterable]
        case ast.Call(function, arguments) if (name := last_name(function)) in _ITERATING:
            if name in ("min", "max") and len(arguments) > 1:
                return []
            return (
                arguments[1:] if name in ("map", "filter") else arguments if name in ("zip", "chain") else arguments[:1]
            )
    return []


def _is_collection(values: Inference, node: ast.expr) -> bool:
    """Whether going through a value leaves it as it is. An iterator made on the spot is judged by its own source."""
    if isinstance(node, ast.GeneratorExp) or (isinstance(node, ast.Call) and last_name(node) in _ITERATING):
        return True
    if _has_been_read(values, node):
        return True
    origins = map(_value_of, values.scope.lookup(node.id)) if isinstance(node, ast.Name) else ()
    return all(one and (values.type_of(one) or _is_part_or_view(one)) for one in [*origins] or [node])


def _has_been_read(values: Inference, node: ast.expr) -> bool:
    """Whether the function took the length, an item or all the items of a variable or attribute before.

    Then it is no iterator, or one that has nothing left to lose.
    """
    root = node
    while isinstance(root, ast.Attribute):
        root = root.value
    if not isinstance(root, ast.Name) or len(values.scope.lookup(root.id)) > 1:
        return False
    code, path = ast.unparse(node), values.place.path
    if root is not node and values.file.search_function(rf"{re.escape(code)} *=(?!=)", values.place):
        return False
    statements = (one for outer, inner in pairwise(path) for one in _statements_up_to(inner, outer))
    for part in certain_parts([one.value for one in statements if isinstance(one, ast.Assign | ast.Expr)]):
        match part:
            case (
                ast.Call(ast.Name("len" | "list" | "tuple" | "set" | "sorted"), [read])
                | ast.ListComp(_, [ast.comprehension(_, read), *_])
                | ast.Subscript(read)
            ) if position(read) < position(node) and ast.unparse(read) == code:
                return True
    return False


def _statements_up_to(node: ast.AST, parent: ast.AST) -> list[ast.stmt]:
    if not isinstance(node, ast.stmt) or isinstance(node, Definition):
        return []
    block = block_around(node, parent)
    return block[: block.index(node) + 1]


def _value_of(binding: Binding) -> ast.expr | None:
    """What a name is assigned, also in `a, b = [], {}`."""
    match binding.statement:
        case ast.Assign([ast.Tuple(names)], ast.Tuple(parts) as value) if not contains(value, ast.Starred):
            pairs = zip(names, parts, strict=True) if len(names) == len(parts) else ()
            return next((part for name, part in pairs if name is binding.node), None)
    return binding.value


def _is_part_or_view(node: ast.expr) -> bool:
    """`a - b`, `a[1:]`, `a.split()` and `a.keys()`."""
    match node:
        case ast.BinOp() | ast.Subscript(_, ast.Slice()):
            return True
    return isinstance(node, ast.Call) and last_name(node) in ("keys", "values", "items", "split", "splitlines")


def calls_only_getters(values: Inference, node: ast.expr) -> bool:
    """Like `only_reads`, but a property, a comprehension and a method named like a getter are taken to only read."""
    if has_visible_effect(values, node):
        return False
    for call in (inner for inner in ast.walk(node) if isinstance(inner, ast.Call)):
        name = last_name(call)
        is_lookup = name == "get" and call.args  # a queue's `get()` takes an item
        if not (
            is_lookup
            or name in _PURE_METHODS
            or _GETTER.fullmatch(name)
            or values.builtin(call.func) in _READING_FUNCTIONS
        ):
            return False
    return True


def is_inert(
    values: Inference, node: ast.expr | ast.keyword, *, may_be_missing: bool = False, evaluated: Sequence[ast.expr] = ()
) -> bool:
    """Whether an expression neither raises nor has a side effect.

    Args:
        values: What is known at its place.
        node: The expression.
        may_be_missing: Whether an AttributeError or NameError would go unnoticed.
        evaluated: Code that runs anyway, so that an attribute, item or length which it reads is known to exist.
    """
    return _InertnessTest(values, may_be_missing, evaluated).passes(node)


def require_same_order(values: Inference, arguments: list[ast.expr]) -> None:
    """Make sure that arguments which were given by keyword may be evaluated in this order."""
    if arguments != sorted(arguments, key=position) and sum(not is_inert(values, node) for node in arguments) > 1:
        raise Declined("its keyword arguments would be evaluated in another order")


def raised_in(node: ast.AST) -> Iterator[str]:
    """The names of the exceptions that a piece of code raises by a statement of its own."""
    return (last_name(inner.exc) for inner in ast.walk(node) if isinstance(inner, ast.Raise))


class _InertnessTest:
    def __init__(self, values: Inference, may_be_missing: bool, evaluated: Sequence[ast.expr]) -> None:
        self._values = values
        self._file = values.file
        self._may_be_missing = may_be_missing
        self._evaluated = evaluated

    def passes(self, node: ast.expr | ast.keyword) -> bool:
        match node:
            case ast.keyword(name, value):
                return name is not None and self.passes(value)
            case ast.Name():
                return (self._may_be_missing or self._values.is_bound(node)) and not self._values.is_shared(node)
            case ast.Attribute():
                return self._is_plain_attribute(node)
            case ast.Subscript(container, ast.Constant() | ast.Name()):
                return self._repeats_a_lookup(node, container)
            case ast.List(elements) | ast.Tuple(elements):
                return self._all_pass(elements)
            case ast.Set(elements):  # anything else may be unhashable
                return all(map(is_literal, elements))
            case ast.Dict(keys, values):
                return all(map(is_literal, keys)) and self._all_pass(values)
            case ast.Lambda(parameters):
                return self._all_pass([*parameters.defaults, *filter(None, parameters.kw_defaults)])
            case ast.JoinedStr(parts):
                fields = [part for part in parts if isinstance(part, ast.FormattedValue)]
                return not any(field.format_spec for field in fields) and self._can_print([f.value for f in fields])
            case ast.BinOp():
                return self._is_plain_operation(node)
            case ast.Call():
                return self._is_plain_call(node)
        return is_literal(node)

    def _all_pass(self, nodes: Sequence[ast.expr]) -> bool:
        return all(map(self.passes, nodes))

    def _can_print(self, nodes: Sequence[ast.expr]) -> bool:
        return self._all_pass(nodes) and not self._special_method_raises("repr|str|format")

    def _is_plain_attribute(self, node: ast.Attribute) -> bool:
        if not self.passes(node.value):
            return False
        if node.attr in self._file.properties or self._special_method_raises("get|getattr|getattribute"):
            return False
        return self._may_be_missing or self._is_always_there(node) or self._is_evaluated_anyway(node)

    def _is_always_there(self, node: ast.Attribute) -> bool:
        """Whether an attribute is one that the class of `self` defines, or that its `setUp` assigns."""
        cls = class_of_self(node.value.id, self._values.scope) if isinstance(node.value, ast.Name) else None
        if not cls:
            return node.attr == "__class__"
        set_up = (statement for method in cls.functions.get("setUp", ()) for statement in method.body)
        assigned = (ast.unparse(statement.targets[0]) for statement in set_up if isinstance(statement, ast.Assign))
        return node.attr in cls.bindings or f"self.{node.attr}" in assigned

    def _is_evaluated_anyway(self, node: ast.expr) -> bool:
        alike = (part for part in certain_parts(self._evaluated) if type(part) is type(node))
        return ast.dump(node) in map(ast.dump, alike)

    def _repeats_a_lookup(self, node: ast.expr, container: ast.expr) -> bool:
        """Whether `items[0]` or `len(items)` succeeded a moment ago, and nothing has changed `items` since."""
        return (
            self._is_evaluated_anyway(node)
            and all(only_reads(self._values, expression) for expression in self._evaluated)
            and self.passes(container)
            and not has_match(self._file.source, r"def __(?:getitem|missing|len)__\(")
        )

    def _is_plain_operation(self, node: ast.BinOp) -> bool:
        match node:
            case ast.BinOp(ast.Constant(str(template)), ast.Mod(), ast.Tuple(arguments)):
                return self._fits_percent(template, arguments)
            case ast.BinOp(ast.Constant(str(template)), ast.Mod(), argument):
                may_be_tuple = self._values.type_of(argument) in ("", "tuple")
                return not may_be_tuple and self._fits_percent(template, [argument])
            case ast.BinOp(left, ast.Add(), right) if (
                self._values.type_of(left) == self._values.type_of(right) == "str"
            ):
                return self._all_pass([left, right])
            case ast.BinOp(left, ast.Add() | ast.Sub() | ast.Mult(), right):
                return _is_small_number(left) and _is_small_number(right)
        return False

    def _fits_percent(self, template: str, arguments: list[ast.expr]) -> bool:
        kinds = [kind for kind in _PERCENT_FIELD.findall(template) if kind != "%"]
        if len(kinds) != len(arguments) or not self._can_print(arguments):
            return False
        return all(
            kind in ("s", "r", "a") or (kind in ("d", "i") and self._values.type_of(argument) == "int")
            for kind, argument in zip(kinds, arguments, strict=True)
        )

    def _is_plain_call(self, call: ast.Call) -> bool:
        match call:
            case ast.Call(ast.Attribute(ast.Constant(str(template)), "format"), arguments, keywords):
                return _fits_format(template, call) and self._can_print([*arguments, *(k.value for k in keywords)])
            case ast.Call(ast.Attribute(ast.Name("re"), "escape"), [ast.Constant(str())], []):
                return True
            case ast.Call(function, [], []):
                return self._values.builtin(function) in _EMPTY_CONSTRUCTORS
            case ast.Call(function, [argument], []) if self._values.builtin(function) == "len":
                return self._repeats_a_lookup(call, argument)
            case ast.Call(function, [argument], []):
                return self._values.builtin(function) in ("repr", "str", "ascii", "type") and self._can_print(
                    [argument]
                )
        return False

    def _special_method_raises(self, names: str) -> bool:
        """Whether this file has such a special method that raises, other than AttributeError for a missing name."""
        source = self._file.source

        def search() -> bool:
            found = (place_at(source, at.start()).node for at in re.finditer(rf"def __(?:{names})__\(", source.text))
            return any(
                error != "AttributeError" or "get" not in method.name
                for method in found
                if isinstance(method, Function)
                for error in raised_in(method)
            )

        return source.once((_InertnessTest, names), search)


def _is_small_number(node: ast.expr) -> bool:
    """Whether it is a literal with which arithmetic cannot overflow."""
    return is_literal(node) and isinstance(value := ast.literal_eval(node), int | float | complex) and abs(value) < 1e99


def _fits_format(template: str, call: ast.Call) -> bool:
    """Whether `template.format(...)` has an argument for each field, and no field has a format that could fail."""
    try:
        fields = [(name, spec) for _, name, spec, _ in string.Formatter().parse(template) if name is not None]
    except ValueError:
        return False
    automatic = sum(not name for name, _ in fields)
    known = {"", *(keyword.arg for keyword in call.keywords), *(() if automatic else map(str, range(len(call.args))))}
    is_unpacked = None in known
    return not is_unpacked and automatic <= len(call.args) and all(name in known and not spec for name, spec in fields)
