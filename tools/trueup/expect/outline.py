"""Which tests a module could define, here or on another machine.

That pytest did not collect a test does not show that it is gone: it may be under `if HAS_GPU:`, or be generated for
each device. So the imported module is read together with its source.
"""

from __future__ import annotations

import ast
import re
from abc import ABCMeta
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from types import FunctionType, ModuleType
from typing import cast

from trueup.expect import mixin, names, sources
from trueup.syntax.nodes import Function

_HARMLESS_DECORATOR = re.compile(r"(\w+\.)*(mark|skip|skipIf|skipUnless|patch|expectedFailure)\b")


@dataclass
class Outline:
    defined: set[str] = field(default_factory=set)
    """Dotted names that the module has, or has a statement for."""
    open_scopes: set[str] = field(default_factory=set)
    """Prefixes under which any name may exist: `Class.`, or the empty string for the whole module."""
    closed_classes: set[str] = field(default_factory=set)
    """Classes whose every member is known, even if the module generates other classes."""

    def doubt(self, dotted_name: str, *, shortened: bool) -> str:
        """Say why a test that was not collected may exist all the same, if it may.

        Args:
            dotted_name: The test.
            shortened: Whether the name is in the lossy form that the fixture's files have.
        """
        spell = names.function_part if shortened else str
        if dotted_name in map(spell, self.defined):
            return "its test is still defined, but was not collected here"
        is_known_class = dotted_name.rpartition(".")[0] in self.closed_classes
        if not is_known_class and any(dotted_name.startswith(spell(prefix)) for prefix in self.open_scopes):
            return "its test may be one that is only defined under some conditions"
        return ""


class Outliner:
    """Makes outlines, and reads each file once."""

    def __init__(self) -> None:
        self.text = cache(sources.read)
        self.tree = cache(lambda path: sources.parse(self.text(path)))

    def imported(self, path: Path, module: ModuleType, collected: set[str]) -> Outline:
        """Outline a module, given the dotted names of the tests collected from it."""
        outline, tree = Outline(), self.tree(path)
        written = set(_bound_names(tree))
        generated = {name.partition(".")[0] for name in collected} - written
        if tree is None or generated or "*" in written or _generates(tree):
            outline.open_scopes.add("")
        self._add_scope(outline, "", vars(module), written, collected)
        return outline

    def unimported(self, path: Path) -> Outline:
        """Outline the classes of a module from its source alone."""
        tree = self.tree(path)
        if tree is None or _generates(tree):
            return Outline(open_scopes={""})
        # Without a dot, since TestOps may be the template of TestOpsCUDA.
        classes = {node.name for node in ast.walk(tree) if isinstance(node, ast.ClassDef)}
        imports = {name for node in ast.walk(tree) if isinstance(node, ast.ImportFrom) for name in _bound_by(node)}
        return Outline(open_scopes=classes | {f"{name}." for name in _bound_names(tree) if name not in imports})

    def _add_scope(
        self, outline: Outline, prefix: str, members: dict[str, object], written: set[str], collected: set[str]
    ) -> None:
        outline.defined.update(prefix + name for name in (*members, *written))
        outline.open_scopes.update(f"{prefix}{name}." for name in written if name not in members)
        if not prefix:  # a template that has been deleted, after making whichever classes suit this machine
            outline.open_scopes.update(name for name in written if name not in members and name.startswith("Test"))
        for name, member in members.items():
            if isinstance(member, FunctionType):  # a plugin may collect the tests that are nested in it
                outline.open_scopes.add(f"{prefix}{name}.")
            if not issubclass(type(member), type) or name.startswith("__"):
                continue
            inner = f"{prefix}{name}."
            tests = {test.removeprefix(inner).partition(".")[0] for test in collected if test.startswith(inner)}
            if tests or name in written:
                self._add_class(outline, inner, cast(type, member), tests, collected)

    def _add_class(self, outline: Outline, prefix: str, cls: type, tests: set[str], collected: set[str]) -> None:
        members = {name: member for base in reversed(cls.__mro__) for name, member in vars(base).items()}
        bodies = [node for base in cls.__mro__ for node in self._definitions(base)]
        written = {name for body in bodies for name in _bound_names(body)}
        if tests - written or not self._is_plain(cls):
            outline.open_scopes.add(prefix)
        else:
            outline.closed_classes.add(prefix[:-1])
        if tests:
            self._add_scope(outline, prefix, members, written, collected)
        else:  # perhaps switched off on this machine
            outline.defined.update(prefix + name for name in (*members, *written))

    def _definitions(self, cls: type) -> list[ast.ClassDef]:
        path = mixin.module_file(cls)
        if path is None or path.suffix != ".py" or cls.__module__.partition(".")[0] in ("unittest", "trueup"):
            return []
        return [node for node in _classes(self.tree(path)) if node.name == cls.__name__]

    def _is_plain(self, cls: type) -> bool:
        """Tell whether the `class` statements of a class and its bases are all that give it methods."""
        path = mixin.module_file(cls)
        if path is None or not self._definitions(cls) or re.search(r"(?<![.\w])setattr\(", self.text(path)):
            return False
        return type(cls) in (type, ABCMeta) and all(map(self._is_written_once, cls.__mro__))

    def _is_written_once(self, cls: type) -> bool:
        definitions, path = self._definitions(cls), mixin.module_file(cls)
        if path is None or not definitions:
            return True
        bindings = list(_bound_names(self.tree(path)))
        name = re.escape(cls.__name__)
        return (
            len(definitions) == 1
            and all(isinstance(base, ast.Name | ast.Attribute | ast.Subscript) for base in definitions[0].bases)
            and all(bindings.count(ast.unparse(base)) <= 1 for base in definitions[0].bases)
            and all(_HARMLESS_DECORATOR.match(ast.unparse(each)) for each in definitions[0].decorator_list)
            and not re.search(rf"(?<![.\w])setattr\(\s*{name}\b|\b{name}\.test\w*\s*=[^=]", self.text(path))
            and not _generates(definitions[0])
        )


def _classes(scope: ast.Module | ast.ClassDef | None) -> Iterator[ast.ClassDef]:
    for node in sources.statements(scope):
        if isinstance(node, ast.ClassDef):
            yield node
            yield from _classes(node)


def _bound_names(scope: ast.Module | ast.ClassDef | None) -> Iterator[str]:
    for node in sources.statements(scope):
        if isinstance(node, Function | ast.ClassDef):
            yield node.name
        elif isinstance(node, ast.Import | ast.ImportFrom):
            yield from _bound_by(node)
        elif isinstance(node, ast.Assign | ast.AnnAssign):
            targets: Iterable[ast.expr] = node.targets if isinstance(node, ast.Assign) else [node.target]
            for target in targets:
                yield from (
                    name.id for name in ast.walk(target) if isinstance(name, ast.Name) and type(name.ctx) is ast.Store
                )


def _bound_by(statement: ast.Import | ast.ImportFrom) -> list[str]:
    return [alias.asname or alias.name for alias in statement.names]


def _generates(scope: ast.Module | ast.ClassDef) -> bool:
    """Tell whether a scope may get names that no statement spells out."""
    if isinstance(scope, ast.Module) and any(isinstance(n, ast.Name) and n.id == "globals" for n in ast.walk(scope)):
        return True
    for statement in sources.statements(scope):
        if isinstance(statement, ast.Expr | ast.Assign):
            calls = [node.func for node in ast.walk(statement) if isinstance(node, ast.Call)]
            if any(isinstance(call, ast.Name) and call.id in ("locals", "vars", "setattr", "exec") for call in calls):
                return True
    return False
