"""Python's scopes within one file: which statements bind a name, and which binding a use can see."""

from __future__ import annotations

import ast
import re
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

from trueup.syntax.lazy_tree import has_value
from trueup.syntax.nodes import Comprehension, Definition, Function, header_parts, parameters, statements
from trueup.syntax.source import SourceText

_DEFERRED = ast.Pass()
# What follows a keyword in code, and seldom in prose. A backslash may hide the rest, so it is enough.
_NAME = r"[^\s,;:#(\[\\]*"
_THEN_A_HEADER = rf"(?=[ \t]*\\|[ \t]+{_NAME}[ \t]*[(:\[\\])"  # `class Cart:`, but not "the class of a cart"
_THEN_NAMES = rf"(?=[ \t]*\\|[ \t]+{_NAME}[ \t]*(?:[,;#\n\\]|\Z))"  # `global a, b`, but not "the global state of"


class Source(SourceText):
    """A file with its scopes: what a checker is given, and what a module's name resolves to."""

    @cached_property
    def scope(self) -> Scope:
        return Scope(self, self.tree, None)

    def scope_of(self, node: ast.AST) -> Scope:
        """The scope in which a node is evaluated. A decorator, default or annotation belongs to the outer one."""
        return self.scope.descend([node, *self.ancestors(node)][::-1])

    def release(self) -> None:
        super().release()
        if scope := self.__dict__.pop("scope", None):
            scope.release()


class Binding(NamedTuple):
    """One place that binds or deletes a name."""

    name: str
    node: ast.AST
    """A definition, `alias`, `arg`, `Name`, exception handler, pattern or type parameter."""
    statement: ast.AST
    scope: Scope
    """Where the statement stands, which under `global` or `nonlocal` is not the scope that owns the name."""

    @property
    def value(self) -> ast.expr | None:
        """The right-hand side, if this is a plain `name = value`."""
        statement = self.statement
        if isinstance(statement, ast.Assign) and self.node in statement.targets:
            return statement.value
        return statement.value if isinstance(statement, ast.AnnAssign) and self.node is statement.target else None


class Scope:
    """A module, class, function, lambda or comprehension. Nothing is worked out before it is asked for."""

    def __init__(self, source: Source, node: ast.AST, parent: Scope | None) -> None:
        self.source = source
        self.node = node
        self.parent = parent
        self._children: dict[ast.AST, Scope] = {}

    def release(self) -> None:
        for child in self._children.values():
            child.release()
        self.__dict__.clear()

    def child(self, node: ast.AST) -> Scope:
        """The scope that a definition, lambda or comprehension directly inside this one opens."""
        if node not in self._children:
            self._children[node] = Scope(self.source, node, self)
        return self._children[node]

    def deferred(self) -> Scope:
        """A scope in which names mean what they do once this one has run, as they do in a quoted annotation."""
        return self.child(_DEFERRED)

    def descend(self, path: Sequence[ast.AST]) -> Scope:
        """The scope of the last node on a path that leads down from this scope's node."""
        scope = self
        for index, (outer, inner) in enumerate(pairwise(path)):
            if isinstance(outer, Definition):
                inside = isinstance(inner, ast.stmt)
            elif isinstance(outer, Comprehension):
                inside = outer.generators[0].iter not in path[index + 2 : index + 3]
            else:
                inside = isinstance(outer, ast.Lambda) and inner is outer.body
            if inside:
                scope = scope.child(outer)
        return scope

    @property
    def symbol(self) -> str:
        """The dotted name of the innermost definition, such as `Class.method`."""
        outer = self.parent.symbol if self.parent else ""
        return f"{outer}.{self.node.name}".removeprefix(".") if isinstance(self.node, Definition) else outer

    @property
    def enclosing_class(self) -> Scope | None:
        """The innermost class that this scope is, or lies in."""
        if isinstance(self.node, ast.ClassDef):
            return self
        return self.parent.enclosing_class if self.parent else None

    @cached_property
    def statements(self) -> list[ast.stmt]:
        return list(statements(self.node.body)) if isinstance(self.node, ast.Module | Definition) else []

    def definitions(self) -> Iterator[Scope]:
        """The scope of every function and class below this one, in source order."""
        lines = self.source.scope._definition_lines
        for statement in self.statements:
            if isinstance(statement, Definition):
                yield (scope := self.child(statement))
                if bisect_left(lines, statement.lineno + 1) < bisect_left(lines, (statement.end_lineno or 0) + 1):
                    yield from scope.definitions()

    @cached_property
    def functions(self) -> dict[str, list[Function]]:
        """The `def` statements of this scope, by name. Cheaper than `bindings`."""
        found: dict[str, list[Function]] = {}
        for statement in self.statements:
            if isinstance(statement, Function):
                found.setdefault(statement.name, []).append(statement)
        return found

    @cached_property
    def star_imports(self) -> list[ast.ImportFrom]:
        return [node for node in self.statements if isinstance(node, ast.ImportFrom) and node.names[0].name == "*"]

    def owner(self, name: str) -> Scope:
        """The scope whose variable `name` is, when used here. That is the module if no other binds it."""
        scope = self
        while scope.parent:
            if scope is self or not isinstance(scope.node, ast.ClassDef):
                if scope._declared.get(name) is ast.Global:
                    return self.source.scope
                if name in scope._own and name not in scope._declared:
                    return scope
            scope = scope.parent
        return scope

    def lookup(self, name: str) -> list[Binding]:
        """Every binding of the variable that `name` means here. Empty for a builtin or a star import."""
        return self.owner(name).bindings.get(name, [])

    @cached_property
    def bindings(self) -> dict[str, list[Binding]]:
        """This scope's variables, including what nested functions assign through `global` and `nonlocal`."""
        found = {name: list(own) for name, own in self._own.items() if name not in self._declared or not self.parent}
        keyword_lines = self.source.scope._nonlocal_lines if self.parent else self.source.scope._global_lines
        for inner in self._definitions_around(keyword_lines):
            for name in inner._declared:
                if name in inner._own and inner.owner(name) is self:
                    found.setdefault(name, []).extend(inner._own[name])
        return found

    def _definitions_around(self, lines: list[int]) -> Iterator[Scope]:
        for statement in self.statements if lines else ():
            if isinstance(statement, Definition) and _touches(statement, lines):
                yield (scope := self.child(statement))
                yield from scope._definitions_around(lines)

    # Rare syntax is found in the text first, which spares a walk over every expression and function body.
    @cached_property
    def _definition_lines(self) -> list[int]:
        return sorted(self._lines_with(f"def{_THEN_A_HEADER}") + self._lines_with(f"class{_THEN_A_HEADER}"))

    @cached_property
    def _global_lines(self) -> list[int]:
        return self._lines_with(f"global{_THEN_NAMES}")

    @cached_property
    def _nonlocal_lines(self) -> list[int]:
        return self._lines_with(f"nonlocal{_THEN_NAMES}")

    @cached_property
    def _walrus_lines(self) -> list[int]:
        return self._lines_with(":=")

    def _lines_with(self, pattern: str) -> list[int]:
        line = 1
        return [line := line + piece.count("\n") for piece in re.split(pattern, self.source.text)[:-1]]

    @cached_property
    def _declared(self) -> dict[str, type]:
        found = (node for node in self.statements if isinstance(node, ast.Global | ast.Nonlocal))
        return {name: type(node) for node in found for name in node.names}

    @cached_property
    def _own(self) -> dict[str, list[Binding]]:
        found: dict[str, list[Binding]] = {}
        for name, node, statement in self._binders():
            found.setdefault(name, []).append(Binding(name, node, statement, self))
        return found

    def _binders(self) -> Iterator[tuple[str, ast.AST, ast.AST]]:
        node, walruses = self.node, self.source.scope._walrus_lines
        if isinstance(node, Function | ast.Lambda):
            yield from ((argument.arg, argument, node) for argument in parameters(node.args))
        if isinstance(node, ast.Lambda):
            yield from ((target.id, target, node) for target in _walrus_targets([node.body]))
        if isinstance(node, Comprehension):
            yield from ((name.id, name, node) for loop in node.generators for name in _target_names(loop.target))
        yield from ((parameter.name, parameter, node) for parameter in getattr(node, "type_params", ()))
        for statement in self.statements:
            yield from ((name, binder, statement) for name, binder in _bound_by(statement, local=self._is_function))
            if walruses and _touches(statement, walruses):
                parts = (
                    header_parts(statement) if isinstance(statement, Definition) else ast.iter_child_nodes(statement)
                )
                yield from ((name.id, name, statement) for name in _walrus_targets(parts))

    @cached_property
    def _is_function(self) -> bool:
        return isinstance(self.node, Function)


