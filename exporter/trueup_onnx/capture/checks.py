"""Recognizes tests in the model's code that only guard a `raise`. The file does not repeat them."""

from __future__ import annotations

import ast
import functools
import linecache
from types import FrameType

from trueup_onnx.capture.fx import is_library

# Python itself handles what these raise, to end a loop or to look elsewhere.
_PROTOCOLS = ("__next__", "__getitem__", "__getattr__")


@functools.lru_cache(32)
def _parse(text: str) -> tuple[ast.AST, ...]:
    try:
        return tuple(ast.walk(ast.parse(text)))
    except (SyntaxError, ValueError):  # the file has changed since it was imported
        return ()


def syntax(path: str) -> tuple[ast.AST, ...]:
    """Every node of a source file, or none if it cannot be read."""
    return _parse("".join(linecache.getlines(path)))


def _spans(first: ast.stmt | ast.expr, last: ast.stmt | ast.expr, line: int) -> bool:
    return first.lineno <= line <= (last.end_lineno or last.lineno)


def _only_raises(body: list[ast.stmt]) -> bool:
    return (
        bool(body)
        and isinstance(body[-1], ast.Raise)
        and all(isinstance(statement, ast.Assign | ast.Expr) for statement in body[:-1])
    )


def passing_answer(path: str, line: int) -> bool | None:
    """If this line is the test of a check, the truth value of its first operand that lets the program go on."""
    for node in syntax(path):
        if not isinstance(node, ast.If | ast.Assert) or not _spans(node.test, node.test, line):
            continue
        if isinstance(node, ast.Assert) or _only_raises(node.orelse):
            answer = True
        elif _only_raises(node.body):
            answer = False
        else:
            return None
        shares_line = (
            statement is not node and statement.lineno == line and not isinstance(statement, ast.Raise)
            for statement in syntax(path)
            if isinstance(statement, ast.stmt)
        )
        if any(shares_line) or any(isinstance(part, ast.NamedExpr) for part in ast.walk(node.test)):
            return None
        test = node.test
        while isinstance(test, ast.BoolOp) or (isinstance(test, ast.UnaryOp) and isinstance(test.op, ast.Not)):
            answer, test = (answer, test.values[0]) if isinstance(test, ast.BoolOp) else (not answer, test.operand)
        return answer
    return None


def may_be_caught(frame: FrameType | None) -> bool:
    """Whether the model might handle an exception raised here. The check is then a branch like any other."""
    while frame is not None and frame.f_code.co_name != "_aot_export_non_strict":
        path, line = frame.f_code.co_filename, frame.f_lineno
        if frame.f_code.co_name in _PROTOCOLS and not is_library(path):
            return True
        for node in () if is_library(path) else syntax(path):
            if isinstance(node, ast.Try) and _spans(node.body[0], node.body[-1], line):
                if not all(_only_raises(handler.body) for handler in node.handlers):
                    return True
            elif isinstance(node, ast.With) and _spans(node, node, line) and "suppress" in ast.unparse(node.items[0]):
                return True
        frame = frame.f_back
    return False
