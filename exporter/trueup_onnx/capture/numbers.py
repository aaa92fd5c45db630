"""Keeps `len(x)`, `int(n)`, `float(n)` and `math.sqrt(n)` from turning a dynamic size into the example's number.

Python insists that these return plain numbers, so their names are shadowed in the model's source files for one capture.
"""

from __future__ import annotations

import ast
import builtins
import contextlib
import linecache
import math
import re
import sys
import types
from collections.abc import Callable, Collection, Iterable, Iterator
from typing import Any

import torch

from trueup_onnx.capture.checks import syntax
from trueup_onnx.capture.fx import is_library
from trueup_onnx.errors import Source

_MATH_NAMES = ("sqrt", "log", "log2", "log10", "log1p", "exp", "sin", "cos", "tan", "tanh")
_CONVERSION = re.compile(rf"\b(len|int|float|{'|'.join(_MATH_NAMES)})\(")
_SYMBOLIC = (torch.SymInt, torch.SymFloat)


def _len(x: Any) -> Any:
    return x.shape[0] if isinstance(x, torch.Tensor) and x.ndim else len(x)


class _Conversion(type):
    """Stands for `int` or `float` in calls and in `isinstance`."""

    def __call__(cls, *args: Any, **kwargs: Any) -> Any:
        if len(args) == 1 and isinstance(args[0], torch.Tensor):
            args = (args[0].item(),)
        if len(args) == 1 and isinstance(args[0], _SYMBOLIC):
            convert: Any = torch.sym_int if cls.__base__ is int else torch.sym_float
            return convert(args[0])
        return cls.__bases__[0](*args, **kwargs)

    def __instancecheck__(cls, x: Any) -> bool:
        return isinstance(x, (cls.__bases__[0], torch.SymInt if cls.__base__ is int else torch.SymFloat))


def _on_numbers(name: str) -> Callable[..., Any]:
    """One of `math`'s functions, which for a symbolic number is recorded as the operator of that name."""

    def function(x: Any, *rest: Any) -> Any:
        if not isinstance(x, _SYMBOLIC):
            return getattr(math, name)(x, *rest)
        if name == "sqrt":  # PyTorch can reason about this one
            return torch.sym_sqrt(x)
        result = getattr(torch, name)(torch.scalar_tensor(x, dtype=torch.float64)).item()
        return result / function(*rest) if rest else result  # math.log(x, base)

    return function


_SHADOWS: dict[str, Any] = {
    "len": _len,
    "int": _Conversion("int", (int,), {}),
    "float": _Conversion("float", (float,), {}),
}
_MATH = {name: _on_numbers(name) for name in _MATH_NAMES}
_math_module = types.SimpleNamespace(**{**vars(math), **_MATH, "pow": pow})  # as `torch.export` replaces it

REPLACEMENTS: dict[Callable[..., Any], Callable[..., Any]] = {
    **{getattr(builtins, name): shadow for name, shadow in _SHADOWS.items()},
    **{getattr(math, name): function for name, function in _MATH.items()},
}
"""For each such function, the one to call in its place."""


def _used_as_values(path: str) -> set[str]:
    """The names that a file does more with than call or test for, as in `type(x) is int`, where a shadow would show."""
    harmless: set[ast.AST] = set()
    for node in syntax(path):
        parts = [getattr(node, "annotation", None), getattr(node, "returns", None)]
        if isinstance(node, ast.Call):
            harmless.add(node.func)
            parts += node.args[1:] if isinstance(node.func, ast.Name) and node.func.id == "isinstance" else []
        harmless.update(inner for part in parts if part for inner in ast.walk(part))
    return {node.id for node in syntax(path) if isinstance(node, ast.Name) and node not in harmless}


def converting_files(places: Iterable[Source]) -> set[str]:
    """The user's files in which one of these lines calls such a function."""
    return {x.path for x in places if not is_library(x.path) and _CONVERSION.search(linecache.getline(x.path, x.line))}


@contextlib.contextmanager
def kept_symbolic(paths: Collection[str]) -> Iterator[None]:
    with contextlib.ExitStack() as undo:
        for module in list(sys.modules.values()) if paths else ():
            names = getattr(module, "__dict__", {})
            if names.get("__file__") not in paths or not syntax(names["__file__"]):
                continue
            for name in _SHADOWS.keys() - names.keys() - _used_as_values(names["__file__"]):
                names[name] = _SHADOWS[name]
                undo.callback(names.pop, name)
            for name, value in list(names.items()):
                if value is math or (isinstance(value, types.BuiltinFunctionType) and value in REPLACEMENTS):
                    names[name] = _math_module if value is math else REPLACEMENTS[value]
                    undo.callback(names.__setitem__, name, value)
        yield
