"""A function or class with a docstring: what each rule is given."""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterator
from functools import cached_property

from trueup.analysis.scopes import Scope
from trueup.diagnostics import Message
from trueup.docstrings.arguments import ArgumentComparison
from trueup.docstrings.other_linters import is_silenced
from trueup.docstrings.parsing.argument_list import ArgumentList
from trueup.docstrings.parsing.entries import DocName
from trueup.docstrings.parsing.literal import DocstringLiteral
from trueup.docstrings.parsing.outline import Outline
from trueup.docstrings.parsing.titles import lists_arguments
from trueup.docstrings.signatures.classes import class_extras, class_signature
from trueup.docstrings.signatures.decorators import decorated
from trueup.docstrings.signatures.functions import declared_signature
from trueup.docstrings.signatures.signature import NOTHING, CallSignature, own_method
from trueup.editing.edits import Repair
from trueup.engine.checker import Context, Problem
from trueup.syntax.nodes import Definition, docstring_of, last_line


class DocumentedDefinition:
    def __init__(self, scope: Scope, docstring: ast.Constant, context: Context) -> None:
        assert isinstance(scope.node, Definition)
        self.scope = scope
        self.node = scope.node
        self.name = scope.node.name
        self.is_class = isinstance(scope.node, ast.ClassDef)
        self.literal = DocstringLiteral(scope.source, docstring)
        self.context = context

    @staticmethod
    def of(scope: Scope | None, context: Context) -> DocumentedDefinition | None:
        docstring = docstring_of(scope.node) if scope and isinstance(scope.node, Definition) else None
        return DocumentedDefinition(scope, docstring, context) if scope and docstring else None

    def report(
        self, message: Message, at: DocName, fix: Callable[[], Repair | None] | None = None, help: str = ""
    ) -> Iterator[Problem]:
        """The problem at a word of the docstring, unless a comment silences the same finding of another linter."""
        closing_line = last_line(self.literal.node)
        if not is_silenced(message.rule, self.scope, closing_line):
            span = self.literal.span(at.start, at.end)
            problem = Problem(message, span, self.scope.symbol, at.text, None, help, [closing_line])
            yield problem.with_repair(fix) if fix else problem

    @cached_property
    def outline(self) -> Outline:
        return Outline(self.literal.value, self.literal.indent)

    @cached_property
    def partner(self) -> DocumentedDefinition | None:
        """A class's constructor, or a constructor's class. The two docstrings may share out the arguments."""
        if self.is_class:
            return self.of(own_method(self.scope, "__init__") or own_method(self.scope, "__new__"), self.context)
        return self.of(self.scope.parent, self.context) if self.name in ("__init__", "__new__") else None

    @cached_property
    def arguments(self) -> ArgumentComparison | None:
        """The documented arguments beside the real ones. None if the docstring lists none."""
        if not lists_arguments(self.literal.value):
            return None
        scope, context = self.scope, self.context
        declared = class_signature(scope, context) if self.is_class else declared_signature(scope, context)
        signature = declared or NOTHING
        listed = ArgumentList(self.outline, signature.parameters)
        documented = {name.text: name.stars for name in [*listed.names(), *listed.names("type")]}
        if not documented:
            return None
        elsewhere = self._documented_elsewhere(signature)
        # Decorators and metaclasses only ever excuse, so they are followed only where there is something to excuse.
        has_stale = not all(signature.accepts(name, stars) for name, stars in documented.items())
        if has_stale or any(name not in documented and name not in elsewhere for name in signature.expected):
            if self.is_class:
                signature = class_extras(scope, declared, documented, context)
            else:
                signature = decorated(signature, scope, context)
        return ArgumentComparison(listed, signature, elsewhere, self.is_class, context)

    def _documented_elsewhere(self, signature: CallSignature) -> set[str]:
        names = set(self.outline.attributes) if self.is_class else set()
        if self.partner:
            names.update(name.text for name in ArgumentList(self.partner.outline, signature.parameters).names())
        return names
