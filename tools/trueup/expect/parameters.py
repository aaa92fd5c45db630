"""Tell whether a test has the same parameters on every machine, so that an id that is missing here is gone."""

from __future__ import annotations

import ast
import enum
import re
from collections.abc import Iterator, Sequence
from functools import lru_cache

import pytest

from trueup.expect import sources
from trueup.expect.items import classes_of
from trueup.syntax.nodes import Function, last_name

_COMPUTED = (ast.IfExp, ast.BoolOp, ast.Starred, ast.comprehension, ast.Subscript, ast.JoinedStr)


def are_spelt_out(items: Sequence[pytest.Item], trees: Sequence[ast.Module]) -> bool:
    """Tell whether the source lists all the parameters of a test.

    Args:
        items: The collected items of one test function.
        trees: The modules that can parametrize it: its own, those of its base classes, and the conftest files.
    """
    first = items[0]
    scopes = {first.name.partition("[")[0], *(cls.__name__ for cls in classes_of(first))}
    fixtures = set(getattr(first, "fixturenames", ()))
    listed: dict[str, set[str]] = {}
    for tree in trees:
        for argument_names, expression in _declarations(tree, scopes, fixtures):
            constants = _constants(expression, tree)
            if constants is None:
                return False
            for name in argument_names:
                listed.setdefault(name, set()).update(constants)
    plain = []
    for item in items:
        values = getattr(getattr(item, "callspec", None), "params", {})
        spelt = {name: _id_spelling(value) for name, value in values.items()}
        # These become ids, so one that is not written in the list, like `sys.platform`, varies with the machine.
        if not all(name in listed and (word is None or word in listed[name]) for name, word in spelt.items()):
            return False
        if None not in spelt.values():
            plain.append(repr(values))
    return len(set(plain)) == len(plain)  # one that comes twice, as in `["cpu", DEVICE]`, may be computed


def _id_spelling(value: object) -> str | None:
    """Give what a list must hold to spell out this value, or None if its id is only its position."""
    if value is None or type(value) in (str, bytes, int, float, bool):
        return _spelling(value)
    name = value.name if isinstance(value, enum.Enum) else getattr(value, "__name__", None)
    if isinstance(name, str):
        return None if name == "<lambda>" else name
    return "" if isinstance(value, enum.Enum | re.Pattern | str | bytes | int | float | complex) else None


def _declarations(
    tree: ast.Module, scopes: set[str], fixtures: set[str]
) -> Iterator[tuple[list[str], ast.expr | None]]:
    """Yield the argument names and the values, or None for values that cannot be seen, of each parametrization."""
    branches = [node for node in ast.walk(tree) if isinstance(node, ast.If | ast.Try | ast.Match)]
    conditional = {node for branch in branches for node in ast.walk(branch)}
    for node in ast.walk(tree):
        if isinstance(node, ast.Assign) and last_name(node.targets[0]) == "pytestmark":
            for call in ast.walk(node.value):
                if isinstance(call, ast.Call) and last_name(call) == "parametrize":
                    yield _parametrization(call) if node in tree.body else ([], None)
        if not isinstance(node, Function | ast.ClassDef):
            continue
        if node in conditional and node.name in scopes | fixtures:
            yield [], None
        if node.name == "pytest_generate_tests" and not fixtures.isdisjoint(_strings(node) or fixtures):
            yield [], None
        for call in node.decorator_list:
            if not isinstance(call, ast.Call):
                continue
            keywords = {keyword.arg: keyword.value for keyword in call.keywords}
            if last_name(call) == "parametrize" and node.name in scopes:
                yield _parametrization(call)
            elif last_name(call) == "fixture" and "params" in keywords:
                name = next(iter(_strings(keywords["name"])), "") if "name" in keywords else node.name
                if name in fixtures:
                    yield [name], _with_ids(keywords["params"], keywords.get("ids"))


def _parametrization(call: ast.Call) -> tuple[list[str], ast.expr | None]:
    given = dict(zip(("argnames", "argvalues"), call.args, strict=False))
    given |= {keyword.arg or "": keyword.value for keyword in call.keywords}
    if "argnames" not in given or "argvalues" not in given:
        return [], None
    return _strings(given["argnames"]), _with_ids(given["argvalues"], given.get("ids"))


