"""Turn `@skip`, `@skipIf` and `@skipUnless` into marks, with libcst. Import this late: libcst is slow to load."""

from __future__ import annotations

import ast

import libcst as cst

from trueup.analysis.names import Names
from trueup.analysis.scopes import Binding, Scope
from trueup.asserts.assertions import arguments_of
from trueup.asserts.rules.drop_testcase.draft import Draft
from trueup.asserts.rules.drop_testcase.members import words
from trueup.editing.lines import comments_in, indent_unit, indentation
from trueup.editing.rewrites import code_of, parse_concrete
from trueup.syntax.nodes import identifier, is_none, last_line, last_name

_PREDICATES = words("hasattr isinstance issubclass callable bool any all startswith endswith exists")
_OPPOSITES = {
    cst.Equal: cst.NotEqual,
    cst.NotEqual: cst.Equal,
    cst.Is: cst.IsNot,
    cst.IsNot: cst.Is,
    cst.In: cst.NotIn,
    cst.NotIn: cst.In,
}
_VERSION_OPPOSITES = {cst.GreaterThanEqual: cst.LessThan, cst.LessThan: cst.GreaterThanEqual}
_TIGHT_EQUAL = cst.AssignEqual(cst.SimpleWhitespace(""), cst.SimpleWhitespace(""))


def convert_skip(draft: Draft, decorator: ast.Call, name: str) -> None:
    """`name` is the decorator's own, such as `skipIf`."""
    source, wanted = draft.source, ["reason"] if name == "skip" else ["condition", "reason"]
    reason = arguments_of(decorator, wanted, len(wanted))["reason"]
    written = [*decorator.args, *(keyword.value for keyword in decorator.keywords)]
    old = source.segment(decorator)
    line = cst.ensure_type(parse_concrete(decorator, old).body[0], cst.SimpleStatementLine)
    call = cst.ensure_type(cst.ensure_type(line.body[0], cst.Expr).value, cst.Call)
    arguments = [
        _reason(draft, argument, node) if node is reason else _condition(draft, argument, node, name == "skipUnless")
        for argument, node in zip(call.args, written, strict=True)
    ]
    mark = f"{draft.module('pytest', decorator)}.mark.{'skip' if name == 'skip' else 'skipif'}"
    call = call.with_changes(func=cst.parse_expression(mark), args=arguments)

    margin, code = indentation(source, decorator.lineno), code_of(call)
    before = source.text[source.line_starts[decorator.lineno - 1] : source.span(decorator)[0]]
    fits = all(len(line) <= draft.line_length for line in f"{before}{code}".split("\n"))
    is_aligned = "\n" in code and not code.partition("\n")[0].endswith("(")  # under a bracket that has moved
    if (is_aligned or not fits) and not comments_in(source, decorator.lineno, last_line(decorator)):
        code = code_of(_one_on_each_line(call, margin, indent_unit(source)))
    draft.patch(source.span(decorator)[0], old, code)


def _reason(draft: Draft, argument: cst.Arg, node: ast.expr) -> cst.Arg:
    """unittest takes any object for a reason. pytest fails on one that is no string, even if nothing is skipped."""
    value = argument.value
    if is_none(node):
        value = cst.SimpleString('""')
    elif not draft.is_text(node):
        value = cst.Call(cst.Name(draft.builtin("str", node)), [cst.Arg(value)])
    return argument.with_changes(value=value, keyword=cst.Name("reason"), equal=_TIGHT_EQUAL)


def _condition(draft: Draft, argument: cst.Arg, node: ast.expr, is_unless: bool) -> cst.Arg:
    value = argument.value
    if is_unless:
        if not (isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.Not)):
            return argument.with_changes(value=_negated(value, node))
        value, node = cst.ensure_type(value, cst.UnaryOperation).expression, node.operand
    if not _is_boolean(draft.names, node, draft.source.scope_of(node)):  # pytest would evaluate a string as code
        value = cst.Call(cst.Name(draft.builtin("bool", node)), [cst.Arg(value)])
    return argument.with_changes(value=value)


def _one_on_each_line(call: cst.Call, margin: str, unit: str) -> cst.Call:
    def line_break(indent: str) -> cst.ParenthesizedWhitespace:
        return cst.ParenthesizedWhitespace(last_line=cst.SimpleWhitespace(indent))

    indents = [*[margin + unit] * (len(call.args) - 1), margin]
    arguments = [
        argument.with_changes(
            comma=cst.Comma(whitespace_after=line_break(indent)), whitespace_after_arg=cst.SimpleWhitespace("")
        )
        for argument, indent in zip(call.args, indents, strict=True)
    ]
    return call.with_changes(args=arguments, whitespace_before_args=line_break(margin + unit))


def _negated(value: cst.BaseExpression, node: ast.expr) -> cst.BaseExpression:
    if isinstance(value, cst.Comparison) and isinstance(node, ast.Compare) and len(node.ops) == 1:
        (link,) = value.comparisons
        opposites = _OPPOSITES | _VERSION_OPPOSITES if identifier(node.left) == "version_info" else _OPPOSITES
        is_equality = isinstance(node.ops[0], ast.Eq | ast.NotEq)  # a class may define `==` and `!=` apart
        is_plain = not is_equality or isinstance(node.comparators[0], ast.Constant | ast.Tuple)
        if is_plain and (opposite := opposites.get(type(link.operator))) and "\n" not in code_of(value):
            return value.with_changes(comparisons=[link.with_changes(operator=opposite())])
    if isinstance(node, ast.BoolOp | ast.IfExp | ast.Lambda | ast.NamedExpr) and not value.lpar:
        value = value.with_changes(lpar=[cst.LeftParen()], rpar=[cst.RightParen()])
    return cst.UnaryOperation(cst.Not(), value)


def _is_boolean(names: Names, node: ast.expr, scope: Scope, depth: int = 3) -> bool:
    match node:
        case ast.Compare() | ast.UnaryOp(ast.Not()) | ast.Constant(bool()):
            return True
        case ast.BoolOp(_, values):
            return all(_is_boolean(names, value, scope, depth) for value in values)
        case ast.Call():
            return last_name(node) in _PREDICATES
        case ast.Name() | ast.Attribute() if depth:
            return all(
                isinstance(one, Binding) and one.value and _is_boolean(names, one.value, one.scope, depth - 1)
                for one in names.resolve(node, scope)
            )
    return False
