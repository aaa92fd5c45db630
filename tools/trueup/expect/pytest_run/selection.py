"""Pick the modules and tests that use expect files, so that the others are neither imported nor run."""

from __future__ import annotations

import ast
import re
from functools import cache
from pathlib import Path
from types import ModuleType

import pytest

from trueup.analysis.references import references
from trueup.analysis.scopes import Scope
from trueup.expect.files import names
from trueup.expect.items import classes_of
from trueup.expect.mixin import ExpectMixin
from trueup.expect.modules import Modules


class Selection:
    """Errs towards running a test: a wrong yes costs time, but a wrong no would hide a missing file."""

    def __init__(self, config: pytest.Config, modules: Modules) -> None:
        self._config = config
        self._modules = modules
        self._fixtures = {"expect"}
        """The fixture, and the fixtures and helpers that are built on it."""
        self._everywhere: set[Path] = set()
        """Directories in which such a fixture is used automatically."""
        self._studied: set[Path] = set()
        self._clean: set[Path] = set()
        """Modules that neither use expect files nor import one that does."""
        self._files = cache(names.files_in)
        self._provides = cache(self._is_provider)
        self._looks_up = cache(self._looks_up_fixture)

    def wants_module(self, path: Path) -> bool:
        for plugin in self._config.pluginmanager.get_plugins():
            file = getattr(plugin, "__file__", None) if type(plugin) is ModuleType else None
            if file and not plugin.__name__.startswith(("_pytest", "trueup.")):
                self._study_plugin(Path(file))
        text = self._modules.text(path)
        if not self._everywhere.isdisjoint(path.parents) or "assertExpected" in text:
            return True
        if self._requests_fixture(text) or self._may_own_files(path, text):
            return True
        modules = self._modules.reachable(path, self._clean)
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
        """Tell whether a test here may call `request.getfixturevalue("expect")`."""
        candidates = [
            each for each in self._modules.reachable(path) if self._requests_fixture(self._modules.text(each))
        ]
        scopes = filter(None, map(self._modules.scope, candidates))
        return any(any(references(scope.source, "getfixturevalue")) for scope in scopes)

    def _requests_fixture(self, text: str) -> bool:
        """Look for one of the fixtures as a parameter or a string, and so not for the word in a comment."""
        present = "|".join(re.escape(name) for name in self._fixtures if name in text)
        # `def test(self, expect):`, `expect,` on a line of its own, or `usefixtures("expect")`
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
        text = self._modules.text(path)
        return "ExpectMixin" in text or (("fixture" in text or "def test" in text) and self._requests_fixture(text))

    def _study_plugin(self, plugin: Path) -> None:
        """Learn the fixtures of a plugin or conftest file, with those that it imports."""
        if plugin in self._studied:
            return
        self._studied.add(plugin)
        modules = {path: self._modules.text(path) for path in self._modules.reachable(plugin)}
        known = 0
        while known < len(self._fixtures):
            known = len(self._fixtures)
            for path, text in modules.items():
                if "fixture" in text and self._requests_fixture(text) and (scope := self._modules.scope(path)):
                    self._learn_fixtures(scope, plugin)
        self._clean.clear()  # there may be new fixtures to look for
        self._provides.cache_clear()

    def _learn_fixtures(self, module: Scope, plugin: Path) -> None:
        for function in (function for named in module.functions.values() for function in named):
            words = {getattr(node, "arg", None) or getattr(node, "value", None) for node in ast.walk(function)}
            if self._fixtures.isdisjoint(words):
                continue
            self._fixtures.add(function.name)
            for keyword in (keyword for each in function.decorator_list for keyword in getattr(each, "keywords", ())):
                if keyword.arg == "name" and isinstance(keyword.value, ast.Constant):
                    self._fixtures.add(str(keyword.value.value))
                elif keyword.arg == "autouse":
                    self._everywhere.add(plugin.parent if plugin.name == "conftest.py" else self._config.rootpath)
