"""Tell whether a test has the same parameters on every machine, so that an id that is missing here is gone."""

from __future__ import annotations

import ast
import enum
import re
from collections.abc import Iterator, Sequence

import pytest

from trueup.analysis.arguments import bind_call, signature
from trueup.analysis.references import uses_of
from trueup.analysis.scopes import Scope
from trueup.expect.items import classes_of
from trueup.syntax.nodes import Definition, contains, last_name

_COMPUTING = (ast.IfExp, ast.BoolOp, ast.Starred, ast.comprehension, ast.Subscript, ast.JoinedStr)
_READING_METHODS = ("items", "keys", "values", "get", "index")
_PARAMETRIZE = signature("argnames", "argvalues", "indirect", "ids")
_LONGEST_CHAIN = 8  # of variables that name one another


class _ComputedError(Exception):
    """The source does not list the parameters, so another machine may have others."""


def are_spelt_out(items: Sequence[pytest.Item], modules: Sequence[Scope]) -> bool:
    """Tell whether the source lists all the parameters of a test.

    Args:
        items: The collected items of one test function.
        modules: Those that can parametrize it: its own, those of its base classes, and the conftest files.
    """
    listed: dict[str, set[str]] = {}
    try:
        for module in modules:
            for arguments, values, ids in _parametrizations(module, items[0]):
                for argument in arguments:
                    listed.setdefault(argument, set()).update(_listed_words(values, ids, module))
    except _ComputedError:
        return False
    plain_cases = []
    for item in items:
        case = getattr(getattr(item, "callspec", None), "params", {})
        words = {argument: _word_in_id(value) for argument, value in case.items()}
        # A value that shows in the id but is not written in the list, like `sys.platform`, varies with the machine.
        if any(name not in listed or (word is not None and word not in listed[name]) for name, word in words.items()):
            return False
        if None not in words.values():
            plain_cases.append(repr(case))
    return len(set(plain_cases)) == len(plain_cases)  # one that comes twice, as in `["cpu", DEVICE]`, may be computed


def _word_in_id(value: object) -> str | None:
    """Give what a list must hold to spell out this value, or None if pytest's id for it is only its position."""
    if value is None or type(value) in (str, bytes, int, float, bool):
        return _spelling(value)
    name = value.name if isinstance(value, enum.Enum) else getattr(value, "__name__", None)
    if isinstance(name, str):
        return None if name == "<lambda>" else name
    return "" if isinstance(value, enum.Enum | re.Pattern | str | bytes | int | float | complex) else None


def _parametrizations(module: Scope, item: pytest.Item) -> Iterator[tuple[list[str], ast.expr, ast.expr | None]]:
    """Yield the argument names, values and ids of each `parametrize` mark and parametrized fixture of a test."""
    marked = {item.name.partition("[")[0], *(cls.__name__ for cls in classes_of(item))}
    fixtures = set(getattr(item, "fixturenames", ()))
    for scope in (module, *module.definitions()):
        for binding in scope.bindings.get("pytestmark", ()):
            for call in ast.walk(binding.statement):
                if isinstance(call, ast.Call) and last_name(call) == "parametrize":
                    if binding.statement not in module.source.tree.body:
                        raise _ComputedError
                    yield _arguments_of_mark(call)
        node = scope.node
        if not isinstance(node, Definition):
            continue
        if node.name in marked | fixtures and _is_conditional(node, module):
            raise _ComputedError
        if node.name == "pytest_generate_tests" and not fixtures.isdisjoint(_strings(node) or fixtures):
            raise _ComputedError
        for call in (decorator for decorator in node.decorator_list if isinstance(decorator, ast.Call)):
            keywords = {keyword.arg: keyword.value for keyword in call.keywords}
            if last_name(call) == "parametrize" and node.name in marked:
                yield _arguments_of_mark(call)
            elif last_name(call) == "fixture" and "params" in keywords:
                names = _strings(keywords["name"]) if "name" in keywords else [node.name]
                if fixtures.intersection(names):
                    yield names, keywords["params"], keywords.get("ids")


def _is_conditional(node: ast.AST, module: Scope) -> bool:
    return any(isinstance(outer, ast.If | ast.Try | ast.Match) for outer in module.source.ancestors(node))


