"""Whether an inlined expression still evaluates the arguments of its call once each, and in order."""

from __future__ import annotations

import ast
from collections.abc import Collection, Iterator
from itertools import takewhile

from trueup.analysis.evaluation_order import certain_operands
from trueup.analysis.names import External, Names
from trueup.analysis.scopes import Scope, Source


def is_steady(names: Names, node: ast.AST, scope: Scope) -> bool:
    """Whether no call can change what a name, or an attribute of a module, stands for."""
    if isinstance(node, ast.Name):
        owner = scope.owner(node.id)
        return all(binding.scope is owner for binding in owner.bindings.get(node.id, ()))
    if not isinstance(node, ast.Attribute):
        return False
    module = names.resolve_one(node.value, scope)
    if isinstance(module, Source):
        return all(found.scope is module.scope for found in module.scope.bindings.get(node.attr, ()))
    is_top_level_module = isinstance(module, External) and module.name.isidentifier() and module.name != "sys"
    return is_top_level_module and isinstance(node.value, ast.Name)


def evaluated_first(
    names: Names, scope: Scope, expression: ast.expr, wanted: Collection[ast.AST], trusts_methods: bool
) -> list[ast.AST]:
    """The wanted parts that are sure to be evaluated before anything else that has an effect or could see one.

    With `trusts_methods`, a method is taken to be the same whenever it is looked up.
    """

    def in_order(node: ast.AST) -> Iterator[ast.AST | None]:
        """The wanted parts, with None for each operation."""
        if node in wanted:
            yield node
            return
        holds_wanted = any(part in wanted for part in ast.walk(node))
        if isinstance(node, ast.Constant) or (not holds_wanted and is_steady(names, node, scope)):
            return
        operands = [] if isinstance(node, ast.Dict) and not all(node.keys) else certain_operands(node)
        if trusts_methods and isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute):
            operands[0] = node.func.value
        for operand in operands:
            yield from in_order(operand)
        if not isinstance(node, ast.Tuple | ast.List | ast.Slice) and not (isinstance(node, ast.keyword) and node.arg):
            yield None

    return [part for part in takewhile(bool, in_order(expression)) if part]
