"""Recognizes tests in the model's code that only guard a `raise`. The file does not repeat them."""

from __future__ import annotations

import ast
import contextlib
import dis
import functools
import linecache
from collections.abc import Iterator
from types import FrameType

from trueup_onnx.model_code import is_library
from trueup_onnx.torch_internals import frames

# Python itself handles what these raise, to end a loop or to look elsewhere.
_PROTOCOLS = {"__next__": StopIteration, "__getitem__": IndexError, "__getattr__": AttributeError}
_TESTING = ("COMPARE_OP", "POP_JUMP", "TO_BOOL")
_OTHER_TESTS = (ast.Compare, ast.IfExp, ast.BoolOp, ast.Not, ast.In, ast.NotIn, ast.comprehension, ast.Lambda)
_POP_EXCEPT = dis.opmap["POP_EXCEPT"]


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


def is_check(node: ast.AST) -> bool:
    """Whether a statement does nothing but raise for some inputs."""
    only_raises = isinstance(node, ast.If) and not node.orelse and _only_raises(node.body)
    return (isinstance(node, ast.Assert) or only_raises) and not any(
        isinstance(x, ast.NamedExpr) for x in ast.walk(node)
    )


def _answers(test: ast.expr, answer: bool) -> Iterator[bool]:
    if isinstance(test, ast.UnaryOp) and isinstance(test.op, ast.Not):
        yield from _answers(test.operand, not answer)
    elif isinstance(test, ast.BoolOp):
        yield from (each for operand in test.values for each in _answers(operand, answer))
    else:
        yield answer


@functools.lru_cache(1024)
def _check_at(nodes: tuple[ast.AST, ...], line: int) -> ast.If | ast.Assert | None:
    for node in nodes:
        if isinstance(node, ast.If | ast.Assert) and _spans(node.test, node.test, line):
            others = (x for x in nodes if isinstance(x, ast.stmt) and x is not node and not isinstance(x, ast.Raise))
            return node if is_check(node) and all(each.lineno != line for each in others) else None
    return None


def is_check_at(path: str, line: int) -> bool:
    return _check_at(syntax(path), line) is not None


def passing_answer(path: str, line: int) -> bool | None:
    """If this line is the test of a check, and one truth value of all its operands passes it, that value."""
    check = _check_at(syntax(path), line)
    answers = set(_answers(check.test, isinstance(check, ast.Assert))) if check else set()
    return answers.pop() if len(answers) == 1 else None


def is_one_comparison(frame: FrameType) -> bool:
    """Whether the check that a frame runs passes only if what it asks now has the answer that it has in the example."""
    check, step = _check_at(syntax(frame.f_code.co_filename), frame.f_lineno), frames.instruction(frame)
    if check is None or not isinstance(check.test, ast.Compare) or not step or not step.opname.startswith(_TESTING):
        return False
    if any(isinstance(x, _OTHER_TESTS) for x in ast.walk(check.test) if x is not check.test):
        return False
    # Of two shapes that must be equal, every size must be. Of two that must differ, any one may.
    must_differ = isinstance(check.test.ops[0], ast.NotEq if isinstance(check, ast.Assert) else ast.Eq)
    return not must_differ and (len(check.test.ops) == 1 or isinstance(check, ast.Assert))


def follows_test_of_type(path: str, line: int) -> bool:
    """Whether the innermost test around a line looks at a value's class."""
    around = [x for x in syntax(path) if isinstance(x, ast.If | ast.Assert) and _spans(x, x, line)]
    names = (part.id for part in ast.walk(around[-1].test) if isinstance(part, ast.Name)) if around else ()
    return not {"isinstance", "type"}.isdisjoint(names)


def may_handle(frame: FrameType) -> bool:
    """Whether this frame may go on after some exception, so that a check under it is a branch like any other."""
    return handles(frame, None)


def handles(frame: FrameType, kind: type[BaseException] | None) -> bool:
    """Whether the model's code in this frame would go on after such an exception at its present line."""
    code = frame.f_code
    if is_library(code.co_filename) or code.co_filename == contextlib.__file__:
        return False
    if code.co_name in _PROTOCOLS and (kind is None or issubclass(kind, _PROTOCOLS[code.co_name])):
        return True
    if _POP_EXCEPT not in code.co_code[::2]:
        return False
    if not syntax(code.co_filename):
        return True
    for caught in _handlers(syntax(code.co_filename), code.co_firstlineno, frame.f_lineno):
        classes = [_class_named(each, frame) for each in getattr(caught, "elts", [caught])]
        if kind is None or any(issubclass(kind, each) for each in classes):
            return True
    return False


@functools.lru_cache(1024)
def _handlers(nodes: tuple[ast.AST, ...], first_line: int, line: int) -> list[ast.expr | None]:
    """What is caught around a line, within its function."""
    found: list[ast.expr | None] = []
    for node in nodes:
        if getattr(node, "lineno", 0) < first_line:
            continue
        if isinstance(node, ast.Try) and _spans(node.body[0], node.body[-1], line):
            found += [handler.type for handler in node.handlers if not _only_raises(handler.body)]
        elif isinstance(node, ast.With) and _spans(node.body[0], node.body[-1], line):
            calls = (item.context_expr for item in node.items)
            found += [
                x
                for call in calls
                if isinstance(call, ast.Call) and "suppress" in ast.unparse(call.func)
                for x in call.args
            ]
    return found


def _class_named(name: ast.expr | None, frame: FrameType) -> type:
    """An exception class, or the base of all if the name is missing or not that of a global one."""
    first, *rest = ast.unparse(name).split(".") if name else [""]
    found = frame.f_globals.get(first, frame.f_builtins.get(first))
    for attribute in rest:
        found = getattr(found, attribute, None)
    return found if isinstance(found, type) else BaseException
