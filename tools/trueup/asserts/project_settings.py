"""What the settings of pytest and of the formatters mean for a rewrite."""

from __future__ import annotations

import ast
import re
import shlex
from fnmatch import fnmatch
from functools import cache, cached_property
from typing import Any

from trueup.analysis.project import Project
from trueup.analysis.scopes import Source
from trueup.analysis.tool_settings import folders_around, ini_section, toml_table

_USUAL_LINE_LENGTHS = (88, 100, 120)
_FORMATTERS = ((".ruff.toml",), ("ruff.toml",), ("pyproject.toml", "tool", "ruff"), ("pyproject.toml", "tool", "black"))
_OWN_FILES = ("pytest.toml", ".pytest.toml", "pytest.ini", ".pytest.ini")
# `register_assert_rewrite("a", "b")`, `pytest_plugins = ["a", "b"]` and `pytest_plugins = "a"`
_REGISTRATION = re.compile(r"register_assert_rewrite\(([^)]*)\)|pytest_plugins\s*=\s*([(\[][^])]*|.*)")


class PytestConfig:
    def __init__(self, source: Source, project: Project) -> None:
        self._source = source
        self._project = project
        self.words = cache(self._words)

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

    def _words(self, key: str) -> list[str]:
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


def line_length(source: Source, project: Project) -> int:
    """The limit that ruff or black is given, or else the usual one that the file keeps to."""
    for folder in folders_around(project):
        for name, *keys in _FORMATTERS:
            table = toml_table(project, folder / name, *keys) or {}
            if isinstance(limit := table.get("line-length", table.get("line_length")), int):
                return limit
    lengths = sorted(map(len, source.lines))
    longest = lengths[len(lengths) * 99 // 100]
    if longest <= 79 and len(lengths) > 200:  # only a long file can show that
        return 79
    return next((limit for limit in _USUAL_LINE_LENGTHS if longest <= limit), _USUAL_LINE_LENGTHS[-1])