def _arguments_of_mark(call: ast.Call) -> tuple[list[str], ast.expr, ast.expr | None]:
    bound = bind_call(_PARAMETRIZE, call)
    if not bound or not bound.named.keys() >= {"argnames", "argvalues"}:
        raise _ComputedError
    return _strings(bound.named["argnames"]), bound.named["argvalues"], bound.named.get("ids")


def _strings(node: ast.AST) -> list[str]:
    """The words of the string literals in some code: `"a, b"` and `["a", "b"]` both give `a` and `b`."""
    texts = [each.value for each in ast.walk(node) if isinstance(each, ast.Constant) and isinstance(each.value, str)]
    return [word.strip() for text in texts for word in text.split(",")]


def _listed_words(values: ast.expr, ids: ast.expr | None, module: Scope) -> set[str]:
    """Give the constants and names in the lists of values and ids."""
    function_makes_ids = isinstance(ids, ast.Lambda) or last_name(ids) in ("str", "repr")
    lists = [values] if ids is None or function_makes_ids else [values, ids]
    parts = [part for each in lists for item in _written_out(each, module) for part in ast.walk(item)]
    for part in parts:
        is_computed_id = isinstance(part, ast.keyword) and part.arg == "id" and not isinstance(part.value, ast.Constant)
        unpacks = isinstance(part, ast.Dict) and None in part.keys
        varies = isinstance(part, ast.Name) and _varies(part.id, module)
        if isinstance(part, _COMPUTING) or is_computed_id or unpacks or varies:
            raise _ComputedError
    names = {last_name(part) for part in parts} - {""}
    if function_makes_ids and names - {"pytest", "param"}:  # whatever a name stands for may then show in the id
        raise _ComputedError
    return names | {_spelling(part.value) for part in parts if isinstance(part, ast.Constant)}


def _written_out(node: ast.expr | None, module: Scope, depth: int = 0) -> list[ast.expr]:
    """Reduce a list of parameters to displays and constants: `CASES + list(range(2))` to `["a", "b"]`, `0`, `1`."""
    match node:
        case ast.List() | ast.Tuple() | ast.Set() | ast.Dict():
            return [node]
        case ast.Name(name) if depth < _LONGEST_CHAIN:
            return _written_out(_only_value(name, module), module, depth + 1)
        case ast.BinOp(left, ast.Add(), right):
            return _written_out(left, module, depth) + _written_out(right, module, depth)
        case ast.Call(ast.Name("list" | "sorted"), [inner]):
            return _written_out(inner, module, depth)
        case ast.Call(ast.Name("range"), arguments):
            bounds = [each.value for each in arguments if isinstance(each, ast.Constant) and type(each.value) is int]
            if bounds and len(bounds) == len(arguments):
                return [ast.Constant(number) for number in range(*bounds)]
    raise _ComputedError


def _varies(name: str, module: Scope) -> bool:
    """Tell whether a module computes a variable, or assigns to it more than once or under a condition."""
    if not any(isinstance(binding.node, ast.Name) for binding in module.bindings.get(name, ())):
        return False
    value = module.source.once((_only_value, name), lambda: _only_value(name, module))
    return value is None or contains(value, *_COMPUTING, ast.Call)


def _only_value(name: str, module: Scope) -> ast.expr | None:
    """Give what a name is assigned at the top level, unless anything else could bind or change it."""
    bindings = [each for scope in (module, *module.definitions()) for each in scope.bindings.get(name, ())]
    assignments = [binding for binding in bindings if not isinstance(binding.node, ast.arg)]
    if len(assignments) != 1 or assignments[0].statement not in module.source.tree.body:
        return None
    for use in uses_of(module, name):
        match use.parent.node:
            case ast.Attribute(attr=method) if method not in _READING_METHODS:  # CASES.append(...)
                return None
            case ast.Subscript(value, ctx=ast.Store() | ast.Del()) if value is use.node:  # CASES[0] = ...
                return None
    return assignments[0].value


def _spelling(value: object) -> str:
    return repr(value).lstrip("-")  # in the source, the sign is an operator
