from __future__ import annotations

import ast
from collections.abc import Iterator
from typing import TYPE_CHECKING

from trueup.diagnostics import Example, rule
from trueup.docstrings.parsing.titles import LISTS_ARGUMENTS
from trueup.engine.checker import Problem, check

if TYPE_CHECKING:
    from trueup.docstrings.definition import DocumentedDefinition


@rule(
    "TD005",
    "type-mismatch",
    summary="A documented type contradicts the annotation",
    description="""
        Covers arguments and the result. Types are compared by meaning: `list of int`, `List[int]` and
        `Sequence[int] | None` all agree. Built-in types, containers and the project's own classes are compared, and any
        other wording is let pass. There is no fix, since either side may be the wrong one.
        """,
    message="`{name}` is documented as `{documented}`, but annotated as `{annotation}`",
    help="correct the docstring or the annotation",
    default=False,
    examples=[
        Example(
            bad='''
                def wait(seconds: float):
                    """Sleep.

                    Args:
                        seconds (str): For how long.
                    """
                ''',
            good='''
                def wait(seconds: float):
                    """Sleep.

                    Args:
                        seconds (float): For how long.
                    """
                ''',
        ),
    ],
)
def type_mismatch(*, name: str, documented: str, annotation: str) -> None: ...


@check(type_mismatch, trigger=lambda text, context: "->" in text or LISTS_ARGUMENTS(text, context))
def find(definition: DocumentedDefinition) -> Iterator[Problem]:
    from trueup.docstrings.signatures.types import mismatches

    yield from _check_result(definition)
    if not (arguments := definition.arguments):
        return
    for name, parameter in arguments.matches():
        documented = arguments.listed.type_of(name).replace("`", "")
        if documented and parameter.annotation and mismatches(documented, parameter, definition.context):
            message = type_mismatch(name=name.text, documented=documented, annotation=ast.unparse(parameter.annotation))
            yield from definition.report(message, name)


def _check_result(definition: DocumentedDefinition) -> Iterator[Problem]:
    from trueup.docstrings.signatures.results import yields
    from trueup.docstrings.signatures.signature import CallParameter
    from trueup.docstrings.signatures.types import contradicts

    annotation, outer = getattr(definition.node, "returns", None), definition.scope.parent
    for section in definition.sections("returns") if annotation else ():
        assert annotation and outer
        documented = section.type.replace("`", "")
        result = CallParameter("return", outer, annotation)
        if contradicts(documented, result, definition.context) and not yields(definition.scope):
            message = type_mismatch(name="return", documented=documented, annotation=ast.unparse(annotation))
            yield from definition.report(message, section.title._replace(text="return"))
