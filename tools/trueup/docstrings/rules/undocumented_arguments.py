from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from trueup.diagnostics import Example, rule
from trueup.engine.checker import Problem, check, on_words
from trueup.syntax.nodes import has_decorator

if TYPE_CHECKING:
    from trueup.docstrings.definition import DocumentedDefinition


@rule(
    "TD014",
    "undocumented-arguments",
    summary="A public function's docstring lists none of its arguments",
    description="""
        A constructor's arguments may be listed by its class instead. Not reported: a method that overrides another, a
        property, a special method other than `__init__` and `__call__`, and a docstring that refers elsewhere for the
        arguments.
        """,
    message="`{owner}` takes {names}, but its docstring lists no arguments",
    help="add a section on its arguments",
    default=False,
    examples=[
        Example(
            bad='''
                def scale(image, factor):
                    """Resize an image."""
                ''',
            good='''
                def scale(image, factor):
                    """Resize an image.

                    Args:
                        image: What to resize.
                        factor: The new width over the old.
                    """
                ''',
        ),
    ],
)
def undocumented_arguments(*, owner: str, names: str) -> None: ...


@check(undocumented_arguments, trigger=on_words("def "))
def find(definition: DocumentedDefinition) -> Iterator[Problem]:
    if definition.is_skipped or not (scope := definition.function):
        return
    if definition.is_special and definition.name not in ("__init__", "__call__"):
        return
    from trueup.docstrings.parsing.argument_list import ArgumentList
    from trueup.docstrings.signatures.dataclass_fields import is_described_in_place
    from trueup.docstrings.signatures.functions import function_signature
    from trueup.docstrings.signatures.members import overridden_methods

    if definition.arguments or (definition.partner and definition.partner.arguments):
        return
    context = definition.context
    signature = function_signature(scope, context)
    listed = ArgumentList(definition.outline, signature.parameters)
    elsewhere = listed.mentioned | (definition.partner or definition).outline.attributes
    names = [
        f"`{name}`"
        for name in signature.expected
        if not (definition.skips(name) or name in elsewhere or is_described_in_place(signature.parameters[name]))
    ]
    if not names or listed.is_template or listed.refers_elsewhere or has_decorator(definition.node, "override"):
        return
    if scope.symbol.endswith(".__init__") or not any(overridden_methods(scope, context)):
        message = undocumented_arguments(owner=definition.name, names=", ".join(names))
        yield from definition.report(message, definition.summary)
