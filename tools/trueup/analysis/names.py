"""What an expression refers to, across the files of a project. The code is read, never imported."""

from __future__ import annotations

import ast
import builtins
from bisect import bisect_left
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple, TypeAlias

from trueup.analysis.project import Project
from trueup.analysis.scopes import Binding, Scope, Source
from trueup.syntax.nodes import Definition


class External(NamedTuple):
    """Something outside the project, such as `functools.wraps` or `builtins.int`."""

    name: str


Target: TypeAlias = "Binding | Source | External | None"
"""A definition or other binding in the project, one of its modules, something outside it, or None for unknown."""

Base: TypeAlias = "Scope | External | None"

_BACKPORTS = {"typing_extensions": "typing"}


class _Address(NamedTuple):
    """Where a class is, in a form that outlives the tree of its file."""

    path: Path
    digest: str
    lines: tuple[int, ...]
    """Where the definitions around it start, from the outermost to the class itself."""

    @staticmethod
    def of(scope: Scope) -> _Address:
        lines: tuple[int, ...] = ()
        while scope.parent:
            lines, scope = (getattr(scope.node, "lineno", 0), *lines), scope.parent
        return _Address(scope.source.path, scope.source.digest, lines)

    def find(self, project: Project) -> Scope | None:
        source = project.load(self.path)
        if not source or source.digest != self.digest:
            return None
        scope = source.scope
        for line in self.lines:
            scope = scope.child(scope.statements[bisect_left(scope.statements, line, key=lambda node: node.lineno)])
        return scope


_Chain: TypeAlias = "tuple[_Address | External | None, _Chain] | None"
"""A method resolution order as a linked list, whose tail a subclass shares with its base."""


