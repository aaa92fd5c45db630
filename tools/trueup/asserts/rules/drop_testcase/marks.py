"""Skips and expected failures."""

from __future__ import annotations

import ast
import re

import libcst as cst

from trueup.analysis.scopes import Scope
from trueup.asserts.assertions import arguments_of
from trueup.asserts.rules.drop_testcase.draft import Draft, Drafts, is_text
from trueup.asserts.rules.drop_testcase.hierarchy import Hierarchy
from trueup.asserts.rules.drop_testcase.members import Member
from trueup.editing.lines import comments_in, indent_unit, indentation
from trueup.editing.rewrites import code_of
from trueup.syntax.nodes import Definition, Function, has_decorator, identifier, is_none, last_line, last_name

_MARKS = ("unittest.skip", "unittest.skipIf", "unittest.skipUnless", "unittest.expectedFailure")
_PREDICATES = (
    "hasattr",
    "isinstance",
    "issubclass",
    "callable",
    "bool",
    "any",
    "all",
    "startswith",
    "endswith",
    "exists",
)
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
_HANDLES_SKIPS = re.compile(r"(?:except\b|[rR]aises\(|suppress\().*\bSkipTest\b")


def convert_marks(hierarchy: Hierarchy, drafts: Drafts) -> None:
    for member in hierarchy.members:
        # On another method, unittest's decorator raises SkipTest when that is called, which pytest understands.
        for owner in (member.node, *(method for method in member.methods if method.name.startswith("test"))):
            for decorator in owner.decorator_list:
                if (name := hierarchy.dotted(decorator, member)) in _MARKS:
                    _require_same_effect(hierarchy, member, owner, name)
                    _convert_decorator(drafts[member.source], decorator, name.removeprefix("unittest."))
        if "SkipTest" in member.text:
            _convert_raises(hierarchy, drafts[member.source], member)
    for use in hierarchy.inherited_uses_of("skipTest"):
        if not use.call or _may_be_caught(hierarchy, use.member, use.method, use.node):
            raise use.declined("may catch its own `skipTest`, and `pytest.skip` raises no `Exception`")
        if any(caller.name == "tearDown" for caller in hierarchy.callers(use.method, hierarchy.relatives(use.member))):
            raise use.declined("skips in `tearDown`, when pytest has already counted the test")
        draft = drafts[use.member.source]
        draft.replace(use.node, f"{draft.module('pytest', use.node)}.skip")
        as_text(draft, arguments_of(use.call, ["reason"], 1)["reason"])


def as_text(draft: Draft, node: ast.expr) -> None:
    """unittest takes any object for a message, and pytest only a string."""
    if not is_text(node, draft.source.scope_of(node)):
        is_bare_tuple = isinstance(node, ast.Tuple) and not draft.source.segment(node).startswith("(")
        draft.wrap(node, f"{draft.builtin('str', node)}({'(' * is_bare_tuple}", f"{')' * is_bare_tuple})")


def _require_same_effect(hierarchy: Hierarchy, member: Member, owner: Definition, name: str) -> None:
    if isinstance(owner, Function):
        if hierarchy.uses_of(owner.name) and name != "unittest.expectedFailure":
            raise member.declined(f"calls the skipped test `{owner.name}`, and a mark would not skip that call", owner)
        if has_decorator(owner, "staticmethod", "classmethod"):
            raise member.declined(f"has `{name}` on a static or class method", owner)
    if name == "unittest.expectedFailure":
        relatives = hierarchy.relatives(member)
        for use in hierarchy.uses_of("subTest"):
            if use.member in relatives and (owner is member.node or owner in hierarchy.callers(use.method, relatives)):
                raise member.declined("expects a failure in a subtest, which `xfail` does not count", owner)


