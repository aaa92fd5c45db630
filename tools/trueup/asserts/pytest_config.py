"""What a project's pytest settings mean for a rewrite."""

from __future__ import annotations

import ast
import re
import shlex
from fnmatch import fnmatch
from functools import cached_property
from typing import Any

from trueup.analysis.tool_settings import folders_around, ini_section, toml_table
from trueup.asserts.suite import Suite

_OWN_FILES = ("pytest.toml", ".pytest.toml", "pytest.ini", ".pytest.ini")
# `register_assert_rewrite("a", "b")`, `pytest_plugins = ["a", "b"]` and `pytest_plugins = "a"`
_REGISTRATION = re.compile(r"register_assert_rewrite\(([^)]*)\)|pytest_plugins\s*=\s*([(\[][^])]*|.*)")


class PytestConfig:
    def __init__(self, suite: Suite) -> None:
        self._source = suite.source
        self._project = suite.project

    @staticmethod
    def of(suite: Suite) -> PytestConfig:
        return suite.once(PytestConfig, lambda: PytestConfig(suite))

    @cached_property
    def _settings(self) -> dict[str, Any]:
        """The settings of the first file that pytest would find. A file of its own counts even if it is empty."""
        project = self._project
        for folder in folders_around(project):
            for path in (folder / name for name in _OWN_FILES):
                if project.text(path) is not None:
                    return (toml_table if path.suffix == ".toml" else ini_section)(project, path, "pytest") or {}
            for table in (
                toml_table(project, folder / "pyproject.toml", "tool", "pytest", "ini_options"),
                toml_table(project, folder / "pyproject.toml", "tool", "pytest") or None,
                ini_section(project, folder / "tox.ini", "pytest"),
                ini_section(project, folder / "setup.cfg", "tool:pytest"),
            ):
                if table is not None:
                    return table
        return {}

    def words(self, key: str) -> list[str]:
        """A setting that is a list, or a string that pytest splits as a shell would."""
        value = self._settings.get(key, [])
        try:
            return list(map(str, value)) if isinstance(value, list) else shlex.split(str(value))
        except ValueError:  # an open quote, as in a line of `filterwarnings`
            return str(value).split()

    @cached_property
    def warnings_are_errors(self) -> bool:
        words = [*self.words("filterwarnings"), *self.words("addopts")]
        return any(word.startswith(("error", "-Werror", "--pythonwarnings=error")) for word in words)

    @cached_property
    def rewrites_asserts(self) -> bool:
        """Whether pytest makes this file's `assert` statements show their values."""
        path = self._source.path
        if "PYTEST_DONT_REWRITE" in (ast.get_docstring(self._source.tree) or ""):
            return False
        patterns = self.words("python_files") or ["test_*.py", "*_test.py"]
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
