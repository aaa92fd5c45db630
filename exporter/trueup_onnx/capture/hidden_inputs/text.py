"""Refuses a model that turns a dynamic size or a tensor's contents into text, unless the text cannot matter.

During a capture `f"head_{x.shape[0]}"` is `"head_s0"`, so a lookup would miss for every size. The source shows where
the text goes. It may go into a message, or serve as the key of a cache that the model fills itself.
"""

from __future__ import annotations

import ast
import contextlib
import re
from collections.abc import Callable, Iterator, Mapping
from types import FrameType
from typing import Any

import torch

from trueup_onnx.capture.checks import syntax
from trueup_onnx.model_code import is_library, is_model_code
from trueup_onnx.torch_internals import frames, shapes
from trueup_onnx.torch_internals.patches import patched
from trueup_onnx.torch_internals.tensors import FakeTensor

# As in print(...), logger.info(...), warn_once(...), check_shape(...), ValueError(...) and record_function(...).
_SHOWS_TEXT = re.compile(
    r"(^|[._])(p?print\w*|log(ger|ging)?|warn\w*|debug|info|check\w*|assert\w*|write|record_function|nvtx)($|[._])"
    r"|(Error|Exception|Warning)$"
)
_MAKES_TEXT = re.compile(r"(^|\.)(str|repr|format|join|map|tuple|list|dumps|l?r?strip|replace|lower|upper)$")
# A digit that is no part of a symbol such as s0 or u12.
_NUMBER = re.compile(r"(?<![snu\d])\d")
_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda)


@contextlib.contextmanager
def watching_text(refuse: Callable[[str, str], Any]) -> Iterator[None]:
    def showing(original: Callable[[Any], str]) -> Callable[..., str]:
        def show(value: Any, specification: str = "") -> str:
            if isinstance(value, FakeTensor) or shapes.expression(value).free_symbols:
                if not _is_harmless():
                    what = "a tensor" if isinstance(value, FakeTensor) else "a number that differs between inputs"
                    refuse(f"{what} is turned into text", "compare the number itself, or empty the cache that it keys")
                return original(value)
            return format(shapes.hint(value), specification)

        return show

    with contextlib.ExitStack() as undo:
        for kind in (torch.SymInt, torch.SymFloat, torch.SymBool, FakeTensor):
            show = showing(kind.__repr__)
            undo.enter_context(patched(kind, "__repr__", show))
            undo.enter_context(patched(kind, "__format__", show))
        yield


def _is_harmless() -> bool:
    """Whether the text that is being made now has no effect on the model's results."""
    for frame in frames.stack():
        if frame.f_code.co_filename == __file__ or frame.f_code.co_name in ("__repr__", "__str__", "<genexpr>"):
            continue
        if is_library(frame.f_code.co_filename) or frame.f_globals.get("__name__") in ("logging", "traceback"):
            return True
        if is_model_code(frame) and frame.f_code.co_name != "<listcomp>":
            return _Uses(frame).on_this_line_are_harmless()
    return True


class _Uses:
    """Follows text through the function that a frame runs."""

    def __init__(self, frame: FrameType) -> None:
        self._frame = frame
        self._nodes = syntax(frame.f_code.co_filename)
        self._parents = {child: node for node in self._nodes for child in ast.iter_child_nodes(node)}
        self._followed: set[str] = set()

    def on_this_line_are_harmless(self) -> bool:
        line = self._frame.f_lineno
        here = [x for x in self._nodes if isinstance(x, ast.expr) and x.lineno <= line <= (x.end_lineno or x.lineno)]
        texts = [node for node in here if _makes_text(node)]
        return all(map(self._is_harmless, texts)) if texts else any(_calls(node, _SHOWS_TEXT) for node in here)

    def _is_harmless(self, node: ast.AST) -> bool:
        parent = self._parents[node]
        if isinstance(parent, ast.Raise | ast.Assert) or _calls(parent, _SHOWS_TEXT):
            return True
        if isinstance(parent, ast.Assign | ast.AnnAssign | ast.AugAssign):
            targets = parent.targets if isinstance(parent, ast.Assign) else [parent.target]
            return all(isinstance(target, ast.Name) and self._is_harmless_variable(target) for target in targets)
        if (table := _table_looked_up(parent, node)) is not None:
            return self._is_cache(table)
        passes_on = (ast.FormattedValue, ast.BinOp, ast.Tuple, ast.List, ast.keyword, ast.Attribute, ast.Lambda)
        makes_items = isinstance(parent, ast.GeneratorExp | ast.ListComp)
        is_choice = isinstance(parent, ast.IfExp) and node is not parent.test
        if isinstance(parent, passes_on) or makes_items or is_choice or _makes_text(parent):
            return self._is_harmless(parent)
        return False

    def _is_harmless_variable(self, target: ast.Name) -> bool:
        if target.id in self._followed:
            return True
        self._followed.add(target.id)
        function: ast.AST = target
        while not isinstance(function, _FUNCTIONS) and function in self._parents:
            function = self._parents[function]
        names = (node for node in ast.walk(function) if isinstance(node, ast.Name) and node.id == target.id)
        return all(self._is_harmless(name) for name in names if isinstance(name.ctx, ast.Load))

    def _is_cache(self, table: ast.expr) -> bool:
        """Whether this is a dict with no key that a size could spell."""
        first, *attributes = ast.unparse(table).split(".")
        value = frames.variable(self._frame, first)
        for attribute in attributes:
            value = getattr(value, attribute, None)
        return isinstance(value, Mapping) and not any(_NUMBER.search(str(key)) for key in value)


def _calls(node: ast.AST, pattern: re.Pattern[str]) -> bool:
    return isinstance(node, ast.Call) and bool(pattern.search(ast.unparse(node.func)))


def _makes_text(node: ast.AST) -> bool:
    is_template = isinstance(node, ast.BinOp) and isinstance(getattr(node.left, "value", None), str)
    return isinstance(node, ast.JoinedStr) or is_template or _calls(node, _MAKES_TEXT)


def _table_looked_up(parent: ast.AST, key: ast.AST) -> ast.expr | None:
    """The table in `table[key]`, `key in table` or `table.get(key)`."""
    if isinstance(parent, ast.Subscript) and parent.slice is key:
        return parent.value
    if isinstance(parent, ast.Compare) and parent.left is key and isinstance(parent.ops[0], ast.In | ast.NotIn):
        return parent.comparators[0]
    if isinstance(parent, ast.Call) and isinstance(parent.func, ast.Attribute) and parent.args[:1] == [key]:
        return parent.func.value if parent.func.attr in ("get", "setdefault") else None
    return None