def _convert_decorator(draft: Draft, decorator: ast.expr, name: str) -> None:
    mark = f"{draft.module('pytest', decorator)}.mark"
    if not isinstance(decorator, ast.Call):
        draft.replace(decorator, f"{mark}.xfail(strict=True)" if name == "expectedFailure" else f"{mark}.skip")
        return
    source, wanted = draft.source, ["reason"] if name == "skip" else ["condition", "reason"]
    given = arguments_of(decorator, wanted, len(wanted))
    written = [*decorator.args, *(keyword.value for keyword in decorator.keywords)]
    scope = source.scope_of(decorator)

    def convert(argument: cst.Arg, node: ast.expr) -> cst.Arg:
        if node is given["reason"]:
            if is_none(node):  # pytest takes that for no reason, and fails
                argument = argument.with_changes(value=cst.SimpleString('""'))
            return argument.with_changes(keyword=cst.Name("reason"), equal=_TIGHT_EQUAL)
        if name == "skipUnless" and not (isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.Not)):
            return argument.with_changes(value=_negated(argument.value, node))
        value = argument.value
        if name == "skipUnless" and isinstance(value, cst.UnaryOperation) and isinstance(node, ast.UnaryOp):
            value, node = value.expression, node.operand
        if not _is_boolean(node, scope):  # pytest would evaluate a string as code
            value = cst.Call(cst.Name(draft.builtin("bool", decorator)), [cst.Arg(value)])
        return argument.with_changes(value=value)

    def change(call: cst.Call) -> cst.Call:
        function = cst.parse_expression(f"{mark}.skip" if name == "skip" else f"{mark}.skipif")
        call = call.with_changes(func=function, args=list(map(convert, call.args, written)))
        margin, code = indentation(source, decorator.lineno), code_of(call)
        fits = all(len(line) <= draft.line_length for line in f"{margin}@{code}".split("\n"))
        is_aligned = "\n" in code and not code.partition("\n")[0].endswith("(")  # under a bracket that has moved
        if (fits and not is_aligned) or comments_in(source, decorator.lineno, last_line(decorator)):
            return call
        return _one_on_each_line(call, margin, indent_unit(source))

    draft.rewrite_call(decorator, change)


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
        is_plain = isinstance(node.comparators[0], ast.Constant | ast.Tuple) or not isinstance(
            node.ops[0], ast.Eq | ast.NotEq
        )
        if is_plain and (opposite := opposites.get(type(link.operator))) and "\n" not in code_of(value):
            return value.with_changes(comparisons=[link.with_changes(operator=opposite())])
    if isinstance(node, ast.BoolOp | ast.IfExp | ast.Lambda | ast.NamedExpr) and not value.lpar:
        value = value.with_changes(lpar=[cst.LeftParen()], rpar=[cst.RightParen()])
    return cst.UnaryOperation(cst.Not(), value)


def _is_boolean(node: ast.expr, scope: Scope, depth: int = 0) -> bool:
    match node:
        case ast.Compare() | ast.UnaryOp(ast.Not()) | ast.Constant(bool()):
            return True
        case ast.BoolOp(_, values):
            return all(_is_boolean(value, scope, depth) for value in values)
        case ast.Call():
            return last_name(node) in _PREDICATES
        case ast.Name(name) if depth < 3 and (bindings := scope.lookup(name)):
            return all(one.value and _is_boolean(one.value, one.scope, depth + 1) for one in bindings)
    return False


def _convert_raises(hierarchy: Hierarchy, draft: Draft, member: Member) -> None:
    """pytest understands `raise SkipTest(...)` too, so one that could be caught just stays."""
    for method in member.methods:
        for statement in member.scope.child(method).statements:
            match statement:
                case ast.Raise(ast.Call(function, [reason], []) as call, None) if not isinstance(reason, ast.Starred):
                    is_skip = hierarchy.dotted(call, member) == "unittest.SkipTest"
                    if is_skip and not _may_be_caught(hierarchy, member, method, statement):
                        keyword = draft.source.span(statement)[0], draft.source.span(function)[1]
                        if "(" not in draft.source.text[slice(*keyword)]:
                            draft.replace_span(*keyword, f"{draft.module('pytest', call)}.skip")
                            as_text(draft, reason)


def _may_be_caught(hierarchy: Hierarchy, member: Member, method: Function, node: ast.AST) -> bool:
    """Whether a handler around a skip, or around a call that leads to it, would catch unittest's and miss pytest's."""
    relatives = hierarchy.relatives(member)
    if any(_HANDLES_SKIPS.search(other.text) for other in relatives):
        return True
    calls = hierarchy.uses_of(*{caller.name for caller in hierarchy.callers(method, relatives)})
    for owner, inner in [(member, node), *((use.member, use.node) for use in calls if use.member in relatives)]:
        for outer in owner.ancestors(inner):
            catchers: list[ast.AST | None] = []
            if isinstance(outer, ast.Try) and inner in outer.body:
                catchers += [handler.type for handler in outer.handlers]
            elif isinstance(outer, ast.With):
                catchers += [item.context_expr for item in outer.items]
            if any(identifier(part) == "Exception" for one in catchers if one for part in ast.walk(one)):
                return True
            inner = outer
    return False
