"""Which function or class of the project a call runs, as far as names and annotations tell."""

from __future__ import annotations

import ast
from collections.abc import Iterator, Sequence

from trueup.analysis.names import Base
from trueup.analysis.references import Place, references
from trueup.analysis.scopes import Binding, Scope
from trueup.docstrings.signatures.members import is_opaque
from trueup.docstrings.signatures.signature import own_method
from trueup.engine.checker import Context
from trueup.syntax.nodes import Function, identifier, is_none
from trueup.syntax.parser import parse_expression


def constructor_of(definition: Scope, context: Context) -> Scope | None:
    """The function that runs when a function or class is called."""
    return definition if isinstance(definition.node, Function) else _method(context.names.mro(definition), "__init__")


def callee_of(called: ast.expr, scope: Scope, function: Scope, context: Context) -> Scope | None:
    cls = function.parent if function.parent and isinstance(function.parent.node, ast.ClassDef) else None
    match called:
        case ast.Attribute(value=ast.Call(func=ast.Name(id="super"))) if cls:
            return _method(context.names.mro(cls)[1:], called.attr)
        case ast.Attribute(value=ast.Name(id="self" | "cls")) if cls:
            return _method(context.names.mro(cls), called.attr)
        case ast.Name(id="cls") | ast.Attribute(attr="__class__") | ast.Call(func=ast.Name(id="type")) if cls:
            return cls if ast.unparse(called) in ("cls", "self.__class__", "type(self)") else None
        case ast.Attribute(value=ast.Attribute(value=ast.Name(id="self"), attr=attribute)) if cls:
            its_class = _class_of_attribute(cls, attribute, context)
            return its_class and _method(context.names.mro(its_class), called.attr)
        case ast.Attribute(value=owner) if its_class := _class_of(owner, scope, context):
            return _method(context.names.mro(its_class), called.attr)
    return _definition(called, scope, context)


def _class_of(value: ast.expr | None, scope: Scope, context: Context) -> Scope | None:
    """The class of `Client()` or `connect()`, or of a variable that is annotated or bound once to such a call."""
    if isinstance(value, ast.Call):
        called = _definition(value.func, scope, context)
        if called and isinstance(called.node, Function):
            return _annotated_class(called.node.returns, called, context)
        return called
    match scope.lookup(value.id) if isinstance(value, ast.Name) else ():
        case [Binding(node=ast.arg(annotation=named)) | Binding(statement=ast.AnnAssign(annotation=named)) as binding]:
            return _annotated_class(named, binding.scope, context)
        case [Binding(value=ast.Call()) as binding]:
            return _class_of(binding.value, binding.scope, context)
    return None


def _class_of_attribute(cls: Scope, name: str, context: Context) -> Scope | None:
    """The class of `self.name`, if all that the nearest class which sets it says about it agrees."""
    for base in context.names.mro(cls):
        if isinstance(base, Scope) and (classes := set(_classes_given_to(base, name, context))):
            return classes.pop() if len(classes) == 1 else None
    return None


def _classes_given_to(cls: Scope, name: str, context: Context) -> Iterator[Scope | None]:
    assert isinstance(cls.node, ast.ClassDef)
    if getter := own_method(cls, name):
        yield _annotated_class(getattr(getter.node, "returns", None), getter, context)
    for place in references(cls.source, name, cls.source.span(cls.node)):
        match place.parent.node:
            case ast.AnnAssign(target, annotation) if target is place.node and _is_member(place, cls):
                yield _annotated_class(annotation, place.scope.deferred(), context)
            case ast.Assign([target], value) if target is place.node and _is_member(place, cls) and not is_none(value):
                yield _class_of(value, place.scope, context)


def _is_member(place: Place, cls: Scope) -> bool:
    return identifier(place.node.value) == "self" if isinstance(place.node, ast.Attribute) else place.scope is cls


def _annotated_class(annotation: ast.expr | None, scope: Scope, context: Context) -> Scope | None:
    match annotation:
        case ast.Constant(value=str(text)):
            return _annotated_class(parse_expression(text), scope, context)
        case ast.Subscript(ast.Name(id="Optional"), inner) | ast.BinOp(inner, ast.BitOr(), ast.Constant(value=None)):
            return _annotated_class(inner, scope, context)
    found = annotation and _definition(annotation, scope, context)
    return found if found and isinstance(found.node, ast.ClassDef) else None


def _definition(node: ast.expr, scope: Scope, context: Context) -> Scope | None:
    target = context.names.resolve_one(node, scope)
    if isinstance(target, Binding) and isinstance(target.node, Function | ast.ClassDef):
        return target.scope.child(target.node)
    return None


def _method(order: Sequence[Base], name: str) -> Scope | None:
    for base in order:
        if isinstance(base, Scope) and name in base.bindings:
            return own_method(base, name)
        if is_opaque(base):
            break
    return None
