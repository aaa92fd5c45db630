"""The signature of a function as its callers see it: with its overloads, typed keywords and decorators."""

from __future__ import annotations

import ast
import builtins
import re

from trueup.analysis.names import External
from trueup.analysis.scopes import Scope
from trueup.docstrings.signatures.dataclass_fields import typed_dict_keys
from trueup.docstrings.signatures.decorators import decorated
from trueup.docstrings.signatures.signature import ANYTHING, CallSignature, as_written
from trueup.engine.checker import Context
from trueup.syntax.nodes import Function, has_decorator, last_name
from trueup.syntax.parser import parse_expression


def declared_signature(function: Scope, context: Context) -> CallSignature:
    """Without the decorators, which can only add to it, and which may take other files to understand."""
    node, outer = function.node, function.parent
    assert isinstance(node, Function) and outer
    if _may_give_a_callable(function):
        return ANYTHING
    signature = _with_typed_keywords(function, context)
    # Overloads, and a property's accessors, share one name and often one docstring.
    variants = [
        other for other in outer.functions[node.name] if other is not node and (_is_variant(other) or _is_variant(node))
    ]
    named = [as_written(outer.child(other)) for other in variants]
    if not _is_variant(node):
        return signature.widened(*named)
    return signature.widened(*(CallSignature(other.parameters) for other in named))


def function_signature(function: Scope, context: Context) -> CallSignature:
    return decorated(declared_signature(function, context), function, context)


def _is_variant(node: Function) -> bool:
    return has_decorator(node, "overload", "setter", "deleter")


def _may_give_a_callable(function: Scope) -> bool:
    """Whether this is a property or fixture, whose docstring may list the arguments of what it returns."""
    node = function.node
    assert isinstance(node, Function)
    if not has_decorator(node, "property", "cached_property", "fixture"):
        return False
    if node.returns:
        outermost = re.split(r"\W", ast.unparse(node.returns).lower())[0]
        return outermost in ("callable", "type", "object", "any") or outermost not in dir(builtins)
    parts = [part for statement in node.body for part in ast.walk(statement)]
    called = [last_name(part) for part in parts if isinstance(part, ast.Call)]
    makes_object = any(name == "partial" or name.lstrip("_")[:1].isupper() for name in called)
    return makes_object or any(isinstance(part, Function | ast.Lambda) for part in parts)


def _with_typed_keywords(function: Scope, context: Context) -> CallSignature:
    node, outer = function.node, function.parent
    assert isinstance(node, Function) and outer
    signature = as_written(function)
    annotation = node.args.kwarg and node.args.kwarg.annotation
    if isinstance(annotation, ast.Constant) and isinstance(annotation.value, str):
        annotation = parse_expression(annotation.value)
    if not isinstance(annotation, ast.Subscript):
        return signature
    # An annotation may name what is defined further down, so it is looked up as the function's body would.
    if context.names.resolve_one(annotation.value, function) != External("typing.Unpack"):
        return signature
    inner = annotation.slice
    if isinstance(inner, ast.Constant) and isinstance(inner.value, str):
        inner = parse_expression(inner.value) or inner
    return signature._replace(any_keyword=False).widened(typed_dict_keys(inner, function, context))
