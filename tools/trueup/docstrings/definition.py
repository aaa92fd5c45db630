"""A function or class with a docstring: what each rule is given."""

from __future__ import annotations

import ast
import re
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
from trueup.docstrings.parsing.sections import TitledText, read_sections
from trueup.docstrings.parsing.titles import LISTS_ARGUMENTS
from trueup.docstrings.signatures.classes import class_extras, class_signature, method_parameters
from trueup.docstrings.signatures.decorators import changes_definition, decorated
from trueup.docstrings.signatures.functions import declared_signature
from trueup.docstrings.signatures.members import is_defined_by_subclass
from trueup.docstrings.signatures.results import is_stub
from trueup.docstrings.signatures.signature import NOTHING, CallSignature, own_method
from trueup.editing.edits import Repair
from trueup.engine.checker import Context, Problem
from trueup.syntax.nodes import Definition, Function, docstring_of, has_decorator, last_line

# A summary such as "Return the sum.", a heading at any depth, or a field.
_SPEAKS_OF_RESULT = re.compile(
    r"(?im)\A\W*(?:return|yield)|^\s*(?:(?:return|yield)s?\s*(?::|$)|[:@](?:return|yield|[ry]type))"
)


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
        if not is_silenced(message.rule, self.scope, at.text):
            span = self.literal.span(at.start, at.end)
            problem = Problem(message, span, self.scope.symbol, at.text, None, help, [last_line(self.literal.node)])
            yield problem.with_repair(fix) if fix else problem

    @cached_property
    def outline(self) -> Outline:
        return Outline(self.literal.value, self.literal.indent)

    @property
    def summary(self) -> DocName:
        """The docstring's first word, where what is missing from it is reported."""
        word = re.search(r"\S+", self.literal.value)
        return (DocName.at(word[0], word.start()) if word else DocName.at("", 0))._replace(text=self.name)

    def sections(self, kind: str) -> list[TitledText]:
        """The sections or fields on `returns`, `yields`, `raises` or `attributes`."""
        return [section for section in self._sections if section.kind == kind]

    @cached_property
    def _sections(self) -> list[TitledText]:
        return list(read_sections(self.outline))

    def speaks_of_result(self) -> bool:
        """Whether the result is described after a fashion: in any such section, or by the summary's "Return ..."."""
        return bool(_SPEAKS_OF_RESULT.search(self.literal.value))

    def skips(self, name: str) -> bool:
        """Whether a name is private, and what is missing from its documentation is not to be reported."""
        is_private = name.startswith("_") and not (name.startswith("__") and name.endswith("__"))
        return is_private and not self.context.options["include-private"]

    @property
    def is_skipped(self) -> bool:
        """Whether this is private, or local to a function. A constructor is as private as its class."""
        if self.scope.parent and isinstance(self.scope.parent.node, Function):
            return not self.context.options["include-private"]
        return self.skips(self.scope.symbol.removesuffix(".__init__").removesuffix(".__new__").rpartition(".")[2])

    @property
    def function(self) -> Scope | None:
        """The function that the docstring speaks for. A class's speaks for an `__init__` that has none of its own."""
        if self.is_class:
            return None if self.partner else own_method(self.scope, "__init__")
        return self.scope

    @property
    def is_public_function(self) -> bool:
        return not self.is_class and not self.is_skipped

    @property
    def is_special(self) -> bool:
        """Whether this is a property or a special method, which users do not call by its name."""
        return self.name.endswith("__") or has_decorator(self.node, "property", "cached_property", "setter")

    @cached_property
    def body_has_the_last_word(self) -> bool:
        """Whether a function's own body decides its result, rather than a decorator or an override."""
        if is_stub(self.scope) or changes_definition(self.scope, self.context):
            return False
        cls = self.scope.parent
        return not (cls and isinstance(cls.node, ast.ClassDef) and is_defined_by_subclass(cls, self.name, self.context))

    @cached_property
    def partner(self) -> DocumentedDefinition | None:
        """A class's constructor, or a constructor's class. The two docstrings may share out the arguments."""
        if self.is_class:
            return self.of(own_method(self.scope, "__init__") or own_method(self.scope, "__new__"), self.context)
        return self.of(self.scope.parent, self.context) if self.name in ("__init__", "__new__") else None

    @cached_property
    def arguments(self) -> ArgumentComparison | None:
        """The documented arguments beside the real ones. None if the docstring lists none."""
        if not LISTS_ARGUMENTS(self.literal.value, self.context):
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
        has_missing = any(name not in documented and name not in elsewhere for name in signature.expected)
        if has_stale or (has_missing and not self.is_skipped):
            if self.is_class:
                signature = class_extras(scope, declared, documented, context)
                if self.sections("returns"):  # a class has no result, so the docstring describes a method too
                    signature = signature.widened(method_parameters(scope))
            else:
                signature = decorated(signature, scope, context)
        return ArgumentComparison(listed, signature, elsewhere, scope, context)

    def _documented_elsewhere(self, signature: CallSignature) -> set[str]:
        names = set(self.outline.attributes) if self.is_class or self.name == "__init__" else set()
        if self.partner:
            names.update(name.text for name in ArgumentList(self.partner.outline, signature.parameters).names())
        return names