class Names:
    """Answers for the check of one file. What it looks at is recorded, so never keep an answer for another file."""

    def __init__(self, project: Project) -> None:
        self.project = project
        self._followed: dict[object, list[Target]] = {}
        self._orders: dict[Scope, list[Base]] = {}

    def qualified(self, node: ast.expr, scope: Scope) -> str | None:
        """The dotted name by which this file's imports know a name or attribute, such as `numpy.allclose`.

        No other file is read. A builtin is `builtins.NAME`, unless the caller minds `Scope.star_imports`.
        """
        if isinstance(node, ast.Attribute):
            owner = self.qualified(node.value, scope)
            return owner and f"{owner}.{node.attr}"
        if not isinstance(node, ast.Name):
            return None
        bindings = scope.lookup(node.id)
        if not bindings:
            return f"builtins.{node.id}" if hasattr(builtins, node.id) else None
        names = {self._imported_as(binding) for binding in bindings}
        return names.pop() if len(names) == 1 else None

    def resolve(self, node: ast.expr, scope: Scope) -> list[Target]:
        """Everything that a name or attribute may be, through imports, re-exports and `alias = name`. Never empty."""
        if isinstance(node, ast.Attribute):
            owners = self.resolve(node.value, scope)
            return _distinct([target for owner in owners for target in self.attribute(owner, node.attr)])
        if not isinstance(node, ast.Name):
            return [None]
        owner = scope.owner(node.id)
        bindings = owner.bindings.get(node.id, [])
        if owner is scope or (isinstance(scope.node, ast.ClassDef) and owner is scope.parent):
            bindings = _reaching(bindings, owner, node)
            if not bindings and isinstance(owner.node, ast.ClassDef) and owner.parent:
                return self.resolve(node, owner.parent)
        if bindings:
            return self._follow_all(bindings)
        found = self._through_stars(scope.source, node.id)
        if hasattr(builtins, node.id) and not any(found):
            return [External(f"builtins.{node.id}")]
        return found or [None]

    def resolve_one(self, node: ast.expr, scope: Scope) -> Target:
        """What a name or attribute certainly is, or None."""
        targets = self.resolve(node, scope)
        return targets[0] if len(targets) == 1 else None

    def attribute(self, owner: Target, name: str) -> list[Target]:
        """Everything that an attribute of a module or class may be."""
        if isinstance(owner, External):
            return [External(f"{owner.name}.{name}")]
        if isinstance(owner, Source):
            return self._member(owner, name) or [None]
        if isinstance(owner, Binding) and isinstance(owner.node, ast.ClassDef):
            for base in self.mro(owner.scope.child(owner.node)):
                if not isinstance(base, Scope):
                    break
                if name in base.bindings:
                    return self._follow_all(_reaching(base.bindings[name], base))
        return [None]

    def mro(self, cls: Scope) -> list[Base]:
        """A class and its bases in method resolution order, without `object`. External bases have none of their own."""
        if cls not in self._orders:
            self._orders[cls] = [cls, None]  # the answer inside a cycle
            bases = self.bases(cls)
            orders: list[list[Base]] = [self.mro(base) if isinstance(base, Scope) else [base] for base in bases]
            self._orders[cls] = [cls, *(orders[0] if len(orders) == 1 else _merge([*orders, bases]))]
        return self._orders[cls]

    def mro_where(self, cls: Scope, matters: Callable[[Scope], object]) -> Iterator[Base]:
        """Like `mro`, but a class with one base, which is in the project, is skipped unless it `matters`.

        The answer for each class is kept for all files, so a long chain of subclasses is walked only once. `matters`
        is part of the key, so it must be the same object each time, and must look at nothing but the class itself.
        """
        address = _Address.of(cls)
        if not self.project.recall((address, matters)):
            self._remember_chains(cls, matters)
        chain: _Chain = self.project.recall((address, matters))
        while chain:
            link, chain = chain
            yield link.find(self.project) if isinstance(link, _Address) else link

    def _remember_chains(self, cls: Scope, matters: Callable[[Scope], object]) -> None:
        """Go up to a class whose chain is known or needs a full `mro`, and then extend that chain on the way down."""
        subclasses: dict[_Address, tuple[Project, Scope]] = {}
        chain: _Chain = None
        while not self.project.recall((address := _Address.of(cls), matters)):
            names = Names(self.project.seen_from(cls.source))
            bases = names.bases(cls)
            if len(bases) == 1 and isinstance(bases[0], Scope) and address not in subclasses:  # or it is a cycle
                subclasses[address] = names.project, cls
                cls = bases[0]
            else:
                for ancestor in reversed(names.mro(cls)):
                    chain = (_Address.of(ancestor) if isinstance(ancestor, Scope) else ancestor, chain)
                names.project.remember((address, matters), chain)
        for below, (project, subclass) in reversed(subclasses.items()):
            chain = project.recall((address, matters))
            project.remember((below, matters), (below, chain) if matters(subclass) else chain)
            address = below

    def bases(self, cls: Scope) -> list[Base]:
        """The direct bases of a class, without `object`."""
        assert isinstance(cls.node, ast.ClassDef) and cls.parent
        bases = [self._base(node, cls.parent) for node in cls.node.bases]
        return [base for base in bases if base != External("builtins.object")]

    def _base(self, node: ast.expr, scope: Scope) -> Base:
        target = self.resolve_one(node.value if isinstance(node, ast.Subscript) else node, scope)
        if isinstance(target, Binding) and isinstance(target.node, ast.ClassDef):
            return target.scope.child(target.node)
        return target if isinstance(target, External) else None

    def _imported_as(self, binding: Binding) -> str | None:
        alias, statement = binding.node, binding.statement
        if not isinstance(alias, ast.alias):
            return None
        if isinstance(statement, ast.ImportFrom):
            return f"{self._absolute(binding.scope.source, statement)}.{alias.name}"
        return _canonical(alias.name if alias.asname else binding.name)

    def _absolute(self, source: Source, statement: ast.ImportFrom) -> str:
        if not statement.level:
            return _canonical(statement.module or "")
        package = self.project.module_name(source).split(".") + [""] * (source.path.stem == "__init__")
        return ".".join([*(package[: -statement.level] or [""]), *filter(None, [statement.module])])

    def _follow_all(self, bindings: list[Binding]) -> list[Target]:
        return _distinct([target for binding in bindings for target in self.follow(binding)]) or [None]

    def follow(self, binding: Binding) -> list[Target]:
        """What a binding stands for: itself, unless it is an import or another name for something."""
        if binding not in self._followed:
            self._followed[binding] = []  # the answer inside a cycle
            self._followed[binding] = self._follow(binding)
        return self._followed[binding]

    def _follow(self, binding: Binding) -> list[Target]:
        alias, statement, source = binding.node, binding.statement, binding.scope.source
        if isinstance(alias, ast.alias) and isinstance(statement, ast.ImportFrom):
            module = self.project.module(source, statement.module or "", statement.level)
            own = module is source  # a package's `from . import child`
            found = [] if not module or own else self._member(module, alias.name)
            dotted = ".".join(filter(None, [statement.module, alias.name]))
            if not found and (child := self.project.module(source, dotted, statement.level)):
                return [child]
            return found or [None if module else External(f"{self._absolute(source, statement)}.{alias.name}")]
        if isinstance(alias, ast.alias):
            name = alias.name if alias.asname else binding.name
            return [self.project.module(source, name) or External(_canonical(name))]
        if isinstance(binding.value, ast.Name | ast.Attribute):
            return [target or binding for target in self.resolve(binding.value, binding.scope)]
        return [binding]

    def _member(self, module: Source, name: str) -> list[Target]:
        bindings = _reaching(module.scope.bindings.get(name, []), module.scope)
        if found := _distinct([target for binding in bindings for target in self.follow(binding)]):
            return found
        if module.path.stem == "__init__" and (child := self.project.module(module, name, level=1)):
            return [child]
        return self._through_stars(module, name)

    def _through_stars(self, source: Source, name: str) -> list[Target]:
        key = (source, name)
        if key not in self._followed:
            self._followed[key] = []
            unknown: list[Target] = []
            for statement in reversed(source.scope.star_imports):
                module = self.project.module(source, statement.module or "", statement.level)
                if module and (name in module.scope.bindings or any(self._through_stars(module, name))):
                    self._followed[key] = self._member(module, name)
                    break
                if not module:
                    unknown = [None]
            else:
                self._followed[key] = unknown
        return self._followed[key]


