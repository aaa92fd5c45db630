"""Look at test modules without importing them."""

from __future__ import annotations

import ast
import warnings
from collections.abc import Iterator
from importlib.util import decode_source
from pathlib import Path

Function = ast.FunctionDef | ast.AsyncFunctionDef


def read(path: Path) -> str:
    """Give a module's text. One that cannot be read gives text that cannot be parsed."""
    try:
        return decode_source(path.read_bytes())
    except (OSError, SyntaxError, UnicodeError):
        return "?"


def parse(text: str) -> ast.Module | None:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return ast.parse(text)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None


def statements(scope: ast.AST | None) -> Iterator[ast.stmt]:
    """Yield the statements of a module or class, with those under `if`, `try`, `for` and the like."""
    for node in ast.iter_child_nodes(scope) if scope else ():
        if isinstance(node, ast.stmt):
            yield node
        if not isinstance(node, Function | ast.ClassDef | ast.expr):
            yield from statements(node)


def last_name(node: ast.AST) -> str:
    """Give `c` for `c`, `a.b.c` and `a.b.c(...)`."""
    if isinstance(node, ast.Call):
        node = node.func
    return node.attr if isinstance(node, ast.Attribute) else node.id if isinstance(node, ast.Name) else ""
