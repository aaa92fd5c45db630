"""The signature of a function as its callers see it: with its overloads, typed keywords and decorators."""

from __future__ import annotations

import ast

from trueup.docstrings.decorators import decorated
from trueup.docstrings.records import typed_dict_keys
from trueup.docstrings.signature import Signature, as_written
from trueup.engine.checker import Context
from trueup.engine.names import External
from trueup.engine.scopes import Function, Scope


def declared_signature(function: Scope, context: Context) -> Signature:
    """Without the decorators, which can only add to it, and which may take other files to understand."""
    node, outer = function.node, function.parent
    assert isinstance(node, Function) and outer
    signature = _with_typed_keywords(function, context)
    # Overloads, and a property's accessors, share one name and often one docstring.
    siblings = [binding.node for binding in outer.bindings.get(node.name, ()) if binding.node is not node]
    variants = [
        other for other in siblings if isinstance(other, Function) and (_is_variant(other) or _is_variant(node))
    ]
    named = [as_written(outer.child(other)) for other in variants]
    if not _is_variant(node):
        return signature.widened(*named)
    return signature.widened(*(Signature(other.parameters) for other in named))


def function_signature(function: Scope, context: Context) -> Signature:
    return decorated(declared_signature(function, context), function, context)


def _is_variant(node: Function) -> bool:
    names = (getattr(decorator, "attr", None) or getattr(decorator, "id", None) for decorator in node.decorator_list)
    return any(name in ("overload", "setter", "deleter") for name in names)


def _with_typed_keywords(function: Scope, context: Context) -> Signature:
    node, outer = function.node, function.parent
    assert isinstance(node, Function) and outer
    signature = as_written(function)
    annotation = node.args.kwarg and node.args.kwarg.annotation
    if isinstance(annotation, ast.Constant) and isinstance(annotation.value, str):
        annotation = parse_annotation(annotation.value)
    if not isinstance(annotation, ast.Subscript):
        return signature
    # An annotation may name what is defined further down, so it is looked up as the function's body would.
    if context.names.resolve_one(annotation.value, function) != External("typing.Unpack"):
        return signature
    inner = annotation.slice
    if isinstance(inner, ast.Constant) and isinstance(inner.value, str):
        inner = parse_annotation(inner.value) or inner
    return signature._replace(any_keyword=False).widened(typed_dict_keys(inner, function, context))


def parse_annotation(text: str) -> ast.expr | None:
    try:
        return ast.parse(text.strip(), mode="eval").body if len(text) < 2000 else None
    except (SyntaxError, ValueError, MemoryError):
        return None
