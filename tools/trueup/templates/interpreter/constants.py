"""Operators, string formatting and a few builtins on constants, within limits. Only literals get here, never code."""

from __future__ import annotations

import ast
import math
import operator
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from string import Formatter
from typing import Any

from trueup.editing.edits import Declined
from trueup.templates.values import Abstract, Const, Container

MAX_ITEMS = 1000
MAX_CHARACTERS = 20_000
MAX_BITS = 4096

KINDS: dict[type, type] = {ast.Tuple: tuple, ast.List: list, ast.Set: set}
KINDS |= {ast.ListComp: list, ast.GeneratorExp: list, ast.SetComp: set, ast.DictComp: dict}
_OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: operator.pow,
    ast.LShift: operator.lshift,
    ast.RShift: operator.rshift,
    ast.BitOr: operator.or_,
    ast.BitAnd: operator.and_,
    ast.BitXor: operator.xor,
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
    ast.Invert: operator.invert,
    ast.Not: operator.not_,
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    ast.Is: operator.is_,
    ast.IsNot: operator.is_not,
    ast.In: lambda item, items: item in items,
    ast.NotIn: lambda item, items: item not in items,
}
STRING_METHODS = frozenset(
    {"capitalize", "casefold", "lower", "swapcase", "title", "upper", "format", "join", "replace"}
    | {"lstrip", "rstrip", "strip", "removeprefix", "removesuffix", "partition", "rpartition"}
    | {"rsplit", "split", "splitlines", "startswith", "endswith", "isdigit", "islower", "isupper"}
)
BUILTINS: dict[str, Callable[..., Any]] = {
    f"builtins.{function.__name__}": function
    for function in (abs, bool, chr, float, hex, int, len, max, min, ord, repr, sorted, str)
}
_CONVERSIONS: dict[int, Callable[[Any], Any]] = {
    -1: lambda value: value,
    ord("s"): str,
    ord("r"): repr,
    ord("a"): ascii,
}
# A field that may be padded to a huge width: `%99999d`, `%(n)1000s`, `%*d`.
_WIDE_FIELD = re.compile(r"%(?:\([^)]*\))?[-+ #0.\d]*(?:\d{4}|\*)")


class NotStatic(Declined):
    """An operand is not known, or the operation would raise."""


class TooLarge(Declined):
    def __init__(self) -> None:
        super().__init__(
            f"a constant passes the limit of {MAX_ITEMS:,} items, {MAX_CHARACTERS:,} characters or {MAX_BITS:,} bits"
        )


def lift(value: object) -> Abstract:
    """The interpreter's form of a Python constant."""
    if isinstance(value, dict):
        return Container(dict, list(map(lift, value.values())), list(map(lift, value)))
    if isinstance(value, tuple | list):
        return Container(type(value), list(map(lift, value)))
    if isinstance(value, set | complex) or (isinstance(value, float) and not math.isfinite(value)):
        raise NotStatic("it has no literal")
    return Const(value)


def formatted_values(node: ast.JoinedStr) -> Iterator[ast.FormattedValue]:
    """The fields of an f-string as they are written, with those inside format specifications."""
    for part in node.values:
        if isinstance(part, ast.FormattedValue):
            yield part
            if isinstance(part.format_spec, ast.JoinedStr):
                yield from formatted_values(part.format_spec)


def compute(node: ast.expr, operand: Callable[[ast.expr], Any]) -> Any:
    """The result of an operator, subscript or f-string, given a way to get its operands."""
    match node:
        case ast.JoinedStr():
            return _bounded("".join(compute(part, operand) for part in node.values))
        case ast.Constant():
            return node.value
        case ast.FormattedValue():
            specification = compute(node.format_spec, operand) if node.format_spec else ""
            if re.search(r"\d{4}", specification):  # a huge width
                raise TooLarge
            return call(format, [call(_CONVERSIONS[node.conversion], [operand(node.value)]), specification])
        case ast.UnaryOp():
            return call(_OPERATORS[type(node.op)], [operand(node.operand)])
        case ast.BinOp():
            return binary(node.op, operand(node.left), operand(node.right))
        case ast.Compare():
            values = [operand(part) for part in (node.left, *node.comparators)]
            return all(map(_compare, node.ops, values, values[1:]))
        case ast.Subscript():
            return call(operator.getitem, [operand(node.value), index(node.slice, operand)])
    raise NotStatic("it is no constant")


def index(node: ast.expr, operand: Callable[[ast.expr], Any]) -> Any:
    if isinstance(node, ast.Slice):
        return slice(*(operand(part) if part else None for part in (node.lower, node.upper, node.step)))
    return operand(node)


def _compare(operation: ast.cmpop, left: Any, right: Any) -> bool:
    has_singleton = any(value is None or value is ... or isinstance(value, bool) for value in (left, right))
    if isinstance(operation, ast.Is | ast.IsNot) and not has_singleton:
        raise NotStatic("identity is not known")
    try:
        return bool(_OPERATORS[type(operation)](left, right))
    except TypeError:
        raise NotStatic("it raises") from None


def binary(operation: ast.operator, left: Any, right: Any) -> Any:
    if type(operation) not in _OPERATORS:
        raise NotStatic("it raises")
    counts = [abs(value) for value in (left, right) if isinstance(value, int)]
    sizes = [_size(value) for value in (left, right) if isinstance(value, str | bytes | tuple | list)]
    if isinstance(operation, ast.Mult) and counts and sizes and counts[0] * sizes[0] > MAX_CHARACTERS:
        raise TooLarge
    if isinstance(operation, ast.Pow | ast.LShift) and len(counts) == 2 and right > MAX_BITS:
        raise TooLarge
    if isinstance(operation, ast.Mod) and isinstance(left, str | bytes) and _WIDE_FIELD.search(repr(left)):
        raise TooLarge
    return call(_OPERATORS[type(operation)], [left, right])


def string_method(text: str, name: str, arguments: Sequence[Any], keywords: Mapping[str, Any]) -> Any:
    if name == "format":
        for _, field, specification, _ in call(lambda: list(Formatter().parse(text)), []):
            if "." in (field or "") or re.search(r"\d{4}|\{", specification or ""):  # `{:9999}`, `{:{width}}`
                raise NotStatic("it reads an attribute or pads to an unknown width")
    if len(text) * _size([*arguments, *keywords.values()]) > 100 * MAX_CHARACTERS:
        raise TooLarge
    return call(getattr(text, name), arguments, keywords)


def call(function: Callable[..., Any], arguments: Sequence[Any], keywords: Mapping[str, Any] | None = None) -> Any:
    if function not in (len, sorted) and any(map(_holds_set, arguments)):
        raise NotStatic("the order of a set is not known")
    try:
        return _bounded(function(*arguments, **keywords or {}))
    except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError):
        raise NotStatic("it raises") from None


def _holds_set(value: object) -> bool:
    if isinstance(value, tuple | list | dict):
        return any(map(_holds_set, value.values() if isinstance(value, dict) else value))
    return isinstance(value, set)


def _size(value: object) -> int:
    if isinstance(value, tuple | list | dict):
        return 1 + sum(map(_size, value.items() if isinstance(value, dict) else value))
    return len(value) if isinstance(value, str | bytes) else 1


def _bounded(value: Any) -> Any:
    too_many = isinstance(value, tuple | list) and len(value) > MAX_ITEMS
    if too_many or _size(value) > MAX_CHARACTERS or (isinstance(value, int) and value.bit_length() > MAX_BITS):
        raise TooLarge
    return value
