"""The ways to spread a template over lines, made with libcst. Import this late: libcst is slow to load."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import lru_cache

import libcst as cst

from trueup.asserts.rewriting.templates import HOLE, Shape
from trueup.editing.rewrites import code_of


@lru_cache(maxsize=1024)
def forms_of(
    template: str, shapes: tuple[Shape, ...], indent: str, unit: str, opening: tuple[str, ...], closing: tuple[str, ...]
) -> list[str]:
    """A template on more and more lines. `opening` and `closing` are the comments for its first and its last line."""
    return list(_Forms(shapes, indent, unit).of_statement(template, [*opening], [*closing]))


class _Forms:
    def __init__(self, shapes: Sequence[Shape], indent: str, unit: str) -> None:
        self._shapes = shapes
        self._indent = indent
        self._unit = unit

    def _operands_in(self, node: cst.CSTNode) -> list[Shape]:
        return [self._shapes[int(index)] for index in HOLE.findall(code_of(node))]

    def of_statement(self, template: str, opening: list[str], closing: list[str]) -> Iterator[str]:
        parsed = cst.parse_statement(f"{template} pass" if template.startswith("with ") else template)
        match statement := parsed.body[0] if isinstance(parsed, cst.SimpleStatementLine) else parsed:
            case cst.With([item]):
                for form in self._forms(item.item, opening, closing):
                    yield f"with {code_of(item.with_changes(item=form))}:"
            case cst.Assert(test, message) if message:
                for form in self._forms(test, opening, closing):
                    for text in self._forms(message, [], []):
                        yield code_of(statement.with_changes(test=form, msg=text))
            case _:
                field = {cst.Assert: "test", cst.Raise: "exc"}.get(type(statement), "value")
                for form in self._forms(getattr(statement, field), opening, closing):
                    yield code_of(statement.with_changes(**{field: form}))

    def _forms(self, node: cst.BaseExpression, opening: list[str], closing: list[str]) -> Iterator[cst.BaseExpression]:
        """An expression as it is, if that has room for its operands, and then spread over more and more lines."""
        operands = self._operands_in(node)
        is_plain = not (opening or closing or any(one.needs_own_lines for one in operands))
        if is_plain:
            yield node
        if isinstance(node, cst.Call) and not any(one.needs_brackets for one in self._operands_in(node.func)):
            of_callee = [comment for one in self._operands_in(node.func) for comment in one.above + one.after]
            first, *breaks = self._line_breaks(node.args, opening + of_callee, closing)
            pairs = zip(node.args, breaks, strict=True)
            arguments = [argument.with_changes(comma=cst.Comma(whitespace_after=gap)) for argument, gap in pairs]
            if len(arguments) > 1 and is_plain and not any(one.spans_lines for one in operands):
                together = [*node.args[:-1], node.args[-1].with_changes(whitespace_after_arg=breaks[-1])]
                yield node.with_changes(whitespace_before_args=first, args=together)
            yield node.with_changes(whitespace_before_args=first, args=arguments)
        else:
            first, *breaks, last = self._line_breaks(_terms(node), opening, closing)
            yield _split(node, breaks).with_changes(lpar=[cst.LeftParen(first)], rpar=[cst.RightParen(last)])

    def _line_breaks(
        self, parts: Sequence[cst.CSTNode], opening: list[str], closing: list[str]
    ) -> list[cst.ParenthesizedWhitespace]:
        """The breaks before, between and after some parts, holding the comments of their operands."""
        breaks, trailing = [], opening
        for operands in map(self._operands_in, parts):
            breaks.append(self._line_break(trailing, [comment for operand in operands for comment in operand.above]))
            trailing = [comment for operand in operands for comment in operand.after]
        return [*breaks, self._line_break(trailing, closing, is_last=True)]

    def _line_break(self, trailing: list[str], below: list[str], is_last: bool = False) -> cst.ParenthesizedWhitespace:
        inner = cst.SimpleWhitespace(self._indent + self._unit)
        end = cst.TrailingWhitespace()
        if trailing:
            end = cst.TrailingWhitespace(cst.SimpleWhitespace("  "), cst.Comment("  ".join(trailing)))
        lines = [cst.EmptyLine(whitespace=inner, comment=cst.Comment(comment)) for comment in below]
        return cst.ParenthesizedWhitespace(
            end, lines, last_line=cst.SimpleWhitespace(self._indent) if is_last else inner
        )


def _terms(node: cst.BaseExpression) -> list[cst.BaseExpression]:
    """What stands between an expression's outermost operators."""
    if isinstance(node, cst.BooleanOperation):
        return [*(_terms(node.left) if isinstance(node.left, cst.BooleanOperation) else [node.left]), node.right]
    return [node.left, node.comparisons[0].comparator] if isinstance(node, cst.Comparison) else [node]


def _split(node: cst.BaseExpression, breaks: list[cst.ParenthesizedWhitespace]) -> cst.BaseExpression:
    """Put the breaks before the outermost operators."""
    if breaks and isinstance(node, cst.BooleanOperation):
        operator = node.operator.with_changes(whitespace_before=breaks[-1])
        return node.with_changes(left=_split(node.left, breaks[:-1]), operator=operator)
    if breaks and isinstance(node, cst.Comparison):
        return node.with_deep_changes(node.comparisons[0].operator, whitespace_before=breaks[0])
    return node
