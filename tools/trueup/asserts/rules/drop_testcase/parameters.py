"""Add parameters to a function, with libcst. Import this late: libcst is slow to load."""

from __future__ import annotations

import ast

import libcst as cst

from trueup.analysis.scopes import Source
from trueup.editing.lines import header_lines, line_end
from trueup.editing.rewrites import code_of, parse_concrete
from trueup.syntax.nodes import Function, header_parts


def header_with_parameters(source: Source, function: Function, names: list[str]) -> tuple[str, str]:
    """The old and the new code from a function's `def` on. In both, `pass` stands for the body."""
    start, body = source.span(function)[0], source.span(function.body[0])[0]
    end = line_end(source, header_lines(source, function)[-1])
    old = source.text[start:body] + "pass" if body < end else source.text[start:end] + "\n pass"
    module = parse_concrete(ast.Module([*header_parts(function)], []), old)  # type: ignore[list-item]
    definition = cst.ensure_type(module.body[0], cst.FunctionDef)
    parameters = definition.params.with_changes(params=_extended(list(definition.params.params), names))
    return old, module.with_changes(body=[definition.with_changes(params=parameters)]).code


def _extended(old: list[cst.Param], names: list[str]) -> list[cst.Param]:
    """The new ones come after those without a default, among which are the mocks that `patch` passes."""
    index = sum(parameter.default is None for parameter in old)
    new = [cst.Param(cst.Name(name)) for name in names]
    if index == len(old) > 1 and isinstance(comma := old[-1].comma, cst.Comma):
        between = old[-2].comma  # one parameter on each line
        if "#" not in code_of(comma) + code_of(cst.ensure_type(between, cst.Comma)):
            old[-1] = old[-1].with_changes(comma=between)
            new = [parameter.with_changes(comma=between) for parameter in new]
            new[-1] = new[-1].with_changes(comma=comma)
    return [*old[:index], *new, *old[index:]]
