"""What a project's pytest settings mean for a rewrite."""

from __future__ import annotations

import ast
import re
from fnmatch import fnmatch
from functools import cached_property

from trueup.asserts.suite import Suite

_FILES = ("pytest.toml", ".pytest.toml", "pytest.ini", ".pytest.ini", "pyproject.toml", "tox.ini", "setup.cfg")
_SECTION = re.compile(r"^\[(?:tool[.:])?pytest(?:\.ini_options)?\].*?(?=^\[|\Z)", re.MULTILINE | re.DOTALL)
_REGISTRATION = re.compile(r"register_assert_rewrite\(([^)]*)\)|pytest_plugins\s*=\s*([(\[][^])]*|.*)")


class PytestConfig:
    def __init__(self, suite: Suite) -> None:
        self._source = suite.source
        self._project = suite.project

    @staticmethod
    def of(suite: Suite) -> PytestConfig:
        return suite.once(PytestConfig, lambda: PytestConfig(suite))

    @cached_property
    def _section(self) -> str:
        root = self._project.root()
        for folder in (folder for folder in self._source.path.parents if folder.is_relative_to(root)):
            for name in _FILES:
                if section := _SECTION.search(self._project.text(folder / name) or ""):
                    return section[0]
        return ""

    def _words(self, key: str) -> list[str]:
        """The words of a setting, which INI and TOML both continue on indented lines."""
        value = re.search(rf"^{key}\s*[=:](.*(?:\n[ \t\"'].*)*)", self._section, re.MULTILINE)
        return re.findall(r"[^][\s,\"']+", re.sub(r"#.*", "", value[1])) if value else []

    @cached_property
    def warnings_are_errors(self) -> bool:
        return any(
            re.match(r"(?:-W)?error", word) for word in [*self._words("filterwarnings"), *self._words("addopts")]
        )

    @cached_property
    def rewrites_asserts(self) -> bool:
        """Whether pytest makes this file's `assert` statements show their values."""
        path = self._source.path
        if "PYTEST_DONT_REWRITE" in (ast.get_docstring(self._source.tree) or ""):
            return False
        patterns = self._words("python_files") or ["test_*.py", "*_test.py"]
        if any(fnmatch(path.as_posix(), f"*/{p}") if "/" in p else fnmatch(path.name, p) for p in patterns):
            return True
        return path.name == "conftest.py" or self._is_registered()

    def _is_registered(self) -> bool:
        module = f".{self._project.module_name(self._source)}."
        for path in [*self._project.mentions("register_assert_rewrite"), *self._project.mentions("pytest_plugins")]:
            for match in _REGISTRATION.finditer(self._project.text(path) or ""):
                for name in re.findall(r"""["']([\w.]+)["']""", match[1] or match[2] or ""):
                    if module.startswith(f".{name}.") or f".{name}.".endswith(module):
                        return True
        return False
