"""Whether a test can tell that its class was renamed. The name is also in that of all that the class defines."""

from __future__ import annotations

import ast
import re

from trueup.asserts.rules.drop_testcase.hierarchy import WholeHierarchy
from trueup.asserts.rules.drop_testcase.members import Member
from trueup.syntax.nodes import Definition, identifier, last_name

_NAMES = ("__name__", "__qualname__")
# `helper.__qualname__`, a bare `__class__`, and the end of the name in an expected text: `Tests.test_a.<locals>.f`
_QUALIFIED_NAME = re.compile(r"qualname|(?<![.\w\"'])__class__|<locals>|(?:Tests?|Cases?)\\?\.test")
_PRINTERS = ("repr", "str", "ascii", "format", "pformat")


def may_read_name(hierarchy: WholeHierarchy, case: Member) -> bool:
    members = hierarchy.relatives(case)
    return (
        any(use.name in _NAMES for member in hierarchy.order(case) for use in member.uses)
        or any(identifier(place.path[-2]) in _NAMES for place in hierarchy.mentions[case])
        or any(_QUALIFIED_NAME.search(member.text) for member in members)
        or _prints_a_definition(case, [node for one in members for nodes in one.nodes.values() for node in nodes])
    )


def _prints_a_definition(case: Member, nodes: list[ast.AST]) -> bool:
    """Whether some code makes text of a class or function that `case` defines, or of what is made from one."""
    inside = (node for method in case.nodes.values() for node in method)
    holders = {node.name for node in (*case.scope.statements, *inside) if isinstance(node, Definition)}

    def holds(value: ast.expr) -> bool:
        """`Local`, `Local().method` or `[Local]`. What another function makes of it is not followed."""
        match value:
            case ast.Call(ast.Name("type"), [inner]) | ast.Call(inner) | ast.Subscript(inner):
                return holds(inner)
            case ast.List(parts) | ast.Tuple(parts):
                return any(map(holds, parts))
            case ast.Attribute(inner, name):
                return name != "__name__" and (name in holders or holds(inner))
        return isinstance(value, ast.Lambda | ast.GeneratorExp) or identifier(value) in holders

    printed: list[ast.expr] = []
    assignments = [node for node in case.scope.statements if isinstance(node, ast.Assign)]
    for node in nodes:
        if isinstance(node, ast.Assign):
            assignments.append(node)
        elif isinstance(node, ast.Call) and last_name(node) in _PRINTERS:
            printed += node.args
        elif isinstance(node, ast.FormattedValue):
            printed.append(node.value)
        elif isinstance(node, ast.BinOp) and isinstance(node.op, ast.Mod):
            printed.append(node.right)
    size = -1
    while printed and size < len(holders):
        size = len(holders)
        holders.update(
            filter(None, [identifier(name) for one in assignments if holds(one.value) for name in one.targets])
        )
    return any(map(holds, printed))