def _with_ids(values: ast.expr, ids: ast.expr | None) -> ast.expr:
    if ids is None:
        return values
    is_function = isinstance(ids, ast.Lambda) or last_name(ids) in ("str", "repr")
    return ast.FormattedValue(values, -1, None) if is_function else ast.BinOp(values, ast.Add(), ids)


def _strings(node: ast.AST) -> list[str]:
    texts = [each.value for each in ast.walk(node) if isinstance(each, ast.Constant) and isinstance(each.value, str)]
    return [word.strip() for text in texts for word in text.split(",")]


def _constants(node: ast.expr | None, tree: ast.Module, depth: int = 0, *, printed: bool = False) -> set[str] | None:
    """Give the constants and names in a list that is written out, or None if the list is computed.

    Args:
        node: The list.
        tree: Its module.
        depth: How many variables have been followed.
        printed: Whether a function makes the ids, so that any value can show in them.
    """
    if isinstance(node, ast.FormattedValue):
        return _constants(node.value, tree, depth, printed=True)
    if isinstance(node, ast.Name) and depth < 8:
        return _constants(_only_value(node.id, tree), tree, depth + 1, printed=printed)
    if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Add):
        left, right = (_constants(side, tree, depth, printed=printed) for side in (node.left, node.right))
        return None if left is None or right is None else left | right
    if isinstance(node, ast.Call) and last_name(node) == "range":
        bounds = [each.value for each in node.args if isinstance(each, ast.Constant) and type(each.value) is int]
        return set(map(_spelling, range(*bounds))) if bounds and len(bounds) == len(node.args) else None
    if isinstance(node, ast.Call) and last_name(node) in ("list", "sorted") and len(node.args) == 1:
        return _constants(node.args[0], tree, depth, printed=printed)
    if not isinstance(node, ast.List | ast.Tuple | ast.Set | ast.Dict):
        return None
    parts = list(ast.walk(node))
    ids = [part.value for part in parts if isinstance(part, ast.keyword) and part.arg == "id"]
    if any(isinstance(part, _COMPUTED) for part in parts) or not all(isinstance(id_, ast.Constant) for id_ in ids):
        return None
    if isinstance(node, ast.Dict) and None in node.keys:
        return None
    # A variable may equal a constant of the list here, and something else elsewhere.
    if any(isinstance(part, ast.Name) and _varies(part.id, tree) for part in parts):
        return None
    words = {last_name(part) for part in parts} - {""}
    if printed and words - {"pytest", "param"}:
        return None
    return words | {_spelling(part.value) for part in parts if isinstance(part, ast.Constant)}


@lru_cache(maxsize=256)
def _varies(name: str, tree: ast.Module) -> bool:
    """Tell whether a module computes a variable, or assigns to it more than once or under a condition."""
    statements = [node for node in sources.statements(tree) if isinstance(node, ast.Assign | ast.AnnAssign)]
    if not any(
        isinstance(n, ast.Name) and n.id == name and type(n.ctx) is ast.Store for s in statements for n in ast.walk(s)
    ):
        return False
    value = _only_value(name, tree)
    return value is None or any(isinstance(part, (*_COMPUTED, ast.Call)) for part in ast.walk(value))


def _only_value(name: str, tree: ast.Module) -> ast.expr | None:
    """Give what a name is assigned at the top level, unless anything else could bind or change it."""
    values = []
    for node in ast.walk(tree):
        if isinstance(node, ast.Assign | ast.AnnAssign):
            target = node.targets[0] if isinstance(node, ast.Assign) else node.target
            if isinstance(target, ast.Name) and target.id == name:
                values.append(node.value if node in tree.body else None)
        elif isinstance(node, ast.AugAssign) and last_name(node.target) == name:
            return None
        elif isinstance(node, ast.Attribute | ast.Subscript) and last_name(node.value) == name:
            is_read = isinstance(node, ast.Subscript) and isinstance(node.ctx, ast.Load)
            if not is_read and last_name(node) not in ("items", "keys", "values", "get", "index"):
                return None
        elif isinstance(node, ast.alias) and (node.asname or node.name) == name:
            return None
    return values[0] if len(values) == 1 else None


def _spelling(value: object) -> str:
    return repr(value).lstrip("-")
