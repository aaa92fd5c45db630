"""Pick the modules and tests that use expect files, so that the others are neither imported nor run."""

from __future__ import annotations

import ast
import re
import sys
from collections.abc import Iterator
from functools import cache
from pathlib import Path

import pytest

from trueup.expect import names, sources
from trueup.expect.items import classes_of
from trueup.expect.mixin import ExpectMixin
from trueup.expect.outline import Outliner
from trueup.syntax.nodes import Function, last_name

_IMPORT = re.compile(r"^[ \t]*(?:from[ \t]+([.\w]+)[ \t]+)?import[ \t]*(\([^)]*\)|(?:\\\n|.)*)", re.MULTILINE)
_OWN_PACKAGE = Path(__file__).parent


class Selection:
    """Errs towards running a test: a wrong yes costs time, but a wrong no would hide a missing file."""

    def __init__(self, config: pytest.Config, outliner: Outliner) -> None:
        self._config = config
        self._outliner = outliner
        self._fixtures = {"expect"}
        """The fixture, and the fixtures and helpers that are built on it."""
        self._everywhere: set[Path] = set()
        """Directories in which such a fixture is used automatically."""
        self._studied: set[Path] = set()
        self._clean: set[Path] = set()
        """Modules that neither use expect files nor import one that does."""
        self._files = cache(names.files_in)
        self._provides = cache(self._is_provider)
        self._imports = cache(self._find_imports)
        self._looks_up = cache(self._looks_up_fixture)
        self._is_file = cache(Path.is_file)

    def wants_module(self, path: Path) -> bool:
        for plugin in self._config.pluginmanager.get_plugins():
            file = getattr(plugin, "__file__", None) if type(plugin) is type(sys) else None
            if file and not plugin.__name__.startswith("_pytest"):
                self._study_plugin(Path(file))
        text = self._outliner.text(path)
        if not self._everywhere.isdisjoint(path.parents) or "assertExpected" in text:
            return True
        if self._requests_fixture(text) or self._may_own_files(path, text):
            return True
        modules = self.reachable(path, self._clean)
        if any(map(self._provides, modules)):
            return True
        self._clean |= modules
        return False

    def wants_item(self, item: pytest.Item) -> bool:
        fixtures = getattr(item, "fixturenames", ())
        if not self._fixtures.isdisjoint(fixtures) or ExpectMixin in classes_of(item):
            return True
        return "request" in fixtures and self._looks_up(item.path)

    def _looks_up_fixture(self, path: Path) -> bool:
        for module in self.reachable(path, set()):
            text = self._outliner.text(module)
            tree = self._outliner.tree(module) if "getfixturevalue" in text and self._requests_fixture(text) else None
            if tree and any(last_name(node) == "getfixturevalue" for node in ast.walk(tree)):
                return True
        return False

    def _requests_fixture(self, text: str) -> bool:
        """Look for one of the fixtures as a parameter or a string, and so not for the word in a comment."""
        present = "|".join(re.escape(name) for name in self._fixtures if name in text)
        pattern = rf"""(?:^|[(,])[ \t]*(?:{present})[ \t]*(?:[,):#]|$)|["'](?:{present})["']"""
        return bool(present and re.search(pattern, text, re.MULTILINE))

    def _may_own_files(self, path: Path, text: str) -> bool:
        prefix = f"{names.module_part(path.name)}--"
        return any(
            head.startswith(prefix) or ("--" not in head and (head in text or "globals()" in text))
            for head in {file.partition(".")[0] for file in self._files(path.parent / names.DIRECTORY)}
        )

    def _is_provider(self, path: Path) -> bool:
        """Tell whether importing from a module can make a test use expect files."""
        text = self._outliner.text(path)
        return "ExpectMixin" in text or (("fixture" in text or "def test" in text) and self._requests_fixture(text))

    def reachable(self, start: Path, skipped: set[Path]) -> set[Path]:
        """Give a module and the project's modules that it imports, directly or not."""
        seen, waiting = {start}, [start]
        while waiting:
            fresh = self._imports(waiting.pop()) - seen - skipped
            seen |= fresh
            waiting += fresh
        return seen

    def _study_plugin(self, plugin: Path) -> None:
        """Learn the fixtures of a plugin or conftest file, with those that it imports."""
        if plugin in self._studied or _OWN_PACKAGE in plugin.parents:
            return
        self._studied.add(plugin)
        modules = {path: self._outliner.text(path) for path in self.reachable(plugin, set())}
        known = 0
        while known < len(self._fixtures):
            known = len(self._fixtures)
            for path, text in modules.items():
                if "fixture" in text and self._requests_fixture(text):
                    self._learn_fixtures(self._outliner.tree(path), plugin)
        self._clean.clear()  # there may be new fixtures to look for
        self._provides.cache_clear()

    def _learn_fixtures(self, tree: ast.Module | None, plugin: Path) -> None:
        for function in sources.statements(tree):
            if not isinstance(function, Function):
                continue
            words = {getattr(node, "arg", None) or getattr(node, "value", None) for node in ast.walk(function)}
            if self._fixtures.isdisjoint(words):
                continue
            self._fixtures.add(function.name)
            for keyword in (keyword for each in function.decorator_list for keyword in getattr(each, "keywords", ())):
                if keyword.arg == "name" and isinstance(keyword.value, ast.Constant):
                    self._fixtures.add(str(keyword.value.value))
                elif keyword.arg == "autouse":
                    self._everywhere.add(plugin.parent if plugin.name == "conftest.py" else self._config.rootpath)

    def _find_imports(self, path: Path) -> set[Path]:
        root = self._config.rootpath
        if not self._is_in_project(path):
            return set()
        roots = [each for each in (*path.parents, *map(Path, sys.path)) if each.is_relative_to(root)]
        roots = [each for each in dict.fromkeys(roots) if "site-packages" not in each.parts]
        found: set[Path] = set()
        for package, imported in _IMPORT.findall(self._outliner.text(path)):
            level = len(package) - len(package.lstrip("."))
            for name in re.findall(r"[\w.]+|\*", re.sub(r"#.*|\bas\s+\w+", "", imported)):
                parts = [part for part in f"{package}.{name}".split(".") if part and part != "*"]
                for base in path.parents[level - 1 : level] if level else roots:
                    found.update(self._modules_along(base, parts, relative=bool(level)))
        return {each for each in found if _OWN_PACKAGE not in each.parents}

    def _modules_along(self, base: Path, parts: list[str], *, relative: bool) -> Iterator[Path]:
        if relative and self._is_file(base / "__init__.py"):
            yield base / "__init__.py"
        for part in parts:
            base = base / part
            yield from filter(self._is_file, (base.with_suffix(".py"), base / "__init__.py"))

    def _is_in_project(self, path: Path) -> bool:
        return path.is_relative_to(self._config.rootpath) and "site-packages" not in path.parts