def _canonical(module: str) -> str:
    return _BACKPORTS.get(module, module)


def _distinct(targets: list[Target]) -> list[Target]:
    return list(dict.fromkeys(targets))


def _reaching(bindings: list[Binding], scope: Scope, use: ast.expr | None = None) -> list[Binding]:
    """The bindings that may be in force at a use in the scope's own code, or once that code has run."""
    if not bindings or not isinstance(scope.node, ast.Module | Definition):
        return bindings
    body = scope.node.body

    def index(node: ast.AST) -> int:
        """Which statement of the body holds a node."""
        if node is scope.node:
            return -1
        start = (getattr(node, "lineno", 0), getattr(node, "col_offset", 0) + 1)
        return bisect_left(body, start, key=lambda top: (top.end_lineno, top.end_col_offset))

    limit = index(use) if use else len(body)
    in_loop = limit < len(body) and isinstance(body[limit], ast.For | ast.AsyncFor | ast.While)
    reaching: list[Binding] = []
    for binding in bindings:
        position = index(binding.statement)
        if binding.scope is not scope:
            reaching.append(binding)
        elif position < limit:
            certain = position >= 0 and body[position] is binding.statement and isinstance(binding.statement, _CERTAIN)
            reaching = [binding] if certain else [*reaching, binding]
        elif use and position == limit and (in_loop or _precedes(binding, use)):
            reaching.append(binding)
    return reaching


_CERTAIN = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef, ast.Assign, ast.Import, ast.ImportFrom)


def _precedes(binding: Binding, use: ast.expr) -> bool:
    node = binding.statement if isinstance(binding.statement, (*_CERTAIN, ast.AnnAssign)) else binding.node
    return (getattr(node, "end_lineno", 0), getattr(node, "end_col_offset", 0)) <= (use.lineno, use.col_offset) or (
        isinstance(node, ast.ExceptHandler) and node.lineno <= use.lineno
    )


def _merge(orders: list[list[Base]]) -> list[Base]:
    """C3 linearization. Where it has no answer, the first candidate is taken."""
    stacks = [order[::-1] for order in orders]
    waiting = Counter(base for stack in stacks for base in stack[:-1])
    merged: dict[Base, None] = {}
    while stacks := [stack for stack in stacks if stack]:
        head = next((stack[-1] for stack in stacks if not waiting[stack[-1]]), stacks[0][-1])
        merged[head] = None
        for stack in stacks:
            if stack[-1] == head:
                stack.pop()
                waiting.subtract(stack[-1:])
    return list(merged)
