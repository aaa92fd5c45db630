"""Which local variables may still be read after a statement. Only those have to be joined after a branch."""

from __future__ import annotations

import ast
from collections.abc import Iterable, Sequence
from typing import NamedTuple

Names = frozenset[str]
_DEFERRED = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda, ast.ClassDef, ast.GeneratorExp)
COMPREHENSIONS = (ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)


class Live(NamedTuple):
    """The variables that may be read next, for each way in which a statement can end."""

    after: Names
    on_continue: Names
    on_break: Names
    always: Names
    """Those that a closure or an exception handler reads, even after a `return`."""


def reads(*nodes: ast.AST | None) -> Names:
    found: set[str] = set()
    for node in filter(None, nodes):
        inner = set(reads(*ast.iter_child_nodes(node)))
        if isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Store):
            inner.add(node.id)
        elif isinstance(node, ast.AugAssign) and isinstance(node.target, ast.Name):
            inner.add(node.target.id)
        elif isinstance(node, COMPREHENSIONS):
            inner = inner - _targets(node.generators[0].target) | reads(node.generators[0].iter)
        elif isinstance(node, ast.Lambda | ast.FunctionDef):
            inner = inner - {each.arg for each in node.args.args} | reads(node.args)
        found |= inner
    return frozenset(found)


def _targets(*targets: ast.expr) -> Names:
    found: set[str] = set()
    for target in targets:
        if isinstance(target, ast.Name):
            found.add(target.id)
        elif isinstance(target, ast.Tuple | ast.List):
            found |= _targets(*target.elts)
    return frozenset(found)


def blocks(statement: ast.stmt) -> list[list[ast.stmt]]:
    """The blocks of a `try`, `with` or `match`."""
    if isinstance(statement, ast.With):
        return [statement.body]
    parts = getattr(statement, "handlers", getattr(statement, "cases", None))
    if parts is None:
        return []
    own = [getattr(statement, name, []) for name in ("body", "orelse", "finalbody")]
    return [block for block in (own[0], *(part.body for part in parts), *own[1:]) if block]


def analyse(body: Sequence[ast.stmt]) -> tuple[dict[ast.stmt, Live], dict[ast.stmt, Names]]:
    """For each statement of a function what is live after it, and for each loop what is live at its head."""
    always = frozenset(_read_at_any_time(body))
    found: dict[ast.stmt, Live] = {}
    heads: dict[ast.stmt, Names] = {}

    def before(block: Sequence[ast.stmt], live: Live) -> Names:
        for statement in reversed(block):
            found[statement] = live
            live = live._replace(after=before_one(statement, live))
        return live.after

    def before_one(statement: ast.stmt, live: Live) -> Names:
        if isinstance(statement, ast.If):
            return reads(statement.test) | before(statement.body, live) | before(statement.orelse, live)
        if isinstance(statement, ast.While | ast.For):
            test, target = getattr(statement, "test", None), getattr(statement, "target", None)
            head = before(statement.orelse, live) | reads(test, target)
            while True:
                needed = before(statement.body, Live(head, head, live.after, always))
                needed -= _targets(target) if target else frozenset()
                if needed <= head:
                    heads[statement] = head
                    return head | reads(getattr(statement, "iter", None))
                head |= needed
        if isinstance(statement, ast.Break | ast.Continue):
            return live.on_break if isinstance(statement, ast.Break) else live.on_continue
        if isinstance(statement, ast.Return | ast.Raise):
            return reads(statement)
        if isinstance(statement, ast.With):
            return reads(*statement.items) | before(statement.body, live)
        if inner := blocks(statement):
            live = live._replace(after=live.after | reads(*getattr(statement, "orelse", ())))
            return reads(statement).union(live.after, *(before(block, live) for block in inner))
        assigned = statement.targets if isinstance(statement, ast.Assign) else []
        assigned = [statement.target] if isinstance(statement, ast.AnnAssign) and statement.value else assigned
        return live.after - _targets(*assigned) | reads(statement)

    before(body, Live(frozenset(), frozenset(), frozenset(), always))
    return found, heads


def _read_at_any_time(body: Sequence[ast.stmt]) -> Iterable[str]:
    nodes = [node for statement in body for node in ast.walk(statement)]
    consumed = {each for node in nodes if isinstance(node, ast.Call) for each in node.args}
    for node in nodes:
        if isinstance(node, _DEFERRED) and not (isinstance(node, ast.GeneratorExp) and node in consumed):
            yield from reads(node)
        elif isinstance(node, ast.Nonlocal):
            yield from node.names
        elif isinstance(node, ast.ExceptHandler):
            yield from reads(node)
        yield from reads(*getattr(node, "finalbody", ()))
