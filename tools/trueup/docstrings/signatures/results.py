"""What the body of a function gives back: by returning, yielding or raising."""

from __future__ import annotations

import ast
import builtins
import re
from collections.abc import Iterator

from trueup.analysis.names import External
from trueup.analysis.scopes import Binding, Scope
from trueup.engine.checker import Context
from trueup.syntax.nodes import Function, has_decorator, is_literal, is_none, last_name, own_nodes

# Calls that may never return: `sys.exit(1)`, `self._raise_closed()`, `not_implemented()`
_MAY_RAISE = re.compile(r"raise|error|fail|exit|abort|abstract|not_?(?:impl|support)|unsupported|unimpl", re.IGNORECASE)
_FINISHED_TYPES = {"bool", "int", "float", "str", "bytes", "list", "dict", "set", "tuple", "len", "sum", "sorted"}


def returned_values(function: Scope) -> list[ast.expr]:
    """What its `return` statements give, other than None."""
    values = (statement.value for statement in function.statements if isinstance(statement, ast.Return))
    return [value for value in values if value and not is_none(value)]


def yields(function: Scope) -> list[ast.Yield | ast.YieldFrom]:
    assert isinstance(function.node, Function)
    nodes = own_nodes(function.node) if "yield" in function.source.segment(function.node) else []
    return [node for node in nodes if isinstance(node, ast.Yield | ast.YieldFrom)]


def is_stub(function: Scope) -> bool:
    """Whether a function only declares an interface: it is abstract, does nothing, or ends by raising."""
    node = function.node
    assert isinstance(node, Function)
    if has_decorator(node, "abstractmethod", "abstractproperty", "overload"):
        return True
    return all(map(_does_nothing, node.body)) or (
        any(map(_may_raise, node.body[-2:])) and not returned_values(function)
    )


def _may_raise(statement: ast.stmt) -> bool:
    match statement:
        case ast.Raise() | ast.Assert(test=ast.Constant(value=False)):
            return True
        case ast.Expr(value=ast.Call() as call):
            return bool(_MAY_RAISE.search(last_name(call)))
    return False


def _does_nothing(statement: ast.stmt) -> bool:
    match statement:
        case ast.Pass() | ast.Delete() | ast.Expr(value=ast.Constant() | ast.Name()):
            return True
        case ast.Return(value=value):
            return not value or is_none(value) or last_name(value) == "NotImplemented"
    return False


def may_be_iterator(value: ast.expr, scope: Scope, depth: int = 3) -> bool:
    """Whether a value may yield things later, as a generator, iterator or context manager does."""
    match value:
        case ast.List() | ast.Tuple() | ast.Set() | ast.Dict() | ast.ListComp() | ast.SetComp() | ast.DictComp():
            return False
        case ast.Compare() | ast.JoinedStr() | ast.UnaryOp(op=ast.Not()):
            return False
        case ast.Call(func=ast.Name(id=name)):
            return name not in _FINISHED_TYPES or bool(scope.lookup(name))
        case ast.Name(id=name) if depth and (bindings := scope.bindings.get(name)):
            return any(not each.value or may_be_iterator(each.value, scope, depth - 1) for each in bindings)
    return not is_literal(value)


def uncaught_exceptions(function: Scope, context: Context) -> Iterator[tuple[ast.expr, set[str]]]:
    """Each class that a `raise` names and no `try` or `suppress` around it catches, with the names of its bases."""
    for statement in function.statements:
        if isinstance(statement, ast.Raise) and statement.exc:
            cls = statement.exc.func if isinstance(statement.exc, ast.Call) else statement.exc
            if last_name(cls).lstrip("_")[:1].isupper():  # not `raise error` or `raise self.make_error()`
                kinds = _class_and_bases(cls, function, context)
                if not any(last_name(caught) in kinds for caught in _caught_around(statement, function)):
                    yield cls, kinds


def _class_and_bases(cls: ast.expr, scope: Scope, context: Context) -> set[str]:
    target = context.names.resolve_one(cls, scope)
    order: list[object] = [target]
    if isinstance(target, Binding) and isinstance(target.node, ast.ClassDef):
        order = list(context.names.mro(target.scope.child(target.node)))
    names = {last_name(cls), "BaseException"}
    for base in order:
        if isinstance(base, Scope):
            names.add(getattr(base.node, "name", ""))
            continue
        name = base.name.rpartition(".")[2] if isinstance(base, External) else "Exception"
        builtin = getattr(builtins, name, None)
        names |= {name, *(each.__name__ for each in getattr(builtin, "__mro__", [Exception]))}
    return names


def _caught_around(statement: ast.stmt, function: Scope) -> Iterator[ast.expr]:
    """The classes that the blocks around a statement catch, and do not raise again."""
    inner: ast.AST = statement
    for outer in function.source.ancestors(statement):
        if outer is function.node:
            return
        if inner in getattr(outer, "body", ()):
            for handler in getattr(outer, "handlers", ()):
                last = handler.body[-1]
                if not (isinstance(last, ast.Raise) and (not last.exc or last_name(last.exc) == handler.name)):
                    yield from getattr(handler.type, "elts", [handler.type or ast.Name("BaseException")])
            for item in getattr(outer, "items", ()):
                if last_name(item.context_expr) == "suppress":
                    yield from getattr(item.context_expr, "args", ())
        inner = outer
