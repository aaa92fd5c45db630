"""Find a test in a neighbouring module to which PyTorch's convention gives the same file.

Two such tests are caught anyway when they run together. This keeps a run of one from overwriting the other's file.
"""

from __future__ import annotations

import ast
import os
from functools import lru_cache
from pathlib import Path

from trueup.expect import sources
from trueup.syntax.nodes import Function, last_name


def find_rival(module: Path, cls: type, method: str, subname: str | None) -> str:
    """Name the other test as `path::Class::method`, or give an empty string."""
    for path, other in _namesakes(module, cls.__name__, module.parent.stat().st_mtime_ns):
        own = [node for node in other.body if isinstance(node, Function)]
        matching = [node for node in own if node.name.casefold() == method.casefold()]
        if matching and _claims(matching[-1], cls, subname):
            return f"{path}::{other.name}::{matching[-1].name}"
        suppliers = {base.__name__ for base in cls.__mro__[1:] if hasattr(base, method)}
        if not matching and method not in vars(cls) and suppliers & set(map(last_name, other.bases)):
            return f"{path}::{other.name}::{method}"
    return ""


@lru_cache(maxsize=64)
def _namesakes(module: Path, name: str, directory_version: int) -> list[tuple[Path, ast.ClassDef]]:
    found = []
    for path in sorted(module.parent.glob("*.py")):
        text = sources.read(path)
        if name.casefold() in text.casefold() and Path(os.path.realpath(path)) != module:
            classes = [node for node in sources.statements(sources.parse(text)) if isinstance(node, ast.ClassDef)]
            found += [(path, node) for node in classes if node.name.casefold() == name.casefold()]
    return found


def _claims(function: ast.AST, cls: type, subname: str | None) -> bool:
    for call in ast.walk(function):
        if not isinstance(call, ast.Call) or not isinstance(call.func, ast.Attribute):
            continue
        given = [keyword.value for keyword in call.keywords if keyword.arg == "subname"]
        if call.func.attr == "assertExpected":
            given += call.args[1:]
        else:
            helper = getattr(getattr(cls, call.func.attr, None), "__code__", None)
            if helper is None or "assertExpected" not in helper.co_names:
                continue
        if not given and not subname:
            return True
        if given and isinstance(given[0], ast.Constant) and str(given[0].value).casefold() == str(subname).casefold():
            return True
    return False
