"""Search the project for a wrapper that shows a definition's docstring, and takes an argument that it does not."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator

from trueup.analysis.scopes import Scope, Source
from trueup.docstrings.decorators import wrapper_additions
from trueup.docstrings.signature import has_decorator
from trueup.engine.checker import Context
from trueup.syntax.nodes import Definition, Function, last_name


def file_that_may_take(argument: str, definition: Scope, context: Context) -> Source | None:
    """A file that hands the definition to other code, or that has a `functools.wraps` wrapper with this argument."""
    assert isinstance(definition.node, Definition) and definition.parent
    name = definition.node.name
    if name in ("__init__", "__new__"):
        name = getattr(definition.parent.node, "name", name)
    uncalled = re.compile(rf"\b{name}\b(?:\s*[,)\]}}]|\.__doc__| as |[ \t]*\n)")
    for source in _files_with(name, uncalled, definition.source, context):
        if any(_hands_over(node, name) for node in ast.walk(source.tree)):
            return source
    for source in _files_with(argument, re.compile(r"wraps\("), definition.source, context):
        for scope in source.scope.definitions():
            is_wrapper = isinstance(scope.node, Function) and has_decorator(scope.node, "wraps")
            if is_wrapper and argument in wrapper_additions(scope, context).parameters:
                return source
    return None


def _files_with(word: str, worth_parsing: re.Pattern[str], own: Source, context: Context) -> Iterator[Source]:
    yield own
    for path in context.project.mentions(word):
        if worth_parsing.search(context.project.text(path) or "") and (source := context.project.load(path)):
            yield source


def _hands_over(node: ast.AST, name: str) -> bool:
    """As in `wrap(name)`, `[name]`, `other = name`, `name.__doc__` and `import name as other`."""
    values: list[ast.expr | None] = []
    match node:
        case ast.alias():
            return node.name == name and node.asname not in (None, name)
        case ast.Call() if last_name(node) not in ("isinstance", "issubclass", "super"):
            values += node.args
        case ast.List() | ast.Tuple() | ast.Set():
            values += node.elts
        case ast.Dict():
            values += node.values
        case ast.keyword() | ast.Assign() | ast.Attribute(attr="__doc__"):
            values.append(node.value)
    return any(isinstance(value, ast.Name | ast.Attribute) and last_name(value) == name for value in values)
