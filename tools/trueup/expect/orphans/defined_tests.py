"""Which tests a module could define, here or on another machine.

That pytest did not collect a test does not show that it is gone: it may be under `if HAS_GPU:`, or be generated for
each device. So the imported module is read together with its source.
"""

from __future__ import annotations

import ast
from abc import ABCMeta
from pathlib import Path
from types import FunctionType, ModuleType
from typing import cast

from trueup.analysis.decorators import is_patch, is_test_mark
from trueup.analysis.references import has_match, references
from trueup.analysis.scopes import Scope
from trueup.expect.files import names
from trueup.expect.modules import Modules

_SETATTR = r"(?<![.\w])setattr\("  # the builtin, not `monkeypatch.setattr(`


class DefinedTests:
    """The names that one module may give to tests.

    Args:
        modules: Where source is read.
        path: The module's file.
        imported: The module itself, if pytest imported it.
        collected: The dotted names of the tests that pytest found in it.
    """

    def __init__(self, modules: Modules, path: Path, imported: ModuleType | None, collected: set[str]) -> None:
        self._modules = modules
        self._collected = collected
        self.names: set[str] = set()
        """Dotted names that the module has, or has a statement for."""
        self._open_prefixes: set[str] = set()
        """Prefixes under which any name may exist: `Class.`, or the empty string for the whole module."""
        self._closed_classes: set[str] = set()
        """Classes whose every member is known, even if the module generates other classes."""
        scope = modules.scope(path)
        written = set(scope.bindings) if scope else set()
        has_generated_tests = any(test.partition(".")[0] not in written for test in collected)
        if not scope or _binds_unwritten_names(scope) or (imported and (scope.star_imports or has_generated_tests)):
            self._open_prefixes.add("")
        if imported:
            self._add_members("", vars(imported), written)
            # A template class may have been deleted, after making whichever classes suit this machine.
            self._open_prefixes.update(name for name in written - vars(imported).keys() if name.startswith("Test"))
        elif scope:
            # Without a dot, since TestOps may be the template of TestOpsCUDA.
            self._open_prefixes.update(node.name for node in ast.walk(scope.node) if isinstance(node, ast.ClassDef))
            for name, bindings in scope.bindings.items():
                if not any(isinstance(binding.statement, ast.ImportFrom) for binding in bindings):
                    self._open_prefixes.add(f"{name}.")

    def doubt(self, dotted_name: str, *, shortened: bool) -> str:
        """Say why a test that was not collected may exist all the same, if it may.

        Args:
            dotted_name: The test.
            shortened: Whether the name is in the lossy form that the fixture's files have.
        """
        spell = names.function_part if shortened else str
        if dotted_name in map(spell, self.names):
            return "its test is still defined, but was not collected here"
        is_known_class = dotted_name.rpartition(".")[0] in self._closed_classes
        if not is_known_class and any(dotted_name.startswith(spell(prefix)) for prefix in self._open_prefixes):
            return "its test may be one that is only defined under some conditions"
        return ""

    def _add_members(self, prefix: str, members: dict[str, object], written: set[str]) -> None:
        """Record a module or class, given its members at run time and the names that its source binds."""
        self.names.update(prefix + name for name in (*members, *written))
        self._open_prefixes.update(f"{prefix}{name}." for name in written if name not in members)
        for name, member in members.items():
            inner = f"{prefix}{name}."
            if isinstance(member, FunctionType):  # a plugin may collect the tests that are nested in it
                self._open_prefixes.add(inner)
            elif issubclass(type(member), type) and not name.startswith("__"):
                tests = {test[len(inner) :].partition(".")[0] for test in self._collected if test.startswith(inner)}
                if tests or name in written:
                    self._add_class(inner, cast(type, member), tests)

    def _add_class(self, prefix: str, cls: type, tests: set[str]) -> None:
        members = {name: member for base in reversed(cls.__mro__) for name, member in vars(base).items()}
        written = {name for base in cls.__mro__ for body in self._bodies(base) for name in body.bindings}
        if tests <= written and self._is_plain(cls):
            self._closed_classes.add(prefix[:-1])
        else:
            self._open_prefixes.add(prefix)
        if tests:
            self._add_members(prefix, members, written)
        else:  # perhaps switched off on this machine
            self.names.update(prefix + name for name in (*members, *written))

    def _bodies(self, cls: type) -> list[Scope]:
        """The `class` statements that may have made a class."""
        path = names.module_file(cls)
        is_framework = cls.__module__.partition(".")[0] in ("unittest", "trueup")
        module = self._modules.scope(path) if path and not is_framework else None
        named = [scope for scope in module.definitions() if scope.symbol == cls.__qualname__] if module else []
        return [scope for scope in named if isinstance(scope.node, ast.ClassDef)]

    def _is_plain(self, cls: type) -> bool:
        """Tell whether the `class` statements of a class and its bases are all that give it methods."""
        own = self._bodies(cls)
        if not own or has_match(own[0].source, _SETATTR) or type(cls) not in (type, ABCMeta):
            return False
        return all(len(bodies) < 2 and all(map(self._is_complete, bodies)) for bodies in map(self._bodies, cls.__mro__))

    def _is_complete(self, body: Scope) -> bool:
        node, source = cast(ast.ClassDef, body.node), body.source
        has_fixed_bases = all(
            isinstance(base, ast.Name | ast.Attribute | ast.Subscript)  # not `Gpu if GPU else Cpu`
            and len(source.scope.bindings.get(ast.unparse(base), ())) <= 1
            for base in node.bases
        )
        # `setattr(TestOps, name, test)` or `TestOps.test_gpu = test`
        is_added_to = has_match(source, rf"{_SETATTR}\s*{node.name}\b|\b{node.name}\.test\w*\s*=[^=]")
        functions = [each.func if isinstance(each, ast.Call) else each for each in node.decorator_list]
        decorators = [self._modules.names(source).qualified(each, source.scope) or "" for each in functions]
        is_only_marked = all(is_test_mark(name) or is_patch(name) for name in decorators)
        return has_fixed_bases and is_only_marked and not is_added_to and not _binds_unwritten_names(body)


def _binds_unwritten_names(scope: Scope) -> bool:
    if not scope.parent and any(isinstance(place.node, ast.Name) for place in references(scope.source, "globals")):
        return True
    statements = [statement for statement in scope.statements if isinstance(statement, ast.Expr | ast.Assign)]
    functions = [node.func for statement in statements for node in ast.walk(statement) if isinstance(node, ast.Call)]
    return any(isinstance(each, ast.Name) and each.id in ("locals", "vars", "setattr", "exec") for each in functions)
