"""pytest takes an `assert` apart into temporary variables. These are the cases in which that changes its meaning."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator, Sequence

from trueup.analysis.references import has_match
from trueup.asserts.inference import Inference
from trueup.asserts.safety.side_effects import is_inert
from trueup.editing.edits import Declined
from trueup.syntax.nodes import contains, identifier, position

# `id(`, `ref(`, `WeakSet(`. The lookahead only makes the search faster.
_SEES_TEMPORARIES = re.compile(r"(?=[irpWf])(?:\bid|\bref|proxy|Weak\w+|finalize)\(")
_TAKEN_APART = (ast.BoolOp, ast.UnaryOp, ast.BinOp, ast.Call, ast.Attribute, ast.Compare)
# Code without any of these has no chained comparison and unpacks nothing.
_CHAIN_OR_STAR = re.compile(r"[<>*]|[=!]=|\bi[ns]\b")
_ORDERINGS = (ast.Lt, ast.LtE, ast.Gt, ast.GtE)


def require_faithful_rewriting(values: Inference, operands: Sequence[ast.expr]) -> None:
    """Make sure that the operands of an assertion mean the same inside an `assert` as outside."""
    source, assertion = values.file.source, values.place.node
    assert isinstance(assertion, ast.Call | ast.Assert)
    written = source.segment(assertion)
    if _SEES_TEMPORARIES.search(written) and any(map(_passes_a_temporary, operands)):
        raise Declined(
            "in an `assert`, pytest keeps an intermediate object alive, which `id` or a weak reference can see"
        )
    if not _CHAIN_OR_STAR.search(written) and not has_match(source, "nonlocal ") and not has_match(source, "global "):
        return
    for node, parts in _steps(operands):
        if isinstance(node, ast.Compare) and _is_unsafe_chain(node, values):
            raise Declined("in an `assert`, pytest evaluates the rest of a chained comparison even after a false link")
        _require_no_late_reading(node, parts, values)


def unsafe_chain_operands(values: Inference, test: ast.expr) -> list[ast.expr]:
    """The operands of an asserted chain such as `a < b < f()`, if it must and can be written with `and`."""
    if not isinstance(test, ast.Compare) or not _is_unsafe_chain(test, values):
        return []
    operands = [test.left, *test.comparators]
    can_hoist = len(operands) == 3 and is_inert(values, test.left)
    return operands if can_hoist or all(map(values.is_repeatable, operands[1:-1])) else []


def _is_unsafe_chain(node: ast.Compare, values: Inference) -> bool:
    """Whether the later links of a comparison may raise or act, were they evaluated after a false one."""
    if len(node.ops) == 1:
        return False
    if len(node.ops) == 2 and all(isinstance(operator, _ORDERINGS) for operator in node.ops):
        ends = node.left, node.comparators[1]  # what can be compared with one number can be with another
        return not all(_is_number(end, values) and is_inert(values, end) for end in ends)
    return not (
        all(isinstance(operator, ast.Is | ast.IsNot) for operator in node.ops[1:])
        and all(is_inert(values, part) for part in node.comparators[1:])
    )


def _is_number(node: ast.expr, values: Inference) -> bool:
    return values.type_of(node.operand if isinstance(node, ast.UnaryOp) else node) in ("int", "float")


def _steps(operands: Sequence[ast.expr]) -> Iterator[tuple[ast.expr | None, Sequence[ast.expr]]]:
    """Each operation that pytest evaluates by a statement of its own, with its parts. None is the outermost."""
    yield None, operands
    nodes = list(operands)
    for node in nodes:  # grows
        if isinstance(node, ast.Starred):
            nodes.append(node.value)
        elif isinstance(node, _TAKEN_APART):
            if isinstance(node, ast.Call):
                parts = [node.func, *node.args, *(keyword.value for keyword in node.keywords)]
            else:
                parts = [child for child in ast.iter_child_nodes(node) if isinstance(child, ast.expr)]
            yield node, parts
            nodes += parts


def _require_no_late_reading(node: ast.expr | None, parts: Sequence[ast.expr], values: Inference) -> None:
    """pytest reads the names among an operation's parts, and unpacks `*` and `**`, after evaluating all the others."""
    unpacked = [keyword.value for keyword in getattr(node, "keywords", ()) if not keyword.arg]
    for part in () if isinstance(node, ast.BoolOp) else parts:
        is_unpacked = isinstance(part, ast.Starred) or part in unpacked
        name = part.value if isinstance(part, ast.Starred) else part
        is_shared = isinstance(name, ast.Name) and values.is_shared(name)
        if not (is_shared or is_unpacked):
            continue
        later = (other for other in parts if position(other) > position(part))
        if any(contains(other, ast.Call, ast.Await, ast.Yield, ast.YieldFrom) for other in later):
            if is_shared:
                raise Declined(f"a later call may rebind `{identifier(name)}`, which pytest reads after that call")
            if values.type_of(name) not in ("tuple", "range", "str"):
                raise Declined("a later call may change what `*` or `**` unpacks, which pytest does after that call")


def _passes_a_temporary(operand: ast.expr) -> bool:
    inner = (node for node in ast.walk(operand) if isinstance(node, ast.Call))
    seers = (node for node in inner if _SEES_TEMPORARIES.search(f"{identifier(node.func)}("))
    return any(contains(argument, ast.Call, ast.BinOp) for node in seers for argument in node.args)