def _touches(statement: ast.stmt, lines: list[int]) -> bool:
    index = bisect_left(lines, statement.lineno)
    return index < len(lines) and lines[index] <= (statement.end_lineno or 0)


def _bound_by(statement: ast.stmt, local: bool) -> Iterator[tuple[str, ast.AST]]:
    targets: Sequence[ast.expr | None] = ()
    match statement:
        case ast.FunctionDef() | ast.ClassDef() | ast.AsyncFunctionDef():
            yield statement.name, statement
        case ast.Assign() | ast.Delete():
            targets = statement.targets
        case ast.Import() | ast.ImportFrom():
            for alias in statement.names:
                if alias.name != "*":
                    yield alias.asname or alias.name.partition(".")[0], alias
        case ast.AnnAssign():  # a bare annotation binds nothing, but it does make a function's variable local
            targets = [statement.target] if local or has_value(statement) else []
        case ast.AugAssign() | ast.For() | ast.AsyncFor():
            targets = [statement.target]
        case ast.With() | ast.AsyncWith():
            targets = [item.optional_vars for item in statement.items]
        case ast.Match():
            for pattern in (pattern for case in statement.cases for pattern in ast.walk(case.pattern)):
                if name := getattr(pattern, "name", None) or getattr(pattern, "rest", None):
                    yield name, pattern
        case _:  # `try`, `try*` and `type X = ...`
            yield from ((handler.name, handler) for handler in getattr(statement, "handlers", ()) if handler.name)
            targets = [getattr(statement, "name", None)]
    for target in targets:
        yield from ((name.id, name) for name in _target_names(target))


def _target_names(target: ast.expr | None) -> Iterator[ast.Name]:
    if isinstance(target, ast.Name):
        yield target
    elif isinstance(target, ast.Starred):
        yield from _target_names(target.value)
    elif isinstance(target, ast.Tuple | ast.List):
        for element in target.elts:
            yield from _target_names(element)


def _walrus_targets(roots: Iterator[ast.AST] | list[ast.AST]) -> Iterator[ast.Name]:
    stack = list(roots)
    while stack:
        node = stack.pop()
        if isinstance(node, ast.NamedExpr):
            yield node.target
        if not isinstance(node, ast.stmt):
            stack += [node.args] if isinstance(node, ast.Lambda) else ast.iter_child_nodes(node)
