"""Keeps a model from telling a symbolic number from the `int`, `float` or `bool` that it stands for."""

from __future__ import annotations

import ast
import contextlib
import functools
import re
from collections.abc import Iterator
from types import CodeType
from typing import Any

import torch

from trueup_onnx.capture import control_flow
from trueup_onnx.capture.checks import syntax
from trueup_onnx.capture.control_flow import session
from trueup_onnx.model_code import is_model_code
from trueup_onnx.torch_internals import frames, shapes
from trueup_onnx.torch_internals.patches import overriding_class

_KINDS = {torch.SymInt: int, torch.SymFloat: float, torch.SymBool: bool}
_READS_NUMBER = re.compile(r"\.shape\b|\.(size|numel|item)\(|\blen\(")


@contextlib.contextmanager
def passing_as_plain() -> Iterator[None]:
    """`isinstance` and `match` also ask an object's `__class__`. To the model's code, that is the plain one."""

    def apparent_class(number: Any) -> type:
        asker = frames.caller(2)
        if asker.f_code.co_name == "__instancecheck__":  # as for `numbers.Integral`
            asker = frames.caller(3)
        if asker.f_globals.get("__name__", "").startswith(("torch.", "trueup_onnx.")):  # by far the most often
            return type(number)
        return _KINDS[type(number)] if is_model_code(asker) or asker.f_code.co_name == "isscalar" else type(number)

    with contextlib.ExitStack() as undo:
        for kind in _KINDS:
            undo.enter_context(overriding_class(kind, apparent_class))
        yield


def note_number(result: Any) -> None:
    """Nothing can answer `type(n)` or `flag is True` for a number, so a function that asks is rewritten."""
    numbers = result if isinstance(result, torch.Size) else [result]
    if not session.running or not any(isinstance(each, shapes.Symbolic) for each in numbers):
        return
    frame = frames.asker()
    if is_model_code(frame) and (question := _asks_identity(frame.f_code)) is not None:
        if isinstance(question, ast.Match):
            control_flow.refuse("a test on a dynamic size is matched against True or False", "use `if`")
        session.current().rewrite(frame)


@functools.lru_cache(1024)
def _asks_identity(code: CodeType) -> ast.AST | None:
    """Where a function takes the `type` of what it has read from a size, or compares that with `True` by identity."""
    lines = {line for _, _, line in code.co_lines()}
    nodes = [node for node in syntax(code.co_filename) if getattr(node, "lineno", None) in lines]
    names: set[str] = set()

    def is_number(node: ast.AST) -> bool:
        used = (each.id for each in ast.walk(node) if isinstance(each, ast.Name))
        return bool(_READS_NUMBER.search(ast.unparse(node))) or not names.isdisjoint(used)

    if not any(map(_subject, nodes)):
        return None
    for node in sorted((x for x in nodes if isinstance(x, ast.Assign)), key=lambda x: x.lineno):
        if is_number(node.value):
            names.update(x.id for target in node.targets for x in ast.walk(target) if isinstance(x, ast.Name))
    return next((node for node in nodes if (subject := _subject(node)) and is_number(subject)), None)


def _subject(node: ast.AST) -> ast.expr | None:
    """The `x` in `type(x)`, `x is True`, and `match x` with a `case True`."""
    if isinstance(node, ast.Call) and isinstance(node.func, ast.Name) and node.func.id == "type":
        return node.args[0]
    if isinstance(node, ast.Compare) and isinstance(node.ops[0], ast.Is | ast.IsNot):
        return node.left if isinstance(getattr(node.comparators[0], "value", None), bool) else None
    if isinstance(node, ast.Match):
        patterns = (each for case in node.cases for each in ast.walk(case.pattern))
        return (
            node.subject if any(isinstance(x, ast.MatchSingleton) and x.value is not None for x in patterns) else None
        )
    return None
