"""Go through a file's definitions, and pair each docstring with the signature that it describes."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from trueup.analysis.scopes import Scope, Source
from trueup.docstrings.classes import class_extras, class_signature, own_method
from trueup.docstrings.comparison import Comparison
from trueup.docstrings.decorators import decorated
from trueup.docstrings.foreign import ForeignSuppressions
from trueup.docstrings.functions import declared_signature
from trueup.docstrings.literal import DocstringLiteral
from trueup.docstrings.outline import Outline
from trueup.docstrings.signature import NOTHING, Signature
from trueup.docstrings.trigger import docstring_may_list_arguments
from trueup.editing.lines import header_lines
from trueup.engine.checker import Context, Problem
from trueup.syntax.nodes import Definition
from trueup.syntax.source import SourceError


def check_definitions(source: Source, context: Context) -> Iterator[Problem]:
    foreign = ForeignSuppressions(source)
    for scope in source.scope.definitions():
        literal = _docstring(scope)
        if literal and docstring_may_list_arguments(literal.value):
            for problem in _check(scope, literal, context):
                header, *enclosing = _headers(scope)
                if not foreign.silences(problem.message.rule, header, literal.node.end_lineno or 0, enclosing):
                    yield problem


def _docstring(scope: Scope) -> DocstringLiteral | None:
    assert isinstance(scope.node, Definition)
    first = scope.node.body[0]
    if isinstance(first, ast.Expr) and isinstance(first.value, ast.Constant) and isinstance(first.value.value, str):
        return DocstringLiteral(scope.source, first.value)
    return None


def _headers(scope: Scope | None) -> Iterator[range]:
    while scope and isinstance(scope.node, Definition):
        yield header_lines(scope.source, scope.node)
        scope = scope.parent


def _outline(literal: DocstringLiteral, signature: Signature) -> Outline:
    return Outline(literal.value, literal.indent, signature.parameters)


def _check(scope: Scope, literal: DocstringLiteral, context: Context) -> Iterator[Problem]:
    is_class = isinstance(scope.node, ast.ClassDef)
    declared = class_signature(scope, context) if is_class else declared_signature(scope, context)
    signature = declared or NOTHING
    outline = _outline(literal, signature)
    documented = {
        name.text: name.stars for entry in [*outline.entries(), *outline.entries("type")] for name in entry.names
    }
    if not documented:
        return
    elsewhere = set(_documented_by_partner(scope, outline, signature))
    # Decorators and metaclasses only ever excuse, so they are followed only where there is something to excuse.
    unlisted = (p for p in signature.parameters.values() if p.expected and not p.stars and p.name not in documented)
    if not all(signature.accepts(*item) for item in documented.items()) or any(
        p.name not in elsewhere for p in unlisted
    ):
        signature = (
            class_extras(scope, declared, documented, context) if is_class else decorated(signature, scope, context)
        )
    yield from Comparison(scope, literal, outline, signature, elsewhere, context).problems()


def _documented_by_partner(scope: Scope, outline: Outline, signature: Signature) -> Iterator[str]:
    """A class and its constructor may share out the arguments, and a class may list some as attributes."""
    partner = None
    if isinstance(scope.node, ast.ClassDef):
        yield from outline.attributes
        partner = own_method(scope, "__init__") or own_method(scope, "__new__")
    elif getattr(scope.node, "name", "") in ("__init__", "__new__") and scope.parent and scope.parent.parent:
        partner = scope.parent
    if partner and (literal := _docstring(partner)) and docstring_may_list_arguments(literal.value):
        yield from (name.text for entry in _outline(literal, signature).entries() for name in entry.names)


def confirm_only_docstrings_differ(before: Source, after: Source) -> None:
    if _between_docstrings(before) != _between_docstrings(after):
        raise SourceError("a fix would change code outside a docstring")


def _between_docstrings(source: Source) -> list[str]:
    spans = [source.span(literal.node) for scope in source.scope.definitions() if (literal := _docstring(scope))]
    edges = [0, *(edge for span in spans for edge in span), len(source.text)]
    return [source.text[start:end] for start, end in zip(edges[::2], edges[1::2], strict=True)]
