"""Compare a documented type with an annotation. Whatever is not understood agrees with everything."""

from __future__ import annotations

import ast
import builtins
import re
from typing import NamedTuple

from trueup.analysis.names import External
from trueup.analysis.scopes import Binding, Scope
from trueup.docstrings.signatures.signature import CallParameter
from trueup.engine.checker import Context
from trueup.syntax.parser import parse_expression

_SYNONYMS = {
    "integer": "int",
    "string": "str",
    "boolean": "bool",
    "double": "float",
    "dictionary": "dict",
    "function": "callable",
    "func": "callable",
}
# Each kind, with the more general ones that it belongs to.
_KINDS: dict[str, tuple[str, ...]] = {
    **dict.fromkeys(["bool", "int", "float", "complex", "str", "bytes", "path", "callable", "tensor", "iterable"], ()),
    "ndarray": ("iterable", "sequence"),
    "iterator": ("iterable",),
    "collection": ("iterable",),
    "sequence": ("collection", "iterable"),
    "mapping": ("collection", "iterable"),
    "list": ("sequence", "collection", "iterable"),
    "tuple": ("sequence", "collection", "iterable"),
    "set": ("collection", "iterable"),
    "frozenset": ("set", "collection", "iterable"),
    "dict": ("mapping", "collection", "iterable"),
}
_PROMOTIONS = {("int", "float"), ("int", "complex"), ("float", "complex")}
# The `, optional` of `int, optional`, and a final `, default: 3`.
_NOT_TYPES = re.compile(r",?\s*\(?\b(?:optional|required|keyword[- ]only)\b(?!\[)\)?|[,;]?\s*\(?\bdefaults?\b.*")
_MAX_ALIASES = 8


class _Type(NamedTuple):
    kind: str | Scope
    """A key of `_KINDS`, or a class of the project."""
    arguments: tuple[_Choices, ...] = ()


_Choices = list[_Type] | None
"""The members of a union, without None. None itself means that one of them is not understood."""


def mismatches(documented: str, parameter: CallParameter, context: Context) -> bool:
    """Whether the docstring offers a type that the annotation rules out."""
    reader = _TypeReader(context)
    annotated = reader.read(parameter.annotation, parameter.scope, prose=False)
    written = reader.read(_as_expression(documented), parameter.scope, prose=True)
    if parameter.stars or not annotated or not written:
        return False
    unmatched = [one for one in written if not any(reader.agree(one, other) for other in annotated)]
    if len(unmatched) == len(written):
        return True
    return any(all((one.kind, other.kind) not in _PROMOTIONS for other in annotated) for one in unmatched)


def contradicts(documented: str, parameter: CallParameter, context: Context) -> bool:
    """Whether no documented type fits the annotation or, without one, the default."""
    reader = _TypeReader(context)
    expression = _as_expression(documented)
    if not expression or (parameter.annotation and ast.dump(expression) == ast.dump(parameter.annotation)):
        return False
    written = reader.read(expression, parameter.scope, prose=True)
    actual = written and reader.read(parameter.annotation, parameter.scope, prose=False)
    if not parameter.annotation and isinstance(parameter.default, ast.Constant):
        actual = _literal_types([parameter.default])
    if not actual or not written:
        return False
    return not any(reader.agree(a, b) or {a.kind, b.kind} == {"int", "float"} for a in written for b in actual)


def _as_expression(text: str) -> ast.expr | None:
    text = re.sub(r":(?:\w+:)+|[`~]", "", _NOT_TYPES.sub("", text)).strip(" .,")  # without roles such as :class:
    text = re.sub(r"\b(\w+) of (\w+?)s?(?=$|,| or )", r"\1[\2]", text)  # `list of ints` is `list[int]`
    return parse_expression(re.sub(r",?\s+or\s+", " | ", text)) if "\\" not in text else None


def _literal_types(nodes: list[ast.expr]) -> _Choices:
    kinds = [type(node.value).__name__ if isinstance(node, ast.Constant) else "" for node in nodes]
    kinds = [kind for kind in kinds if kind != "NoneType"]
    return [_Type(kind) for kind in kinds] if all(kind in _KINDS for kind in kinds) else None


class _TypeReader:
    def __init__(self, context: Context) -> None:
        self._names = context.names
        self._aliases = 0

    def read(self, node: ast.expr | None, scope: Scope, prose: bool) -> _Choices:
        match node:
            case ast.Constant(value=None):
                return []
            case ast.Constant(value=str(text)) if not prose:
                return self.read(parse_expression(text), scope, prose)
            case ast.Set(elts=choices) if prose:
                return _literal_types(choices)
            case ast.BinOp(op=ast.BitOr()):
                return self._union([node.left, node.right], scope, prose)
            case ast.Subscript(value=ast.Name(id=head) | ast.Attribute(attr=head)):
                parts = node.slice.elts if isinstance(node.slice, ast.Tuple) else [node.slice]
                if head in ("Optional", "Union"):
                    return self._union(parts, scope, prose)
                if head in ("Annotated", "InitVar", "Final", "Required", "NotRequired"):
                    return self._union(parts[:1], scope, prose)
                if head == "Literal":
                    return _literal_types(parts)
                arguments = tuple(self.read(part, scope, prose) for part in parts)
                generic = self.read(node.value, scope, prose)
                return [generic[0]._replace(arguments=arguments)] if generic and len(generic) == 1 else None
            case ast.Name(id=word) | ast.Attribute(attr=word):
                return self._named(node, word, scope, prose)
        return None

    def _union(self, nodes: list[ast.expr], scope: Scope, prose: bool) -> _Choices:
        members = [self.read(node, scope, prose) for node in nodes]
        return None if None in members else [one for member in members for one in member or ()]

    def _named(self, node: ast.expr, word: str, scope: Scope, prose: bool) -> _Choices:
        kind = _SYNONYMS.get(word.lower(), word.lower()) if prose else word.lower()
        if kind in _KINDS and (prose or kind == "tensor"):
            is_dtype = isinstance(node, ast.Attribute) and word in ("double", "float", "int", "bool")
            return None if is_dtype else [_Type(kind)]
        if word in _KINDS and hasattr(builtins, word) and isinstance(node, ast.Name) and not scope.lookup(word):
            return [_Type(kind)]  # without reading the modules behind star imports
        target = self._names.resolve_one(node, scope.deferred())
        if kind in _KINDS and isinstance(target, External):
            return [_Type(kind)]
        if isinstance(target, Binding) and isinstance(target.node, ast.ClassDef):
            cls = target.scope.child(target.node)
            return [_Type(cls)] if all(isinstance(base, Scope) for base in self._names.mro(cls)) else None
        self._aliases += 1
        if isinstance(target, Binding) and self._aliases <= _MAX_ALIASES:
            return self.read(target.value, target.scope, prose=False)
        return None

    def agree(self, first: _Type, second: _Type) -> bool:
        a, b = first.kind, second.kind
        if isinstance(a, Scope) and isinstance(b, Scope):
            return a in self._names.mro(b) or b in self._names.mro(a)
        if isinstance(a, Scope) or isinstance(b, Scope):  # any class may be callable, iterable and so on
            return any(kind in ("callable", "iterable", "iterator", "sequence", "mapping", "tensor") for kind in (a, b))
        if a != b and a not in _KINDS[b] and b not in _KINDS[a]:
            return False
        if len(first.arguments) != len(second.arguments) or a == "callable":
            return True
        pairs = ((left, right) for left, right in zip(first.arguments, second.arguments, strict=True) if left and right)
        return all(any(self.agree(one, other) for one in left for other in right) for left, right in pairs)
