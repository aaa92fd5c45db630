"""Look at test modules without importing them."""

from __future__ import annotations

import ast
import warnings
from collections.abc import Iterator
from importlib.util import decode_source
from pathlib import Path

from trueup.syntax import nodes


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


def statements(scope: ast.Module | ast.ClassDef | None) -> Iterator[ast.stmt]:
    """Yield the statements of a module or class, if there is one, with those under `if`, `try`, `for` and the like."""
    return nodes.statements(scope.body if scope else ())
