"""Find a test in a neighbouring module to which PyTorch's convention gives the same file.

Two such tests are caught anyway when they run together. This keeps a run of one from overwriting the other's file.
"""

from __future__ import annotations

import ast
import os
from functools import lru_cache
from pathlib import Path

from trueup.analysis.arguments import bind_call, signature
from trueup.expect.modules import Modules
from trueup.syntax.nodes import Function, last_name


def find_namesake(module: Path, cls: type, method: str, subname: str | None) -> str:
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
    modules, found = Modules(module.parent), []
    for path in sorted(module.parent.glob("*.py")):
        is_candidate = name.casefold() in modules.text(path).casefold() and Path(os.path.realpath(path)) != module
        if is_candidate and (scope := modules.scope(path)):
            classes = [node for node in scope.statements if isinstance(node, ast.ClassDef)]
            found += [(path, node) for node in classes if node.name.casefold() == name.casefold()]
    return found


def _claims(function: ast.AST, cls: type, subname: str | None) -> bool:
    """Tell whether a test calls `assertExpected` with this subname, itself or through a method of `cls`."""
    for call in ast.walk(function):
        if not isinstance(call, ast.Call) or not isinstance(call.func, ast.Attribute):
            continue
        helper = getattr(getattr(cls, call.func.attr, None), "__code__", None)
        if call.func.attr == "assertExpected":
            bound = bind_call(signature("value", "subname"), call)
            given = bound.named.get("subname") if bound else None
        elif helper and "assertExpected" in helper.co_names:
            given = next((keyword.value for keyword in call.keywords if keyword.arg == "subname"), None)
        else:
            continue
        if given is None and not subname:
            return True
        if isinstance(given, ast.Constant) and str(given.value).casefold() == str(subname).casefold():
            return True
    return False
